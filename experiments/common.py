"""The default way to train in an experiment, and the plain network that several use as a baseline."""

import itertools
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

import gated_jax
from gated_jax import layers, noise, recipes, training, units
from gated_jax.recipes.job import Job
from gated_jax.recipes.run import Run
from gated_jax.recipes.settings.registry import recipe_class

Mlp = tuple[layers.Linear, ...]


def adamw(rate: float, steps: int, decay: float = 0.01) -> optax.GradientTransformation:
    """With a short warm-up and a cosine decay."""
    schedule = optax.warmup_cosine_decay_schedule(0, rate, steps // 30, steps)
    return optax.adamw(schedule, weight_decay=decay, mask=training.matrices)


def fit(seed: int, learner: training.Learner, model: Any, rows: Any, steps: int, batch: int = 100) -> Any:
    key = jax.random.fold_in(jax.random.key(seed), 1)
    return training.fit(key, learner, model, rows, steps=steps, batch_size=batch, log_every=500, progress=False).params


def descend(
    seed: int,
    loss: Callable[..., Any],
    model: Any,
    rows: Any,
    steps: int,
    *,
    rate: float = 3e-3,
    decay: float = 0.01,
    batch: int = 100,
) -> Any:
    return fit(seed, training.gradient(loss, adamw(rate, steps, decay)), model, rows, steps, batch)


def weights(model: Any) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(model))


def mlp(key: jax.Array, sizes: Sequence[int]) -> Mlp:
    pairs = zip(jax.random.split(key, len(sizes) - 1), itertools.pairwise(sizes), strict=True)
    return tuple(layers.linear(each, *pair) for each, pair in pairs)


@jax.jit
def apply(network: Mlp, x: Any) -> jax.Array:
    """With a ReLU between layers."""
    for layer in network[:-1]:
        x = jax.nn.relu(layer(x))
    return network[-1](x)


def classifier(seed: int, rows: Any, sizes: Sequence[int], steps: int, corrupt: noise.Noise, **options: Any) -> Mlp:
    def loss(key: jax.Array, network: Mlp, batch: Any) -> Any:
        return units.label_loss(apply(network, corrupt(key, batch[0])), batch[1])

    return descend(seed, loss, mlp(jax.random.key(seed), sizes), rows, steps, **options)


def job_and_test(given: recipes.Settings) -> tuple[Job, Any]:
    """The training of `gated-jax train`, with no folder and no report, and the encoded test data."""
    kind: Any = recipe_class(given.kind)
    rest, test = kind.datasets(given)
    recipe = kind.prepare(given, rest)
    return Job.of(recipe, rest), recipe.encode(test)


def default_rbm(train: np.ndarray | Path, test: np.ndarray | Path | None, **settings: Any) -> tuple[Run, float]:
    """What `gated-jax train rbm` makes of arrays or files, and the seconds taken, report included."""
    with tempfile.TemporaryDirectory() as scratch:
        files: dict[str, Any] = {"data": train, "test_data": test}
        for name, rows in files.items():
            if isinstance(rows, np.ndarray):
                files[name] = Path(scratch, f"{name}.npy")
                np.save(files[name], rows)
        start = time.perf_counter()
        run = gated_jax.train(recipes.Rbm(out=Path(scratch, "run"), **files, **settings))
        return run, time.perf_counter() - start
