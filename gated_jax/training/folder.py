"""A run's folder: where it may be, and who may write in it."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import filelock

from gated_jax.errors import RunError

CHECKPOINTS, HISTORY, LOCK = "checkpoints", "history.jsonl", ".gated-jax.lock"

_ADDRESS = re.compile(r"[A-Za-z][\w+.-]+:[/\\]")  # `Path` leaves one slash of two; a drive has one letter


def local_path(path: str | os.PathLike[str]) -> Path:
    """Refuses an address such as `s3://bucket/run`, which `Path` would take for a folder named `s3:`."""
    if _ADDRESS.match(os.fspath(path)):
        address = re.sub(":/+", "://", os.fspath(path), count=1)
        raise RunError(f"{address} is not a local path: mount the bucket, or work in a local folder and copy that")
    return Path(path)


def is_run(directory: Path) -> bool:
    """Whether training has written in a folder."""
    return (directory / LOCK).exists() or any(directory.glob(f"{CHECKPOINTS}/*/spec/spec.json"))


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Makes the run's folder and keeps other writers out of it. The holder may enter again."""
    whole = local_path(directory).resolve()
    if os.sep == "/" and "\\" in str(whole):  # Orbax would read it as a separator, and write elsewhere
        raise RunError(f"a run's path cannot hold a backslash: {whole}")
    if whole.parts[1:2] in (("gs",), ("s3",), ("az",), ("hf",)):
        raise RunError(f"Orbax takes a path under /{whole.parts[1]} for a bucket's: choose another place than {whole}")
    foreign = [] if is_run(whole) else [*whole.glob(HISTORY), *whole.glob(f"{CHECKPOINTS}/*")]
    if foreign:
        raise RunError(f"{directory} holds no run, and training would replace {foreign[0]}: choose another folder")
    whole.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(whole / LOCK, timeout=0, is_singleton=True)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise RunError(f"another process is training in {directory}") from None
    try:
        yield
    finally:
        lock.release()
