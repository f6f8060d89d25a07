"""The neural Turing machine's recipe."""

import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from gated_jax import training
from gated_jax.data import read_arrays
from gated_jax.errors import InputError
from gated_jax.memory import ntm
from gated_jax.memory.tasks import TASKS
from gated_jax.recipes.recipe import (
    Arrays,
    Json,
    Plan,
    Trained,
    given_matrix,
    given_or_builtin,
    hold_out_rows,
    open_ended_decay,
    with_defaults,
)
from gated_jax.recipes.settings import Ntm

SELECT_BY = "loss"

_NAMES = ("x", "y", "mask")


def datasets(settings: Ntm) -> tuple[Arrays, Arrays]:
    def builtin() -> tuple[Arrays, Arrays]:
        episodes = jax.jit(TASKS[settings.task or "copy"], static_argnums=1)(jax.random.key(2014), 500)
        return {}, dict(zip(_NAMES, map(np.asarray, episodes), strict=True))

    return given_or_builtin(settings, builtin, read, hold_out_rows)


def read(path: Path) -> Arrays:
    data = read_arrays(path, ("x", "y"), labels=("mask",))
    x, y = data["x"], data["y"]
    mask = data.get("mask", np.ones(x.shape[:2]))
    if not x.ndim == y.ndim == 3 or not x.shape[:2] == y.shape[:2] == mask.shape:
        wanted = "x must be (rows, time, inputs), y (rows, time, outputs) and any mask (rows, time)"
        raise InputError(f"{path}: {wanted}, not {x.shape}, {y.shape} and {mask.shape}")
    if not np.isin(mask, (0, 1)).all() or not mask.any() or not np.isin(y[mask == 1], (0, 1)).all():
        raise InputError(f"{path}: the mask must hold 0 and 1, and y must hold 0 and 1 at the steps that it marks")
    return {"x": x.astype(np.float32), "y": (y == 1).astype(np.float32), "mask": mask == 1}


def prepare(settings: Ntm, train: Arrays) -> tuple[Ntm, Json]:
    if not train:
        task = TASKS[(settings := with_defaults(settings, task="copy")).task]
        steps = jax.eval_shape(functools.partial(task, count=1), jax.random.key(0)).scored.shape[1]
        return with_defaults(settings, slots=max(128, steps)), {"scale": 1.0}
    largest = np.abs(train["x"]).max((0, 1))  # and no centring, since a blank input is zero
    return with_defaults(settings, slots=max(128, train["x"].shape[1])), {
        "scale": np.where(largest > 0, largest, 1).tolist()
    }


def plan(settings: Ntm, facts: Json, train: Arrays, test: Arrays) -> Plan:
    inputs, outputs = ((train or test)[name].shape[-1] for name in "xy")
    form: Json = {"hidden": (settings.hidden,), "slots": settings.slots, "in_order": True, "width": settings.width}
    heads: Json = {"controller": settings.controller, "reads": settings.heads, "writes": settings.heads}
    init = functools.partial(ntm.init, inputs=inputs, outputs=outputs, **form, **heads)
    _episodes(facts, jax.eval_shape(init, jax.random.key(0)), test)  # refused now, not after the work
    rate = open_ended_decay(settings.learning_rate, halved_at=3000)
    learner = training.gradient(ntm.loss, optax.chain(optax.clip_by_global_norm(10.0), optax.adam(rate, b2=0.99)))
    if settings.task:
        return Plan(init, learner, functools.partial(TASKS[settings.task], count=settings.batch_size), None, None)
    rows = train["x"] / np.float32(facts["scale"]), train["y"], train["mask"]
    return Plan(init, learner, rows, settings.batch_size, None)


def evaluate(trained: Trained, data: Arrays) -> Json:
    episodes = _episodes(trained.facts, trained.model, data)
    bits, metrics = jax.device_get(_each_loss(trained.model, episodes))
    error = np.average(metrics["bit_error"], weights=data["mask"].sum(1))
    return {"test_bits_per_sequence": float(bits.mean()), "test_bit_error": float(error)}


def pictures(trained: Trained, data: Arrays) -> Json:
    from gated_jax import plots

    x = _scaled(trained.facts, trained.model, data["x"])[data["mask"].sum(1).argmax()]
    return {"The longest test sequence, step by step.": plots.machine_trace(trained.model, x)}


def read_inputs(path: Path) -> Arrays:
    return read_arrays(path, ("x",))


def predict(trained: Trained, inputs: dict[str, Any]) -> Arrays:
    logits = ntm.run(trained.model, _scaled(trained.facts, trained.model, given_matrix(inputs)))
    return {"y": np.asarray(logits > 0, np.uint8), "probabilities": np.asarray(jax.nn.sigmoid(logits))}


def _scaled(facts: Json, model: ntm.NTM, x: np.ndarray) -> np.ndarray:
    if x.ndim != 3 or x.shape[2] != model.inputs:
        raise InputError(f"x must have shape (rows, time, {model.inputs}), as in training, not {x.shape}")
    return (x / np.array(facts["scale"])).astype(np.float32)


def _episodes(facts: Json, model: ntm.NTM, data: Arrays) -> tuple[np.ndarray, ...]:
    if data["y"].shape[2] != (outputs := model.output.weights.shape[1]):
        raise InputError(f"y must have {outputs} channels, as in training, not {data['y'].shape[2]}")
    return _scaled(facts, model, data["x"]), data["y"], data["mask"]


@jax.jit
def _each_loss(model: ntm.NTM, episodes: tuple[jax.Array, ...]) -> Any:
    def one(episode: tuple[jax.Array, ...]) -> Any:
        return ntm.loss(jax.random.key(0), model, [array[None] for array in episode])

    return jax.lax.map(one, episodes, batch_size=50)
