"""The gated autoencoder's recipe."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gated_jax import gating, noise, training
from gated_jax._types import Json, Key, Self
from gated_jax.data import Coding, analogy_partners, random_dots, read_arrays, shift_grid, shifted
from gated_jax.data.arrays import checked_arrays
from gated_jax.data.rows import Arrays, row_count, shuffle, subsample, take
from gated_jax.data.scaling import as_rows
from gated_jax.errors import InputError
from gated_jax.gating import Gate
from gated_jax.recipes.recipe import Plan, adamw
from gated_jax.recipes.settings import Gae
from gated_jax.recipes.skips import SHARE, SkipRecipe, affine, encoded_parts, nearest_share
from gated_jax.relational import gae, probe_accuracy, relative_error

Pairs = tuple[np.ndarray, np.ndarray]

_MOST_LINEAR_WEIGHTS = 100_000

_analogy = jax.jit(gae.analogy)


class PairsRecipe(SkipRecipe):
    """What the models of pairs share. Errors are those of standardised columns, so no column's units decide them.

    `ridge` is a regression from x to y, with its biases in the last row, if that explains a tenth of y.
    """

    x: Coding
    y: Coding
    ridge: np.ndarray | None = None

    metric, baseline_name = "test_relative_error", "ridge regression from x to y"

    @classmethod
    def read(cls, path: Path) -> Arrays:
        return read_arrays(path, ("x", "y"), labels=("transformation",))

    @classmethod
    def read_inputs(cls, path: Path) -> Arrays:
        return read_arrays(path, ("x", "y", "h"), at_least=2)

    @classmethod
    def builtin(cls, settings: Any) -> tuple[Arrays, Arrays]:
        """13 x 13 random dots under 49 wrap-around shifts."""
        rng = np.random.default_rng(2016)
        train, test = (shifted(rng, random_dots(rng, count), shift_grid(3)) for count in (100_000, 5_000))
        return {"x": train.x, "y": train.y}, {"x": test.x, "y": test.y, "transformation": test.label}

    @classmethod
    def prepare(cls, settings: Any, data: Arrays) -> Self:
        x, y = (Coding.fit(data[name]) for name in "xy")
        for name, coding in ("x", x), ("y", y):
            if not coding.spread.any():
                raise InputError(f"{name} is the same in every training row, so there is no relation to learn")
        settings = settings.with_defaults(
            mappings=min(max(round(0.6 * y.mean.size), 4), 100),
            learning_rate=_rate(data),
            weight_decay=min(max(200 / row_count(data), 0.02), 0.5),
        )
        recipe = cls(settings, x, y)
        if x.mean.size * y.mean.size > _MOST_LINEAR_WEIGHTS:
            return recipe
        train, valid = encoded_parts(recipe, data)
        helps = recipe._error(affine(ridge := _ridge(train), valid[0]), valid[1]) < 0.9
        return dataclasses.replace(recipe, ridge=ridge) if helps else recipe

    def encode(self, data: Arrays) -> Pairs:
        x, y = self.x.apply(data["x"], "x"), self.y.apply(data["y"], "y")
        if (y == y[0]).all():
            raise InputError("y is the same in every test row, so an error relative to its variance is undefined")
        return x, y

    def score(self, model: Gate, rows: Pairs) -> float:
        return self._error(self._analogy(model, *rows, rows[0]), rows[1])

    def validate(self, model: Gate, rows: Pairs) -> Json:
        x, y = rows
        metrics = {"valid_loss": self._error(network := _analogy(model, x, y, x), y)}
        return metrics if self.ridge is None else metrics | {SHARE: nearest_share(affine(self.ridge, x), network, y)}

    def baseline(self, train: Pairs, test: Pairs) -> float:
        return self._error(affine(_ridge(train), test[0]), test[1])

    def evaluate(self, model: Gate, data: Arrays) -> Json:
        x, y = self.encode(data)
        order = shuffle(len(x))
        others = x[np.roll(order, 1)[np.argsort(order)]]  # no row stays in its place
        metrics: Json = {"test_relative_error": self.score(model, (x, y))}
        metrics["test_relative_error_shuffled"] = self.score(model, (others, y))
        if self.ridge is not None:
            metrics |= {
                "test_relative_error_network": self.validate(model, (x, y))["valid_loss"],
                SHARE: self.network_share,
            }
        if "transformation" in data:
            labels = np.unique(data["transformation"], axis=0, return_inverse=True)[1].ravel()
            partners = analogy_partners(labels)
            paired = partners != np.arange(len(x))
            if paired.mean() > 0.5 and len(set(labels[::2])) > 1:  # else they are no classes, and these mean nothing
                analogies = self._analogy(model, x[partners[paired]], y[partners[paired]], x[paired])
                metrics["test_analogy_error"] = self._error(analogies, y[paired])
                metrics["test_probe_accuracy"] = probe_accuracy(gating.o(model, x, y), labels)
        return metrics

    def plots(self, model: Gate, data: Arrays) -> Json:
        from gated_jax import plots

        shown = take(data, slice(8))
        x, y = self.x.apply(shown["x"], "x"), self.y.apply(shown["y"], "y")
        x_shape, y_shape = (plots.image_shape(coding.mean.shape) for coding in (self.x, self.y))
        rows = {
            "$x$": shown["x"].reshape(-1, *x_shape),
            "$y$": shown["y"].reshape(-1, *y_shape),
            "$q(x, o(x, y))$": self.y.invert(self._analogy(model, x, y, x)).reshape(-1, *y_shape),
            "$x'$": np.roll(shown["x"], 1, 0).reshape(-1, *x_shape),
            "$q(x', o(x, y))$": self.y.invert(self._analogy(model, x, y, np.roll(x, 1, 0))).reshape(-1, *y_shape),
        }
        strips = plots.image_rows(rows, scale_of={name: "$y$" for name in rows if name.startswith("$q")})
        drawn = {"Held-out pairs, y reconstructed, and each pair's relation applied to another x.": strips}
        if isinstance(model.core, gating.Filtered):
            drawn["The filters of some of the stronger factors."] = plots.filter_pairs(model, x_shape, y_shape=y_shape)
        if x_shape == y_shape and min(x_shape) > 1 and x.shape[1] <= 4096:
            caption = (
                "Held-out pairs, standardised. An arrow points from a pixel of x to that of y which it excites most."
            )
            drawn[caption] = plots.flow_fields(model, x[:6], y[:6], x_shape)
        return drawn

    def predict(self, model: Gate, inputs: dict[str, Any]) -> Arrays:
        if len(inputs) != 2 or not set(inputs) < set("xyh"):
            raise InputError(f"give exactly two of x, y and h, to predict the third, not {', '.join(inputs)}")
        inputs = checked_arrays({name: np.asarray(array) for name, array in inputs.items()})
        (missing,), codings = set("xyh") - set(inputs), {"x": self.x, "y": self.y}
        if missing != "h" and getattr(self.settings, "reconstruct", "both") not in (missing, "both"):
            raise InputError(f"this model was never trained to reconstruct {missing}: train it with --reconstruct both")
        layers = {name: coding.apply(inputs[name], name) for name, coding in codings.items() if name in inputs}
        if "h" in inputs:
            layers["h"] = as_rows(inputs["h"], model.sizes[-1:], "h").astype(np.float32)
        result = np.asarray(gating.infer(model, *map(layers.get, "xyh")))
        result = self._skipped(layers["x"], result) if missing == "y" else result
        return {missing: result if missing == "h" else codings[missing].invert(result)}

    def _analogy(self, model: Gate, x: np.ndarray, y: np.ndarray, new_x: np.ndarray) -> Any:
        return self._skipped(new_x, _analogy(model, x, y, new_x))

    def _skipped(self, x: np.ndarray, y: Any) -> Any:
        return y if self.ridge is None or self.network_share is None else self.mixed(affine(self.ridge, x), y)

    def _error(self, predicted: Any, y: np.ndarray) -> float:
        return relative_error(np.reshape(predicted, y.shape) * (self.y.spread.ravel() > 0), y)


def _rate(data: Arrays) -> float:
    """Adam's, for batches of 100."""
    return min(1.5 / max(data["x"][0].size, data["y"][0].size), 0.005)


