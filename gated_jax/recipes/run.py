"""A saved run, opened for use."""

import dataclasses
import functools
import inspect
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

import gated_jax.energy
import gated_jax.memory
import gated_jax.recurrent
import gated_jax.relational  # noqa: F401  # a model's class is known once it is defined
from gated_jax._types import Json, Tree
from gated_jax.data.frames import as_table, check_columns
from gated_jax.data.rows import Arrays, take
from gated_jax.data.schema import Schema
from gated_jax.errors import InputError, RunError
from gated_jax.recipes import sources
from gated_jax.recipes.guard import METRICS, SETTINGS, read_json
from gated_jax.recipes.recipe import Recipe
from gated_jax.recipes.settings.registry import recipe_class
from gated_jax.recipes.skips import with_share
from gated_jax.recipes.tabular import schema_of
from gated_jax.training import checkpoints, member
from gated_jax.training.folder import local_path
from gated_jax.training.history import Record, read_history
from gated_jax.training.journal import kept_in
from gated_jax.training.selection import Row, best_member, table_of


@dataclasses.dataclass(frozen=True, repr=False)
class Run:
    """What `load` returns.

    Attributes:
        model: The kept weights of the best member. They work on scaled rows; `predict`, `evaluate` and `sample` work in
            the data's own units.
        settings: The recipe's settings, or the `spec` of a run that `fit` saved directly.
        facts: The recipe's preprocessing, as JSON. `recipe` has it as objects.
        kind: The recipe's name, or `None` for a run of `fit`.
        directory: The run's folder.
        step: The step of the checkpoint.
        members: The kept weights of every model of a population, or of the one model.
        diverged: For each member, whether its loss or parameters stopped being finite.
        best: The index of `model` among them: the lowest by `keep_best`, or else by the last training loss.
        table: A row for each member, for `pandas.DataFrame`: its number, seed and swept values, the `step` of its
            weights, the metrics at that step, and whether it `diverged`.
        history: The records up to `step`.
        metrics: The final metrics, or nothing if training did not end at this step.
        columns: The header of the training table, for a model whose columns go by position.
    """

    model: Tree
    settings: Json
    facts: Json
    kind: str | None
    directory: Path
    step: int
    members: list[Tree]
    diverged: list[bool]
    best: int
    table: list[Row]
    history: list[Record]
    metrics: Json
    columns: list[list[str]]
    _module: str | None

    @functools.cached_property
    def recipe(self) -> Recipe:
        """The recipe that made the run, with its settings and preprocessing."""
        if self.kind is None:
            raise RunError("this run was not made by a recipe, so it offers only its `model`")
        if (kind := recipe_class(self.kind)) is None:
            raise RunError(f"{self.kind} is not registered: first import its file, which was `{self._module}`")
        return with_share(kind.restored(self.settings, self.facts), self.metrics | self.table[self.best])

    @property
    def schema(self) -> Schema | None:
        """How the training table was read, for a model that knows its columns by name."""
        return schema_of(self.recipe)

    def evaluate(self, path: Any) -> Json:
        """The model's metrics, as in `metrics.json`, for a file, a data frame, an array or a dict of arrays."""
        check_columns(data := sources.given(path), self.columns)
        return self.recipe.evaluate(self.model, sources.to_evaluate(self.recipe, data))

    def predict(self, data: Any = None, /, **inputs: Any) -> Arrays:
        """Applies the model to new data, given as for `evaluate` or by name: `run.predict(x=x, y=y)["h"]`."""
        if data is not None and inputs:
            raise InputError(f"give the data either whole or by name, not also as {', '.join(inputs)}")
        if data is None and not self.schema:
            check_columns(inputs.get("x"), self.columns)
            return self._outputs(inputs)
        return self.predict_beside(inputs if data is None else data)[0]

    def predict_table(self, data: Any) -> pd.DataFrame:
        """`predict` as the table that the command writes. A data frame's index is kept."""
        outputs, frame = self.predict_beside(data)
        table = as_table(outputs, self.schema, frame)
        return table.set_axis(data.index) if isinstance(data, pd.DataFrame) and len(data) == len(table) else table

    def couplings(self, *, apart: int = 1) -> Arrays:
        """For an RBM, the pairs of sites or columns at least `apart` from each other, by falling `score`.

        `first` and `second` count from 1. The score is that of `energy.potts.couplings`.
        """
        if not hasattr(self.recipe, "couplings"):
            raise InputError(f"only a run of rbm has couplings, and this one is of {self.kind}")
        if apart < 1:
            raise InputError(f"the pairs must be at least 1 apart, not {apart}")
        places, scores = self.recipe.couplings(self.model)
        first, second = np.nonzero(places - places[:, None] >= apart)
        if not len(first):
            raise InputError(f"the model has no two sites or columns that are {apart} or more apart")
        order = np.argsort(-scores[first, second], kind="stable")
        pairs = {"first": places[first] + 1, "second": places[second] + 1, "score": scores[first, second]}
        if self.schema and self.schema.has_names:
            names = np.array([each.name for each in self.schema.features])
            pairs |= {"first_name": names[places[first]], "second_name": names[places[second]]}
        return take(pairs, order)

    def sample(self, *, seed: int, **options: Any) -> Arrays:
        """What a generative model generates: `count` of `samples` in the data's own units, or `text`."""
        if self.recipe.sample is None:
            raise InputError(f"a run of {self.kind} does not generate: try `predict`")
        if unknown := options.keys() - inspect.signature(self.recipe.sample).parameters.keys():
            raise InputError(f"a run of {self.kind} takes no {min(unknown)} for its samples")
        if options.get("count", 1) < 1 or not 0 <= seed < 2**31:
            raise InputError("the count must be at least 1, and the seed from 0 to 2^31")
        return self.recipe.sample(self.model, jax.random.key(seed), **options)

    def sample_table(self, *, seed: int, **options: Any) -> pd.DataFrame:
        """`sample` as a data frame: for a run on a table, in its names, categories and units."""
        return as_table(self.sample(seed=seed, **options), self.schema)

    def predict_beside(self, data: Any) -> tuple[Arrays, pd.DataFrame | None]:
        """`predict` and, if the run was on a table, the frame that the data was read as."""
        check_columns(data := sources.given(data), self.columns)
        inputs, frame = sources.to_predict(self.recipe, data)
        return self._outputs(inputs), frame

    def _outputs(self, inputs: dict[str, Any]) -> Arrays:
        found = self.recipe.informed(self.metrics).predict(self.model, inputs)
        return {name: np.asarray(each) for name, each in found.items()}

    def __repr__(self) -> str:
        return f"Run({self.kind or 'fit'} in {self.directory}, step {self.step}, metrics={self.metrics})"


