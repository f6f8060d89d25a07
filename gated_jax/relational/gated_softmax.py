"""The gated softmax classifier (Memisevic, Zach, Hinton and Pollefeys 2010): a gate over x, a label y and binary h.

`p(y | x)` is proportional to `exp(b_y) prod_k (1 + exp(a_k(x, y)))`, where `a` is the pre-activation of h, so all
settings of h are summed out exactly.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax import gating
from gated_jax._checks import check_batch
from gated_jax._precision import DType, builder, float_type
from gated_jax._types import Key, Metrics
from gated_jax.gating import Gate, X, Y
from gated_jax.noise import Noise, clean
from gated_jax.relational import gae
from gated_jax.units import Bernoulli, Gaussian, Softmax, label_loss

__all__ = ["init", "logits", "loss"]

_UNITS = Gaussian(), Softmax(), Bernoulli()


@builder
def init(key: Key, sizes: tuple[int, int, int], *, factors: int | None = None, dtype: DType = None) -> Gate:
    """Builds the gated softmax classifier of Memisevic et al. (2010), a mixture of log-linear models for each class.

    `p(y | x)` is proportional to `exp(b_y) prod_k (1 + exp(sum_i W_iyk x_i + b_k))`, with k over binary hidden units.

    Args:
        key: For the initial weights.
        sizes: The number of inputs, of classes and of hidden units.
        factors: The number of factors of `W`. Without it, the model has the full tensor.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        A tied gate over x, the one-hot label and h.
    """
    if factors is None:
        return gating.dense(key, sizes, units=_UNITS)
    return gating.with_label_layer(gating.factored(key, sizes, factors=factors, units=_UNITS), Y)


@jax.jit
def logits(gate: Gate, x: Shaped[ArrayLike, "... x"]) -> Float[Array, "... classes"]:
    """Computes the gated softmax classifier's `log p(y | x)` for each label, up to a constant.

    `logit_y = b_y + sum_k softplus(sum_i W_iyk x_i + b_k)`, which sums out the hidden units exactly. From Memisevic et
    al. (2010).

    Args:
        gate: From `gated_softmax.init`.
        x: The inputs to classify.

    Returns:
        The logits, whose softmax gives the classes' probabilities.
    """
    return gae.score(gate, gate.checked(X, x)[..., None, :], jnp.eye(gate.sizes[Y], dtype=float_type(gate)))


def loss(key: Key, gate: Gate, batch: Sequence[ArrayLike], *, noise: Noise = clean) -> tuple[Array, Metrics]:
    """Computes the gated softmax classifier's mean cross-entropy, `-log p(label | x)`.

    Args:
        key: For the noise.
        gate: From `gated_softmax.init`.
        batch: `(x, label)`, with an integer label for each row.
        noise: Corrupts x.

    Returns:
        The loss in nats, and the metrics `{"error": percentage misclassified}`.
    """
    x, label = batch
    check_batch({"x": x, "label": label}, (1, 0))
    return label_loss(logits(gate, noise(key, gate.checked(X, x))), label)
