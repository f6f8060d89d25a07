"""The settings of each recipe. They are the command's options too, so this package imports no JAX."""

from gated_jax.recipes.settings.base import Range, Settings
from gated_jax.recipes.settings.energy import Dbn, Hopfield, Rbm
from gated_jax.recipes.settings.memory import Memn2n, Ntm, Qrn
from gated_jax.recipes.settings.recurrent import Mrnn
from gated_jax.recipes.settings.registry import RECIPES, register
from gated_jax.recipes.settings.relational import Fcrbm, Gae, GatedClustering, GatedRbm, GatedSoftmax, Graph, Pyramid

_GATED = Gae, GatedRbm, GatedSoftmax, GatedClustering, Fcrbm, Pyramid, Graph

for _each in *_GATED, Hopfield, Rbm, Dbn, Mrnn, Memn2n, Qrn, Ntm:
    register(_each, f"gated_jax.recipes.{_each.kind.replace('-', '_')}:{_each.__name__}Recipe")

__all__ = ["RECIPES", "Dbn", "Fcrbm", "Gae", "GatedClustering", "GatedRbm", "GatedSoftmax", "Hopfield", "Memn2n"]
__all__ += ["Graph", "Mrnn", "Ntm", "Pyramid", "Qrn", "Range", "Rbm", "Settings", "register"]
