"""`log Z` of a bipartite model: exactly, or by annealed importance sampling (AIS) in either direction.

Products are taken at full precision, since a GPU's default would bias the sums. The chains of AIS may move under a
model's `rounded` copy, which their importance weights correct for exactly.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax._checks import as_floats, check_counts
from gated_jax._types import Key, Leaf
from gated_jax.energy.annealing import Path, summarise
from gated_jax.energy.bipartite import Bipartite, free_energy, gibbs
from gated_jax.energy.enumeration import numbered_states, state_count
from gated_jax.energy.mixture import independent

MOST_STATES = 2**25
_BLOCK = 2**10

_burnt_in = jax.jit(gibbs, static_argnames="sweeps")  # in a loop of unknown length, a GPU waits for the host each turn


class Estimate(NamedTuple):
    """A Monte Carlo estimate of the log partition function, as `ais` and `reverse_ais` return it.

    Attributes:
        log_z: The estimate of `log Z`, in nats.
        error: Its standard error, from the spread of the chains. A mode that no chain found is not in it.
        effective_chains: The effective sample size, `(sum w)^2 / sum w^2` over the chains' importance weights.
    """

    log_z: Leaf
    error: Leaf
    effective_chains: Leaf

    @property
    def reliable(self) -> Array:
        """False where fewer than 10 chains carry the weight, so that even `error` cannot be trusted."""
        return jnp.asarray(self.effective_chains >= 10)


def fewest_states(model: Bipartite) -> float:
    """How many terms an exact sum needs: the number of states of the smaller layer."""
    return min(map(state_count, (model.visible, model.hidden), model.sizes))


@jax.jit
@jax.default_matmul_precision("highest")
def exact_log_z(model: Bipartite) -> Float[Array, "..."]:
    """The exact log partition function, by enumerating the states of the layer that has fewer.

    `log Z = logsumexp_s(-F(s))`, where the free energy F sums out the other layer. It has a gradient.

    Args:
        model: An `RBM` or other `Bipartite` model, with a discrete layer of at most 2^25 states.

    Returns:
        `log Z` in nats, of shape `model.batch_shape`: a scalar, unless the model is conditional.
    """
    count = fewest_states(model)
    if count > MOST_STATES:
        raise ValueError(
            f"layers of {model.sizes} units have too many states to sum over (the limit is 2^25): use `ais`"
        )
    side = model if state_count(model.visible, model.sizes[0]) == count else model.flipped()
    block = min(int(count), _BLOCK)

    def block_sum(first: Array) -> Array:
        numbers = (first + jnp.arange(block)).reshape(-1, *[1] * len(model.batch_shape))
        terms = -free_energy(side, numbered_states(side.visible, side.sizes[0], numbers))
        return jax.nn.logsumexp(jnp.where(numbers < count, terms, -jnp.inf), 0)

    return jax.nn.logsumexp(jax.lax.map(jax.checkpoint(block_sum), jnp.arange(0, int(count), block)), 0)


def schedule(temperatures: int) -> Array:
    """Values of beta from 0 to 1, closer near 1. At 14,500 steps they are those of Salakhutdinov's AIS code."""
    check_counts(temperatures=temperatures)
    steps = np.linspace(0, 14_500, temperatures + 1)
    return jax.device_put(np.interp(steps, [0, 500, 4_500, 14_500], [0, 0.5, 0.9, 1]))


@functools.partial(jax.jit, static_argnames=("chains", "temperatures"))
@jax.default_matmul_precision("highest")
def ais(key: Key, model: Bipartite, *, base_bias: ArrayLike, chains: int = 100, temperatures: int = 14_500) -> Estimate:
    """Estimates the log partition function by annealed importance sampling (Neal 2001; Salakhutdinov and Murray 2008).

    Chains are annealed from independent units to the model: `Z = Z_0 E[w]`, with
    `log w = sum_k F_{k-1}(v_k) - F_k(v_k)` over the intermediate free energies. They move under `model.rounded()`,
    which `w` corrects for exactly.

    It tends to underestimate `log Z`, and so to overestimate the likelihood: check it with `reverse_ais`.

    Args:
        key: A PRNG key.
        model: An `RBM`, or any other `Bipartite` model.
        base_bias: The independent units' bias. Use the training data's `base_rates`; from a uniform start the estimate
            can be wrong by tens of nats.
        chains: The number of independent runs.
        temperatures: The number of annealing steps, of one Gibbs sweep each. They are closer together near the model.

    Returns:
        An `Estimate`, whose fields have shape `model.batch_shape`.
    """
    return forward(key, Path(independent(model, base_bias), model), chains=chains, temperatures=temperatures)


@functools.partial(jax.jit, static_argnames=("temperatures", "burn_in"))
@jax.default_matmul_precision("highest")
def reverse_ais(
    key: Key,
    model: Bipartite,
    starts: Shaped[ArrayLike, "chains ... visible"],
    *,
    base_bias: ArrayLike,
    temperatures: int = 14_500,
    burn_in: int = 1_000,
) -> Estimate:
    """Estimates the log partition function by annealing from the model to independent units (after Burda et al. 2015).

    `Z = Z_0 / E[w]`, over the chains' importance weights. From true samples of the model it tends to overestimate
    `log Z`, so that with `ais` it brackets the truth. A mode far from both the data and the base rates escapes both
    directions.

    Args:
        key: A PRNG key.
        model: An `RBM`, or any other `Bipartite` model.
        starts: A visible state for each chain. Use rows of data: they lie in the modes that `ais` can miss.
        base_bias: The independent units' bias. Use the training data's `base_rates`.
        temperatures: The number of annealing steps, of one Gibbs sweep each.
        burn_in: The Gibbs sweeps after which `starts` stand in for samples of the model.

    Returns:
        An `Estimate`, whose fields have shape `model.batch_shape`.
    """
    if jnp.ndim(starts) < 2 + len(model.batch_shape):  # or the view's rows would be taken for chains
        raise ValueError(f"`starts` needs an axis of chains before those of {(*model.batch_shape, model.sizes[0])}")
    path, v = Path(independent(model, base_bias), model), as_floats("starts", starts, model.sizes[0])
    return backward(key, path, v, temperatures=temperatures, burn_in=burn_in)


@jax.default_matmul_precision("highest")
def forward(
    key: Key, path: Path, known: Array | None = None, *, chains: int, temperatures: int, runs: int = 1
) -> Estimate:
    """`ais` along any path, over `runs * chains` chains. For rows `known`, it sums over their NaNs' states alone."""
    check_counts(chains=chains)
    keys, betas = [key] if runs == 1 else list(jax.random.split(key, runs)), schedule(temperatures)
    return Estimate(*summarise(jnp.concatenate([path.forward(each, chains, betas, known)[1] for each in keys])))


@jax.default_matmul_precision("highest")
def backward(key: Key, path: Path, starts: Array, *, temperatures: int, burn_in: int) -> Estimate:
    """`reverse_ais` along any path."""
    burn_key, key = jax.random.split(key)
    v = _burnt_in(burn_key, path.model, starts, sweeps=burn_in)
    log_mean, *spread = summarise(path.anneal(key, v, schedule(temperatures)[::-1])[1])
    return Estimate(path.base.log_z() - log_mean, *spread)
