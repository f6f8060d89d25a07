"""The eigenvectors of a bilinear classifier on MNIST (Pearce et al. 2024).

The classifier is a factored gate with x = y, 256 factors and no biases, trained by AdamW with Gaussian noise on the
pixels. Each class's logit is then exactly a sum over `gating.eigenvectors`, which is truncated to the terms with the
largest absolute eigenvalues. Beside each truncation is a gate trained from the start with as many squared filters in
all, which it may share among the classes. Accuracies are on held-out digits. No setting was tuned, and none was checked
against the paper's. Unlike the paper's model, this one has no linear embedding before the gate.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from experiments import common, datasets
from experiments.outcome import Outcome
from gated_jax import gating, noise, plots, training, units

NEEDS_DATA = True


@dataclasses.dataclass(frozen=True)
class Settings:
    seeds: int = 3
    steps: int = 4000
    factors: int = 256
    noise: float = 0.4
    terms: tuple[int, ...] = (1, 2, 5, 10, 20)
    validate: bool = True


QUICK = Settings(seeds=1, steps=30, factors=10, terms=(1,))


def trained(settings: Settings, seed: int, rows: Any, factors: int, *, shared: bool) -> gating.Gate:
    def loss(key: jax.Array, gate: gating.Gate, batch: Any) -> Any:
        x = noise.gaussian(settings.noise)(key, batch[0])
        return units.label_loss(gating.drive(gate, x, x, None), batch[1])

    fresh = gating.factored(jax.random.key(seed), (784, 784, 10), factors=factors, shared=shared)
    learner = training.gradient(loss, common.adamw(1e-3, settings.steps, 0.5), frozen=lambda gate: gate.biases)
    return common.fit(seed, learner, fresh, rows, settings.steps, 200)


def run(settings: Settings) -> Outcome:
    parts = datasets.mnist(validate=settings.validate)
    rows, (x, label) = ((images.reshape(-1, 784), labels) for images, labels in parts)

    def accuracy(logits: Any) -> float:
        return 100 * float(np.mean(logits.argmax(-1) == label))

    whole, cut, direct = [], [], []
    for seed in range(settings.seeds):
        gate = trained(settings, seed, rows, settings.factors, shared=False)
        spectra = {str(digit): gating.eigenvectors(gate, jnp.eye(10)[digit]) for digit in range(10)}
        sums = np.stack(
            [
                np.cumsum(values * (x @ vectors) ** 2, 1)[:, [*np.subtract(settings.terms, 1), -1]]
                for values, vectors in spectra.values()
            ],
            -1,
        )
        whole.append(accuracy(gating.drive(gate, x, x, None)))
        cut.append([accuracy(logits) for logits in sums.swapaxes(0, 1)])
        small = (trained(settings, seed, rows, 10 * terms, shared=True) for terms in settings.terms)
        direct.append([accuracy(gating.drive(each, x, x, None)) for each in small])
    table: dict[str, dict[str, Any]] = {
        f"{terms} per class": {"Top eigenvectors": ours, "Trained gate": theirs}
        for terms, ours, theirs in zip(settings.terms, np.transpose(cut), np.transpose(direct), strict=False)
    }
    table |= {
        "All 784 per class": {"Top eigenvectors": np.transpose(cut)[-1]},
        "The full gate": {"Trained gate": whole},
    }
    picture = plots.eigenvectors({name: spectra[name] for name in "02357"}, (28, 28))
    return Outcome({"Accuracy, %, by number of terms": table}, {"digits": picture})
