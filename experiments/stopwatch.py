"""What the races share: a recipe's training, models kept with their times to be scored off the clock, and the table."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from experiments.outcome import RACE, Table
from gated_jax.recipes.job import Job
from gated_jax.recipes.settings import Settings
from gated_jax.recipes.settings.registry import recipe_class

Curve = tuple[np.ndarray, np.ndarray]
"""Seconds, and the score at each."""


class Stopwatch:
    def __init__(self) -> None:
        self.start, self.laps = time.perf_counter(), list[tuple[float, Any]]()

    def lap(self, model: Any) -> None:
        self.laps.append((time.perf_counter() - self.start, model))

    def curve(self, score: Callable[[Any], float]) -> Curve:
        return np.array([seconds for seconds, _ in self.laps]), np.array([score(model) for _, model in self.laps])


def job_and_test(given: Settings) -> tuple[Job, Any]:
    """The training of `gated-jax train`, with no folder and no report, and the encoded test data."""
    kind: Any = recipe_class(given.kind)
    rest, test = kind.datasets(given)
    recipe = kind.prepare(given, rest)
    return Job.of(recipe, rest), recipe.encode(test)


def time_to(result: float, curve: Curve, *, higher_is_better: bool = False) -> float:
    """When a curve first gets to a result, or infinity."""
    seconds, scores = curve
    return float(seconds[scores >= result if higher_is_better else scores <= result].min(initial=np.inf))


def standing(name: str, result: float, theirs: float, ours: float, **others: float) -> dict[str, Table]:
    """A race's row, from the seconds that each side took to the result."""
    return {RACE: {name: {"Result": result, "Peer, s": theirs, "Ours, s": ours, "Ratio": theirs / ours, **others}}}
