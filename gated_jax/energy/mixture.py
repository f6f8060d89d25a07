"""Mixtures of independent units: bipartite models with exact samples and an exact `log Z`, from which to anneal."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax._checks import check_counts
from gated_jax._precision import float_type
from gated_jax._types import Key, Leaf, Scalar
from gated_jax.energy.bipartite import Bipartite, base_rates, row_shares, sample_missing
from gated_jax.energy.sites import is_discrete, unit_potentials
from gated_jax.units import Categorical, LearnedGaussian, Mixed, Units

__all__ = ["Mixture", "choose", "fit", "independent", "log_probability"]

COMPONENTS, _FEW_COMPONENTS = (1, 4, 16, 64, 128), 16

_ITERATIONS, _SMOOTHINGS, _ROWS_A_COMPONENT, _DRAWS = 40, (1.0, 10.0), 10, 6
_FEW_VALUES = 300_000  # with no more, a fit takes far less time than its compilation


class Mixture(Bipartite):
    """A mixture of independent units, `p(v) = sum_k p(k) prod_i p(v_i | k)`, as a `Bipartite` model. See `fit`.

    The last hidden units are a one-hot code of the component k. Any before them are idle, with no weights and no bias,
    so that the mixture can have the layers of another model.

    Attributes:
        weights: `(visible, components)`. Component k gives the units the pre-activations
            `visible_bias + weights[:, k]`.
    """

    weights: Leaf

    @property
    def idle(self) -> int:
        """The number of hidden units before the one-hot code."""
        return self.sizes[1] - self.weights.shape[1]

    def up(self, v: Array) -> Array:
        return jnp.pad(v @ self.weights, [(0, 0)] * (v.ndim - 1) + [(self.idle, 0)])

    def down(self, h: Array) -> Array:
        return jnp.einsum("...k,vk->...v", h[..., self.idle :], self.weights)

    def log_masses(self, known: Array | None = None) -> Array:
        """The log of each component's term of `Z`; or, for rows `known`, of the sum over the states of their NaNs."""
        bias, pre_activations = self.hidden_bias[self.idle :], self.visible_bias[..., None, :] + self.weights.T
        bias += self.hidden.potential(jnp.zeros_like(self.hidden_bias)) - math.log(len(bias))  # the idle units' part
        if known is None:
            return bias + self.visible.potential(pre_activations)
        free, v = jnp.isnan(known).astype(pre_activations.dtype), jnp.nan_to_num(known)
        terms = v @ pre_activations.T + free @ unit_potentials(self.visible, pre_activations).T
        return bias + terms - self.visible.self_energy(v)[..., None]

    @jax.jit(inline=True)
    def log_z(self, known: Array | None = None) -> Array:
        """The exact `log Z`; or, for rows `known`, their unnormalised log-probabilities with NaNs summed out."""
        return jax.nn.logsumexp(self.log_masses(known), -1)

    @jax.jit(static_argnames="shape", inline=True)
    def draw(self, key: Key, shape: tuple[int, ...], known: Array | None = None) -> Array:
        """Exact samples with these leading axes, which agree with `known` where that is not NaN."""
        (pick_key, key), components = jax.random.split(key), self.weights.shape[1]
        logits = jnp.broadcast_to(self.log_masses(known), (*shape, components))
        pre_activation = self.visible_bias + Categorical(components).sample(pick_key, logits) @ self.weights.T
        return sample_missing(key, self.visible, pre_activation, known)

    def beside(self, hidden: Units, size: int) -> "Mixture":
        """This distribution with `size` idle units of type `hidden` first in its hidden layer."""
        layer = Mixed((hidden, self.hidden), (size, self.sizes[1]))
        return self.replace(hidden=layer, hidden_bias=jnp.pad(self.hidden_bias, (size, 0)))


def independent(model: Bipartite, bias: ArrayLike) -> Mixture:
    """A distribution of independent visible units with a model's layers, from which to anneal to that model.

    Args:
        model: The `Bipartite` model whose unit types and sizes to take.
        bias: The visible units' pre-activations, a scalar or `(visible,)`, such as the data's `base_rates`.

    Returns:
        A `Mixture` of one component, with zero weights and a zero hidden bias.
    """
    visible, hidden = (jnp.zeros(size, float_type(model)) for size in model.sizes)
    return Mixture(model.visible, model.hidden, visible + bias, hidden, visible[:, None])


