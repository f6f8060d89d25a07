"""Gated clustering, of one modality or several, after Droniou et al. (2015) as Sigaud et al. (2016) describe it.

An autoencoder with a softmax layer picks a cluster, `c = softmax(W x)`. The cluster gates a second autoencoder, whose
few units `h = softplus(Wh ((Wx'x) * (Wc'c)))` say where x lies within it. Modalities have a gate each, and share c and
h. That much is in section 5.2 of Sigaud et al.

The rest is ours, since the paper's details were not available. x is reconstructed as its cluster's centre plus the
gate's output. Training starts from given centres, such as those of k-means, and moves each example towards the cluster
that reconstructs it best. Back-propagating through c instead did worse than k-means.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float

from gated_jax import gating
from gated_jax._checks import check_batch, check_counts
from gated_jax._precision import DType, builder, float_type
from gated_jax._types import Key, Leaf, Metrics, Node
from gated_jax.gating import Gate, X, Y
from gated_jax.layers import Linear
from gated_jax.noise import Noise, clean
from gated_jax.units import Gaussian, Softmax, Softplus

__all__ = ["Clustering", "init", "loss", "memberships", "reconstruct"]

_SHARPNESS = 0.5

Inputs = Sequence[ArrayLike | None]


class Clustering(Node):
    """The parameters of gated clustering, after Droniou et al. (2015). Build them with `clustering.init`.

    Attributes:
        sorters: For each modality, the affine layer that gives the logits of the clusters c.
        centres: For each modality, the clusters' centres, `(clusters, features)`.
        gates: For each modality, a gate over x less its centre, c, and the coordinates h within the cluster.
    """

    sorters: tuple[Linear, ...]
    centres: tuple[Leaf, ...]
    gates: tuple[Gate, ...]


@builder
def init(
    key: Key, centres: Sequence[ArrayLike], *, hidden: int = 4, factors: int = 100, dtype: DType = None
) -> Clustering:
    """Builds a gated clustering model that at first assigns each example to the nearest of the given centres.

    After Droniou et al. (2015).

    Args:
        key: For the initial weights.
        centres: For each standardised modality, its initial `(clusters, features)` centres, such as those of k-means.
        hidden: The number of units in h, which say where an example lies within its cluster.
        factors: The number of factors in each modality's gate.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        The model, for `clustering.loss`, `memberships` and `reconstruct`.
    """
    firsts, sorters, gates = tuple(jnp.asarray(each, float) for each in centres), [], []
    for each, first in zip(jax.random.split(key, len(firsts)), firsts, strict=True):
        clusters, width = first.shape
        sorters.append(Linear(first.T * _SHARPNESS, -jnp.square(first).sum(1) / 2 * _SHARPNESS))  # the nearest wins
        gate = gating.factored(
            each, (width, clusters, hidden), factors=factors, units=(Gaussian(), Softmax(), Softplus())
        )
        gates.append(gating.with_label_layer(gate, Y))
    return Clustering(tuple(sorters), firsts, tuple(gates))


def memberships(model: Clustering, *inputs: ArrayLike | None) -> Float[Array, "... clusters"]:
    """Computes the probability of each cluster: `c = softmax(W x + b)`, with the logits averaged over modalities.

    Args:
        model: From `clustering.init`.
        *inputs: For each modality in order, `(..., features)`, or `None` if it is missing. At least one must be given.

    Returns:
        Probabilities that sum to 1 over the last axis.
    """
    return jax.nn.softmax(_logits(model, *_given(model, inputs)))


def reconstruct(model: Clustering, *inputs: ArrayLike | None) -> tuple[Array, ...]:
    """Reconstructs every modality, the missing ones too, from the most probable cluster and the position within it.

    `x = centre_c + Wx ((Wc'c) * (Wh'h)) + b_x`, where the cluster c is one-hot and h is inferred from the modalities
    given.

    Args:
        model: From `clustering.init`.
        *inputs: For each modality in order, `(..., features)`, or `None` if it is missing. At least one must be given.

    Returns:
        A `(..., features)` array for each modality.
    """
    given = _given(model, inputs)
    logits = _logits(model, *given)
    return _reconstructed(model, jax.nn.one_hot(logits.argmax(-1), logits.shape[-1], dtype=logits.dtype), *given)


def loss(
    key: Key,
    model: Clustering,
    batch: Sequence[ArrayLike],
    *,
    noise: Noise = clean,
    rivals: int = 3,
    compactness: float = 0.0,
) -> tuple[Array, Metrics]:
    """Computes the loss of gated clustering: half the squared errors of both autoencoders, plus the cross-entropy of c.

    The most probable clusters each reconstruct an example, and share it by how well they do. With `e_k` for half the
    squared error of cluster k's reconstruction, and `d_k` for that of its centre alone, the responsibilities are
    `r = softmax(-e - compactness d)`, and the loss is `sum_k r_k (e_k + d_k - log c_k)`. No gradient passes through
    `r`.

    With several modalities, each is hidden from about a quarter of the rows, though never all of them from one row.

    Args:
        key: For the noise, and for hiding modalities.
        model: From `clustering.init`.
        batch: A `(rows, features)` array for each modality.
        noise: Corrupts each modality's input. The targets stay clean.
        rivals: How many of the most probable clusters compete for an example.
        compactness: The weight of the centres' own error in the responsibilities. Without it, where h can reconstruct
            most of x, every cluster does equally well, and they dissolve.

    Returns:
        The mean loss, and the metrics `{"reconstruction": mean of sum_k r_k e_k}`.

    Raises:
        ValueError: If the modalities differ in their leading axes.
    """
    check_counts(rivals=rivals)
    (targets, _), (hide_key, *keys) = _given(model, batch), jax.random.split(key, len(batch) + 1)
    check_batch({f"batch[{index}]": x for index, x in enumerate(targets)})
    draws = jax.random.uniform(hide_key, (len(batch), *targets[0].shape[:-1], 1))
    shown = ((draws > 0.25) | (draws == draws.max(0))).astype(float_type(model))
    inputs, shares = [noise(each, x) for each, x in zip(keys, targets, strict=True)], shown / shown.sum(0)
    logits = _logits(model, inputs, shares)
    _, likeliest = jax.lax.top_k(logits, min(rivals, logits.shape[-1]))
    candidates = jax.nn.one_hot(jnp.moveaxis(likeliest, -1, 0), logits.shape[-1], dtype=logits.dtype)

    def costs(outputs: Sequence[Array]) -> Array:
        return jnp.stack([Gaussian().loss(output, x) for output, x in zip(outputs, targets, strict=True)]).sum(0)

    errors = costs(_reconstructed(model, candidates, inputs, shares))
    centre_errors = costs([candidates @ centres for centres in model.centres])
    responsibilities = jax.lax.stop_gradient(jax.nn.softmax(-errors - compactness * centre_errors, 0))
    reconstruction, distortion = ((responsibilities * each).sum(0).mean() for each in (errors, centre_errors))
    cross_entropy = Softmax().loss(logits, (responsibilities[..., None] * candidates).sum(0)).mean()
    return reconstruction + distortion + cross_entropy, {"reconstruction": reconstruction}


def _given(model: Clustering, inputs: Inputs) -> tuple[list[Array], Array]:
    """Each modality, with zeros for a missing one, and its share in the shared layers' pre-activations."""
    present = [x is not None for x in inputs]
    if len(inputs) != len(model.gates) or not any(present):
        raise ValueError(f"give the {len(model.gates)} modalities in order, of which at least one is not None")
    arrays = [
        gate.checked(X, jnp.zeros(gate.sizes[X], float_type(model)) if x is None else x)
        for gate, x in zip(model.gates, inputs, strict=True)
    ]
    return arrays, jnp.array(present, float_type(model)) / sum(present)


def _logits(model: Clustering, inputs: Sequence[Array], shares: Array) -> Array:
    return jnp.asarray(sum(share * sorter(x) for sorter, x, share in zip(model.sorters, inputs, shares, strict=True)))


def _reconstructed(model: Clustering, cluster: Array, inputs: Sequence[Array], shares: Array) -> tuple[Array, ...]:
    parts = list(zip(model.gates, (cluster @ centres for centres in model.centres), inputs, shares, strict=True))
    pre_activation = sum(share * gating.drive(gate, x - centre, cluster, None) for gate, centre, x, share in parts)
    h = Softplus().mean(jnp.asarray(pre_activation))
    return tuple(centre + gating.p(gate, cluster, h) for gate, centre, _, _ in parts)
