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
    """Values from 0 to 1, of which a second channel marks two; at the end, half their sum.

    A sequence has L steps, from `length` to 1.1 times that. One mark lies in its first tenth, one before its middle.
    """
    x, marked, last = _marked_values(key, count, length)
    return x, marked.mean(1)[:, None, None] * last[..., None], last


def multiplication(key: Key, count: int, *, length: int = 100) -> Batch:
    """As `addition`, but the product."""
    x, marked, last = _marked_values(key, count, length)
    return x, marked.prod(1)[:, None, None] * last[..., None], last


def temporal_order(key: Key, count: int, *, length: int = 100) -> Batch:
    """Symbols 2 to 5, but for a 0 or 1 in the second tenth and another in the fifth; at the end, which pair."""
    noise_key, bit_key, place_key = jax.random.split(key, 3)
    tenth = _tenth(length)
    pair = jax.random.randint(bit_key, (count, 2), 0, 2)
    places = jax.random.randint(place_key, (count, 2), 0, tenth) + jnp.array([tenth, 4 * tenth])
    x = jax.random.randint(noise_key, (count, length), 2, 6).at[jnp.arange(count)[:, None], places].set(pair)
    last = jnp.broadcast_to(jnp.arange(length) == length - 1, x.shape)
    return x, (2 * pair[:, :1] + pair[:, 1:]) * last, last


def memorisation(key: Key, count: int, *, length: int = 100, items: int = 5, values: int = 2) -> Batch:
    """`items` symbols, then `length` blanks of which the last is a cue; then the same symbols. Every step is scored.

    The blank is symbol `values`, and the cue is the one after it.
    """
    shown, blanks = jax.random.randint(key, (count, items), 0, values), jnp.full((count, length + items), values)
    x = jnp.concatenate([shown, blanks.at[:, length - 1].set(values + 1)], 1)
    return x, jnp.concatenate([blanks, shown], 1), jnp.ones(x.shape, bool)


def wrong(drives: Array, batch: Batch) -> Array:
    """Whether each sequence has a wrong symbol, or a value that is off by more than 0.04, at a scored step.

    A scored target that is out of range raises `InputError`, or under `jit` counts as wrong.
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
