"""How a model of a knowledge graph ranks the true answers."""

import numpy as np
from numpy.typing import ArrayLike

from gated_jax.plots.style import COLOURS, Figure, new_figure, tidy

_MOST_RELATIONS, _LONGEST_NAME = 30, 40


def ranks_by_relation(ranks: ArrayLike, relations: ArrayLike) -> Figure:
    """Plots the mean reciprocal rank of tails and of heads, for a knowledge graph's 30 commonest relations.

    Args:
        ranks: `(2, triples)` ranks from 1, of the tails and then the heads, as from `relational.filtered_ranks`.
        relations: `(triples,)`, the name of each triple's relation.

    Returns:
        A Matplotlib figure with a row for each relation.
    """
    names, which, counts = np.unique(np.asarray(relations), return_inverse=True, return_counts=True)
    shown = np.argsort(-counts, kind="stable")[:_MOST_RELATIONS][::-1]
    axes = (figure := new_figure(1 + 0.2 * len(shown))).subplots()
    for side, each, colour, marker in zip(("tail", "head"), np.asarray(ranks), COLOURS, "o^", strict=False):
        axes.plot(
            (np.bincount(which, 1 / each) / counts)[shown],
            range(len(shown)),
            marker,
            color=colour,
            ms=4.5,
            label=side,
            clip_on=False,
        )
    texts = [text if len(text) <= _LONGEST_NAME else "…" + text[1 - _LONGEST_NAME :] for text in map(str, names[shown])]
    axes.set_yticks(
        range(len(shown)),
        [f"{text} ({count})" for text, count in zip(texts, counts[shown], strict=True)],
        parse_math=False,
    )
    axes.set_xlim(0, 1)
    tidy(axes, x="mean reciprocal rank", y="relation (triples)")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure
