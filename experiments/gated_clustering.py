"""Gated clustering of MNIST, and of pen digits as an image and a trajectory (after Droniou, Ivaldi and Sigaud 2015).

The figure is the share of test digits that have the commonest label of their cluster. Training sees no label. k-means
has the same number of clusters and the same inputs, and gives the gated model its first centres. The loss was chosen
with `--validate`. Each is a mean over seeds, with no selection. A pen digit's image is drawn from its trajectory. A
missing modality is filled in from the other by the first seed, and its relative error stands beside that of the nearest
k-means centre and of ridge regression.
"""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge
from sklearn.metrics import pairwise_distances_argmin

from experiments import common, datasets, parallel
from experiments.outcome import Outcome, Row
from gated_jax import data, noise, plots, training
from gated_jax.relational import cluster_accuracy, clustering, relative_error

NEEDS_DATA = True

Parts = Sequence[np.ndarray]


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    seeds: int = 2
    steps: int = 2500
    clusters: tuple[int, ...] = (10, 30)
    size: int = 8
    factors: int = 100
    noise: float = 0.3
    rate: float = 0.01
    rows: int = 20_000
    validate: bool = False


QUICK = Settings(seeds=1, steps=30, clusters=(10,), factors=10, rows=300)


def scaled(train: Parts, test: Parts, size: int) -> tuple[Parts, Parts]:
    """Centres each modality, and gives it a total variance of `size`."""
    return tuple(
        [(x - t.mean(0)).reshape(len(x), -1) * (size / t.var(0).sum()) ** 0.5 for x, t in zip(part, train, strict=True)]
        for part in (train, test)
    )  # type: ignore[return-value]


def compare(settings: Settings, name: str, train: Sequence[np.ndarray], test: Sequence[np.ndarray]) -> Outcome:
    label, (train, test) = test[-1], scaled([x[: settings.rows] for x in train[:-1]], test[:-1], 200)
    loss = functools.partial(clustering.loss, noise=noise.gaussian(settings.noise))
    learner, outcome = training.gradient(loss, common.adamw(settings.rate, settings.steps)), Outcome([])
    seeds, widths = range(settings.seed, settings.seed + settings.seeds), [x.shape[1] for x in train]

    def trained(clusters: int, seed: int) -> tuple[clustering.Clustering, KMeans]:
        means = KMeans(clusters, random_state=seed).fit(np.hstack(train))
        centres = np.split(means.cluster_centers_, np.cumsum(widths)[:-1], 1)
        fresh = clustering.init(jax.random.key(seed), centres, hidden=settings.size, factors=settings.factors)
        return common.fit(seed, learner, fresh, tuple(train), settings.steps), means

    for clusters in settings.clusters:
        models, means = zip(*parallel.each(functools.partial(trained, clusters), seeds), strict=True)
        ours = np.mean([cluster_accuracy(clustering.memberships(model, *test).argmax(1), label) for model in models])
        theirs = np.mean([cluster_accuracy(each.predict(np.hstack(test)), label) for each in means])
        outcome.rows.append(Row(f"{name}, {clusters} clusters", f"{ours:.1%}; k-means {theirs:.1%}"))
    if len(train) == 1:
        outcome.pictures["centres"] = plots.image_grid(np.reshape(models[0].centres[0], (-1, 28, 28)), columns=10)
        return outcome
    centres = np.split(means[0].cluster_centers_, widths[:1], 1)
    for given, missing, words in ((0, 1, "trajectory from the image"), (1, 0, "image from the trajectory")):
        guesses = (
            clustering.reconstruct(models[0], *(x if index == given else None for index, x in enumerate(test)))[
                missing
            ],
            centres[missing][pairwise_distances_argmin(test[given], centres[given])],
            Ridge(100).fit(train[given], train[missing]).predict(test[given]),
        )
        errors = "{:.2f}; k-means {:.2f}; ridge {:.2f}".format(
            *(relative_error(guess, test[missing]) for guess in guesses)
        )
        outcome.rows.append(Row(f"{name}, {clusters} clusters: the {words}", errors))
    return outcome


def run(settings: Settings) -> Outcome:
    sets = {
        "MNIST": (data.mnist("train"), data.mnist("test")),
        "Pen digits": tuple(map(datasets.pen_digits, ("tra", "tes"))),
    }
    if settings.validate:
        sets = {name: ([x[:-2000] for x in train], [x[-2000:] for x in train]) for name, (train, _) in sets.items()}  # type: ignore[misc]
    digits, pens = (compare(settings, name, *parts) for name, parts in sets.items())
    return Outcome(digits.rows + pens.rows, digits.pictures)