def fit(
    key: Key,
    visible: Units,
    data: Shaped[ArrayLike, "rows visible"],
    components: int,
    *,
    weights: Shaped[ArrayLike, " rows"] | None = None,
    smoothing: Scalar = 1.0,
) -> Mixture:
    """Fits a mixture of independent units, by 40 steps of expectation-maximisation (Dempster et al. 1977).

    Args:
        key: A PRNG key. It picks the rows at which the components start, each likely far from those before (k-means++).
        visible: The type of the units. The components share the variances of `LearnedGaussian` ones, which are fitted
            too.
        data: Rows, with NaN for missing entries.
        components: The number of components.
        weights: How many rows each counts as. By default 1.
        smoothing: A pseudo-count: each component also gets this many rows' worth of the data's means.

    Returns:
        The fitted `Mixture`, to use alone or as the start of `equilibrium.init`.
    """
    padded = _padded_fit(key, visible, data, components, weights, smoothing)
    return padded.replace(
        hidden=Categorical(components),
        hidden_bias=padded.hidden_bias[:components],
        weights=padded.weights[:, :components],
    )


def _padded_fit(
    key: Key, visible: Units, data: ArrayLike, components: int, weights: ArrayLike | None, smoothing: Scalar
) -> Mixture:
    """A small table's mixtures are padded with components of probability 0, so that several sizes share a program."""
    check_counts(components=components)
    slots = max(components, _FEW_COMPONENTS) if np.size(data) <= _FEW_VALUES else components
    return _fit(key, visible, data, components, weights, smoothing, slots=slots)


@jax.jit(static_argnames="slots")
@jax.default_matmul_precision("highest")
def _fit(
    key: Key,
    visible: Units,
    data: ArrayLike,
    components: Scalar,
    weights: ArrayLike | None,
    smoothing: Scalar,
    *,
    slots: int,
) -> Mixture:
    used = jnp.arange(slots) < components
    rows = jnp.asarray(data, float_type(visible, data))
    shares, seen, v = row_shares(weights, rows), 1 - jnp.isnan(rows).astype(rows.dtype), jnp.nan_to_num(rows)
    counts = jnp.ones_like(shares) if weights is None else jnp.asarray(weights, shares.dtype)
    neutral = visible.mean(jnp.zeros_like(v[0]))
    overall = visible.mean(base_rates(visible, rows, weights=counts))

    def maximised(memberships: Array) -> Mixture:
        belonging = memberships * counts[:, None]
        sums, sizes = belonging.T @ v, belonging.T @ seen
        # The components share one neutral row, so that no state is next to impossible.
        portions = belonging.sum(0)[:, None] / counts.sum()
        means = (sums + smoothing * overall + portions * neutral) / (sizes + smoothing + portions)
        squares = counts @ v**2 + (sizes * means**2 - 2 * sums * means).sum(0)
        units = _with_variances(visible, (squares + components) / jnp.maximum(sizes.sum(0), 1))
        bias, pre_activations = units.drive_for(overall), units.drive_for(means)
        logits = jnp.log(belonging.sum(0) + 0.1) - units.potential(pre_activations)
        logits = jnp.where(used, logits - logits.mean(where=used), -jnp.inf)
        return Mixture(units, Categorical(slots), bias, logits, (pre_activations - bias).T)

    def improved(_: Array, mixture: Mixture) -> Mixture:
        return maximised(jax.nn.softmax(mixture.log_masses(rows)))

    nearest = _nearest_of_spread_rows(key, jnp.where(seen, v, overall), shares, used)
    return jax.lax.fori_loop(0, _ITERATIONS, improved, maximised(jax.nn.one_hot(nearest, slots, dtype=v.dtype)))


def choose(
    key: Key,
    visible: Units,
    train: Shaped[ArrayLike, "rows visible"],
    valid: Shaped[ArrayLike, "others visible"],
    *,
    weights: tuple[np.ndarray | None, np.ndarray | None] = (None, None),
    components: Sequence[int] = COMPONENTS,
) -> tuple[int, float]:
    """Selects, on held-out data, the number of components and the smoothing with which to `fit` an RBM's anchor.

    The score is the log-likelihood of `valid`, less the amount by which that of `train` exceeds it: an RBM can learn
    what a mixture lacks, but keeps what it has overfitted. It tries the `components` in turn, while each has 10 rows
    and the score rises; past 16, by a tenth of its gain so far, since many components hide correlations from the other
    hidden units.

    It takes the first instead where the data has no separate modes, since components would then only slow the chains:
    where the best mixture leaves correlations worth over a third of its gain, as in images and most proteins, or where
    its units are discrete and Gibbs sampling crosses all its components within 50 sweeps.

    It runs on the host, so not under `jit`.

    Args:
        key: A PRNG key.
        visible: The type of the units.
        train: The rows to fit, with NaN for missing entries.
        valid: Held-out rows.
        weights: How many rows each of `train` and each of `valid` counts as. By default 1.
        components: The numbers of components to try, in rising order.

    Returns:
        `(components, smoothing)` for `fit`. The smoothing is 1 or 10.
    """

    def scored(count: int, smoothing: float) -> _Candidate:
        fitted = _padded_fit(key, visible, train, count, weights[0], smoothing)
        seen, unseen = (
            float(np.average(np.asarray(log_probability(fitted, rows), float), weights=each))
            for rows, each in zip((train, valid), weights, strict=True)
        )
        return _Candidate(2 * unseen - seen, count, smoothing, fitted)

    first = best = max(scored(components[0], each) for each in _SMOOTHINGS)
    for count in (count for count in components[1:] if count * _ROWS_A_COMPONENT <= np.shape(train)[0]):
        found = max(scored(count, each) for each in _SMOOTHINGS)
        if found.score - best.score <= (count > _FEW_COMPONENTS) * (best.score - first.score) / 10:
            break
        best = found
    if best is not first and (
        _overlaps(best.mixture, train) or _correlation_left(best.mixture, train, valid) > (best.score - first.score) / 3
    ):
        best = first
    return best.components, best.smoothing


