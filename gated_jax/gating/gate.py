"""A gate, and its one operation: given all layers but one, yield the missing one."""

from collections.abc import Mapping

import jax
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax._checks import as_floats, as_one_hot, rows_at
from gated_jax._precision import float_type, precise
from gated_jax._types import Leaf, Node, Tree
from gated_jax.gating.cores import Convolutional, Core, Filtered
from gated_jax.units import Units


class Indices(Node):
    """Integers that stand for one-hot states of a layer, in any shape: `q(gate, Indices(heads), Indices(relations))`.

    A core with filters then gathers their rows, where it would multiply by one-hot vectors. An index out of range
    gives NaN.
    """

    values: Tree


class Gate(Node):
    """A core, with a bias and a unit type for each layer. Build one with `dense`, `tucker`, `factored`, ..."""

    core: Core
    biases: tuple[Leaf, ...]
    units: tuple[Units, ...]

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of units in each layer."""
        return tuple(bias.shape[-1] for bias in self.biases)

    def name(self, layer: int) -> str:
        """What messages call `layer`."""
        return "xyh"[layer] if len(self.sizes) == 3 else f"layer {layer}"

    def checked(self, layer: int, state: ArrayLike | Indices) -> Array:
        """A state of `layer` as floats, once it is known to have the layer's width."""
        if isinstance(state, Indices):
            return as_one_hot(self.name(layer), state.values, self.sizes[layer]).astype(float_type(self))
        return as_floats(self.name(layer), state, self.sizes[layer])

    def factors(self, layer: int, state: ArrayLike | Indices) -> Array:
        """The factors of one layer. Compute them once where several drives need them."""
        if isinstance(state, Indices) and isinstance(self.core, Filtered) and not isinstance(self.core, Convolutional):
            return rows_at(self.name(layer), self.core.filters(layer), state.values)
        return self.core.project(layer, self.checked(layer, state))

    def drive_from_factors(self, layer: int, factors: Mapping[int, Array]) -> Array:
        """The drive on `layer`, bias included, from the factors of the other layers."""
        others = {other: factors[other] for other in range(len(self.sizes)) if other != layer}
        return self.core.expand(layer, self.core.contract(layer, others)) + self.biases[layer]


@jax.jit
def drive(gate: Gate, *layers: Shaped[ArrayLike, "..."] | Indices | None) -> Float[Array, "*batch units"]:
    """The input, before its activation function, to the layer given as `None`: `drive(gate, x, None, h)`.

    Leading axes are batch axes, and broadcast against each other.
    """
    factors = {layer: gate.factors(layer, state) for layer, state in _given(gate, layers).items()}
    return gate.drive_from_factors(_missing(layers), factors)


@jax.jit
def infer(gate: Gate, *layers: Shaped[ArrayLike, "..."] | Indices | None) -> Float[Array, "*batch units"]:
    """The mean activity of the layer given as `None`, for any number of layers: `infer(gate, x, None, h, z)`."""
    layer_drive = drive(gate, *layers)
    return gate.units[_missing(layers)].mean(layer_drive)


def o(
    gate: Gate, x: Shaped[ArrayLike, "... x"] | Indices, y: Shaped[ArrayLike, "... y"] | Indices
) -> Float[Array, "... h"]:
    """The relation between x and y. For a factored core, `h = s_h(Wh ((Wx'x) * (Wy'y)) + b_h)` (eq. 10)."""
    return infer(gate, x, y, None)


def p(
    gate: Gate, y: Shaped[ArrayLike, "... y"] | Indices, h: Shaped[ArrayLike, "... h"] | Indices
) -> Float[Array, "... x"]:
    """x from y and the relation. For a factored core, `x = s_x(Wx ((Wy'y) * (Wh'h)) + b_x)` (eq. 11)."""
    return infer(gate, None, y, h)


def q(
    gate: Gate, x: Shaped[ArrayLike, "... x"] | Indices, h: Shaped[ArrayLike, "... h"] | Indices
) -> Float[Array, "... y"]:
    """y from x and the relation. For a factored core, `y = s_y(Wy ((Wx'x) * (Wh'h)) + b_y)` (eq. 12)."""
    return infer(gate, x, None, h)


@jax.jit
@precise
def energy(gate: Gate, *layers: Shaped[ArrayLike, "..."] | Indices) -> Float[Array, "*batch"]:
    """`E = -sum_ijk W_ijk x_i y_j h_k + sum_layers (self_energy(s) - b.s)`, for a tied gate.

    Each layer's drive is minus the gradient of `E`, leaving aside that layer's own `self_energy` (which is zero for
    Bernoulli, spin and softmax units).
    """
    if not gate.core.tied:
        raise ValueError("an untied gate has no energy: build it with tied=True")
    if len(layers) != len(gate.sizes):
        raise ValueError(f"give all {len(gate.sizes)} layers in order, not {len(layers)}")
    *others, last = states = [gate.checked(layer, state) for layer, state in enumerate(layers)]
    total = -(drive(gate, *others, None) * last).sum(-1)
    for state, bias in zip(others, gate.biases, strict=False):
        total -= (state * bias).sum(-1)
    return total + sum(units.self_energy(state) for units, state in zip(gate.units, states, strict=True))


def _given(gate: Gate, layers: tuple[ArrayLike | Indices | None, ...]) -> dict[int, ArrayLike | Indices]:
    given = {layer: state for layer, state in enumerate(layers) if state is not None}
    if len(layers) != len(gate.sizes) or len(given) != len(layers) - 1:
        raise ValueError(f"give all {len(gate.sizes)} layers in order, with None for the one to infer")
    return given


def _missing(layers: tuple[ArrayLike | Indices | None, ...]) -> int:
    return [state is None for state in layers].index(True)
