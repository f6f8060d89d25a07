"""The deep belief network's recipe.

Up-down generates better and back-propagation classifies better, so the greedy stack is tuned both ways. The model is a
dict of the two networks, `generator` and `classifier`.
"""

import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gated_jax import noise, training
from gated_jax._types import Key, Metrics, Tree
from gated_jax.data import read_arrays, read_matrix, small_digits
from gated_jax.data.scaling import as_rows
from gated_jax.energy import contrastive, dbn
from gated_jax.errors import InputError
from gated_jax.recipes import outputs
from gated_jax.recipes.recipe import (
    Arrays,
    Json,
    Phase,
    Plan,
    Trained,
    given_matrix,
    given_or_builtin,
    hold_out_rows,
    open_ended_decay,
    with_defaults,
)
from gated_jax.recipes.settings import Dbn

SELECT_BY = "train_error"


_MOST_CLASSES = 1000


def datasets(settings: Dbn) -> tuple[Arrays, Arrays]:
    return given_or_builtin(settings, builtin, read, hold_out_rows)


def builtin() -> tuple[Arrays, Arrays]:
    """8 x 8 digits."""
    return hold_out_rows(dict(zip(("x", "label"), small_digits(), strict=True)))


def read(path: Path) -> Arrays:
    data = read_arrays(path, ("x", "label"), labels=("label",))
    if data["label"][0].size != 1:
        raise InputError(f"{path}: label must have one class a row, not shape {data['label'].shape}")
    label = data["label"].ravel()
    return data | {"label": label.astype(str) if label.dtype.kind == "S" else label}


def prepare(settings: Dbn, train: Arrays) -> tuple[Dbn, Json]:
    x, classes = train["x"], np.unique(train["label"])
    if not 2 <= len(classes) <= _MOST_CLASSES:
        raise InputError(f"label must hold from 2 to {_MOST_CLASSES} classes, not {len(classes)}")
    width = int(np.clip(3 * x[0].size, 50, 500))
    # Each column's range becomes 0 to 1, the range of a Bernoulli unit's mean.
    low, high = x.min(0).astype(float), x.max(0).astype(float)
    facts = {"low": low.tolist(), "range": (high - low).tolist(), "classes": classes.tolist()}
    return with_defaults(settings, layers=(width, width, 4 * width), learning_rate=min(1.5 / width, 0.01)), facts


def plan(settings: Dbn, facts: Json, train: Arrays, test: Arrays) -> Plan:
    assert settings.layers and settings.learning_rate
    x, label = _scaled(facts, train["x"]), _indices(facts, train["label"])
    stride = -(-len(x) // 1000)
    watched = {
        "train_error": (x[::stride], label[::stride]),
        "test_error": (_scaled(facts, test["x"])[:1000], _indices(facts, test["label"])[:1000]),
    }

    def optimizer(rate: float) -> optax.GradientTransformation:
        return optax.adamw(open_ended_decay(rate, halved_at=1500), weight_decay=0.05)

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

    def watch(networks: dict[str, dbn.DBN]) -> Json:
        return {name: _error(networks["classifier"], *rows) for name, rows in watched.items()}

    return Plan(init, learner, (x, label), settings.batch_size, watch, greedy)


def evaluate(trained: Trained, data: Arrays) -> Json:
    rows = _scaled(trained.facts, data["x"]), _indices(trained.facts, data["label"])
    return {
        "test_error": _error(trained.model["classifier"], *rows),
        "test_error_up_down": _error(trained.model["generator"], *rows),
    }


def pictures(trained: Trained, data: Arrays) -> Json:
    from gated_jax import plots

    shape = plots.image_shape(np.shape(trained.facts["low"]))
    figures = {"The first layer's weights.": plots.filters(trained.model["generator"].layers[0].weights, shape)}
    if len(trained.facts["classes"]) <= 20:
        generated = sample(trained, jax.random.key(0), 12 * len(trained.facts["classes"]))
        figures["Independent samples, with a row for each class."] = outputs.picture(generated)
    return figures


def read_inputs(path: Path) -> Arrays:
    return {"x": read_matrix(path)}


def predict(trained: Trained, inputs: dict[str, Any]) -> Arrays:
    x = given_matrix(inputs)
    probabilities = np.asarray(_probabilities(trained.model["classifier"], _scaled(trained.facts, x)))
    classes = np.array(trained.facts["classes"])
    return {"label": classes[probabilities.argmax(1)], "probabilities": probabilities, "classes": classes}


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


def _scaled(facts: Json, x: np.ndarray) -> np.ndarray:
    low, extent = np.array(facts["low"]), np.array(facts["range"])
    rows = (as_rows(x, low.shape, "x") - low.ravel()) / np.where(extent > 0, extent, np.inf).ravel()
    if np.mean((rows < -1) | (rows > 2)) > 0.05:
        raise InputError("x lies far outside the range of the training data: is it in the same units?")
    return np.clip(rows, 0, 1).astype(np.float32)


def _indices(facts: Json, label: np.ndarray) -> np.ndarray:
    """A class that training never saw gets -1, and so counts as an error."""
    index = {name: position for position, name in enumerate(facts["classes"])}
    indices = np.array([index.get(name, -1) for name in label.tolist()], np.int32)
    if (indices < 0).all():
        raise InputError(f"no label is among those of training, such as {facts['classes'][0]!r}")
    return indices


@jax.jit
def _probabilities(network: dbn.DBN, x: jax.Array) -> jax.Array:
    return jax.nn.softmax(jax.lax.map(functools.partial(dbn.label_logits, network), x, batch_size=100))


def _error(network: dbn.DBN, x: np.ndarray, label: np.ndarray) -> float:
    return 100 * float(np.mean(np.asarray(jnp.argmax(_probabilities(network, x), 1)) != label))
