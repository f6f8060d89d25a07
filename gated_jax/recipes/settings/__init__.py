"""The settings of each recipe. They are the command's options too, so this package imports no JAX."""

from gated_jax.recipes.settings.base import Settings
from gated_jax.recipes.settings.energy import Dbn, Hopfield, Rbm
from gated_jax.recipes.settings.memory import Memn2n, Ntm
from gated_jax.recipes.settings.recurrent import Mrnn
from gated_jax.recipes.settings.relational import Gae

RECIPES: dict[str, type[Settings]] = {each.kind: each for each in (Gae, Hopfield, Rbm, Dbn, Mrnn, Memn2n, Ntm)}

__all__ = ["RECIPES", "Dbn", "Gae", "Hopfield", "Memn2n", "Mrnn", "Ntm", "Rbm", "Settings"]
