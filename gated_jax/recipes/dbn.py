"""The deep belief network's recipe.

Up-down generates better and back-propagation classifies better, so the greedy stack is tuned both ways. The model is a
dict of the two networks, `generator` and `classifier`.
"""

import functools
from typing import Any

import jax
import numpy as np

from gated_jax import noise, training
from gated_jax._types import Key, Metrics, Tree
from gated_jax.data.scaling import as_rows
from gated_jax.energy import contrastive, dbn
from gated_jax.errors import InputError
from gated_jax.recipes import labels, outputs
from gated_jax.recipes.labels import datasets, read, read_inputs
from gated_jax.recipes.recipe import (
    Arrays,
    Json,
    Phase,
    Plan,
    Trained,
    adamw,
    given_matrix,
    with_defaults,
)
from gated_jax.recipes.settings import Dbn

__all__ = ["datasets", "read", "read_inputs"]

SELECT_BY = "train_error"


def prepare(settings: Dbn, train: Arrays) -> tuple[Dbn, Json]:
    x = train["x"]
    width = int(np.clip(3 * x[0].size, 50, 500))
    # Each column's range becomes 0 to 1, the range of a Bernoulli unit's mean.
    low, high = x.min(0).astype(float), x.max(0).astype(float)
    facts = {"low": low.tolist(), "range": (high - low).tolist(), "classes": labels.classes_of(train["label"])}
    return with_defaults(settings, layers=(width, width, 4 * width), learning_rate=min(1.5 / width, 0.01)), facts


def plan(settings: Dbn, facts: Json, train: Arrays, test: Arrays) -> Plan:
    assert settings.layers and settings.learning_rate
    x, _ = rows = _rows(facts, train)
    optimizer = functools.partial(adamw, halved_at=1500, weight_decay=0.05)
    layer_learner = contrastive.learner(
        optimizer(settings.learning_rate), contrastive.cd(1, mean_field=True), centred=True
    )
    greedy = [
        Phase(f"layer{depth + 1}", dbn.greedy(depth, layer_learner), settings.layer_steps)
        for depth in range(len(settings.layers))
    ]
    tuner = training.gradient(_fine_tuning_loss, optimizer(settings.learning_rate / 10))
    learner = training.Learner(lambda net: tuner.init({"generator": dbn.untied(net), "classifier": net}), tuner.step)
    init = functools.partial(dbn.init, sizes=(x.shape[1], *settings.layers), classes=len(facts["classes"]), data=x)

    watch = labels.watcher(lambda networks, x: _probabilities(networks["classifier"], x), rows, _rows(facts, test))
    return Plan(init, learner, rows, settings.batch_size, watch, greedy)


def evaluate(trained: Trained, data: Arrays) -> Json:
    (x, label), names = _rows(trained.facts, data), {"test_error": "classifier", "test_error_up_down": "generator"}
    return {figure: labels.error(_probabilities(trained.model[name], x), label) for figure, name in names.items()}


def pictures(trained: Trained, data: Arrays) -> Json:
    from gated_jax import plots

    shape = plots.image_shape(np.shape(trained.facts["low"]))
    figures = {"The first layer's weights.": plots.filters(trained.model["generator"].layers[0].weights, shape)}
    if len(trained.facts["classes"]) <= 20:
        generated = sample(trained, jax.random.key(0), 12 * len(trained.facts["classes"]))
        figures["Independent samples, with a row for each class."] = outputs.picture(generated)
    return figures


def predict(trained: Trained, inputs: dict[str, Any]) -> Arrays:
    x = _scaled(trained.facts, given_matrix(inputs))
    return labels.predictions(trained.facts["classes"], _probabilities(trained.model["classifier"], x))


def sample(trained: Trained, key: Key, count: int = 100) -> Arrays:
    """The classes take turns."""
    low, extent, classes = (np.array(trained.facts[name]) for name in ("low", "range", "classes"))
    label = np.arange(count) % len(classes)
    means = np.asarray(dbn.sample(key, trained.model["generator"], count, label=label))
    return {"samples": low + extent * means.reshape(count, *low.shape), "label": classes[label]}


def _fine_tuning_loss(key: Key, networks: dict[str, dbn.DBN], batch: Tree) -> tuple[jax.Array, Metrics]:
    generator_key, classifier_key = jax.random.split(key)
    generating, metrics = dbn.up_down_loss(generator_key, networks["generator"], batch)
    classifying, _ = dbn.discriminative_loss(classifier_key, networks["classifier"], batch, noise=noise.dropout(0.2))
    return generating + classifying, {"wake": metrics["wake"], "cross_entropy": classifying}


def _rows(facts: Json, data: Arrays) -> labels.Rows:
    return _scaled(facts, data["x"]), labels.indices(facts["classes"], data["label"])


def _scaled(facts: Json, x: np.ndarray) -> np.ndarray:
    low, extent = np.array(facts["low"]), np.array(facts["range"])
    rows = (as_rows(x, low.shape, "x") - low.ravel()) / np.where(extent > 0, extent, np.inf).ravel()
    if np.mean((rows < -1) | (rows > 2)) > 0.05:
        raise InputError("x lies far outside the range of the training data: is it in the same units?")
    return np.clip(rows, 0, 1).astype(np.float32)


@jax.jit
def _probabilities(network: dbn.DBN, x: jax.Array) -> jax.Array:
    return jax.nn.softmax(jax.lax.map(functools.partial(dbn.logits, network), x, batch_size=100))
