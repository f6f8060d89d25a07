"""Generated tasks, public data sets, and readers for users' files. Everything here is NumPy on the host."""

from gated_jax.data.alignments import Alignment, is_alignment, read_alignment
from gated_jax.data.arrays import read_arrays, read_matrix, read_named
from gated_jax.data.babi_tasks import babi
from gated_jax.data.bvh import Motion, read_bvh
from gated_jax.data.coding import Coding
from gated_jax.data.frames import read_table
from gated_jax.data.moments import moment_correlations
from gated_jax.data.natural import grey, normalise_contrast, patches, photographs, whiten
from gated_jax.data.pairs import Pairs, analogy_partners, random_dots, rotated, shift_grid, shifted
from gated_jax.data.public import mnist, penn_treebank, small_digits, stereo_pair
from gated_jax.data.relatives import hold_out_families, sequence_weights
from gated_jax.data.scaling import Scaling
from gated_jax.data.sequences import bouncing_balls, chirps, filmed, histories, padded
from gated_jax.data.shapes import convex_sets, rectangles
from gated_jax.data.stories import Question, parse_stories, read_stories
from gated_jax.data.text import Text, as_text, read_text, streams, windows
from gated_jax.data.triples import Graph, read_triples
from gated_jax.data.vocabulary import encode, supervised, unknown_words, vocabulary_of, with_ngrams

__all__ = [
    "Alignment",
    "Coding",
    "Graph",
    "Motion",
    "Pairs",
    "Question",
    "Scaling",
    "Text",
    "analogy_partners",
    "as_text",
    "babi",
    "bouncing_balls",
    "chirps",
    "convex_sets",
    "encode",
    "filmed",
    "grey",
    "histories",
    "hold_out_families",
    "is_alignment",
    "mnist",
    "moment_correlations",
    "normalise_contrast",
    "padded",
    "parse_stories",
    "patches",
    "penn_treebank",
    "photographs",
    "random_dots",
    "read_alignment",
    "read_arrays",
    "read_bvh",
    "read_matrix",
    "read_named",
    "read_stories",
    "read_table",
    "read_text",
    "read_triples",
    "rectangles",
    "rotated",
    "sequence_weights",
    "shift_grid",
    "shifted",
    "small_digits",
    "stereo_pair",
    "streams",
    "supervised",
    "unknown_words",
    "vocabulary_of",
    "whiten",
    "windows",
    "with_ngrams",
]
