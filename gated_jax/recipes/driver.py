"""From settings to a finished run's folder, for any recipe."""

import dataclasses
import json
import warnings
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh

from gated_jax._atomic import write_text
from gated_jax._memory import check_fits
from gated_jax.data.formats import check_columns, column_names
from gated_jax.data.rows import Arrays, row_count
from gated_jax.errors import InputError, RunError
from gated_jax.recipes.environment import environment
from gated_jax.recipes.job import PHASES, Job
from gated_jax.recipes.outputs import METRICS, REPORT, SETTINGS, check_inputs_outside, input_paths
from gated_jax.recipes.recipe import Json, Recipe
from gated_jax.recipes.run import Run, load, recipe_spec
from gated_jax.recipes.settings import Settings
from gated_jax.recipes.settings.registry import recipe_class
from gated_jax.training import checkpoints
from gated_jax.training.checksum import checksum
from gated_jax.training.folder import is_run, local_path, locked
from gated_jax.training.structure import as_json, first_difference

_BYTES_A_VALUE = 16
_OPTIMIZER = "learning_rate", "weight_decay"  # whose meaning may change with a recipe's revision


def train(settings: Settings, *, progress: bool = True) -> Run:
    """Does what `gated-jax train` does: trains or resumes, keeps the best weights, and writes the run's folder.

    Args:
        settings: Those of a registered recipe, such as `recipes.Gae(data=Path("pairs.npz"))`.
        progress: Whether to show a bar, in a terminal or a notebook.

    Returns:
        The run, as `load` would open it. It comes with a warning if it loses to its baseline on the test data.
    """
    directory = local_path(settings.out or Path("runs") / settings.kind)
    settings = settings.canonical()
    if (kind := recipe_class(settings.kind)) is None:
        raise InputError(f"no recipe is registered for {settings.kind}: call `recipes.register` first")
    _check_folder(directory, settings)
    mesh = _mesh(settings.devices)
    data, test = kind.datasets(settings)
    columns = column_names(Path(settings.data)) if settings.data and "x" in data else []
    if settings.test_data:
        check_columns(Path(settings.test_data), columns)
    check_fits("scaling the data", _BYTES_A_VALUE * sum(array.size for array in data.values() if array.ndim > 1))

    with warnings.catch_warnings(action="ignore"):  # `fit` tells of a damaged checkpoint
        saved = checkpoints.latest(directory)
        begun = saved or next(filter(None, map(checkpoints.latest, directory.glob(f"{PHASES}/*"))), None)
    recipe, spec = _prepared(kind, settings, data, begun.spec["given"] or {"recipe": None} if begun else {}, directory)
    job, test_rows = Job.of(recipe, data), recipe.encode(test)
    job.check_loadable()
    described = {"settings": {"model": settings.kind, **vars(recipe.settings)}, "environment": environment()}
    description = as_text(described | {"columns": columns, "inputs": input_paths(settings, directory)})
    with locked(directory):
        if not begun:  # `fit` may yet refuse a resume, which must leave the folder as it was
            write_text(directory / SETTINGS, description)
        job.fit(
            trained=saved and saved.rebuild("params"),
            directory=directory,
            spec=spec,
            warm_restart=begun is not None and begun.spec["given"]["revision"] != kind.revision,
            save_seconds=settings.save_seconds,
            mesh=mesh,
            mixed_precision=settings.mixed_precision,
            progress=progress,
        )
        write_text(directory / SETTINGS, description)
        run = load(directory)
        sizes = dict(zip(("train_rows", "valid_rows", "test_rows"), (*job.sizes, row_count(test)), strict=True))
        metrics = _metrics(run, test, float(recipe.baseline(job.train, test_rows)))
        run = dataclasses.replace(run, metrics=metrics | {name: size for name, size in sizes.items() if size})
        write_text(directory / METRICS, as_text(run.metrics))
        write_text(directory / REPORT, _report(run, test, described))
    if (verdict := _verdict(run)).startswith("this run loses"):
        warnings.warn(verdict, stacklevel=2)
    return run


def as_text(value: Json) -> str:
    """JSON for people to read."""
    return json.dumps(as_json(value), indent=2) + "\n"


