"""Refusing at once what would run out of memory later."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

from gated_jax.errors import InputError

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def machine_bytes() -> int:
    """The host's memory, or the less that a container or a scheduler allows."""
    return min([psutil.virtual_memory().total, *_allowances()])


def check_fits(what: str, needed: float, available: int | None = None) -> None:
    """Refuses something that needs more bytes than are `available`, by default on the host."""
    available = machine_bytes() if available is None else available
    if needed > available:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and there are {available / 1e9:,.1f} GB"
        )


def _allowances() -> Iterator[int]:
    """The limits of this process's control groups and of those above them, under either version of Linux's layout."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            for each in (path := Path(group.lstrip("/")), *path.parents):
                limit = _GROUPS / controllers / each / ("memory.limit_in_bytes" if controllers else "memory.max")
                with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                    yield int(limit.read_text())
