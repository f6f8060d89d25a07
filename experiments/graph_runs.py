"""What the experiments on knowledge graphs share: the recipe, on a public graph."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import gated_jax
from experiments import datasets
from experiments.outcome import Row, spread
from gated_jax import recipes
from gated_jax.recipes.graph import GraphRecipe
from gated_jax.recipes.job import Job


def settings_for(graph: str, **options: Any) -> recipes.Graph:
    return recipes.Graph(data=datasets.path_of(f"graphs/{graph}.tar.gz"), **options)


def job_and_test(graph: str, **options: Any) -> tuple[Job, np.ndarray]:
    """The training of `gated-jax train graph`, with no folder and no report, and the numbered test triples."""
    rest, test = GraphRecipe.datasets(given := settings_for(graph, **options))
    recipe = GraphRecipe.prepare(given, rest)
    return Job.of(recipe, rest), recipe.encode(test)


def row(graph: str, seeds: int, published: str, **options: Any) -> Row:
    """The test figure of whole calls of `train`, and the longest one's time."""
    scores, seconds = [], []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            metrics = gated_jax.train(
                settings_for(graph, out=Path(folder), seed=seed, **options), progress=False
            ).metrics
            seconds.append(time.perf_counter() - start)
            scores.append(metrics["test_mrr"])
    measured = f"{spread(scores, 3)}; commonest answers {metrics['test_mrr_baseline']:.3f}"
    return Row(f"{graph}, up to {max(seconds):.0f} s", measured, published)
