"""The gated autoencoder's recipe."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gated_jax import gating, noise, training
from gated_jax._types import Key
from gated_jax.data import Scaling, analogy_partners, random_dots, read_arrays, shift_grid, shifted
from gated_jax.data.arrays import checked_arrays
from gated_jax.data.scaling import as_rows
from gated_jax.errors import InputError
from gated_jax.gating import Gate
from gated_jax.recipes.recipe import (
    Arrays,
    Json,
    Plan,
    Trained,
    adamw,
    given_or_builtin,
    hold_out_rows,
    row_count,
    take,
    with_defaults,
)
from gated_jax.recipes.settings import Gae, Settings
from gated_jax.relational import gae, probe_accuracy, relative_error

SELECT_BY = "loss"

_analogy = jax.jit(gae.analogy)


def datasets(settings: Settings) -> tuple[Arrays, Arrays]:
    return given_or_builtin(settings, builtin, read, hold_out_rows)


def builtin() -> tuple[Arrays, Arrays]:
    """13 x 13 random dots under 49 wrap-around shifts."""
    rng = np.random.default_rng(2016)
    train, test = (shifted(rng, random_dots(rng, count), shift_grid(3)) for count in (100_000, 5_000))
    return {"x": train.x, "y": train.y}, {"x": test.x, "y": test.y, "transformation": test.label}


def read(path: Path) -> Arrays:
    return read_arrays(path, ("x", "y"), labels=("transformation",))


def prepare(settings: Gae, train: Arrays) -> tuple[Gae, Json]:
    return sized(with_defaults(settings, factors=32 if settings.core == "tucker" else 400), train)


def sized(settings: Any, train: Arrays) -> tuple[Any, Json]:
    """The defaults and the facts of any model of pairs."""
    scalings = {name: Scaling.fit(train[name]) for name in "xy"}
    for name, scaling in scalings.items():
        if not scaling.spread.any():
            raise InputError(f"{name} is the same in every training row, so there is no relation to learn")
    x_width, y_width = (scaling.mean.size for scaling in scalings.values())
    settings = with_defaults(
        settings,
        mappings=min(max(round(0.6 * y_width), 4), 100),
        learning_rate=min(1 / max(x_width, y_width), 0.005),
        weight_decay=min(200 / row_count(train), 0.5),
    )
    return settings, {name: scaling.to_json() for name, scaling in scalings.items()}


def plan(settings: Gae, facts: Json, train: Arrays, test: Arrays) -> Plan:
    x, y = standardised(facts, train)
    corrupt = _noise(settings)
    drop = noise.dropout(settings.dropout) if settings.dropout else noise.clean
    loss = functools.partial(
        gae.loss, reconstruct=settings.reconstruct, x_noise=corrupt, y_noise=corrupt, factor_noise=drop
    )
    learner = training.gradient(loss, adamw(settings.learning_rate, 3000, settings.weight_decay))
    init = functools.partial(_init, settings, x.shape[1], y.shape[1])
    return Plan(init, learner, (x, y), settings.batch_size, watcher(facts, test=test))


def watcher(facts: Json, **parts: Arrays) -> Callable[[Gate], Json]:
    """The relative error on the first rows of each part of the data."""
    watched = {}
    for name, data in parts.items():
        _check_varies(data)
        unlike_first = (data["y"] != data["y"][0]).reshape(row_count(data), -1).any(1).argmax()  # so that y varies
        rows = take(data, np.union1d(np.arange(min(row_count(data), 1000)), unlike_first))
        watched[f"{name}_relative_error"] = rows, *standardised(facts, rows)
    return lambda gate: {name: _error(facts, _analogy(gate, x, y, x), rows) for name, (rows, x, y) in watched.items()}


def evaluate(trained: Trained, data: Arrays) -> Json:
    _check_varies(data)
    gate, (x, y) = trained.model, standardised(trained.facts, data)
    others = _derangement(len(x))
    figures = {
        "test_relative_error": _error(trained.facts, _analogy(gate, x, y, x), data),
        "test_relative_error_shuffled": _error(trained.facts, _analogy(gate, x[others], y, x[others]), data),
    }
    if "transformation" in data:
        labels = np.unique(data["transformation"], axis=0, return_inverse=True)[1].ravel()
        partners = analogy_partners(labels)
        paired = partners != np.arange(len(x))
        if paired.mean() > 0.5 and len(set(labels[::2])) > 1:  # else they are no classes, and these mean nothing
            analogies = _analogy(gate, x[partners[paired]], y[partners[paired]], x[paired])
            figures["test_analogy_error"] = _error(trained.facts, analogies, take(data, paired))
            figures["test_probe_accuracy"] = probe_accuracy(gating.o(gate, x, y), labels)
    return figures


def pictures(trained: Trained, data: Arrays) -> Json:
    from gated_jax import plots

    gate, shown = trained.model, take(data, slice(8))
    x, y = standardised(trained.facts, shown)
    scalings = [Scaling.from_json(trained.facts[name]) for name in "xy"]
    x_shape, y_shape = (plots.image_shape(scaling.mean.shape) for scaling in scalings)
    rows = {
        "$x$": shown["x"].reshape(-1, *x_shape),
        "$y$": shown["y"].reshape(-1, *y_shape),
        "$q(x, o(x, y))$": scalings[1].invert(_analogy(gate, x, y, x)).reshape(-1, *y_shape),
        "$x'$": np.roll(shown["x"], 1, 0).reshape(-1, *x_shape),
        "$q(x', o(x, y))$": scalings[1].invert(_analogy(gate, x, y, np.roll(x, 1, 0))).reshape(-1, *y_shape),
    }
    strips = plots.image_rows(rows, scale_of={name: "$y$" for name in rows if name.startswith("$q")})
    figures = {"Held-out pairs, y rebuilt, and each pair's relation applied to another x.": strips}
    if isinstance(gate.core, gating.Filtered):
        figures["The filters of some of the stronger factors."] = plots.filter_pairs(gate, x_shape, y_shape=y_shape)
    if x_shape == y_shape and min(x_shape) > 1 and x.shape[1] <= 4096:
        caption = "Held-out pairs, standardised. An arrow points to the pixel of y that a pixel of x drives most."
        figures[caption] = plots.flow_fields(gate, x[:6], y[:6], x_shape)
    return figures


def read_inputs(path: Path) -> Arrays:
    return read_arrays(path, ("x", "y", "h"), at_least=2)


def predict(trained: Trained, inputs: dict[str, Any]) -> Arrays:
    if len(inputs) != 2 or not set(inputs) < set("xyh"):
        raise InputError(f"give exactly two of x, y and h, to predict the third, not {', '.join(inputs)}")
    inputs = checked_arrays({name: np.asarray(array) for name, array in inputs.items()})
    (missing,) = set("xyh") - set(inputs)
    if missing != "h" and trained.settings.get("reconstruct", "both") not in (missing, "both"):
        raise InputError(f"this model was never trained to rebuild {missing}: train it with --reconstruct both")
    scalings = {name: Scaling.from_json(trained.facts[name]) for name in "xy"}
    layers = {name: scalings[name].apply(inputs[name], name) for name in "xy" if name in inputs}
    if "h" in inputs:
        layers["h"] = as_rows(inputs["h"], trained.model.sizes[-1:], "h").astype(np.float32)
    result = np.asarray(gating.infer(trained.model, *map(layers.get, "xyh")))
    return {missing: result if missing == "h" else scalings[missing].invert(result)}


def _init(settings: Gae, x_width: int, y_width: int, key: Key) -> Gate:
    assert settings.factors and settings.mappings
    sizes = x_width, y_width, settings.mappings
    if settings.core == "dense":
        return gating.dense(key, sizes, tied=settings.tied)
    shared = settings.core == "rotational" and x_width == y_width
    return getattr(gating, settings.core)(key, sizes, factors=settings.factors, tied=settings.tied, shared=shared)


def _noise(settings: Gae) -> noise.Noise:
    if not settings.noise_level:
        return noise.clean
    if settings.noise == "salt-and-pepper":
        return noise.salt_and_pepper(settings.noise_level, low=-1.0, high=1.0)
    # Masking keeps each entry's mean, so that clean inputs have the size that the model was trained on.
    return (noise.gaussian if settings.noise == "gaussian" else noise.dropout)(settings.noise_level)


def standardised(facts: Json, data: Arrays) -> tuple[np.ndarray, np.ndarray]:
    x, y = (Scaling.from_json(facts[name]).apply(data[name], name) for name in "xy")
    return x, y


def _error(facts: Json, rows: jax.Array, data: Arrays) -> float:
    return relative_error(Scaling.from_json(facts["y"]).invert(rows).reshape(data["y"].shape), data["y"])


def _check_varies(data: Arrays) -> None:
    if (data["y"] == data["y"][0]).all():
        raise InputError("y is the same in every test row, so an error relative to its variance is undefined")


def _derangement(count: int) -> np.ndarray:
    """A fixed shuffle that leaves no row in place."""
    order = np.random.RandomState(0).permutation(count)
    return np.roll(order, 1)[np.argsort(order)]
