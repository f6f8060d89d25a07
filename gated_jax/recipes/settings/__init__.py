"""The settings of each recipe. They are the command's options too, so this package imports no JAX."""

from gated_jax.recipes.settings.base import Settings
from gated_jax.recipes.settings.energy import Dbn, Hopfield, Rbm
from gated_jax.recipes.settings.memory import Memn2n, Ntm
from gated_jax.recipes.settings.recurrent import Mrnn
from gated_jax.recipes.settings.relational import Fcrbm, Gae, GatedClustering, GatedRbm, GatedSoftmax, Pyramid

RECIPES: dict[str, type[Settings]] = {
    each.kind: each
    for each in (Gae, GatedRbm, GatedSoftmax, GatedClustering, Fcrbm, Pyramid, Hopfield, Rbm, Dbn, Mrnn, Memn2n, Ntm)
}

__all__ = [
    "RECIPES",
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