def load(directory: str | os.PathLike[str], *, like: Tree = None) -> Run:
    """Opens the newest whole checkpoint of a run, made by the command or by `fit`. It runs no code from the folder.

    Args:
        directory: The run's folder.
        like: For a model with classes that do not derive from `Node`, parameters of the form that was trained.
    """
    directory = local_path(directory)
    if (saved := checkpoints.latest(directory)) is None:
        raise RunError(f"{directory} holds no saved run" if directory.exists() else f"{directory} does not exist")
    spec, of_recipe, (healthy,) = saved.spec, recipe_spec(saved.spec["given"]), saved.arrays["healthy"]
    if of_recipe:
        recipe_class(of_recipe["recipe"])  # an installed package may define its model's classes
    params = saved.rebuild("params") if like is None else saved.restore("params", like)
    kept = kept_in(saved, params)
    kept = kept and kept.after(params, spec["record"])
    params = kept.params if kept else params
    members = [member(params, index) for index in range(len(healthy))] if healthy.ndim else [params]
    history = read_history(directory, until=saved.step)
    records, name = [*history, spec["record"]], spec.get("selected_by", "loss")
    best = best_member(kept, next((each[name] for each in records[::-1] if name in each), records[-1]["loss"]), healthy)
    table = table_of(spec["members"], kept, records, healthy)
    metrics, described = (read_json(directory / name) if of_recipe else {} for name in (METRICS, SETTINGS))
    return Run(
        model=members[best],
        settings=described.get("settings", {}) | of_recipe["settings"] if of_recipe else spec["given"],
        facts=of_recipe.get("preprocessing", {}),
        kind=of_recipe.get("recipe"),
        directory=directory,
        step=saved.step,
        members=members,
        diverged=(~healthy).ravel().tolist(),
        best=best,
        table=[row | {"seed": of_recipe["settings"]["seed"] + row["member"]} if of_recipe else row for row in table],
        history=history,
        metrics=metrics if metrics.get("steps") == saved.step else {},
        columns=described.get("columns", []),
        _module=of_recipe.get("module"),
    )


def recipe_spec(given: Json) -> Json:
    """The `spec` of a run, if a recipe gave it and not a caller of `fit`."""
    return given if {"recipe", "revision", "settings", "preprocessing"} <= given.keys() else {}
