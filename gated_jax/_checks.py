"""Shape checks whose message names the argument."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gated_jax._types import Tree


def check_width(name: str, array: ArrayLike, width: int) -> None:
    """Asserts that the last axis of `array` holds `width` features."""
    if getattr(array, "shape", ())[-1:] != (width,):  # chex takes longer than a small model's whole call
        chex.assert_shape(array, (..., width), custom_message=f"`{name}` must have {width} features in its last axis")


def as_floats(name: str, array: ArrayLike, width: int) -> Array:
    """An array, once it is known to have this width. Integers become floats, or their squares would wrap."""
    check_width(name, array, width)
    return jnp.asarray(array, jnp.result_type(array, 0.0))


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
