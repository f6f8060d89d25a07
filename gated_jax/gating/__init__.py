"""Gates: a tensor joins three or more layers, and given all but one it yields the missing one.

Equation and section numbers are those of Sigaud, Masson, Filliat and Stulp, "Gated networks: an inventory" (2016).
"""

from gated_jax.gating.build import convolutional, dense, factored, rotational, tucker, with_label_layer
from gated_jax.gating.cores import Convolutional, Core, Dense, Factored, Filtered, H, Rotational, Tucker, X, Y
from gated_jax.gating.gate import Gate, drive, energy, infer, o, p, q

__all__ = [
    "Convolutional",
    "Core",
    "Dense",
    "Factored",
    "Filtered",
    "Gate",
    "H",
    "Rotational",
    "Tucker",
    "X",
    "Y",
    "convolutional",
    "dense",
    "drive",
    "energy",
    "factored",
    "infer",
    "o",
    "p",
    "q",
    "rotational",
    "tucker",
    "with_label_layer",
]
