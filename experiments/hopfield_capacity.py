"""The capacity of the Hopfield network under each storage rule (Hopfield 1982).

Random patterns are stored in N units, at a range of loads (patterns a unit). Asynchronous recall starts at a pattern,
clean or with 10% of its units flipped, and runs to a fixed point. The pattern is *retrieved* if at most 5% of its units
end up wrong. The *capacity* is the load at which the share retrieved first falls to a half, interpolated between the
two loads around it. Each share is the mean over `trials` sets of patterns, in each of which `probes`, evenly spaced in
the order of storage, are tried. There is no selection.

The capacity is clipped to the loads tried, so the pseudo-inverse's from clean probes, which is the largest load, is a
lower bound. Near that load its patterns are stable but attract nothing, as the flipped probes show.

The published value is the limit for large N, which a finite network approaches from above. Hopfield's own 0.15 is from
30 and 100 units, by another metric. Units are updated in order, not at random.
"""

import dataclasses
import itertools

import numpy as np

from experiments.outcome import Outcome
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
REPEATS = 3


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


def capacity(rule: str, shares: np.ndarray) -> float:
    loads = LOADS[rule]
    if shares.min() > 0.5:
        return float(loads[-1])
    if (after := int(np.argmax(shares <= 0.5))) == 0:
        return float(loads[0])
    return float(np.interp(0.5, shares[[after, after - 1]], loads[[after, after - 1]]))


def run(settings: Settings) -> Outcome:
    curves = {rule: retrieved(settings, rule, settings.units, FLIPPED) for rule in LOADS}
    hebb = {size: retrieved(settings, "hebb", size, FLIPPED[:1]) for size in settings.hebb_units}
    tables = {
        "Capacity of Hebb's rule, patterns a unit": {
            f"{size:,} units": {"Clean probes": capacity("hebb", shares[0]), "Published, for large N": 0.14}
            for size, shares in sorted((hebb | {settings.units: curves["hebb"]}).items())
        },
        f"Capacity with {settings.units:,} units, patterns a unit": {
            rule.capitalize(): {"Clean probes": capacity(rule, clean), "10% flipped": capacity(rule, noisy)}
            for rule, (clean, noisy) in curves.items()
        },
    }
    pictures = {
        name: plots.comparison(
            {rule: (LOADS[rule], shares[index]) for rule, shares in curves.items()},
            x="patterns a unit",
            y=f"share retrieved from {name} probes",
        )
        for index, name in enumerate(("clean", "noisy"))
    }
    return Outcome(tables, pictures)
