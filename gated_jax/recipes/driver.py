"""From settings to a finished run's folder, for any recipe."""

import dataclasses
import functools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from gated_jax import training
from gated_jax._atomic import write_text
from gated_jax._memory import check_fits
from gated_jax._types import Key, Tree
from gated_jax.data.formats import check_columns, column_names
from gated_jax.errors import InputError, RunError
from gated_jax.recipes.environment import environment
from gated_jax.recipes.recipe import Arrays, Json, Plan, Recipe, recipe_for, row_count
from gated_jax.recipes.run import Run, load
from gated_jax.recipes.settings import Settings
from gated_jax.training.checkpoints import LOCK_NAME, locked, saved_paths
from gated_jax.training.checksum import checksum

_BYTES_A_VALUE = 16
_STATE_COPIES = 3  # before a chunk, after it, and once checked


def train(settings: Settings, *, progress: bool = True) -> Run:
    """Does what `gated-jax train` does: trains or resumes, evaluates, and writes the run's folder."""
    recipe = recipe_for(settings.kind)
    directory = Path(settings.out or Path("runs") / settings.kind)
    _check_ours(directory)
    mesh = _mesh(settings.devices)
    train_data, test_data = recipe.datasets(settings)
    columns = column_names(Path(settings.data)) if settings.data and "x" in train_data else []
    if settings.test_data:
        check_columns(Path(settings.test_data), columns)
    values = sum(array.size for array in train_data.values() if array.ndim > 1)
    check_fits("scaling the data", _BYTES_A_VALUE * values)
    settings, facts = recipe.prepare(settings, train_data)
    plan = recipe.plan(settings, facts, train_data, test_data)
    spec = {
        "recipe": settings.kind,
        "the training data's checksum": checksum(train_data),
        "settings": settings.of_model(),
        "facts": facts,
    }
    key, params = fresh_start(settings, plan)
    fit = functools.partial(
        training.fit,
        data=plan.data,
        batch_size=plan.batch_size,
        spec=spec,
        save_seconds=settings.save_seconds,
        mesh=mesh,
        mixed_precision=settings.mixed_precision,
        progress=progress,
    )
    described = {"settings": {"model": settings.kind, **dataclasses.asdict(settings)}, "environment": environment()}
    describe = functools.partial(write_text, directory / "settings.json", as_text(described | {"columns": columns}))
    with locked(directory):
        resuming = bool(saved_paths(directory))
        if not resuming:  # a resume may yet be refused, and must then leave the folder as it was
            describe()
        for index, (name, learner, steps) in enumerate(() if resuming else plan.before):
            phase_key = jax.vmap(jax.random.fold_in, (0, None))(key.ravel(), 2**31 - 1 - index).reshape(key.shape)
            params = fit(phase_key, learner, params, steps=steps, directory=directory / "phases" / name).params
        fit(
            key,
            plan.learner,
            params,
            steps=settings.steps,
            evaluate=plan.evaluate,
            log_every=plan.log_every,
            evaluate_every=5 * plan.log_every,
            directory=directory,
        )
        describe()
        run = load(directory)
        sizes = {"steps": run.step, "train_rows": row_count(train_data), "test_rows": row_count(test_data)}
        sizes = {name: size for name, size in sizes.items() if size}  # a task that is drawn afresh has no rows
        run = dataclasses.replace(run, metrics=_figures(recipe, run, test_data) | sizes)
        write_text(directory / "metrics.json", as_text(run.metrics))
        write_text(directory / "report.html", _report(recipe, run, test_data, described))
    return run


def fresh_start(settings: Settings, plan: Plan) -> tuple[Key, Tree]:
    """The key of training and the first parameters, for each seed. A model that would not fit in memory is refused."""
    state = jax.eval_shape(lambda: plan.learner.init(plan.init(jax.random.key(0))))
    size = settings.seeds * sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
    on_device = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    check_fits("training a model of this size", _STATE_COPIES * size, on_device)
    keys = jnp.stack([jax.random.split(jax.random.key(settings.seed + index)) for index in range(settings.seeds)])
    init_key, key = keys.T if settings.seeds > 1 else keys[0]
    return key, jax.vmap(plan.init)(init_key) if settings.seeds > 1 else plan.init(init_key)


def as_text(value: Json) -> str:
    """JSON for people to read."""
    return json.dumps(value, indent=2, default=str) + "\n"


def _mesh(count: int) -> Mesh | None:
    if count > len(devices := jax.local_devices()):
        raise InputError(f"--devices is {count}, and JAX finds {len(devices)} here")
    return Mesh(devices[:count], "devices") if count > 1 else None


def _check_ours(directory: Path) -> None:
    if directory.exists() and not directory.is_dir():
        raise RunError(f"{directory} is a file, and a run needs a folder")
    is_run = (directory / LOCK_NAME).exists() or any(directory.glob("checkpoints/*/spec/spec.json"))
    if directory.exists() and not is_run and any(not path.name.startswith(".") for path in directory.iterdir()):
        raise RunError(f"{directory} holds other files and no run: choose a new or empty folder")


def _figures(recipe: Recipe, run: Run, data: Arrays) -> Json:
    """The best member's figures and, for a population, their mean and deviation over the members that finished."""
    finished = [index for index, diverged in enumerate(run.diverged) if not diverged]
    each = {index: recipe.evaluate(dataclasses.replace(run, model=run.members[index]), data) for index in finished}
    figures = dict(each[run.best])
    if len(run.members) > 1:
        for name in [name for name, value in figures.items() if isinstance(value, float)]:
            values = [member[name] for member in each.values()]
            figures |= {f"{name}_mean": float(np.mean(values)), f"{name}_std": float(np.std(values))}
        figures |= {"best_seed": run.settings["seed"] + run.best, "diverged_seeds": sum(run.diverged)}
    return figures


def _report(recipe: Recipe, run: Run, data: Arrays, described: Json) -> str:
    from gated_jax import plots

    curves = {"Training: each figure against the step.": plots.learning_curves(run.history)} if run.step > 1 else {}
    tables = {"Results": run.metrics, "Settings": described["settings"], "Environment": described["environment"]}
    return plots.report(f"{run.kind} in {run.directory}", tables, curves | recipe.pictures(run, data))
