"""Shape checks whose message names the argument."""

import chex
from jax.typing import ArrayLike


def check_width(name: str, array: ArrayLike, width: int) -> None:
    """Asserts that the last axis of `array` holds `width` features."""
    chex.assert_shape(array, (..., width), custom_message=f"`{name}` must have {width} features in its last axis")
