"""Tied input weights against the classical gated autoencoder (Droniou and Sigaud 2013).

Pairs of 13 x 13 Gaussian noise, turned by up to 50 degrees, with fresh noise moving into view. Both models have untied
softplus mappings, mask 30% of the pixels, and rebuild y under a Gaussian window. The *tied* one is the rotational core
and the *classical* one the factored core. Departures: Adam with a cosine decay replaces 500 epochs of SGD, masking
keeps each pixel's mean, the window's deviation (5 pixels) is our choice, and result 3 is run on rotations only.

The paper gives plots, not numbers, so each claim has a measure of ours. Errors are plain summed squares on clean,
held-out pairs, from one seed and with no selection.

1. Opposite rotations: the correlation between their factors `(U'y) conj(U'x)`, for real and for imaginary parts.
2. Trained on 11 angles, tested halfway between them: how far the error rises, and how many codes lie in the middle half
   of the way between their two neighbours' mean codes. A unit is *used* if its deviation is a tenth of the largest.
3. The error against the number of factors, of which the tied model has one bank and the classical model two. Bilinear
   turning smooths y, so our errors lie below the paper's 65 to 110.

The tied model behaves as published. The classical one does better than published: under this training it interpolates
too, and does not get worse with many factors. Nor does it win with few.
"""

import dataclasses
import functools

import jax
import numpy as np
import optax
from jax import Array

from experiments import common
from experiments.outcome import Outcome, Row
from gated_jax import data, gating, noise, plots, training, units
from gated_jax.gating import Gate, H, X, Y
from gated_jax.relational import gae

MODELS = {"tied": gating.rotational, "classical": gating.factored}
ANY_ANGLE, ELEVEN_ANGLES = np.arange(-50, 50.1, 0.5), np.arange(-50, 51, 10)
WINDOW = np.exp(-((np.indices((13, 13)) - 6) ** 2).sum(0) / (2 * 5**2)).ravel()


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    steps: int = 30_000
    pairs: int = 100_000
    test_pairs: int = 5_000
    learning_rate: float = 2e-3
    factors: tuple[int, ...] = (50, 100, 200, 400, 800)
    mappings: tuple[int, ...] = (20, 100)


QUICK = Settings(steps=200, pairs=2_000, test_pairs=300, factors=(50,), mappings=(20,))


class Windowed(units.Gaussian):
    """Linear units whose errors count less near the border, where y cannot be known from x."""

    def loss(self, drive: Array, target: Array) -> Array:
        return (WINDOW * (drive - target) ** 2).sum(-1) / 2


def turned_noise(seed: int, count: int, angles: np.ndarray) -> data.Pairs:
    rng = np.random.default_rng(seed)
    return data.rotated(rng, rng.standard_normal((count, 19, 19), np.float32), angles, size=13)


def train(settings: Settings, model: str, pairs: data.Pairs, factors: int, mappings: int) -> Gate:
    init_key, key = jax.random.split(jax.random.key(settings.seed))
    layers = units.Gaussian(), Windowed(), units.Softplus()
    gate = MODELS[model](init_key, (169, 169, mappings), factors=factors, units=layers, tied=(True, True, False))
    loss = functools.partial(gae.loss, reconstruct="y", x_noise=noise.dropout(0.3), y_noise=noise.dropout(0.3))
    schedule = optax.cosine_decay_schedule(settings.learning_rate, max(settings.steps, 1))
    learner = training.gradient(loss, optax.adam(schedule))
    return training.fit(key, learner, gate, pairs.rows(), steps=settings.steps, batch_size=100, log_every=1000).params


def error(gate: Gate, pairs: data.Pairs) -> float:
    x, y = pairs.rows()
    return float(((gae.reconstruct(gate, x, y) - y) ** 2).sum(1).mean())


def opposite_rotations(settings: Settings, pairs: data.Pairs) -> list[Row]:
    def correlations(gate: Gate) -> list[float]:
        products = []
        for sign in (1, -1):  # one seed, so the same images and the same sizes of angle
            x, y = turned_noise(settings.seed + 1, settings.test_pairs, sign * np.arange(10, 51)).rows()
            products.append(np.split(gate.core.contract(H, {X: gate.factors(X, x), Y: gate.factors(Y, y)}), 2, axis=1))
        return [np.corrcoef(one.ravel(), other.ravel())[0, 1] for one, other in zip(*products, strict=True)]

    after, before = (
        correlations(train(each, "tied", pairs, 400, 40)) for each in (settings, dataclasses.replace(settings, steps=0))
    )
    parts = zip(("real", "imaginary"), after, before, ("correlated", "anti-correlated"), strict=True)
    return [Row(f"1. {part} parts (untrained)", f"{a:+.2f} ({b:+.2f})", published) for part, a, b, published in parts]


def interpolation(settings: Settings) -> list[Row]:
    pairs = turned_noise(settings.seed, settings.pairs, ELEVEN_ANGLES)
    seen = turned_noise(settings.seed + 1, settings.test_pairs, ELEVEN_ANGLES)
    unseen = turned_noise(settings.seed + 2, settings.test_pairs, ELEVEN_ANGLES[:-1] + 5)
    rows = []
    for model, published in (("tied", "smooth"), ("classical", "clusters")):
        gate = train(settings, model, pairs, 400, 40)
        codes, between = (np.asarray(gating.o(gate, *each.rows())) for each in (seen, unseen))
        centres = np.array([codes[seen.label == label].mean(0) for label in range(11)])
        way = np.diff(centres, axis=0)[unseen.label]
        along = ((between - centres[unseen.label]) * way).sum(1) / (way**2).sum(1)
        used = int((codes.std(0) > 0.1 * codes.std(0).max()).sum())
        rows += [
            Row(f"2. {model}: error at trained, unseen angles", f"{error(gate, seen):.1f}, {error(gate, unseen):.1f}"),
            Row(f"2. {model}: share of unseen codes in between", float(np.mean(np.abs(along - 0.5) < 0.25)), published),
            Row(f"2. {model}: units used, of 40", used, "11" if model == "tied" else ""),
        ]
    return rows


def run(settings: Settings) -> Outcome:
    pairs = turned_noise(settings.seed, settings.pairs, ANY_ANGLE)
    test = turned_noise(settings.seed + 1, settings.test_pairs, ANY_ANGLE)
    rows = opposite_rotations(settings, pairs) + interpolation(settings)
    by_weights = {}
    for mappings in settings.mappings:
        for model, published in (("tied", "best with many factors"), ("classical", "best with few; worse with many")):
            gates = [train(settings, model, pairs, factors, mappings) for factors in settings.factors]
            errors = [error(gate, test) for gate in gates]
            weights = [common.weights(gate) for gate in gates]
            by_weights[f"{model}, {mappings} mappings"] = weights, errors
            name = f"3. {model}, {mappings} mappings: error at {', '.join(map(str, settings.factors))} factors"
            rows.append(Row(name, ", ".join(f"{value:.1f}" for value in errors), published))
    return Outcome(rows, {"weights": plots.comparison(by_weights, x="weights", y="squared error", log_x=True)})
