"""A saved run, opened for use."""

import dataclasses
import inspect
import json
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from gated_jax._types import Tree
from gated_jax.data.formats import check_columns
from gated_jax.errors import InputError, RunError
from gated_jax.recipes.kinds import KINDS
from gated_jax.recipes.recipe import Arrays, Json, Predictor, Sampler, Trained, recipe_for
from gated_jax.recipes.settings import RECIPES
from gated_jax.training import checkpoints, member
from gated_jax.training.history import Record, read_history


@dataclasses.dataclass(frozen=True, repr=False)
class Run(Trained):
    """What `load` returns.

    Attributes:
        model: The trained model, or a population's best member. It works on standardised rows; `predict` and
            `evaluate` work in the data's own units.
        settings: The recipe's settings.
        facts: What the recipe took from the training data, such as its scaling.
        kind: The recipe's name, or `None` for a run that `fit` saved directly.
        directory: The run's folder.
        step: The step of the checkpoint.
        members: Every model of a population, or the one model.
        diverged: For each member, whether it stopped early.
        best: The index of `model` among them, chosen without test data.
        history: The records up to `step`.
        metrics: The final figures, or nothing if training did not end at this step.
        columns: The header of the training table, if it had one.
    """

    kind: str | None
    directory: Path
    members: list[Tree]
    diverged: list[bool]
    best: int
    history: list[Record]
    metrics: Json
    columns: list[list[str]]

    def evaluate(self, path: str | os.PathLike[str]) -> Json:
        """The figures of `metrics.json`, for the data in a file."""
        recipe = recipe_for(self.kind)
        check_columns(Path(path), self.columns)
        return recipe.evaluate(self, recipe.read(Path(path)))

    def predict(self, **inputs: ArrayLike) -> Arrays:
        """Applies the model to new data, one example a row: `run.predict(x=x, y=y)["h"]`."""
        return self.predictor().predict(self, inputs)

    def predictor(self) -> Predictor:
        """The recipe, if it offers `predict`."""
        if not isinstance(recipe := recipe_for(self.kind), Predictor):
            raise InputError(f"a run of {self.kind} has nothing to predict: try `sample` or `evaluate`")
        return recipe

    def sample(self, *, seed: int, **options: Any) -> Arrays:
        """What a generative model generates: `count` of `samples` in the data's own units, or `text`."""
        if not isinstance(recipe := recipe_for(self.kind), Sampler):
            raise InputError(f"a run of {self.kind} does not generate: try `predict`")
        if unknown := options.keys() - inspect.signature(recipe.sample).parameters.keys():
            raise InputError(f"a run of {self.kind} takes no {min(unknown)} for its samples")
        if options.get("count", 1) < 1 or not 0 <= seed < 2**31:
            raise InputError("the count must be at least 1, and the seed from 0 to 2^31")
        return recipe.sample(self, jax.random.key(seed), **options)

    def __repr__(self) -> str:
        return f"Run({self.kind or 'fit'} in {self.directory}, step {self.step}, metrics={self.metrics})"


def load(directory: str | os.PathLike[str], *, like: Tree = None) -> Run:
    """Opens the newest whole checkpoint of a run, made by the command or by `fit`. It runs no code from the folder.

    Args:
        directory: The run's folder.
        like: For a model built from classes of your own, parameters of the same form as those that were trained.
    """
    directory = Path(directory)
    saved = checkpoints.latest(directory)
    if saved is None:
        raise RunError(f"{directory} holds no saved run" if directory.exists() else f"{directory} does not exist")
    params = saved.rebuild("params", KINDS) if like is None else saved.restore("params", like)
    (healthy,) = saved.arrays["healthy"]
    given = saved.spec["given"]
    kind = given["recipe"] if given.get("recipe") in list(RECIPES) else None
    members = [member(params, index) for index in range(len(healthy))] if healthy.ndim else [params]
    scores = np.array(saved.spec["record"].get(recipe_for(kind).SELECT_BY if kind else "loss"), float)
    best = int(np.argmin(np.where(healthy, np.nan_to_num(scores, nan=np.finfo(float).max), np.inf)))
    metrics, described = (_json(directory / name) if kind else {} for name in ("metrics.json", "settings.json"))
    return Run(
        model=members[best],
        settings=described.get("settings", {}) | given["settings"] if kind else given,
        facts=given["facts"] if kind else {},
        kind=kind,
        directory=directory,
        step=saved.step,
        members=members,
        diverged=(~healthy).ravel().tolist(),
        best=best,
        history=read_history(directory, until=saved.step),
        metrics=metrics if metrics.get("steps") == saved.step else {},
        columns=described.get("columns", []),
    )


def _json(path: Path) -> Json:
    """A file that an interrupted run may lack."""
    return json.loads(path.read_text("utf-8")) if path.exists() else {}
