"""Hessian-free against tuned Adam, by steps and by the clock, on the multiplicative RNN and two autoencoders.

Hessian-free runs first. Adam then gets either as many steps on the same large batches, or about the same time
on small ones, compiling left out. Its learning rate has a cosine decay, and is the best of five whole runs on
validation data. Hessian-free is not tuned, nor is Muon, which takes the steps of the longer Adam run. One seed.

*mRNN*: 128 units on the Penn Treebank. *Gated autoencoder*: 100 factors and 25 mapping units on 9 shifts of 8 x 8
noise, tested on fresh pairs. *Deep autoencoder*: 196-64-32-8-32-64-196 on 3,000 half-size MNIST digits, with
Hessian-free's defaults. It is scored on those same digits, which also choose Adam's rate. The default preconditioner
was chosen on another seed of this problem.
"""

import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from experiments import common
from experiments.outcome import Outcome
from gated_jax import data, gating, optim, recurrent, relational, training, units
from gated_jax.relational import gae

NEEDS_DATA = True
RATES = (1e-3, 3e-3, 1e-2, 3e-2, 1e-1)


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    mrnn_steps: int = 40
    gae_steps: int = 40
    deep_steps: int = 40
    iterations: int = 50
    models: tuple[str, ...] = ("mrnn", "gae", "deep")
    validate: bool = True


QUICK = Settings(gae_steps=2, iterations=3, models=("gae",))


class Problem(NamedTuple):
    """`score` takes a model and whether to use the test data."""

    fresh: Any
    rows: Any
    loss: Callable[..., Any]
    hessian_free: training.Learner
    steps: int
    batches: tuple[int, int]
    score: Callable[[Any, bool], float]


def mrnn_problem(settings: Settings) -> Problem:
    text = data.penn_treebank("train")
    validation, test = (data.penn_treebank(split).in_alphabet(text.alphabet).symbols for split in ("valid", "test"))
    cost = functools.partial(recurrent.cost, burn_in=8)
    return Problem(
        recurrent.mrnn(jax.random.key(settings.seed), (len(text.alphabet), 128, len(text.alphabet))),
        data.windows(text.symbols, 50, burn_in=8),
        functools.partial(recurrent.loss, burn_in=8),
        optim.hessian_free(
            recurrent.forward,
            cost,
            damping=0.1,
            structural=0.03,
            iterations=settings.iterations,
            curvature_rows=64,
            chunk_rows=128,
        ),
        settings.mrnn_steps,
        (512, 32),
        lambda model, final: recurrent.bits(model, test if final else validation[:30_000]),
    )


def gae_problem(settings: Settings) -> Problem:
    rng = np.random.default_rng(settings.seed)
    train, validation, test = (
        data.shifted(rng, rng.standard_normal((count, 8, 8), np.float32), data.shift_grid(1)).rows()
        for count in (50_000, 2000, 2000)
    )

    def forward(key: jax.Array, gate: gating.Gate, batch: Any) -> jax.Array:
        return gae.reconstruct(gate, *batch)

    def cost(reconstruction: jax.Array, batch: Any) -> jax.Array:
        return units.Gaussian().loss(reconstruction, batch[1]).mean()

    def score(gate: gating.Gate, final: bool) -> float:
        x, y = test if final else validation
        return relational.relative_error(gae.reconstruct(gate, x, y), y)

    return Problem(
        gating.factored(jax.random.key(settings.seed), (64, 64, 25), factors=100, tied=(True, True, False)),
        train,
        functools.partial(gae.loss, reconstruct="y"),
        optim.hessian_free(forward, cost, curvature_rows=1000, iterations=settings.iterations),
        settings.gae_steps,
        (4000, 100),
        score,
    )


def deep_problem(settings: Settings) -> Problem:
    digits = data.mnist("train")[0][:3000].reshape(-1, 14, 2, 14, 2).mean((2, 4)).reshape(-1, 196)

    def forward(key: Any, network: common.Mlp, x: Any) -> jax.Array:
        for depth, layer in enumerate(network):
            x = layer(x) if depth % 3 == 2 else jax.nn.tanh(layer(x))  # the code and the logits are linear
        return x

    def cost(logits: jax.Array, x: Any) -> jax.Array:
        return units.Bernoulli().loss(logits, x).mean()

    return Problem(
        common.mlp(jax.random.key(settings.seed + 1), (196, 64, 32, 8, 32, 64, 196)),
        digits,
        lambda key, network, x: cost(forward(key, network, x), x),
        optim.hessian_free(forward, cost),
        settings.deep_steps,
        (3000, 100),
        lambda network, _: float(np.square(jax.nn.sigmoid(forward(None, network, digits)) - digits).sum(1).mean()),
    )


PROBLEMS = {
    "mrnn": ("mRNN: test bits per character", mrnn_problem),
    "gae": ("Gated autoencoder: relative test error", gae_problem),
    "deep": ("Deep autoencoder: squared training error", deep_problem),
}


def timed(seed: int, problem: Problem, learner: training.Learner, steps: int, batch: int) -> tuple[Any, float]:
    """The trained model, and the seconds that it took."""
    compiling_steps = 1 if jax.default_backend() == "cpu" else steps
    common.fit(seed, learner, problem.fresh, problem.rows, compiling_steps, batch)
    start = time.perf_counter()
    return common.fit(seed, learner, problem.fresh, problem.rows, steps, batch), time.perf_counter() - start


def compare(settings: Settings, name: str) -> Outcome:
    caption, build = PROBLEMS[name]
    problem = build(settings)

    def adam(rate: float, steps: int, batch: int) -> tuple[Any, float]:
        optimizer = optax.chain(optax.clip_by_global_norm(1.0), common.adamw(rate, steps, 0))
        return timed(settings.seed, problem, training.gradient(problem.loss, optimizer), steps, batch)

    def tuned(steps: int, batch: int) -> tuple[Any, float]:
        return min((adam(rate, steps, batch) for rate in RATES), key=lambda run: problem.score(run[0], False))

    def row(steps: int, model: Any, seconds: float) -> dict[str, float]:
        return {"Measured": problem.score(model, not settings.validate), "Steps": steps, "Seconds": seconds}

    large, small = problem.batches
    second_order = timed(settings.seed, problem, problem.hessian_free, problem.steps, large)
    steps = max(round(200 * second_order[1] / adam(RATES[0], 200, small)[1]), 5)
    rows = {
        "Hessian-free": row(problem.steps, *second_order),
        "Adam, same steps": row(problem.steps, *tuned(problem.steps, large)),
        "Adam, same time": row(steps, *tuned(steps, small)),
    }
    if name == "mrnn":
        muon = training.gradient(
            problem.loss, recurrent.muon(optax.warmup_cosine_decay_schedule(0, 0.02, steps // 30, steps))
        )
        rows["Muon"] = row(steps, *timed(settings.seed, problem, muon, steps, small))
    return Outcome({caption: rows})


def run(settings: Settings) -> Outcome:
    return Outcome.joined(compare(settings, name) for name in settings.models)
