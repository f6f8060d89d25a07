"""The log-likelihood of data under a bipartite model, exact or by AIS, with a measure of how far to trust it."""

import math
import warnings
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Shaped

from gated_jax._checks import check_width
from gated_jax._precision import float_type
from gated_jax._types import Key
from gated_jax.energy import mixture
from gated_jax.energy.annealing import Path, matched, paths_to
from gated_jax.energy.bipartite import Bipartite, base_rates, free_energy, row_shares
from gated_jax.energy.partition import Estimate, ais, backward, exact_log_z, fewest_states, forward, reverse_ais
from gated_jax.energy.pseudo_likelihood import pseudo_log_likelihood
from gated_jax.energy.rbm import check_data
from gated_jax.energy.sites import is_discrete

__all__ = [
    "Estimate",
    "Likelihood",
    "ais",
    "exact_log_z",
    "log_likelihood",
    "pseudo_log_likelihood",
    "quick_log_z",
    "reverse_ais",
    "unnormalised",
]

_MOST_EXACT_STATES, _FEW_STATES = 2**20, 2**14  # beyond these AIS is the quicker
_WIDEST_GAP = 1.0  # nats
_MOST_REPEATS, _FEW_WEIGHTS = 5, 20_000
_ROWS_AT_ONCE, _MOST_FITTED, _MOST_COMPONENTS = 10_000, 5_000, 32


class Likelihood(NamedTuple):
    """A mean log-likelihood in nats per row, with diagnostics, as `log_likelihood` returns it.

    Attributes:
        value: The exact value, or the lowest that any annealing path or direction gives.
        reverse: The value by reverse AIS alone.
        error: The larger standard error of `log Z`, forwards and backwards along the path that found the largest `Z`.
        effective_chains: The smaller of those two runs' effective sample sizes.
        method: `AIS` if that gave `log Z`, or summed out missing entries. The noise of the latter is not in `error`.
        reliable: False if either direction rests on fewer than 10 effective chains, or `gap` is over 1 nat.
        log_z: The `log Z` behind `value`.
        gap: How far the higher of the two directions' values lies above `value`, in nats.
    """

    value: float
    reverse: float
    error: float
    effective_chains: float
    method: Literal["exact", "AIS"]
    reliable: bool
    log_z: float
    gap: float = 0.0


