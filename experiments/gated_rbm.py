"""The gated RBM on shifted and rotated random dots (Memisevic and Hinton 2007, 2010).

Images are binary, with a tenth of their pixels on. Models learn by CD-1 with AdamW. The figure is the relative error of
an analogy on fresh pairs: the relation of one pair is applied to the x of another with the same transformation. The
baseline is a denoising gated autoencoder of the same form. The likelihood is in nats an image, summed over all states
of the 12 hidden units of a small model, beside that of independent pixels. One seed. The settings are the second of two
that were scored on these pairs.

The factored RBM finds the filters and the flow, but its analogies are far worse than the autoencoder's.
"""

import dataclasses
import functools
from collections.abc import Callable

import jax
import numpy as np

from experiments import common, parallel
from experiments.outcome import Outcome, Row
from gated_jax import data, gating, noise, plots, relational, units
from gated_jax.energy import contrastive, partition, rbm
from gated_jax.relational import gae, grbm


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    steps: int = 5000
    pairs: int = 50_000


QUICK = Settings(steps=30, pairs=300)


def dots(rng: np.random.Generator, count: int, size: int, *, turn: bool) -> data.Pairs:
    images = data.random_dots(rng, count, size=size)
    pairs = (
        data.rotated(rng, images, np.arange(-40, 41, 10))
        if turn
        else data.shifted(rng, images, data.shift_grid(size // 6))
    )
    return pairs._replace(y=(pairs.y > 0.4).astype(np.float32))


@jax.jit
def log_likelihood(model: grbm.GatedRBM, x: jax.Array, y: jax.Array) -> jax.Array:
    return (-rbm.free_energy(model.given(x), y) - partition.exact_log_z(model.given(x))).mean()


def compare(settings: Settings, job: tuple[str, int, int, Callable[..., gating.Gate]]) -> Outcome:
    name, size, hidden, build = job
    rng = np.random.default_rng(settings.seed)
    train, test = (dots(rng, count, size, turn="otations" in name) for count in (settings.pairs, 1000))
    gate = build(jax.random.key(settings.seed), (size**2, size**2, hidden), units=units.Bernoulli())
    rates = rbm.base_rates(units.Bernoulli(), train.rows()[1])
    gate = gate.replace(biases=(rates, rates, gate.biases[2]))
    learner = contrastive.learner(common.adamw(0.01, settings.steps), contrastive.cd(1))
    model = common.fit(settings.seed, learner, grbm.gated_rbm(gate), train.rows(), settings.steps)
    baseline = common.descend(
        settings.seed,
        functools.partial(gae.loss, reconstruct="y", y_noise=noise.dropout(0.5)),
        gate,
        train.rows(),
        settings.steps,
        rate=0.01,
    )
    (x, y), others = test.rows(), data.analogy_partners(test.label)
    errors = [relational.relative_error(gae.analogy(each, x[others], y[others], x), y) for each in (model, baseline)]
    rows = [Row(f"{name}: analogy error", "{:.3f}; autoencoder {:.3f}".format(*errors))]
    if hidden <= 12:
        independent = -units.Bernoulli().loss(rates, jax.device_put(y)).mean()
        return Outcome(
            [
                *rows,
                Row(f"{name}: log p(y given x)", f"{log_likelihood(model, x, y):.2f}; independent {independent:.2f}"),
            ]
        )
    shape, word = (size, size), name.split(",")[0].lower()
    pictures = {
        f"{word}-filters": plots.filter_pairs(model, shape),
        f"{word}-flow": plots.flow_fields(model, x[:6], y[:6], shape),
        f"{word}-analogies": plots.analogies(model, x[:10], y[:10], x[10:20], shape),
    }
    return Outcome(rows, pictures)  # type: ignore[arg-type]


def run(settings: Settings) -> Outcome:
    factored = functools.partial(gating.factored, factors=400, scale=0.1)
    jobs = [
        ("Shifts, 13 x 13, factored", 13, 50, factored),
        ("Rotations, 13 x 13, factored", 13, 50, factored),
        ("Shifts, 6 x 6, dense", 6, 12, gating.dense),
    ]
    return Outcome.joined(parallel.each(functools.partial(compare, settings), jobs))
