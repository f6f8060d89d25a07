"""Aliases for annotations. Wherever an array goes in, a NumPy array will do."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import jax
from jax import Array
from jax.typing import ArrayLike

Key: TypeAlias = Array
Tree: TypeAlias = Any
Scalar: TypeAlias = ArrayLike  # a Python number, or a traced one when a population sweeps it
Metrics: TypeAlias = Mapping[str, ArrayLike]


def is_key(leaf: Any) -> bool:
    """Whether a leaf is a typed random key, which holds no ordinary numbers."""
    return jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)
