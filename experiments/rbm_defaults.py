"""The RBM's default settings on other people's matrices, beside scikit-learn.

Each matrix is trained as `gated-jax train rbm --data --test-data` does, with no other setting.
scikit-learn's `BernoulliRBM` then gets as many hidden units and as much time as our whole call took, evaluation and
report included. It runs twice, with its default rate and batch (0.1, 10) and with gentler ones (0.02, 100), and its
better test figure is shown. Figures are test log-likelihoods in nats a row, with the reverse direction in brackets. For
real values, which scikit-learn's RBM cannot model, the baseline is a Gaussian with a full covariance (Ledoit and
Wolf's).

MNIST's pixels are sampled from their grey levels, several times over for 200,000 rows. Its training images helped to
choose the defaults, and these clusters did not. On 200,000 rows of MNIST our estimate rests on under 10 chains, and so
is flagged as unreliable: it moves by about a nat between runs on one model. Each figure is the most cautious of three
runs of AIS, from one seed.
"""

import dataclasses
import time
import warnings

import jax
import numpy as np
from sklearn.covariance import LedoitWolf
from sklearn.neural_network import BernoulliRBM

from experiments import common
from experiments.outcome import Outcome, Row
from gated_jax import data, units
from gated_jax.energy import likelihood, rbm


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    steps: int | None = None
    temperatures: int | None = None
    sets: tuple[str, ...] = ("MNIST 200", "MNIST 200000", "clusters 200", "clusters 200000")


QUICK = Settings(steps=200, temperatures=100, sets=("clusters 200",))


def mnist(rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    train, test = data.mnist("train")[0].reshape(-1, 784), data.mnist("test")[0].reshape(-1, 784)
    train = train[np.arange(rows) % len(train)]
    return rng.random(train.shape, np.float32) < train, rng.random(test.shape, np.float32) < test


def clusters(rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Eight Gaussian clusters in 20 columns of very different units."""
    centres = 2 * rng.normal(size=(8, 20))
    points = centres[rng.integers(8, size=rows + 5000)] + 0.7 * rng.normal(size=(rows + 5000, 20))
    points = points * np.logspace(-3, 3, 20) + 100
    return points[:rows], points[rows:]


def scikit_learn(settings: Settings, train: np.ndarray, test: np.ndarray, hidden: int, seconds: float) -> str:
    found, rng = [], np.random.default_rng(settings.seed)
    for rate, batch_size in ((0.1, 10), (0.02, 100)):
        peer = BernoulliRBM(hidden, learning_rate=rate, batch_size=batch_size, n_iter=0, random_state=settings.seed)
        peer.fit(train[:batch_size].astype(np.float32))  # which starts its arrays in float32, its faster type
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            peer.partial_fit(train[rng.integers(len(train), size=batch_size)].astype(np.float32))
        arrays = jax.device_put((peer.intercept_visible_, peer.intercept_hidden_, peer.components_.T))
        model = rbm.RBM(units.Bernoulli(), units.Bernoulli(), *arrays)
        with warnings.catch_warnings(action="ignore"):  # the reverse figure shows it
            found.append(
                likelihood.log_likelihood(jax.random.key(0), model, test, temperatures=settings.temperatures or 2000)
            )
    best = max(found, key=lambda each: each.value)
    return f"scikit-learn {best.value:.1f} ({best.reverse:.1f})"


def gaussian(train: np.ndarray, test: np.ndarray) -> str:
    spread = train.std(0)
    return f"Gaussian {LedoitWolf().fit(train / spread).score(test / spread) - np.log(spread).sum():.1f}"


def run(settings: Settings) -> Outcome:
    rows = []
    for name, count in map(str.split, settings.sets):
        train, test = {"MNIST": mnist, "clusters": clusters}[name](np.random.default_rng(settings.seed), int(count))
        options = {"seed": settings.seed, "steps": settings.steps, "temperatures": settings.temperatures}
        trained, seconds = common.default_rbm(train, test, **options)
        hidden, metrics = trained.settings["hidden"], trained.metrics
        peer = scikit_learn(settings, train, test, hidden, seconds) if name == "MNIST" else gaussian(train, test)
        ours = f"{metrics['test_log_likelihood']:.1f} ({metrics['test_log_likelihood_reverse']:.1f})"
        ours += f"; the RBM alone {alone:.1f}" if (alone := metrics.get("test_log_likelihood_network")) else ""
        rows.append(Row(f"{name}, {int(count):,} rows, {hidden} hidden, {seconds:.0f} s", f"{ours}; {peer}"))
    return Outcome(rows)
