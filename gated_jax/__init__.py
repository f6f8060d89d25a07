"""Networks that multiply, settle and remember, as pure JAX functions."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gated_jax import (
        data,
        energy,
        errors,
        estimators,
        gating,
        layers,
        memory,
        nn,
        noise,
        optim,
        plots,
        recipes,
        recurrent,
        relational,
        training,
        units,
    )
    from gated_jax._types import Node
    from gated_jax.recipes.driver import train
    from gated_jax.recipes.run import Run, load

__version__ = "0.8.0"
__all__ = [
    "Node",
    "Run",
    "data",
    "energy",
    "errors",
    "estimators",
    "gating",
    "layers",
    "load",
    "memory",
    "nn",
    "noise",
    "optim",
    "plots",
    "recipes",
    "recurrent",
    "relational",
    "train",
    "training",
    "units",
]

_HOMES = {"Node": "_types", "Run": "recipes.run", "load": "recipes.run", "train": "recipes.driver"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `gated-jax --help` need not wait for JAX."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__
