"""One matrix from a user's file. The file's first bytes tell its format, so its name does not matter."""

import gzip
import io
import math
import zipfile
from collections.abc import Collection
from pathlib import Path
from tokenize import TokenError

import numpy as np

from gated_jax.data.files import checked, opened
from gated_jax.data.tables import parse_table
from gated_jax.errors import InputError

_FORMATS = ".npy, .npz, IDX or CSV"
_IDX_TYPES = {8: ">u1", 9: ">i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def read_matrix(path: Path, *, missing: bool = False) -> np.ndarray:
    """The examples, one a row, of an `.npy`, `.npz`, IDX or delimited text file, gzipped or not.

    An `.npz` file holds one array, or one named `x`. With `missing`, NaN, NA and empty cells come back as NaN.
    """
    array = read_array(path, missing=missing)
    checked(array, str(path), missing=missing)
    return array


def read_named(path: Path, others: Collection[str]) -> dict[str, np.ndarray]:
    """A matrix as `x` and, from an `.npz` file, those of the `others` that it has. It may have those alone."""
    if not zipfile.is_zipfile(path):
        return {"x": read_matrix(path)}
    with opened(path, _FORMATS), np.load(path, allow_pickle=False) as archive:
        named = {key.lower(): np.asarray(archive[key]) for key in archive if key.lower() in ("x", *others)}
    return named or {"x": read_matrix(path)}


def read_array(path: Path, *, missing: bool = False) -> np.ndarray:
    """What `read_matrix` reads, before its shape and values are checked."""
    with opened(path, _FORMATS):
        try:
            raw = path.read_bytes()
            raw = gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
            if raw.startswith(b"\x93NUMPY"):
                return np.load(io.BytesIO(raw), allow_pickle=False)
            if raw.startswith((b"PK\3\4", b"PK\5\6")):
                return _npz(raw)
            if raw.startswith(b"\0\0"):
                return _idx(raw)
            return parse_table(raw.decode("utf-8-sig"), str(path), missing=missing)
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text: save it as UTF-8, or as .npy") from error
        except (MemoryError, RuntimeError, SyntaxError, TokenError, TypeError) as error:  # a damaged .npy or .npz
            raise ValueError(str(error) or "it does not fit in memory") from error


def _npz(raw: bytes) -> np.ndarray:
    with np.load(io.BytesIO(raw), allow_pickle=False) as archive:
        names = [name.removesuffix(".npy") for name in archive.zip.namelist() if name.endswith(".npy")]
        if not names:
            raise ValueError("it is an archive with no arrays; unpack it or, if it is a spreadsheet, save it as CSV")
        chosen = [name for name in names if name.lower() == "x"] or names
        if len(chosen) > 1:
            raise ValueError(f"it holds the arrays {', '.join(map(repr, names))}; name exactly one of them 'x'")
        return np.asarray(archive[chosen[0]])


def _idx(raw: bytes) -> np.ndarray:
    if len(raw) < 4 or raw[2] not in _IDX_TYPES:
        raise ValueError("it is in another binary format")
    shape = np.frombuffer(raw, ">u4", count=raw[3], offset=4)
    values = np.frombuffer(raw, _IDX_TYPES[raw[2]], offset=4 + shape.nbytes)
    if values.size != math.prod(shape.tolist()):
        raise ValueError(f"it is cut short or damaged, with {values.size} values for the shape {shape.tolist()}")
    return values.reshape(shape).astype(values.dtype.newbyteorder("="))
