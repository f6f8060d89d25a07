"""Samples and predictions as files, and the guard that keeps them from replacing what a run needs."""

import csv
import io
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gated_jax._atomic import replacing
from gated_jax.data.rows import Arrays
from gated_jax.errors import InputError
from gated_jax.recipes.job import PHASES
from gated_jax.recipes.settings import Settings
from gated_jax.training.folder import CHECKPOINTS, HISTORY, LOCK, is_run, local_path

METRICS, REPORT, SETTINGS = "metrics.json", "report.html", "settings.json"

_OWN_NAMES = CHECKPOINTS, HISTORY, LOCK, PHASES, METRICS, REPORT, SETTINGS
_NOT_TEXT = ".png", ".gif", ".npy", ".npz"

Writer = Callable[[BinaryIO, Arrays], object]


def input_paths(settings: Settings, directory: Path) -> list[str]:
    """A run's inputs, from the root and from its folder, so that they are known whether it moves with them or not."""
    paths = [Path(path).resolve() for path in (settings.data, settings.test_data) if path]
    nearby = [os.path.relpath(path, directory.resolve()) for path in paths if path.drive == directory.resolve().drive]
    return [*map(str, paths), *nearby]


def check_inputs_outside(settings: Settings, directory: Path) -> None:
    """Refuses to train on a file that the run itself would write."""
    for path in filter(None, (settings.data, settings.test_data)):
        if any(_within(local_path(path), directory / name) for name in _OWN_NAMES):
            raise InputError(f"the run in {directory} would overwrite its input {path}: copy that elsewhere")


def check_output(out: Path, directory: Path, *others: Path) -> None:
    """Refuses an output that would replace an input of the run, one of `others`, or any run's own file."""
    for folder in filter(is_run, [directory, *local_path(out).resolve().parents]):
        if any(_within(out, folder / name) for name in _OWN_NAMES):
            raise InputError(f"--out would overwrite {out}, which belongs to the run in {folder}")
    described = json.loads((directory / SETTINGS).read_text("utf-8")) if (directory / SETTINGS).exists() else {}
    typed = filter(None, map(described.get("settings", {}).get, ("data", "test_data")))  # relative to an unknown place
    inputs = [base / path for path in typed for base in (Path(), *directory.resolve().parents)]
    for path in [*others, *inputs, *(directory.resolve() / path for path in described.get("inputs", ()))]:
        if out.exists() and _within(out, path) and not _within(directory, path) & _within(out, directory):
            raise InputError(f"--out would overwrite the input {out}")


def _within(path: Path, place: Path) -> bool:
    """Whether a path is at a place or under it, through any link or spelling."""
    whole = path.resolve()
    same = (each.exists() and place.exists() and each.samefile(place) for each in (whole, *whole.parents))
    return whole.is_relative_to(place.resolve()) or any(same)


def picture(arrays: Arrays) -> Any:
    """The samples as images, with a row for each class where they have one; or frames as curves over time."""
    from gated_jax import plots

    samples = arrays["samples"]
    if "frame" in arrays:
        return plots.traces(samples.reshape(len(samples), -1))
    images = samples.reshape(-1, *plots.image_shape(samples.shape[1:]))
    if "label" not in arrays:
        return plots.image_grid(images)
    counts = np.unique(arrays["label"], return_counts=True)[1]
    return plots.image_grid(images[np.argsort(arrays["label"], kind="stable")], columns=int(counts.max()))


def write_samples(path: Path, arrays: Arrays) -> None:
    """Writes text as it is, and other samples in the format that the path's suffix names."""
    if "text" in arrays:
        return _write(path, arrays, {} if path.suffix.lower() in _NOT_TEXT else {path.suffix.lower(): _text})
    writers: dict[str, Writer] = {
        ".png": lambda file, arrays: picture(arrays).savefig(file, format="png", dpi=150),
        ".npz": _npz,
        ".npy": lambda file, arrays: np.save(file, arrays["samples"]),
        ".csv": lambda file, arrays: np.savetxt(file, _flat(arrays["samples"]).astype(float), "%s", ","),
    }
    if path.suffix.lower() == ".gif" and "parents" in arrays:
        return _animate(path, arrays)
    return _write(path, arrays, writers)


def write_predictions(path: Path, arrays: Arrays) -> str:
    """Writes a table, named arrays or text, as the path's suffix says, and tells what it holds."""
    writers: dict[str, Writer] = {".csv": _table(","), ".tsv": _table("\t"), ".npz": _npz, "": _npz}
    if "text" in arrays and path.suffix.lower() not in (".csv", ".tsv", *_NOT_TEXT):
        _write(path, arrays, {path.suffix.lower(): _text})
        return f"{len(str(arrays['text']).splitlines())} lines"
    arrays = {name: np.asarray(array) for name, array in arrays.items() if name != "text"}
    _write(path, arrays, writers)
    return ", ".join(f"{name} {array.shape}" for name, array in arrays.items())


def _write(path: Path, arrays: Arrays, writers: dict[str, Writer]) -> None:
    if path.suffix.lower() not in writers:
        raise InputError(f"cannot write {path}: its name must end in {', '.join(filter(None, writers)) or '.txt'}")
    with replacing(path) as file:
        writers[path.suffix.lower()](file, arrays)


def _npz(file: BinaryIO, arrays: Any) -> None:
    np.savez(file, **arrays)


def _text(file: BinaryIO, arrays: Arrays) -> None:
    file.write(str(arrays["text"]).encode(errors="backslashreplace"))


def _table(separator: str) -> Writer:
    """An array with several values a row gets the columns `h_1`, `h_2`, ...; probabilities are named by class."""

    def write(file: BinaryIO, arrays: Arrays) -> None:
        parts, header = {name: _flat(array) for name, array in arrays.items() if name != "classes"}, []
        for name, part in parts.items():
            ends = arrays["classes"] if name == "probabilities" and "classes" in arrays else range(1, part.shape[1] + 1)
            header += [name] if arrays[name].ndim == 1 else [f"{name}_{end}" for end in ends]
        table = csv.writer(
            text := io.TextIOWrapper(file, "utf-8", newline=""), delimiter=separator, lineterminator="\n"
        )
        table.writerow(header)
        table.writerows(
            [cell for part in row for cell in part.astype(str)] for row in zip(*parts.values(), strict=True)
        )
        text.detach()

    return write


def _flat(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), -1)


def _animate(path: Path, arrays: Arrays) -> None:
    from gated_jax import plots

    seconds = float(arrays["frame_seconds"])
    stride = max(round(0.04 / seconds), 1)  # players slow down a GIF of more than 50 frames a second
    animation = plots.skeleton_animation(
        {"": arrays["samples"][::stride]}, arrays["parents"].tolist(), frame_seconds=stride * seconds
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    animation.save(path, "pillow")
