"""Small stories, and the position encodings written out in full."""

import numpy as np

from gated_jax import data
from gated_jax.data.stories import errands

MEMORY = np.array([[[3, 1, 4, 0], [5, 2, 0, 0], [6, 6, 1, 2]], [[2, 3, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]])
QUESTION = np.array([[1, 6, 3, 0], [3, 5, 0, 0]])

ERRANDS = data.parse_stories(errands(np.random.default_rng(0), 300))
TRAIN, TEST = ERRANDS[:1000], ERRANDS[1000:]
VOCABULARY = data.vocabulary_of(ERRANDS)


def position_weights(name, j, length, d):
    k = np.arange(1, d + 1)
    if name == "paper":
        return (1 - j / length) - k / d * (1 - 2 * j / length)
    return 1 + (name == "code") * 4 * (k - (d + 1) / 2) * (j - 3) / (d * 5)  # sentences of up to 4 words


def embedded(name, table, ids):
    words = ids[ids > 0]
    return sum(position_weights(name, j, len(words), table.shape[1]) * table[word] for j, word in enumerate(words, 1))
