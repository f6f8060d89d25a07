"""Where batches come from: arrays on the device, a function of a key, or any iterable."""

import dataclasses
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gated_jax._checks import check_counts
from gated_jax._types import Key, Tree, to_host


@dataclasses.dataclass(frozen=True)
class Draw:
    """How a compiled step gets its batch from an operand: here, as it is given. Equal draws compile once.

    A ticket is the random part of a draw. It is small, so those of a whole chunk can be made at once.
    """

    def ticket(self, key: Key, operand: Tree) -> Tree:
        return key

    def batch(self, ticket: Tree, operand: Tree) -> Tree:
        return operand


@dataclasses.dataclass(frozen=True)
class _Rows(Draw):
    batch_size: int

    def ticket(self, key: Key, operand: Tree) -> Tree:
        count = len(jax.tree.leaves(operand)[0])
        return jax.random.randint(key, (self.batch_size,), 0, count) if count > self.batch_size else None

    def batch(self, ticket: Tree, operand: Tree) -> Tree:
        return (
            operand if ticket is None else jax.tree.map(lambda a: a.at[ticket].get(mode="promise_in_bounds"), operand)
        )


@dataclasses.dataclass(frozen=True)
class _Generated(Draw):
    generate: Callable[[Key], Tree]

    def batch(self, ticket: Tree, operand: Tree) -> Tree:
        return self.generate(ticket)


class Source:
    """The data of one call of `fit`."""

    def __init__(self, data: Any, batch_size: int | None) -> None:
        self.draw: Draw
        self._arrays: Tree = None
        self._iterable: Iterable | None = None
        self._stream: Iterator | None = None
        if batch_size is not None:
            self.draw, self._arrays = _Rows(batch_size), _on_device(data, batch_size)
        elif callable(data):
            self.draw = _Generated(data)
        elif isinstance(data, Iterable) and not isinstance(data, tuple | Mapping | np.ndarray | jax.Array):
            self.draw, self._iterable = Draw(), data
        else:
            raise ValueError("`data` holds arrays, so `fit` needs a `batch_size`")
        self._batch_size = batch_size

    def identity(self) -> dict[str, Any]:
        """What can be checked of the data when a run resumes."""
        return {"batch size": self._batch_size, "the data's checksum": checksum(self._arrays)}

    def spans(self, start: int, stop: int) -> Iterator[tuple[int, int, Tree]]:
        """`(start, stop, operand)` for each compiled call that these steps need."""
        if self._iterable is None:
            yield start, stop, self._arrays
            return
        if self._stream is None:
            self._stream = itertools.islice(_epochs(self._iterable), start, None)  # a resumed run skips what it saw
        for step, batch in zip(range(start, stop), self._stream, strict=False):
            yield step, step + 1, jax.tree.map(_as_array, batch)


def checksum(tree: Tree) -> int:
    """A CRC-32 of the shapes and bytes of all arrays in a tree."""
    crc = 0
    for array in map(to_host, jax.tree.leaves(tree)):
        crc = zlib.crc32(np.ravel(array).view(np.uint8).data, zlib.crc32(str(array.shape).encode(), crc))
    return crc


def _as_array(leaf: Any) -> jax.Array | np.ndarray:
    return leaf if isinstance(leaf, jax.Array) else np.asarray(leaf)


def _epochs(batches: Iterable) -> Iterator:
    """Passes over `batches` again and again, until a pass yields nothing, as the second one of an iterator does."""
    empty = False
    while not empty:
        empty = True
        for batch in batches:
            empty = False
            yield batch


def _on_device(data: Tree, batch_size: int) -> Tree:
    check_counts(batch_size=batch_size)
    if not all(np.ndim(leaf) for leaf in jax.tree.leaves(data)):
        raise ValueError("with `batch_size`, `data` must hold arrays; a function or an iterable makes its own batches")
    counts = [len(array) for array in jax.tree.leaves(data)]
    if len(set(counts)) != 1 or not counts[0]:
        raise ValueError(f"the arrays in `data` must have the same, positive number of rows, not {counts}")
    return jax.tree.map(jnp.asarray, data)