def _ridge(rows: Pairs) -> np.ndarray:
    from sklearn.linear_model import RidgeCV

    x, y = (each.astype(float) for each in subsample(rows, 10_000))
    fitted = RidgeCV(np.logspace(-4, 6, 21)).fit(x, y)
    return np.c_[np.atleast_2d(fitted.coef_), fitted.intercept_].T


class GaeRecipe(PairsRecipe):
    settings: Gae

    revision = 2

    @classmethod
    def prepare(cls, settings: Gae, data: Arrays) -> Self:
        factors, rate = 32 if settings.core == "tucker" else 400, 2 * _rate(data)
        return super().prepare(settings.with_defaults(factors=factors, learning_rate=rate, batch_size=200), data)

    def plan(self, train: Pairs) -> Plan:
        settings, corrupt = self.settings, self._noise()
        drop = noise.dropout(settings.dropout) if settings.dropout else noise.clean
        loss = functools.partial(
            gae.loss, reconstruct=settings.reconstruct, x_noise=corrupt, y_noise=corrupt, factor_noise=drop
        )
        learner = training.gradient(loss, adamw(settings.learning_rate, settings.weight_decay, b2=0.95))
        return Plan(jax.jit(self._init), learner, train, settings.batch_size)

    def _init(self, key: Key) -> Gate:
        core, tied, mappings = self.settings.core, self.settings.tied, self.settings.mappings
        assert mappings
        sizes = self.x.mean.size, self.y.mean.size, mappings
        if core == "dense":
            return gating.dense(key, sizes, tied=tied)
        shared = core == "rotational" and sizes[0] == sizes[1]
        gate = getattr(gating, core)(key, sizes, factors=self.settings.factors, tied=tied, shared=shared)
        return gae.pooling_start(gate) if core == "factored" else gate

    def _noise(self) -> noise.Noise:
        if not (level := self.settings.noise_level):
            return noise.clean
        if self.settings.noise == "salt-and-pepper":
            return noise.salt_and_pepper(level, low=-1.0, high=1.0)
        # Masking keeps each entry's mean, so that clean inputs have the size that the model was trained on.
        return (noise.gaussian if self.settings.noise == "gaussian" else noise.dropout)(level)
