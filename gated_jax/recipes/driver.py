"""From settings to a finished run's folder, for any recipe."""

import dataclasses
import functools
import json
import math
import sys
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from gated_jax._atomic import write_text
from gated_jax._memory import check_fits
from gated_jax._types import Json
from gated_jax.data.frames import check_columns, column_names
from gated_jax.data.rows import Arrays, row_count
from gated_jax.data.schema import Schema
from gated_jax.errors import InputError, RunError
from gated_jax.recipes import sources
from gated_jax.recipes.environment import environment
from gated_jax.recipes.guard import METRICS, PHASES, REPORT, SETTINGS, input_paths
from gated_jax.recipes.job import Job
from gated_jax.recipes.recipe import Recipe
from gated_jax.recipes.run import Run, load, recipe_spec
from gated_jax.recipes.settings import Settings
from gated_jax.recipes.settings.registry import recipe_class
from gated_jax.recipes.skips import with_share
from gated_jax.recipes.tabular import TableRecipe
from gated_jax.training import checkpoints
from gated_jax.training.checksum import checksum
from gated_jax.training.folder import is_run, local_path, locked
from gated_jax.training.structure import as_json, first_difference

_BYTES_A_VALUE = 16


def train(settings: Settings, data: Any = None, *, test_data: Any = None, progress: bool = True) -> Run:
    """Does what `gated-jax train` does: trains or resumes, keeps the best weights, and writes the run's folder.

    Args:
        settings: Those of a registered recipe, such as `recipes.Gae(data=Path("pairs.npz"))`.
        data: In place of the settings' file: a data frame, an array, or a dict of the arrays that an `.npz` would hold.
        test_data: Likewise.
        progress: Whether to say how a table was read and, in a terminal or a notebook, to show a bar.

    Returns:
        The run, as `load` would open it. It comes with a warning if it loses to its baseline on the test data.
    """
    directory = local_path(settings.out or Path("runs") / settings.kind)
    given, given_test = (
        next((sources.given(each) for each in pair if each is not None), None)
        for pair in ((data, settings.data), (test_data, settings.test_data))
    )
    files = [each if isinstance(each, Path) else None for each in (given, given_test)]
    settings = dataclasses.replace(settings, data=files[0], test_data=files[1]).canonical()
    if (kind := recipe_class(settings.kind)) is None:
        raise InputError(f"no recipe is registered for {settings.kind}: call `recipes.register` first")
    _check_folder(directory)
    inputs = input_paths(settings, directory)
    mesh = mesh_for(settings)
    data, test, schema, summary = sources.datasets(kind, settings, given, given_test)
    columns = column_names(given) if "x" in data and not schema else []
    check_columns(given_test, columns)
    check_fits("scaling the data", _BYTES_A_VALUE * sum(array.size for array in data.values() if array.ndim > 1))

    with warnings.catch_warnings(action="ignore"):  # `fit` tells of a damaged checkpoint
        saved = checkpoints.latest(directory)
        begun = saved or next(filter(None, map(checkpoints.latest, directory.glob(f"{PHASES}/*"))), None)
    old = begun and (recipe_spec(begun.spec["given"]) or {"recipe": None})
    recipe, spec = (
        _resumed(kind, settings, data, schema, old, directory) if old else _prepared(kind, settings, data, schema, {})
    )
    job, test_rows = Job.of(recipe, data), recipe.encode(test)
    job.check_loadable()
    summary = summary or recipe.summary(data)
    for line in summary.splitlines() if progress else ():
        print("gated-jax:", line, file=sys.stderr)
    described = {"settings": {"model": settings.kind, **vars(recipe.settings)}, "environment": environment()}
    description = as_text(described | {"columns": columns, "inputs": inputs})
    describe = functools.cache(lambda: write_text(directory / SETTINGS, description))
    revised, idle = bool(old and old["revision"] != kind.revision), bool(saved and saved.step >= recipe.settings.steps)
    with locked(directory), warnings.catch_warnings():
        if not begun:  # `fit` may yet refuse a resume, which must leave the folder as it was
            describe()
        if revised and not idle:
            warnings.warn(f"an earlier recipe made {directory}: going on from its weights with today's", stacklevel=2)
        warnings.filterwarnings("ignore", "going on from")
        job.fit(
            trained=saved and saved.rebuild("params"),
            directory=directory,
            spec=spec,
            warm_restart=revised or not saved,  # a phase may be of an earlier recipe still
            callbacks=[lambda *_: describe()],
            save_seconds=settings.save_seconds,
            mesh=mesh,
            mixed_precision=settings.mixed_precision,
            progress=progress,
        )
        describe()
        run, sizes = load(directory), (row_count(data), 0) if revised and idle else job.sizes
        counts = dict(zip(("train_rows", "valid_rows", "test_rows"), (*sizes, row_count(test)), strict=True))
        metrics = _metrics(run, test, float(recipe.baseline(job.train, test_rows)))
        run = dataclasses.replace(run, metrics=metrics | {name: count for name, count in counts.items() if count})
        write_text(directory / METRICS, as_text(run.metrics))
        holds, verdict = _verdict(run)
        lead = f"This run {verdict}." + "".join(f" It {line}." for line in summary.splitlines())
        write_text(directory / REPORT, _report(run, data, test, described, lead))
    if not holds:
        warnings.warn(f"this run {verdict}", stacklevel=2)
    return run


def as_text(value: Json) -> str:
    """JSON for people to read."""
    return json.dumps(as_json(value), indent=2) + "\n"


