"""The default RBM on distributions whose modes are separate, and whose likelihood is known.

Each set is trained as `gated-jax train rbm --seeds 10` does, with no other setting, and every seed is
judged, with no selection. The clusters have shares of 70, 20 and 10%, and 3,000 rows. The Ising models have 8 x 8 spins
on a torus and 10,000 rows, and their `log Z` is from the transfer matrix. *Gap* is the true log-likelihood of 10,000
test rows less the reported one, in nats. The mode shares and the energy are those of 2,500 samples; at T = 3, where
those leave the energy a standard error of 0.5%, of 10,000. Each figure is the range over the seeds. The defaults were
chosen on other draws of these sets, except one rule: overlapping components give way to a single one, since with 16 the
energy at T = 3 was up to 2.7% off on this draw. The sparse penalty still weakens the correlations there by about 1%.
"""

import dataclasses
import warnings

import jax
import numpy as np

from experiments import common, known_densities
from experiments.outcome import Outcome, Row
from gated_jax.recipes.skips import with_share


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    seeds: int = 10
    steps: int | None = None
    samples: int = 2500
    sets: tuple[str, ...] = ("Bit clusters", "Gaussian clusters", "Ising 1.8", "Ising 2.27", "Ising 3")


QUICK = Settings(seeds=1, steps=100, samples=50, sets=("Gaussian clusters",))


def judged(settings: Settings, name: str) -> Row:
    rng, temperature = np.random.default_rng(settings.seed), float(name[5:]) if "Ising" in name else None
    clusters = known_densities.bit_clusters if "Bit" in name else known_densities.gaussian_clusters
    known = known_densities.ising(temperature) if temperature else clusters(rng)
    train, test = known.draw(rng, 10_000 if temperature else 3000), known.draw(rng, 10_000)
    trained, _ = common.default_rbm(train, test, seed=settings.seed, seeds=settings.seeds, steps=settings.steps)
    gaps, alone, misses, energies, reliable = [], [], [], [], 0
    count = settings.samples * (4 if temperature == 3 else 1)
    for index, model in enumerate(trained.members):
        recipe = with_share(trained.recipe, trained.table[index])
        with warnings.catch_warnings(action="ignore"):  # the row counts them
            metrics = recipe.evaluate(model, {"x": test})
        samples = recipe.sample(model, jax.random.key(index), count)["samples"]
        gaps.append(known.log_probability(test).mean() - metrics["test_log_likelihood"])
        shares = np.bincount(known.mode(samples), minlength=len(known.shares)) / len(samples)
        misses.append(np.abs(shares - known.shares).max())
        alone.append(known.log_probability(test).mean() - metrics.get("test_log_likelihood_network", np.nan))
        reliable += metrics["test_log_likelihood_reliable"]
        if temperature:
            energies.append(
                known_densities.ising_energy(samples).mean() / known_densities.true_ising_energy(temperature)
            )
    energy = f"; energy {min(energies):.3f} to {max(energies):.3f} of the truth" if energies else ""
    figures = f"gap {min(gaps):.2f} to {max(gaps):.2f}; shares within {max(misses):.3f}{energy}"
    figures += f"; gap of the RBM alone up to {np.nanmax(alone):.2f}" if np.isfinite(alone).any() else ""
    return Row(name, f"{figures}; {reliable} of {len(gaps)} reliable")


def run(settings: Settings) -> Outcome:
    return Outcome([judged(settings, name) for name in settings.sets])
