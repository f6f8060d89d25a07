"""The default RBM on seven public benchmarks of density estimation, and on human genomes.

Each set is trained as `gated-jax train rbm --data --test-data` does, with no other setting, on its training and
validation rows together, from one seed. The genomes are 805 SNPs from the 1000 Genomes Project, split by person into
2,000 and 504. Figures are test log-likelihoods in nats a row, by the most cautious of three runs of AIS. The baseline
is the mixture of independent bits that validation prefers, of up to 200 components. The time is that of the whole call,
with compiling and the report.

The defaults were chosen on the validation rows of plants, mushrooms, nips and pumsb_star. The other four sets gave only
their training rows, to see which mixtures overlap. Test rows chose nothing.
"""

import dataclasses

import jax
import numpy as np

from experiments import common, datasets
from experiments.outcome import Outcome, Row
from gated_jax import units
from gated_jax.energy import mixture

NEEDS_DATA = True


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    steps: int | None = None
    components: tuple[int, ...] = (10, 30, 100, 200)
    sets: tuple[str, ...] = ("nltcs", "plants", "mushrooms", "dna", "nips", "pumsb_star", "accidents", "genome")


QUICK = Settings(steps=100, components=(4,), sets=("nltcs",))


def compared(settings: Settings, name: str) -> Row:
    train, valid, test = datasets.binary_set(name)
    trained, seconds = common.default_rbm(np.r_[train, valid], test, seed=settings.seed, steps=settings.steps)
    mixtures = (mixture.fit(jax.random.key(settings.seed), units.Bernoulli(), train, k) for k in settings.components)
    baseline = max(mixtures, key=lambda each: float(mixture.log_probability(each, valid).mean()))
    found, plain = trained.metrics, float(mixture.log_probability(baseline, test).mean())
    doubt = f"within {found['test_log_likelihood_uncertainty']:.2f}"
    doubt += "" if found["test_log_likelihood_reliable"] else ", unreliable"
    sizes = "{hidden} hidden and {components} components".format(**trained.settings)
    return Row(
        f"{name}: {sizes}, {seconds:.0f} s", f"{found['test_log_likelihood']:.2f} ({doubt}); mixture {plain:.2f}"
    )


def run(settings: Settings) -> Outcome:
    return Outcome([compared(settings, name) for name in settings.sets])
