"""What the readers of users' files share. None runs code from a file, and each fault is an `InputError` of one line."""

import contextlib
import functools
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gated_jax._memory import check_fits
from gated_jax.errors import InputError

PARSED_COPIES = 32  # the memory that text takes as Python objects, in multiples of its size


def text_pieces(path: Path, *, copies: int = PARSED_COPIES) -> Iterator[str]:
    """A UTF-8 file, about a million characters at a time, with any BOM dropped and each line ending as one newline.

    It is refused if the memory would not hold `copies` of it, which is what the caller makes of it.
    """
    with opened(path, "UTF-8 text (save it as UTF-8)"), path.open(encoding="utf-8-sig") as file:
        check_fits(f"reading {path}", copies * path.stat().st_size)
        while piece := file.read(2**20) + file.readline(2**16):
            if "\0" in piece:
                raise ValueError("it holds zero bytes")
            yield piece


@contextlib.contextmanager
def archive_members(path: Path, *, copies: int = PARSED_COPIES) -> Iterator[dict[str, Callable[[], bytes]]]:
    """By its name, a way to read each file of a tar or zip archive, in place. Any other path has none.

    A file is refused if the memory would not hold `copies` of it.
    """

    def read(open_member: Callable[[Any], Any], member: object, name: str, size: int) -> bytes:
        check_fits(f"reading {name} in {path}", copies * size)
        try:
            return open_member(member).read()
        except RuntimeError as error:  # from zipfile
            raise ValueError(f"{name} has a password or an unknown compression: unpack it") from error

    is_file = stat.S_ISREG(path.stat().st_mode)  # a pipe cannot be read twice
    if is_file and tarfile.is_tarfile(path):
        with tarfile.open(path) as tar:
            yield {
                each.name: functools.partial(read, tar.extractfile, each, each.name, each.size)
                for each in tar
                if each.isfile()
            }
    elif is_file and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as zipped:
            yield {
                each.filename: functools.partial(read, zipped.open, each, each.filename, each.file_size)
                for each in zipped.infolist()
                if not each.is_dir()
            }
    else:
        yield {}


@contextlib.contextmanager
def opened(path: Path, expected: str) -> Iterator[None]:
    """Turns a fault in reading a file into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {path} as {expected}: {error}") from error
