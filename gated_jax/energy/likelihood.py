"""How probable data is under a bipartite model, with a measure of how far to trust the answer."""

import warnings
from typing import Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike, Shaped

from gated_jax._checks import check_width
from gated_jax._types import Key
from gated_jax.energy.bipartite import Bipartite, base_rates, free_energy
from gated_jax.energy.partition import Estimate, ais, exact_log_z, fewest_states, reverse_ais
from gated_jax.energy.pseudo_likelihood import pseudo_log_likelihood
from gated_jax.energy.rbm import check_data

__all__ = [
    "Estimate",
    "Likelihood",
    "ais",
    "exact_log_z",
    "log_likelihood",
    "pseudo_log_likelihood",
    "reverse_ais",
]

_MOST_EXACT_STATES = 2**20  # beyond this AIS is the quicker
_WIDEST_GAP = 1.0  # nats


class Likelihood(NamedTuple):
    """A mean log-likelihood, in nats a row.

    Attributes:
        value: The exact figure, or that of forward AIS, which errs on the flattering side.
        reverse: The same by reverse AIS, which errs on the other side.
        error: The larger standard error of the two estimates of `log Z`.
        effective_chains: The smaller of their effective numbers of chains.
        method: How `log Z` was found.
        reliable: False if either direction rests on fewer than 10 chains, or they differ by over 1 nat.
        log_z: The `log Z` behind `value`.
    """

    value: float
    reverse: float
    error: float
    effective_chains: float
    method: Literal["exact", "AIS"]
    reliable: bool
    log_z: float


def log_likelihood(
    key: Key,
    model: Bipartite,
    data: Shaped[ArrayLike, "rows visible"],
    *,
    base_bias: ArrayLike | None = None,
    starts: Shaped[ArrayLike, "some visible"] | None = None,
    chains: int = 100,
    temperatures: int = 14_500,
) -> Likelihood:
    """The mean of `log p(v)`: exact where a layer has at most 2^20 states, and else by AIS in both directions.

    It runs on the host, and warns when the estimate is unreliable. `base_bias` and the rows `starts`, from which the
    reverse chains are drawn, are by default taken from `data`; for a handful of rows, take them from the training set.
    """
    check_width("data", data, model.sizes[0])
    check_data(model.visible, data, states=True)
    if model.batch_shape:
        raise ValueError("this view has a `log Z` for each row: use `free_energy` with `exact_log_z` or `ais`")
    rows = np.asarray(data)
    blocks = np.split(rows, range(10_000, len(rows), 10_000))
    unnormalised = -float(np.concatenate([free_energy(model, block) for block in blocks]).mean(dtype=float))
    if fewest_states(model) <= _MOST_EXACT_STATES:
        log_z = float(exact_log_z(model))
        value = unnormalised - log_z
        return Likelihood(value, value, 0.0, np.inf, "exact", bool(np.isfinite(value)), log_z)

    forward_key, pick_key, reverse_key = jax.random.split(key, 3)
    starts = rows if starts is None else np.asarray(starts)
    check_data(model.visible, starts)
    base_bias = base_rates(model.visible, starts) if base_bias is None else base_bias
    picked = starts[np.asarray(jax.random.randint(pick_key, (chains,), 0, len(starts)))]
    forward = ais(forward_key, model, base_bias=base_bias, chains=chains, temperatures=temperatures)
    reverse = reverse_ais(
        reverse_key, model, picked, base_bias=base_bias, temperatures=temperatures, burn_in=max(temperatures // 10, 1)
    )
    gap, effective = (
        abs(float(forward.log_z - reverse.log_z)),
        float(min(forward.effective_chains, reverse.effective_chains)),
    )
    reliable = bool(forward.reliable & reverse.reliable) and gap <= _WIDEST_GAP
    if not reliable:
        detail = f"its two directions differ by {gap:.2f} nats, and one rests on {effective:.0f} of {chains} chains"
        warnings.warn(f"the likelihood estimate is unreliable: {detail}; use more temperatures", stacklevel=2)
    values = unnormalised - float(forward.log_z), unnormalised - float(reverse.log_z)
    return Likelihood(
        *values, float(max(forward.error, reverse.error)), effective, "AIS", reliable, float(forward.log_z)
    )
