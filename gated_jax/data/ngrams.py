"""More text like a short one, from a smoothed n-gram model of it."""

import math

import numpy as np

_DISCOUNT, _LONGEST, _PASSAGE = 0.8, 6, 250


def imitation(rng: np.random.Generator, symbols: np.ndarray, length: int) -> np.ndarray:
    """`length` symbols from an interpolated Kneser-Ney 6-gram model (Chen and Goodman 1999) of the given ones.

    They come in passages of 250. With over 1,290 kinds of symbol the n-grams are shorter.
    """
    base = int(symbols.max()) + 2
    order = min(_LONGEST, len(symbols), int(62 / math.log2(base)))
    codes = np.lib.stride_tricks.sliding_window_view(symbols, order) @ base ** np.arange(order)[::-1]
    tables = [np.unique(codes, return_counts=True)]
    for size in range(order - 1, 0, -1):  # a shorter n-gram counts the different symbols that it has followed
        tables.append(np.unique(tables[-1][0] % base**size, return_counts=True))
    levels = [(grams, np.r_[0, counts.cumsum()], np.r_[0, (counts - _DISCOUNT).cumsum()]) for grams, counts in tables]
    recent, written = rng.choice(codes, -(-length // _PASSAGE)), []
    for _ in range(_PASSAGE):
        following, waiting = rng.choice(tables[-1][0], len(recent)), np.arange(len(recent))
        for size, (grams, totals, masses) in zip(range(order - 1, -1, -1), levels, strict=True):
            context = recent[waiting] % base**size * base
            first, end = np.searchsorted(grams, [context, context + base])
            mark = masses[first] + rng.random(len(waiting)) * (totals[end] - totals[first])
            drawn = mark < masses[end]  # the discounted mass goes to the next shorter context
            following[waiting[drawn]] = grams[np.searchsorted(masses, mark[drawn], "right") - 1] % base
            waiting = waiting[~drawn]
        recent = recent % base ** (order - 1) * base + following
        written.append(following)
    return np.array(written, symbols.dtype).T.ravel()[:length]
