"""How well samples match data in their means and covariances."""

import math

import numpy as np
from numpy.typing import ArrayLike

from gated_jax.data.arrays import checked
from gated_jax.data.rows import shuffle
from gated_jax.errors import InputError

_MOST_COVARIANCES = 5_000_000
_ROWS_AT_ONCE = 2048


def moment_correlations(
    data: ArrayLike, samples: ArrayLike, *, states: int = 1, weights: ArrayLike | None = None
) -> tuple[float, float]:
    """Computes how well samples match data in their first and second moments, as two Pearson correlations.

    Pairs of columns within a site are left out, and beyond 3,162 columns a fixed random choice of about five million
    pairs stands for all.

    Args:
        data: `(rows, sites * states)` real examples: one-hot, whose means are frequencies, or with `states=1` any
            numbers.
        samples: `(samples, sites * states)` generated examples, coded as the data is.
        states: The number of one-hot columns for each site.
        weights: `(rows,)` weights of the data's rows, as from `sequence_weights`. By default equal.

    Returns:
        Pearson's r between samples and data of the columns' means, and that of the covariances between sites. An r is
        NaN where there is nothing that varies to correlate.
    """
    means, covariances = paired_moments(data, samples, states=states, weights=weights)
    return pearson(means), pearson(covariances)


def paired_moments(
    data: ArrayLike, samples: ArrayLike, *, states: int = 1, weights: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """`(2, columns)` means and `(2, pairs)` covariances between sites: the data's, then the samples'."""
    data, samples, shares = comparable(data, samples, weights)
    sites = site_count(width := data.shape[1], states)
    # Pairs within random groups of sites still cover every site, and come from a few matrix products.
    groups = np.array_split(shuffle(sites), min(math.ceil(width**2 / 2 / _MOST_COVARIANCES), max(sites // 2, 1)))
    means, covariances = zip(
        _moments(data, shares, groups, states),
        _moments(samples, np.full(len(samples), 1 / len(samples)), groups, states),
        strict=True,
    )
    return np.stack(means), np.stack(covariances)


def comparable(
    data: ArrayLike, samples: ArrayLike, weights: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Data and samples as matrices of one width, and each row's share of the data's weight."""
    data, samples = checked(np.asarray(data), "`data`"), checked(np.asarray(samples), "`samples`")
    if data[0].size != samples[0].size:
        raise InputError(f"`samples` must have the data's {data[0].size} columns, not {samples[0].size}")
    shares = np.ones(len(data)) if weights is None else np.asarray(weights, float)
    if shares.shape != (len(data),) or not (shares.min() >= 0 and 0 < shares.sum() < np.inf):
        raise InputError(f"`weights` must be {len(data):,} finite numbers, none negative and not all 0")
    return data.reshape(len(data), -1), samples.reshape(len(samples), -1), shares / shares.sum()


def site_count(width: int, states: int) -> int:
    """The number of sites in so many one-hot columns."""
    if states < 1 or width % states:
        raise InputError(f"{width} columns are no whole number of sites with {states} states")
    return width // states


def pearson(pair: np.ndarray) -> float:
    """The correlation of two rows, or NaN if either is constant."""
    return float(np.corrcoef(pair)[0, 1]) if pair.size and np.ptp(pair, axis=1).all() else math.nan


def _moments(
    rows: np.ndarray, shares: np.ndarray, groups: list[np.ndarray], states: int
) -> tuple[np.ndarray, np.ndarray]:
    mean = np.einsum("r,rc->c", shares, rows)  # unlike a matrix product, it makes no float64 copy of the rows
    dtype = np.result_type(rows, np.float32)
    covariances = []
    for group in groups:
        site = np.sort(group).repeat(states)
        columns = site * states + np.tile(np.arange(states), len(group))
        total = np.zeros((len(columns), len(columns)), dtype)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            centred = rows[part].take(columns, 1) - mean[columns].astype(dtype)
            centred *= np.sqrt(shares[part, None]).astype(dtype)
            total += centred.T @ centred
        covariances.append(total[site[:, None] < site])
    return mean, np.concatenate(covariances)
