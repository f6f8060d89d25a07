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
    """A gated autoencoder with a softmax classifier on its mapping units, from Dehghan et al. (2014).

    Attributes:
        gate: Encodes the relation between x and y in the mapping units h.
        classifier: The affine layer from h to the classes' logits.
    """

    gate: Gate
    classifier: Linear


@builder
def init(key: Key, gate: Gate, *, classes: int = 2, dtype: DType = None) -> Hybrid:
    """Adds to a gate an untrained softmax classifier of the relation between x and y, as in Dehghan et al. (2014).

    Args:
        key: For the classifier's initial weights.
        gate: Any gate of three layers, trained or not.
        classes: The number of kinds of relation.
        dtype: The type of all the parameters. By default the gate keeps its own, and the classifier has JAX's default
            float.

    Returns:
        The model, for `hybrid.loss` and `hybrid.logits`.
    """
    return Hybrid(gate, linear(key, gate.sizes[H], classes))


def logits(model: Hybrid, x: Shaped[ArrayLike, "... x"], y: Shaped[ArrayLike, "... y"]) -> Float[Array, "... classes"]:
    """Classifies the relation between x and y from the mapping units: `classifier(o(x, y))`.

    Args:
        model: From `hybrid.init`.
        x: The first of each pair.
        y: The second of each pair.

    Returns:
        The logits, whose softmax gives the classes' probabilities.
    """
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
    """Computes a weighted sum of a gated autoencoder's reconstruction loss and its classifier's cross-entropy.

    `generative * gae.loss(x, y) + discriminative * cross_entropy(label)`. Dehghan et al. (2014) have the absolute error
    of the softmax in place of the cross-entropy.

    Args:
        key: For the noise.
        model: From `hybrid.init`.
        batch: `(x, y, label)`, with an integer label for each pair.
        generative: The weight of reconstructing both x and y.
        discriminative: The weight of classifying.
        noise: Corrupts x and y in both terms, with independent draws.

    Returns:
        The mean loss, and the metrics `"reconstruction"` (unweighted) and `"error"` (the percentage misclassified).
    """
    (x, y, label), (key, x_key, y_key) = batch, jax.random.split(key, 3)
    check_batch({"x": x, "y": y, "label": label}, (1, 1, 0))
    x, y = jnp.asarray(x), jnp.asarray(y)
    reconstruction = gae.loss(key, model.gate, (x, y), x_noise=noise, y_noise=noise)
    cross_entropy, metrics = label_loss(logits(model, noise(x_key, x), noise(y_key, y)), label)
    return generative * reconstruction + discriminative * cross_entropy, {"reconstruction": reconstruction, **metrics}
