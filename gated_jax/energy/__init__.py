"""Energy-based models: Hopfield networks, Boltzmann machines, RBMs and deep belief networks."""

from gated_jax.energy import (
    associative,
    boltzmann,
    contrastive,
    dbn,
    equilibrium,
    fused,
    hopfield,
    likelihood,
    mixture,
    potts,
    rbm,
)
from gated_jax.energy.bipartite import Bipartite

__all__ = ["Bipartite", "associative", "boltzmann", "contrastive", "dbn", "equilibrium", "fused", "hopfield"]
__all__ += ["likelihood", "mixture", "potts", "rbm"]
