"""Every recipe with no settings, on real data, beside the baselines that one would try first.

METHOD
"""

import dataclasses
import tempfile
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np

from experiments.gauntlet import clips, memory, pairs, tables, text
from experiments.gauntlet.contest import Contest, Standing
from experiments.outcome import Outcome, Row

CONTESTS: dict[str, Contest] = {
    recipe: contest()
    for contest in (
        tables.Classifiers,
        tables.Clusters,
        tables.Densities,
        pairs.Pairs,
        clips.Forecasts,
        text.Characters,
        memory.Stories,
        memory.Machines,
        memory.Patterns,
    )
    for recipe in contest.recipes
}


@dataclasses.dataclass(frozen=True)
class Settings:
    seeds: int = 3
    recipes: tuple[str, ...] = tuple(CONTESTS)
    sets: tuple[str, ...] | None = None
    validate: bool = False
    """Leave the test data alone, and hold out a part of the training data in its place."""


QUICK = Settings(seeds=1, recipes=("gated-softmax",), sets=("wine",))


def standing(recipe: str, name: str, *, validate: bool = False, **options: Any) -> Standing:
    """How a recipe does on one of its contest's sets."""
    contest = CONTESTS[recipe]
    train, test = contest.sets[name]()
    jax.clear_caches()  # a process can map only so many compiled programs
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        return contest.standing(recipe, *(contest.split(train) if validate else (train, test)), Path(folder), **options)


def row(recipe: str, name: str, found: Standing) -> Row:
    ours = f"{np.mean(found.scores):.4g} ({min(found.scores):.4g} to {max(found.scores):.4g})"
    theirs = ", ".join(f"{each.name} {each.score:.4g}" for each in found.baselines)
    return Row(
        f"`{recipe}` on {name}", f"{ours}; {theirs}" + "".join(f"; **loses to {each}**" for each in found.lost_to)
    )


def run(settings: Settings) -> Outcome:
    return Outcome(
        [
            row(recipe, name, standing(recipe, name, validate=settings.validate, seeds=settings.seeds))
            for recipe in settings.recipes
            for name in CONTESTS[recipe].sets
            if name in (settings.sets or [name])
        ]
    )
