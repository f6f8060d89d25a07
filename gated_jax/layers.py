"""What sequence models share: the affine layer, the LSTM's gates, and the loop over time."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Shaped

from gated_jax._types import Key, Leaf, Node, Tree

__all__ = ["Linear", "linear", "lstm", "unroll"]

Cell = Callable[[Tree, Tree, Tree], tuple[Tree, Tree]]


class Linear(Node):
    """`x @ weights + bias`, where the bias may be `None`."""

    weights: Leaf
    bias: Leaf | None

    def __call__(self, x: Array) -> Array:
        return x @ self.weights if self.bias is None else x @ self.weights + self.bias


def linear(key: Key, inputs: int, outputs: int) -> Linear:
    """A fresh layer, with Glorot's uniform weights."""
    limit = (6 / (inputs + outputs)) ** 0.5
    weights = jax.random.uniform(key, (inputs, outputs), minval=-limit, maxval=limit)
    return Linear(weights, jnp.zeros(outputs))


def lstm(drive: Array, cell: Array) -> tuple[Array, Array]:
    """The output and new cell, from the drives of the input, forget and output gates and the candidate, side by side.

    The forget gate's drive is raised by 1, so that a fresh LSTM remembers.
    """
    keep_new, keep_old, show, candidate = jnp.split(drive, 4, -1)
    cell = jax.nn.sigmoid(keep_old + 1) * cell + jax.nn.sigmoid(keep_new) * jnp.tanh(candidate)
    return jax.nn.sigmoid(show) * jnp.tanh(cell), cell


def unroll(
    cell: Cell, layers: Tree, state: Tree, inputs: Tree, mask: Shaped[ArrayLike, "time batch"] | None = None
) -> tuple[Tree, Tree]:
    """Scans `cell(layers, state, x) -> (state, y)` over `(time, batch, ...)` inputs. The state holds where `mask` is 0.

    `layers` is a tree of `Linear`, each of which the cell calls once, and the cell closes over no other parameter. In
    return, derivatives by the weights are taken outside the loop, as one large product and not one for each step.
    """

    def masked(layers: Tree, old: Tree, each: Tree) -> tuple[Tree, Tree]:
        x, active = each
        new, y = cell(layers, old, x)
        return jax.tree.map(lambda a, b: jnp.where(jnp.expand_dims(active, range(1, a.ndim)), a, b), new, old), y

    return _scan(cell, layers, state, inputs) if mask is None else _scan(masked, layers, state, (inputs, mask != 0))


def _is_layer(node: Tree) -> bool:
    return isinstance(node, Linear)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _scan(cell: Cell, layers: Tree, state: Tree, inputs: Tree) -> tuple[Tree, Tree]:
    return jax.lax.scan(functools.partial(cell, layers), state, inputs)


@_scan.defjvp
def _scan_jvp(cell: Cell, primals: Tree, tangents: Tree) -> tuple[Tree, Tree]:
    """A change in a layer's weights acts as a nudge to its output, and all nudges are known once its inputs are."""
    (layers, state, inputs), (layer_changes, *other_changes) = primals, tangents
    listed, form = jax.tree.flatten(layers, _is_layer)

    def step(state: Tree, each: Tree) -> tuple[Tree, Tree]:
        nudges, x = each
        seen: dict[int, Array] = {}

        def call(index: int, v: Array) -> Array:
            if seen.setdefault(index, v) is not v:
                raise ValueError("a cell may call each of its layers only once in a step")
            return listed[index](v) + nudges[index]

        state, y = cell(
            jax.tree.unflatten(form, [functools.partial(call, index) for index in range(len(listed))]), state, x
        )
        return state, (y, seen)

    def nudged(nudges: Tree, state: Tree, inputs: Tree) -> tuple[Tree, Tree]:
        state, (ys, seen) = jax.lax.scan(step, state, (nudges, inputs))
        return (state, ys), seen

    steps = jax.tree.leaves(inputs)[0].shape[:2]
    zeros = [jnp.zeros((*steps, layer.weights.shape[-1]), layer.weights.dtype) for layer in listed]
    outputs, derivative, seen = jax.linearize(nudged, zeros, state, inputs, has_aux=True)
    nudges = [change(seen[index]) for index, change in enumerate(jax.tree.leaves(layer_changes, _is_layer))]
    return outputs, derivative(nudges, *other_changes)