@jax.jit
@jax.default_matmul_precision("highest")
def log_probability(mixture: Mixture, v: Shaped[ArrayLike, "... visible"]) -> Float[Array, "..."]:
    """The exact log-probability of each row under a mixture, `log sum_k p(k) prod_i p(v_i | k)`.

    Args:
        mixture: From `fit`.
        v: Rows. A NaN is a missing entry, and is summed out.

    Returns:
        `log p(v)` of each row, in nats.
    """
    return mixture.log_z(jnp.asarray(v, float_type(mixture, v))) - mixture.log_z()


class _Candidate(NamedTuple):
    score: float
    components: int
    smoothing: float
    mixture: Mixture


@jax.jit
def _explained(mixture: Mixture, rows: ArrayLike) -> tuple[Array, Array]:
    """Each row's memberships, and what they leave of it."""
    memberships = jax.nn.softmax(mixture.log_masses(v := jnp.asarray(rows, float_type(mixture))))
    return memberships, jnp.nan_to_num(v - mixture.visible.mean(mixture.visible_drive(memberships)))


def _overlaps(mixture: Mixture, rows: ArrayLike) -> bool:
    """By the second eigenvalue of the chain that goes from a component to a row, and back to a component."""
    if not is_discrete(mixture.visible, mixture.sizes[0]):
        return False
    memberships = np.asarray(_explained(mixture, rows)[0], float)
    values = np.linalg.svd(memberships / np.sqrt(memberships.sum(0) + 1e-9), compute_uv=False) ** 2
    return bool(values[1] < 1 - 1 / 50)


def _correlation_left(mixture: Mixture, train: ArrayLike, valid: ArrayLike) -> float:
    """The nats that a Gaussian would gain on held-out rows from the correlations of the mixture's residuals."""
    seen, unseen = (np.asarray(_explained(mixture, rows)[1]) for rows in (train, valid))
    deviation = np.sqrt(seen.var(0) + 0.02)  # the floor keeps rare values from counting for much
    _, lengths, axes = np.linalg.svd(seen / deviation, full_matrices=False)
    variances = (lengths**2 / len(seen)).clip(1)
    return float((((unseen / deviation) @ axes.T).var(0) * (1 - 1 / variances) - np.log(variances)).clip(0).sum() / 2)


def _nearest_of_spread_rows(key: Key, v: Array, shares: Array, used: Array) -> Array:
    """Greedy k-means++: of a few draws, the next row is the one that leaves the others nearest to a chosen one."""
    lengths = (v**2).sum(1)

    def add(index: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
        (nearest, least), draw_key = carried, jax.random.fold_in(key, index)
        rows = jax.random.choice(draw_key, len(v), (_DRAWS,), p=shares * jnp.where(index, least + 1e-9, 1))
        distances = jnp.maximum(lengths + lengths[rows, None] - 2 * v[rows] @ v.T, 0)
        distance = jnp.where(used[index], distances[jnp.argmin(jnp.minimum(distances, least) @ shares)], jnp.inf)
        return jnp.where(distance < least, index, nearest), jnp.minimum(distance, least)

    return jax.lax.fori_loop(0, len(used), add, (jnp.zeros(len(v), int), jnp.full(len(v), jnp.inf, v.dtype)))[0]


def _with_variances(units: Units, variances: Array) -> Units:
    if isinstance(units, Mixed):
        return units.replace(parts=tuple(map(_with_variances, units.parts, units.split(variances))))
    if isinstance(units, LearnedGaussian):
        return units.replace(log_excess=jnp.log(jnp.maximum(variances - units.variance, units.variance / 10)))
    return units
