"""The four cores on two knowledge graphs, with and without the survey's symmetric loss.

Each cell is the filtered mean reciprocal rank on test triples: the mean of three seeds, with their range. The second of
a row adds the loss of predicting the relation, at a weight of 0.25. An entity has 100 numbers in ComplEx and DistMult,
and 50 in the two Tucker cores. Runs are short, and all else is the default of `gated-jax train graph`, which was chosen
for ComplEx without that loss. At these sizes the symmetric loss helps no core; its published gains are at rank 1,000.
"""

import dataclasses

from experiments import graph_runs
from experiments.outcome import Outcome, Row, spread
from gated_jax import training

NEEDS_DATA = True
RANKS = {"complex": 50, "distmult": 100, "tucker": 50, "rescal": 50}


@dataclasses.dataclass(frozen=True)
class Settings:
    seeds: int = 3
    steps: int = 1500
    relation_weight: float = 0.25
    graphs: tuple[str, ...] = ("umls", "codex-s")
    cores: tuple[str, ...] = tuple(RANKS)


QUICK = Settings(seeds=2, steps=20, graphs=("umls",), cores=("rescal",))


def cell(settings: Settings, graph: str, core: str, weight: float) -> str:
    job, test = graph_runs.job_and_test(
        graph, core=core, rank=RANKS[core], relation_weight=weight, steps=settings.steps, seeds=settings.seeds
    )
    population = job.fit(progress=False).params
    members = (training.member(population, seed) for seed in range(settings.seeds))
    return spread([job.recipe.score(each, test) for each in members], 3)


def run(settings: Settings) -> Outcome:
    return Outcome(
        [
            Row(
                f"{graph}, {core}",
                " / ".join(cell(settings, graph, core, each) for each in (0.0, settings.relation_weight)),
            )
            for graph in settings.graphs
            for core in settings.cores
        ]
    )
