"""Checked arrays, with one example a row, from any of the `formats`."""

import os
from collections.abc import Collection
from pathlib import Path

import numpy as np

from gated_jax.data.formats import UNNAMED, Contents, contents
from gated_jax.errors import InputError

_MOST_REPEATED_VALUES = 20_000_000


def read_matrix(path: str | os.PathLike[str], *, missing: bool = False) -> np.ndarray:
    """Reads one array of examples from a file or from a folder of images.

    Args:
        path: An `.npy`, `.npz`, `.mat`, IDX or table (CSV, TSV, Excel, Parquet) file, gzipped or not, or a folder of
            images. Of several arrays, the one named `x` is read.
        missing: Whether NaN, NA and empty cells are allowed. They come back as NaN.

    Returns:
        Real numbers with one example a row: `(rows, features)`, or `(rows, height, width, ...)` for images.

    Raises:
        InputError: The file cannot be read, or holds no such array of finite numbers.
    """
    return checked(read_array(Path(path), missing=missing), str(path), missing=missing)


def read_with_weights(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """A matrix, with NaN where it is missing, and any array `weight` beside it."""
    with contents(path, missing=True) as found:
        weight = _matching(path, found, ["weight"]).get("weight") if len(found) > 1 else None
        others = {name: read for name, read in found.items() if read is not weight}
        return checked(_chosen(path, others, ())["x"](), str(path), missing=True), weight() if weight else None


def weighted(x: np.ndarray, weight: np.ndarray | None, name: str) -> dict[str, np.ndarray]:
    """Rows `x`, and each one's relative `weight`. Whole numbers are counts, so those repeat the rows instead."""
    if weight is None:
        return {"x": x}
    if weight.dtype.kind not in "biuf" or weight.shape not in ((len(x),), (len(x), 1)):
        raise InputError(f"{name} needs a number as the weight of each of its {len(x)} rows, not shape {weight.shape}")
    weight = weight.ravel().astype(float)
    if not (np.isfinite(weight) & (weight >= 0)).all() or not weight.any():
        raise InputError(f"the weights of {name} must be finite and not negative, and not all zero")
    if (weight % 1 == 0).all() and weight.sum() * x[0].size <= max(_MOST_REPEATED_VALUES, x.size):
        return {"x": x.repeat(weight.astype(int), 0)}
    return {"x": x[weight > 0], "weight": weight[weight > 0] / weight.max()}


def read_arrays(
    path: str | os.PathLike[str], names: Collection[str], *, at_least: int | None = None, labels: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """Reads named arrays with the same number of rows from a file or a folder of images, and checks them.

    Args:
        path: An `.npz` or `.mat` file, or a folder of images. A folder gives `x`, with `label` if each class has a
            subfolder, or `x` and `y` from subfolders of those names.
        names: The arrays to read. The file's names match in any case, and its other arrays are ignored.
        at_least: How many of `names` must be there. By default, all.
        labels: The arrays that hold a class, a number or text, for each row. Those not among `names` are optional.

    Returns:
        The arrays that were found, by name. All but the labels are finite real numbers with two axes or more.

    Raises:
        InputError: The file cannot be read, lacks an array, or fails those checks.
    """
    with contents(Path(path)) as found:
        matches = _matching(path, found, (*names, *labels))
        if len(matches.keys() & names) < (at_least or len(names)):
            wanted = f"{at_least} of " * bool(at_least) + f"the arrays {', '.join(map(repr, names))}"
            held = "only one, with no name: save them as an .npz file" if UNNAMED in found else _listed(found)
            raise InputError(f"{path} must hold {wanted}, but holds {held}")
        arrays = {name: read() for name, read in matches.items()}
    return checked_arrays(arrays, labels=labels, source=f"{path}: ")


def read_named(path: str | os.PathLike[str], others: Collection[str]) -> dict[str, np.ndarray]:
    """Reads `x` and other named arrays from a file, without checking their shapes or values.

    Args:
        path: An `.npy`, `.npz`, `.mat`, IDX or table file, gzipped or not, or a folder of images.
        others: The names to look for besides `x`. The file's names match in any case.

    Returns:
        Those of the arrays that the file has, by name; or, where it has none of them, its only array as `x`.
    """
    with contents(Path(path)) as found:
        return {name: read() for name, read in _chosen(path, found, others).items()}


def read_array(path: Path, *, missing: bool = False) -> np.ndarray:
    """What `read_matrix` reads, before its shape and values are checked."""
    with contents(path, missing=missing) as found:
        return _chosen(path, found, ())["x"]()


def _chosen(path: object, found: Contents, others: Collection[str]) -> Contents:
    if matches := _matching(path, found, ("x", *others)):
        return matches
    if len(found) != 1:
        raise InputError(f"{path} holds {_listed(found)}; name exactly one of them 'x'")
    return {"x": next(iter(found.values()))}


def _matching(path: object, found: Contents, names: Collection[str]) -> Contents:
    keys = {name: [key for key in found if key.lower() == name.lower()] for name in names}
    if any(len(alike) > 1 for alike in keys.values()):
        raise InputError(f"{path} holds arrays whose names differ only in case: {_listed(found)}")
    return {name: found[alike[0]] for name, alike in keys.items() if alike}


def _listed(found: Contents) -> str:
    return ", ".join(map(repr, found)) or "nothing"


def checked_arrays(
    arrays: dict[str, np.ndarray], *, labels: Collection[str] = (), source: str = "", missing: bool = False
) -> dict[str, np.ndarray]:
    """Arrays that have each been `checked`, and have the same number of rows."""
    arrays = {
        name: _labels(array, source + name) if name in labels else checked(array, source + name, missing=missing)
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
    if array.dtype.kind in "OV":
        raise InputError(f"{name} must hold plain numbers or names, none of them empty, not cells or structs")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinite values, but every row needs a class")
    return array
