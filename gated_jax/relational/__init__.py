"""The models of "Gated networks: an inventory" by Sigaud et al. (2016), each built on a gate."""

from gated_jax.relational import (
    clustering,
    conditional,
    four_way,
    gae,
    gated_softmax,
    graphs,
    grbm,
    hybrid,
    motion,
    pyramid,
    synchrony,
)
from gated_jax.relational.measures import cluster_accuracy, probe_accuracy, relative_error
from gated_jax.relational.presets import PRESETS
from gated_jax.relational.ranking import filtered_ranks

__all__ = [
    "PRESETS",
    "cluster_accuracy",
    "clustering",
    "conditional",
    "filtered_ranks",
    "four_way",
    "gae",
    "gated_softmax",
    "graphs",
    "grbm",
    "hybrid",
    "motion",
    "probe_accuracy",
    "pyramid",
    "relative_error",
    "synchrony",
]
