import collections

import numpy as np

from experiments.gauntlet.text import kneser_ney_bits
from gated_jax.data import as_text
from gated_jax.data.ngrams import imitation


def test_an_imitation_follows_the_kneser_ney_probabilities(rng):
    source = "the cat sat on the mat, and then the rat sat on the hat. " * 2
    text = as_text(source)
    made = str(text._replace(symbols=imitation(rng, text.symbols, 300_000)))
    for context in (" the ", "at on", "e cat"):
        after = collections.Counter(part[0] for part in made.split(context)[1:] if part)
        before = len(context) * kneser_ney_bits(source, context, 6)
        for letter in "cmt ":
            chance = 2 ** (before - (len(context) + 1) * kneser_ney_bits(source, context + letter, 6))
            assert abs(after[letter] / after.total() - chance) < 0.04


def test_any_alphabet_and_length_is_imitated_with_its_own_symbols(rng):
    for symbols in (np.uint8([3]), np.uint8([255, 1, 255]), rng.integers(60_000, size=500).astype(np.uint16)):
        made = imitation(rng, symbols, 777)
        assert (len(made), made.dtype) == (777, symbols.dtype) and np.isin(made, symbols).all()
