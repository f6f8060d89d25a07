"""What the recipes that take a table of named columns share."""

import collections
import dataclasses
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from gated_jax import units
from gated_jax._types import Json, Self, Tree
from gated_jax.data import Coding
from gated_jax.data.columns import Column
from gated_jax.data.rows import Arrays, row_count, subsample
from gated_jax.data.schema import Schema
from gated_jax.recipes.recipe import Recipe

SHOWN_ROWS = 2000

_MOST_PADDED = 16  # categories

_VARIANCE_FLOOR = 0.02  # of a column's own variance; without one, repeated values would have infinite density


class TableRecipe(Recipe):
    """Its data has a matrix `x`. Where that came from a table, the `schema` says how, and it may have gaps.

    Attributes:
        label_is: What a table's column of classes is to the model.
    """

    _: dataclasses.KW_ONLY
    schema: Schema | None = None

    label_is: ClassVar[Literal["required", "optional", "unused"]] = "optional"

    @classmethod
    def takes_as_rows(cls, path: Path) -> bool:
        """Whether a file is one of rows, rather than of something that `datasets` knows."""
        return True

    @classmethod
    def prepare(cls, settings: Any, data: Arrays, schema: Schema | None = None) -> Self:
        raise NotImplementedError

    def has_images(self, data: Arrays) -> bool:
        """Whether rows are best shown as pictures, by `plots`."""
        from gated_jax import plots

        if self.schema:
            return self.schema.images
        return plots.image_shape(data["x" if "x" in data else "y"].shape[1:])[0] > 1

    def table_plots(self, model: Tree, data: Arrays, test: Arrays) -> Json:
        """The report's figures for other rows. `data` is all but the `test` data."""
        raise NotImplementedError

    def beside_samples(self, data: Arrays, samples: np.ndarray) -> Json:
        """Figures of samples beside the data, which a small table's test part would be too few rows to show."""
        from gated_jax import plots

        x = subsample(data["x"], SHOWN_ROWS)
        if "weight" in data:
            shares = data["weight"] / data["weight"].sum()
            x = data["x"][np.random.default_rng(0).choice(row_count(data), SHOWN_ROWS, p=shares)]
        schema = self.schema or Schema(tuple(Column(f"column {place + 1}") for place in range(x[0].size)))
        frames = [schema.frame(rows.reshape(len(rows), -1).astype(float), rounded=True) for rows in (x, samples)]
        return {
            "Each column's distribution, in the training data and in samples.": plots.marginals(*frames),
            "Correlations. A column of categories stands as its commonest one.": plots.correlations(*frames),
        }


def for_rows(coding: Coding, x: np.ndarray, schema: Schema | None, *, fill: bool = True) -> Coding:
    """A coding of `x` with its heavy tails drawn in and, for a table, its categories and a way to `fill` gaps."""
    if schema is None:
        return coding.tamed(x)
    coding = coding.with_categories(schema.features)
    coding = coding if schema.images else coding.tamed(x)
    return coding.filling(subsample(x, 20_000)) if fill else coding


def visible_units(coding: Coding) -> units.Units:
    """A unit for each of a coding's layer. The real ones learn their variances."""
    real, counts = len(coding.columns("real")), collections.Counter(sorted(filter(None, coding.states)))
    codes: list[tuple[units.Units, int]] = [
        (units.Categorical(states), states * count) for states, count in counts.items()
    ]
    if (short := sum(states <= _MOST_PADDED for states in counts)) > 1:
        merged = units.Categoricals(*zip(*codes[:short], strict=True))
        codes[:short] = [(merged, sum(merged.sizes))]
    groups: list[tuple[units.Units, int]] = [
        (units.Bernoulli(), len(coding.columns("bounded", "binary", "probability"))),
        *codes,
        (units.LearnedGaussian.create(real, floor=_VARIANCE_FLOOR), real),
    ]
    parts, sizes = zip(*(group for group in groups if group[1]), strict=True)
    return units.Mixed(parts, sizes) if len(parts) > 1 or counts else parts[0]  # `Categorical` alone is an alignment


def schema_of(recipe: Recipe) -> Schema | None:
    """That of the table on which any recipe was trained, if it was."""
    return recipe.schema if isinstance(recipe, TableRecipe) else None