def _prepared(
    kind: type[Recipe], given: Settings, data: Arrays, schema: Schema | None, stored: Json
) -> tuple[Recipe, Json]:
    """The recipe for this data, with any `stored` preprocessing, and its run's spec."""
    fresh = kind.prepare(given, data, schema) if issubclass(kind, TableRecipe) else kind.prepare(given, data)
    preprocessing = {name: stored.get(name, value) for name, value in fresh.preprocessing().items()}
    recipe = kind.restored(vars(fresh.settings), preprocessing)  # so a resumed run has the numbers of an unbroken one
    defaults = [name for name, value in given.of_model().items() if value is None]
    spec = {"revision": kind.revision, "recipe": given.kind, "module": kind.__module__, "data": _checksum(data, schema)}
    return recipe, spec | {"settings": recipe.settings.of_model(), "defaults": defaults, "preprocessing": preprocessing}


def _resumed(
    kind: type[Recipe], given: Settings, data: Arrays, schema: Schema | None, old: Json, directory: Path
) -> tuple[Recipe, Json]:
    """As `_prepared`, for a run that has begun. It keeps its preprocessing, and the defaults that it was given."""

    def check(before: object, now: object, *name: str) -> None:
        if difference := first_difference(before, as_json(now), name):
            raise RunError(f"{directory} holds another run: {difference}. Use another folder")

    summed = _checksum(data, schema)
    check(old["recipe"], given.kind, "recipe")
    check(old["data"] or summed, summed, "the training data's checksum")
    if schema and (table := old["preprocessing"].get("schema")):
        kinds = [each.kind for each in schema.features]
        check([each["kind"] for each in table["features"]], kinds, "the list of the columns' kinds")
    same = old["revision"] == kind.revision
    fixed = {name: value for name, value in old["settings"].items() if name in given.of_model()}
    defaults = old.get("defaults", fixed) if same else fixed  # an earlier recipe may have had a constant default
    settings = given.with_defaults(**{name: fixed[name] for name in defaults if name in fixed})
    if same and settings.steps and as_json(settings.of_model()) == fixed:  # so nothing is left to fit or to fill in
        return kind.restored(vars(settings), old["preprocessing"]), old
    recipe, spec = _prepared(kind, settings, data, schema, old["preprocessing"] if old["data"] else {})
    check(
        spec["preprocessing"] | old["preprocessing"], old["preprocessing"] | spec["preprocessing"]
    )  # with no checksum
    check(fixed, {name: value for name, value in spec["settings"].items() if same or name in fixed})
    return recipe, old if same else spec | {"defaults": list(fixed)}


def _checksum(data: Arrays, schema: Schema | None) -> int:
    """A table's values count alike however narrowly they are held."""
    return checksum(data, widened=schema is not None)


def mesh_for(settings: Settings) -> Mesh | None:
    """The devices that a run trains on, if more than one."""
    devices = jax.local_devices()
    count = settings.devices or (min(settings.cpu_devices(), len(devices)) if jax.default_backend() == "cpu" else 1)
    if count > len(devices):
        raise InputError(f"--devices is {count}, and JAX finds {len(devices)} here")
    return Mesh(devices[:count], "devices") if count > 1 else None


def _check_folder(directory: Path) -> None:
    if directory.exists() and not directory.is_dir():
        raise RunError(f"{directory} is a file, and a run needs a folder")
    if not is_run(directory) and any(not path.name.startswith(".") for path in directory.glob("*")):
        raise RunError(f"{directory} holds other files and no run: choose a new or empty folder")


def _metrics(run: Run, test: Arrays, baseline: float) -> Json:
    """The best member's, with the baseline after the headline. A population adds each one's mean and deviation."""
    finished = [index for index, diverged in enumerate(run.diverged) if not diverged or index == run.best]
    recipe, headline = run.recipe, run.recipe.metric
    each = {index: with_share(recipe, run.table[index]).evaluate(run.members[index], test) for index in finished}
    metrics = {headline: 0, f"{headline}_baseline": baseline, "baseline": recipe.baseline_name} | each[run.best]
    if len(run.members) > 1:
        for name in [name for name, value in each[run.best].items() if isinstance(value, float)]:
            values = [member[name] for member in each.values()]
            metrics |= {f"{name}_mean": float(np.mean(values)), f"{name}_std": float(np.std(values))}
        metrics |= {"best_seed": run.table[run.best]["seed"], "diverged_seeds": sum(run.diverged)}
    return as_json(metrics | {"best_step": run.table[run.best]["step"], "steps": run.step})


def _verdict(run: Run) -> tuple[bool, str]:
    """Whether a run does as well as its baseline, and the words for that."""
    recipe, headline = run.recipe, run.recipe.metric
    ours, theirs = run.metrics[headline], run.metrics[f"{headline}_baseline"]
    gain = ours - theirs if recipe.higher_is_better else theirs - ours
    gain *= not math.isclose(ours, theirs, rel_tol=1e-5, abs_tol=1e-10)  # a skip connection may be the baseline itself
    outcome = "beats" if gain > 0 else "ties with" if gain == 0 else "loses to"
    return gain >= 0, f"{outcome} its baseline, {recipe.baseline_name}: {headline} is {ours:.4g} against {theirs:.4g}"


def _report(run: Run, data: Arrays, test: Arrays, described: Json, lead: str) -> str:
    from gated_jax import plots

    curves = {"Training: each metric against the step.": plots.learning_curves(run.history)} if run.step > 1 else {}
    tables = {"Results": run.metrics, "Settings": described["settings"], "Environment": described["environment"]}
    if isinstance(recipe := run.recipe, TableRecipe) and not recipe.has_images(data):
        figures = recipe.table_plots(run.model, data, test)
    else:
        figures = recipe.plots(run.model, test)
    return plots.report(f"{run.kind} in {run.directory}", tables, curves | figures, lead=lead)
