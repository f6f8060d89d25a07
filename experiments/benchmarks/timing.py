"""Timing our work and a peer's in turns, so that both meet the same machine."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Mapping

import jax

_ROUNDS = 5


@dataclasses.dataclass(frozen=True)
class Work:
    """A call that does `count` units of work, such as steps or sweeps."""

    call: Callable[[], object]
    count: int


@dataclasses.dataclass(frozen=True)
class Case:
    """One unit of work, done by us and by each peer."""

    name: str
    ours: Work
    peers: Mapping[str, Work]


def measure(case: Case) -> dict[str, str | float]:
    """Median seconds a unit, against the fastest peer. A first call of each side, which compiles, is left out."""
    sides = {"ours": case.ours, **case.peers}
    _, *rounds = [{name: _seconds(work) for name, work in sides.items()} for _ in range(1 + _ROUNDS)]
    each = {name: statistics.median(times[name] for times in rounds) / work.count for name, work in sides.items()}
    peer = min(case.peers, key=each.__getitem__)
    return {"work": case.name, "ours": each["ours"], "peer": peer, "theirs": each[peer]}


def _seconds(work: Work) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work.call())
    return time.perf_counter() - start
