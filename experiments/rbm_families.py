"""RBMs on families of proteins and RNA (Tubiana, Cocco and Monasson 2019).

*Contacts* are those of `gated-jax couplings` after `train rbm` with no settings, on PF00014: of the top 53 pairs at
least 5 apart, the share within 8 angstroms. The defaults were chosen on another alignment of the same domain, PGM's
Kunitz, so this is no test on a new fold.

The next rows follow PGM's examples: dReLU hidden units, the squared-L1 penalty, PCD, batches of 100, and Adam at 0.005
with a decay in the second half. For WW and Kunitz, the figure is on the distinct training sequences, weighted at 90%
identity. The held-out figure is of a second model, which has seen no sequence over 80% identical to those that score
it. Lattice proteins are scored on the last 10,000. RF00379 has the default settings, and adabmDCA's split without
duplicates, weighted at 80% identity. All are log-likelihoods in nats a site, from one seed.

WW trains for 100 epochs, where PGM takes 500. An estimate marked unreliable rests on under 10 chains, or has runs that
differ by over 1 nat; `--full` anneals for longer.
"""

import dataclasses
import tempfile
import warnings
from pathlib import Path

import jax
import numpy as np
import optax

from experiments import common, datasets
from experiments.outcome import Outcome, Row
from gated_jax import data, plots, units
from gated_jax.energy import contrastive, likelihood, potts, rbm

NEEDS_DATA = True
AMINO_ACIDS = 21
# Hidden units, epochs, sweeps, the penalty's cost, and the peer's figure.
PGM = {
    "WW": (50, 100, 10, 0.25, "-1.318"),
    "Kunitz": (100, 1000, 1, 0.25, "-1.377"),
    "lattice": (100, 100, 5, 0.025, "-1.813"),
}


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    seeds: int = 3
    share_of_epochs: float = 1.0
    temperatures: int = 3000
    parts: tuple[str, ...] = ("PF00014", "WW", "Kunitz", "lattice", "RF00379")


QUICK = Settings(share_of_epochs=0.002, temperatures=20, parts=("lattice",))
FULL = Settings(temperatures=10_000)


def contacts(settings: Settings) -> Outcome:
    first, second, _, distance = np.loadtxt(datasets.path_of("proteins/PF00014_struct.dat.gz")).T
    near, rows = set(zip(first[distance < 8], second[distance < 8], strict=True)), []
    for seed in range(settings.seed, settings.seed + settings.seeds):
        trained, seconds = common.default_rbm(datasets.path_of("proteins/PF00014_mgap6.fasta.gz"), None, seed=seed)
        ranked = trained.couplings(apart=5)
        found = sum(pair in near for pair in zip(ranked["first"][:53], ranked["second"][:53], strict=True))
        rows.append(Row(f"PF00014, contacts, seed {seed}, {seconds:.0f} s", f"{found} of 53"))
    return Outcome(rows)


def by_pgm(settings: Settings, name: str, v: np.ndarray, weights: np.ndarray) -> rbm.RBM:
    hidden, epochs, sweeps, cost, _ = PGM[name]
    init_key = jax.random.key(settings.seed)
    steps, sites = round(settings.share_of_epochs * epochs * len(v) / 100), units.Categorical(AMINO_ACIDS)
    model = rbm.init(init_key, (v.shape[1], hidden), visible=sites, hidden=units.DReLU.create(hidden))
    model = model.replace(visible_bias=rbm.base_rates(sites, v, weights=weights))
    rate = optax.exponential_decay(5e-3, max(steps // 2, 1), 0.01, transition_begin=steps // 2)
    optimizer, penalty = optax.adam(rate, b1=0.0, b2=0.99), potts.squared_l1(cost)
    learner = contrastive.learner(optimizer, contrastive.pcd(sweeps), centred=True, penalty=penalty)
    return common.fit(settings.seed, learner, model, {"v": v, "weights": weights}, steps)


def protein(settings: Settings, name: str) -> Outcome:
    family = data.read_alignment(datasets.path_of(f"proteins/{name}.fasta.gz"))
    family = family if name == "lattice" else family._replace(symbols=np.unique(family.symbols, axis=0))
    v, every = family.one_hot(), np.arange(len(family.symbols))
    if name == "lattice":
        weights, splits = np.ones(len(v), np.float32), {"test": (every[:-10_000], every[-10_000:])}
    else:
        weights = data.sequence_weights(family.symbols, identity=0.9).astype(np.float32)
        splits = {"training": (every, every), "held out": data.hold_out_families(family.symbols)}
    outcome = Outcome([])
    for part, (train, test) in splits.items():
        model, key = by_pgm(settings, name, v[train], weights[train]), jax.random.key(settings.seed)
        with warnings.catch_warnings(action="ignore"):  # the row says so
            found = likelihood.log_likelihood(
                key, model, v[test], weights=weights[test], starts=v[train], temperatures=settings.temperatures
            )
        measured = f"{found.value / family.symbols.shape[1]:.3f}" + ("" if found.reliable else ", unreliable")
        outcome.rows.append(Row(f"{name}, {part}", measured, "" if part == "held out" else f"PGM: {PGM[name][-1]}"))
        if (name, part) == ("WW", "training"):
            motifs = np.asarray(rbm.normalise_hidden(model, v, weights=weights).weights)
            outcome.pictures["motifs"] = plots.motifs(motifs, family.alphabet)
    return outcome


def rna(settings: Settings) -> Outcome:
    family = data.read_alignment(datasets.path_of("proteins/RF00379.fasta.gz"))
    listed = tuple(datasets.path_of("proteins/RF00379_validation_ids.txt").read_text("utf-8").split())
    held_out = np.array([name.startswith(listed) for name in family.names])
    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch, "train.fa"), Path(scratch, "test.fa")
        for file, part in zip(files, (~held_out, held_out), strict=True):
            symbols = np.unique(family.symbols[part], axis=0)
            file.write_text(data.Alignment(["s"] * len(symbols), symbols, family.alphabet).fasta(), "utf-8")
        trained, seconds = common.default_rbm(*files, seed=settings.seed)
    measured = f"{trained.metrics['test_log_likelihood_per_site']:.3f}"
    measured += "" if trained.metrics["test_log_likelihood_reliable"] else ", unreliable"
    return Outcome([Row(f"RF00379, validation, {seconds:.0f} s", measured, "adabmDCA: -0.711")])


def run(settings: Settings) -> Outcome:
    special = {"PF00014": contacts, "RF00379": rna}
    return Outcome.joined(
        [special[name](settings) if name in special else protein(settings, name) for name in settings.parts]
    )
