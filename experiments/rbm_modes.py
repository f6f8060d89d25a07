"""The default RBM on distributions whose modes are separate, and whose likelihood is known.

Each set is trained as `gated-jax train rbm --seeds 10` does, with no other setting. The tables give the extremes over
all those seeds, with no selection. The seeds share the data and the mixture at which the RBM starts. The clusters have
shares of 70, 20 and 10%, and 3,000 rows. The Ising models, named by their temperature T, have 8 x 8 spins on a torus
and 10,000 rows, and their `log Z` is from the transfer matrix.

The *gap* is the true log-likelihood of 10,000 test rows less the reported one. On real values the default blends the
RBM with a Gaussian mixture, so the RBM's own gap is shown too. The modes' shares and the mean energy, as a ratio to the
true one, are those of 2,500 samples; or at T = 3, where the energy is noisier, of 10,000.

The defaults were chosen on other draws of these sets, as `validate` makes, except one rule that was chosen on the
energy at T = 3 of this draw: overlapping components give way to a single one. The sparsity penalty weakens the
correlations at that temperature slightly.
"""

import dataclasses
import warnings

import jax
import numpy as np

from experiments import common, known_densities
from experiments.outcome import Outcome
from gated_jax.recipes.skips import with_share


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    seeds: int = 10
    steps: int | None = None
    samples: int = 2500
    sets: tuple[str, ...] = ("Bit clusters", "Gaussian clusters", "Ising 1.8", "Ising 2.27", "Ising 3")
    validate: bool = True


QUICK = Settings(seeds=1, steps=100, samples=50, sets=("Gaussian clusters",))


def judged(settings: Settings, name: str) -> Outcome:
    rng = np.random.default_rng([settings.seed, 1] if settings.validate else settings.seed)
    temperature = float(name[5:]) if "Ising" in name else None
    clusters = known_densities.bit_clusters if "Bit" in name else known_densities.gaussian_clusters
    known = known_densities.ising(temperature) if temperature else clusters(rng)
    train, test = known.draw(rng, 10_000 if temperature else 3000), known.draw(rng, 10_000)
    trained, _ = common.default_rbm(train, test, seed=settings.seed, seeds=settings.seeds, steps=settings.steps)
    gaps, alone, misses, energies, reliable = [], [], [], [], 0
    truth, count = known.log_probability(test).mean(), settings.samples * (4 if temperature == 3 else 1)
    for index, model in enumerate(trained.members):
        recipe = with_share(trained.recipe, trained.table[index])
        with warnings.catch_warnings(action="ignore"):  # the row counts them
            metrics = recipe.evaluate(model, {"x": test})
        samples = recipe.sample(model, jax.random.key(index), count)["samples"]
        gaps.append(truth - (reported := metrics["test_log_likelihood"]))
        alone.append(truth - metrics.get("test_log_likelihood_network", reported))
        shares = np.bincount(known.mode(samples), minlength=len(known.shares)) / len(samples)
        misses.append(np.abs(shares - known.shares).max())
        reliable += metrics["test_log_likelihood_reliable"]
        if temperature:
            energies.append(
                known_densities.ising_energy(samples).mean() / known_densities.true_ising_energy(temperature)
            )
    fit = {"Least": min(gaps), "Greatest": max(gaps), "Seeds with a reliable estimate": reliable}
    fit |= {"Greatest, RBM alone": max(alone)} if "Gaussian" in name else {}
    drawn = {"Largest error in a mode's share": max(misses)}
    drawn |= {"Least energy ratio": min(energies), "Greatest energy ratio": max(energies)} if energies else {}
    return Outcome({"Gap in test log-likelihood, nats a row": {name: fit}, "Samples against the truth": {name: drawn}})


def run(settings: Settings) -> Outcome:
    return Outcome.joined(judged(settings, name) for name in settings.sets)
