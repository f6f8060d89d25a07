"""Contrastive learning for any model with a bipartite view.

The gradient of minus the log-likelihood is that of the data's mean free energy less that of the model's own states.
Hidden units are summed out in both. The `loss` that training reports is this difference: it is not a likelihood, and
may be negative.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gated_jax._checks import as_floats
from gated_jax._precision import float_type
from gated_jax._types import Key, Leaf, Metrics, Scalar, Tree
from gated_jax.energy.annealing import paths_to
from gated_jax.energy.bipartite import Bipartite, base_rates, features, free_energy
from gated_jax.energy.chains import Chains, anchored, cd, pcd, tempering, warn_of_collapse
from gated_jax.energy.sites import parts
from gated_jax.noise import Noise, clean
from gated_jax.training.learner import Learner, State, cast_like, gradient
from gated_jax.units import Bernoulli

__all__ = ["Chains", "anchored", "cd", "contrast", "gaussian_prior", "learner", "loss", "pcd", "sparsity"]
__all__ += ["tempering", "warn_of_collapse"]

Penalty = Callable[[Bipartite, Array], Array]

_OFFSET_RATE, _COMPLETING_SWEEPS = 0.01, 5


def contrast(model: Bipartite, v: Array, negatives: Array, *, weights: Array | None = None) -> Array:
    """`mean F(v) - mean F(negatives)`. Each phase is averaged over its own rows, and the data by its `weights`."""
    return _mean_row(free_energy(model, v)[..., None], weights)[0] - free_energy(model, negatives).mean()


def loss(
    key: Key, model: Bipartite, v: Array, *, sweeps: int = 1, mean_field: bool = False, start: Array | None = None
) -> Array:
    """The `contrast` of `cd`, as one term of a larger loss. Its chains begin at `start`, by default the data."""
    chains, fixed = cd(sweeps, mean_field=mean_field), jax.lax.stop_gradient(model)
    return contrast(model, v, chains.draw(key, fixed, 0, v if start is None else start)[0])


def sparsity(target: Scalar, *, cost: Scalar = 1.0) -> Penalty:
    """A penalty that holds each Bernoulli hidden unit's mean over the batch near `target`: their cross-entropy."""
    if isinstance(target, int | float) and not 0 < target < 1:
        raise ValueError(f"`target` must lie between 0 and 1, not {target}")

    def penalty(model: Bipartite, v: Array) -> Array:
        own = parts(model.hidden, model.sizes[1])[0]  # an anchor's components follow these
        if not isinstance(own.units, Bernoulli):
            raise ValueError(f"`sparsity` needs Bernoulli hidden units, not {type(own.units).__name__}")
        drive = model.hidden_drive(v).reshape(-1, model.sizes[1])[:, own.span]
        # In logarithms, so that a unit that is saturated on every row is still pulled back.
        log_on, log_off = (jax.nn.logmeanexp(jax.nn.log_sigmoid(signed), 0) for signed in (drive, -drive))
        return -(log_on * target + log_off * (1 - target)).sum() * cost

    return penalty


def gaussian_prior(deviation: Scalar, *, rows: Scalar) -> Penalty:
    """A penalty on an RBM's weights, `|W - W_0|^2 / (2 deviation^2 rows)`: a prior shared among the training `rows`.

    `W_0` holds the weights of the model's `anchor`, if it has one, and is 0 elsewhere.
    """

    def penalty(model: Any, v: Array) -> Array:
        centre = jax.lax.stop_gradient(model.anchor.weights) if hasattr(model, "anchor") else model.weights[:, :0]
        change = model.weights - jnp.pad(centre, [(0, 0), (model.sizes[1] - centre.shape[1], 0)])
        return (change**2).sum() / (2 * deviation**2 * rows)

    return penalty


