"""What a recipe provides, and the parts that recipes share."""

import dataclasses
import importlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gated_jax._types import Key, Scalar, Tree
from gated_jax.data.arrays import checked
from gated_jax.errors import InputError, RunError
from gated_jax.recipes.settings import RECIPES, Settings
from gated_jax.training import Learner

Arrays = dict[str, np.ndarray]
Json = dict[str, Any]

_MOST_HELD_OUT = 10_000


class Phase(NamedTuple):
    """A call of `fit` that comes before the main one, such as pre-training a layer."""

    name: str
    learner: Learner
    steps: int


class Plan(NamedTuple):
    """The arguments of `fit` that depend on the model."""

    init: Callable[[Key], Tree]
    learner: Learner
    data: Any
    batch_size: int | None
    evaluate: Callable[[Tree], Mapping[str, Any]] | None
    before: Sequence[Phase] = ()
    log_every: int = 100


@dataclasses.dataclass(frozen=True)
class Trained:
    """A model, with the settings it was trained under and the facts, such as its scaling, that apply it to raw data."""

    model: Tree
    settings: Json
    facts: Json
    step: int = dataclasses.field(default=0, kw_only=True)


@runtime_checkable
class Recipe(Protocol):
    """A module of this package, named for its model. It leads from data to a trained model, figures and pictures."""

    SELECT_BY: str
    """The entry of the history whose lowest value picks a population's best member. Never a figure on test data."""

    def datasets(self, settings: Any) -> tuple[Arrays, Arrays]:
        """The training and test data that the settings ask for. Most recipes call `given_or_builtin`."""

    def read(self, path: Path) -> Arrays:
        """A user's file."""

    def prepare(self, settings: Any, train: Arrays) -> tuple[Any, Json]:
        """The settings with every default that depends on the data filled in, and the facts to save."""

    def plan(self, settings: Any, facts: Json, train: Arrays, test: Arrays) -> Plan:
        """How to train."""

    def evaluate(self, trained: Trained, data: Arrays) -> Json:
        """The final figures."""

    def pictures(self, trained: Trained, data: Arrays) -> dict[str, Any]:
        """Figures for the report, by their captions."""


@runtime_checkable
class Predictor(Protocol):
    """What a recipe adds to offer `predict`. An output named `text` is written as text, and others as an .npz."""

    def read_inputs(self, path: Path) -> dict[str, Any]:
        """A user's file of inputs."""

    def predict(self, trained: Trained, inputs: dict[str, Any]) -> Arrays:
        """The model's outputs, in the data's own units."""


@runtime_checkable
class Sampler(Protocol):
    """What a recipe adds to offer `sample`."""

    sample: Callable[..., Arrays]
    """`sample(trained, key, count=..., **options)` gives `samples`, in the data's own units, or `text`."""


def recipe_for(kind: str | None) -> Recipe:
    """The recipe of a model kind."""
    if kind is None or kind not in RECIPES:
        raise RunError("this run was not made by a recipe of this release, so it offers only its `model`")
    return cast(Recipe, importlib.import_module(f"{__package__}.{kind.replace('-', '_')}"))


def given_or_builtin(
    settings: Settings,
    builtin: Callable[[], tuple[Arrays, Arrays]],
    read: Callable[[Path], Arrays],
    split: Callable[[Arrays], tuple[Arrays, Arrays]],
) -> tuple[Arrays, Arrays]:
    """Training and test data: the `builtin` ones, the user's two files, or one file that is `split`."""
    if settings.data is None:
        if settings.test_data is not None:
            raise InputError("--test-data needs --data")
        return builtin()
    data = read(Path(settings.data))
    return split(data) if settings.test_data is None else (data, read(Path(settings.test_data)))


def with_defaults(settings: Any, **defaults: Any) -> Any:
    """The settings, with each of these that the user left open filled in."""
    return dataclasses.replace(settings, **{k: v for k, v in defaults.items() if getattr(settings, k) is None})


def given_matrix(inputs: dict[str, Any], *, missing: bool = False) -> np.ndarray:
    """The one input, x, of a model of rows."""
    if set(inputs) != {"x"}:
        raise InputError(f"give the rows as x, not as {', '.join(inputs) or 'nothing'}")
    return checked(np.asarray(inputs["x"]), "x", missing=missing)


def row_count(data: Arrays) -> int:
    """The number of examples."""
    return len(next(iter(data.values()), ()))


def take(data: Arrays, rows: np.ndarray | slice) -> Arrays:
    """These rows of every array."""
    return {name: array[rows] for name, array in data.items()}


def hold_out_rows(data: Arrays) -> tuple[Arrays, Arrays]:
    """Sets aside a random tenth of the rows, from 2 to 10,000 of them. The choice depends on their count alone."""
    count = row_count(data)
    if count < 4:
        raise InputError(f"the data has {count} rows, and at least 4 are needed to train on some and test on others")
    order = np.random.RandomState(0).permutation(count)  # a stream that NumPy has frozen
    test, train = np.split(order, [np.clip(count // 10, 2, _MOST_HELD_OUT)])
    return take(data, train), take(data, test)


def open_ended_decay(rate: Scalar, *, halved_at: int) -> optax.Schedule:
    """`rate / (1 + (step / halved_at)^2)`, after a warm-up of 100 steps.

    It knows no last step, so a run that is extended equals one that was longer from the start.
    """
    return lambda step: rate * jnp.minimum((step + 1) / 100, 1) / (1 + (step / halved_at) ** 2)


def adamw(
    rate: float | None, halved_at: int, weight_decay: float | None, **options: Any
) -> optax.GradientTransformation:
    """AdamW under `open_ended_decay`, from settings whose defaults have been filled in."""
    assert rate is not None and weight_decay is not None
    return optax.adamw(open_ended_decay(rate, halved_at=halved_at), weight_decay=weight_decay, **options)


def thinned(rows: Tree, count: int = 1000) -> Tree:
    """A fixed random choice of each array's rows. A stride could line up with the data's order."""
    return jax.tree.map(lambda array: array[np.random.RandomState(0).permutation(len(array))[:count]], rows)
