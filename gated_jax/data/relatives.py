"""Close relatives among aligned sequences: weights that count them once, and splits that keep them together."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gated_jax.data.rows import shuffle
from gated_jax.errors import InputError

_PAIRS_AT_ONCE = 2**16  # so that they stay in a core's cache


def sequence_weights(symbols: ArrayLike, *, identity: float = 0.8) -> np.ndarray:
    """Computes weights for aligned sequences that count close relatives once: `w_i = 1 / n_i`.

    `n_i` is the number of sequences, itself included, that match sequence i in at least `identity` of the sites. Every
    pair of distinct sequences is compared, so the time grows with the square of their number; the memory does not.

    Args:
        symbols: `(sequences, sites)` integers from 0, as in `Alignment.symbols`. A gap matches a gap.
        identity: The fraction of matching sites that makes two sequences relatives: above 0, and at most 1.

    Returns:
        `(sequences,)` weights, whose sum is the effective number of sequences.
    """
    relatives = _Relatives(symbols, identity)
    return 1 / relatives.counts_and_families()[0][relatives.of_row]


def hold_out_families(
    symbols: ArrayLike, *, share: float = 0.1, identity: float = 0.8
) -> tuple[np.ndarray, np.ndarray]:
    """Splits aligned sequences into training and held-out rows, such that no pair across the two are close relatives.

    Whole families, which chains of relatives join, are held out in a fixed random order. Where most of the effective
    number of sequences (the sum of `sequence_weights`) is in families too large for this, those are cut, and the
    sequences along the cut are in neither part.

    Args:
        symbols: `(sequences, sites)` integers from 0, as in `Alignment.symbols`.
        share: About what fraction of the effective number of sequences to hold out.
        identity: Two sequences are relatives if they match in at least this fraction of the sites.

    Returns:
        The indices of the rows to train on, and those of the rows to hold out.

    Raises:
        InputError: No split was found that holds out half of `share` and trains on half of the rest.
    """
    if not 0 < share < 1:
        raise InputError(f"`share` must be between 0 and 1, not {share}")
    relatives = _Relatives(symbols, identity)
    counts, family = relatives.counts_and_families()
    weights = relatives.copies / counts
    sizes, total = np.bincount(family, weights), weights.sum()
    wanted, spare = share * total, (1 + share) / 2 * total

    giant = sizes > 1.5 * wanted
    others = sizes[~giant].sum()
    train, held = np.ones(len(weights), bool), np.zeros(len(weights), bool)
    if others < max(total / 2, wanted):  # or else they can stand for the whole, and nothing need be dropped
        limit = spare if others < wanted else min(spare, 2 * wanted)  # where they would do, only a cheap cut is made
        train, held = _cut(relatives, counts, giant[family], wanted - share * others, limit)
    whole = _whole_families(sizes, ~giant, wanted - weights @ held, spare - weights @ ~train)[family]
    train, held = train & ~whole, held | whole
    if weights[held].sum() < wanted / 2:
        raise InputError(
            f"cannot hold out {share:.0%} of the sequences with no relative in training: at {identity:.0%} identity "
            f"the {len(relatives.of_row):,} of them count as only {total:,.1f}; raise the identity, or split by hand"
        )
    return np.flatnonzero(train[relatives.of_row]), np.flatnonzero(held[relatives.of_row])


class _Relatives:
    """Which distinct sequences are related. That is worked out on demand, as there may be too many pairs to keep."""

    def __init__(self, symbols: ArrayLike, identity: float) -> None:
        rows = np.ascontiguousarray(symbols)
        if rows.ndim != 2 or not rows.size or rows.dtype.kind not in "biu" or rows.min() < 0:
            raise InputError(f"`symbols` must be (sequences, sites) integers from 0, not {rows.shape} of {rows.dtype}")
        if not 0 < identity <= 1:
            raise InputError(f"`identity` must be above 0 and at most 1, not {identity}")
        sites, top = rows.shape[1], int(rows.max())
        rows = rows.astype(np.min_scalar_type(top))
        _, first, self.of_row, self.copies = np.unique(
            rows.view(f"V{rows[0].nbytes}")[:, 0], return_index=True, return_inverse=True, return_counts=True
        )
        # Shares are compared, since a product such as 0.56 * 25 rounds to the wrong side of a whole number.
        self._most_changes = sites - int(np.searchsorted(np.arange(sites + 1) / sites, identity))
        # A word holds one bit of the symbol at each of many sites, so that a few operations compare them all.
        word = np.dtype(np.uint32 if sites <= 32 else np.uint64)
        padded = np.pad(rows[first], ((0, 0), (0, -sites % (8 * word.itemsize))))
        planes = [np.packbits(padded >> bit & 1, axis=1).view(word).T for bit in range(top.bit_length() or 1)]
        self._words = np.ascontiguousarray(np.stack(planes, 1))  # (words, bits, sequences)
        self._count_type = np.min_scalar_type(sites)

    def related(self, rows: np.ndarray, start: int = 0) -> np.ndarray:
        """Whether each of these sequences is related to each from `start` on."""
        changes = np.zeros((len(rows), len(self.copies) - start), self._count_type)
        for own, others in zip(self._words[:, :, rows, None], self._words[:, :, start:], strict=True):
            differ = own[0] ^ others[0]
            for bit in range(1, len(own)):
                differ |= own[bit] ^ others[bit]
            changes += np.bitwise_count(differ)
        return changes <= self._most_changes

    def batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """As many of these at a time as `related` should be given."""
        step = max(_PAIRS_AT_ONCE // len(self.copies), 1)
        return (rows[start : start + step] for start in range(0, len(rows), step))

    def counts_and_families(self) -> tuple[np.ndarray, np.ndarray]:
        """For each sequence, the number of rows related to it and the index of its family."""
        count = len(self.copies)
        counts, family = np.zeros(count, int), np.arange(count, dtype=np.int32)
        links: list[np.ndarray] = []
        waiting = 0
        for rows in self.batches(np.arange(count)):
            start, stop = int(rows[0]), rows[-1] + 1
            related = self.related(rows, start)
            columns = np.flatnonzero(related.any(0))
            related, columns = related[:, columns], columns + start
            counts[rows] += related @ self.copies[columns]
            counts[columns] += (self.copies[rows] @ related) * (columns >= stop)
            own, other = np.nonzero(related & (family[rows, None] != family[columns]))
            links.append(np.stack([family[rows[own]], family[columns[other]]]))
            if (waiting := waiting + len(own)) > count or stop == count:
                graph = sparse.coo_array((np.ones(waiting, bool), np.concatenate(links, 1)), (count, count))
                family, links, waiting = connected_components(graph, directed=False)[1][family], [], 0
        return counts, np.unique(family, return_inverse=True)[1]


def _whole_families(sizes: np.ndarray, allowed: np.ndarray, wanted: float, spare: float) -> np.ndarray:
    """Each that brings the sum nearer to `wanted`. One that would be much of it comes last."""
    order = shuffle(len(sizes))
    held, taken = np.zeros(len(sizes), bool), 0.0
    for family in order[np.argsort(sizes[order] > max(wanted / 5, 2), kind="stable")]:
        if allowed[family] and taken + sizes[family] / 2 < wanted and taken + sizes[family] <= spare:
            held[family], taken = True, taken + sizes[family]
    return held


def _cut(
    relatives: _Relatives, counts: np.ndarray, allowed: np.ndarray, wanted: float, spare: float
) -> tuple[np.ndarray, np.ndarray]:
    """Training and held-out sequences, after holding out, one by one, those that drop fewest rows for their weight.

    Training loses no more weight than `spare`. A sequence that is left with no relative there is held out for free.
    """
    weights = relatives.copies / counts
    train, held, allowed = np.ones_like(allowed), np.zeros_like(allowed), allowed.copy()
    exposed = counts.copy()  # the rows of training related to each sequence
    order = shuffle(len(held))  # breaks ties
    while weights @ held < wanted and allowed.any():
        cost = np.where(allowed, (exposed - relatives.copies) / weights, np.inf)
        allowed[chosen := order[cost[order].argmin()]] = False
        lost = np.flatnonzero(relatives.related(np.array([chosen]))[0] & train)
        if weights @ ~train + weights[lost].sum() > spare:
            allowed[lost] = False  # they would cost about as much, and there may be very many to try
            continue
        train[lost] = False
        for rows in relatives.batches(lost):
            exposed -= relatives.copies[rows] @ relatives.related(rows)
        held = exposed == 0
    return train, held
