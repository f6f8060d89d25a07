"""Knowledge graphs with no settings.

Each figure is the filtered mean reciprocal rank of test heads and tails: the mean of three seeds, with their range.
Each run is that of `gated-jax train graph`, and its time that of the whole call, with compiling and the report. The
defaults were chosen on these two graphs' validation triples, ranked with all three parts as the filter. The published
figure is that of Chen et al. (2021), at rank 1,000 against our 200.

`--cores-on umls codex-s` compares the four cores, with and without the survey's symmetric loss. That has no record, and
the defaults are tuned for ComplEx alone.
"""

import dataclasses
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import gated_jax
from experiments import datasets
from experiments.outcome import Outcome, Row
from gated_jax import recipes

NEEDS_DATA = True
PUBLISHED = {"codex-s": "0.473"}


@dataclasses.dataclass(frozen=True)
class Settings:
    seeds: int = 3
    steps: int | None = None
    graphs: tuple[str, ...] = ("umls", "codex-s")
    cores: tuple[str, ...] = ("complex", "distmult", "tucker", "rescal")
    cores_on: tuple[str, ...] = ()


QUICK = Settings(seeds=1, steps=100, graphs=("umls",))


def trained(settings: Settings, graph: str, **options: Any) -> tuple[str, dict[str, Any], float]:
    """The seeds' figure as text, the last one's metrics, and the longest time."""
    path, scores, seconds = datasets.path_of(f"graphs/{graph}.tar.gz"), [], []
    for seed in range(settings.seeds):
        with tempfile.TemporaryDirectory() as folder:
            start, given = (
                time.perf_counter(),
                recipes.Graph(data=path, out=Path(folder), seed=seed, steps=settings.steps, **options),
            )
            metrics = gated_jax.train(given, progress=False).metrics
            seconds.append(time.perf_counter() - start)
            scores.append(metrics["test_mrr"])
    return f"{np.mean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})", metrics, max(seconds)


def run(settings: Settings) -> Outcome:
    rows = []
    for graph in settings.graphs:
        figure, metrics, seconds = trained(settings, graph)
        measured = f"{figure}; commonest answers {metrics['test_mrr_baseline']:.3f}"
        rows.append(Row(f"{graph}, defaults, up to {seconds:.0f} s", measured, PUBLISHED.get(graph, "")))
    for graph in settings.cores_on:
        for core in settings.cores:
            plain, symmetric = (
                trained(settings, graph, core=core, relation_weight=each)[0]
                for each in (0.0, recipes.Graph.relation_weight)
            )
            rows.append(Row(f"{graph}, {core}", f"{plain}; symmetric {symmetric}"))
    return Outcome(rows)
