"""What the races share: models kept with their times to be scored off the clock, and the table."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from experiments.outcome import RACE, Table


class Curve(NamedTuple):
    seconds: np.ndarray
    scores: np.ndarray

    def time_to(self, result: float, *, higher_is_better: bool = False) -> float:
        """When it first gets to a result, or infinity."""
        reached = self.scores >= result if higher_is_better else self.scores <= result
        return float(self.seconds[reached].min(initial=np.inf))


class Stopwatch:
    def __init__(self) -> None:
        self.start, self.laps = time.perf_counter(), list[tuple[float, Any]]()

    def lap(self, model: Any) -> None:
        self.laps.append((time.perf_counter() - self.start, model))

    def curve(self, score: Callable[[Any], float]) -> Curve:
        seconds, models = zip(*self.laps, strict=True)
        return Curve(np.array(seconds), np.array([*map(score, models)]))


def cold_and_compiled(train: Callable[[], Curve]) -> dict[str, Curve]:
    """Our curves, by their legends: with nothing compiled, and then again."""
    jax.clear_caches()
    return {name: train() for name in ("ours, with compiling", "ours, compiled")}


def standing(name: str, result: float, theirs: float, ours: float, **others: float) -> dict[str, Table]:
    """A race's row, from the seconds that each side took to the result."""
    return {RACE: {name: {"Result": result, "Peer, s": theirs, "Ours, s": ours, "Ratio": theirs / ours, **others}}}
