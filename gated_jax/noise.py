"""Corruptions for denoising training. Each function returns a `Noise`: `noise(key, array) -> array`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gated_jax._precision import float_type
from gated_jax._random import uniform
from gated_jax._types import Key, Scalar

__all__ = ["Noise", "binarise", "clean", "dropout", "gaussian", "masking", "salt_and_pepper"]

Noise = Callable[[Key, Array], Array]


def clean(key: Key, array: Array) -> Array:
    """The `Noise` that changes nothing."""
    return array


def binarise(key: Key, array: Array) -> Array:
    """The `Noise` that makes each entry 1 with its value as the probability, and otherwise 0."""
    return (uniform(key, array.shape) < array).astype(float_type(array))


def gaussian(deviation: Scalar) -> Noise:
    """Adds Gaussian noise of this standard deviation to each entry."""
    return lambda key, array: array + deviation * jax.random.normal(key, array.shape, float_type(array))


def masking(rate: Scalar) -> Noise:
    """Sets each entry to zero with probability `rate`."""
    _check_rate(rate)
    return lambda key, array: jnp.where(uniform(key, array.shape) < rate, 0, array)


def dropout(rate: Scalar) -> Noise:
    """Masks, and scales up what is left so that each entry keeps its mean."""
    mask = masking(rate)
    return lambda key, array: mask(key, array) / (1 - jnp.asarray(rate))


def salt_and_pepper(rate: Scalar, *, low: float = 0.0, high: float = 1.0) -> Noise:
    """Replaces each entry, with probability `rate`, by `low` or `high` on the toss of a coin."""
    _check_rate(rate)

    def corrupt(key: Key, array: Array) -> Array:
        draw = uniform(key, array.shape)
        return jnp.where(draw < rate, jnp.where(2 * draw < rate, low, high), array)

    return corrupt


def _check_rate(rate: Scalar) -> None:
    if isinstance(rate, int | float | np.number) and not 0 <= float(rate) < 1:
        raise ValueError(f"`rate` must be at least 0 and below 1, not {rate}")
