"""The gated RBM's recipe. Its data, figures and predictions are those of the gated autoencoder."""

import jax

from gated_jax import gating, training
from gated_jax._types import Key, Tree
from gated_jax.energy import contrastive
from gated_jax.gating import X, Y
from gated_jax.recipes import gae
from gated_jax.recipes.gae import datasets, evaluate, pictures, predict, read, read_inputs
from gated_jax.recipes.recipe import Arrays, Json, Plan, adamw
from gated_jax.recipes.settings import GatedRbm
from gated_jax.relational import grbm

__all__ = ["datasets", "evaluate", "pictures", "predict", "read", "read_inputs"]

SELECT_BY = "train_relative_error"


def prepare(settings: GatedRbm, train: Arrays) -> tuple[GatedRbm, Json]:
    return gae.sized(settings, train)


def plan(settings: GatedRbm, facts: Json, train: Arrays, test: Arrays) -> Plan:
    pairs = gae.standardised(facts, train)

    def init(key: Key) -> grbm.GatedRBM:
        assert settings.mappings
        sizes = pairs[X].shape[1], pairs[Y].shape[1], settings.mappings
        return grbm.gated_rbm(gating.factored(key, sizes, factors=settings.factors))

    def both_ways(key: Key, gate: grbm.GatedRBM, batch: Tree) -> jax.Array:
        """Of y given x and of x given y, so that either can be predicted."""
        forwards, backwards = (
            contrastive.loss(
                each,
                grbm.view(gate, {given: batch[given]}, visible=other),
                batch[other],
                sweeps=settings.sweeps,
                mean_field=True,
            )
            for each, (given, other) in zip(jax.random.split(key), ((X, Y), (Y, X)), strict=True)
        )
        return forwards + backwards

    learner = training.gradient(both_ways, adamw(settings.learning_rate, 3000, settings.weight_decay))
    return Plan(init, learner, pairs, settings.batch_size, gae.watcher(facts, train=train, test=test))
