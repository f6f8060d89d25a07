"""Refusing at once what would run out of memory later."""

import psutil

from gated_jax.errors import InputError


def machine_bytes() -> int:
    """The host's memory."""
    return psutil.virtual_memory().total


def check_fits(what: str, needed: float, available: int | None = None) -> None:
    """Refuses something that needs more bytes than are `available`, by default on the host."""
    available = machine_bytes() if available is None else available
    if needed > available:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and there are {available / 1e9:,.1f} GB"
        )
