"""JAX's compilation cache, in the user's own folder and of a bounded size."""

import contextlib
import os
import sys
from pathlib import Path

import platformdirs

_MOST_BYTES = 2**29


def keep_compiled_programs() -> None:
    """Turns the cache on, so that a second run starts quickly. A user's own settings stand."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with contextlib.suppress(OSError):  # without a cache, runs only start more slowly
            if folder := _private(platformdirs.user_cache_path("gated_jax") / "compiled"):
                _set("jax_compilation_cache_dir", str(folder))
                _prune(folder)
    _set("jax_persistent_cache_min_compile_time_secs", 0)


def _set(option: str, value: str | int) -> None:
    """JAX reads the environment as it is imported, which a user's own recipe has done already."""
    if option.upper() not in os.environ:
        os.environ[option.upper()] = str(value)
        if "jax" in sys.modules:
            sys.modules["jax"].config.update(option, value)


def _private(folder: Path) -> Path | None:
    """Whoever can write a compiled program can run code as this user, so a folder open to others is not used."""
    for each in (folder.parent, folder):
        each.mkdir(0o700, parents=True, exist_ok=True)
        if hasattr(os, "getuid") and (each.stat().st_uid != os.getuid() or each.stat().st_mode & 0o002):
            return None
        each.chmod(0o700)
    return folder


def _prune(folder: Path) -> None:
    """Deletes the oldest programs past the limit. JAX's own bound reads the whole folder for each program it adds."""
    total = 0
    for entry in sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime):
        if (total := total + entry.stat().st_size) > _MOST_BYTES:
            Path(entry).unlink()
