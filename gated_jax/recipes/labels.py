"""What the classifiers' recipes share: examples with a class each, named by a number or by text."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from gated_jax._types import Tree
from gated_jax.data import read_arrays, read_matrix, small_digits
from gated_jax.errors import InputError
from gated_jax.recipes.recipe import Arrays, Json, given_or_builtin, hold_out_rows, thinned
from gated_jax.recipes.settings import Settings

Rows = tuple[np.ndarray, np.ndarray]

_MOST_CLASSES = 1000


def datasets(settings: Settings) -> tuple[Arrays, Arrays]:
    return given_or_builtin(settings, builtin, read, hold_out_rows)


def builtin() -> tuple[Arrays, Arrays]:
    """8 x 8 digits."""
    return hold_out_rows(dict(zip(("x", "label"), small_digits(), strict=True)))


def read(path: Path) -> Arrays:
    data = read_arrays(path, ("x", "label"), labels=("label",))
    return data | {"label": flat(data["label"], f"{path}: label")}


def read_inputs(path: Path) -> Arrays:
    return {"x": read_matrix(path)}


def flat(label: np.ndarray, name: str) -> np.ndarray:
    """One class a row, with bytes as text."""
    if label[0].size != 1:
        raise InputError(f"{name} must have one class a row, not shape {label.shape}")
    return np.char.decode(label.ravel(), "utf-8", "backslashreplace") if label.dtype.kind == "S" else label.ravel()


def classes_of(label: np.ndarray) -> list:
    """The distinct labels."""
    if not 2 <= len(classes := np.unique(label)) <= _MOST_CLASSES:
        raise InputError(f"label must hold from 2 to {_MOST_CLASSES} classes, not {len(classes)}")
    return classes.tolist()


def indices(classes: list, label: np.ndarray) -> np.ndarray:
    """A class that training never saw gets -1, and so counts as an error."""
    index = {name: position for position, name in enumerate(classes)}
    found = np.array([index.get(name, -1) for name in label.tolist()], np.int32)
    if (found < 0).all():
        raise InputError(f"no label is among those of training, such as {classes[0]!r}")
    return found


def error(scores: Tree, label: np.ndarray) -> float:
    """The percentage of rows whose highest score is not their label's."""
    return 100 * float(np.mean(np.asarray(scores).argmax(1) != label))


def watcher(scores: Callable[[Tree, np.ndarray], Tree], train: Rows, test: Rows) -> Callable[[Tree], Json]:
    """The errors to record in training, on a sample of each."""
    watched = {"train_error": thinned(train), "test_error": thinned(test)}
    return lambda model: {name: error(scores(model, x), label) for name, (x, label) in watched.items()}


def predictions(classes: list, probabilities: Tree) -> Arrays:
    """What `predict` writes."""
    names, probabilities = np.array(classes), np.asarray(probabilities)
    return {"label": names[probabilities.argmax(1)], "probabilities": probabilities, "classes": names}
