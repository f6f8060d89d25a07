"""Memories that keep their patterns instead of weights, and hold far more than one for each unit.

Both sharpen the Hopfield energy, which is the sum of the squared overlaps `x's` between the state and each pattern x.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax._checks import as_floats
from gated_jax._precision import DType, builder, float_type
from gated_jax._types import Leaf, Node, Scalar
from gated_jax.energy.hopfield import Settling, checked_patterns, checked_spins, matmul, settle

__all__ = ["ContinuousMemory", "DenseMemory", "Memory", "continuous", "dense", "energy", "recall", "update"]


class Memory(Node):
    """Patterns X, one a row, with an energy and an update that never raises it. See `dense` and `continuous`."""

    patterns: Leaf

    def _checked(self, name: str, states: ArrayLike) -> Array:
        raise NotImplementedError

    def _energy(self, states: Array) -> Array:
        raise NotImplementedError

    def _update(self, states: Array) -> Array:
        raise NotImplementedError


class DenseMemory(Memory):
    """Spins with `E = -sum_x F(x's / N)`. Build one with `dense`."""

    degree: int = struct.field(pytree_node=False)
    rectified: bool = struct.field(pytree_node=False)

    def _rectify(self, overlaps: Array) -> Array:
        return jnp.maximum(overlaps, 0) if self.rectified else overlaps

    def _sharpen(self, overlaps: Array) -> Array:
        return self._rectify(overlaps) ** self.degree

    def _checked(self, name: str, states: ArrayLike) -> Array:
        return checked_spins(name, states, self.patterns.shape[1])

    @jax.jit
    def _energy(self, states: Array) -> Array:
        return -self._sharpen(matmul(states, self.patterns.T) / states.shape[-1]).sum(-1)

    @jax.jit
    def _update(self, states: Array) -> Array:
        could_overflow = self.degree * math.log2(states.shape[-1] + 1) + math.log2(len(self.patterns)) > 120

        def visit(overlaps: Array, unit: tuple[Array, Array]) -> tuple[Array, Array]:
            column, old = unit
            others = overlaps - old[..., None] * column
            scale = 1 / (jnp.abs(self._rectify(others)).max(-1, keepdims=True) + 1) if could_overflow else 1
            up, down = self._sharpen((others + column) * scale), self._sharpen((others - column) * scale)
            # A unit keeps its state, and an unknown one becomes 1, unless the other state is better beyond rounding.
            leaning = jnp.where(old < 0, -1, 1)
            rounding = self.degree * jnp.finfo(up.dtype).eps * (jnp.abs(up) + jnp.abs(down))
            stays = matmul(leaning[..., None] * (up - down) + rounding, jnp.ones_like(column)) >= 0
            new = jnp.where(stays, leaning, -leaning)
            return others + new[..., None] * column, new

        overlaps = matmul(states, self.patterns.T)
        overlaps, new = jax.lax.scan(visit, overlaps, (self.patterns.T, jnp.moveaxis(states, -1, 0)))
        return jnp.moveaxis(new, 0, -1) + 0 * overlaps.sum(-1, keepdims=True)  # NaN in, NaN out


class ContinuousMemory(Memory):
    """Real states with `E = s's / 2 - logsumexp(beta Xs) / beta`. Build one with `continuous`."""

    beta: Leaf

    def _checked(self, name: str, states: ArrayLike) -> Array:
        return as_floats(name, states, self.patterns.shape[1])

    @jax.jit
    def _energy(self, states: Array) -> Array:
        return (states**2).sum(-1) / 2 - jax.nn.logsumexp(self.beta * matmul(states, self.patterns.T), -1) / self.beta

    @jax.jit
    def _update(self, states: Array) -> Array:
        return matmul(jax.nn.softmax(self.beta * matmul(states, self.patterns.T)), self.patterns)


@builder
def dense(
    patterns: Shaped[ArrayLike, "..."], *, degree: int = 3, rectified: bool = False, dtype: DType = None
) -> DenseMemory:
    """A dense associative memory (Krotov and Hopfield 2016) of patterns of -1 and 1, with `E = -sum_x F(x's / N)`.

    `F(z) = z^degree`, or `max(z, 0)^degree` if `rectified`. Capacity grows as `N^(degree - 1)`, and degree 2 recalls as
    the Hebb rule does. The paper does not divide by N, which keeps high degrees finite and changes no update.
    """
    if degree < 2:
        raise ValueError(f"`degree` must be at least 2, not {degree}")
    return DenseMemory(checked_patterns(patterns), degree, rectified)


@builder
def continuous(patterns: Shaped[ArrayLike, "..."], *, beta: Scalar = 1.0, dtype: DType = None) -> ContinuousMemory:
    """A modern Hopfield network (Ramsauer et al. 2021), with `E = s's / 2 - logsumexp(beta Xs) / beta`.

    A large `beta` recalls single patterns, and a small one blends similar ones. Similarity is the dot product, so
    give the patterns one length, or long ones capture the rest. The paper adds constants that keep `E` positive.
    """
    if not isinstance(beta, jax.core.Tracer) and not 0 < np.asarray(beta).item() < math.inf:
        raise ValueError(f"`beta` must be positive and finite, not {beta}")
    return ContinuousMemory(checked_patterns(patterns, spins=False), jnp.asarray(beta, float))


def energy(memory: Memory, states: Shaped[ArrayLike, "*batch units"]) -> Float[Array, "*batch"]:
    """The energy that `dense` or `continuous` states."""
    return memory._energy(memory._checked("states", states))


def update(memory: Memory, states: Shaped[ArrayLike, "*batch units"]) -> Float[Array, "*batch units"]:
    """One sweep.

    In a dense memory each unit in turn takes the state of lower energy; ties and unknown units go as in
    `hopfield.recall`. In a continuous one, `s <- X' softmax(beta Xs)`: this is attention, and has a gradient.
    """
    return memory._update(memory._checked("states", states))


def recall(
    memory: Memory, probes: Shaped[ArrayLike, "*batch units"], *, max_sweeps: int | Array = 100, tolerance: float = 1e-5
) -> tuple[Float[Array, "*batch units"], Settling]:
    """Repeats `update` until no unit moves by over `tolerance` times the largest stored value. It has no gradient."""
    return _recall(memory, memory._checked("probes", probes), max_sweeps, tolerance)


@jax.jit
def _recall(memory: Memory, probes: Array, max_sweeps: int | Array, tolerance: Scalar) -> tuple[Array, Settling]:
    start = probes.astype(float_type(memory, probes))
    return settle(memory._update, start, max_sweeps, tolerance * jnp.abs(memory.patterns).max())
