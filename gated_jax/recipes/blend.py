"""A skip connection for models of sequences: a linear forecast, which a network moves as far as that proves to help.

The network trains as it would alone. So it keeps the noise on its past that steadies long samples, and blurs forecasts.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gated_jax._types import Key, Leaf, Metrics, Node, Tree
from gated_jax.training import Learner, State
from gated_jax.training.learner import newest_share

_FOLDS, _MOST_INPUTS, _CHECKED_A_STEP = 5, 1024, 16
_PENALTIES = np.r_[np.inf, np.logspace(1, -8, 19)]  # for each row


class Autoregression(Node):
    """The next frame, from each column's `own` past and from `weights` on that of all, as seen through a `basis`."""

    own: Leaf
    basis: Leaf
    weights: Leaf
    bias: Leaf

    def __call__(self, past: np.ndarray) -> np.ndarray:
        """In float64: on smooth motion, large weights nearly cancel."""
        own, basis, weights, bias = (np.asarray(leaf, float) for leaf in jax.tree.leaves(self))
        return np.einsum("ntd,td->nd", past, own) + _inputs(past, basis) @ weights + bias


class Blend(Node):
    """Forecasts `linear + share * (network - linear)`."""

    network: Tree
    linear: Autoregression
    share: Leaf


def autoregression(past: np.ndarray, frame: np.ndarray) -> Autoregression:
    """Ridge regression around a simpler forecast. Cross-validation over stretches of time chooses both.

    It is exactly the last frame unless it clearly does better.
    """
    past, frame, (count, order, width) = past.astype(float), frame.astype(float), past.shape
    if width <= (kept := max(_MOST_INPUTS // order, 1)):
        basis = np.eye(width)
    else:
        basis = np.linalg.svd(frame[:: count // 1000 + 1], full_matrices=False)[2][:kept].T
    inputs, errors = _inputs(past, basis), np.zeros((4, len(_PENALTIES)))
    for fold in np.array_split(np.arange(count), _FOLDS) if count >= 2 * _FOLDS else ():
        rest = np.delete(np.arange(count), fold)
        centre, axes, gains = _ridge(inputs[rest])
        seen, unseen = (inputs[rest] - centre) @ axes, (inputs[fold] - centre) @ axes
        for error, own in zip(errors, _simple(past[rest], frame[rest]), strict=True):
            left = frame - np.einsum("ntd,td->nd", past, own)
            fitted, missed = seen.T @ left[rest], left[fold] - left[rest].mean(0)
            # The squared error, expanded so that all penalties share the large products.
            error += np.sum(missed**2) - 2 * gains @ np.sum(fitted * (unseen.T @ missed), 1)
            error += np.sum(gains @ ((unseen.T @ unseen) * (fitted @ fitted.T)) * gains, 1)
    repeated = np.sum((frame - past[:, -1]) ** 2)
    if count < 2 * _FOLDS or not _is_clear(repeated - errors.min(), repeated, count):
        return _rounded(_simple(past, frame)[0], basis, np.zeros((inputs.shape[1], width)), np.zeros(width))
    start, penalty = np.unravel_index(errors.argmin(), errors.shape)
    own, (centre, axes, gains) = _simple(past, frame)[start], _ridge(inputs)
    left = frame - np.einsum("ntd,td->nd", past, own)
    weights = axes * gains[penalty] @ (((inputs - centre) @ axes).T @ left)
    return _rounded(own, basis, weights, left.mean(0) - centre @ weights)


def blending(
    inner: Learner, forecast: Callable[..., Array], given: tuple, linear: np.ndarray, truth: np.ndarray
) -> Learner:
    """Trains a `Blend`'s network, and keeps its share at the one with the least squared error on held-out frames.

    Args:
        inner: The network's learner. It alone trains a model that is a bare network.
        forecast: `(network, *given) -> frames`.
        given: Arrays with a row for each frame of `truth`.
        linear: Their forecasts by a linear model that has not seen them.
        truth: The held-out frames.
    """

    def init(model: Tree) -> State:
        if not isinstance(model, Blend):
            return inner.init(model)
        state, model = inner.init(model.network), jax.tree.map(jnp.asarray, model)
        return State(model, state._replace(params=None), (jnp.zeros((), jnp.int32), jnp.zeros(3, jnp.float32)))

    def step(key: Key, state: State, batch: Tree) -> tuple[State, Metrics]:
        if not isinstance(model := state.params, Blend):
            return inner.step(key, state, batch)
        new, metrics = inner.step(key, state.optimizer._replace(params=model.network), batch)
        count, means = state.carry
        rows = (count * _CHECKED_A_STEP + jnp.arange(_CHECKED_A_STEP)) % len(truth)
        start, target, *inputs = (jnp.asarray(each)[rows] for each in (linear, truth, *given))
        needed, offered = target - start, forecast(new.params, *inputs) - start
        products = jnp.stack([needed * offered, offered**2, needed**2]).mean((1, 2))
        means += ((products - means) * newest_share(count)).astype(means.dtype)  # as the weights are averaged
        share = jnp.clip(means[0] / (means[1] + 1e-30), 0, 1)
        share = jnp.where(_is_clear(share * (2 * means[0] - share * means[1]), means[2], len(truth)), share, 0)
        model = model.replace(network=new.params, share=share)
        return State(model, new._replace(params=None), (count + 1, means)), metrics

    return Learner(init, step)


def _is_clear(gain: Any, error: Any, rows: int) -> Any:
    """Whether a fall in an error is more than chance would give on so many rows."""
    return gain > error * min(0.01 + 8 / rows, 0.5)


def _rounded(*leaves: np.ndarray) -> Autoregression:
    return Autoregression(*(jnp.asarray(leaf, jnp.float32) for leaf in leaves))


def _inputs(past: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return (past.reshape(-1, len(basis)) @ basis).reshape(len(past), -1)


def _simple(past: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Weights on each column's own past: the last frame; none; the best for all columns; and the best for each."""
    last = np.zeros(past.shape[1:])
    last[-1] = 1
    columns = past.transpose(2, 1, 0)
    gram, cross = columns @ columns.swapaxes(1, 2), columns @ (frame - past[:, -1]).T[..., None]
    shared, each = (
        (np.linalg.pinv(a, 1e-9, hermitian=True) @ b)[..., 0].T
        for a, b in ((gram.sum(0)[None], cross.sum(0)[None]), (gram, cross))
    )
    return np.stack([last, 0 * last, last + shared, last + each])


def _ridge(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inputs' mean and principal axes, and what each penalty multiplies each axis by."""
    centre = inputs.mean(0)
    variances, axes = np.linalg.eigh((inputs - centre).T @ (inputs - centre))
    return centre, axes, 1 / (np.maximum(variances, 0) + len(inputs) * _PENALTIES[:, None])
