"""The gated softmax classifier's recipe."""

import functools
from typing import Any

import jax
import numpy as np

from gated_jax import noise, training
from gated_jax.data import Scaling
from gated_jax.gating import Gate, X
from gated_jax.recipes import labels
from gated_jax.recipes.labels import datasets, read, read_inputs
from gated_jax.recipes.recipe import Arrays, Json, Plan, Trained, adamw, given_matrix, row_count, with_defaults
from gated_jax.recipes.settings import GatedSoftmax
from gated_jax.relational import gated_softmax

__all__ = ["datasets", "read", "read_inputs"]

SELECT_BY = "loss"


def prepare(settings: GatedSoftmax, train: Arrays) -> tuple[GatedSoftmax, Json]:
    facts = {"x": Scaling.fit(train["x"]).to_json(), "classes": labels.classes_of(train["label"])}
    return with_defaults(settings, weight_decay=min(500 / row_count(train), 1)), facts


def plan(settings: GatedSoftmax, facts: Json, train: Arrays, test: Arrays) -> Plan:
    rows = _rows(facts, train)
    sizes = rows[0].shape[1], len(facts["classes"]), settings.hidden
    init = functools.partial(gated_softmax.init, sizes=sizes, factors=settings.factors or None)
    loss = functools.partial(gated_softmax.loss, noise=noise.gaussian(settings.noise_level))
    learner = training.gradient(loss, adamw(settings.learning_rate, 1000, settings.weight_decay))
    return Plan(init, learner, rows, settings.batch_size, labels.watcher(_probabilities, rows, _rows(facts, test)))


def evaluate(trained: Trained, data: Arrays) -> Json:
    x, label = _rows(trained.facts, data)
    return {"test_error": labels.error(_probabilities(trained.model, x), label)}


def pictures(trained: Trained, data: Arrays) -> Json:
    from gated_jax import plots

    core = trained.model.core
    weights = core.filters(X) if trained.settings["factors"] else core.weights.reshape(len(core.weights), -1)
    return {"Filters on x.": plots.filters(weights, plots.image_shape(np.shape(trained.facts["x"]["mean"])))}


def predict(trained: Trained, inputs: dict[str, Any]) -> Arrays:
    x = Scaling.from_json(trained.facts["x"]).apply(given_matrix(inputs), "x")
    return labels.predictions(trained.facts["classes"], _probabilities(trained.model, x))


def _rows(facts: Json, data: Arrays) -> labels.Rows:
    return Scaling.from_json(facts["x"]).apply(data["x"], "x"), labels.indices(facts["classes"], data["label"])


@jax.jit
def _probabilities(gate: Gate, x: Any) -> jax.Array:
    return jax.nn.softmax(jax.lax.map(functools.partial(gated_softmax.logits, gate), x, batch_size=500))
