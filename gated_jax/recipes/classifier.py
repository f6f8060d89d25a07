"""What the classifiers' recipes share: examples with a class each, named by a number or by text."""

import dataclasses
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from gated_jax._types import Json, Self, Tree
from gated_jax.data import Coding, read_arrays, read_matrix, small_digits
from gated_jax.data.rows import Arrays, flat_labels, given_matrix, hold_out_rows, row_count, subsample, take
from gated_jax.errors import InputError
from gated_jax.recipes.skips import SHARE, SkipRecipe, affine, encoded_parts, nearest_share
from gated_jax.recipes.tabular import TableRecipe

Labelled = tuple[np.ndarray, np.ndarray]

_FEW_CLASSES, _MOST_CLASSES = 20, 1000
_MOST_LINEAR_ROWS, _MOST_LINEAR_VALUES = 20_000, 5_000_000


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


class ClassifierRecipe(TableRecipe, SkipRecipe):
    """A subclass gives `prepare`, `plan` and `probabilities`.

    Attributes:
        logistic: A logistic regression's weights and, in the last row, its biases.
        logistic_validated: The probabilities that one fitted without the validation rows gives those.
    """

    x: Coding
    classes: tuple
    logistic: np.ndarray | None = None
    logistic_validated: np.ndarray | None = None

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

    def with_logistic(self, data: Arrays) -> Self:
        """With a skip connection, unless the data is so large that the network needs none."""
        width, count = len(self.x.columns()), row_count(data)
        if count > _MOST_LINEAR_ROWS or width * max(count, 50 * len(self.classes)) > _MOST_LINEAR_VALUES:
            return self
        train, valid = encoded_parts(self, data)
        validated = _softmax(_logistic(*train), valid[0])
        return dataclasses.replace(self, logistic=_logistic(*self.encode(data)), logistic_validated=validated)

    def chances(self, model: Tree, x: np.ndarray) -> np.ndarray:
        """`probabilities`, with the skip connection."""
        network = self.probabilities(model, x)
        return (
            network
            if self.logistic is None or self.network_share is None
            else self.mixed(_softmax(self.logistic, x), network)
        )

    def score(self, model: Tree, rows: Labelled) -> float:
        return error(self.chances(model, rows[0]).argmax(1), rows[1])

    def validate(self, model: Tree, rows: Labelled) -> Json:
        metrics = brier_and_error(network := self.probabilities(model, rows[0]), rows[1])
        if self.logistic_validated is None:
            return metrics
        truth = rows[1][:, None] == np.arange(len(self.classes))
        return metrics | {SHARE: nearest_share(self.logistic_validated, network, truth, doubt=1)}

    def evaluate(self, model: Tree, data: Arrays) -> Json:
        metrics = {"test_error": self.score(model, rows := self.encode(data))}
        if self.logistic is None:
            return metrics
        alone = error(self.probabilities(model, rows[0]).argmax(1), rows[1])
        return metrics | {"test_error_network": alone, SHARE: self.network_share}

    def baseline(self, train: Labelled, test: Labelled) -> float:
        standard, (x, label) = Coding.fit(train[0]), subsample(train, 50_000)
        guesses = _softmax(_logistic(standard.apply(x, "x"), label), standard.apply(test[0], "x")).argmax(1)
        return error(np.unique(label)[guesses], test[1])

    def table_plots(self, model: Tree, data: Arrays, test: Arrays) -> Json:
        from gated_jax import plots

        predicted = self.predict(model, {"x": test["x"]})["label"]
        return {"The test rows, by their true and their predicted class.": plots.confusion(test["label"], predicted)}

    def predict(self, model: Tree, inputs: dict[str, Any]) -> Arrays:
        x = given_matrix(inputs, missing=self.schema is not None)
        names, chances = np.array(self.classes), self.chances(model, self.x.apply(x, "x"))
        return {"label": names[chances.argmax(1)], "probabilities": chances, "classes": names}


def _logistic(x: np.ndarray, label: np.ndarray) -> np.ndarray:
    """`(inputs + 1, classes)`."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = LogisticRegression(max_iter=100).fit(x, label)
    weights = np.c_[fitted.coef_, fitted.intercept_].T
    return np.c_[0 * weights, weights] if len(fitted.classes_) == 2 else weights


def _softmax(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    return special.softmax(affine(weights, x), 1)


def error(guesses: np.ndarray, label: np.ndarray) -> float:
    """The percentage that are wrong."""
    return 100 * float(np.mean(guesses != label))


def brier_and_error(chances: np.ndarray, label: np.ndarray) -> Json:
    """Brier's score chooses. On few rows errors tie, and one confident mistake would decide the cross-entropy."""
    brier = np.square(chances - (label[:, None] == np.arange(chances.shape[1]))).sum(1).mean()
    return {"valid_loss": brier, "valid_error": error(chances.argmax(1), label)}
