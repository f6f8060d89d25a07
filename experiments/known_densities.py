"""Distributions with separate modes, whose log-probabilities are known exactly."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

SHARES = np.array([0.7, 0.2, 0.1])
_SIDE = 8


class Known(NamedTuple):
    """`draw(rng, count)` gives rows. `mode` numbers each row's mode, and `shares` are the modes' true weights."""

    draw: Callable[[np.random.Generator, int], np.ndarray]
    log_probability: Callable[[np.ndarray], np.ndarray]
    mode: Callable[[np.ndarray], np.ndarray]
    shares: np.ndarray


def bit_clusters(rng: np.random.Generator) -> Known:
    """Three random prototypes of 60 bits, with 5% of the bits flipped."""
    prototypes = rng.integers(2, size=(3, 60))
    return _clusters(
        lambda rng, which: prototypes[which] ^ (rng.random((len(which), 60)) < 0.05),
        lambda rows: stats.bernoulli.logpmf(rows[:, None] != prototypes, 0.05).sum(2),
    )


def gaussian_clusters(rng: np.random.Generator) -> Known:
    """Three random centres of deviation 3 in 10 columns, with noise of deviation 0.5."""
    centres = 3 * rng.normal(size=(3, 10))
    return _clusters(
        lambda rng, which: rng.normal(centres[which], 0.5),
        lambda rows: stats.norm.logpdf(rows[:, None], centres, 0.5).sum(2),
    )


def ising(temperature: float) -> Known:
    """8 x 8 spins on a torus. Its modes are the two signs of the magnetisation, and a tie goes by the first spin."""

    def draw(rng: np.random.Generator, count: int) -> np.ndarray:
        """Each row ends a chain of its own, which starts with all spins up or all down."""
        spins = np.ones((count, _SIDE, _SIDE), np.int8) * rng.choice(np.array([-1, 1], np.int8), (count, 1, 1))
        colour = np.add.outer(range(_SIDE), range(_SIDE)) % 2
        for step in range(600):
            field = sum(np.roll(spins, shift, axis) for shift in (1, -1) for axis in (1, 2))
            up = rng.random(spins.shape, np.float32) < special.expit(2 * np.arange(-4, 5) / temperature)[field + 4]
            spins = np.where(colour == step % 2, np.where(up, np.int8(1), np.int8(-1)), spins)
        return spins.reshape(count, -1)

    log_z = _ising_log_z(temperature)
    return Known(
        draw,
        lambda rows: -ising_energy(rows) * _SIDE**2 / temperature - log_z,
        lambda rows: (rows.sum(1) + rows[:, 0] / 2 > 0).astype(int),
        np.array([0.5, 0.5]),
    )


def ising_energy(rows: np.ndarray) -> np.ndarray:
    """Of each row, for a site."""
    spins = rows.reshape(-1, _SIDE, _SIDE).astype(float)
    return -(spins * (np.roll(spins, 1, 1) + np.roll(spins, 1, 2))).mean((1, 2))


def true_ising_energy(temperature: float) -> float:
    """The mean for a site, which is `T^2 d(log Z) / dT` over their number."""
    return temperature**2 * (_ising_log_z(temperature + 1e-4) - _ising_log_z(temperature - 1e-4)) / 2e-4 / _SIDE**2


def _ising_log_z(temperature: float) -> float:
    """By the transfer matrix between rows of the lattice."""
    rows = 2 * (np.arange(2**_SIDE)[:, None] >> np.arange(_SIDE) & 1) - 1
    within = (rows * np.roll(rows, 1, 1)).sum(1)
    transfer = np.exp((rows @ rows.T + (within[:, None] + within) / 2) / temperature)
    return float(np.log((np.linalg.eigvalsh(transfer) ** _SIDE).sum()))


def _clusters(around: Callable[..., np.ndarray], log_given_cluster: Callable[[np.ndarray], np.ndarray]) -> Known:
    return Known(
        lambda rng, count: around(rng, rng.choice(3, count, p=SHARES)),
        lambda rows: special.logsumexp(log_given_cluster(rows), 1, SHARES),
        lambda rows: log_given_cluster(rows).argmax(1),
        SHARES,
    )
