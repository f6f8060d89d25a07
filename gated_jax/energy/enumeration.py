"""Every state of a small layer, for exact sums."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from gated_jax.units import Bernoulli, Mixed, Softmax, Spin, Units


def state_count(units: Units, size: int) -> float:
    """How many states a layer has: infinitely many if any of its units is real-valued."""
    if isinstance(units, Mixed):
        return math.prod(map(state_count, units.parts, units.sizes))
    if isinstance(units, Softmax):
        return float(size)
    return 2.0**size if isinstance(units, Bernoulli | Spin) and size < 1024 else math.inf


def numbered_states(units: Units, size: int, numbers: Array) -> Array:
    """The states with these numbers. Binary ones count upwards with the first unit as the highest bit."""
    if isinstance(units, Mixed):
        counts = [int(count) for count in map(state_count, units.parts, units.sizes)]
        return jnp.concatenate(
            list(map(numbered_states, units.parts, units.sizes, jnp.unravel_index(numbers, counts))), -1
        )
    if isinstance(units, Softmax):
        return (numbers[..., None] == np.arange(size)).astype(float)
    bits = (numbers[..., None] >> np.arange(size)[::-1] & 1).astype(float)
    return 2 * bits - 1 if isinstance(units, Spin) else bits


def all_states(units: Units, size: int) -> Array:
    """`(states, size)`: every state of a discrete layer that has at most 2^20 of them."""
    count = state_count(units, size)
    if count > 2**20:
        raise ValueError(f"{size} {type(units).__name__} units have too many states to list: the limit is 2^20")
    return numbered_states(units, size, jnp.arange(int(count)))
