"""Gates: a tensor joins three or more layers, and given all but one it yields the missing one.

Equation and section numbers are those of Sigaud, Masson, Filliat and Stulp, "Gated networks: an inventory" (2016).
"""

from gated_jax.gating.build import convolutional, dense, factored, rotational, tucker, with_label_layer
from gated_jax.gating.cores import Convolutional, Core, Dense, Factored, Filtered, H, Rotational, Tucker, X, Y
from gated_jax.gating.gate import Gate, Indices, drive, energy, infer, o, p, q
from gated_jax.gating.spectrum import eigenvectors

__all__ = [
    "Convolutional",
    "Core",
    "Dense",
    "Factored",
    "Filtered",
    "Gate",
    "H",
    "Indices",
    "Rotational",
    "Tucker",
    "X",
    "Y",
    "convolutional",
    "dense",
    "drive",
    "eigenvectors",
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
