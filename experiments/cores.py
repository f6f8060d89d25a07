"""The cores compared.

Each is a tied gated autoencoder with about as many weights. Pairs are 8 x 8 images of Gaussian noise under 9
wrap-around shifts, and 64-vectors under 9 random linear maps of rank 8. There are 16 mapping units, and y is rebuilt.
The figure is the relative error of analogies on fresh pairs, without / with dropout of a fifth of the factors. A dense
core's factors are its layers. All share one learning rate and one seed.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable

import jax
import numpy as np

from experiments import common, parallel
from experiments.outcome import Outcome, Row
from gated_jax import data, gating, noise, relational, training
from gated_jax.relational import gae

CORES: dict[str, Callable[..., gating.Gate]] = {
    "dense": gating.dense,
    "Tucker": functools.partial(gating.tucker, factors=(60, 60, 16)),
    "factored": functools.partial(gating.factored, factors=454),
    "rotational": functools.partial(gating.rotational, factors=454, tied=True, shared=False),
}


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    steps: int = 1500
    pairs: int = 2000
    cores: tuple[str, ...] = tuple(CORES)


QUICK = Settings(steps=30, pairs=100, cores=("factored",))


def shifts(rng: np.random.Generator, count: int) -> data.Pairs:
    return data.shifted(rng, rng.standard_normal((count, 8, 8), np.float32), data.shift_grid(1))


def maps(rng: np.random.Generator, count: int) -> data.Pairs:
    left, right = np.random.default_rng(0).normal(size=(2, 9, 64, 8))
    x, label = rng.standard_normal((count, 64), np.float32), rng.integers(9, size=count)
    return data.Pairs(x, np.einsum("ni,nir,njr->nj", x, left[label], right[label], optimize=True) / 512**0.5, label)


def run(settings: Settings) -> Outcome:
    losses = (
        functools.partial(gae.loss, reconstruct="y", factor_noise=each) for each in (noise.clean, noise.dropout(0.2))
    )
    learners = [training.gradient(loss, common.adamw(5e-3, settings.steps)) for loss in losses]

    def row(job: tuple[Callable[..., data.Pairs], str]) -> Row:
        rng, fresh = np.random.default_rng(settings.seed), CORES[job[1]](jax.random.key(settings.seed), (64, 64, 16))
        train, test = job[0](rng, settings.pairs), job[0](rng, 2000)
        (x, y), others = test.rows(), data.analogy_partners(test.label)
        gates = (common.fit(settings.seed, learner, fresh, train.rows(), settings.steps) for learner in learners)
        errors = (f"{relational.relative_error(gae.analogy(gate, x[others], y[others], x), y):.3f}" for gate in gates)
        return Row(f"{job[0].__name__.capitalize()}: {job[1]}, {common.weights(fresh):,} weights", " / ".join(errors))

    return Outcome(parallel.each(row, itertools.product((shifts, maps), settings.cores)))
