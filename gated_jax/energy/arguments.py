"""Checks of the states, masks and temperatures given to Hopfield networks, Boltzmann machines and dense memories."""

import functools
import operator
import warnings
from collections.abc import Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike

from gated_jax._checks import check_width
from gated_jax._types import Scalar

Temperatures: TypeAlias = Scalar | Sequence[Scalar]


def checked_among(name: str, states: ArrayLike, size: int, allowed: tuple[int, ...]) -> Array:
    """States as floats, since sums of small integers would wrap. Other values are refused, or if traced become NaN."""
    check_width(name, states, size)
    traced = isinstance(states, jax.core.Tracer)
    values = jnp.asarray(states, float) if traced else np.asarray(states)
    right = functools.reduce(operator.or_, (values == value for value in allowed))
    if traced:
        return jnp.where(right, values, jnp.nan)
    if not right.all():
        raise ValueError(f"`{name}` must hold only {allowed}, not {values[~right][0]}; see `to_spins` and `to_bits`")
    return device_floats(states)


def checked_spins(name: str, states: ArrayLike, size: int) -> Array:
    """Spins, some perhaps unknown. Bits would pass for those, so they get a warning."""
    spins = checked_among(name, states, size, (-1, 0, 1))
    if size >= 16 and not isinstance(states, jax.core.Tracer):  # fewer units may lack a -1 by chance
        values = np.asarray(states)
        if values.any() and values.min() == 0:
            warnings.warn(f"`{name}` holds only 0 and 1, but 0 means unknown; `to_spins` converts bits", stacklevel=3)
    return spins


def checked_patterns(patterns: ArrayLike, *, spins: bool = True) -> Array:
    """Patterns as a matrix of floats."""
    shape = np.shape(patterns)
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"`patterns` must be a matrix with one pattern a row, not have shape {shape}")
    return checked_among("patterns", patterns, shape[1], (-1, 1)) if spins else jnp.asarray(patterns, float)


def checked_mask(clamped: ArrayLike, states: Array) -> Array:
    """For each entry of `states`, whether it is held."""
    try:
        return jnp.broadcast_to(clamped, states.shape)
    except ValueError:
        raise ValueError(f"`clamped` has shape {np.shape(clamped)}, which does not fit {states.shape}") from None


def checked_schedule(temperatures: Temperatures) -> Array:
    """A vector with a temperature for each sweep."""
    schedule = jnp.atleast_1d(jnp.asarray(temperatures, float))
    if schedule.ndim > 1 or not schedule.size:
        raise ValueError(f"`temperatures` must hold one number for each sweep, not have shape {schedule.shape}")
    if not isinstance(schedule, jax.core.Tracer) and not (np.asarray(schedule) >= 0).all():
        raise ValueError("`temperatures` cannot be negative or NaN")
    return schedule


def device_floats(array: ArrayLike) -> Array:
    """Converts on the host where it can, which spares a compilation for each new shape."""
    if isinstance(array, Array):
        return jnp.asarray(array, float)
    return jax.device_put(np.asarray(array, jnp.result_type(float)))
