"""Keeps outputs from replacing what a run needs: its inputs, and its own files."""

import json
import os
from pathlib import Path
from typing import Any

from gated_jax.errors import InputError
from gated_jax.recipes.settings import Settings
from gated_jax.training.folder import CHECKPOINTS, HISTORY, LOCK, is_run, local_path

METRICS, PHASES, REPORT, SETTINGS = "metrics.json", "phases", "report.html", "settings.json"

_OWN_NAMES = CHECKPOINTS, HISTORY, LOCK, METRICS, PHASES, REPORT, SETTINGS


def read_json(path: Path) -> dict[str, Any]:
    """A file that an interrupted run may lack."""
    return json.loads(path.read_text("utf-8")) if path.exists() else {}


def input_paths(settings: Settings, directory: Path) -> list[str]:
    """All that a run has read, from the root and from its folder, so that it is known whether it moves too or not."""
    paths = [local_path(path).resolve() for path in (settings.data, settings.test_data) if path]
    for path in paths:
        if any(_within(path, directory / name) for name in _OWN_NAMES):
            raise InputError(f"the run in {directory} would overwrite its input {path}: copy that elsewhere")
    nearby = [os.path.relpath(path, directory.resolve()) for path in paths if path.drive == directory.resolve().drive]
    return sorted({*map(str, paths), *nearby, *read_json(directory / SETTINGS).get("inputs", ())})


def check_output(out: Path, directory: Path, *others: Path) -> None:
    """Refuses an output that would replace an input of the run, one of `others`, or any run's own file."""
    for folder in filter(is_run, [directory, *local_path(out).resolve().parents]):
        if any(_within(out, folder / name) for name in _OWN_NAMES):
            raise InputError(f"--out would overwrite {out}, which belongs to the run in {folder}")
    described, home = read_json(directory / SETTINGS), directory.resolve()
    # With no list of inputs, the paths are as they were typed, in a folder that is not known.
    typed = [Path(path) for path in map(described.get("settings", {}).get, ("data", "test_data")) if path]
    guessed = [base / path for path in typed if path.stem.strip(".") for base in (Path.cwd(), *home.parents)]
    for path in [*others, *(home / path for path in described.get("inputs", guessed))]:
        if out.exists() and _within(out, path) and not (_within(home, path) and _within(out, home)):
            raise InputError(f"--out would overwrite the input {out}")


def _within(path: Path, place: Path) -> bool:
    """Whether a path is at a place or under it, through any link or spelling."""
    whole = path.resolve()
    same = (each.exists() and place.exists() and each.samefile(place) for each in (whole, *whole.parents))
    return whole.is_relative_to(place.resolve()) or any(same)
