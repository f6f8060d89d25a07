"""Tasks whose answer depends on the distant past (Hochreiter and Schmidhuber 1997; Martens and Sutskever 2011).

Each maps a key to a batch `(x, y, scored)`, and compiles into a training step.
"""

import jax
import jax.numpy as jnp
from jax import Array

from gated_jax._checks import check_indices
from gated_jax._types import Key

__all__ = ["addition", "memorisation", "multiplication", "temporal_order", "wrong"]

Batch = tuple[Array, Array, Array]

_TOLERANCE = 0.04


def addition(key: Key, count: int, *, length: int = 100) -> Batch:
    """Generates the addition task (Hochreiter and Schmidhuber 1997): output half the sum of two marked values.

    One channel holds values from 0 to 1, and a second marks two: one in the sequence's first tenth, and a later one
    before its middle.

    Args:
        key: A PRNG key.
        count: The number of sequences.
        length: At least 10. A sequence has from `length` to 1.1 times that many steps, and is padded to the most.

    Returns:
        `(x, y, scored)`, of shapes `(count, time, 2)`, `(count, time, 1)` and `(count, time)`. Only each sequence's
        last step is scored.
    """
    x, marked, last = _marked_values(key, count, length)
    return x, marked.mean(1)[:, None, None] * last[..., None], last


def multiplication(key: Key, count: int, *, length: int = 100) -> Batch:
    """Generates the multiplication task (Hochreiter and Schmidhuber 1997): output the product of two marked values.

    One channel holds values from 0 to 1, and a second marks two: one in the sequence's first tenth, and a later one
    before its middle.

    Args:
        key: A PRNG key.
        count: The number of sequences.
        length: At least 10. A sequence has from `length` to 1.1 times that many steps, and is padded to the most.

    Returns:
        `(x, y, scored)`, of shapes `(count, time, 2)`, `(count, time, 1)` and `(count, time)`. Only each sequence's
        last step is scored.
    """
    x, marked, last = _marked_values(key, count, length)
    return x, marked.prod(1)[:, None, None] * last[..., None], last


def temporal_order(key: Key, count: int, *, length: int = 100) -> Batch:
    """Generates the temporal-order task (Hochreiter and Schmidhuber 1997): classify a pair of early symbols.

    The inputs are distractors from 2 to 5, but for a 0 or 1 in the second tenth and another in the fifth. The class is
    `2 first + second`, so a network needs 6 inputs and 4 outputs.

    Args:
        key: A PRNG key.
        count: The number of sequences.
        length: The steps in a sequence, at least 10.

    Returns:
        `(x, y, scored)`, each of shape `(count, length)`. Only the last step is scored.
    """
    noise_key, bit_key, place_key = jax.random.split(key, 3)
    tenth = _tenth(length)
    pair = jax.random.randint(bit_key, (count, 2), 0, 2)
    places = jax.random.randint(place_key, (count, 2), 0, tenth) + jnp.array([tenth, 4 * tenth])
    x = jax.random.randint(noise_key, (count, length), 2, 6).at[jnp.arange(count)[:, None], places].set(pair)
    last = jnp.broadcast_to(jnp.arange(length) == length - 1, x.shape)
    return x, (2 * pair[:, :1] + pair[:, 1:]) * last, last


def memorisation(key: Key, count: int, *, length: int = 100, items: int = 5, values: int = 2) -> Batch:
    """Generates the memorisation task (Martens and Sutskever 2011): repeat some symbols after a long delay.

    The blank is symbol `values`, and the cue is the one after it. The target is blank until the cue has passed.

    Args:
        key: A PRNG key.
        count: The number of sequences.
        length: The delay: so many blanks follow the symbols, and the last of them is replaced by the cue.
        items: The number of symbols to remember.
        values: The number of values that each can take.

    Returns:
        `(x, y, scored)`, each of shape `(count, length + 2 items)`. Every step is scored.
    """
    shown, blanks = jax.random.randint(key, (count, items), 0, values), jnp.full((count, length + items), values)
    x = jnp.concatenate([shown, blanks.at[:, length - 1].set(values + 1)], 1)
    return x, jnp.concatenate([blanks, shown], 1), jnp.ones(x.shape, bool)


def wrong(drives: Array, batch: Batch) -> Array:
    """Tests whether each sequence has a wrong symbol, or a value that is off by more than 0.04, at a scored step.

    Args:
        drives: The outputs' pre-activations, `(count, time, outputs)`: logits of symbols, or predicted values.
        batch: `(x, y, scored)`, from a task. A scored symbol out of range raises `InputError`, or under `jit` counts as
            wrong.

    Returns:
        Booleans of shape `(count,)`, whose mean is the error rate.
    """
    _, y, scored = batch
    if y.ndim == 2:
        check_indices("the symbols in `y`", y, drives.shape[-1], scored)
    right = drives.argmax(-1) == y if y.ndim == 2 else (jnp.abs(drives - y) <= _TOLERANCE).all(-1)
    return (scored & ~right).any(1)


def _tenth(length: int) -> int:
    if length < 10:
        raise ValueError(f"`length` must be at least 10, not {length}")
    return length // 10


def _marked_values(key: Key, count: int, length: int) -> Batch:
    value_key, length_key, first_key, second_key = jax.random.split(key, 4)
    t = jnp.arange(length + _tenth(length))
    steps = jax.random.randint(length_key, (count, 1), length, len(t) + 1)
    first = jax.random.randint(first_key, (count, 1), 0, steps // 10)
    second = jax.random.randint(second_key, (count, 1), steps // 10, steps // 2)
    values = jax.random.uniform(value_key, (count, len(t))) * (t < steps)
    x = jnp.stack([values, (t == first) | (t == second)], -1)
    return x, jnp.take_along_axis(values, jnp.concatenate([first, second], 1), 1), t == steps - 1
