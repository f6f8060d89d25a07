"""Corruptions for denoising training. Each function returns a `Noise`: `noise(key, array) -> array`."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from gated_jax._kernels import normal, uniform
from gated_jax._precision import float_type
from gated_jax._types import Key, Scalar

__all__ = ["Noise", "binarise", "clean", "dropout", "gaussian", "masking", "salt_and_pepper"]

Noise = Callable[[Key, Array], Array]
"""A corruption, `(key, array) -> array`."""


def clean(key: Key, array: Array) -> Array:
    """Returns `array` unchanged: the `Noise` that stands for no corruption. Pass the function itself."""
    return array


def binarise(key: Key, array: Array) -> Array:
    """Samples binary values, each 1 with its entry of `array` as the probability. Pass it as a `Noise` itself.

    Args:
        key: For the draws.
        array: Probabilities from 0 to 1, such as grey pixels.

    Returns:
        Floats that are 0 or 1, in the shape of `array`.
    """
    return (uniform(key, array.shape) < array).astype(float_type(array))


def gaussian(deviation: Scalar) -> Noise:
    """Makes a corruption that adds independent Gaussian noise to each entry: `x + deviation * N(0, 1)`.

    Args:
        deviation: The noise's standard deviation, in the data's units.

    Returns:
        A function `noise(key, array) -> array`.
    """
    return lambda key, array: array + deviation * normal(key, array.shape, float_type(array))


def masking(rate: Scalar) -> Noise:
    """Makes a corruption that sets entries to zero at random. Unlike `dropout`, it leaves the rest unscaled.

    Args:
        rate: The probability that an entry is zeroed, at least 0 and below 1.

    Returns:
        A function `noise(key, array) -> array`.
    """
    _check_rate(rate)
    return lambda key, array: jnp.where(uniform(key, array.shape) < rate, 0, array)


def dropout(rate: Scalar) -> Noise:
    """Makes a corruption that zeroes entries at random and divides the rest by `1 - rate`, so each keeps its mean.

    Args:
        rate: The probability that an entry is zeroed, at least 0 and below 1.

    Returns:
        A function `noise(key, array) -> array`.
    """
    mask = masking(rate)
    return lambda key, array: mask(key, array) / (1 - jnp.asarray(rate))


def salt_and_pepper(rate: Scalar, *, low: float = 0.0, high: float = 1.0) -> Noise:
    """Makes a corruption that replaces entries at random by `low` or `high`, each as likely as the other.

    Args:
        rate: The probability that an entry is replaced, at least 0 and below 1.
        low: The "pepper" value, usually the least that the data take.
        high: The "salt" value, usually the greatest.

    Returns:
        A function `noise(key, array) -> array`.
    """
    _check_rate(rate)

    def corrupt(key: Key, array: Array) -> Array:
        draw = uniform(key, array.shape)
        return jnp.where(draw < rate, jnp.where(2 * draw < rate, low, high), array)

    return corrupt


def _check_rate(rate: Scalar) -> None:
    if isinstance(rate, int | float | np.number) and not 0 <= float(rate) < 1:
        raise ValueError(f"`rate` must be at least 0 and below 1, not {rate}")
