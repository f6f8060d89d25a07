"""Where batches come from: arrays on the device or on disk, a function of a key, or any iterable.

Data that is not on the device goes there in blocks of steps. JAX dispatches a call without waiting for it, so the next
block is read while the device works on this one.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from gated_jax._checks import check_counts, row_count
from gated_jax._types import Key, Node, Tree
from gated_jax.errors import InputError
from gated_jax.training.devices import Devices

Span = tuple[int, int, "Source"]

_MOST_BLOCK_STEPS, _MOST_BLOCK_BYTES = 25, 2**23


def keys_of_step(key: Key, index: Array) -> tuple[Key, Key]:
    """The key of a step's batch, and that of its noise."""
    batch_key, step_key = jax.random.split(jax.random.fold_in(key, index))
    return batch_key, step_key


class Source(Node):
    """Batches for a span of steps, as an argument of the compiled call. Here, a stack of them to be taken in turn."""

    arrays: Tree
    in_blocks: ClassVar[bool] = False

    def spans(self, start: int, stop: int) -> Iterator[Span]:
        """`(start, stop, source)` for each compiled call that these steps need."""
        yield start, stop, self

    def pick(self, key: Key, place: Array | int) -> Tree:
        """Which batch the step at `place` in its call gets. That is small, so many steps can pick at once."""
        return jnp.asarray(place, jnp.int32)

    def batch(self, picked: Tree) -> Tree:
        """The batch itself."""
        return jax.tree.map(lambda array: array.at[picked].get(mode="promise_in_bounds"), self.arrays)

    def shapes(self) -> Tree:
        """The form of the first batch."""
        return _first_batch.eval_shape(self)


@jax.jit
def _first_batch(source: Source) -> Tree:
    return source.batch(source.pick(jax.random.key(0), 0))


def source_of(data: Any, batch_size: int | None, key: Key, devices: Devices) -> Source:
    """The source for `fit`'s `data`. `key` is that of each member that draws batches of its own."""
    if batch_size is None:
        if callable(data):
            return _Generated(None, data)
        if isinstance(data, tuple | Mapping | np.ndarray | Array) or not isinstance(data, Iterable):
            raise ValueError("`data` holds arrays, so `fit` needs a `batch_size`")
        return _Streamed(None, _Stream(_epochs(data)))
    check_counts(batch_size=batch_size)
    if is_loader(data):
        return _Streamed(None, _Stream(_recut(_epochs(data), batch_size)))
    count = row_count("with `batch_size`, `data`", data)
    if count > batch_size and any(isinstance(leaf, np.memmap) for leaf in jax.tree.leaves(data)):
        return _Mapped(jax.tree.map(np.asarray, data), count, batch_size, key.ravel())
    arrays = devices.everywhere(jax.tree.map(jnp.asarray, _narrowable(data)))
    return _Rows(arrays, count, batch_size) if count > batch_size else _Whole(arrays)


def is_loader(data: Any) -> bool:
    """Whether data is an iterable that is neither an array nor a pytree."""
    return isinstance(data, Iterable) and jax.tree_util.all_leaves([data]) and not hasattr(data, "shape")


class _Whole(Source):
    def batch(self, picked: Tree) -> Tree:
        return self.arrays


class _Generated(Source):
    generate: Callable[[Key], Tree] = struct.field(pytree_node=False)

    def pick(self, key: Key, place: Array | int) -> Tree:
        return key

    def batch(self, picked: Tree) -> Tree:
        return self.generate(picked)


class _Rows(Source):
    count: int = struct.field(pytree_node=False)
    batch_size: int = struct.field(pytree_node=False)

    def pick(self, key: Key, place: Array | int) -> Tree:
        return jax.random.randint(key, (self.batch_size,), 0, self.count)


class _Fetched(_Rows):
    """Only the rows that one call will draw, with their sorted `numbers`."""

    numbers: Tree

    def pick(self, key: Key, place: Array | int) -> Tree:
        return jnp.searchsorted(self.numbers, super().pick(key, place))


class _Mapped(_Rows):
    """Arrays on disk, which give the batches that they would give in memory."""

    keys: Tree
    in_blocks = True

    def spans(self, start: int, stop: int) -> Iterator[Span]:
        steps = _block_steps(len(self.keys) * self.batch_size * _bytes(self.arrays) // self.count)
        firsts, rows = range(start, stop, steps), _Rows(None, self.count, self.batch_size)
        # All are asked for now, since later each would wait for the training before it.
        for first, drawn in zip(firsts, [_drawn_rows(steps, rows, self.keys, each) for each in firsts], strict=True):
            numbers = np.sort(drawn, None)
            fetched = _Fetched(_narrowable(_part(self.arrays, numbers)), self.count, self.batch_size, numbers)
            yield first, min(first + steps, stop), fetched


@functools.partial(jax.jit, static_argnums=0)
def _drawn_rows(steps: int, rows: _Rows, keys: Key, first: Array) -> Array:
    def of_step(key: Key, index: Array) -> Array:
        return rows.pick(keys_of_step(key, index)[0], 0)

    return jax.vmap(jax.vmap(of_step, (None, 0)), (0, None))(keys, first + jnp.arange(steps))


class _Stream:
    """An iterator that knows its first batch, and how many it has given."""

    def __init__(self, batches: Iterator) -> None:
        self.first = [*map(_owned, itertools.islice(batches, 1))]
        self.batches, self.taken = itertools.chain(self.first, batches), 0


class _Streamed(Source):
    """Batches from the host. None is read before the callbacks of the chunks before it have run."""

    stream: _Stream = struct.field(pytree_node=False)
    in_blocks = True

    def spans(self, start: int, stop: int) -> Iterator[Span]:
        stream = self.stream
        wanted = itertools.islice(stream.batches, start - stream.taken, stop - stream.taken)  # a resume skips some
        for _, alike in itertools.groupby(map(_owned, wanted), _form):
            for first in alike:
                size = _block_steps(_bytes(first))
                block = [first, *itertools.islice(alike, size - 1)]  # noqa: B031
                filled = block + [first] * (size - len(block))  # so that a short block compiles nothing
                stream.taken = start + len(block)
                yield start, stream.taken, Source(_narrowable(jax.tree.map(_stacked, *filled)))
                start = stream.taken

    def shapes(self) -> Tree:
        return _Whole(*self.stream.first).shapes() if self.stream.first else None


def _narrowable(data: Tree) -> Tree:
    """Refuses 64-bit numbers that JAX would wrap or make infinite as it narrows them to 32 bits."""
    for path, leaf in jax.tree.leaves_with_path(data):
        if isinstance(leaf, np.ndarray) and leaf.size and leaf.dtype.kind in "iuf":
            narrow = jax.dtypes.canonicalize_dtype(leaf.dtype)
            limits = (np.finfo if leaf.dtype.kind == "f" else np.iinfo)(narrow)
            for value in (np.fmin.reduce(leaf, None), np.fmax.reduce(leaf, None)) if narrow != leaf.dtype else ():
                if np.isfinite(value) and not limits.min <= value <= limits.max:
                    raise InputError(
                        f"`data{jax.tree_util.keystr(path)}` holds the {leaf.dtype} {value}, which overflows JAX's "
                        f"{narrow}: rescale or renumber it, or turn on `jax_enable_x64`"
                    )
    return data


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


def _part(tree: Tree, rows: slice | np.ndarray) -> Tree:
    return jax.tree.map(lambda array: array[rows], tree)
