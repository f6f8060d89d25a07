"""Energy-based models: networks that settle."""

from gated_jax.energy import associative, boltzmann, contrastive, dbn, fused, hopfield, likelihood, rbm
from gated_jax.energy.bipartite import Bipartite

__all__ = ["Bipartite", "associative", "boltzmann", "contrastive", "dbn", "fused", "hopfield", "likelihood", "rbm"]
