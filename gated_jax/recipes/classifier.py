"""What the classifiers' recipes share: examples with a class each, named by a number or by text."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from gated_jax._types import Tree
from gated_jax.data import Coding, read_arrays, read_matrix, small_digits
from gated_jax.data.rows import Arrays, flat_labels, given_matrix, hold_out_rows, subsample, take
from gated_jax.errors import InputError
from gated_jax.recipes.recipe import Json
from gated_jax.recipes.tabular import TableRecipe

Labelled = tuple[np.ndarray, np.ndarray]

_FEW_CLASSES, _MOST_CLASSES = 20, 1000


def digits() -> tuple[Arrays, Arrays]:
    """8 x 8 digits."""
    return hold_out_rows(dict(zip(("x", "label"), small_digits(), strict=True)))


def classes_of(label: np.ndarray) -> tuple:
    """The distinct labels. A quantity to regress on is refused."""
    classes = np.unique(label)
    if _is_quantity(classes, len(label)):
        raise InputError(
            f"label looks like a real-valued target, with {len(classes)} distinct numbers in {len(label)} training "
            "rows, and this model classifies: cut it into classes or, if each number is a class, give them as text"
        )
    if not 2 <= len(classes) <= _MOST_CLASSES:
        raise InputError(f"label must hold from 2 to {_MOST_CLASSES} classes, not {len(classes)}")
    return tuple(classes.tolist())


def _is_quantity(values: np.ndarray, rows: int) -> bool:
    """Fractions may name a few classes. Whole numbers may name many, unless they are scattered and seldom repeat."""
    if values.dtype.kind not in "fiu" or len(values) < 3:
        return False
    many, rare = len(values) > _FEW_CLASSES, len(values) > rows / 3
    if (values != np.round(values)).any():
        return many or rare
    return many and rare and float(values[-1]) - float(values[0]) > 1.25 * len(values)


class ClassifierRecipe(TableRecipe):
    """A subclass gives `prepare`, `plan` and `probabilities`."""

    x: Coding
    classes: tuple

    metric, baseline_name = "test_error", "logistic regression"
    label_is = "required"

    @classmethod
    def read(cls, path: Path) -> Arrays:
        data = read_arrays(path, ("x", "label"), labels=("label",))
        return data | {"label": flat_labels(data["label"], f"{path}: label")}

    @classmethod
    def read_inputs(cls, path: Path) -> Arrays:
        return {"x": read_matrix(path)}

    @classmethod
    def builtin(cls, settings: Any) -> tuple[Arrays, Arrays]:
        return digits()

    def split_validation(self, data: Arrays) -> tuple[Arrays, Arrays]:
        """Each class keeps a row for training, however rare it is."""
        rows, firsts = np.arange(len(data["label"])), np.unique(data["label"], return_index=True)[1]
        held_out = super().split_validation({"row": np.delete(rows, firsts)})[1]["row"]
        return take(data, np.delete(rows, held_out)), take(data, held_out)

    def encode(self, data: Arrays) -> Labelled:
        """A class that training never saw gets -1, and so counts as an error."""
        x, index = self.x.apply(data["x"], "x"), {name: position for position, name in enumerate(self.classes)}
        label = np.array([index.get(name, -1) for name in data["label"].tolist()], np.int32)
        if (label < 0).all():
            raise InputError(f"no label is among those of training, such as {self.classes[0]!r}")
        return x, label

    def probabilities(self, model: Tree, x: np.ndarray) -> np.ndarray:
        """Of each class, for rows of the layer."""
        raise NotImplementedError

    def score(self, model: Tree, rows: Labelled) -> float:
        return error(self.probabilities(model, rows[0]).argmax(1), rows[1])

    def validate(self, model: Tree, rows: Labelled) -> Json:
        return brier_and_error(self.probabilities(model, rows[0]), rows[1])

    def baseline(self, train: Labelled, test: Labelled) -> float:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        standard = Coding.fit(train[0])
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = LogisticRegression(max_iter=100).fit(*subsample((standard.apply(train[0], "x"), train[1]), 50_000))
        return error(fitted.predict(standard.apply(test[0], "x")), test[1])

    def table_plots(self, model: Tree, data: Arrays, test: Arrays) -> Json:
        from gated_jax import plots

        predicted = self.predict(model, {"x": test["x"]})["label"]
        return {"The test rows, by their true and their predicted class.": plots.confusion(test["label"], predicted)}

    def predict(self, model: Tree, inputs: dict[str, Any]) -> Arrays:
        x = given_matrix(inputs, missing=self.schema is not None)
        names, chances = np.array(self.classes), self.probabilities(model, self.x.apply(x, "x"))
        return {"label": names[chances.argmax(1)], "probabilities": chances, "classes": names}


def error(guesses: np.ndarray, label: np.ndarray) -> float:
    """The percentage that are wrong."""
    return 100 * float(np.mean(guesses != label))


def brier_and_error(chances: np.ndarray, label: np.ndarray) -> Json:
    """Brier's score chooses. On few rows errors tie, and one confident mistake would decide the cross-entropy."""
    brier = np.square(chances - (label[:, None] == np.arange(chances.shape[1]))).sum(1).mean()
    return {"valid_loss": brier, "valid_error": error(chances.argmax(1), label)}
