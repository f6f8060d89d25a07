"""Checks whose message names the argument."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gated_jax._types import Tree
from gated_jax.errors import InputError

Indices = TypeVar("Indices", np.ndarray, Array)

_FLOATS = frozenset(map(np.dtype, (jnp.bfloat16, jnp.float32, jnp.float64)))
_listener = jax.make_user_context(None)


def check_width(name: str, array: ArrayLike, width: int) -> None:
    """Asserts that the last axis of `array` holds `width` features."""
    if getattr(array, "shape", ())[-1:] != (width,):  # chex takes longer than a small model's whole call
        chex.assert_shape(array, (..., width), custom_message=f"`{name}` must have {width} features in its last axis")


def as_floats(name: str, array: ArrayLike, width: int) -> Array:
    """An array, once it is known to have this width. Integers become floats, or their squares would wrap."""
    check_width(name, array, width)
    if isinstance(array, Array) and array.dtype in _FLOATS:
        return array  # a conversion that changes nothing takes as long as a small model's whole call
    return jnp.asarray(array, jnp.result_type(array, 0.0))


def check_batch(parts: Mapping[str, ArrayLike], feature_axes: Sequence[int] | None = None) -> None:
    """Refuses a batch whose named parts differ before their `feature_axes`, by default one each.

    They might broadcast, and the loss would then pair rows that do not belong together.
    """
    shapes = {name: np.shape(part) for name, part in parts.items()}
    axes = zip(shapes.items(), feature_axes or [1] * len(parts), strict=True)
    (first, wanted), *others = ((name, shape[: max(len(shape) - count, 0)]) for (name, shape), count in axes)
    for name, leading in others:
        if leading != wanted:
            raise ValueError(
                f"`{name}` has shape {shapes[name]} and `{first}` has shape {shapes[first]}: "
                f"the parts of a batch must have the same leading axes, not {leading} and {wanted}"
            )


def check_counts(**counts: int) -> None:
    """Refuses a number of sweeps, chains or rows that would leave nothing to run."""
    for name, count in counts.items():
        if count < 1:
            raise ValueError(f"`{name}` must be at least 1, not {count}")


def row_count(name: str, tree: Tree) -> int:
    """The number of rows that every array of a tree has."""
    counts = [np.shape(leaf)[0] if np.ndim(leaf) else 0 for leaf in jax.tree.leaves(tree)]
    if len(set(counts)) != 1 or not counts[0]:
        raise ValueError(f"{name} must hold arrays with the same, positive number of rows, not {counts}")
    return counts[0]


def check_indices(name: str, indices: ArrayLike, count: int, mask: ArrayLike | None = None) -> None:
    """Raises `InputError` for labels or tokens that are not from 0 to `count - 1`, except where `mask` is 0.

    Call it outside any `jit`, which hides the values and narrows 64-bit ones. Traced ones have no values yet, so the
    caller must also turn them into NaN. Training then stops, and `fit` finds the cause with `faults_reported`.
    """

    def fault(indices: np.ndarray) -> str | None:
        if not indices.size or (indices.min() >= 0 and indices.max() < count):
            return None
        return f"{name} must be from 0 to {count - 1}, and one is {indices[~in_range(indices, count)][0]}"

    if isinstance(indices, jax.core.Tracer) or isinstance(mask, jax.core.Tracer):
        report_fault(fault, indices if mask is None else jnp.where(mask, indices, 0))
    elif message := fault(np.asarray(indices) if mask is None else np.where(mask, indices, 0)):
        raise InputError(message)


def in_range(indices: Indices, count: int) -> Indices:
    """Whether each index is from 0 to `count - 1`."""
    return (indices >= 0) & (indices < count)


def as_one_hot(name: str, indices: ArrayLike, count: int, mask: ArrayLike | None = None) -> Array:
    """One-hot rows, after `check_indices`. An index out of range that it lets through gives a row of NaN."""
    _check_integers(name, indices, count, mask)
    column = jnp.asarray(indices, int)[..., None]
    return jnp.where(in_range(column, count), column == jnp.arange(count), jnp.nan)


def rows_at(name: str, matrix: ArrayLike, indices: ArrayLike) -> Array:
    """`as_one_hot(indices) @ matrix`, with no product."""
    _check_integers(name, indices, np.shape(matrix)[0], None)
    return jnp.asarray(matrix).at[indices].get(mode="fill", fill_value=jnp.nan, wrap_negative_indices=False)


def _check_integers(name: str, indices: ArrayLike, count: int, mask: ArrayLike | None) -> None:
    if not jnp.issubdtype(jnp.result_type(indices), jnp.integer):
        raise ValueError(f"{name} must be integers, not {jnp.result_type(indices)}")
    check_indices(name, indices, count, mask)


def unless_nan(choice: Array, scores: Array) -> Array:
    """An index chosen from `scores`, or -1 if any is NaN. Integers have no NaN, and `argmax` would give a valid 0."""
    return jnp.where(jnp.isnan(scores).any(-1), -1, choice)


def report_fault(fault: Callable[[np.ndarray], str | None], values: ArrayLike) -> None:
    """Under `faults_reported`, passes on what `fault` says of traced values. Elsewhere it adds nothing to a program."""
    if listen := _listener.value:
        jax.debug.callback(functools.partial(listen, fault), values)


@contextlib.contextmanager
def faults_reported() -> Iterator[list[str]]:
    """Compiled code that runs in this context is traced afresh, and lists the faults that it meets."""
    faults: list[str] = []

    def listen(fault: Callable[[np.ndarray], str | None], values: ArrayLike) -> None:
        if message := fault(np.asarray(values)):
            faults.append(message)

    with _listener(listen):
        yield faults
    jax.effects_barrier()