def log_likelihood(
    key: Key,
    model: Bipartite,
    data: Shaped[ArrayLike, "rows visible"],
    *,
    weights: Shaped[ArrayLike, " rows"] | None = None,
    base_bias: ArrayLike | None = None,
    starts: Shaped[ArrayLike, "some visible"] | None = None,
    chains: int = 100,
    temperatures: int = 14_500,
) -> Likelihood:
    """The mean log-likelihood of data, `mean(-F(v)) - log Z`, exactly or by annealed importance sampling (AIS).

    It is exact where a layer has at most 2^20 states, and else the most cautious of three estimates. AIS (Neal 2001)
    underestimates `Z`, and so overestimates the likelihood, wherever it misses a mode. So it runs from independent
    units, which find modes far from the data; from a mixture, which finds narrow ones; and backwards from rows of data,
    along the better of those paths. The largest `Z` counts, and no less than the distinct rows' own total mass. The
    mixture is the model's `anchor`, or else is fitted here.

    It runs on the host, so not under `jit`, and warns when the estimate is unreliable.

    Args:
        key: A PRNG key.
        model: An `RBM`, or any other `Bipartite` model that has one distribution for all rows.
        data: Rows of states. A NaN is a missing entry, and is summed out as in `unnormalised`.
        weights: How much each row counts. By default all count alike.
        base_bias: The independent units' bias. By default, the `base_rates` of `starts`.
        starts: Rows to start the reverse chains at, and to fit the mixture to. By default `data`; for a handful of
            rows, give the training set.
        chains: The number of chains on each path.
        temperatures: The number of annealing steps on each path.

    Returns:
        A `Likelihood`, whose `value` is in nats per row.

    Example:
        >>> import jax, numpy as np
        >>> from gated_jax.energy import likelihood, rbm
        >>> model = rbm.init(jax.random.key(0), (6, 3), scale=0.0)  # uniform over 2^6 states
        >>> found = likelihood.log_likelihood(jax.random.key(1), model, np.eye(6))
        >>> round(found.value, 3), found.method
        (-4.159, 'exact')
    """
    if model.batch_shape:
        raise ValueError("this view has a `log Z` for each row: use `free_energy` with `exact_log_z` or `ais`")
    rows_key, fit_key, pick_key, reverse_key, *forward_keys = jax.random.split(key, 6)
    rows = np.asarray(data)
    starts = rows if starts is None else np.asarray(starts)
    check_width("data", rows, model.sizes[0])
    check_data(model.visible, rows, states=True, missing=True)
    check_data(model.visible, starts, missing=True)
    base_bias = base_rates(model.visible, starts) if base_bias is None else base_bias
    masses = unnormalised(rows_key, model, rows, base_bias=base_bias)
    shares = np.asarray(row_shares(weights, jnp.empty((len(rows), 0))), float)

    def mean_at(log_z: float) -> float:
        return float(np.average(normalised(model, masses, log_z), weights=shares))

    if fewest_states(model) <= _MOST_EXACT_STATES:
        value = mean_at(log_z := float(exact_log_z(model)))
        return Likelihood(
            value, value, 0.0, np.inf, "AIS" if np.isnan(rows).any() else "exact", bool(np.isfinite(value)), log_z
        )

    paths = matched(paths_to(model, base_bias))
    paths += [] if len(paths) > 1 else [_from_fitted_mixture(fit_key, model, starts)]
    options = {"chains": chains, "temperatures": temperatures}
    found = jax.device_get([forward(each, path, **options) for each, path in zip(forward_keys, paths, strict=True)])
    path, best = max(zip(paths, found, strict=True), key=lambda pair: pair[1].log_z - 2 * pair[1].error)
    slack = max(0.05, abs(mean_at(float(best.log_z))) / 500)
    runs = zip(forward_keys, paths, found, strict=True)
    found = [_settled(run_key, way, each, best, slack, chains, temperatures) for run_key, way, each in runs]
    picked = jnp.asarray(starts[np.asarray(jax.random.randint(pick_key, (chains,), 0, len(starts)))], float)
    picked = path.base.draw(fit_key, (chains,), picked) if np.isnan(starts).any() else picked
    burn_in = max(temperatures // 10, 1)
    reverse = jax.device_get(backward(reverse_key, path, picked, temperatures=temperatures, burn_in=burn_in))

    least = _least_log_z(model, rows, masses)
    log_z = float(np.max([least, reverse.log_z, *(each.log_z for each in found)]))
    gap, effective = log_z - float(min(best.log_z, reverse.log_z)), min(best.effective_chains, reverse.effective_chains)
    reliable = bool(best.reliable & reverse.reliable) and gap <= _WIDEST_GAP
    if not reliable:
        detail = f"its paths differ by {gap:.2f} nats, and one rests on {effective:.0f} of {chains} chains"
        warnings.warn(f"the likelihood estimate is unreliable: {detail}; use more temperatures", stacklevel=2)
    values, error = (mean_at(log_z), mean_at(max(float(reverse.log_z), least))), float(max(best.error, reverse.error))
    return Likelihood(*values, error, float(effective), "AIS", reliable, log_z, gap)


def quick_log_z(key: Key, model: Bipartite, *, base_bias: ArrayLike) -> Array:
    """A rough, fast estimate of the log partition function, to validate with while training.

    It is exact where a layer has at most 2^14 states. Otherwise it runs 300 steps of annealed importance sampling from
    the model's `anchor`, if it has one, and from independent units. The second is the noisier, so it counts only by as
    much as it exceeds the first beyond two standard errors.

    Args:
        key: A PRNG key.
        model: An `RBM`, or any other `Bipartite` model.
        base_bias: The independent units' bias. Use the training data's `base_rates`.

    Returns:
        `log Z`, in nats. Where it is estimated, it tends to be too small.
    """
    if fewest_states(model) <= _FEW_STATES:
        return exact_log_z(model)
    paths, chains = matched(paths_to(model, base_bias)), 128 if math.prod(model.sizes) < _FEW_WEIGHTS else 32
    at_once = 32 if paths[1:] else chains  # so that both paths share a program
    first = forward(key, paths[0], chains=at_once, temperatures=300, runs=chains // at_once)
    others = [forward(key, path, chains=at_once, temperatures=300) for path in paths[1:]]
    return jnp.stack([first.log_z, *(each.log_z - 2 * each.error for each in others)]).max()


def unnormalised(
    key: Key, model: Bipartite, data: Shaped[ArrayLike, "rows visible"], *, base_bias: ArrayLike = 0.0, chains: int = 16
) -> np.ndarray:
    """The unnormalised log-probability of each row, `log p(v) + log Z = -F(v)`, with missing entries summed out.

    A row's NaNs are summed out by 50 steps of annealed importance sampling, which errs low. Its chains start at the
    model's `anchor`, or else at independent units. It runs on the host, so not under `jit`.

    Args:
        key: A PRNG key, used only for missing entries.
        model: An `RBM`, or any other `Bipartite` model.
        data: Rows, with NaN for missing entries.
        base_bias: The independent units' bias.
        chains: The number of chains for each row with missing entries.

    Returns:
        A NumPy array of shape `(rows,)`, in nats. Less a `Likelihood`'s `log_z`, it holds log-probabilities.
    """
    rows = np.asarray(data)
    blocks = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
    masses = -np.concatenate([free_energy(model, np.nan_to_num(block)) for block in blocks], dtype=float)
    holed, size = np.flatnonzero(np.isnan(rows).any(1)), max(_ROWS_AT_ONCE // chains, 1)
    for start in range(0, len(holed), size):
        block, path = holed[start : start + size], paths_to(model, base_bias)[0]
        known = jnp.asarray(rows[block])
        masses[block] = forward(jax.random.fold_in(key, start), path, known, chains=chains, temperatures=50).log_z
    return masses


def normalised(model: Bipartite, masses: np.ndarray, log_z: float) -> np.ndarray:
    """Log-probabilities from `unnormalised`. Noise never lifts that of a discrete row with gaps above 0."""
    return np.minimum(masses - log_z, 0 if is_discrete(model.visible, model.sizes[0]) else np.inf)


def _settled(
    key: Key, path: Path, found: Estimate, best: Estimate, slack: float, chains: int, temperatures: int
) -> Estimate:
    """An estimate that tops the `best` by what may be noise is pooled with more chains, until that is clear.

    Noise that large comes of how few chains reach each mode, which more chains mend sooner than more temperatures.
    """
    count = chains
    for index in range(_MOST_REPEATS):
        if not slack < found.log_z - best.log_z < 4 * found.error:
            break
        more = forward(jax.random.fold_in(key, index), path, chains=4 * chains, temperatures=-(-temperatures // 4))
        totals = jnp.array([found.log_z + math.log(count), more.log_z + math.log(4 * chains)])
        shares, count = jax.nn.softmax(totals), count + 4 * chains
        effective = 1 / (shares**2 / jnp.array([found.effective_chains, more.effective_chains])).sum()
        error = jnp.linalg.norm(shares * jnp.array([found.error, more.error]))
        found = Estimate(jax.nn.logsumexp(totals) - math.log(count), error, effective)
    return found


def _least_log_z(model: Bipartite, rows: np.ndarray, masses: np.ndarray) -> float:
    """The distinct whole rows, if discrete, cannot together be more probable than 1."""
    if not is_discrete(model.visible, model.sizes[0]):
        return -np.inf
    whole = ~np.isnan(rows).any(1)
    _, distinct = np.unique(np.packbits(rows[whole] > 0, 1), axis=0, return_index=True)
    return float(np.logaddexp.reduce(masses[whole][distinct], initial=-np.inf))


def _from_fitted_mixture(key: Key, model: Bipartite, rows: np.ndarray) -> Path:
    """A path on which the mixture's one-hot group fades out as the model's own hidden units fade in."""
    rows = rows[np.asarray(jax.random.permutation(key, len(rows)))[:_MOST_FITTED]]
    count = int(np.clip(len(rows) // 20, 1, _MOST_COMPONENTS))
    base = mixture.fit(key, model.visible, rows, count).beside(model.hidden, model.sizes[1])
    bias = jnp.concatenate([model.hidden_bias, jnp.full(count, -math.log(count), float_type(model))])
    return Path(base, _Widened(model.visible, base.hidden, model.visible_bias, bias, model))


class _Widened(Bipartite):
    """A model with further hidden units that are joined to nothing."""

    model: Bipartite

    def up(self, v: Array) -> Array:
        return jnp.pad(self.model.up(v), [(0, 0), (0, self.sizes[1] - self.model.sizes[1])])

    def down(self, h: Array) -> Array:
        return self.model.down(h[..., : self.model.sizes[1]])
