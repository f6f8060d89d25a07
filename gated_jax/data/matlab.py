"""The variables that MATLAB and Octave save, with one example a row."""

import functools
import io
import math
import re
import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from gated_jax._memory import check_fits
from gated_jax.data.files import PARSED_COPIES
from gated_jax.errors import InputError

_NUMERIC = re.compile(
    r"# type: (?:global )?(?:(?:float |bool |u?int\d+ )?(?:matrix|scalar)|bool)\s+"
    r"(?:# rows: (\d+)\s+# columns: (\d+)|# ndims: \d+\s+([\d ]+))?([^#]*)"
)


def matlab_arrays(path: Path, file: io.BufferedIOBase) -> dict[str, Callable[[], np.ndarray]]:
    """By its name, a way to read each variable of a binary file."""
    from scipy import io as matlab
    from scipy import sparse

    def parsed(function: Callable[..., Any], **options: Any) -> Any:
        try:
            return function(file, **options)
        except NotImplementedError as error:
            raise InputError(f"{path} is a MATLAB 7.3 file: save it again with -v7") from error
        except Exception as error:  # SciPy reports damage through many types
            objects = "a string, categorical, table or datetime, which must be saved as numbers or a cellstr"
            raise InputError(f"{path} is a damaged MATLAB file, or holds {objects} ({error})") from error

    shapes = {name: shape for name, shape, _ in parsed(matlab.whosmat)}

    def read(name: str) -> np.ndarray:
        check_fits(f"reading {path}", 2 * 8 * math.prod(shapes[name]))
        array = parsed(matlab.loadmat, variable_names=[name])[name]
        array = array.toarray() if sparse.issparse(array) else np.asarray(array)
        if array.dtype == object and all(np.shape(cell) == (1,) for cell in array.flat):  # a cell array of names
            array = np.concatenate(list(array.flat)).reshape(array.shape)
        array = np.char.rstrip(array) if array.dtype.kind == "U" else array  # a char matrix is padded
        return _by_rows(array, shapes.values(), f"{name} in {path}")

    return {name: functools.partial(read, name) for name in shapes}


def is_octave(start: bytes) -> bool:
    """Whether a file begins as one of Octave's own formats."""
    return bool(re.match(rb"Octave-1-[LB]|(?:#.*\n)?# name: .*\n# type: ", start))


def octave_arrays(path: Path, file: io.BufferedIOBase) -> dict[str, Callable[[], np.ndarray]]:
    """The same for Octave's text, which its `save` writes by default. Every variable must be of real numbers."""
    check_fits(f"reading {path}", PARSED_COPIES // 2 * file.seek(0, io.SEEK_END))
    file.seek(0)
    start, *parts = re.split(r"^# name: (\S+)\s+", file.read().decode("latin-1"), flags=re.MULTILINE)
    if start.startswith("Octave"):
        raise InputError(f"{path} is in Octave's binary format: save it again with -v7")
    arrays = {}
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        if not (match := _NUMERIC.fullmatch(text)):
            raise InputError(f"{path} is Octave's text, and {name} is no plain matrix: save it again with -v7")
        shape = [int(size) for size in (match[3].split() if match[3] else (match[1] or 1, match[2] or 1))]
        values = np.array(match[4].replace("NA", "nan").split(), float)
        if values.size != math.prod(shape):
            raise ValueError(f"it is cut short or damaged, with {values.size} values for {name} of shape {shape}")
        arrays[name] = values.reshape(shape, order="F" if match[3] else "C")
    shapes = [array.shape for array in arrays.values()]
    return {name: functools.partial(_by_rows, array, shapes, f"{name} in {path}") for name, array in arrays.items()}


def _by_rows(array: np.ndarray, shapes: Collection[tuple[int, ...]], name: str) -> np.ndarray:
    """A variable with its examples along the first axis, as far as the `shapes` of all in its file tell."""
    if array.ndim > 2:
        lengths = {max(shape) for shape in shapes if shape and math.prod(shape) == max(shape) > 1}
        return np.moveaxis(array, -1, 0) if _examples_last(array.shape, lengths, name) else array
    # MATLAB has no vectors, so labels often come as one row.
    counts = {size for shape in shapes for size in (*shape[:1], *shape[2:][-1:])}
    return array[0] if array.shape == (1, array.size) and array.size in counts - {1} else array


def _examples_last(shape: tuple[int, ...], lengths: set[int], name: str) -> bool:
    """Whether a stack is MATLAB's usual height x width x count. The `lengths` of vectors, such as labels, decide."""
    first, second, *_, last = shape
    if first in lengths or last in lengths:
        return first not in lengths
    size = " x ".join(map(str, shape))
    if (first == second != last) if len(shape) == 3 else (shape[-2] in (1, 3) and last not in (1, 3)):
        warnings.warn(f"{name} is {size}, and is read as {last} images", stacklevel=2)
        return True
    if len(shape) == 3 and second != last:
        remedy = "save it as x, beside a vector with an entry for each example, such as label"
        if last > max(first, second):
            raise InputError(f"{name} is {size}, which may be {first} examples or {last} images: {remedy}")
        warnings.warn(f"{name} is {size}, and is read as {first} examples; for {last} images, {remedy}", stacklevel=2)
    return False
