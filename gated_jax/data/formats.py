"""The arrays in a user's file or folder. A file's first bytes tell its format, so its name does not matter."""

import contextlib
import functools
import gzip
import io
import math
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from tokenize import TokenError

import numpy as np

from gated_jax import _memory
from gated_jax.data.files import opened
from gated_jax.data.images import image_folder
from gated_jax.data.matlab import is_octave, matlab_arrays, octave_arrays
from gated_jax.data.tables import Table
from gated_jax.errors import InputError

Contents = dict[str, Callable[[], np.ndarray]]

UNNAMED = ""

_ARRAY_COPIES, _TABLE_COPIES = 2, 5  # the memory that reading takes, in multiples of the unpacked size
_IDX_TYPES = {8: ">u1", 9: ">i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


@contextlib.contextmanager
def contents(path: Path, *, missing: bool = False) -> Iterator[Contents]:
    """By its name, a way to read each array. A format that holds only one has it under `UNNAMED`."""
    with opened(path, ".npy, .npz, .mat, IDX, a table or a folder of images"), contextlib.ExitStack() as stack:
        try:
            yield image_folder(path) if path.is_dir() else _of_file(path, stack.enter_context(path.open("rb")), missing)
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text: save it as UTF-8, or as .npy") from error
        except (MemoryError, RuntimeError, SyntaxError, TokenError, TypeError) as error:  # a damaged .npy or .npz
            raise ValueError(str(error) or "it does not fit in memory") from error


def _of_file(path: Path, file: io.BufferedIOBase, missing: bool) -> Contents:
    file = file if file.seekable() else _buffered(file.read, path)  # a pipe
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    start = file.read(6)
    file.seek(0)
    if start.startswith(b"\x1f\x8b"):
        return _of_file(path, _buffered(gzip.GzipFile(fileobj=file).read, path), missing)
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        is_workbook = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & {*zipfile.ZipFile(file).namelist()}
        return {UNNAMED: Table(file, path, "workbook", missing)} if is_workbook else _npz(path, file)
    if start.startswith((b"\xd0\xcf\x11\xe0", b"PAR1\x15")):
        return {UNNAMED: Table(file, path, "parquet" if start.startswith(b"PAR1") else "workbook", missing)}
    if start == b"MATLAB" and file.read(128).endswith((b"IM", b"MI")):
        return matlab_arrays(path, file)
    file.seek(0)
    if is_octave(file.read(1024)):
        return octave_arrays(path, file)
    file.seek(0)
    is_table = not start.startswith((b"\x93NUMPY", b"\0\0"))
    _memory.check_fits(f"reading {path}", size * (_TABLE_COPIES if is_table else _ARRAY_COPIES))
    if is_table:
        return {UNNAMED: Table(file, path, "text", missing)}
    return {UNNAMED: lambda: _idx(file.read()) if start.startswith(b"\0\0") else np.load(file, allow_pickle=False)}


def _buffered(read: Callable[[int], bytes], path: Path) -> io.BufferedIOBase:
    """A stream whose length is known only once it has been read."""
    buffer = io.BytesIO()
    while buffer.write(read(2**24)):
        _memory.check_fits(f"unpacking even part of {path}", 2 * _ARRAY_COPIES * buffer.tell())
    return buffer


def _npz(path: Path, file: io.BufferedIOBase) -> Contents:
    archive = zipfile.ZipFile(file)

    def read(member: zipfile.ZipInfo) -> np.ndarray:
        _memory.check_fits(f"reading {path}", _ARRAY_COPIES * member.file_size)
        return np.lib.format.read_array(archive.open(member), allow_pickle=False)

    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    if not members:
        raise ValueError("it is an archive with no arrays; unpack it")
    return {member.filename.removesuffix(".npy"): functools.partial(read, member) for member in members}


def _idx(raw: bytes) -> np.ndarray:
    if len(raw) < 4 or raw[2] not in _IDX_TYPES:
        raise ValueError("it is in another binary format")
    shape = np.frombuffer(raw, ">u4", count=raw[3], offset=4)
    values = np.frombuffer(raw, _IDX_TYPES[raw[2]], offset=4 + shape.nbytes)
    if values.size != math.prod(shape.tolist()):
        raise ValueError(f"it is cut short or damaged, with {values.size} values for the shape {shape.tolist()}")
    return values.reshape(shape).astype(values.dtype.newbyteorder("="))
