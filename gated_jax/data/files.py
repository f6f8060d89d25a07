"""Readers for users' files. None of them runs code from a file, and each fault is an `InputError` of one line."""

import contextlib
import os
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from gated_jax.errors import InputError


def read_arrays(
    path: str | os.PathLike[str], names: Collection[str], *, at_least: int | None = None, labels: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """The named arrays of an `.npz` file, each with one example a row and the same number of rows.

    Names match in any case. All of them must be there, or `at_least` so many. `labels` names arrays with a
    class, a number or text, for each row; those that are not among `names` are optional. Other arrays are ignored.
    """
    path = Path(path)
    with opened(path, "an .npz file (write one with numpy.savez)"), path.open("rb") as file:
        archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
        matches = {name: [key for key in archive if key.lower() == name] for name in (*names, *labels)}
        held = ", ".join(map(repr, archive)) or "nothing"
        if sum(bool(matches[name]) for name in names) < (at_least or len(names)):
            wanted = f"{at_least} of " if at_least else ""
            raise InputError(f"{path} must hold {wanted}the arrays {', '.join(map(repr, names))}, but holds {held}")
        if any(len(keys) > 1 for keys in matches.values()):
            raise InputError(f"{path} holds arrays whose names differ only in case: {held}")
        arrays = {name: np.asarray(archive[keys[0]]) for name, keys in matches.items() if keys}
    return checked_arrays(arrays, labels=labels, source=f"{path}: ")


def checked_arrays(
    arrays: dict[str, np.ndarray], *, labels: Collection[str] = (), source: str = ""
) -> dict[str, np.ndarray]:
    """Arrays that have each been `checked`, and have the same number of rows."""
    arrays = {
        name: _labels(array, source + name) if name in labels else checked(array, source + name)
        for name, array in arrays.items()
    }
    if len({len(array) for array in arrays.values()}) > 1:
        shapes = " and ".join(f"{name} has shape {array.shape}" for name, array in arrays.items())
        raise InputError(f"{source}the arrays must have the same number of rows, but {shapes}")
    return arrays


def checked(array: np.ndarray, name: str, *, missing: bool = False) -> np.ndarray:
    """An array, once it is known to hold at least one row of finite, real numbers, or NaN if `missing`."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    if array.ndim < 2 or not array.size:
        raise InputError(f"{name} must have shape (rows, features) or (rows, height, width), not {array.shape}")
    if not (finite := ~np.isinf(array) if missing else np.isfinite(array)).all():
        first = np.unravel_index(finite.argmin(), array.shape)
        value = "NaN" if np.isnan(array[first]) else "an infinite value"
        raise InputError(
            f"{name} holds {value} at index {[int(i) for i in first]} ({(~finite).sum()} not finite in all)"
        )
    return array


def _labels(array: np.ndarray, name: str) -> np.ndarray:
    if not array.ndim:
        raise InputError(f"{name} must have an entry for each row, not a single value")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinite values, but every row needs a class")
    return array


def text_pieces(path: Path) -> Iterator[str]:
    """A UTF-8 file, about a million characters at a time, with any BOM dropped and each line ending as one newline."""
    with opened(path, "UTF-8 text (save it as UTF-8)"), path.open(encoding="utf-8-sig") as file:
        while piece := file.read(2**20) + file.readline(2**16):
            if "\0" in piece:
                raise ValueError("it holds zero bytes")
            yield piece


@contextlib.contextmanager
def opened(path: Path, expected: str) -> Iterator[None]:
    """Turns a fault in reading a file into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {path} as {expected}: {error}") from error
