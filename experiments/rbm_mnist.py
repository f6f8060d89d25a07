"""The likelihood of an RBM with 500 hidden units on MNIST (Salakhutdinov and Murray 2008).

Training pixels are sampled afresh from their grey levels at each step. The test set is one such sampling of our own,
not the standard file. The figures are test log-likelihoods in nats, by AIS with 100 chains from the base rates, and in
brackets by reverse AIS from training images. Each is from one seed, with no selection.

- *CD-1* and *CD-25*: SGD with momentum 0.9, weight decay 2e-4 and batch 100. For CD-25, k rises evenly from 1 to 25
  while the rate falls as 0.05 / k. These settings are ours, since only k is published.
- *Ours*: PCD with 100 chains, centring, and AdamW at 2e-3 with a cosine decay and weight decay 0.02.

The CD-25 run does not reproduce the published figure, and its estimate cannot be trusted: the two directions disagree
by many nats, a sign of modes that the chains do not cross. Only its last 4% of steps have k = 25.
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
    cd_steps: int = 12_000
    steps: int = 150_000
    sweeps: int = 3
    temperatures: int = 14_500


QUICK = Settings(hidden=30, cd_steps=50, steps=100, temperatures=100)
FULL = Settings(cd_steps=60_000, steps=200_000, sweeps=5, temperatures=50_000)


def published_cd(most_sweeps: int, steps: int) -> training.Learner:
    def sweeps(step: jax.Array) -> jax.Array:
        return 1 + step * most_sweeps // steps

    optimizer = optax.chain(optax.add_decayed_weights(2e-4), optax.sgd(lambda step: 0.05 / sweeps(step), momentum=0.9))
    return contrastive.learner(optimizer, contrastive.cd(sweeps if most_sweeps > 1 else 1), noise=noise.binarise)


def ours(sweeps: int, steps: int) -> training.Learner:
    optimizer = optax.adamw(optax.cosine_decay_schedule(2e-3, steps), weight_decay=0.02)
    return contrastive.learner(optimizer, contrastive.pcd(sweeps, chains=100), centred=True, noise=noise.binarise)


def run(settings: Settings) -> Outcome:
    init_key, key, pixel_key, ais_key, sample_key = jax.random.split(jax.random.key(settings.seed), 5)
    grey = jax.device_put(data.mnist("train")[0].reshape(-1, 784))
    test = noise.binarise(jax.random.key(2008), jax.device_put(data.mnist("test")[0].reshape(-1, 784)))
    fresh, starts = rbm.init(init_key, (784, settings.hidden), data=grey), noise.binarise(pixel_key, grey[:5000])
    outcome = Outcome([])
    for name, learner, steps, published in (
        ("CD-1", published_cd(1, settings.cd_steps), settings.cd_steps, "-125.53"),
        ("CD-25", published_cd(25, settings.cd_steps), settings.cd_steps, "-86.34"),
        ("Ours", ours(settings.sweeps, settings.steps), settings.steps, ""),
    ):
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
