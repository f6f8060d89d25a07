"""Samples and predictions as files, in the format that each name's suffix says."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

import gated_jax
from gated_jax._atomic import replacing
from gated_jax.data.frames import as_table
from gated_jax.data.rows import Arrays
from gated_jax.data.schema import Schema
from gated_jax.errors import InputError

Writer = Callable[[BinaryIO, Arrays], object]

_NOT_TEXT = ".png", ".gif", ".npy", ".npz"


def write_samples(path: Path, arrays: Arrays, schema: Schema | None = None) -> None:
    """Writes text as it is, and other samples in the format that the path's suffix names. A table's are like it."""
    if "text" in arrays:
        return _write(path, arrays, {} if path.suffix.lower() in _NOT_TEXT else {path.suffix.lower(): _text})
    writers: dict[str, Writer] = {
        ".png": lambda file, arrays: gated_jax.plots.generated(arrays).savefig(file, format="png", dpi=150),
        ".npz": _npz,
        ".npy": lambda file, arrays: np.save(file, arrays["samples"]),
        ".csv": lambda file, arrays: np.savetxt(file, _flat(arrays["samples"]).astype(float), "%s", ","),
    }
    if schema:
        writers |= _tables(lambda: as_table(arrays, schema), header=schema.has_names)
    return _write(path, arrays, writers | ({".gif": _animation} if "parents" in arrays else {}))


def write_predictions(
    path: Path, arrays: Arrays, schema: Schema | None = None, given: pd.DataFrame | None = None
) -> str:
    """Writes a table, named arrays or text, as the path's suffix says, and tells what it holds."""
    writers = _tables(lambda: as_table(arrays, schema, given)) | {".npz": _npz, "": _npz}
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


def write_table(file: Any, table: pd.DataFrame, separator: str = ",", *, header: bool = True) -> None:
    """As delimited text."""
    table.to_csv(file, sep=separator, header=header, index=False, lineterminator="\n")


def _tables(table: Callable[[], pd.DataFrame], *, header: bool = True) -> dict[str, Writer]:
    return {
        ".csv": lambda file, _: write_table(file, table(), header=header),
        ".tsv": lambda file, _: write_table(file, table(), "\t", header=header),
    }


def _flat(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), -1)


def _animation(file: BinaryIO, arrays: Arrays) -> None:
    seconds = float(arrays["frame_seconds"])
    stride = max(round(0.04 / seconds), 1)  # players slow down a GIF of more than 50 frames a second
    animation = gated_jax.plots.skeleton_animation(
        {"": arrays["samples"][::stride]}, arrays["parents"].tolist(), frame_seconds=stride * seconds
    )
    with tempfile.TemporaryDirectory() as scratch:  # Matplotlib saves an animation only by name
        animation.save(path := Path(scratch, "samples.gif"), "pillow")
        file.write(path.read_bytes())
