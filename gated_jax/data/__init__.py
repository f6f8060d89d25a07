"""Generated tasks, public data sets, and readers for users' files. Everything here is NumPy on the host."""

from gated_jax.data.files import read_arrays
from gated_jax.data.matrices import read_matrix
from gated_jax.data.natural import grey, normalise_contrast, patches, photographs, whiten
from gated_jax.data.pairs import Pairs, analogy_partners, random_dots, rotated, shift_grid, shifted
from gated_jax.data.public import mnist, small_digits, stereo_pair
from gated_jax.data.scaling import Scaling

__all__ = [
    "Pairs",
    "Scaling",
    "analogy_partners",
    "grey",
    "mnist",
    "normalise_contrast",
    "patches",
    "photographs",
    "random_dots",
    "read_arrays",
    "read_matrix",
    "rotated",
    "shift_grid",
    "shifted",
    "small_digits",
    "stereo_pair",
    "whiten",
]
