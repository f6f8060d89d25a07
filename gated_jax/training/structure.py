"""A pytree's form as JSON: the kinds of its nodes, their static fields, and the shapes of its arrays.

Orbax stores arrays alone, and would load a Gaussian model's weights into a Bernoulli one without a word.
"""

import dataclasses
import json
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gated_jax._types import NODE_CLASSES, Node, Tree, is_key, to_host
from gated_jax.errors import RunError


def describe(tree: Tree) -> Any:
    """Everything about a tree except the values in its arrays."""
    if tree is None:
        return None
    if jax.tree_util.all_leaves([tree]):
        form = jax.typeof(tree)
        generator = {"generator": str(jax.random.key_impl(tree))} if is_key(tree) else {}
        return {"shape": list(form.shape), "dtype": str(form.dtype)} | generator
    entries, _ = jax.tree.flatten_with_path(tree, is_leaf=lambda node: node is not tree)
    children = {jax.tree_util.keystr(path, simple=True): describe(child) for path, child in entries}
    fields = dataclasses.fields(tree) if dataclasses.is_dataclass(tree) else ()
    static = {field.name: getattr(tree, field.name) for field in fields if field.name not in children}
    if isinstance(tree, dict):
        static = {"keys": list(tree) if isinstance(tree, OrderedDict) else sorted(tree)}  # the order of its leaves
    module = type(tree).__module__
    foreign = {"module": module} if isinstance(tree, Node) and not _is_ours(module) else {}
    return {"kind": type(tree).__name__, **foreign, "static": as_json(static), "children": children}


def rebuild(description: Any, arrays: Iterator[Any]) -> Tree:
    """The tree that `describe` saw, from its arrays in order. It builds only nodes, and imports nothing."""
    if description is None:
        return None
    if "kind" not in description:
        array, generator = jnp.asarray(next(arrays)), description.get("generator")
        return jax.random.wrap_key_data(array, impl=generator) if generator else array
    kind, static = description["kind"], {name: _hashable(value) for name, value in description["static"].items()}
    children = {name: rebuild(child, arrays) for name, child in description["children"].items()}
    if kind in ("tuple", "list"):
        return (tuple if kind == "tuple" else list)(children.values())
    if kind == "dict":
        return dict(zip(static["keys"], children.values(), strict=True))
    return _node_class(kind, description.get("module"))(**static, **children)


def _node_class(name: str, module: str | None) -> type:
    """A user's class may have moved, as from a notebook to a file. It is never taken for one of the library's."""
    defined = NODE_CLASSES.get(name, {})
    alike = [kind for home, kind in defined.items() if _is_ours(home) == (module is None)]
    if module in defined or len(alike) == 1:
        return defined.get(module or "", alike[0])
    remedy = f"first import the file that defines it, which was `{module}`" if module else "pass `like=` an instance"
    raise RunError(f"the run holds a `{name}`, which is not a model of this library: {remedy}")


def _is_ours(module: str) -> bool:
    return module.startswith("gated_jax.")


def as_json(value: Any) -> Any:
    """A value as it reads back from JSON. A function stands as its name, which unlike its address lasts."""

    def plain(other: Any) -> Any:
        if isinstance(other, np.ndarray | np.generic | jax.Array):
            return to_host(other).tolist()
        return getattr(other, "__qualname__", None) or str(other)

    return json.loads(json.dumps(value, default=plain))


def first_difference(saved: Any, given: Any, path: tuple[str, ...] = ()) -> str | None:
    """Says where two JSON values first differ, if they do."""
    if not (isinstance(saved, dict) and isinstance(given, dict)):
        where = ".".join(name for name in path if name not in ("children", "static"))
        return (
            None
            if saved == given or json.dumps(saved) == json.dumps(given)
            else f"{where} was {json.dumps(saved)} and is now {json.dumps(given)}"
        )
    names = [name for name in saved | given if name != "module" or "children" not in saved]  # a class may move
    found = (first_difference(saved.get(name), given.get(name), (*path, name)) for name in names)
    return next(filter(None, found), None)


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
