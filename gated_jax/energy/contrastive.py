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
    """The difference in mean free energy between data and negative samples, `mean F(v) - mean F(negatives)`.

    With `negatives` drawn from the model and held fixed, its gradient estimates that of the negative log-likelihood.
    Each phase is averaged over its own rows.

    Args:
        model: An `RBM`, or any other `Bipartite` model.
        v: The data, `(..., visible)`.
        negatives: The model's samples, `(..., visible)`. Their number may differ from the data's.
        weights: How much each row of `v` counts, of shape `v.shape[:-1]`. By default all count alike.

    Returns:
        A scalar, in nats. It is not a likelihood, and may be negative.
    """
    return _mean_row(free_energy(model, v)[..., None], weights)[0] - free_energy(model, negatives).mean()


def loss(
    key: Key, model: Bipartite, v: Array, *, sweeps: int = 1, mean_field: bool = False, start: Array | None = None
) -> Array:
    """A loss whose gradient is that of contrastive divergence (Hinton 2002), to use as one term of a larger loss.

    It is `mean F(v) - mean F(negatives)`, where F is the free energy and the negatives come from `cd`, with no gradient
    through them. To train on it alone, use `learner`.

    Args:
        key: A PRNG key.
        model: An `RBM`, or any other `Bipartite` model.
        v: The data, `(..., visible)`.
        sweeps: The k of CD-k.
        mean_field: Whether the chains' visible units take their means instead of samples.
        start: The visible states at which the chains begin, by default the data.

    Returns:
        A scalar, in nats. It is not a likelihood, and may be negative.
    """
    chains, fixed = cd(sweeps, mean_field=mean_field), jax.lax.stop_gradient(model)
    return contrast(model, v, chains.draw(key, fixed, 0, v if start is None else start)[0])


def sparsity(target: Scalar, *, cost: Scalar = 1.0) -> Penalty:
    """A penalty that holds the mean activation of each Bernoulli hidden unit near a target.

    It is the cross-entropy `-cost sum_j (target log q_j + (1 - target) log(1 - q_j))`, where `q_j` is the mean of
    `p(h_j = 1 | v)` over the batch. Of a `Mixed` layer only the first part counts, which spares an anchor's components.

    Args:
        target: The wanted mean activation, strictly between 0 and 1.
        cost: The penalty's coefficient.

    Returns:
        `(model, v) -> scalar`, for the `penalty` of `learner`.
    """
    if isinstance(target, int | float) and not 0 < target < 1:
        raise ValueError(f"`target` must lie between 0 and 1, not {target}")

    def penalty(model: Bipartite, v: Array) -> Array:
        own = parts(model.hidden, model.sizes[1])[0]  # an anchor's components follow these
        if not isinstance(own.units, Bernoulli):
            raise ValueError(f"`sparsity` needs Bernoulli hidden units, not {type(own.units).__name__}")
        logits = model.hidden_drive(v).reshape(-1, model.sizes[1])[:, own.span]
        # In logarithms, so that a unit that is saturated on every row is still pulled back.
        log_on, log_off = (jax.nn.logmeanexp(jax.nn.log_sigmoid(signed), 0) for signed in (logits, -logits))
        return -(log_on * target + log_off * (1 - target)).sum() * cost

    return penalty


def gaussian_prior(deviation: Scalar, *, rows: Scalar) -> Penalty:
    """An L2 penalty on an RBM's weights, from a Gaussian prior: `|W - W_0|^2 / (2 deviation^2 rows)`.

    `W_0` holds the weights of the model's `anchor`, if it has one, and is 0 elsewhere.

    Args:
        deviation: The prior's standard deviation for each weight.
        rows: The size of the training set. The loss is a mean over rows, so they share the prior.

    Returns:
        `(model, v) -> scalar`, for the `penalty` of `learner`.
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
    """A learner that trains an RBM, or any other `Bipartite` model, by approximate maximum likelihood.

    Each step descends `mean F(v) - mean F(negatives)`, where F is the free energy and `chains` draws the negatives.
    That is the `loss` it reports, which is not a likelihood and may be negative.

    A batch is `v`, of shape `(rows, visible)`, or `(*context, v)` for a conditional model, which has `given(*context)`.
    In place of `v`, `{"v": v, "weights": weights}` says how much each row counts within its batch.

    Args:
        optimizer: Any Optax optimizer.
        chains: From `cd`, `pcd`, `tempering` or `anchored`. All but `cd` are refused for a model with a context.
        centred: Whether to take each step in terms of `v` and `h` less their running means (Montavon and Muller 2012).
            That changes the optimization and not the model, and usually learns much better. A pair gives fixed offsets
            for the two layers instead. Not for a model with a context.
        noise: `(key, v) -> v`, applied to each batch first, as `noise.binarise` is to grey pixels.
        penalty: `(model, v) -> scalar`, added to the loss, such as `sparsity(0.1)`.
        missing: Whether a NaN is a missing entry. Each step then draws those from the model, given the rest of their
            row, so that it climbs the likelihood of what was observed.

    Returns:
        A `Learner` for `training.fit`, with `init(model) -> state` and `step(key, state, batch) -> (state, metrics)`.

    Example:
        >>> import jax, optax
        >>> from gated_jax.energy import contrastive, rbm
        >>> learner = contrastive.learner(optax.sgd(0.1), contrastive.cd(1))
        >>> state = learner.init(rbm.init(jax.random.key(0), (6, 3)))
        >>> state, metrics = jax.jit(learner.step)(jax.random.key(1), state, jax.numpy.eye(6))
        >>> state.params.weights.shape, metrics["loss"].shape
        ((6, 3), ())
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
