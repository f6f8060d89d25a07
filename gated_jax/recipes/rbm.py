"""The restricted Boltzmann machine's recipe for a matrix. It hands an alignment over to `FamilyRecipe`."""

import dataclasses
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gated_jax import units
from gated_jax._types import Json, Key
from gated_jax.data import Coding, is_alignment, small_digits
from gated_jax.data.arrays import read_with_weights, weighted
from gated_jax.data.rows import Arrays, given_matrix, row_count, subsample, take
from gated_jax.data.scaling import as_rows
from gated_jax.data.schema import Schema
from gated_jax.energy import rbm
from gated_jax.recipes.density import DensityRecipe, Rows
from gated_jax.recipes.families import FamilyRecipe
from gated_jax.recipes.gaussians import Gaussians, fitter
from gated_jax.recipes.settings import Rbm
from gated_jax.recipes.skips import SHARE, SkipRecipe, encoded_parts, likeliest_share, log_mixed
from gated_jax.recipes.tabular import TableRecipe, for_rows, visible_units


class RbmRecipe(DensityRecipe, TableRecipe, SkipRecipe):
    """Each column is a Bernoulli, categorical or Gaussian unit, as its `coding` says. Data has `x` and any `weight`.

    With real columns the density is a mixture of the RBM and the `gaussians`. Those learn from the validation rows
    too, whose log-probabilities under others that have not seen them are `gaussians_validated`.
    """

    coding: Coding
    gaussians: Gaussians | None = None
    gaussians_validated: np.ndarray | None = None

    label_is = "unused"

    @classmethod
    def takes_as_rows(cls, path: Path) -> bool:
        return not is_alignment(path)

    @classmethod
    def read(cls, path: Path) -> Arrays:
        return weighted(*read_with_weights(path), str(path))

    @classmethod
    def read_inputs(cls, path: Path) -> Arrays:
        return {"x": read_with_weights(path)[0]}

    @classmethod
    def split(cls, data: Arrays) -> tuple[Arrays, Arrays]:
        """A row with much of the weight stands for many alike, so both parts get their share of it."""
        weight = data.get("weight", np.ones(row_count(data)))
        heavy = weight > max(weight.sum() / 50, 3 * weight.mean())
        if not heavy.any():
            return super().split(data)
        shared, parts = take(data, heavy), super().split(take(data, ~heavy))
        rest, held_out = (
            jax.tree.map(lambda *arrays: np.concatenate(arrays), part, shared | {"weight": share * weight[heavy]})
            for part, share in zip(parts, (0.9, 0.1), strict=True)
        )
        return rest, held_out

    @classmethod
    def builtin(cls, settings: Any) -> tuple[Arrays, Arrays]:
        """8 x 8 digits, thresholded."""
        return cls.split({"x": (small_digits()[0] >= 0.5).astype(np.uint8)})

    @classmethod
    def datasets(cls, settings: Rbm) -> tuple[Arrays, Arrays]:
        aligned = settings.data and is_alignment(settings.data)
        return FamilyRecipe.datasets(settings) if aligned else super().datasets(settings)

    @classmethod
    def prepare(cls, settings: Rbm, data: Arrays, schema: Schema | None = None) -> Any:
        if "alphabet" in data:
            return FamilyRecipe.prepare(settings, data)
        columns = schema.features if schema and not schema.images else ()
        coding = for_rows(Coding.for_density(data["x"], settings.visible, columns), data["x"], schema, fill=False)
        settings = settings.for_layer(width := len(coding.columns()), row_count(data), real="real" in coding.kinds)
        recipe = cls(settings, np.zeros(width), coding, schema=schema).fitted(data)
        if settings.chains != "anchored" or "real" not in coding.kinds:
            return recipe
        sites = tuple(coding.columns()[: width - recipe.sizes[1]].tolist())
        if not (fit := fitter(*(rows := recipe.encode(data)), sites)):
            return recipe
        train, valid = encoded_parts(recipe, data)
        validated = fit(*train).log_probability(v := valid.for_validation().v) + recipe.log_jacobians(v)
        return dataclasses.replace(recipe, gaussians=fit(*rows), gaussians_validated=validated)

    @classmethod
    def restored(cls, settings: Json, preprocessing: Json) -> Any:
        return (FamilyRecipe.restored if "alphabet" in preprocessing else super().restored)(settings, preprocessing)

    @property
    def sizes(self) -> tuple[int, int]:
        """The number of Bernoulli and of Gaussian visible units."""
        return len(self.coding.columns("binary", "probability")), len(self.coding.columns("real"))

    @property
    def visible(self) -> units.Units:
        return visible_units(self.coding)

    @property
    def grey(self) -> bool:
        return "probability" in self.coding.kinds

    def log_jacobians(self, v: np.ndarray) -> np.ndarray:
        return self.coding.log_jacobians(v)

    def encode(self, data: Arrays) -> Rows:
        weights = data.get("weight", np.ones(row_count(data)))
        return Rows(self._layer(data["x"]), (weights / weights.mean()).astype(np.float32))

    def validate(self, model: rbm.RBM, rows: Rows) -> Json:
        if self.gaussians_validated is None:
            return super().validate(model, rows)
        rows, own = self._validated(model, rows)
        return {"valid_loss": -rows.mean(own), SHARE: likeliest_share(self.gaussians_validated, own, rows.weights)}

    def evaluate(self, model: rbm.RBM, data: Arrays) -> Json:
        self._warn_of_unmodelled(data["x"])
        counts = *self.sizes, len(self.coding.columns("constant"))
        names = "binary_columns", "gaussian_columns", "constant_columns"
        coded = {"categorical_columns": len(self.coding.columns("categorical"))} if self.coding.states else {}
        metrics = super().evaluate(model, data)
        return (
            metrics
            | self._blended_metrics(model, self.encode(data), metrics)
            | dict(zip(names, counts, strict=True))
            | coded
        )

    def plots(self, model: rbm.RBM, data: Arrays) -> Json:
        from gated_jax import plots

        shape, width = plots.image_shape(self.coding.mean.shape), self.coding.mean.size
        rows = data["x"][:10].reshape(-1, width)
        holes = np.where(np.arange(width) < width / 2, rows, np.nan)
        greyed = np.nan_to_num(holes, nan=float(np.nanmin(rows)) / 2 + float(np.nanmax(rows)) / 2)
        filled = {"held out": rows, "half missing": greyed, "filled in": self.filled(model, holes)}
        images, scales = (
            {name: each.reshape(-1, *shape) for name, each in filled.items()},
            dict.fromkeys(filled, "held out"),
        )
        drawn, held_out = self._drawn(model, jax.random.key(0), 256, 500), self.encode(subsample(data, 2000))
        own = model.weights[:, : self.settings.hidden]
        return {
            "The hidden units' weights.": plots.filters(self.coding.in_columns(own.T).T, shape),
            "Samples.": plots.generated({"samples": self.coding.invert(drawn[:50])}),
            "Missing values, filled in with their means.": plots.image_rows(images, scale_of=scales),
        } | self.comparisons(held_out._replace(v=self._completed(model, held_out.v)), drawn)

    def table_plots(self, model: rbm.RBM, data: Arrays, test: Arrays) -> Json:
        drawn, held_out = self._drawn(model, jax.random.key(0), 1000, 500), self.encode(subsample(test, 2000))
        compared = self.comparisons(held_out._replace(v=self._completed(model, held_out.v)), drawn)
        return self.beside_samples(data, self.coding.invert(drawn)) | compared

    def predict(self, model: rbm.RBM, inputs: dict[str, Any]) -> Arrays:
        v = self._layer(x := given_matrix(inputs, missing=True))
        self._warn_of_unmodelled(x)
        whole = self._completed(model, v)
        found, scores = {"h": self.features(model, whole)}, {}
        if not self.grey:
            scores = {"log_probability": self._blended(v, self.log_probabilities(model, v))}
        if self.gaussians and self._share < 1:
            plain_chance = (1 - self._share) * np.exp(self._plain(v) - scores["log_probability"])
            whole += plain_chance[:, None] * (self.gaussians.completed(v) - whole)
        return found | ({"filled": self._merged(x, whole)} if np.isnan(x).any() else {}) | scores

    def transformed(self, model: rbm.RBM, x: np.ndarray) -> np.ndarray:
        """The `h` of `predict` alone."""
        return self.features(model, self._completed(model, self._layer(x)))

    def filled(self, model: rbm.RBM, x: np.ndarray) -> np.ndarray:
        """The `filled` of `predict`, by the RBM alone."""
        return self._merged(x, self._completed(model, self._layer(x)))

    def sample(self, model: rbm.RBM, key: Key, count: int = 100) -> Arrays:
        return {"samples": self.coding.invert(self._drawn(model, key, count))}

    def couplings(self, model: rbm.RBM) -> tuple[np.ndarray, np.ndarray]:
        return np.array([*dict.fromkeys(self.coding.columns())]), self.coupling_scores(model)

    @property
    def _names(self) -> list[str]:
        return [each.name for each in self.schema.features] if self.schema else []

    @property
    def _share(self) -> float:
        return self.network_share if self.gaussians and self.settings.blend and self.network_share is not None else 1.0

    def _plain(self, v: np.ndarray) -> np.ndarray:
        assert self.gaussians
        return self.gaussians.log_probability(v) + self.log_jacobians(v)

    def _blended(self, v: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Log-probabilities, from the RBM's `own`."""
        return own if self._share == 1 else log_mixed(self._plain(v), own, self._share)

    def _blended_metrics(self, model: rbm.RBM, rows: Rows, metrics: Json) -> Json:
        if self._share == 1:
            return {}
        own, value = self.informed(metrics).log_probabilities(model, rows.v), metrics[self.metric]
        blended = {
            name: rows.mean(self._blended(rows.v, own + metrics[name] - value))
            for name in (self.metric, f"{self.metric}_reverse")
        }
        return blended | {
            f"{self.metric}_network": value,
            f"{self.metric}_gaussians": rows.mean(self._plain(rows.v)),
            SHARE: self._share,
        }

    def _drawn(self, model: rbm.RBM, key: Key, count: int, sweeps: int | None = None) -> np.ndarray:
        if not self.gaussians or self._share == 1:
            return self.draw(model, key, count, sweeps=sweeps)
        rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        v, own = self.gaussians.draw(rng, count), rng.random((count, 1)) < self._share
        return np.where(own, self.draw(model, key, count, sweeps=sweeps), v) if own.any() else v

    def _layer(self, x: np.ndarray) -> np.ndarray:
        return self.coding.apply(x, "the data", self._names)

    def _warn_of_unmodelled(self, x: np.ndarray) -> None:
        columns = self.coding.columns("constant")
        values = as_rows(x, self.coding.mean.shape, "the data")[:, columns]
        for column in columns[(np.abs(values - self.coding.mean.ravel()[columns]) > 0).any(0)][:1]:
            name = self._names[column] if self._names else column + 1
            doubt = f"column {name} never varied in training, so the model ignores the other values that it has here"
            warnings.warn(doubt, stacklevel=1)

    def _completed(self, model: rbm.RBM, v: np.ndarray) -> np.ndarray:
        holed, completed = np.isnan(v).any(1), v.copy()
        if holed.any():
            completed[holed] = rbm.inpaint(jax.random.key(0), model, v[holed])
        return completed

    def _merged(self, x: np.ndarray, completed: np.ndarray) -> np.ndarray:
        guessed = self.coding.invert(completed)
        return np.where(np.isnan(x), (self.schema.bounded(guessed) if self.schema else guessed).reshape(x.shape), x)
