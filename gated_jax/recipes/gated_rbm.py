"""The gated RBM's recipe. Its data, metrics and predictions are those of the gated autoencoder."""

import jax

from gated_jax import gating, training
from gated_jax._types import Key, Tree
from gated_jax.energy import contrastive
from gated_jax.gating import X, Y
from gated_jax.recipes.gae import Pairs, PairsRecipe
from gated_jax.recipes.recipe import Plan, adamw
from gated_jax.recipes.settings import GatedRbm
from gated_jax.relational import grbm


class GatedRbmRecipe(PairsRecipe):
    settings: GatedRbm

    def plan(self, train: Pairs) -> Plan:
        settings = self.settings

        def init(key: Key) -> grbm.GatedRBM:
            assert settings.mappings
            sizes = self.x.mean.size, self.y.mean.size, settings.mappings
            return grbm.gated_rbm(gating.factored(key, sizes, factors=settings.factors))

        def contrast(key: Key, gate: grbm.GatedRBM, batch: Tree, given: int, other: int) -> jax.Array:
            view = grbm.view(gate, {given: batch[given]}, visible=other)
            return contrastive.loss(key, view, batch[other], sweeps=settings.sweeps, mean_field=True)

        def both_ways(key: Key, gate: grbm.GatedRBM, batch: Tree) -> jax.Array:
            """Of y given x and of x given y, so that either can be predicted."""
            forwards, backwards = jax.random.split(key)
            return contrast(forwards, gate, batch, X, Y) + contrast(backwards, gate, batch, Y, X)

        learner = training.gradient(both_ways, adamw(settings.learning_rate, settings.weight_decay))
        return Plan(init, learner, train, settings.batch_size)
