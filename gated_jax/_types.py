"""Aliases for annotations. Wherever an array goes in, a NumPy array will do."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import jax
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

Key: TypeAlias = Array
Tree: TypeAlias = Any
Scalar: TypeAlias = ArrayLike  # a Python number, or a traced one when a population sweeps it
Json: TypeAlias = dict[str, Any]
Metrics: TypeAlias = Mapping[str, ArrayLike]

# These go unchecked at run time. A leaf is an array in a model's field, where JAX also puts shapes and placeholders.
if TYPE_CHECKING:
    from typing import Self as Self

    Leaf: TypeAlias = Array
else:
    Leaf = Self = Any


def is_key(leaf: Any) -> bool:
    """Whether a leaf is a typed random key, which holds no ordinary numbers."""
    return isinstance(leaf, Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def to_host(leaf: Any) -> np.ndarray:
    """A leaf as a NumPy array, and a typed key as its data."""
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)


def from_host(array: np.ndarray, like: Any) -> Array:
    """The inverse of `to_host`, for a leaf of the type of `like`."""
    if is_key(like):
        return jax.random.wrap_key_data(jax.numpy.asarray(array), impl=jax.random.key_impl(like))
    return jax.numpy.asarray(array, jax.typeof(like).dtype)


NODE_CLASSES: dict[str, dict[str, type]] = {}  # by name, and then by module


class Node(struct.PyTreeNode):
    """The base of a model's class: a frozen dataclass that is a pytree, and that `load` can build again.

    Its fields hold arrays or other nodes. One that fixes the model's form is declared with
    `flax.struct.field(pytree_node=False)`, and holds what JSON can. A saved run knows the class by its name, so
    `load` finds it wherever it has been defined.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        # JAX gives two dataclasses one structure if their fields are alike, as those of `Spin` and `Bernoulli` are,
        # and its caches would confuse them. So the class is registered as a static field, which no instance then has.
        cls.__annotations__ = {**cls.__annotations__, "_class": Any}
        cls._class = struct.field(pytree_node=False, default=None, kw_only=True, repr=False)  # type: ignore[attr-defined]
        super().__init_subclass__(**options)
        del cls.__dataclass_fields__["_class"]
        cls._class = property(type, lambda *_: None)  # type: ignore[attr-defined]
        NODE_CLASSES.setdefault(cls.__name__, {})[cls.__module__] = cls
