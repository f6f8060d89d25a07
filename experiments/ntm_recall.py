"""Associative recall over several seeds (Graves, Wayne and Danihelka 2014).

Whether a neural Turing machine finds the solution depends on its seed, so this repeats that task of the section above,
with the same machine and a little longer. The first seed is the same.
"""

import dataclasses

from experiments import ntm_tasks
from experiments.outcome import Outcome


@dataclasses.dataclass(frozen=True)
class Settings:
    seeds: int = 6
    effort: float = 1.4


QUICK = Settings(seeds=1, effort=0.02)


def run(settings: Settings) -> Outcome:
    return ntm_tasks.run(
        ntm_tasks.Settings(seeds=settings.seeds, effort=settings.effort, tasks=("associative-recall",))
    )
