"""The capacity of the Hopfield network under each storage rule (Hopfield 1982).

Random patterns are stored in N units, at a range of loads (patterns a unit). Asynchronous recall starts at a pattern
and runs until it rests. The pattern is *retrieved* if at most 5% of its units end up wrong, and a rule's *edge* is the
load at which the share retrieved first falls to a half, interpolated between the two loads around it. Each point is the
mean over `trials` sets of patterns, in each of which `probes`, evenly spaced in the order of storing, are tried. There
is one seed and no selection.

A pattern can be stable and attract nothing, as under the pseudo-inverse near a load of 1. So the second edge, and the
second picture, start recall with a tenth of the units flipped.

The published 0.14 is the limit for large N, which a finite network approaches from above: the first rows show that.
Hopfield's own 0.15 is from 30 and 100 units, by another measure. Units are updated in order, not at random.
"""

import dataclasses
import itertools

import numpy as np

from experiments.outcome import Outcome, Row
from gated_jax import plots
from gated_jax.energy import hopfield

LOADS = {
    "hebb": np.arange(0.10, 0.205, 0.01),
    "storkey": np.arange(0.10, 0.56, 0.05),
    "pseudo-inverse": np.array([0.1, 0.3, 0.4, 0.45, 0.5, 0.55, 0.6, 0.8, 0.99]),
}
FLIPPED = (0.0, 0.1)


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    units: int = 1024
    hebb_units: tuple[int, ...] = (256, 4096)
    trials: int = 3
    probes: int = 64


QUICK = Settings(units=48, hebb_units=(), trials=1, probes=8)


def retrieved(settings: Settings, rule: str, size: int, flipped: tuple[float, ...]) -> np.ndarray:
    """`(flipped, loads)`: the share of patterns retrieved."""
    rng = np.random.default_rng([settings.seed, size])
    shares = np.zeros((len(flipped), len(LOADS[rule])))
    for (index, load), _ in itertools.product(enumerate(LOADS[rule]), range(settings.trials)):
        patterns = rng.choice([-1, 1], (round(load * size), size))
        targets = patterns[np.linspace(0, len(patterns), settings.probes, endpoint=False, dtype=int)]
        flips = rng.random(targets.shape).argsort(1) < np.round(np.array(flipped) * size)[:, None, None]
        states, _ = hopfield.recall(hopfield.store(patterns, rule=rule), np.where(flips, -targets, targets))
        shares[:, index] += ((np.asarray(states) != targets).mean(-1) <= 0.05).mean(-1) / settings.trials
    return shares


def edge(loads: np.ndarray, shares: np.ndarray) -> str:
    if shares.min() > 0.5:
        return f"over {loads[-1]:.2f}"
    if shares[0] <= 0.5:
        return f"under {loads[0]:.2f}"
    after = int(np.argmax(shares <= 0.5))
    return f"{np.interp(0.5, shares[[after, after - 1]], loads[[after, after - 1]]):.3f}"


def run(settings: Settings) -> Outcome:
    curves = {rule: retrieved(settings, rule, settings.units, FLIPPED) for rule in LOADS}
    hebb = {size: retrieved(settings, "hebb", size, FLIPPED[:1]) for size in settings.hebb_units}
    rows = [
        Row(f"hebb: edge with {size:,} units", edge(LOADS["hebb"], shares[0]), "about 0.14 for large N")
        for size, shares in sorted((hebb | {settings.units: curves["hebb"]}).items())
    ]
    for rule, shares in curves.items():
        edges = ", ".join(edge(LOADS[rule], each) for each in shares)
        rows.append(Row(f"{rule}, {settings.units:,} units: edge from the pattern, and with a tenth flipped", edges))
    pictures = {
        name: plots.comparison(
            {rule: (LOADS[rule], shares[index]) for rule, shares in curves.items()},
            x="patterns a unit",
            y=f"share retrieved from {name} probes",
        )
        for index, name in enumerate(("clean", "noisy"))
    }
    return Outcome(rows, dict(pictures))
