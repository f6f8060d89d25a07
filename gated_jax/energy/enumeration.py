"""Every state of a small layer, for exact sums."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from gated_jax.energy.sites import Part, parts
from gated_jax.units import Units


def state_count(units: Units, size: int) -> float:
    """How many states a layer has: infinitely many if any of its units is real-valued, or if a float is too small."""
    return math.prod(map(_count, parts(units, size)), start=1.0)


def numbered_states(units: Units, size: int, numbers: Array) -> Array:
    """The states with these numbers, which count upwards with the first site as the highest digit."""
    layer = parts(units, size)
    return jnp.concatenate([*map(_numbered, layer, jnp.unravel_index(numbers, [int(_count(p)) for p in layer]))], -1)


def all_states(units: Units, size: int) -> Array:
    """`(states, size)`: every state of a discrete layer that has at most 2^20 of them."""
    count = state_count(units, size)
    if count > 2**20:
        raise ValueError(f"{size} {type(units).__name__} units have too many states to list: the limit is 2^20")
    return numbered_states(units, size, jnp.arange(int(count)))


def _count(part: Part) -> float:
    # A product overflows to inf, where a power would raise.
    return math.prod([part.state_count] * part.sites, start=1.0) if part.levels else math.inf


def _numbered(part: Part, numbers: Array) -> Array:
    places = np.arange(part.sites)[::-1]
    if part.one_hot:
        digits = numbers[..., None] // part.width**places % part.width
        return (digits[..., None] == np.arange(part.width)).astype(float).reshape(*numbers.shape, part.size)
    off, on = part.states[:, 0].tolist()
    return off + (on - off) * (numbers[..., None] >> places & 1).astype(float)  # dividing would triple a sum's time
