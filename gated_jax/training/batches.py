"""Where batches come from: arrays on the device or on disk, a function of a key, or any iterable.

Data that is not on the device goes there in blocks of steps. JAX dispatches a call without waiting for it, so the next
block is read while the device works on this one.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gated_jax._checks import check_counts, row_count
from gated_jax._types import Key, Tree
from gated_jax.training.checksum import checksum
from gated_jax.training.devices import Devices
from gated_jax.training.draws import Draw, Fetched, Generated, Rows, Whole, keys_of_step

Span = tuple[int, int, Tree]

_MOST_BLOCK_STEPS, _MOST_BLOCK_BYTES = 25, 2**23


class Source:
    """The data of one call of `fit`: here, an operand that serves every step."""

    in_blocks = False

    def __init__(self, draw: Draw, operand: Tree = None, *, arrays: Tree = None, batch_size: int | None = None) -> None:
        self.draw, self._operand, self._arrays, self._batch_size = draw, operand, arrays, batch_size

    def identity(self) -> dict[str, Any]:
        """What can be checked of the data when a run resumes."""
        return {"batch size": self._batch_size, "the data's checksum": checksum(self._arrays, as_on_device=True)}

    def spans(self, start: int, stop: int) -> Iterator[Span]:
        """`(start, stop, operand)` for each compiled call that these steps need."""
        yield start, stop, self._operand


def source_of(data: Any, batch_size: int | None, key: Key, devices: Devices) -> Source:
    """The source for `fit`'s `data`. `key` is that of each member that draws batches of its own."""
    if batch_size is None:
        if callable(data):
            return Source(Generated(data))
        if isinstance(data, tuple | Mapping | np.ndarray | Array) or not isinstance(data, Iterable):
            raise ValueError("`data` holds arrays, so `fit` needs a `batch_size`")
        return _Streamed(_epochs(data), None)
    check_counts(batch_size=batch_size)
    if isinstance(data, Iterable) and jax.tree_util.all_leaves([data]) and not hasattr(data, "shape"):
        return _Streamed(_recut(_epochs(data), batch_size), batch_size)
    draw = Rows(row_count("with `batch_size`, `data`", data), batch_size)
    if draw.count > batch_size and any(isinstance(leaf, np.memmap) for leaf in jax.tree.leaves(data)):
        return _Mapped(draw, data, key.ravel())
    arrays = jax.tree.map(jnp.asarray, data)
    return Source(
        draw if draw.count > batch_size else Whole(), devices.everywhere(arrays), arrays=arrays, batch_size=batch_size
    )


class _Mapped(Source):
    """Arrays on disk, which give the batches that they would give in memory."""

    in_blocks = True

    def __init__(self, rows: Rows, arrays: Tree, keys: Key) -> None:
        super().__init__(Fetched(rows), arrays=jax.tree.map(np.asarray, arrays), batch_size=rows.batch_size)
        self._steps = _block_steps(len(keys) * rows.batch_size * _bytes(self._arrays) // rows.count)
        self._numbers = functools.partial(_drawn_rows, rows, self._steps, keys)

    def spans(self, start: int, stop: int) -> Iterator[Span]:
        firsts = range(start, stop, self._steps)
        # All are asked for now, since later each would wait for the training before it.
        for first, drawn in zip(firsts, [*map(self._numbers, firsts)], strict=True):
            numbers = np.sort(drawn, None)
            rows = jax.tree.map(lambda array, numbers=numbers: array[numbers], self._arrays)
            yield first, min(first + self._steps, stop), (numbers, rows)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _drawn_rows(rows: Rows, steps: int, keys: Key, first: Array) -> Array:
    def of_step(key: Key, index: Array) -> Array:
        return rows.ticket(keys_of_step(key, index)[0], 0, None)

    return jax.vmap(jax.vmap(of_step, (None, 0)), (0, None))(keys, first + jnp.arange(steps))


class _Streamed(Source):
    """Batches from the host. None is read before the callbacks of the chunks before it have run."""

    in_blocks = True

    def __init__(self, batches: Iterator, batch_size: int | None) -> None:
        super().__init__(Draw(), batch_size=batch_size)
        self._batches, self._taken = batches, 0

    def spans(self, start: int, stop: int) -> Iterator[Span]:
        wanted = itertools.islice(self._batches, start - self._taken, stop - self._taken)  # a resume skips what it saw
        for _, alike in itertools.groupby(map(_owned, wanted), _form):
            for first in alike:
                size = _block_steps(_bytes(first))
                block = [first, *itertools.islice(alike, size - 1)]  # noqa: B031
                filled = block + [first] * (size - len(block))  # so that a short block compiles nothing
                self._taken = start + len(block)
                yield start, self._taken, jax.tree.map(_stacked, *filled)
                start = self._taken


def _block_steps(batch_bytes: int) -> int:
    return int(np.clip(_MOST_BLOCK_BYTES // max(batch_bytes, 1), 1, _MOST_BLOCK_STEPS))


def _bytes(tree: Tree) -> int:
    return sum(leaf.nbytes for leaf in jax.tree.leaves(tree))


def _owned(batch: Tree) -> Tree:
    """A copy, since a loader may fill the same buffer again."""
    return jax.tree.map(lambda leaf: leaf if isinstance(leaf, Array) else np.asarray(leaf).copy(), batch)


def _form(batch: Tree) -> Any:
    leaves, structure = jax.tree.flatten(batch)
    return structure, [(leaf.shape, leaf.dtype) for leaf in leaves]


def _stacked(*leaves: Any) -> Any:
    return jnp.stack(leaves) if isinstance(leaves[0], Array) else np.stack(leaves)


def _epochs(batches: Iterable) -> Iterator:
    """Passes over `batches` again and again, until a pass yields nothing, as the second one of an iterator does."""
    empty = False
    while not empty:
        empty = True
        for batch in batches:
            empty = False
            yield batch


def _recut(batches: Iterator, size: int) -> Iterator:
    """The same rows in the same order, `size` at a time."""
    held, count = [], 0
    for batch in map(_owned, batches):
        held.append(batch)
        count += row_count("with `batch_size`, each batch", batch)
        if count >= size:
            rows = jax.tree.map(lambda *parts: np.concatenate(parts), *held)
            for first in range(0, count - size + 1, size):
                yield _part(rows, slice(first, first + size))
            held, count = [_part(rows, slice(count - count % size, None))], count % size


def _part(tree: Tree, rows: slice) -> Tree:
    return jax.tree.map(lambda array: array[rows], tree)