def learner(
    optimizer: optax.GradientTransformation,
    chains: Chains,
    *,
    centred: bool | tuple[Scalar, Scalar] = False,
    noise: Noise = clean,
    penalty: Penalty | None = None,
    missing: bool = False,
) -> Learner:
    """Learns from batches `v` of a bipartite model, or `(*context, v)` of a model with `given(*context)`.

    In place of `v`, `{"v": v, "weights": weights}` says how much each row counts within its batch.

    Args:
        optimizer: Any Optax optimizer.
        chains: From `cd`, `pcd`, `tempering` or `anchored`. All but `cd` are refused for a model with a context.
        centred: Whether to take each step in terms of `v` and `h` less their running means (Montavon and Muller 2012).
            That changes the path and not the model, and usually learns much better. A pair gives fixed offsets for
            the two layers instead. Not for a model with a context.
        noise: Applied to each batch first, as `noise.binarise` is to grey pixels.
        penalty: `(view, v) -> scalar`, added to the loss, such as `sparsity(0.1)`.
        missing: Whether a NaN is a missing entry. Each step then draws those from the model, given the rest of their
            row, so that it climbs the likelihood of what was observed.
    """

    def prepared(key: Key, params: Tree, batch: Tree) -> tuple[Bipartite, _Rows]:
        *context, rows = batch if isinstance(batch, tuple | list) else (batch,)
        model = params.given(*context) if context else params
        v, weights = _Rows(**rows) if isinstance(rows, dict) else _Rows(rows)
        v = as_floats("the batch", v, model.sizes[0])
        if context and model.batch_shape != v.shape[:-1]:
            raise ValueError(f"the context has rows of shape {model.batch_shape}, and the visible units {v.shape[:-1]}")
        if not missing:
            return model, _Rows(noise(key, v), weights)
        noise_key, key = jax.random.split(key)
        known = jnp.where(jnp.isnan(v), v, noise(noise_key, v))
        return model, _Rows(_completed(key, jax.lax.stop_gradient(model), known), weights)

    def penalised(key: Key, model: Bipartite, carry: Tree, rows: _Rows) -> tuple[Array, tuple[Tree, Metrics]]:
        negatives, carry, metrics = chains.draw(key, jax.lax.stop_gradient(model), carry, rows.v)
        cost = penalty(model, rows.v) if penalty else 0
        return contrast(model, rows.v, negatives, weights=rows.weights) + cost, (carry, metrics)

    def objective(key: Key, params: Tree, carry: Tree, batch: Tree) -> tuple[Array, tuple[Tree, Metrics]]:
        noise_key, key = jax.random.split(key)
        model, rows = prepared(noise_key, params, batch)
        return penalised(key, model, carry, rows)

    def init_chains(params: Tree) -> Tree:
        if (chains.persistent or centred) and hasattr(params, "given"):
            raise ValueError(
                "this model changes with its context, so it can be neither centred nor trained with persistent chains: "
                "use `cd`"
            )
        return chains.init(params)

    def init_centred(model: Tree) -> State:
        carry, dtype = init_chains(model), float_type(model)
        offsets = _Offsets(jnp.zeros(model.sizes[0], dtype), jnp.zeros(model.sizes[1], dtype), jnp.zeros((), int))
        return State(model, optimizer.init(model), (carry, offsets))

    def step_centred(key: Key, state: State, batch: Tree) -> tuple[State, Metrics]:
        # Between steps the model is an ordinary one, so moving the offsets never changes its distribution.
        noise_key, key = jax.random.split(key)
        (model, rows), (carry, offsets) = prepared(noise_key, state.params, batch), state.carry
        if isinstance(centred, tuple | list):
            v_offset, h_offset = (
                jnp.full(size, fixed, offsets.v.dtype) for size, fixed in zip(model.sizes, centred, strict=True)
            )
            offsets = offsets._replace(v=v_offset, h=h_offset)
        else:
            means = (_mean_row(layer, rows.weights) for layer in (rows.v, features(model, rows.v)))
            offsets = cast_like(offsets, offsets.towards(*means))

        def in_centred_terms(key: Key, params: Bipartite, carry: Tree, rows: _Rows) -> tuple[Array, Tree]:
            return penalised(key, params.shifted(offsets.v, offsets.h), carry, rows)

        inner = gradient(in_centred_terms, optimizer, init_carry=init_chains)
        new, metrics = inner.step(key, State(model.shifted(-offsets.v, -offsets.h), state.optimizer, carry), rows)
        new = State(new.params.shifted(offsets.v, offsets.h), new.optimizer, (new.carry, offsets))
        return cast_like(state, new), metrics

    return Learner(init_centred, step_centred) if centred else gradient(objective, optimizer, init_carry=init_chains)


class _Rows(NamedTuple):
    v: Leaf
    weights: Leaf | None = None


class _Offsets(NamedTuple):
    """Running means of the two layers."""

    v: Leaf
    h: Leaf
    steps: Leaf

    def towards(self, v: Array, h: Array) -> "_Offsets":
        rate = jnp.maximum(1 / (self.steps + 1), _OFFSET_RATE)
        return _Offsets(self.v + rate * (v - self.v), self.h + rate * (h - self.h), self.steps + 1)


def _mean_row(array: Array, weights: Array | None) -> Array:
    rows = array.reshape(-1, array.shape[-1])
    if weights is None:
        return rows.mean(0)
    if jnp.shape(weights) != array.shape[:-1]:
        raise ValueError(f"`weights` must have shape {array.shape[:-1]}, one for each row, not {jnp.shape(weights)}")
    return (jnp.reshape(weights, (-1, 1)) * rows).sum(0) / jnp.sum(weights)


def _completed(key: Key, model: Bipartite, known: Array) -> Array:
    """A few sweeps with the observed units clamped, from an exact sample of the anchor or of independent units."""
    path = paths_to(model, base_rates(model.visible, known.reshape(-1, known.shape[-1])))[0]
    return path.forward(key, 1, jnp.ones(_COMPLETING_SWEEPS + 1), known)[0][0]
