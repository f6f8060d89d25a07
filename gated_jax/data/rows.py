"""Counting, choosing and checking rows, in a dict of arrays with one example a row."""

from typing import Any

import jax
import numpy as np

from gated_jax._types import Tree
from gated_jax.data.arrays import checked
from gated_jax.errors import InputError

Arrays = dict[str, np.ndarray]

_MOST_HELD_OUT = 10_000


def row_count(data: Arrays) -> int:
    """The number of examples."""
    return len(next(iter(data.values()), ()))


def take(data: Arrays, rows: np.ndarray | slice) -> Arrays:
    """These rows of every array."""
    return {name: array[rows] for name, array in data.items()}


def shuffle(count: int) -> np.ndarray:
    """A random order that never changes, from a stream that NumPy has frozen."""
    return np.random.RandomState(0).permutation(count)


def subsample(rows: Tree, count: int) -> Tree:
    """A fixed random choice of each array's rows. A stride could line up with the data's order."""
    return jax.tree.map(lambda array: array[shuffle(len(array))[:count]], rows)


def hold_out_rows(data: Arrays) -> tuple[Arrays, Arrays]:
    """Sets aside a random tenth of the rows, from 2 to 10,000 of them. The choice depends on their count alone."""
    if (count := row_count(data)) < 4:
        raise InputError(f"the data has {count} rows, and at least 4 are needed to train on some and test on others")
    held_out, rest = np.split(shuffle(count), [np.clip(count // 10, 2, _MOST_HELD_OUT)])
    return take(data, rest), take(data, held_out)


def given_matrix(inputs: dict[str, Any], *, missing: bool = False) -> np.ndarray:
    """The one input, x, of a model of rows."""
    if set(inputs) != {"x"}:
        raise InputError(f"give the rows as x, not as {', '.join(inputs) or 'nothing'}")
    return checked(np.asarray(inputs["x"]), "x", missing=missing)


def flat_labels(label: np.ndarray, name: str) -> np.ndarray:
    """One class a row, with bytes as text."""
    if label[0].size != 1:
        raise InputError(f"{name} must have one class a row, not shape {label.shape}")
    return np.char.decode(label.ravel(), "utf-8", "backslashreplace") if label.dtype.kind == "S" else label.ravel()
