"""Recipes lead from a file to a trained model, its figures and its report. The command is a thin layer over them.

run = gated_jax.train(recipes.Gae(data=Path("pairs.npz"), out=Path("runs/mine")))
"""

from gated_jax.recipes.settings import (
    Dbn,
    Fcrbm,
    Gae,
    GatedClustering,
    GatedRbm,
    GatedSoftmax,
    Hopfield,
    Memn2n,
    Mrnn,
    Ntm,
    Pyramid,
    Rbm,
    Settings,
)

__all__ = [
    "Dbn",
    "Fcrbm",
    "Gae",
    "GatedClustering",
    "GatedRbm",
    "GatedSoftmax",
    "Hopfield",
    "Memn2n",
    "Mrnn",
    "Ntm",
    "Pyramid",
    "Rbm",
    "Settings",
]
