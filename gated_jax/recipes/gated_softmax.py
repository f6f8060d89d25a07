"""The gated softmax classifier's recipe."""

import functools
from typing import Any

import jax
import numpy as np

from gated_jax import noise, training
from gated_jax._kernels import normal
from gated_jax._types import Json, Key, Self
from gated_jax.data import Coding
from gated_jax.data.coding import without_gaps
from gated_jax.data.rows import Arrays, row_count
from gated_jax.data.schema import Schema
from gated_jax.gating import Gate, H, X
from gated_jax.recipes.classifier import ClassifierRecipe, Labelled, classes_of
from gated_jax.recipes.recipe import Plan, adamw
from gated_jax.recipes.settings import GatedSoftmax
from gated_jax.recipes.tabular import for_rows
from gated_jax.relational import gated_softmax


class GatedSoftmaxRecipe(ClassifierRecipe):
    settings: GatedSoftmax

    revision = 2

    @classmethod
    def prepare(cls, settings: GatedSoftmax, data: Arrays, schema: Schema | None = None) -> Self:
        settings = settings.with_defaults(weight_decay=min(500 / row_count(data), 1))
        coding = for_rows(Coding.fit(without_gaps(data["x"])), data["x"], schema)
        return cls(settings, coding, classes_of(data["label"]), schema=schema).with_logistic(data)

    def plan(self, train: Labelled) -> Plan:
        settings = self.settings
        sizes = train[0].shape[1], len(self.classes), settings.hidden

        @jax.jit
        def init(key: Key) -> Gate:
            """With no hidden biases a unit's bend is an even function of x, and the gate stays nearly linear."""
            key, bias_key = jax.random.split(key)
            gate = gated_softmax.init(key, sizes, factors=settings.factors or None)
            return gate.replace(biases=(*gate.biases[:H], normal(bias_key, (settings.hidden,)) - 2))

        loss = functools.partial(gated_softmax.loss, noise=noise.gaussian(settings.noise_level))
        learner = training.gradient(loss, adamw(settings.learning_rate, settings.weight_decay, mask=training.matrices))
        return Plan(init, learner, train, settings.batch_size)

    def probabilities(self, model: Gate, x: np.ndarray) -> np.ndarray:
        return np.asarray(_probabilities(model, x))

    def plots(self, model: Any, data: Arrays) -> Json:
        from gated_jax import plots

        core = model.core
        weights = core.filters(X) if self.settings.factors else core.weights.reshape(len(core.weights), -1)
        return {"Filters on x.": plots.filters(weights, plots.image_shape(self.x.mean.shape))}


@jax.jit
def _probabilities(gate: Gate, x: Any) -> jax.Array:
    return jax.nn.softmax(jax.lax.map(functools.partial(gated_softmax.logits, gate), x, batch_size=500))
