"""Likelihoods take float32 products on any device. A CPU always does, so the program for a TPU is read."""

import re

import jax
import numpy as np
import pytest

from gated_jax import gating, recurrent
from gated_jax.energy import boltzmann, likelihood, rbm
from gated_jax.recurrent import text
from gated_jax.relational import four_way, gae, gated_softmax, grbm
from tests.families import BITS, FAMILIES, FRAMES, TEXT, H, X, Y
from tests.helpers import KEY, normal

IMAGES = normal(0, 2, 4, 4, 1)
BUILDERS = {kind: family.init for kind, family in FAMILIES.items()} | {
    "pooled": lambda: grbm.pooled_rbm(gating.convolutional(KEY, (1, 1, 2), factors=3, window=(3, 3)))
}
PRECISE = {
    "free_energy": ("cd", lambda model: rbm.free_energy(model, X)),
    "exact_log_z": ("cd", likelihood.exact_log_z),
    "pseudo_log_likelihood": ("cd", lambda model: likelihood.pseudo_log_likelihood(model, BITS)),
    "boltzmann.kl": ("boltzmann", lambda model: boltzmann.kl(model, BITS)),
    "gating.energy": ("gae", lambda gate: gating.energy(gate, X, Y, H)),
    "gae.score": ("supervised", lambda gate: gae.score(gate, X, Y)),
    "gated_softmax.logits": ("gated softmax", lambda gate: gated_softmax.logits(gate, X)),
    "four_way.logits": ("four-way", lambda gate: four_way.logits(gate, X, Y)),
    "GatedRBM.given": ("gae", lambda gate: grbm.gated_rbm(gate).given(X)),
    "PooledRBM.given": ("pooled", lambda model: rbm.free_energy(model.given(IMAGES), IMAGES.reshape(2, -1))),
    "CRBM.given": ("crbm", lambda model: model.given(FRAMES)),
    "FCRBM.given": ("fcrbm", lambda model: model.given(FRAMES, H)),
}


def highest(function, tree, default):
    """For each product in the lowered program, whether it asks for full precision."""
    leaves, form = jax.tree.flatten(tree)  # an export would need every class registered
    flat = jax.jit(lambda leaves: jax.tree.leaves(function(form.unflatten(leaves))))
    with jax.default_matmul_precision(default):
        program = jax.export.export(flat, platforms=["tpu"])(leaves).mlir_module()
    return {"HIGHEST" in line for line in re.findall(r"stablehlo\.(?:dot_general|convolution).*", program)}


@pytest.mark.parametrize("name", PRECISE)
def test_every_product_of_a_likelihood_is_precise(name):
    kind, function = PRECISE[name]
    model = jax.eval_shape(BUILDERS[kind])
    assert highest(function, model, None) == highest(function, model, "bfloat16") == {True}


@pytest.mark.parametrize("default", [None, "bfloat16"])
def test_every_product_of_a_texts_bits_is_precise(default, monkeypatch):
    """`bits` runs on the host, so its compiled part is caught on the way."""
    found, compiled = set(), text._nats

    def lowered(*arguments):
        found.update(highest(lambda each: compiled(*each), arguments, default))
        return np.float32(0)

    monkeypatch.setattr(text, "_nats", lowered)
    recurrent.bits(FAMILIES["mrnn"].shapes(), TEXT[0])
    assert found == {True}


@pytest.mark.parametrize("kind", ["cd", "pcd", "fcrbm", "gated softmax"])
def test_training_keeps_its_own_precision(kind):
    _, learner, batch = family = FAMILIES[kind]
    state = jax.eval_shape(learner.init, family.shapes())
    assert highest(lambda state: learner.step(KEY, state, batch), state, "bfloat16") == {False}
