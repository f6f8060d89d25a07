"""The recipe of gated clustering."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gated_jax import noise, training
from gated_jax._types import Json, Self
from gated_jax.data import Coding, read_named
from gated_jax.data.arrays import checked_arrays
from gated_jax.data.coding import without_gaps
from gated_jax.data.rows import Arrays, flat_labels, row_count, subsample
from gated_jax.data.schema import Schema
from gated_jax.errors import InputError
from gated_jax.recipes.classifier import digits
from gated_jax.recipes.recipe import Plan, adamw
from gated_jax.recipes.settings import GatedClustering
from gated_jax.recipes.tabular import SHOWN_ROWS, TableRecipe, for_rows
from gated_jax.relational import cluster_accuracy, clustering, relative_error

_memberships, _reconstruct = jax.jit(clustering.memberships), jax.jit(clustering.reconstruct)


class GatedClusteringRecipe(TableRecipe):
    """Its rows are a tuple of the modalities, with `None` for one that is not given. `centres` are those of k-means."""

    settings: GatedClustering
    x: Coding | None = None
    y: Coding | None = None
    centres: tuple[np.ndarray, ...] = ()

    metric, baseline_name = "test_relative_error", "the nearest centre of k-means"
    revision = 2

    @classmethod
    def read(cls, path: Path) -> Arrays:
        data = checked_arrays(read_named(path, ("y", "label")), labels=("label",), source=f"{path}: ")
        if not data.keys() & "xy":
            raise InputError(f"{path} must hold an array x or y")
        return data | ({"label": flat_labels(data["label"], f"{path}: label")} if "label" in data else {})

    @classmethod
    def builtin(cls, settings: Any) -> tuple[Arrays, Arrays]:
        return digits()

    @classmethod
    def prepare(cls, settings: GatedClustering, data: Arrays, schema: Schema | None = None) -> Self:
        from sklearn.cluster import KMeans

        if (count := row_count(data)) < settings.clusters:
            raise InputError(f"{settings.clusters} clusters need as many training rows, and there are {count}")
        x, y = (_coding(data[name], schema) if name in data else None for name in "xy")
        rows = cls(settings, x, y).encode(subsample(data, 50_000))
        tries = 10 if (joined := np.hstack(rows)).size < 2_000_000 else 3
        means = KMeans(settings.clusters, n_init=tries, random_state=settings.seed).fit(joined).cluster_centers_
        return cls(
            settings, x, y, tuple(np.split(means, np.cumsum([each.shape[1] for each in rows])[:-1], 1)), schema=schema
        )

    @property
    def codings(self) -> dict[str, Coding]:
        return {name: coding for name, coding in (("x", self.x), ("y", self.y)) if coding}

    def encode(self, data: Arrays) -> tuple:
        if not set() < data.keys() - {"label"} <= self.codings.keys():
            raise InputError(f"the model takes {' and '.join(self.codings)}, not {' and '.join(data) or 'nothing'}")
        return tuple(coding.apply(data[name], name) if name in data else None for name, coding in self.codings.items())

    def plan(self, train: tuple) -> Plan:
        settings = self.settings
        init = functools.partial(
            clustering.init, centres=self.centres, hidden=settings.hidden, factors=settings.factors
        )
        loss = functools.partial(clustering.loss, noise=noise.gaussian(settings.noise_level), compactness=4.0)
        return Plan(init, training.gradient(loss, adamw(settings.learning_rate)), train, settings.batch_size)

    def score(self, model: clustering.Clustering, rows: tuple) -> float:
        return relative_error(*_where_given(_reconstruct(model, *rows), rows))

    def baseline(self, train: tuple, test: tuple) -> float:
        centres, rows = _where_given(self.centres, test)
        return relative_error(centres[(np.square(centres).sum(1) - 2 * rows @ centres.T).argmin(1)], rows)

    def evaluate(self, model: clustering.Clustering, data: Arrays) -> Json:
        rows = self.encode(data)
        clusters = np.asarray(_memberships(model, *rows)).argmax(1)
        metrics = {"test_relative_error": self.score(model, rows), "clusters_used": len(set(clusters))}
        return metrics | (
            {"test_cluster_accuracy": cluster_accuracy(clusters, data["label"])} if "label" in data else {}
        )

    def plots(self, model: clustering.Clustering, data: Arrays) -> Json:
        from gated_jax import plots

        index, name = next((index, name) for index, name in enumerate(self.codings) if name in data)
        coding, shown = self.codings[name], subsample(data, 1000)
        nearest = np.argsort(-np.asarray(_memberships(model, *self.encode(shown))), 0)[:5, :20]
        rows = {"centre": coding.invert(model.centres[index][:20])}
        rows |= {f"member {rank + 1}": shown[name][each] for rank, each in enumerate(nearest)}
        images = {label: row.reshape(-1, *plots.image_shape(coding.mean.shape)) for label, row in rows.items()}
        return {"Each cluster's centre, over the held-out rows that belong to it most.": plots.image_rows(images)}

    def table_plots(self, model: clustering.Clustering, data: Arrays, test: Arrays) -> Json:
        from gated_jax import plots

        rows = self.encode(subsample(data, SHOWN_ROWS))
        figure = plots.clusters(np.hstack(rows), np.asarray(_memberships(model, *rows)).argmax(1))
        return {"The scaled training rows on their principal components, by cluster.": figure}

    def predict(self, model: clustering.Clustering, inputs: dict[str, Any]) -> Arrays:
        given = {name: np.asarray(array) for name, array in inputs.items() if name != "label"}
        given = checked_arrays(given, missing=self.schema is not None)
        rows = self.encode(given)
        memberships, each = (
            np.asarray(_memberships(model, *rows)),
            zip(self.codings, _reconstruct(model, *rows), strict=True),
        )
        filled = {name: self.codings[name].invert(layer) for name, layer in each if name not in given}
        return {"cluster": memberships.argmax(1), "memberships": memberships} | filled


def _coding(x: np.ndarray, schema: Schema | None) -> Coding:
    """Standardised, except that a column's two words lie as far apart as one-hot codes do, however rare one is."""
    coding = Coding.fit(without_gaps(x))
    if schema:
        two_words = [each.kind == "binary" and bool(each.levels) for each in schema.features] & (coding.spread > 0)
        coding = dataclasses.replace(coding, spread=np.where(two_words, 0.5**0.5, coding.spread))
    return for_rows(coding, x, schema)


def _where_given(outputs: tuple, rows: tuple) -> list[np.ndarray]:
    """Both side by side, over the modalities that `rows` has."""
    return [np.hstack([part for part, x in zip(each, rows, strict=True) if x is not None]) for each in (outputs, rows)]
