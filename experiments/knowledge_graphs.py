"""Knowledge graphs with no settings.

Each figure is the filtered mean reciprocal rank of test heads and tails: the mean of three seeds, with their range.
Each run is that of `gated-jax train graph`, and its time that of the whole call, with compiling and the report. The
defaults were chosen on these two graphs' validation triples, ranked with all three parts as the filter. The published
figure is that of Chen et al. (2021), at rank 1,000 against our 200.
"""

import dataclasses

from experiments import graph_runs
from experiments.outcome import Outcome

NEEDS_DATA = True
PUBLISHED = {"umls": "", "codex-s": "0.473"}


@dataclasses.dataclass(frozen=True)
class Settings:
    seeds: int = 3
    steps: int | None = None
    graphs: tuple[str, ...] = tuple(PUBLISHED)


QUICK = Settings(seeds=1, steps=100, graphs=("umls",))


def run(settings: Settings) -> Outcome:
    return Outcome(
        [graph_runs.row(graph, settings.seeds, PUBLISHED[graph], steps=settings.steps) for graph in settings.graphs]
    )
