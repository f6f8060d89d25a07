"""Recipes lead from a file to a trained model, its figures and its report. The command is a thin layer over them.

run = gated_jax.train(recipes.Gae(data=Path("pairs.npz"), out=Path("runs/mine")))
"""

from gated_jax.recipes import settings
from gated_jax.recipes.settings import *  # noqa: F403

__all__: list[str] = []
__all__ += settings.__all__
