"""Gated softmax classifiers on four of Larochelle et al.'s tasks (Memisevic, Zach, Hinton and Pollefeys 2010).

**The data is regenerated**, so it is not the published sets: rectangles and convex shapes follow their descriptions,
*basic* is the first 12,000 MNIST training digits, and *rotated* turns each by a random angle. Training sizes are the
published ones, and each test set has 10,000 images. Each row has the test errors of the factored model / the full one /
a plain network with 500 rectified units / the sum of the pixels alone. One seed.

Departures: AdamW, and dropout on the inputs. `--validate` tests on other images.

Our convex shapes are easier than the published ones, as the plain network's figure shows. **Rotated digits and
rectangles miss the published figures.** On rectangles, eight other settings of size, optimizer and regularisation all
give over 5% on validation images, so the cause is not known; our generator may differ from the original.
"""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from sklearn.linear_model import LogisticRegression

from experiments import common, parallel
from experiments.outcome import Outcome, Row
from gated_jax import data, noise
from gated_jax.relational import gated_softmax

NEEDS_DATA = True
PUBLISHED = {"rotated": "11.75", "basic": "3.70", "convex": "17.08", "rectangles": "0.56"}


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    steps: int = 3000
    factors: int = 300
    hidden: int = 100
    full_hidden: int = 40
    rate: float = 0.005
    decay: float = 0.1
    dropout: float = 0.2
    tests: int = 10_000
    tasks: tuple[str, ...] = tuple(PUBLISHED)
    validate: bool = False


QUICK = Settings(steps=30, factors=20, hidden=5, full_hidden=2, tests=100, tasks=("rectangles",))


def images(settings: Settings, task: str, *, train: bool) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng([settings.seed, 0 if train else 1 + settings.validate])
    if task == "rectangles":
        return data.rectangles(rng, 1200 if train else settings.tests)
    if task == "convex":
        return data.convex_sets(rng, 8000 if train else settings.tests)
    rows = slice(12_000) if train else slice(-settings.tests, None)
    x, label = (array[rows] for array in data.mnist("train" if train or settings.validate else "test"))
    if task == "rotated":
        x = data.filmed(x, size=28, shifts=np.zeros((len(x), 1, 2)), angles=rng.uniform(0, 2 * np.pi, (len(x), 1)))[
            :, 0
        ]
    return x, label


def compare(settings: Settings, task: str) -> Row:
    (x, label), (test_x, test_label) = (images(settings, task, train=each) for each in (True, False))
    x, test_x = ((each - x.mean(0)).reshape(-1, 784) for each in (x, test_x))
    classes, corrupt, key = int(label.max()) + 1, noise.dropout(settings.dropout), jax.random.key(settings.seed)
    loss = functools.partial(gated_softmax.loss, noise=corrupt)
    options: dict[str, Any] = {"rate": settings.rate, "decay": settings.decay}
    scores = []
    for hidden, factors in ((settings.hidden, settings.factors), (settings.full_hidden, None)):
        fresh = gated_softmax.init(key, (784, classes, hidden), factors=factors)
        scores.append(
            gated_softmax.logits(
                common.descend(settings.seed, loss, fresh, (x, label), settings.steps, **options), test_x
            )
        )
    scores.append(
        common.apply(
            common.classifier(settings.seed, (x, label), (784, 500, classes), settings.steps, corrupt, **options),
            test_x,
        )
    )
    errors = " / ".join(f"{100 * np.mean(each.argmax(1) != test_label):.2f}" for each in scores)
    by_area = LogisticRegression().fit(x.sum(1, keepdims=True), label).score(test_x.sum(1, keepdims=True), test_label)
    errors += f" / {100 - 100 * by_area:.1f}"
    return Row(f"{task.capitalize()}, % wrong", errors, PUBLISHED[task])


def run(settings: Settings) -> Outcome:
    return Outcome(parallel.each(functools.partial(compare, settings), settings.tasks))
