"""A mixture whose components each have a full covariance, which an RBM's Gaussian units lack. NumPy, in float64.

Its rows are those of a `Coding`'s layer: any discrete units, which are independent within a component, and then the
real ones. A NaN is a missing entry.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from gated_jax._types import Self
from gated_jax.data.rows import subsample

_ITERATIONS, _FOLDS, _FITS, _VALIDATED = 15, 5, 4, 500
_FEWEST_ROWS, _MOST_TRIED_ROWS, _MOST_ROWS = 20, 3000, 10_000
_MOST_VALUES, _ROWS_A_COMPONENT = 70_000, 8
_COUNTS = 1, 2, 3, 4, 6, 8, 16, 32, 64
_STRENGTHS = 0.01, 0.1, 0.5, 2.0, 8.0
_RIDGES = 1e-6, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3


@dataclasses.dataclass(frozen=True)
class Gaussians:
    """Each component's share, its means of all units, and its covariance of the real ones.

    `sites` numbers each discrete unit's column. A column with one unit is a bit, and one with more a one-hot code.
    """

    shares: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    sites: tuple[int, ...]

    def log_probability(self, v: np.ndarray) -> np.ndarray:
        """Of each row's observed entries."""
        return special.logsumexp(self._log_joint(v), 1)

    def completed(self, v: np.ndarray) -> np.ndarray:
        """The rows, with each missing entry at its mean given the rest."""
        memberships, first = special.softmax(self._log_joint(v), 1), len(self.sites)
        guesses = memberships @ self.means
        for rows, seen, residuals, covariances in self._observed(v):
            gains = np.linalg.solve(covariances, self.covariances[:, seen])
            guesses[rows, first:] += np.einsum("nk,knd->nd", memberships[rows], residuals @ gains)
        return np.where(np.isnan(v), guesses, v)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Exact samples."""
        chosen, first = rng.choice(len(self.shares), count, p=self.shares), len(self.sites)
        v = self.means[chosen]
        for index, covariance in enumerate(self.covariances):
            noise = rng.normal(size=((chosen == index).sum(), len(covariance)))
            v[chosen == index, first:] += noise @ np.linalg.cholesky(covariance).T
        for site in dict.fromkeys(self.sites):
            units = np.flatnonzero(np.equal(self.sites, site))
            v[:, units] = np.diff(1.0 * (v[:, units].cumsum(1) > rng.random((count, 1))), prepend=0)
        return v

    @classmethod
    def pooled(cls, mixtures: list[Self]) -> Self:
        """The mean of several densities."""
        parts = zip(*((each.shares, each.means, each.covariances) for each in mixtures), strict=True)
        shares, means, covariances = map(np.concatenate, parts)
        return cls(shares / shares.sum(), means, covariances, mixtures[0].sites)

    def _log_joint(self, v: np.ndarray) -> np.ndarray:
        """`(rows, components)`."""
        states, chances = v[:, : len(self.sites)], self.means[:, : len(self.sites)]
        off = (states == 0) & _are_bits(self.sites)
        joint = np.log(self.shares) + (states == 1) @ np.log(chances).T + off @ np.log1p(-chances).T
        for rows, _, residuals, covariances in self._observed(v):
            white = np.linalg.inv(np.linalg.cholesky(covariances))
            lengths = np.square(residuals @ white.swapaxes(1, 2)).sum(2).T
            joint[rows] -= (lengths + np.linalg.slogdet(2 * np.pi * covariances)[1]) / 2
        return joint

    def _observed(self, v: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Blocks of rows with the same real columns seen: those, and each component's residuals and covariance."""
        real, means = v[:, len(self.sites) :], self.means[:, len(self.sites) :]
        gaps = np.isnan(real)
        patterns, which = np.unique(gaps, axis=0, return_inverse=True) if gaps.any() else (gaps[:1], np.zeros(len(v)))
        for index, pattern in enumerate(patterns):
            alike, seen = np.flatnonzero(which.ravel() == index), np.flatnonzero(~pattern)
            for rows in np.array_split(alike, len(alike) * means.size // 2**20 + 1):
                yield rows, seen, real[rows][:, seen] - means[:, None, seen], self.covariances[:, seen][..., seen]


def fitter(v: np.ndarray, weights: np.ndarray, sites: tuple[int, ...]) -> Callable[..., Gaussians] | None:
    """`(rows, weights) -> Gaussians`: the mean of four fits by expectation-maximisation, to the rows without gaps.

    Cross-validation on `v` chooses each fit's number of components, how far their covariances are drawn to the pooled
    one, and a ridge. The result is `None` where most rows have gaps, or the real columns are none or over 264.
    """
    real, (tried, tried_weights) = v.shape[1] - len(sites), _whole(v, weights, _MOST_TRIED_ROWS)
    if not 0 < real**2 <= _MOST_VALUES or len(tried) < max(min(len(v) / 2, _MOST_TRIED_ROWS), _FEWEST_ROWS):
        return None
    # A value that is recorded in steps has a density of at most 1 / step.
    floors = np.array([min(np.diff(np.unique(each)), default=1) for each in tried.T[len(sites) :]]) ** 2 / (2 * np.pi)
    folds = np.array_split(np.arange(len(tried)), _FOLDS)[: max(_VALIDATED * _FOLDS // len(tried), 1)]

    def score(form: _Form) -> float:
        rests = (np.delete(np.arange(len(tried)), fold) for fold in folds)
        fits = (_maximised(0, tried[rest], tried_weights[rest], sites, form, floors) for rest in rests)
        return sum(
            tried_weights[fold] @ fit.log_probability(tried[fold]) for fit, fold in zip(fits, folds, strict=True)
        )

    most = max(min(len(tried) // _ROWS_A_COMPONENT, _MOST_VALUES // real**2), 1)
    scores = _climbed(score, (_RIDGES, [count for count in _COUNTS if count <= most], _STRENGTHS))
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:_FITS]

    def fit(v: np.ndarray, weights: np.ndarray) -> Gaussians:
        rows = _whole(v, weights, _MOST_ROWS)
        return Gaussians.pooled([_maximised(seed, *rows, sites, form, floors) for seed, form in enumerate(best)])

    return fit


class _Form(NamedTuple):
    """Each covariance gets the `ridge`, and `strength` rows' worth of the pooled one for each real column."""

    ridge: float = 1e-6
    components: int = 1
    strength: float = 0.5


def _whole(v: np.ndarray, weights: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    kept = subsample(np.flatnonzero(~np.isnan(v).any(1) & (weights > 0)), most)
    return v[kept].astype(float), weights[kept].astype(float)


def _climbed(score: Callable[[_Form], float], choices: Sequence[Sequence[Any]]) -> dict[_Form, float]:
    """The scores met on the way to a local best, by changing one field at a time to a nearby one of its `choices`."""
    scores, form, before = {_Form(): score(_Form())}, _Form(), None
    while form != before:
        before = form
        for name, values in zip(_Form._fields, choices, strict=True):
            place = values.index(getattr(form, name))
            nearby = (form._replace(**{name: value}) for value in values[max(place - 1, 0) : place + 3])
            scores |= {each: score(each) for each in nearby if each not in scores}
            form = max(scores, key=scores.__getitem__)
    return scores


def _maximised(
    seed: int, v: np.ndarray, weights: np.ndarray, sites: tuple[int, ...], form: _Form, floors: np.ndarray
) -> Gaussians:
    """Expectation-maximisation from k-means++, with no variance under its floor."""
    from sklearn.cluster import kmeans_plusplus

    ridge, count, prior = form.ridge, min(form.components, len(v)), form.strength * len(floors)
    first, centres = len(sites), kmeans_plusplus(v, count, sample_weight=weights, random_state=seed)[0]
    memberships = np.eye(count)[(np.square(centres).sum(1) - 2 * v @ centres.T).argmin(1)]
    neutral = 1 / np.maximum(np.equal.outer(sites, sites).sum(1), 2)
    for _ in range(_ITERATIONS if count > 1 else 1):
        belonging = memberships.T * weights
        sizes, sums = belonging.sum(1, keepdims=True) + 1e-9, belonging @ v
        means = np.c_[(sums[:, :first] + neutral) / (sizes + 1), sums[:, first:] / sizes]
        scatters = np.array([_scatter(v[:, first:], *each) for each in zip(means[:, first:], belonging, strict=True)])
        covariances = (scatters + prior * scatters.sum(0) / sizes.sum()) / (sizes[..., None] + prior)
        lacking = np.maximum(floors - covariances.diagonal(0, 1, 2), ridge)
        covariances += lacking[..., None] * np.eye(len(floors))
        mixture = Gaussians(sizes[:, 0] / sizes.sum(), means, covariances, sites)
        memberships = special.softmax(mixture._log_joint(v), 1)
    return mixture


def _scatter(real: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred = real[near := weights > 1e-6] - mean
    return centred.T * weights[near] @ centred


def _are_bits(sites: tuple[int, ...]) -> np.ndarray:
    return np.equal.outer(sites, sites).sum(1) == 1
