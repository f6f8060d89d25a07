"""The software and hardware that a result came from."""

import os
import platform
from importlib import metadata

import jax

import gated_jax


def environment() -> dict[str, str]:
    """Versions and devices. It names no machine, user or path, so it can be published."""
    packages = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    hardware = f"{cores} {platform.machine()} CPU cores"
    if jax.default_backend() != "cpu":
        hardware = f"{jax.device_count()} x {jax.devices()[0].device_kind}"
    versions = {"python": platform.python_version(), "gated-jax": gated_jax.__version__}
    return versions | {package: metadata.version(package) for package in packages} | {"hardware": hardware}
