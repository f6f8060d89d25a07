"""The factored four-way conditional RBM (Mocanu et al. 2015): a gate over the past, a frame, h and a label.

Given the label it is an RBM over the frame, which predicts. Given the frame it is an RBM over the label, which
classifies. The past is one vector here; append a constant to it, so that not every term is a product with it.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float, Integer, Shaped

from gated_jax import gating
from gated_jax._checks import check_batch
from gated_jax._precision import DType, builder, float_type
from gated_jax._types import Key
from gated_jax.energy import bipartite, contrastive
from gated_jax.gating import Gate
from gated_jax.relational.grbm import view
from gated_jax.units import Bernoulli, Gaussian, Softmax, one_hot

__all__ = ["init", "logits", "loss", "predict"]

PAST, FRAME, HIDDEN, LABEL = range(4)


@builder
def init(key: Key, sizes: tuple[int, int, int, int], *, factors: int, dtype: DType = None) -> Gate:
    """A model with `sizes` features of the past and of a frame, hidden units and classes."""
    units = Gaussian(), Gaussian(), Bernoulli(), Softmax()
    return gating.with_label_layer(gating.factored(key, sizes, factors=factors, units=units), LABEL)


def loss(key: Key, gate: Gate, batch: Sequence[ArrayLike], *, sweeps: int = 1) -> Array:
    """Contrastive divergence in both views, on `(past, frame, label)` with integer labels.

    Each chain starts from zeros, and one update follows both. Parts that differ in their leading axes raise
    `ValueError`, and a label out of range `InputError`.
    """
    check_batch({"past": batch[0], "frame": batch[1], "label": batch[2]}, (1, 1, 0))
    states = {PAST: batch[0], FRAME: batch[1], LABEL: one_hot(batch[2], gate.sizes[LABEL])}
    contrasts = []
    for visible, each in zip((FRAME, LABEL), jax.random.split(key), strict=True):
        machine = view(gate, {layer: states[layer] for layer in states.keys() - {visible}}, visible=visible)
        v = gate.checked(visible, states[visible])
        contrasts.append(
            contrastive.loss(each, machine, v, sweeps=sweeps, mean_field=visible == FRAME, start=jnp.zeros_like(v))
        )
    return contrasts[0] + contrasts[1]


@jax.jit
def logits(
    gate: Gate, past: Shaped[ArrayLike, "... past"], frame: Shaped[ArrayLike, "... frame"]
) -> Float[Array, "... classes"]:
    """`log p(label | past, frame)` up to a constant: minus the exact free energy of each label."""
    machine = view(gate, {PAST: jnp.expand_dims(past, -2), FRAME: jnp.expand_dims(frame, -2)}, visible=LABEL)
    return -bipartite.free_energy(machine, jnp.eye(gate.sizes[LABEL], dtype=float_type(gate)))


def predict(
    gate: Gate, past: Shaped[ArrayLike, "... past"], label: Integer[ArrayLike, "..."], *, sweeps: int = 1
) -> Float[Array, "... frame"]:
    """The frame, by mean-field sweeps from zeros. Use the sweeps of training.

    A label out of range raises `InputError`, or under `jit` gives NaN.
    """
    machine = view(gate, {PAST: past, LABEL: one_hot(label, gate.sizes[LABEL])})
    blank = jnp.zeros((*machine.batch_shape, gate.sizes[FRAME]), float_type(machine))
    return jax.lax.fori_loop(0, sweeps, lambda _, v: bipartite.reconstruct(machine, v), blank)
