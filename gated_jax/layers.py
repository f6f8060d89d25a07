"""What sequence models share: the affine layer, the LSTM's gates, and the loop over time."""

import functools
from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Shaped

from gated_jax._precision import DType, builder
from gated_jax._types import Key, Leaf, Node, Tree

__all__ = ["Linear", "SequenceModel", "linear", "lstm", "unroll"]

Cell = Callable[[Tree, Tree, Tree], tuple[Tree, Tree]]
_Shapes = tuple[jax.ShapeDtypeStruct, ...]


@runtime_checkable
class SequenceModel(Protocol):
    """The protocol of the recurrent networks and the neural Turing machine: an initial state, and a step in time.

    `type(model).step` is a cell for `unroll`.
    """

    def start(self, batch_shape: Sequence[int] = ()) -> Tree:
        """The state before a sequence, with `batch_shape` as its leading axes."""

    def step(self, state: Tree, x: ArrayLike) -> tuple[Tree, Array]:
        """The next state and the output's pre-activations, for one input vector."""


class Linear(Node):
    """An affine layer, called as `layer(x)`: `x @ weights + bias`. Build one with `linear`.

    Attributes:
        weights: `(inputs, outputs)`.
        bias: `(outputs,)`, or `None` for no bias.
    """

    weights: Leaf
    bias: Leaf | None

    def __call__(self, x: Array) -> Array:
        return x @ self.weights if self.bias is None else x @ self.weights + self.bias


@builder
def linear(key: Key, inputs: int, outputs: int, *, dtype: DType = None) -> Linear:
    """Builds an affine layer with Glorot's uniform weights, within `+-sqrt(6 / (inputs + outputs))`, and a zero bias.

    Args:
        key: For the initial weights.
        inputs: The number of input features.
        outputs: The number of output features.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        A `Linear` that maps `(..., inputs)` to `(..., outputs)`.
    """
    limit = (6 / (inputs + outputs)) ** 0.5
    weights = jax.random.uniform(key, (inputs, outputs), minval=-limit, maxval=limit)
    return Linear(weights, jnp.zeros(outputs))


def lstm(drive: Array, cell: Array) -> tuple[Array, Array]:
    """Computes one step of an LSTM from the pre-activations of its gates.

    `c = sigmoid(f + 1) * cell + sigmoid(i) * tanh(g)`, and the output is `sigmoid(o) * tanh(c)`. The forget gate's
    pre-activation is raised by 1, so that an untrained LSTM remembers.

    Args:
        drive: The pre-activations of the input, forget and output gates and of the candidate, side by side in that
            order, `i, f, o, g`: `(..., 4 * units)`.
        cell: The previous cell state, `(..., units)`.

    Returns:
        The output and the new cell state `c`, each `(..., units)`.
    """
    i, f, o, g = jnp.split(drive, 4, -1)
    c = jax.nn.sigmoid(f + 1) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
    return jax.nn.sigmoid(o) * jnp.tanh(c), c


def unroll(
    cell: Cell, layers: Tree, state: Tree, inputs: Tree, mask: Shaped[ArrayLike, "time batch"] | None = None
) -> tuple[Tree, Tree]:
    """Runs a recurrent cell over time, as `jax.lax.scan` does, with masking and faster derivatives by the weights.

    Any cell can be differentiated. It is faster if `layers` is a tree of `Linear`, and the cell calls each once, does
    nothing else with them, and closes over no traced array. Derivatives by the weights are then taken outside the loop,
    as one large product and not one for each step.

    Args:
        cell: One step, `cell(layers, state, x) -> (state, y)`.
        layers: The cell's parameters, any pytree.
        state: The initial state, a pytree of `(batch, ...)` arrays.
        inputs: A pytree of `(time, batch, ...)` arrays.
        mask: Where it is 0, as on padding, the state is carried over unchanged. The outputs are not masked.

    Returns:
        The final state, and the outputs `y` stacked along a leading axis of time.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from gated_jax import layers
        >>> def cell(layer, state, x):
        ...     state = jnp.tanh(layer(jnp.concatenate([state, x], -1)))
        ...     return state, state
        >>> layer = layers.linear(jax.random.key(0), 4 + 3, 4)
        >>> state, outputs = layers.unroll(cell, layer, jnp.zeros((2, 4)), jnp.ones((5, 2, 3)))
        >>> state.shape, outputs.shape
        ((2, 4), (5, 2, 4))
    """

    def masked(layers: Tree, old: Tree, each: Tree) -> tuple[Tree, Tree]:
        x, active = each
        new, y = cell(layers, old, x)
        return jax.tree.map(lambda a, b: jnp.where(jnp.expand_dims(active, range(1, a.ndim)), a, b), new, old), y

    step, inputs = (cell, inputs) if mask is None else (masked, (inputs, mask != 0))
    outputs = _layer_outputs(step, layers, state, inputs)
    return _scan(step, layers, state, inputs) if outputs is None else _hoisted(step, outputs, layers, state, inputs)


