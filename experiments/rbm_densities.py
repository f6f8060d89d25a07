"""The default RBM on seven public benchmarks of density estimation, and on human genomes.

Each set is trained as `gated-jax train rbm --data --test-data` does, with no other setting, on its training and
validation rows together. The genomes are 805 SNPs from the 1000 Genomes Project, split by person into 2,000 and 504.
The RBM's log-likelihood is the most cautious of three runs of annealed importance sampling, and *reliable* is 1 where
that estimate passes the library's checks. The baseline is a Bernoulli mixture, fitted to the same rows, with the
smoothing and the number of components, up to 200, that validation prefers. The second table has the sizes that the
RBM's defaults chose, and the time of the whole call, with compiling and the report.

The defaults were chosen on the validation rows of plants, mushrooms, nips and pumsb_star. The other four sets gave only
their training rows, to see which mixtures overlap. Test rows chose nothing. `validate` trains on the training rows
alone and scores on the validation rows.
"""

import dataclasses
import itertools

import jax
import numpy as np

from experiments import common, datasets
from experiments.outcome import Outcome
from gated_jax import units
from gated_jax.energy import mixture

NEEDS_DATA = True
SMOOTHINGS = (0.1, 1.0, 10.0)


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    steps: int | None = None
    components: tuple[int, ...] = (10, 30, 100, 200)
    sets: tuple[str, ...] = ("nltcs", "plants", "mushrooms", "dna", "nips", "pumsb_star", "accidents", "genome")
    validate: bool = True


QUICK = Settings(steps=100, components=(4,), sets=("nltcs",))


def tuned_mixture(settings: Settings, train: np.ndarray, valid: np.ndarray) -> mixture.Mixture:
    def fitted(rows: np.ndarray, form: tuple[int, float]) -> mixture.Mixture:
        return mixture.fit(jax.random.key(settings.seed), units.Bernoulli(), rows, form[0], smoothing=form[1])

    forms = itertools.product(settings.components, SMOOTHINGS)
    best = max(forms, key=lambda form: float(mixture.log_probability(fitted(train, form), valid).mean()))
    return fitted(np.r_[train, valid], best)


def compared(settings: Settings, name: str) -> Outcome:
    train, valid, test = datasets.binary_set(name)
    if settings.validate:
        train, valid, test = train[: -len(valid)], train[-len(valid) :], valid
    trained, seconds = common.default_rbm(np.r_[train, valid], test, seed=settings.seed, steps=settings.steps)
    baseline = tuned_mixture(settings, train, valid)
    scores = {
        "RBM": trained.metrics["test_log_likelihood"],
        "Uncertainty": trained.metrics["test_log_likelihood_uncertainty"],
        "Reliable": trained.metrics["test_log_likelihood_reliable"],
        "Bernoulli mixture": float(mixture.log_probability(baseline, test).mean()),
    }
    sizes = {
        "Hidden units": trained.settings["hidden"],
        "Components": trained.settings["components"],
        "Seconds": seconds,
    }
    return Outcome({"Test log-likelihood, nats a row": {name: scores}, "The RBM's size and time": {name: sizes}})


def run(settings: Settings) -> Outcome:
    return Outcome.joined(compared(settings, name) for name in settings.sets)
