"""A batch in parts: whether it can be split, and means over chunks, whose memory does not grow with the batch."""

from collections.abc import Callable

import jax
import optax
from jax import Array

from gated_jax._checks import row_count
from gated_jax._sharding import split_rows
from gated_jax._types import Key, Tree

_NAME = "to be split, a batch"


def fits(batch: Tree, rows: int | None) -> bool:
    """Whether a batch is one chunk."""
    return rows is None or row_count(_NAME, batch) <= rows


def shape_for_one_row(shape_for: Callable[[Tree], Tree], batch: Tree) -> Tree | None:
    """`shape_for` the first row alone, or `None` if the batch has no rows or the function needs the whole of it."""
    try:
        row_count(_NAME, batch)
        return shape_for(jax.tree.map(lambda leaf: leaf[:1], batch))
    except (TypeError, ValueError, IndexError, AssertionError):
        return None


def chunked_mean(mean: Callable[[Key, Tree], Tree], key: Key, batch: Tree, rows: int | None) -> Tree:
    """`mean(key, batch)`, from its values on chunks of `rows`. A chunk gets the same key at every call."""
    if rows is None or fits(batch, rows):
        return mean(key, batch)
    total = row_count(_NAME, batch)
    whole, rest = divmod(total, rows)

    def add(index: Array | int, summed: Tree, size: int = rows) -> Tree:
        chunk = jax.tree.map(lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, index * rows, size), batch)
        return optax.tree.add_scale(summed, size / total, mean(jax.random.fold_in(key, index), split_rows(chunk)))

    zeros = optax.tree.zeros_like(jax.eval_shape(mean, key, jax.tree.map(lambda leaf: leaf[:rows], batch)))
    summed = jax.lax.fori_loop(0, whole, add, zeros)
    return add(whole, summed, rest) if rest else summed
