"""Running and training a recurrent network on `(batch, time)` symbols or `(batch, time, features)` vectors.

A batch is `(x, y)` or `(x, y, scored)`: the targets y are symbols or vectors too, and `scored` marks the steps whose
targets count. An array of symbols alone stands for the task of predicting each from those before it.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax._checks import as_floats, as_one_hot, check_batch, check_counts, check_indices, in_range
from gated_jax._precision import cast, float_type
from gated_jax._types import Key, Leaf, Metrics, Tree
from gated_jax.layers import Linear, unroll
from gated_jax.recurrent.networks import Recurrent
from gated_jax.training.learner import Learner, gradient
from gated_jax.units import Softmax, Units


class Pass(NamedTuple):
    """The result of `run`, a recurrent network's pass over a batch of sequences.

    Attributes:
        drives: The outputs' pre-activations, such as logits, `(batch, time, outputs)`.
        hiddens: The hidden units at each step, `(batch, time, hidden)`.
        state: The state after the last step, from which `run` or `step` can go on.
    """

    drives: Leaf
    hiddens: Leaf
    state: Tree


def run(
    model: Recurrent,
    x: Shaped[ArrayLike, "batch time ..."],
    mask: Shaped[ArrayLike, "batch time"] | None = None,
    *,
    state: Tree = None,
) -> Pass:
    """Runs a recurrent network over a batch of sequences.

    Args:
        model: From `rnn`, `mrnn` or `mlstm`.
        x: Integer symbols, `(batch, time)`, or vectors, `(batch, time, inputs)`. A symbol out of range raises
            `InputError`, or under `jit` gives NaN. One at a masked step may be anything.
        mask: Steps where it is 0 leave the state alone.
        state: The state to start from, such as an earlier pass's. By default zeros.

    Returns:
        A `Pass`: the outputs' pre-activations and the hidden units at each step, and the last state.
    """
    if _is_symbols(x):
        check_indices("the symbols in `x`", x, model.sizes[0], mask)
    return _run(model, x, mask, state)


@jax.jit
def _run(model: Recurrent, x: Array, mask: Array | None, state: Tree) -> Pass:
    model, state = cast((model, state), float_type(model))
    steps, active, (readers, layers) = x.swapaxes(0, 1), None if mask is None else mask.T, model.parts()
    from_inputs = tuple(_read(layer, steps, active) for layer in readers)
    state = model.start(steps.shape[1:2]) if state is None else state
    state, hiddens = unroll(model.cell, layers, state, from_inputs, active)
    return Pass(model.oh(hiddens).swapaxes(0, 1), hiddens.swapaxes(0, 1), state)


def step(model: Recurrent, state: Tree, x: Shaped[ArrayLike, "... inputs"]) -> tuple[Tree, Float[Array, "... outputs"]]:
    """Advances a recurrent network by one time step.

    Args:
        model: From `rnn`, `mrnn` or `mlstm`.
        state: From the last step, or at first `model.start(batch_shape)`.
        x: An input vector. Give a symbol as its one-hot code.

    Returns:
        The next state, and the outputs' pre-activations.
    """
    return model.step(state, x)


def forward(key: Key, model: Recurrent, batch: Tree) -> tuple[Array, Array]:
    """A recurrent network's outputs and hidden states, as `optim.hessian_free` wants them with structural damping.

    Args:
        key: Unused.
        model: From `rnn`, `mrnn` or `mlstm`.
        batch: `(x, y)` or `(x, y, scored)`, of which x is read; or symbols alone, of which all but the last step are.

    Returns:
        The outputs' pre-activations, `(batch, time, outputs)`, and the hidden units, `(batch, time, hidden)`.
    """
    return run(model, _unpacked(batch)[0])[:2]


def cost(
    drives: Float[ArrayLike, "batch time outputs"], batch: Tree, *, units: Units | None = None, burn_in: int = 0
) -> Array:
    """The loss of a recurrent network's outputs against a batch's targets. It is convex in the pre-activations.

    Args:
        drives: The outputs' pre-activations, such as logits.
        batch: `(x, y)` or `(x, y, scored)`, with targets y and a `(batch, time)` mask of the steps that count; or
            symbols alone, each to be predicted from those before it. A scored symbol out of range raises `InputError`,
            or under `jit` gives NaN.
        units: The type of the outputs. Targets that are symbols imply `Softmax`. Vectors imply none, and raise
            `ValueError` without it.
        burn_in: The number of first steps to leave unscored.

    Returns:
        The loss of a scored step in nats, averaged within each sequence and then over sequences.
    """
    drives, (_, y, scored) = jnp.asarray(drives), _unpacked(batch)
    if units is None and not _is_symbols(y):
        raise ValueError("the targets are vectors, whose loss depends on the unit type: pass `units=model.units`")
    units = Softmax() if units is None else units
    chex.assert_shape(scored, drives.shape[:2], custom_message="`scored` must have shape (batch, time)")
    if not 0 <= burn_in < drives.shape[1]:
        raise ValueError(f"`burn_in` must leave some of the {drives.shape[1]} steps, and is {burn_in}")
    counted = jnp.logical_and(scored, jnp.arange(drives.shape[1]) >= burn_in)
    return (step_costs(units, drives, y, counted).sum(1) / jnp.maximum(counted.sum(1), 1)).mean()


def step_costs(units: Units, pre_activations: Array, y: ArrayLike, counted: Array) -> Array:
    """The loss at each step that is counted, and 0 elsewhere, whatever the target there."""
    symbols, shape = _is_symbols(y), pre_activations.shape
    chex.assert_shape(y, shape[:2] if symbols else shape, custom_message="`y` must have a target for each step")
    y = as_one_hot("the symbols in `y`", y, shape[-1], counted) if symbols else y
    return units.loss(pre_activations, jnp.where(counted[..., None], y, 0.0)) * counted


def loss(key: Key, model: Recurrent, batch: Tree, *, burn_in: int = 0) -> Array:
    """The loss of a recurrent network on a batch of sequences, for `training.gradient`: for symbols, the cross-entropy.

    Args:
        key: Unused. Every loss takes one.
        model: From `rnn`, `mrnn` or `mlstm`. Its `units` set the loss.
        batch: `(x, y)` or `(x, y, scored)`: inputs, targets, and a `(batch, time)` mask of the steps that count. Or
            `(batch, time)` symbols alone, each to be predicted from those before it.
        burn_in: The number of first steps to leave unscored.

    Returns:
        The loss of a scored step in nats, averaged within each sequence and then over sequences.
    """
    return cost(forward(key, model, batch)[0], batch, units=model.units, burn_in=burn_in)


def truncated(optimizer: optax.GradientTransformation, *, streams: int, length: int) -> Learner:
    """A learner by truncated back-propagation through time: each update takes the next window of some long sequences.

    The state is carried from window to window, and starts afresh with each pass over the data. Give `training.fit`
    exactly `streams` sequences as the rows of its data, and `batch_size=streams`: of more rows it would draw others at
    each step.

    Args:
        optimizer: Any Optax optimizer.
        streams: The number of sequences, which are read side by side.
        length: The time steps in a window, beyond which no gradient flows.

    Returns:
        A `Learner` for `training.fit`. Its data is `(streams, time)` symbols, `(x, y)` or `(x, y, scored)`.
    """
    check_counts(streams=streams, length=length)

    def windowed(key: Key, model: Recurrent, carry: Tree, batch: Tree) -> tuple[Array, tuple[Tree, Metrics]]:
        (position, state), (rows, total) = carry, jax.tree.leaves(batch)[0].shape[:2]
        overlap = 0 if isinstance(batch, tuple | list) else 1  # a window's last target is the next one's first input
        if not overlap:  # windows of parts of unequal lengths would look alike
            parts = dict(zip(("x", "y", "scored"), batch, strict=False))
            check_batch(parts, [jnp.ndim(part) - 2 for part in batch])
        if rows != streams or total < length + overlap:
            raise ValueError(
                f"the data must be {streams} sequences of {length + overlap} steps or more, not {rows} of {total}"
            )
        # The last window of a pass may be short. It is taken whole, from further back, and only its new steps count.
        first = jnp.minimum(position, total - length - overlap)
        x, y, scored = _unpacked(
            jax.tree.map(lambda a: jax.lax.dynamic_slice_in_dim(a, first, length + overlap, 1), batch)
        )
        new = jnp.broadcast_to(first + jnp.arange(length) >= position, scored.shape)
        pre_activations, _, state = run(model, x, new if (total - overlap) % length else None, state=state)
        ended = position + length + overlap >= total
        carry = optax.tree.where(ended, init_carry(model), (position + length, state))
        return cost(pre_activations, (x, y, scored * new), units=model.units), (carry, {})

    def init_carry(model: Recurrent) -> Tree:
        return jnp.zeros((), int), model.start((streams,))

    return gradient(windowed, optimizer, init_carry=init_carry)


def _is_symbols(array: ArrayLike) -> bool:
    if np.ndim(array) == 2 and not jnp.issubdtype(jnp.result_type(array), jnp.integer):
        raise ValueError("(batch, time) holds symbols, which are integers: give real values a last axis of features")
    return np.ndim(array) == 2


def _read(layer: Linear, x: Array, active: Array | None) -> Array:
    if not _is_symbols(x):
        return layer(as_floats("x", x, len(layer.weights)).astype(layer.weights.dtype))
    assert layer.bias is not None
    rows, symbols = jnp.pad(layer.weights + layer.bias, ((0, 1), (0, 0)), constant_values=jnp.nan), x.astype(int)
    wrong = len(layer.weights) * (1 if active is None else active != 0)  # NaN in padding would reach the gradient
    return rows.at[jnp.where(in_range(symbols, len(layer.weights)), symbols, wrong)].get(mode="clip")


def _unpacked(batch: Tree) -> tuple[Array | np.ndarray, ...]:
    """NumPy arrays stay as they are, since JAX would narrow a 64-bit symbol before it is checked."""
    parts = batch if isinstance(batch, tuple | list) else (batch[:, :-1], batch[:, 1:])
    x, y, *scored = (part if isinstance(part, Array) else np.asarray(part) for part in parts)
    return x, y, scored[0] if scored else jnp.ones(x.shape[:2], bool)
