"""Sharing a step's rows between devices. It changes where the work is done, and never its result."""

import jax
from jax.sharding import PartitionSpec

from gated_jax._types import Tree

ROWS = "gated_jax_rows"


def split_rows(tree: Tree, axis: int = 0) -> Tree:
    """Inside a `fit` that splits its batches, spreads this axis of each array over the devices. Elsewhere, nothing."""
    if ROWS not in jax.sharding.get_abstract_mesh().axis_names:
        return tree

    def split(leaf: jax.Array) -> jax.Array:
        return jax.lax.with_sharding_constraint(leaf, PartitionSpec(*[None] * (axis % leaf.ndim), ROWS))

    return jax.tree.map(lambda leaf: split(leaf) if getattr(leaf, "ndim", 0) else leaf, tree)
