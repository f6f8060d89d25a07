"""What a run leaves in its folder as it goes, and how it is taken up again."""

import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gated_jax._types import Tree
from gated_jax.errors import RunError
from gated_jax.training import checkpoints
from gated_jax.training.history import Record, append_history, rewind_history
from gated_jax.training.identity import difference
from gated_jax.training.learner import State
from gated_jax.training.selection import Kept
from gated_jax.training.structure import as_json, describe, first_difference


class Position(NamedTuple):
    """Where a run stands between two chunks. `healthy` has a flag for each member."""

    step: int
    state: State
    healthy: np.ndarray
    kept: Kept | None


class Journal:
    """Keeps a run's history and checkpoints, with a `spec` that says which run it is. Its owner holds the lock."""

    def __init__(self, directory: Path, spec: Mapping[str, Any], seconds: float) -> None:
        self._directory, self._spec, self._save_seconds = directory, as_json(spec), seconds
        self._record: Record = {}
        self._saved_at = time.monotonic()
        self.saved_step = 0

    def resume(self, fresh: Position, params: Tree, steps: int, *, restart: bool) -> tuple[Position, bool]:
        """The newest checkpoint, or `fresh` where there is none, and whether it differs from this run.

        A difference is refused, unless the caller will `restart` the learner. Then only its weights are of use.
        """
        if not (saved := checkpoints.latest(self._directory, set_damaged_aside=True)):
            return fresh, False
        state, kept = fresh.state, kept_in(saved, fresh.state.params)
        last = saved.restore("params", state.params)
        best = kept.after(last, saved.spec["record"]).params if kept else last
        learner = _trees(fresh)["learner"]
        differs = difference(saved.spec, self._spec, params, [last, best])
        differs = differs or first_difference(saved.spec["trees"]["learner"], describe(learner), ("learner",))
        if differs and not restart:
            remedy = "Use another folder, or `warm_restart=True` to go on from its weights"
            raise RunError(f"{self._directory} holds another run: {differs}. {remedy}")
        if saved.step > steps:
            raise RunError(f"{self._directory} is at step {saved.step}, past the total of {steps} steps asked for")
        self.saved_step, (healthy,) = saved.step, saved.arrays["healthy"]
        if differs:
            if saved.step < steps:
                warnings.warn(f"going on from the weights of step {saved.step}, though {differs}", stacklevel=3)
            return Position(saved.step, State(best), healthy, kept), True
        if (start := saved.spec["start"]) and start["context"] == self._spec["start"]["context"]:
            self._spec["start"] = start  # since `params` may be the trained weights
        return Position(saved.step, State(last, **saved.restore("learner", learner)), healthy, kept), False

    def history(self) -> list[Record]:
        """The records up to the saved step. Later ones are dropped from the file."""
        return rewind_history(self._directory, until=self.saved_step)

    def append(self, record: Record) -> None:
        """Adds a record to the history."""
        self._record = record
        append_history(self._directory, record)

    def amend(self, record: Record) -> None:
        """Replaces the last record."""
        rewind_history(self._directory, until=record["step"] - 1)
        self.append(record)

    def save_if_due(self, position: Position) -> None:
        """Saves a position if enough time has passed since the last save."""
        if time.monotonic() - self._saved_at >= self._save_seconds:
            self.save(position)

    def save(self, position: Position) -> None:
        """Saves a position, unless that is done."""
        if position.step > self.saved_step:
            spec = self._spec | {"record": self._record, "kept": position.kept and position.kept.to_json()}
            checkpoints.save(self._directory, position.step, _trees(position), spec)
            self.saved_step, self._saved_at = position.step, time.monotonic()


def kept_in(saved: checkpoints.Checkpoint, like: Tree) -> Kept | None:
    """What a checkpoint has kept as the best, up to its last scheduled evaluation."""
    return saved.spec["kept"] and Kept(saved.restore("kept", like), **saved.spec["kept"])


def _trees(position: Position) -> dict[str, Any]:
    """The parameters stand apart, so that a model loads without the learner that trained it."""
    (params, optimizer, carry), kept = position.state, {"kept": position.kept.params} if position.kept else {}
    return {"params": params, "learner": {"optimizer": optimizer, "carry": carry}, "healthy": position.healthy} | kept
