"""The predictive gating pyramid (Michalski, Memisevic and Konda 2014).

Each pyramid is first trained as a stack of gated autoencoders. It is then either trained further in that way, or to
predict, for as many steps. All figures are on fresh sequences, from one seed. None of the paper's figures could be
confirmed, so none is quoted.

*Motion*: 11 x 11 whitened patches of photographs shift or rotate. A logistic probe reads one of 8 classes from the top
mappings: of the velocity with one layer, and of the acceleration with two. *Chirps*: from 5 frames of 10 samples,
the next 11 are predicted; the signal's variance is 1. The pyramid and the RNN learn from
their own rollouts, and the conditional RBM one step ahead. *Balls*: two of them, in 16 x 16 pixels; errors are
relative.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from experiments import common, parallel
from experiments.outcome import Outcome, Row
from gated_jax import data, plots, recurrent, training, units
from gated_jax.relational import motion, probe_accuracy, pyramid, relative_error


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    steps: int = 1500
    sequences: int = 10_000
    factors: int = 160
    parts: tuple[str, ...] = (
        "balls",
        "accelerated shift",
        "accelerated rotation",
        "chirps",
        "constant shift",
        "constant rotation",
    )


QUICK = Settings(steps=30, sequences=200, factors=10, parts=("chirps", "constant shift"))


def trained(
    settings: Settings, frames: np.ndarray, mappings: tuple[int, ...], ahead: int
) -> dict[str, pyramid.Pyramid]:
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), common.adamw(5e-3, settings.steps))
    learners = {
        "reconstructive": training.gradient(pyramid.reconstruction_loss, optimizer),
        "predictive": training.gradient(pyramid.prediction_loss, optimizer),
    }
    runs = np.hstack(data.histories(frames, len(mappings) + 1, ahead=ahead)[:2])
    model = pyramid.init(jax.random.key(settings.seed), (frames.shape[2], *mappings), factors=settings.factors)
    model = common.fit(settings.seed, learners["reconstructive"], model, runs, settings.steps)
    return {
        name: common.fit(settings.seed + 1, learner, model, runs, settings.steps) for name, learner in learners.items()
    }


def moving(rng: np.random.Generator, split: Any, count: int, part: str) -> tuple[np.ndarray, np.ndarray]:
    label, t = rng.integers(8, size=count), np.arange(4) - 1.5
    if "shift" in part:
        rate = (1 + label // 4 + rng.uniform(-0.3, 0.3, count)) * np.exp(
            0.5j * np.pi * (label + rng.uniform(-0.3, 0.3, count))
        )
        velocity = rng.uniform(-1, 1, (count, 2)) @ [1, 1j]
    else:
        rate, velocity = 0.1 * (label - 3.5 + rng.uniform(-0.4, 0.4, count)), rng.uniform(-0.3, 0.3, count)
    path = np.outer(rate, t) if "constant" in part else np.outer(velocity, t) + np.outer(0.5 * rate, t**2 / 2)
    shifts, angles = np.stack([path.real, path.imag], -1) * ("shift" in part), path.real * ("rotation" in part)
    images = data.patches(rng, data.photographs(split), count, size=23)
    return data.normalise_contrast(
        data.filmed(images, size=11, shifts=shifts, angles=angles).reshape(count, 4, -1)
    ), label


def classes(settings: Settings, rng: np.random.Generator, part: str) -> Outcome:
    (train, _), (test, label) = (moving(rng, split, settings.sequences, part) for split in ("train", "test"))
    models = trained(settings, train, (40,) if "constant" in part else (40, 20), 1)
    scores = (
        f"{name} {probe_accuracy(pyramid.levels(model, test)[-1][:, 0], label):.1%}" for name, model in models.items()
    )
    return Outcome([Row(part.capitalize(), "; ".join(scores))])


def rnn_rollout(network: recurrent.RNN, seeds: Any, steps: int) -> jax.Array:
    passes = [recurrent.run(network, seeds)]
    for _ in range(steps - 1):
        passes.append(recurrent.run(network, passes[-1].drives[:, -1:], state=passes[-1].state))
    return jnp.stack([each.drives[:, -1] for each in passes], 1)


def rnn_loss(key: jax.Array, network: recurrent.RNN, frames: jax.Array) -> jax.Array:
    one_step = recurrent.loss(key, network, (frames[:, :-1], frames[:, 1:]))
    return one_step + jnp.square(rnn_rollout(network, frames[:, :5], 5) - frames[:, 5:10]).sum(-1).mean() / 2


def chirps(settings: Settings, rng: np.random.Generator, part: str) -> Outcome:
    train, (seeds, future), key = (
        data.chirps(rng, settings.sequences),
        np.split(data.chirps(rng, 1000), [5], 1),
        jax.random.key(settings.seed),
    )
    guesses = {name: pyramid.rollout(model, seeds, 11) for name, model in trained(settings, train, (32, 16), 5).items()}
    network = common.descend(
        settings.seed, rnn_loss, recurrent.rnn(key, (10, 100, 10), units=units.Gaussian()), train, 2 * settings.steps
    )
    guesses["RNN"] = rnn_rollout(network, seeds, 11)
    past, frame, _ = data.histories(train, 3)
    learner = motion.learner(common.adamw(3e-3, 2 * settings.steps), past_noise=0.1)
    machine = common.fit(
        settings.seed, learner, motion.crbm(key, (10, 100), order=3), (past, frame[:, 0]), 2 * settings.steps
    )
    guesses["conditional RBM"] = motion.predict(machine, seeds[:, -3:], 11)
    return Outcome(
        [
            Row(
                "Chirps, mean squared error",
                "; ".join(f"{name} {np.square(guess - future).mean():.3f}" for name, guess in guesses.items()),
            )
        ]
    )


def balls(settings: Settings, rng: np.random.Generator, part: str) -> Outcome:
    train, test = data.bouncing_balls(rng, settings.sequences, frames=6), data.bouncing_balls(rng, 500, frames=53)
    train, test = ((each - train.mean()).reshape(*each.shape[:2], -1) / train.std() for each in (train, test))
    guesses = {
        name: pyramid.rollout(model, test[:, :3], 50) for name, model in trained(settings, train, (40, 20), 3).items()
    }
    guesses["last frame"] = test[:, 2:3].repeat(50, 1)
    rows = [
        Row(
            f"Balls, {ahead} ahead",
            "; ".join(
                f"{name} {relative_error(guess[:, ahead - 1], test[:, ahead + 2]):.3g}"
                for name, guess in guesses.items()
            ),
        )
        for ahead in (1, 5, 50)
    ]
    shown = {"true": test[0, 3:15], "predicted": guesses["predictive"][0, :12]}
    return Outcome(
        rows,
        {
            "balls": plots.image_rows(
                {name: each.reshape(-1, 16, 16) for name, each in shown.items()}, scale_of={"predicted": "true"}
            )
        },
    )


def part_of(settings: Settings, part: str) -> Outcome:
    return {"balls": balls, "chirps": chirps}.get(part, classes)(settings, np.random.default_rng(settings.seed), part)


def run(settings: Settings) -> Outcome:
    return Outcome.joined(parallel.each(functools.partial(part_of, settings), settings.parts)[::-1])
