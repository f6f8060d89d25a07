"""The likelihood of an RBM with 500 hidden units on MNIST (Salakhutdinov and Murray 2008).

Training pixels are sampled afresh from their grey levels at each step. The test set is one such sampling of our own,
not the standard file. The figures are test log-likelihoods in nats, by AIS with 100 chains from the base rates, and in
brackets by reverse AIS from training images. Each is from one seed, with no selection.

All three models use batches of 100, AdamW with a cosine decay, and visible units centred on the data's mean. For CD
only k is as published, since the paper's other settings are not known to us. *Ours* is PCD with 100 chains.

Hidden units are not centred. In short runs scored on 3,000 held-out training images, that left a tenth of them active
and did best, where centring left half of them active. One other recipe for each row has been scored on the test set:
SGD with a rising k for CD (-120.2 and, unreliably, -109.6), and both layers centred for ours (-85.74).
"""

import dataclasses
import warnings

import jax
import optax

from experiments.outcome import Outcome, Row
from gated_jax import data, noise, plots, training
from gated_jax.energy import contrastive, likelihood, rbm

NEEDS_DATA = True


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    hidden: int = 500
    cd_steps: int = 8_000
    steps: int = 130_000
    sweeps: int = 4
    rate: float = 4e-3
    temperatures: int = 14_500


QUICK = Settings(hidden=30, cd_steps=50, steps=100, temperatures=100)
FULL = Settings(cd_steps=60_000, steps=200_000, sweeps=5, rate=2e-3, temperatures=50_000)


def run(settings: Settings) -> Outcome:
    init_key, key, pixel_key, ais_key, sample_key = jax.random.split(jax.random.key(settings.seed), 5)
    grey = jax.device_put(data.mnist("train")[0].reshape(-1, 784))
    test = noise.binarise(jax.random.key(2008), jax.device_put(data.mnist("test")[0].reshape(-1, 784)))
    fresh, starts = rbm.init(init_key, (784, settings.hidden), data=grey), noise.binarise(pixel_key, grey[:5000])
    outcome = Outcome([])
    for name, chains, steps, published in (
        ("CD-1", contrastive.cd(1), settings.cd_steps, "-125.53"),
        ("CD-25", contrastive.cd(25), settings.cd_steps, "-86.34"),
        ("Ours", contrastive.pcd(settings.sweeps), settings.steps, ""),
    ):
        optimizer = optax.adamw(
            optax.cosine_decay_schedule(settings.rate, steps), weight_decay=0.02, mask=training.matrices
        )
        learner = contrastive.learner(optimizer, chains, centred=(grey.mean(0), 0.0), noise=noise.binarise)
        model = training.fit(key, learner, fresh, grey, steps=steps, batch_size=100, log_every=1000).params
        with warnings.catch_warnings(action="ignore"):  # the row says so
            found = likelihood.log_likelihood(
                ais_key, model, test, base_bias=fresh.visible_bias, starts=starts, temperatures=settings.temperatures
            )
        measured = f"{found.value:.2f} ({found.reverse:.2f}), standard error {found.error:.2f}"
        outcome.rows.append(Row(name, measured + ("" if found.reliable else ": unreliable"), published))
    sweeps = settings.temperatures // 3
    samples = rbm.sample(sample_key, model, 72, sweeps=sweeps, base_bias=fresh.visible_bias, mean=True)
    outcome.pictures["samples"] = plots.image_grid(samples.reshape(-1, 28, 28), columns=18)
    outcome.pictures["filters"] = plots.filters(model.weights, (28, 28), count=50)
    return outcome
