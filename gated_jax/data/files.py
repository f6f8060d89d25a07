"""What the readers of users' files share. None runs code from a file, and each fault is an `InputError` of one line."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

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
