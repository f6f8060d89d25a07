"""What a recipe says about its model. The driver does the rest."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, dataclass_transform

import jax.numpy as jnp
import msgspec
import numpy as np
import optax
import pandas as pd

from gated_jax._types import Json, Key, Scalar, Self, Tree
from gated_jax.data import read_matrix
from gated_jax.data.frames import plain_arrays
from gated_jax.data.rows import Arrays, hold_out_rows, row_count
from gated_jax.errors import InputError
from gated_jax.training import Learner
from gated_jax.training.structure import as_json

_FEWEST_SPLIT = 20


class Phase(NamedTuple):
    """A call of `fit` before the main one, such as pre-training a layer. `then` is applied to its result."""

    name: str
    learner: Learner
    steps: int
    then: Callable[[Tree], Tree] = lambda params: params


class Plan(NamedTuple):
    """How a model trains.

    Attributes:
        init: `key -> params`. Under `jax.jit` it compiles sooner, unless it holds data.
        learner: It must know no last step, so that a run can be extended: see `adamw`.
        data: As for `fit`.
        batch_size: As for `fit`.
        before: Phases that come first.
        averaged: Whether the model is a running average of the learner's weights, as `training.averaged` gives.
        log_every: As for `fit`.
        evaluate_every: Steps between validations. By default `log_every`, or five times that for over 1,000 rows.
        callbacks: As for `fit`.
        patience: As for `fit`.
    """

    init: Callable[[Key], Tree]
    learner: Learner
    data: Any
    batch_size: int | None
    before: Sequence[Phase] = ()
    averaged: bool = True
    log_every: int = 100
    evaluate_every: int | None = None
    callbacks: Sequence[Callable[..., Any]] = ()
    patience: int | None = None


@dataclass_transform(frozen_default=True)
@dataclasses.dataclass(frozen=True, eq=False)
class Recipe:
    """The way from data to one kind of model: derive from it, and `register` the class.

    A subclass is a frozen dataclass. Its first field is its `settings`, annotated with their class. Any others are its
    preprocessing, which `prepare` fits and the run stores: numbers, text, NumPy arrays, and tuples, dicts or
    dataclasses of those. Data is a dict of arrays with one example a row.

    It must define `plan`, `score` and `baseline`, and may define `predict` and `sample`.

    Attributes:
        metric: The name under which `score` on the test data is reported, such as `test_error`.
        baseline_name: What `baseline` fits.
        higher_is_better: Whether that holds of the metric.
        revision: Raise it when `plan` changes. A run of another revision goes on from its weights with this one.
    """

    settings: Any

    metric: ClassVar[str]
    baseline_name: ClassVar[str]
    higher_is_better: ClassVar[bool] = False
    revision: ClassVar[int] = 1

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False)(cls)

    @classmethod
    def read(cls, path: Path) -> Arrays:
        """A user's file. By default, a matrix as `x`."""
        return {"x": read_matrix(path)}

    @classmethod
    def read_inputs(cls, path: Path) -> dict[str, Any]:
        """A user's file for `predict`. By default, as for training."""
        return cls.read(path)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, source: str) -> Arrays:
        """A data frame as the arrays of a file. By default, its numbers as `x`, and any `label`."""
        return plain_arrays(frame, source)

    @classmethod
    def builtin(cls, settings: Any) -> tuple[Arrays, Arrays]:
        """Training and test data for a run that is given no file."""
        raise InputError(f"{settings.kind} has no built-in data: give --data")

    @classmethod
    def datasets(cls, settings: Any) -> tuple[Arrays, Arrays]:
        """The data to learn from, and the test data."""
        if settings.data is None:
            if settings.test_data is not None:
                raise InputError("--test-data needs --data")
            return cls.builtin(settings)
        data = cls.read(Path(settings.data))
        return cls.split(data) if settings.test_data is None else (data, cls.read(Path(settings.test_data)))

    @classmethod
    def split(cls, data: Arrays) -> tuple[Arrays, Arrays]:
        """The rest and the test data. By default that is a random tenth of the rows, the same for every seed."""
        return hold_out_rows(data)

    def split_validation(self, data: Arrays) -> tuple[Arrays, Arrays]:
        """The training and the validation data, from all but the test data. After an `InputError`, all of it trains."""
        if row_count(data) < _FEWEST_SPLIT:
            raise InputError("too few rows")
        return self.split(data)

    @classmethod
    def prepare(cls, settings: Any, data: Arrays) -> Self:
        """Fits the preprocessing, and fills in the settings that depend on the data. It never sees test data."""
        return cls(settings)

    def encode(self, data: Arrays) -> Any:
        """Data as `plan`, `score` and `baseline` take it. This is the place to refuse what does not suit the model."""
        return data

    def summary(self, data: Arrays) -> str:
        """How the data was read, to be said at the start, as in "read 9 clips"."""
        return ""

    def plan(self, train: Any) -> Plan:
        """How to train."""
        raise NotImplementedError

    def score(self, model: Tree, rows: Any) -> float:
        """The headline metric."""
        raise NotImplementedError

    def baseline(self, train: Any, test: Any) -> float:
        """The same metric, of a plain method."""
        raise NotImplementedError

    def validate(self, model: Tree, rows: Any) -> Json:
        """What training records. The lowest `valid_loss` chooses the weights and the member: by default, the score."""
        score = self.score(model, rows)
        return {"valid_loss": -score if self.higher_is_better else score}

    def evaluate(self, model: Tree, data: Arrays) -> Json:
        """The final metrics, with the headline first."""
        return {self.metric: self.score(model, self.encode(data))}

    def plots(self, model: Tree, data: Arrays) -> dict[str, Any]:
        """Matplotlib figures or texts for the report, by their captions."""
        return {}

    def predict(self, model: Tree, inputs: dict[str, Any]) -> Arrays:
        """The model's outputs, in the data's own units, with a row for each input."""
        raise InputError(f"a run of {self.settings.kind} has nothing to predict: try `sample` or `evaluate`")

    def informed(self, metrics: Json) -> Self:
        """The recipe with which a finished run predicts, where its final metrics can save work."""
        return self

    sample: ClassVar[Any] = None
    """`sample(self, model, key, count=..., **options)` gives `samples`, in the data's own units, or `text`."""

    def preprocessing(self) -> Json:
        """The fields other than the settings, as JSON."""
        fields = {name: value for name, value in vars(self).items() if name != "settings" and value is not None}
        return as_json(msgspec.to_builtins(fields, enc_hook=as_json))

    @classmethod
    def restored(cls, settings: Json, preprocessing: Json) -> Self:
        """The recipe that these describe, with each field in its annotated type."""

        def built(kind: type, value: Any) -> Any:
            return np.array(value) if kind is np.ndarray else kind(value)

        try:
            return msgspec.convert(preprocessing | {"settings": as_json(settings)}, cls, dec_hook=built, str_keys=True)
        except msgspec.ValidationError as error:
            raise InputError(f"the settings or preprocessing do not suit {cls.__name__}: {error}") from error


def schedule(rate: Scalar) -> optax.Schedule:
    """`rate / sqrt(1 + step / 1000)`, after a warm-up of 100 steps.

    It knows no last step, so an extended run equals one that was longer from the start. Its sum has no bound, so more
    steps buy more learning. Averaging the weights does the work of a final decay.
    """
    return lambda step: rate * jnp.minimum((step + 1) / 100, 1) / jnp.sqrt(1 + step / 1000)


def adamw(rate: Scalar | None, weight_decay: Scalar | None = 0.01, **options: Any) -> optax.GradientTransformation:
    """The recipes' optimizer: AdamW at `rate / sqrt(1 + step / 1000)`, after a warm-up of 100 steps."""
    assert rate is not None and weight_decay is not None, "`prepare` must fill in the settings that are None"
    return optax.adamw(schedule(rate), weight_decay=weight_decay, **options)