def _prepared(kind: type[Recipe], given: Settings, data: Arrays, old: Json, folder: Path) -> tuple[Recipe, Json]:
    """The recipe for this data, and its run's spec. An `old` run keeps its preprocessing and defaults."""

    def check(before: object, now: object, *name: str) -> None:
        if old and (difference := first_difference(before, as_json(now), name)):
            raise RunError(f"{folder} holds another run: {difference}. Use another folder")

    spec = {"revision": kind.revision, "recipe": given.kind, "module": kind.__module__, "data": checksum(data)}
    check(recipe_spec(old).get("recipe"), given.kind, "recipe")
    check(old.get("data") or spec["data"], spec["data"], "the training data's checksum")
    revised, stored = old.get("revision") != kind.revision, old.get("preprocessing", {})
    fixed = {name: value for name, value in old.get("settings", {}).items() if not (revised and name in _OPTIMIZER)}
    defaults = [name for name, value in given.of_model().items() if value is None]
    inherited = {name: fixed[name] for name in defaults if name in fixed and name in old.get("defaults", defaults)}
    fresh = kind.prepare(given.with_defaults(**inherited), data)
    preprocessing = {name: stored.get(name, value) for name, value in fresh.preprocessing().items()}
    check(preprocessing, preprocessing if old.get("data") else fresh.preprocessing())  # in place of a checksum
    recipe = kind.restored(vars(fresh.settings), preprocessing)  # so a resumed run has the numbers of an unbroken one
    check(
        fixed,
        fixed | {name: value for name, value in recipe.settings.of_model().items() if name in fixed or not revised},
    )
    spec |= {"settings": recipe.settings.of_model(), "defaults": defaults, "preprocessing": preprocessing}
    return recipe, spec if revised else old


def _mesh(count: int) -> Mesh | None:
    if count > len(devices := jax.local_devices()):
        raise InputError(f"--devices is {count}, and JAX finds {len(devices)} here")
    return Mesh(devices[:count], "devices") if count > 1 else None


def _check_folder(directory: Path, settings: Settings) -> None:
    if directory.exists() and not directory.is_dir():
        raise RunError(f"{directory} is a file, and a run needs a folder")
    if not is_run(directory) and any(not path.name.startswith(".") for path in directory.glob("*")):
        raise RunError(f"{directory} holds other files and no run: choose a new or empty folder")
    check_inputs_outside(settings, directory)


def _metrics(run: Run, test: Arrays, baseline: float) -> Json:
    """The best member's, with the baseline after the headline. A population adds each one's mean and deviation."""
    finished = [index for index, diverged in enumerate(run.diverged) if not diverged]
    recipe, each = run.recipe, {index: run.recipe.evaluate(run.members[index], test) for index in finished}
    headline = recipe.metric
    metrics = {headline: 0, f"{headline}_baseline": baseline, "baseline": recipe.baseline_name} | each[run.best]
    if len(run.members) > 1:
        for name in [name for name, value in each[run.best].items() if isinstance(value, float)]:
            values = [member[name] for member in each.values()]
            metrics |= {f"{name}_mean": float(np.mean(values)), f"{name}_std": float(np.std(values))}
        metrics |= {"best_seed": run.table[run.best]["seed"], "diverged_seeds": sum(run.diverged)}
    return as_json(metrics | {"best_step": run.table[run.best]["step"], "steps": run.step})


def _verdict(run: Run) -> str:
    recipe, headline = run.recipe, run.recipe.metric
    ours, theirs = run.metrics[headline], run.metrics[f"{headline}_baseline"]
    gain = ours - theirs if recipe.higher_is_better else theirs - ours
    outcome = "beats" if gain > 0 else "ties with" if gain == 0 else "loses to"
    return f"this run {outcome} its baseline, {recipe.baseline_name}: {headline} is {ours:.4g} against {theirs:.4g}"


def _report(run: Run, test: Arrays, described: Json) -> str:
    from gated_jax import plots

    curves = {"Training: each metric against the step.": plots.learning_curves(run.history)} if run.step > 1 else {}
    tables = {"Results": run.metrics, "Settings": described["settings"], "Environment": described["environment"]}
    verdict = _verdict(run)
    lead = f"{verdict[0].upper()}{verdict[1:]}."
    return plots.report(f"{run.kind} in {run.directory}", tables, curves | run.recipe.plots(run.model, test), lead=lead)
