"""The Hopfield network's recipe."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import ndimage

from gated_jax._types import Key, Metrics
from gated_jax.data import read_matrix, small_digits
from gated_jax.data.scaling import as_rows
from gated_jax.energy import hopfield
from gated_jax.errors import InputError
from gated_jax.recipes import settings as options
from gated_jax.recipes.coding import two_levels
from gated_jax.recipes.recipe import Arrays, Json, Plan, Trained, given_matrix, given_or_builtin
from gated_jax.training import Learner, State

SELECT_BY = "loss"

_MOST_UNITS = 16_384  # whose weights take 1 GB
_FLIPPED = 0.1


def datasets(settings: options.Hopfield) -> tuple[Arrays, Arrays]:
    return given_or_builtin(settings, builtin, read, _all_for_both)


def builtin() -> tuple[Arrays, Arrays]:
    """The digits 0 to 9, at 32 x 32 pixels."""
    return _all_for_both({"x": (ndimage.zoom(small_digits()[0][:10], (1, 4, 4)) > 0.5).astype(np.uint8)})


def read(path: Path) -> Arrays:
    return {"x": read_matrix(path)}


def _all_for_both(data: Arrays) -> tuple[Arrays, Arrays]:
    """A memory is tested on what it stored."""
    return data, data


def prepare(settings: options.Hopfield, train: Arrays) -> tuple[options.Hopfield, Json]:
    patterns = train["x"]
    if not (levels := two_levels(patterns)):
        count = len(np.unique(patterns))
        raise InputError(
            f"patterns must hold two values, such as 0 and 1, but these hold {count}: threshold them first"
        )
    if patterns[0].size > _MOST_UNITS:
        raise InputError(f"patterns may have up to {_MOST_UNITS} units, but these have {patterns[0].size}")
    return settings, {"shape": patterns.shape[1:], "levels": levels}


def plan(settings: options.Hopfield, facts: Json, train: Arrays, test: Arrays) -> Plan:
    spins, _ = _spins(facts, train["x"])
    _spins(facts, test["x"])  # refused now, not after the work
    size = spins.shape[1]
    if settings.rule == "pseudo-inverse" and len(spins) >= size and np.linalg.matrix_rank(spins) == size:
        raise InputError(f"{len(spins)} patterns are too many for {size} units: every state would be stable")

    def store(key: Key, state: State, patterns: jax.Array) -> tuple[State, Metrics]:
        network = hopfield.store(patterns, rule=settings.rule)
        return State(network), {"loss": 1 - hopfield.is_stable(network, patterns).mean()}

    def empty(key: Key) -> hopfield.Hopfield:
        return hopfield.Hopfield(jnp.zeros((size, size)), jnp.zeros(size))

    return Plan(empty, Learner(State, store), spins, len(spins), None)


def evaluate(trained: Trained, data: Arrays) -> Json:
    spins, _ = _spins(trained.facts, data["x"])
    if not spins.all():
        raise InputError("patterns to evaluate must hold two values, with no unknown units")
    recalled, _ = hopfield.recall(trained.model, _damaged(spins))
    return {
        "stable_fraction": float(np.mean(np.asarray(hopfield.is_stable(trained.model, spins)))),
        "recalled_fraction": float(np.mean((np.asarray(recalled) == spins).all(1))),
        "columns": spins.shape[1],
    }


def pictures(trained: Trained, data: Arrays) -> Json:
    from gated_jax import plots

    spins, _ = _spins(trained.facts, data["x"][:10])
    halves = np.where(np.arange(spins.shape[1]) < spins.shape[1] / 2, spins, 0)
    damaged = _damaged(spins)
    recalled, completed = (np.asarray(hopfield.recall(trained.model, probes)[0]) for probes in (damaged, halves))
    rows = {"pattern": spins, "damaged": damaged, "recalled": recalled, "half unknown": halves, "completed": completed}
    shape = plots.image_shape(tuple(trained.facts["shape"]))
    return {"Recall from damaged copies.": plots.image_rows({k: np.reshape(v, (-1, *shape)) for k, v in rows.items()})}


def read_inputs(path: Path) -> Arrays:
    return {"x": read_matrix(path, missing=True)}


def predict(trained: Trained, inputs: dict[str, Any]) -> Arrays:
    x = given_matrix(inputs, missing=True)
    probes, (low, high) = _spins(trained.facts, x)
    recalled, settling = hopfield.recall(trained.model, probes)
    values = np.where(np.asarray(recalled) > 0, high, low).reshape(x.shape)
    dtype = np.result_type(x.dtype, float) if (values.astype(x.dtype) != values).any() else x.dtype
    return {"recalled": values.astype(dtype), "converged": np.asarray(settling.converged)}


def sample(trained: Trained, key: Key, count: int = 100) -> Arrays:
    """The states that random ones settle into: memories, their negatives, and mixtures of them."""
    states, _ = hopfield.recall(trained.model, jax.random.rademacher(key, (count, trained.model.size), float))
    low, high = trained.facts["levels"]
    return {"samples": np.where(np.asarray(states) > 0, high, low).reshape(count, *trained.facts["shape"])}


def _spins(facts: Json, data: np.ndarray) -> tuple[np.ndarray, tuple[float, float]]:
    """Rows as -1 and 1, with 0 for unknown, and the two values that they were given in."""
    rows = as_rows(data, tuple(facts["shape"]), "the data")
    values = set(np.unique(rows[~np.isnan(rows)]).astype(float))
    for low, high in (facts["levels"], (0, 1), (-1, 1), (0, 255)):
        if values <= {low, high} or ((low, high) == (-1, 1) and values == {-1, 0, 1}):
            return (rows == high).astype(np.float32) - (rows == low), (low, high)
    shown = ", ".join(f"{value:g}" for value in sorted(values)[:5]) + ", ..." * (len(values) > 5)
    trained_on = "{:g} and {:g}".format(*facts["levels"])
    raise InputError(f"the data must hold {trained_on} as in training, 0 and 1, or -1 and 1, not {shown}")


def _damaged(spins: np.ndarray) -> np.ndarray:
    """The same number of units flipped in each row, and the same ones every time."""
    ranks = np.random.RandomState(0).random_sample(spins.shape).argsort(1)
    return np.where(ranks < max(round(_FLIPPED * spins.shape[1]), 1), -spins, spins)
