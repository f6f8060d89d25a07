"""Unit types: how a layer turns its pre-activation, called its "drive", into an activity.

Every type follows one rule. A layer in state `s` with pre-activation `a` has energy `self_energy(s) - a.s`. Stochastic
units are distributed as `exp(-energy)`, and `potential(a)` is the log of the normaliser. Deterministic units take the
state of least energy, and `potential(a)` is minus that energy. Either way, `mean` is the gradient of `potential`.

Features are the last axis. `loss`, `potential` and `self_energy` sum over it.
"""

from gated_jax.units._distributions import (
    AtMostOne,
    Bernoulli,
    Categorical,
    Categoricals,
    DReLU,
    Gaussian,
    LearnedGaussian,
    Mixed,
    ReLU,
    Softmax,
    Softplus,
    Spin,
    Units,
)
from gated_jax.units._labels import label_loss, one_hot, threshold, winner_takes_all

__all__ = [
    "AtMostOne",
    "Bernoulli",
    "Categorical",
    "Categoricals",
    "DReLU",
    "Gaussian",
    "LearnedGaussian",
    "Mixed",
    "ReLU",
    "Softmax",
    "Softplus",
    "Spin",
    "Units",
    "label_loss",
    "one_hot",
    "threshold",
    "winner_takes_all",
]
