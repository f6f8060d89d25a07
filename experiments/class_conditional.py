"""The class-conditional gated autoencoder on MNIST, with walkback training (Rudy and Taylor 2014).

Each of 2,000 chains runs for 50 steps from a blank image. The judge is a plain network with 500 hidden units, trained
apart. A model that always drew one digit for a class would satisfy it too, so the samples' variance within a class is
given as a share of the data's; they are means, and so vary less than samples would. The baseline is the same model
trained on one step, without walkback. One seed.

The size, the 3 steps of walkback, AdamW and the number of epochs are ours, not the paper's.
"""

import dataclasses
import functools

import jax
import numpy as np

from experiments import common, parallel
from experiments.outcome import Outcome, Row
from gated_jax import data, noise, plots
from gated_jax.relational import conditional

NEEDS_DATA = True


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    steps: int = 2000
    factors: int = 256
    hidden: int = 256
    walkback: int = 3


QUICK = Settings(steps=30, factors=20, hidden=20, walkback=2)


def run(settings: Settings) -> Outcome:
    (x, label), (test_x, test_label) = ((x.reshape(-1, 784), label) for x, label in map(data.mnist, ("train", "test")))  # type: ignore[arg-type]
    (init_key, key), asked = jax.random.split(jax.random.key(settings.seed)), np.arange(10).repeat(200)

    def samples(walkback: int) -> np.ndarray:
        fresh = conditional.init(init_key, (784, 10, settings.hidden), factors=settings.factors)
        loss = functools.partial(conditional.walkback_loss, sweeps=walkback)
        return np.asarray(
            conditional.sample(key, common.descend(settings.seed, loss, fresh, (x, label), settings.steps), asked)
        )

    def spread(images: np.ndarray, labels: np.ndarray) -> float:
        return float(np.mean([images[labels == digit].var(0).sum() for digit in range(10)]))

    drawn = dict(zip(("With walkback", "Without"), parallel.each(samples, (settings.walkback, 1)), strict=True))
    judge = common.classifier(settings.seed, (x, label), (784, 500, 10), settings.steps, noise.dropout(0.2))
    rows = [
        Row(
            "The judge on test digits, % right",
            100 * float(np.mean(common.apply(judge, test_x).argmax(1) == test_label)),
        )
    ]
    for name, images in drawn.items():
        right, varied = (
            np.mean(common.apply(judge, images).argmax(1) == asked),
            spread(images, asked) / spread(x, label),
        )
        rows.append(Row(f"{name}: samples of the asked class; their variance", f"{right:.1%}; {varied:.2f}"))
    return Outcome(rows, {"samples": plots.image_grid(drawn["With walkback"][::10].reshape(-1, 28, 28), columns=20)})
