"""The gated RBM (Memisevic and Hinton 2007, 2010): given x, a tied gate is an RBM over y and h.

Train one on batches `(x, y)` with `contrastive.learner` and `contrastive.cd`. Everything in `energy.rbm` applies
to `model.given(x)`, as does `energy.likelihood` for one x at a time.
`gating.o` and `gating.q` give its conditional means.
"""

from collections.abc import Mapping

import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from gated_jax._precision import precise
from gated_jax.energy.bipartite import Bipartite, features
from gated_jax.gating import Convolutional, Core, Gate, H, X, Y
from gated_jax.units import AtMostOne

__all__ = ["GatedRBM", "PooledRBM", "gated_rbm", "pooled_features", "pooled_rbm", "view"]


class GateView(Bipartite):
    """Two layers of a gate, given the factors of all the others. No weight matrix is formed for any example."""

    core: Core
    context: dict[int, Array]
    layers: tuple[int, int] = struct.field(pytree_node=False)

    def up(self, v: Array) -> Array:
        return self._across(*self.layers, v)

    def down(self, h: Array) -> Array:
        return self._across(*self.layers[::-1], h)

    def _across(self, source: int, target: int, state: Array) -> Array:
        factors = self.context | {source: self.core.project(source, state)}
        return self.core.expand(target, self.core.contract(target, factors))


@precise
def view(gate: Gate, given: Mapping[int, ArrayLike], *, visible: int = Y, hidden: int = H) -> GateView:
    """The RBM that two layers of a tied gate form, once the states of the others are `given`, by their numbers."""
    if not gate.core.tied:
        raise ValueError("an untied gate has no energy: build it with tied=True")
    if sorted([*given, visible, hidden]) != list(range(len(gate.sizes))):
        raise ValueError(f"each of the {len(gate.sizes)} layers must be given, visible or hidden, and only one of them")
    context = {layer: gate.factors(layer, state) for layer, state in given.items()}
    units, biases = gate.units, gate.biases
    return GateView(
        units[visible], units[hidden], biases[visible], biases[hidden], gate.core, context, (visible, hidden)
    )


class GatedRBM(Gate):
    """A gate as a model of `p(y, h | x)`."""

    def given(self, x: ArrayLike) -> Bipartite:
        return view(self, {X: x})


def gated_rbm(gate: Gate) -> GatedRBM:
    """The gated RBM with the weights of a tied gate, which may have any core."""
    return GatedRBM(gate.core, gate.biases, gate.units)


class PooledRBM(Gate):
    """A convolutional gated RBM (Taylor et al. 2010), with probabilistic max-pooling (Lee et al. 2009).

    In each `pool` x `pool` block of a hidden map, at most one unit is on. x is a batch of images of any size, and y has
    one flattened image a row. The local tensor is factored.
    """

    pool: int = struct.field(pytree_node=False)

    def given(self, x: ArrayLike) -> Bipartite:
        images, (height, width) = view(self, {X: x}), jnp.shape(x)[-3:-1]
        blocks = (height // self.pool) * (width // self.pool)
        visible_bias = jnp.tile(self.biases[Y], height * width)
        hidden_bias = jnp.tile(self.biases[H].repeat(self.pool**2), blocks)
        return _PooledView(
            self.units[Y], AtMostOne(self.pool**2), visible_bias, hidden_bias, images, (height, width), self.pool
        )


def pooled_rbm(gate: Gate, *, pool: int = 2) -> PooledRBM:
    """The pooled RBM with the weights of a tied gate from `gating.convolutional`."""
    if not isinstance(gate.core, Convolutional) or pool < 1:
        raise ValueError("max-pooling needs a convolutional gate, and a `pool` of at least 1")
    return PooledRBM(gate.core, gate.biases, gate.units, pool)


def pooled_features(model: PooledRBM, x: ArrayLike, y: ArrayLike) -> Array:
    """For two images, the chance that each block has a unit on: `(..., height // pool, width // pool, maps)`."""
    given, (*batch, height, width, _) = model.given(x), jnp.shape(y)
    means = features(given, jnp.reshape(y, (*batch, -1)))
    return means.reshape(*batch, height // model.pool, width // model.pool, model.sizes[H], -1).sum(-1)


class _PooledView(Bipartite):
    """Flattens both layers, with the units of a block side by side. Rows and columns that fill no block have none."""

    images: GateView
    shape: tuple[int, int] = struct.field(pytree_node=False)
    pool: int = struct.field(pytree_node=False)

    def up(self, v: Array) -> Array:
        maps, (rows, columns), pool = self.images.up(v.reshape(*v.shape[:-1], *self.shape, -1)), self._blocks, self.pool
        blocks = maps[..., : rows * pool, : columns * pool, :].reshape(*maps.shape[:-3], rows, pool, columns, pool, -1)
        return jnp.einsum("...aibjk->...abkij", blocks).reshape(*maps.shape[:-3], -1)

    def down(self, h: Array) -> Array:
        batch, (rows, columns), pool = h.shape[:-1], self._blocks, self.pool
        blocks = jnp.einsum("...abkij->...aibjk", h.reshape(*batch, rows, columns, -1, pool, pool))
        margins = [(0, 0)] * len(batch) + [(0, length % pool) for length in self.shape] + [(0, 0)]
        images = self.images.down(jnp.pad(blocks.reshape(*batch, rows * pool, columns * pool, -1), margins))
        return images.reshape(*images.shape[:-3], -1)

    @property
    def _blocks(self) -> tuple[int, int]:
        return self.shape[0] // self.pool, self.shape[1] // self.pool
