"""A layer as sites: the groups of units that are independent of each other, given their pre-activations.

A site is one unit, or the units of a one-hot code.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from gated_jax.units import AtMostOne, Bernoulli, Categorical, Categoricals, Gaussian, Mixed, Softmax, Spin, Units


class Part(NamedTuple):
    """The units of one type in a layer, from the one numbered `start`."""

    units: Units
    start: int
    size: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)

    @property
    def one_hot(self) -> bool:
        return isinstance(self.units, Categorical | Softmax)

    @property
    def width(self) -> int:
        """The units of one site."""
        if isinstance(self.units, Categorical):
            return self.units.states
        if isinstance(self.units, AtMostOne):
            return self.units.size
        return self.size if isinstance(self.units, Softmax) else 1

    @property
    def sites(self) -> int:
        if self.size % self.width:
            raise ValueError(f"{self.size} units are no whole number of sites with {self.width} states")
        return self.size // self.width

    @property
    def levels(self) -> tuple[int, int] | None:
        """A unit's value when it is off and on, for binary and one-hot sites."""
        if isinstance(self.units, Spin):
            return -1, 1
        return (0, 1) if self.one_hot or isinstance(self.units, Bernoulli) else None

    @property
    def state_count(self) -> int:
        """Of one binary or one-hot site."""
        return self.width if self.one_hot else 2

    @property
    def states(self) -> np.ndarray:
        """`(state_count, width)`: the states of one binary or one-hot site."""
        return np.eye(self.width, dtype=np.int8) if self.one_hot else np.array(self.levels, np.int8)[:, None]


def parts(units: Units, size: int, start: int = 0) -> list[Part]:
    """A layer's parts in order, with any `Mixed` opened up and empty ones left out."""
    if not isinstance(units, Mixed):
        return [Part(units, start, size)] if size else []
    starts = (start + np.cumsum((0, *units.sizes))[:-1]).tolist()
    return [part for each in zip(units.parts, units.sizes, starts, strict=True) for part in parts(*each)]


def unit_potentials(units: Units, a: Array) -> Array:
    """`units.potential` of the pre-activations `a`, before its sum. The units of a site share its term evenly."""
    if isinstance(units, Categoricals):
        return jnp.repeat(Softmax().potential(units.by_site(a)) / units.states.astype(a.dtype), units.states, -1)
    if isinstance(units, Mixed):
        return jnp.concatenate([*map(unit_potentials, units.parts, units.split(a))], -1)
    if isinstance(units, Gaussian):
        return (a * units.mean(a) + jnp.log(2 * np.pi * units.variances())) / 2
    part = Part(units, 0, a.shape[-1])
    terms = units.potential(a.reshape(*a.shape[:-1], part.sites, part.width))
    return jnp.repeat(terms / part.width, part.width, -1)


def is_discrete(units: Units, size: int) -> bool:
    """Whether every site of a layer is binary or one-hot."""
    return all(part.levels for part in parts(units, size))
