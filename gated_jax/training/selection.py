"""Keeping each member's best weights, and telling which member is best."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from gated_jax._types import Key, Tree, to_host
from gated_jax.training.history import Record
from gated_jax.training.stepping import choose_members

Row = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Kept:
    """Each member's weights at its lowest `metric` so far, or its latest while it has none. Lists have one a member.

    Attributes:
        scores: The lowest values, or `None`.
        steps: When they were reached.
        misses: The evaluations since then.
    """

    params: Tree
    metric: str
    scores: list[float | None]
    steps: list[int]
    misses: list[int]

    @classmethod
    def start(cls, params: Tree, metric: str, count: int, step: int) -> "Kept":
        """Before any evaluation of `count` members."""
        return cls(params, metric, [None] * count, [step] * count, [0] * count)

    def after(self, params: Tree, record: Record) -> "Kept":
        """With the weights of a record's step considered."""
        old, new = np.array(self.scores, float), np.array(record.get(self.metric), float)
        gained = ~np.isnan(new) & ~(new >= old)
        taken = gained | np.isnan(old)
        return Kept(
            choose_members(taken.reshape(np.shape(record["loss"])), params, self.params),
            self.metric,
            [None if np.isnan(score) else score for score in np.where(gained, new, old).tolist()],
            np.where(taken, record["step"], self.steps).tolist(),
            np.where(gained, 0, np.add(self.misses, 1)).tolist(),
        )

    def to_json(self) -> dict[str, Any]:
        """All but the weights."""
        return {name: value for name, value in vars(self).items() if name != "params"}


def members_of(key: Key, values: Mapping[str, Tree]) -> list[Row]:
    """Each member's number, seed and swept values. The seed of `jax.random.key(n)` is n."""
    words = np.asarray(jax.random.key_data(key)).reshape(key.size, -1)[:, -2:].tolist()
    # By way of its shortest decimal form, a float32 0.1 comes back as 0.1.
    listed = {
        name: (value.astype(str).astype(float) if value.dtype.kind == "f" else value).tolist()
        for name, value in jax.tree.map(to_host, dict(values)).items()
    }
    return [
        {"member": index, "seed": high << 32 | low} | {name: each[index] for name, each in listed.items()}
        for index, (high, low) in enumerate(words)
    ]


def table_of(members: Sequence[Row], kept: Kept | None, history: Sequence[Record], healthy: np.ndarray) -> list[Row]:
    """A row for each member, with the record of the step whose weights it has."""
    records, rows = {record["step"]: record for record in history}, []
    for index, described in enumerate(members):
        step = kept.steps[index] if kept else max(records, default=0)
        metrics = {name: value for name, value in records.get(step, {}).items() if name != "step"}
        metrics = {name: value[index] if healthy.ndim else value for name, value in metrics.items()}
        metrics |= {kept.metric: kept.scores[index]} if kept else {}
        rows.append(described | {"step": step} | metrics | {"diverged": not healthy.flat[index]} | described)
    return rows


def best_member(kept: Kept | None, scores: Any, healthy: np.ndarray) -> int:
    """The member with the best kept weights or, before there are any, the healthy one that is lowest in `scores`."""
    lowest = np.array(kept.scores if kept else [], float)
    if np.isfinite(lowest).any():
        return int(np.nanargmin(lowest))
    return int(np.argmin(np.where(healthy, np.nan_to_num(np.array(scores, float), nan=np.finfo(float).max), np.inf)))
