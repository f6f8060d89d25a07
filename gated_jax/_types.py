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
Metrics: TypeAlias = Mapping[str, ArrayLike]

# An array in a model's field. JAX also puts shapes, axes and placeholders there, so it goes unchecked at run time.
if TYPE_CHECKING:
    Leaf: TypeAlias = Array
else:
    Leaf = Any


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


class Node(struct.PyTreeNode):
    """A pytree whose class is part of its static data.

    JAX holds the structures of two dataclasses equal if their fields are alike, as those of `Spin` and `Bernoulli` are.
    Whenever their hashes collided in a cache, one would run the program that was compiled for the other.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        cls.__annotations__ = {**cls.__annotations__, "_class": Any}
        cls._class = struct.field(pytree_node=False, default=cls, kw_only=True, repr=False)  # type: ignore[attr-defined]
        super().__init_subclass__(**options)
