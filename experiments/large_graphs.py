"""ComplEx at rank 25 on FB15k-237 and WN18RR (Lacroix, Usunier and Obozinski 2018).

Each figure is the filtered mean reciprocal rank of test heads and tails, by `gated-jax train graph --rank 25`,
from one seed. The softmax is over 1,024 random entities, where the paper's is over all. That
number and the rate were chosen on these graphs' validation triples. `--full` is rank 1,000 with the whole softmax,
which needs a GPU and has not been run.
"""

import dataclasses

from experiments import graph_runs
from experiments.outcome import Outcome

NEEDS_DATA = True
PUBLISHED = {"FB15k-237": {25: "0.33", 1000: "0.366"}, "WN18RR": {25: "0.44", 1000: "0.487"}}


@dataclasses.dataclass(frozen=True)
class Settings:
    seeds: int = 1
    rank: int = 25
    negatives: int = 1024
    steps: int = 35_000
    graphs: tuple[str, ...] = tuple(PUBLISHED)


QUICK = Settings(rank=2, negatives=16, steps=20, graphs=("WN18RR",))
FULL = Settings(seeds=3, rank=1000, negatives=0, steps=100_000)


def run(settings: Settings) -> Outcome:
    options = {"rank": settings.rank, "negatives": settings.negatives, "steps": settings.steps}
    return Outcome(
        [
            graph_runs.row(graph, settings.seeds, PUBLISHED[graph].get(settings.rank, ""), **options)
            for graph in settings.graphs
        ]
    )
