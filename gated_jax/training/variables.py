"""Which arrays of a model are trained. In a Flax NNX model the others, such as batch statistics, change as it runs."""

import sys
from collections.abc import Callable

import jax

from gated_jax._types import Tree


def trainable(params: Tree) -> tuple[Tree, Callable[[Tree], Tree]]:
    """The parameters with `None` for each NNX variable that is not a `Param`, and the function that puts those back.

    That function makes new variables, so a loss may change them.
    """
    leaves, structure = jax.tree.flatten(params)
    held = [
        _is_variable(node) and not isinstance(node, sys.modules["flax.nnx"].Param)
        for node in jax.tree.leaves(params, _is_variable)
        for _ in jax.tree.leaves(node)
    ]
    pairs = [*zip(leaves, held, strict=True)]

    def whole(weights: Tree) -> Tree:
        given = iter(jax.tree.leaves(weights))
        return jax.tree.unflatten(structure, (leaf if kept else next(given) for leaf, kept in pairs))

    return jax.tree.unflatten(structure, (None if kept else leaf for leaf, kept in pairs)), whole


def carried(before: Tree, after: Tree) -> Tree:
    """A model's arrays `after` a call, in the form that it had `before`. What was sown is dropped."""
    arrays = dict(jax.tree.leaves_with_path(after))
    return jax.tree.map_with_path(lambda path, leaf: arrays.get(path, leaf), before)


def check_unshared(params: Tree) -> None:
    """Refuses an NNX variable that is in two places. As a pytree it would be two, which training would pull apart."""
    places: dict[int, str] = {}
    for path, node in jax.tree.leaves_with_path(params, _is_variable):
        place = jax.tree_util.keystr(path)
        if _is_variable(node) and places.setdefault(id(node), place) != place:
            raise ValueError(f"`params{places[id(node)]}` and `params{place}` are one variable: keep it in one place")


def _is_variable(node: Tree) -> bool:
    """A program that has not imported NNX has no variables, and need not wait for that import."""
    return "flax.nnx" in sys.modules and isinstance(node, sys.modules["flax.nnx"].Variable)
