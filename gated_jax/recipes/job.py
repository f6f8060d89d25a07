"""How every recipe is trained: its validation data, its seeds, its phases, and the weights that it keeps."""

import dataclasses
import functools
import itertools
import warnings
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from gated_jax import training
from gated_jax._memory import check_fits
from gated_jax._types import Key, Self, Tree
from gated_jax.data.rows import Arrays, row_count
from gated_jax.errors import InputError, RunError
from gated_jax.recipes.guard import PHASES
from gated_jax.recipes.recipe import Plan, Recipe
from gated_jax.training.structure import describe, rebuild

_STATE_COPIES = 3  # before a chunk, after it, and once checked
_FEW_ROWS = 1000


@dataclasses.dataclass(frozen=True)
class Job:
    """A recipe with its encoded training and validation data, and their numbers of rows."""

    recipe: Recipe
    plan: Plan
    train: Any
    valid: Any
    sizes: tuple[int, int]

    @classmethod
    def of(cls, recipe: Recipe, data: Arrays) -> Self:
        """Splits all but the test data. A model that would not fit in memory is refused."""
        try:
            return cls._planned(recipe, *recipe.split_validation(data))
        except InputError:
            job = cls._planned(recipe, data, data)  # which refuses again whatever was not for want of rows
        warnings.warn("the data is too small to spare a part for validation, so training data chooses", stacklevel=3)
        return dataclasses.replace(job, sizes=(job.sizes[0], 0))

    @classmethod
    def _planned(cls, recipe: Recipe, train: Arrays, valid: Arrays) -> Self:
        plan = recipe.plan(rows := recipe.encode(train))
        plan = plan._replace(learner=training.averaged(plan.learner)) if plan.averaged else plan
        job = cls(recipe, plan, rows, recipe.encode(valid), (row_count(train), row_count(valid)))
        size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(job.state_shapes))
        on_device = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
        check_fits("training a model of this size", _STATE_COPIES * recipe.settings.seeds * size, on_device)
        return job

    @functools.cached_property
    def state_shapes(self) -> training.State:
        """The form of one member's state after the phases."""

        def first_state(key: Key) -> training.State:
            params = functools.reduce(lambda params, phase: phase.then(params), self.plan.before, self.plan.init(key))
            return self.plan.learner.init(params)

        return jax.eval_shape(first_state, jax.random.key(0))

    def check_loadable(self) -> None:
        """Refuses, before any work, a model that `load` could not build again."""
        try:
            rebuild(describe(self.state_shapes.params), itertools.repeat(0))
        except RunError as error:
            raise InputError("a recipe's model must be made of `Node`s, dicts, lists and tuples") from error

    def fit(self, *, trained: Tree = None, directory: Path | None = None, **options: Any) -> training.Result:
        """Trains through the phases or, to resume, on from `trained` weights. The options are those of `fit`."""
        plan, settings = self.plan, self.recipe.settings
        keys = jnp.stack([jax.random.split(jax.random.key(settings.seed + index)) for index in range(settings.seeds)])
        (init_key, key), each = (keys.T, jax.vmap) if settings.seeds > 1 else (keys[0], lambda function: function)
        options["callbacks"] = [*plan.callbacks, *options.get("callbacks", ())]
        fit: Any = functools.partial(training.fit, data=plan.data, batch_size=plan.batch_size, **options)
        params = each(plan.init)(init_key) if trained is None else trained
        for index, (name, learner, steps, then) in enumerate(plan.before if trained is None else ()):
            phase_key = each(functools.partial(jax.random.fold_in, data=2**31 - 1 - index))(key)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "no step was taken")  # the run was interrupted in a later phase
                result = fit(phase_key, learner, params, steps=steps, directory=directory and directory / PHASES / name)
            params = each(then)(result.params)
        return fit(
            key,
            plan.learner,
            params,
            steps=settings.steps,
            log_every=plan.log_every,
            evaluate=lambda model: self.recipe.validate(model, self.valid),
            evaluate_every=plan.evaluate_every or plan.log_every * (1 if self.sizes[1] <= _FEW_ROWS else 5),
            keep_best="valid_loss",
            patience=plan.patience,
            directory=directory,
        )
