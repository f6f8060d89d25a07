"""Means over the rows of a batch, taken a chunk at a time so that memory does not grow with the batch."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gated_jax._types import Key, Tree


def row_count(batch: Tree) -> int:
    """The rows that every array of a batch has."""
    counts = {jnp.shape(leaf)[:1] for leaf in jax.tree.leaves(batch)}
    if len(counts) != 1 or () in counts:
        raise ValueError("to be split, a batch must hold arrays with the same number of rows")
    return counts.pop()[0]


def fits(batch: Tree, rows: int | None) -> bool:
    """Whether a batch is one chunk."""
    return rows is None or row_count(batch) <= rows


def chunked_mean(mean: Callable[[Key, Tree], Tree], key: Key, batch: Tree, rows: int | None) -> Tree:
    """`mean(key, batch)`, from its values on chunks of `rows`. A chunk gets the same key at every call."""
    if rows is None or fits(batch, rows):
        return mean(key, batch)
    total = row_count(batch)
    whole, rest = divmod(total, rows)

    def add(index: Array | int, summed: Tree, size: int = rows) -> Tree:
        chunk = jax.tree.map(lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, index * rows, size), batch)
        return optax.tree.add_scale(summed, size / total, mean(jax.random.fold_in(key, index), chunk))

    zeros = optax.tree.zeros_like(jax.eval_shape(mean, key, jax.tree.map(lambda leaf: leaf[:rows], batch)))
    summed = jax.lax.fori_loop(0, whole, add, zeros)
    return add(whole, summed, rest) if rest else summed
