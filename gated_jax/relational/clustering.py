"""Gated clustering, of one modality or several (after Droniou, Ivaldi and Sigaud 2015, as the survey's 5.2 has it).

An autoencoder with a softmax layer picks a cluster, `c = softmax(W x)`. The cluster gates a second autoencoder, whose
few units `h = softplus(Wh ((Wx'x) * (Wc'c)))` say where x lies within it. Modalities have a gate each, and share c and
h.

The rest is ours, since the paper's details were not available. x is rebuilt as its cluster's centre plus the gate's
output. Training starts from given centres, such as those of k-means, and moves each example towards the cluster that
rebuilds it best. Back-propagating through c instead did worse than k-means.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float

from gated_jax import gating
from gated_jax._checks import check_batch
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
    """For each modality: the layer that drives c, the `(clusters, features)` centres, and a gate over x, c and h."""

    sorters: tuple[Linear, ...]
    centres: tuple[Leaf, ...]
    gates: tuple[Gate, ...]


@builder
def init(
    key: Key, centres: Sequence[ArrayLike], *, hidden: int = 4, factors: int = 100, dtype: DType = None
) -> Clustering:
    """A model with `hidden` units in h, from each standardised modality's `(clusters, features)` first centres."""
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
    """The probability of each cluster, from an array for each modality or `None` for a missing one."""
    return jax.nn.softmax(_logits(model, *_given(model, inputs)))


def reconstruct(model: Clustering, *inputs: ArrayLike | None) -> tuple[Array, ...]:
    """Every modality, the missing ones too, from the most probable cluster and the place within it."""
    given = _given(model, inputs)
    logits = _logits(model, *given)
    return _rebuilt(model, jax.nn.one_hot(logits.argmax(-1), logits.shape[-1], dtype=logits.dtype), *given)


def loss(
    key: Key,
    model: Clustering,
    batch: Sequence[ArrayLike],
    *,
    noise: Noise = clean,
    rivals: int = 3,
    compactness: float = 0.0,
) -> tuple[Array, Metrics]:
    """On a tuple of modalities: half the squared errors of both autoencoders, and the cross-entropy of c.

    The `rivals` most probable clusters each reconstruct an example, and share it by how well they do.
    `compactness` adds that share of the error of their centres alone: where h can rebuild most of x, every cluster does
    equally well, and they dissolve. With several modalities, each is hidden from a quarter of the rows, though never
    all of them. Modalities that differ in their leading axes raise `ValueError`.
    """
    (targets, _), (hide_key, *keys) = _given(model, batch), jax.random.split(key, len(batch) + 1)
    check_batch({f"batch[{index}]": x for index, x in enumerate(targets)})
    luck = jax.random.uniform(hide_key, (len(batch), *targets[0].shape[:-1], 1))
    shown = ((luck > 0.25) | (luck == luck.max(0))).astype(float_type(model))
    inputs, shares = [noise(each, x) for each, x in zip(keys, targets, strict=True)], shown / shown.sum(0)
    logits = _logits(model, inputs, shares)
    _, likeliest = jax.lax.top_k(logits, min(rivals, logits.shape[-1]))
    tried = jax.nn.one_hot(jnp.moveaxis(likeliest, -1, 0), logits.shape[-1], dtype=logits.dtype)

    def costs(outputs: Sequence[Array]) -> Array:
        return jnp.stack([Gaussian().loss(output, x) for output, x in zip(outputs, targets, strict=True)]).sum(0)

    rebuilding, apart = costs(_rebuilt(model, tried, inputs, shares)), costs([tried @ c for c in model.centres])
    credit = jax.lax.stop_gradient(jax.nn.softmax(-rebuilding - compactness * apart, 0))
    reconstruction, spread = ((credit * each).sum(0).mean() for each in (rebuilding, apart))
    sorting = Softmax().loss(logits, (credit[..., None] * tried).sum(0)).mean()
    return reconstruction + spread + sorting, {"reconstruction": reconstruction}


def _given(model: Clustering, inputs: Inputs) -> tuple[list[Array], Array]:
    """Each modality, with zeros for a missing one, and its share in the shared layers' drives."""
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


def _rebuilt(model: Clustering, cluster: Array, inputs: Sequence[Array], shares: Array) -> tuple[Array, ...]:
    parts = list(zip(model.gates, (cluster @ centres for centres in model.centres), inputs, shares, strict=True))
    drive = sum(share * gating.drive(gate, x - centre, cluster, None) for gate, centre, x, share in parts)
    h = Softplus().mean(jnp.asarray(drive))
    return tuple(centre + gating.p(gate, cluster, h) for gate, centre, _, _ in parts)
