"""A gated autoencoder that also classifies each pair's relation from h (Dehghan, Ortiz, Villegas and Shah 2014)."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax import gating
from gated_jax._checks import check_batch
from gated_jax._precision import DType, builder
from gated_jax._types import Key, Metrics, Node, Scalar
from gated_jax.gating import Gate, H
from gated_jax.layers import Linear, linear
from gated_jax.noise import Noise, clean
from gated_jax.relational import gae
from gated_jax.units import label_loss

__all__ = ["Hybrid", "init", "logits", "loss"]


class Hybrid(Node):
    """A gate, and a softmax classifier on its mapping units."""

    gate: Gate
    classifier: Linear


@builder
def init(key: Key, gate: Gate, *, classes: int = 2, dtype: DType = None) -> Hybrid:
    """Adds a fresh classifier to any gate."""
    return Hybrid(gate, linear(key, gate.sizes[H], classes))


def logits(model: Hybrid, x: Shaped[ArrayLike, "... x"], y: Shaped[ArrayLike, "... y"]) -> Float[Array, "... classes"]:
    """The drive on the classes."""
    return model.classifier(gating.o(model.gate, x, y))


def loss(
    key: Key,
    model: Hybrid,
    batch: Sequence[ArrayLike],
    *,
    generative: Scalar = 1.0,
    discriminative: Scalar = 1.0,
    noise: Noise = clean,
) -> tuple[Array, Metrics]:
    """On `(x, y, label)`, a weighted sum of `gae.loss` and the label's cross-entropy. `noise` acts in both.

    The paper has the absolute error of the softmax in place of the cross-entropy.
    """
    (x, y, label), (key, x_key, y_key) = batch, jax.random.split(key, 3)
    check_batch({"x": x, "y": y, "label": label}, (1, 1, 0))
    x, y = jnp.asarray(x), jnp.asarray(y)
    rebuilding = gae.loss(key, model.gate, (x, y), x_noise=noise, y_noise=noise)
    classifying, metrics = label_loss(logits(model, noise(x_key, x), noise(y_key, y)), label)
    return generative * rebuilding + discriminative * classifying, {"reconstruction": rebuilding, **metrics}
