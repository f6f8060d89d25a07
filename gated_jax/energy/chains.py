"""The negative phase of contrastive learning: ways to draw the model's own states as its weights move."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gated_jax._checks import check_counts
from gated_jax._precision import float_type
from gated_jax._sharding import split_rows
from gated_jax._types import Key, Metrics, Scalar, Tree
from gated_jax.energy.bipartite import Bipartite, mean_sweep, sweep


class Chains(NamedTuple):
    """A way to draw negative examples.

    Attributes:
        init: `model -> carry`.
        draw: `(key, model, carry, data) -> (visible states, carry, metrics)`.
        persistent: Whether the chains outlive a batch, and so need a model that does not change with its context.
    """

    init: Callable[[Bipartite], Tree]
    draw: Callable[[Key, Bipartite, Tree, Array], tuple[Array, Tree, Metrics]]
    persistent: bool


def cd(sweeps: int | Callable[[Array], Scalar] = 1, *, mean_field: bool = False) -> Chains:
    """Contrastive divergence (Hinton 2002): chains start at the data.

    Args:
        sweeps: The k of CD-k, or a function from the step to it, such as an Optax schedule, which is rounded.
        mean_field: Whether visible units take their means instead of samples. That is less noisy, but no longer tends
            to the likelihood's gradient as k grows.
    """
    check_counts(sweeps=1 if callable(sweeps) else sweeps)

    def draw(key: Key, model: Bipartite, step: Tree, data: Array) -> tuple[Array, Tree, Metrics]:
        def advance(index: Array | int, v: Array) -> Array:
            return (mean_sweep if mean_field else sweep)(jax.random.fold_in(key, index), model, v)

        count = jnp.round(sweeps(step)).astype(int) if callable(sweeps) else sweeps
        # The first sweep stands outside the loop, where it shares its product with the positive phase.
        return jax.lax.fori_loop(1, count, advance, advance(0, data)), step + 1, {}

    return Chains(lambda model: jnp.zeros((), int), draw, persistent=False)


def pcd(sweeps: int = 1, *, chains: int = 100) -> Chains:
    """Persistent contrastive divergence (Tieleman 2008): the chains go on from update to update."""
    check_counts(sweeps=sweeps, chains=chains)

    def draw(key: Key, model: Bipartite, h: Array, data: Array) -> tuple[Array, Tree, Metrics]:
        return *_advance(key, model, h, sweeps), {}

    return Chains(lambda model: _resting(model, chains), draw, persistent=True)


def tempering(sweeps: int = 1, *, chains: int = 100, temperatures: int = 10) -> Chains:
    """Parallel tempering (Desjardins et al. 2010): persistent chains, each with copies at `beta` from 1 down to 0.

    After the sweeps, neighbours swap with probability `min(1, exp((beta_i - beta_j) (E_i - E_j)))`, even pairs and odd
    pairs in turn. It reports the `swap_rate`; where that is near 0, add temperatures.
    """
    check_counts(sweeps=sweeps, chains=chains, temperatures=temperatures)

    def draw(key: Key, model: Bipartite, carry: tuple[Array, Array], data: Array) -> tuple[Array, Tree, Metrics]:
        (h, parity), (sweep_key, swap_key) = carry, jax.random.split(key)
        betas, rungs = jnp.linspace(1, 0, temperatures), jnp.arange(temperatures)
        v, h = _advance(sweep_key, model.tempered(betas[:, None, None]), h, sweeps)
        energy = -(v * model.visible_bias).sum(-1) - (h * model.hidden_drive(v)).sum(-1)  # the part that beta scales
        partners = jnp.clip(rungs + jnp.where(rungs % 2 == parity, 1, -1), 0, temperatures - 1)
        log_odds = (betas - betas[partners])[:, None] * (energy - energy[partners])
        swap = jnp.log(jax.random.uniform(swap_key, energy.shape))[jnp.minimum(rungs, partners)] < log_odds
        proposed = (partners != rungs)[:, None]
        rate = (swap & proposed).sum() / jnp.maximum(proposed.sum() * chains, 1)
        return v[0], (jnp.where(swap[..., None], h[partners], h), 1 - parity), {"swap_rate": rate}

    return Chains(lambda model: (_resting(model, temperatures, chains), jnp.zeros((), int)), draw, persistent=True)


def _advance(key: Key, model: Bipartite, h: Array, sweeps: int) -> tuple[Array, Array]:
    """Chains are kept as hidden states, so that the last product is the one that the free energy needs too."""
    flipped, h = model.flipped(), split_rows(h, -2)
    h = jax.lax.fori_loop(1, sweeps, lambda i, h: sweep(jax.random.fold_in(key, i), flipped, h), h)
    visible_key, hidden_key = jax.random.split(jax.random.fold_in(key, 0))
    v = model.sample_visible(visible_key, h)
    return v, model.sample_hidden(hidden_key, v)


def _resting(model: Bipartite, *shape: int) -> Array:
    return jnp.broadcast_to(model.hidden.mean(model.hidden_bias.astype(float_type(model))), (*shape, model.sizes[1]))
