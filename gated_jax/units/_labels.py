"""Between labels and activities: one-hot codes, the classifier's loss, and hard read-outs."""

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax._checks import as_one_hot
from gated_jax._types import Metrics
from gated_jax.units._distributions import Softmax


def one_hot(label: Shaped[ArrayLike, "..."], classes: int) -> Float[Array, "... classes"]:
    """Encodes integer labels as one-hot rows, and checks their range.

    Args:
        label: Integers from 0 to `classes - 1`. One out of range raises `InputError`, or under `jit` gives a row of
            NaN.
        classes: The length of a row.

    Returns:
        Floats that are 1 at each label and 0 elsewhere.
    """
    return as_one_hot("labels", label, classes)


def label_loss(logits: Array, label: Shaped[ArrayLike, "..."]) -> tuple[Array, Metrics]:
    """Computes the mean softmax cross-entropy of integer labels, and the classification error.

    Args:
        logits: Unnormalised log-probabilities, `(..., classes)`.
        label: An integer for each example, `(...)`. One out of range raises `InputError`, or under `jit` gives NaN.

    Returns:
        The mean of `-log softmax(logits)[label]` in nats, and the metrics `{"error": percentage misclassified}`.
    """
    chex.assert_shape(label, logits.shape[:-1], custom_message="there must be one label for each example")
    cost = Softmax().loss(logits, one_hot(label, logits.shape[-1])).mean()
    return cost, {"error": 100 * jnp.mean(logits.argmax(-1) != label)}


def threshold(activity: Shaped[ArrayLike, "*shape"], *, level: float = 0.5) -> Float[Array, "*shape"]:
    """Binarises activities: 1.0 strictly above `level`, and 0.0 elsewhere. It has no gradient."""
    return (jnp.asarray(activity) > level).astype(float)


def winner_takes_all(activity: Shaped[ArrayLike, "*shape"]) -> Float[Array, "*shape"]:
    """Marks the most active unit along the last axis as a one-hot row, the first on a tie. It has no gradient."""
    return jax.nn.one_hot(jnp.argmax(activity, -1), jnp.shape(activity)[-1])
