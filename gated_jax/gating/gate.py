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
    """Integers that stand for one-hot states of a layer, as in `q(gate, Indices(heads), Indices(relations))`.

    A core with filters then gathers their rows, as an embedding does, where it would multiply by one-hot vectors. An
    index out of range gives NaN. Only `Gate.checked` and `Gate.factors`, called outside `jit`, raise `InputError`.

    Attributes:
        values: Integers in any shape, from 0 to the layer's size less 1.
    """

    values: Tree


class Gate(Node):
    """The parameters of a gated network: layers joined by a tensor, so that each can be inferred from the others.

    Build one with `gating.dense`, `tucker`, `factored`, `rotational` or `convolutional`, and apply it with
    `gating.infer`. It is a pytree. See Sigaud et al. (2016).

    Attributes:
        core: The tensor's parameterisation.
        biases: A vector for each layer, in the order x, y, h.
        units: Each layer's unit type, which sets its activation function and its loss.
    """

    core: Core
    biases: tuple[Leaf, ...]
    units: tuple[Units, ...]

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of units in each layer."""
        return tuple(bias.shape[-1] for bias in self.biases)

    def name(self, layer: int) -> str:
        """The name of `layer` in error messages."""
        return "xyh"[layer] if len(self.sizes) == 3 else f"layer {layer}"

    def checked(self, layer: int, state: ArrayLike | Indices) -> Array:
        """A state of `layer` as floats, after a check of its width. `Indices` become one-hot rows."""
        if isinstance(state, Indices):
            return as_one_hot(self.name(layer), state.values, self.sizes[layer]).astype(float_type(self))
        return as_floats(self.name(layer), state, self.sizes[layer])

    def factors(self, layer: int, state: ArrayLike | Indices) -> Array:
        """The factors (filter responses) of one layer. Compute them once where several pre-activations need them."""
        if isinstance(state, Indices) and isinstance(self.core, Filtered) and not isinstance(self.core, Convolutional):
            return rows_at(self.name(layer), self.core.filters(layer), state.values)
        return self.core.project(layer, self.checked(layer, state))

    def drive_from_factors(self, layer: int, factors: Mapping[int, Array]) -> Array:
        """The pre-activation of `layer`, bias included, from the other layers' `factors`, keyed by their indices."""
        others = {other: factors[other] for other in range(len(self.sizes)) if other != layer}
        return self.core.expand(layer, self.core.contract(layer, others)) + self.biases[layer]


@jax.jit
def drive(gate: Gate, *layers: Shaped[ArrayLike, "..."] | Indices | None) -> Float[Array, "*batch units"]:
    """Computes the pre-activation (the "drive") of the layer given as `None`, from all the others.

    `drive(gate, x, None, h)` is `a_j = sum_ik W_ijk x_i h_k + b_j`.

    Args:
        gate: Any gate.
        *layers: Each layer's state in order, `(..., units)` or `Indices`, with exactly one `None`. Leading axes are
            batch axes, and broadcast against each other.

    Returns:
        The missing layer's input before its activation function, bias included.
    """
    factors = {layer: gate.factors(layer, state) for layer, state in _given(gate, layers).items()}
    return gate.drive_from_factors(_missing(layers), factors)


@jax.jit
def infer(gate: Gate, *layers: Shaped[ArrayLike, "..."] | Indices | None) -> Float[Array, "*batch units"]:
    """Computes the mean activity of the layer given as `None`, from all the others.

    It is that layer's activation function applied to `drive`, for any number of layers: `infer(gate, x, None, h, z)`.

    Args:
        gate: Any gate.
        *layers: Each layer's state in order, `(..., units)` or `Indices`, with exactly one `None`. Leading axes are
            batch axes, and broadcast against each other.

    Returns:
        The missing layer's mean, such as probabilities for Bernoulli units.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from gated_jax import gating
        >>> gate = gating.factored(jax.random.key(0), (5, 4, 3), factors=6)
        >>> x, y = jnp.ones((2, 5)), jnp.ones((2, 4))
        >>> h = gating.infer(gate, x, y, None)
        >>> h.shape, gating.infer(gate, x, None, h).shape
        ((2, 3), (2, 4))
    """
    pre_activation = drive(gate, *layers)
    return gate.units[_missing(layers)].mean(pre_activation)


def o(
    gate: Gate, x: Shaped[ArrayLike, "... x"] | Indices, y: Shaped[ArrayLike, "... y"] | Indices
) -> Float[Array, "... h"]:
    """Infers the mapping units h, which code the relation between x and y.

    For a factored core, `h = s_h(Wh ((Wx'x) * (Wy'y)) + b_h)`, where `s_h` is the activation function, `'` the
    transpose and `*` the element-wise product: eq. 10 of Sigaud et al. (2016).

    Args:
        gate: Any gate of three layers.
        x: The first input.
        y: The second input. Its leading axes broadcast against those of x.

    Returns:
        The mean of h.
    """
    return infer(gate, x, y, None)


def p(
    gate: Gate, y: Shaped[ArrayLike, "... y"] | Indices, h: Shaped[ArrayLike, "... h"] | Indices
) -> Float[Array, "... x"]:
    """Infers the input x from y and their relation h.

    For a factored core, `x = s_x(Wx ((Wy'y) * (Wh'h)) + b_x)`, where `s_x` is the activation function, `'` the
    transpose and `*` the element-wise product: eq. 11 of Sigaud et al. (2016).

    Args:
        gate: Any gate of three layers.
        y: The second input.
        h: The mapping units, as from `o`. Their leading axes broadcast against those of y.

    Returns:
        The mean of x.
    """
    return infer(gate, None, y, h)


def q(
    gate: Gate, x: Shaped[ArrayLike, "... x"] | Indices, h: Shaped[ArrayLike, "... h"] | Indices
) -> Float[Array, "... y"]:
    """Infers the input y by applying the relation h to x.

    For a factored core, `y = s_y(Wy ((Wx'x) * (Wh'h)) + b_y)`, where `s_y` is the activation function, `'` the
    transpose and `*` the element-wise product: eq. 12 of Sigaud et al. (2016).

    Args:
        gate: Any gate of three layers.
        x: The first input.
        h: The mapping units, as from `o`. Their leading axes broadcast against those of x.

    Returns:
        The mean of y.
    """
    return infer(gate, x, None, h)


@jax.jit
@precise
def energy(gate: Gate, *layers: Shaped[ArrayLike, "..."] | Indices) -> Float[Array, "*batch"]:
    """Computes the energy of a joint state of a tied gate's layers.

    `E = -sum_ijk W_ijk x_i y_j h_k + sum_layers (self_energy(s) - b.s)`, for a layer's state `s` and bias `b`. Each
    layer's pre-activation is minus the gradient of `E`, leaving aside that layer's own `self_energy` (which is zero for
    Bernoulli, spin and softmax units).

    Args:
        gate: A tied gate. An untied one has no energy, and raises `ValueError`.
        *layers: Every layer's state in order, `(..., units)` or `Indices`.

    Returns:
        The energy of each example. A convolutional gate gives a term for each position: sum them for an image's.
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
