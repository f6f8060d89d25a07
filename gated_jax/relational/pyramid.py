"""The predictive gating pyramid (Michalski, Memisevic and Konda 2014): gates that relate frames, relations, and so on.

A pyramid is a tuple of gates, one for each layer and shared over time. Layer 1 gives `m_t = o(x_{t-1}, x_t)`, and layer
2 does the same to those. To predict, the top mapping is taken to hold, and each layer applies the one above it:
`x_{t+1} = q(x_t, m_{t+1})`. Sequences are `(..., time, features)`, and L layers need L + 1 frames to start from.
"""

import functools
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax import gating
from gated_jax._checks import check_counts
from gated_jax._precision import DType, builder, float_type
from gated_jax._types import Key
from gated_jax.gating import Gate, X, Y
from gated_jax.noise import Noise, dropout
from gated_jax.relational import gae

__all__ = ["Pyramid", "init", "levels", "prediction_loss", "reconstruction_loss", "rollout"]

_NOISE = dropout(0.1)

Pyramid = tuple[Gate, ...]
"""A pyramid's gates, from the lowest up."""
Frames = Shaped[ArrayLike, "... time features"]


@builder
def init(key: Key, sizes: Sequence[int], *, factors: int | Sequence[int], dtype: DType = None) -> Pyramid:
    """Builds the predictive gating pyramid of Michalski et al. (2014): a stack of gated autoencoders over time.

    The first layer's mapping units relate consecutive frames, `m_t = o(x_{t-1}, x_t)`, and each higher layer relates
    consecutive mappings of the layer below.

    Args:
        key: For the initial weights.
        sizes: The number of features in a frame, and then of mapping units in each layer.
        factors: The number of factors: one count for all layers, or one for each.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        A tuple of factored gates, the lowest first, each with untied mapping weights.
    """
    check_counts(layers=len(sizes) - 1)
    counts = [factors] * (len(sizes) - 1) if isinstance(factors, int) else factors
    return tuple(
        gating.factored(each, (below, below, above), factors=count, tied=(True, True, False))
        for each, (below, above), count in zip(
            jax.random.split(key, len(counts)), itertools.pairwise(sizes), counts, strict=True
        )
    )


def levels(pyramid: Pyramid, frames: Frames) -> list[Array]:
    """Encodes a sequence with a gating pyramid: the mappings between frames, between those mappings, and so on.

    `m_t = o(x_{t-1}, x_t)`, where x is the level below. Mappings lie from 0 to 1, and enter the next gate as `4 m - 2`.

    Args:
        pyramid: L gates, from `pyramid.init`.
        frames: At least L + 1 frames.

    Returns:
        L + 1 arrays: the frames, then each layer's mappings, which are one step fewer than the level below.
    """
    found = [pyramid[0].checked(X, frames) if pyramid else jnp.asarray(frames)]
    if found[0].ndim < 2 or found[0].shape[-2] <= len(pyramid):
        raise ValueError(
            f"{len(pyramid)} layers need `frames` of (..., {len(pyramid) + 1} or more, features), not {found[0].shape}"
        )
    for gate in pyramid:
        below = _centred(found[-1], len(found) - 1)
        found.append(gating.o(gate, below[..., :-1, :], below[..., 1:, :]))
    return found


@functools.partial(jax.jit, static_argnames="steps")
def rollout(pyramid: Pyramid, frames: Frames, steps: int) -> Float[Array, "... {steps} features"]:
    """Predicts the frames that follow a sequence, on the assumption that the pyramid's top mapping stays constant.

    From the top down, each layer applies the mapping above it: `x_{t+1} = q(x_t, m_{t+1})`. Each predicted frame is
    encoded in turn, as a real one would be. From Michalski et al. (2014).

    Args:
        pyramid: L gates, from `pyramid.init`.
        frames: At least L + 1 frames, of which only the last L + 1 are used.
        steps: The number of frames to predict.

    Returns:
        The predicted frames, without those given.
    """
    return pyramid[0].units[Y].mean(_rollout_pre_activations(pyramid, frames, steps))


@functools.partial(jax.jit, static_argnames="steps")
def _rollout_pre_activations(pyramid: Pyramid, frames: Frames, steps: int) -> Array:
    check_counts(steps=steps)

    def advance(latest: list[Array], _: None) -> tuple[list[Array], Array]:
        above = latest[-1]
        for depth in reversed(range(len(pyramid))):
            pre_activation = gating.drive(pyramid[depth], _centred(latest[depth], depth), None, above)
            above = _uncentred(pyramid[depth].units[Y].mean(pre_activation), depth)
        following = [above]
        for depth, gate in enumerate(pyramid):
            following.append(gating.o(gate, _centred(latest[depth], depth), _centred(following[-1], depth)))
        return following, pre_activation

    seeds = jnp.asarray(frames, float_type(pyramid, frames))[..., -len(pyramid) - 1 :, :]
    latest = [level[..., -1, :] for level in levels(pyramid, seeds)]
    # Unrolled, the few steps of training skip the last encoding and share their products.
    return jnp.moveaxis(jax.lax.scan(advance, latest, length=steps, unroll=steps <= 4)[1], 0, -2)


def reconstruction_loss(key: Key, pyramid: Pyramid, frames: Frames, *, noise: Noise = _NOISE) -> Array:
    """Computes a pyramid's layer-wise pretraining loss: the sum over layers of a denoising `gae.loss`.

    Each layer reconstructs consecutive pairs of the level below it. No gradient passes down a layer.

    Args:
        key: For the noise.
        pyramid: L gates, from `pyramid.init`.
        frames: At least L + 1 frames, of which only the first L + 1 are used.
        noise: Corrupts both inputs of each layer, independently. By default, dropout at a rate of 0.1.

    Returns:
        A scalar, in which each layer's cost is averaged over its pairs.
    """
    first = jnp.asarray(frames)[..., : len(pyramid) + 1, :]
    costs = []
    for depth, level in enumerate(levels(jax.lax.stop_gradient(pyramid), first)[:-1]):
        x = _centred(level, depth)
        pairs = x[..., :-1, :], x[..., 1:, :]
        costs.append(gae.loss(jax.random.fold_in(key, depth), pyramid[depth], pairs, x_noise=noise, y_noise=noise))
    return jnp.stack(costs).sum()


def prediction_loss(key: Key, pyramid: Pyramid, frames: Frames, *, steps: int | None = None) -> Array:
    """Computes a pyramid's multi-step prediction loss, in a `rollout` from the first frames of each sequence.

    It is the predictive training of Michalski et al. (2014). The lowest gate's units set a frame's cost. For those of
    `init`, it is half the squared error.

    Args:
        key: Unused, but every loss takes one.
        pyramid: L gates, from `pyramid.init`.
        frames: L + 1 frames to start from, then at least one to predict.
        steps: The most frames to predict. By default, all to the sequence's end.

    Returns:
        The mean cost of a predicted frame, summed over its features.
    """
    seeds, future = jnp.split(jnp.asarray(frames), [len(pyramid) + 1], -2)
    future = future[..., :steps, :]
    return pyramid[0].units[Y].loss(_rollout_pre_activations(pyramid, seeds, future.shape[-2]), future).mean()


def _centred(level: Array, depth: int) -> Array:
    """Mappings lie from 0 to 1, and a gate learns far better from inputs around 0."""
    return 4 * level - 2 if depth else level


def _uncentred(level: Array, depth: int) -> Array:
    return (level + 2) / 4 if depth else level
