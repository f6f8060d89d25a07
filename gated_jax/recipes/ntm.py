"""The neural Turing machine's recipe."""

import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gated_jax import noise, training
from gated_jax._types import Json, Key, Self
from gated_jax.data import read_arrays
from gated_jax.data.rows import Arrays, given_matrix
from gated_jax.errors import InputError
from gated_jax.memory import ntm
from gated_jax.memory.tasks import TASKS
from gated_jax.recipes.recipe import Plan, Recipe, adamw
from gated_jax.recipes.settings import Ntm

Episodes = tuple[np.ndarray, np.ndarray, np.ndarray]


class NtmRecipe(Recipe):
    """Inputs are divided by `scale`, with no centring, since a blank input is zero. A task has no training rows."""

    settings: Ntm
    scale: np.ndarray
    channels: tuple[int, int]

    metric, baseline_name = "test_bits_per_sequence", "each output's frequency"
    revision = 2

    @classmethod
    def read(cls, path: Path) -> Arrays:
        data = read_arrays(path, ("x", "y"), labels=("mask",))
        x, y = data["x"], data["y"]
        mask = data.get("mask", np.ones(x.shape[:2]))
        if not x.ndim == y.ndim == 3 or not x.shape[:2] == y.shape[:2] == mask.shape:
            wanted = "x must be (rows, time, inputs), y (rows, time, outputs) and any mask (rows, time)"
            raise InputError(f"{path}: {wanted}, not {x.shape}, {y.shape} and {mask.shape}")
        if not np.isin(mask, (0, 1)).all() or not mask.any() or not np.isin(y[mask == 1], (0, 1)).all():
            raise InputError(f"{path}: the mask must hold 0 and 1, and y must hold 0 and 1 at the steps that it marks")
        return {"x": x.astype(np.float32), "y": (y == 1).astype(np.float32), "mask": mask == 1}

    @classmethod
    def read_inputs(cls, path: Path) -> Arrays:
        return read_arrays(path, ("x",))

    @classmethod
    def builtin(cls, settings: Ntm) -> tuple[Arrays, Arrays]:
        return {}, _drawn(settings, 2014, 500)

    def split_validation(self, data: Arrays) -> tuple[Arrays, Arrays]:
        return super().split_validation(data) if data else ({}, _drawn(self.settings, 2015, 100))

    @classmethod
    def prepare(cls, settings: Ntm, data: Arrays) -> Self:
        settings = settings if data else settings.with_defaults(task="copy")
        x, y = ((data or _drawn(settings, 2015, 100))[name] for name in "xy")
        largest = np.abs(x).max((0, 1)) if data else np.ones(())
        settings = settings.with_defaults(slots=max(128, x.shape[1]), batch_size=16 if data else 4)
        return cls(settings, np.where(largest > 0, largest, 1), (x.shape[2], y.shape[2]))

    def encode(self, data: Arrays) -> Episodes:
        data = data or _drawn(self.settings, 2016, 100)  # for the baseline alone
        if data["y"].shape[2] != self.channels[1]:
            raise InputError(f"y must have {self.channels[1]} channels, as in training, not {data['y'].shape[2]}")
        return self._scaled(data["x"]), data["y"], data["mask"]

    def plan(self, train: Episodes) -> Plan:
        settings, (inputs, outputs) = self.settings, self.channels
        form: Json = {"hidden": (settings.hidden,), "slots": settings.slots, "in_order": True, "width": settings.width}
        heads: Json = {"controller": settings.controller, "reads": settings.heads, "writes": settings.heads}
        init = functools.partial(ntm.init, inputs=inputs, outputs=outputs, **form, **heads)
        optimizer = optax.chain(optax.clip_by_global_norm(10.0), adamw(settings.learning_rate, 0.0, b2=0.99))
        if settings.task:
            episodes = functools.partial(TASKS[settings.task], count=settings.batch_size)
            return Plan(init, training.gradient(ntm.loss, optimizer), episodes, None)
        corrupt = noise.gaussian(jnp.asarray(settings.noise_level * train[0].std((0, 1))))

        def loss(key: Key, model: ntm.NTM, batch: Any) -> Any:
            return ntm.loss(key, model, (corrupt(key, batch[0]), *batch[1:]))

        return Plan(init, training.gradient(loss, optimizer), train, settings.batch_size)

    def score(self, model: ntm.NTM, rows: Episodes) -> float:
        return float(_each_loss(model, rows)[0].mean())

    def baseline(self, train: Episodes, test: Episodes) -> float:
        seen, y = (each[1][each[2] > 0] for each in (train, test))
        chance = (seen.sum(0) + 1) / (len(seen) + 2)
        return float(-np.log2(np.where(y > 0.5, chance, 1 - chance)).sum() / len(test[1]))

    def evaluate(self, model: ntm.NTM, data: Arrays) -> Json:
        bits, metrics = jax.device_get(_each_loss(model, self.encode(data)))
        error = np.average(metrics["bit_error"], weights=data["mask"].sum(1))
        return {"test_bits_per_sequence": float(bits.mean()), "test_bit_error": float(error)}

    def plots(self, model: ntm.NTM, data: Arrays) -> Json:
        from gated_jax import plots

        x = self._scaled(data["x"])[data["mask"].sum(1).argmax()]
        return {"The longest test sequence, step by step.": plots.machine_trace(model, x)}

    def predict(self, model: ntm.NTM, inputs: dict[str, Any]) -> Arrays:
        logits = ntm.run(model, self._scaled(given_matrix(inputs)))
        return {"y": np.asarray(logits > 0, np.uint8), "probabilities": np.asarray(jax.nn.sigmoid(logits))}

    def _scaled(self, x: np.ndarray) -> np.ndarray:
        if x.ndim != 3 or x.shape[2] != self.channels[0]:
            raise InputError(f"x must have shape (rows, time, {self.channels[0]}), as in training, not {x.shape}")
        return (x / self.scale).astype(np.float32)


def _drawn(settings: Ntm, seed: int, count: int) -> Arrays:
    episodes = jax.jit(TASKS[settings.task or "copy"], static_argnums=1)(jax.random.key(seed), count)
    return dict(zip(("x", "y", "mask"), map(np.asarray, episodes), strict=True))


@jax.jit
def _each_loss(model: ntm.NTM, episodes: tuple[jax.Array, ...]) -> Any:
    def one(episode: tuple[jax.Array, ...]) -> Any:
        return ntm.loss(jax.random.key(0), model, [array[None] for array in episode])

    return jax.lax.map(one, episodes, batch_size=50)