def _is_layer(node: Tree) -> bool:
    return type(node) is Linear  # a subclass need not be linear in its weights


def _scan(cell: Cell, layers: Tree, state: Tree, inputs: Tree) -> tuple[Tree, Tree]:
    return jax.lax.scan(lambda state, x: cell(layers, state, x), state, inputs)


def _offset_step(
    cell: Cell, layers: Tree, offsets: list, state: Tree, x: Tree
) -> tuple[Tree, tuple[Tree, list[Array]]]:
    """A step in which each layer's output gains its offset. It also returns each layer's input."""
    listed, form = jax.tree.flatten(layers, _is_layer)
    seen: dict[int, Array] = {}

    def call(index: int, v: Array) -> Array:
        if seen.setdefault(index, v) is not v:
            raise ValueError("the cell calls a layer on two inputs")
        return listed[index](v) + offsets[index]

    stand_ins = [functools.partial(call, index) for index in range(len(listed))]
    state, y = cell(jax.tree.unflatten(form, stand_ins), state, x)
    return state, (y, [seen[index] for index in range(len(listed))])


def _layer_outputs(cell: Cell, layers: Tree, state: Tree, inputs: Tree) -> _Shapes | None:
    """The shape of each layer's output in a step, or `None` if offsets cannot stand for this cell's weights."""
    listed = jax.tree.leaves(layers, _is_layer)
    if not all(map(_is_layer, listed)):
        return None

    def trial(layers: Tree, state: Tree, inputs: Tree) -> Tree:
        x = jax.tree.map(lambda leaf: leaf[0], inputs)
        state, (y, seen) = _offset_step(cell, layers, [0.0] * len(listed), state, x)
        return state, y, [layer(v) for layer, v in zip(jax.tree.leaves(layers, _is_layer), seen, strict=True)]

    try:
        traced, (*_, outputs) = jax.make_jaxpr(trial, return_shape=True)(layers, state, inputs)
    except Exception:  # there are many ways to need the real layers, and the plain scan raises any fault again
        return None
    closes_over_tracer = any(isinstance(constant, jax.core.Tracer) for constant in traced.consts)
    return None if closes_over_tracer else tuple(outputs)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _hoisted(cell: Cell, outputs: _Shapes, layers: Tree, state: Tree, inputs: Tree) -> tuple[Tree, Tree]:
    return _scan(cell, layers, state, inputs)


@_hoisted.defjvp
def _hoisted_jvp(cell: Cell, outputs: _Shapes, primals: Tree, tangents: Tree) -> tuple[Tree, Tree]:
    """A change in a layer's weights acts as an offset to its output, and all offsets are known once its inputs are."""
    (layers, state, inputs), (layer_tangents, *other_tangents) = primals, tangents

    def step(state: Tree, each: Tree) -> tuple[Tree, Tree]:
        offsets, x = each
        return _offset_step(cell, layers, offsets, state, x)

    def offset_scan(offsets: Tree, state: Tree, inputs: Tree) -> tuple[Tree, Tree]:
        state, (ys, seen) = jax.lax.scan(step, state, (offsets, inputs))
        return (state, ys), seen

    steps = len(jax.tree.leaves(inputs)[0])
    zeros = [jnp.zeros((steps, *output.shape), output.dtype) for output in outputs]
    results, derivative, seen = jax.linearize(offset_scan, zeros, state, inputs, has_aux=True)
    offsets = [jax.vmap(each)(v) for each, v in zip(jax.tree.leaves(layer_tangents, _is_layer), seen, strict=True)]
    return results, derivative(offsets, *other_tangents)
