"""What a run leaves in its folder as it goes, and how it is taken up again."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jax import Array

from gated_jax.errors import RunError
from gated_jax.training import checkpoints
from gated_jax.training.history import Record, append_history, rewind_history
from gated_jax.training.learner import State
from gated_jax.training.structure import as_json, first_difference


class Position(NamedTuple):
    """Where a run stands between two chunks. `healthy` has a flag for each member."""

    step: int
    state: State
    healthy: Array


class Journal:
    """Keeps a run's history and checkpoints. Its owner holds the folder's lock.

    A resume must agree with the saved run on what the caller has `given` as its spec, and on `inputs`.
    """

    def __init__(self, directory: Path, given: Mapping[str, Any], inputs: Mapping[str, Any], seconds: float) -> None:
        self._directory, self._save_seconds = directory, seconds
        self._identity = as_json({"given": given, "inputs": inputs})
        self._record: Record = {}
        self._saved_at = time.monotonic()
        self.saved_step = 0

    def resume(self, fresh: Position, steps: int) -> tuple[Position, list[Record]]:
        """The newest checkpoint and the history up to it, or `fresh` where there is none."""
        position = fresh
        if saved := checkpoints.latest(self._directory, set_damaged_aside=True):
            for part, value in self._identity.items():
                if difference := first_difference(saved.spec[part], value):
                    raise RunError(f"{self._directory} holds another run: {difference}. Use another folder")
            if saved.step > steps:
                raise RunError(f"{self._directory} is at step {saved.step}, past the total of {steps} steps asked for")
            params, learner, healthy = (saved.restore(name, like) for name, like in _trees(fresh).items())
            position = Position(saved.step, State(params, **learner), healthy)
        self.saved_step = position.step
        return position, rewind_history(self._directory, until=position.step)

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
            checkpoints.save(
                self._directory, position.step, _trees(position), self._identity | {"record": self._record}
            )
            self.saved_step, self._saved_at = position.step, time.monotonic()


def _trees(position: Position) -> dict[str, Any]:
    """The parameters stand apart, so that a model loads without the learner that trained it."""
    params, optimizer, carry = position.state
    return {"params": params, "learner": {"optimizer": optimizer, "carry": carry}, "healthy": position.healthy}
