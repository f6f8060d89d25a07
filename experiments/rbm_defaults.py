"""The RBM's default settings on small and large matrices, beside scikit-learn.

Each matrix is trained as `gated-jax train rbm --data --test-data` does, with no other setting. Our log-likelihood is
the most cautious of three runs of annealed importance sampling (AIS); *reverse* is the estimate by reverse AIS.

MNIST's pixels are sampled from their grey levels, several times over for 200,000 rows. scikit-learn's `BernoulliRBM`
gets as many hidden units as ours, and as much time as our whole call took, evaluation and report included. It runs with
its default learning rate and batch size (0.1, 10) and with gentler ones (0.02, 100). It has no early stopping, so each
run is scored after a hundredth, a tenth and all of that time, and the best of the six on the test set is shown. On
200,000 rows our estimate rests on under 10 effective chains, so it is flagged as unreliable, and moves by about a nat
between runs on one model.

The clusters are eight Gaussians in 20 columns of very different scales. On real values our default blends the RBM with
a Gaussian mixture, so the RBM is also shown alone. scikit-learn's RBM cannot model them, so the baseline is a Gaussian
with Ledoit and Wolf's full covariance.

MNIST's training images helped to choose the defaults, and the clusters did not. `validate` scores on the last 10,000
training images, and on other clusters.
"""

import dataclasses
import time
import warnings

import jax
import numpy as np
from sklearn.covariance import LedoitWolf
from sklearn.neural_network import BernoulliRBM

from experiments import common, datasets
from experiments.outcome import Outcome
from gated_jax import units
from gated_jax.energy import likelihood, rbm


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    steps: int | None = None
    temperatures: int | None = None
    sets: tuple[str, ...] = ("MNIST 200", "MNIST 200000", "clusters 200", "clusters 200000")
    validate: bool = True


QUICK = Settings(steps=200, temperatures=100, sets=("clusters 200",))


def mnist(rng: np.random.Generator, rows: int, *, validate: bool) -> tuple[np.ndarray, np.ndarray]:
    train, test = (x.reshape(-1, 784) for x, _ in datasets.mnist(validate=validate))
    train = train[np.arange(rows) % len(train)]
    return rng.random(train.shape, np.float32) < train, rng.random(test.shape, np.float32) < test


def clusters(rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Eight Gaussian clusters in 20 columns of very different units."""
    centres = 2 * rng.normal(size=(8, 20))
    points = centres[rng.integers(8, size=rows + 5000)] + 0.7 * rng.normal(size=(rows + 5000, 20))
    points = points * np.logspace(-3, 3, 20) + 100
    return points[:rows], points[rows:]


def scikit_learn(
    settings: Settings, train: np.ndarray, test: np.ndarray, hidden: int, seconds: float
) -> dict[str, float]:
    def scored(peer: BernoulliRBM) -> likelihood.Likelihood:
        arrays = jax.device_put((peer.intercept_visible_, peer.intercept_hidden_, peer.components_.T))
        model = rbm.RBM(units.Bernoulli(), units.Bernoulli(), *arrays)
        with warnings.catch_warnings(action="ignore"):  # the reverse estimate shows it
            return likelihood.log_likelihood(jax.random.key(0), model, test, temperatures=settings.temperatures or 2000)

    found, rng = [], np.random.default_rng(settings.seed)
    for rate, batch_size in ((0.1, 10), (0.02, 100)):
        peer = BernoulliRBM(hidden, learning_rate=rate, batch_size=batch_size, n_iter=0, random_state=settings.seed)
        peer.fit(train[:batch_size].astype(np.float32))  # which starts its arrays in float32, its faster type
        for share in np.diff([0, 0.01, 0.1, 1]):
            end = time.perf_counter() + share * seconds
            while time.perf_counter() < end:
                peer.partial_fit(train[rng.integers(len(train), size=batch_size)].astype(np.float32))
            found.append(scored(peer))
    best = max(found, key=lambda each: each.value)
    return {"scikit-learn": best.value, "scikit-learn, reverse": best.reverse}


def gaussian(train: np.ndarray, test: np.ndarray) -> float:
    scale = train.std(0)
    return LedoitWolf().fit(train / scale).score(test / scale) - np.log(scale).sum()


def compared(settings: Settings, name: str, count: int) -> Outcome:
    rng = np.random.default_rng([settings.seed, 1] if settings.validate else settings.seed)
    train, test = mnist(rng, count, validate=settings.validate) if name == "MNIST" else clusters(rng, count)
    options = {"seed": settings.seed, "steps": settings.steps, "temperatures": settings.temperatures}
    trained, seconds = common.default_rbm(train, test, **options)
    hidden, metrics, row = trained.settings["hidden"], trained.metrics, f"{name}, {count:,} rows"
    cells = {"Ours": metrics["test_log_likelihood"], "Ours, reverse": metrics["test_log_likelihood_reverse"]}
    if name == "MNIST":
        cells |= scikit_learn(settings, train, test, hidden, seconds)
    else:
        alone = metrics.get("test_log_likelihood_network", cells["Ours"])
        cells |= {"Our RBM alone": alone, "Gaussian": gaussian(train, test)}
    return Outcome(
        {
            "Test log-likelihood, nats a row": {row: cells},
            "Size and time": {row: {"Hidden units": hidden, "Seconds": seconds}},
        }
    )


def run(settings: Settings) -> Outcome:
    return Outcome.joined(compared(settings, name, int(count)) for name, count in map(str.split, settings.sets))
