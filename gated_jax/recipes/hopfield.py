"""The Hopfield network's recipe. A memory is validated and tested on what it stored, each time damaged anew."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import ndimage

from gated_jax._types import Json, Key, Metrics, Self
from gated_jax.data import read_matrix, small_digits
from gated_jax.data.coding import two_levels
from gated_jax.data.rows import Arrays, given_matrix
from gated_jax.data.scaling import as_rows
from gated_jax.energy import hopfield
from gated_jax.errors import InputError
from gated_jax.recipes.recipe import Plan, Recipe
from gated_jax.recipes.settings import Hopfield
from gated_jax.training import Learner, State

_MOST_UNITS = 16_384  # whose weights take 1 GB
_FLIPPED = 0.1


class HopfieldRecipe(Recipe):
    settings: Hopfield
    shape: tuple[int, ...]
    levels: tuple[float, float]

    metric, baseline_name, higher_is_better = "recalled_fraction", "looking up the nearest stored pattern", True

    @classmethod
    def read_inputs(cls, path: Path) -> Arrays:
        return {"x": read_matrix(path, missing=True)}

    @classmethod
    def builtin(cls, settings: Any) -> tuple[Arrays, Arrays]:
        """The digits 0 to 9, at 32 x 32 pixels."""
        return cls.split({"x": (ndimage.zoom(small_digits()[0][:10], (1, 4, 4)) > 0.5).astype(np.uint8)})

    @classmethod
    def split(cls, data: Arrays) -> tuple[Arrays, Arrays]:
        return data, data

    def split_validation(self, data: Arrays) -> tuple[Arrays, Arrays]:
        return data, data

    @classmethod
    def prepare(cls, settings: Hopfield, data: Arrays) -> Self:
        if not (levels := two_levels(patterns := data["x"])):
            count = len(np.unique(patterns))
            raise InputError(
                f"patterns must hold two values, such as 0 and 1, but these hold {count}: threshold them first"
            )
        if patterns[0].size > _MOST_UNITS:
            raise InputError(f"patterns may have up to {_MOST_UNITS} units, but these have {patterns[0].size}")
        return cls(settings, patterns.shape[1:], levels)

    def encode(self, data: Arrays) -> np.ndarray:
        if not (spins := self._spins(data["x"])[0]).all():
            raise InputError("patterns to evaluate must hold two values, with no unknown units")
        return spins

    def plan(self, train: np.ndarray) -> Plan:
        count, size = train.shape
        if self.settings.rule == "pseudo-inverse" and count >= size and np.linalg.matrix_rank(train) == size:
            raise InputError(f"{count} patterns are too many for {size} units: every state would be stable")

        def store(key: Key, state: State, patterns: jax.Array) -> tuple[State, Metrics]:
            network = hopfield.store(patterns, rule=self.settings.rule)
            return State(network), {"loss": 1 - hopfield.is_stable(network, patterns).mean()}

        def empty(key: Key) -> hopfield.Hopfield:
            return hopfield.Hopfield(jnp.zeros((size, size)), jnp.zeros(size))

        return Plan(empty, Learner(State, store), train, count, averaged=False)

    def score(self, model: hopfield.Hopfield, rows: np.ndarray, seed: int = 0) -> float:
        return float(np.mean((np.asarray(hopfield.recall(model, _damaged(rows, seed))[0]) == rows).all(1)))

    def validate(self, model: hopfield.Hopfield, rows: np.ndarray) -> Json:
        return {"valid_loss": 1 - self.score(model, rows, seed=1)}

    def baseline(self, train: np.ndarray, test: np.ndarray) -> float:
        from sklearn.metrics import pairwise_distances_argmin

        return float(np.mean((train[pairwise_distances_argmin(_damaged(test), train)] == test).all(1)))

    def evaluate(self, model: hopfield.Hopfield, data: Arrays) -> Json:
        spins = self.encode(data)
        stable = float(np.mean(np.asarray(hopfield.is_stable(model, spins))))
        return {"recalled_fraction": self.score(model, spins), "stable_fraction": stable, "columns": spins.shape[1]}

    def plots(self, model: hopfield.Hopfield, data: Arrays) -> Json:
        from gated_jax import plots

        spins, shape = self.encode(data)[:10], plots.image_shape(self.shape)
        damaged, halves = _damaged(spins), np.where(np.arange(spins.shape[1]) < spins.shape[1] / 2, spins, 0)
        recalled, completed = (np.asarray(hopfield.recall(model, probes)[0]) for probes in (damaged, halves))
        rows = {
            "pattern": spins,
            "damaged": damaged,
            "recalled": recalled,
            "half unknown": halves,
            "completed": completed,
        }
        return {"Recall from damaged copies.": plots.image_rows({k: v.reshape(-1, *shape) for k, v in rows.items()})}

    def predict(self, model: hopfield.Hopfield, inputs: dict[str, Any]) -> Arrays:
        probes, (low, high) = self._spins(x := given_matrix(inputs, missing=True))
        recalled, settling = hopfield.recall(model, probes)
        values = np.where(np.asarray(recalled) > 0, high, low).reshape(x.shape)
        dtype = np.result_type(x.dtype, float) if (values.astype(x.dtype) != values).any() else x.dtype
        return {"recalled": values.astype(dtype), "converged": np.asarray(settling.converged)}

    def sample(self, model: hopfield.Hopfield, key: Key, count: int = 100) -> Arrays:
        """The states that random ones settle into: memories, their negatives, and mixtures of them."""
        states, _ = hopfield.recall(model, jax.random.rademacher(key, (count, model.size), float))
        return {"samples": np.where(np.asarray(states) > 0, self.levels[1], self.levels[0]).reshape(count, *self.shape)}

    def _spins(self, data: np.ndarray) -> tuple[np.ndarray, tuple[float, float]]:
        """Rows as -1 and 1, with 0 for unknown, and the two values that they were given in."""
        rows = as_rows(data, self.shape, "the data")
        values = set(np.unique(rows[~np.isnan(rows)]).astype(float))
        for low, high in (self.levels, (0, 1), (-1, 1), (0, 255)):
            if values <= {low, high} or ((low, high) == (-1, 1) and values == {-1, 0, 1}):
                return (rows == high).astype(np.float32) - (rows == low), (low, high)
        shown = ", ".join(f"{value:g}" for value in sorted(values)[:5]) + ", ..." * (len(values) > 5)
        trained_on = "{:g} and {:g}".format(*self.levels)
        raise InputError(f"the data must hold {trained_on} as in training, 0 and 1, or -1 and 1, not {shown}")


def _damaged(spins: np.ndarray, seed: int = 0) -> np.ndarray:
    """The same number of units flipped in each row, and the same ones every time."""
    ranks = np.random.RandomState(seed).random_sample(spins.shape).argsort(1)
    return np.where(ranks < max(round(_FLIPPED * spins.shape[1]), 1), -spins, spins)
