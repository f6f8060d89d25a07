"""How well a model of a knowledge graph completes triples."""

from collections.abc import Callable

import numpy as np
from jaxtyping import ArrayLike, Float, Integer

from gated_jax.relational.graphs import both_ways

SCORES_AT_ONCE = 2**23


def filtered_ranks(
    scores: Callable[[np.ndarray, np.ndarray], ArrayLike],
    triples: Integer[ArrayLike, "rows 3"],
    known: Integer[ArrayLike, "others 3"],
    sizes: tuple[int, int],
) -> Float[np.ndarray, "2 rows"]:
    """Computes the filtered rank of each triple's tail and head among all entities, as in Bordes et al. (2013).

    The other true answers are left out, and a tie counts as half, so a model that scores all alike gets chance. A NaN
    counts against the true answer. It runs on the host.

    Args:
        scores: `(heads, relations) -> (rows, entities)`, higher for a likelier tail: `partial(tail_logits, gate)`.
            Heads are ranked through the inverse relations.
        triples: The `(head, relation, tail)` rows to rank. One with a -1, for a name that the model lacks, gets the
            middle rank.
        known: The other true triples, as of training and validation. One with a -1 is ignored.
        sizes: The number of entities, and of relations without their inverses.

    Returns:
        The tails' ranks, then the heads', where 1 is best. The mean reciprocal rank is `(1 / ranks).mean()`.
    """
    (entities, relations), triples = sizes, np.asarray(triples)
    is_whole = (triples >= 0).all(1)
    asked, ranks = both_ways(triples[is_whole], relations), np.full((2, len(triples)), (entities + 1) / 2)
    others = np.asarray(known)[(np.asarray(known) >= 0).all(1)]
    answers, found = Answers(np.r_[both_ways(others, relations), asked]), []
    size = int(np.clip(SCORES_AT_ONCE // entities, 1, max(len(asked), 1)))
    for first in range(0, len(asked), size):
        head, relation, tail = np.resize(asked[first : first + size], (size, 3)).T  # one shape, to compile once
        scored = np.array(scores(head, relation))
        scored = scored.astype(np.result_type(scored, np.float32), copy=False)
        if np.isneginf(scored[np.arange(size), tail]).any():  # which would tie with the answers that are left out
            np.maximum(scored, np.finfo(scored.dtype).min, out=scored)
        true = scored[np.arange(size), tail][:, None]
        scored[answers.of(head, relation)] = -np.inf
        found.append(1 + entities - ((scored < true).sum(1) + (scored <= true).sum(1)) / 2)
    ranks[:, is_whole] = np.concatenate([*found, []])[: len(asked)].reshape(2, -1).clip(max=entities)
    return ranks


class Answers:
    """An index of `(count, 3)` integer triples, which finds the third numbers that go with a first and a second."""

    def __init__(self, triples: np.ndarray) -> None:
        order = np.argsort(keys := self._keys(triples[:, 0], triples[:, 1]))
        self.keys, self.thirds = keys[order], triples[order, 2]

    def of(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every match of the pairs `(first[i], second[i])`, as two arrays: its `i`, and its third number."""
        starts, ends = (np.searchsorted(self.keys, self._keys(first, second), side) for side in ("left", "right"))
        rows = np.repeat(np.arange(len(first)), counts := ends - starts)
        return rows, self.thirds[np.arange(len(rows)) + (ends - counts.cumsum())[rows]]

    @staticmethod
    def _keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first.astype(np.int64) << 32 | second
