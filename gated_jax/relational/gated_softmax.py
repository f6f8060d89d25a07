"""The gated softmax classifier (Memisevic, Zach, Hinton and Pollefeys 2010): a gate over x, a label y and binary h.

`p(y | x)` is proportional to `exp(b_y) prod_k (1 + exp(drive_k(x, y)))`, so all settings of h are summed out exactly.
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
    """A classifier with `sizes` inputs, classes and hidden units. Without `factors`, it has the full tensor."""
    if factors is None:
        return gating.dense(key, sizes, units=_UNITS)
    return gating.with_label_layer(gating.factored(key, sizes, factors=factors, units=_UNITS), Y)


@jax.jit
def logits(gate: Gate, x: Shaped[ArrayLike, "... x"]) -> Float[Array, "... classes"]:
    """`log p(y | x)` for each label, up to a constant."""
    return gae.score(gate, gate.checked(X, x)[..., None, :], jnp.eye(gate.sizes[Y], dtype=float_type(gate)))


def loss(key: Key, gate: Gate, batch: Sequence[ArrayLike], *, noise: Noise = clean) -> tuple[Array, Metrics]:
    """The mean cross-entropy on `(x, label)`, with integer labels. `noise` acts on x."""
    x, label = batch
    check_batch({"x": x, "label": label}, (1, 0))
    return label_loss(logits(gate, noise(key, gate.checked(X, x))), label)
