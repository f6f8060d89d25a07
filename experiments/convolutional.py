"""Convolutional gates (Taylor et al. 2010) and the synchrony autoencoder (Konda and Memisevic).

*Stereo*: Middlebury's motorcycle, narrowed fivefold and whitened, with disparities from 1 to 12 pixels. Both models
learn without labels from 8 x 40 crops, and are then applied to whole images. A logistic probe reads each pixel's
disparity from the hidden maps, centred and scaled to unit length at each pixel. The baseline is block matching, with no
learning: the shift of least squared difference. All pool over 7 x 11 pixels, and refine their best whole disparity from
its two neighbours. Every fifth band of 25 rows is held out from models and probe, and settings were chosen on another
fifth.

*Camera*: clips of 12 x 12 pixels from photographs, in which the camera pans in one of four directions, rolls either
way, or zooms in or out. x is frames 1 and 2, and y frames 2 and 3. A probe reads the eight classes from h, on clips
from held-out parts of the photographs. The baseline is a factored gated autoencoder with as many filters. The synchrony
autoencoder was published without noise, so each is given with and without masking.

**Block matching stays ahead on stereo**, most of all below a pixel, perhaps since the probe learns from whole
disparities. On validation data, longer training, other windows, more noise and more factors gained under a point.
"""

import dataclasses
import functools
from collections.abc import Callable

import jax
import numpy as np
from scipy import ndimage
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments import common, datasets
from experiments.outcome import Outcome
from gated_jax import data, gating, noise, plots, relational
from gated_jax.energy import contrastive
from gated_jax.relational import gae, grbm, synchrony

NEEDS_DATA, REPEATS = True, 3
POOL, MASKING = (7, 11), noise.dropout(0.3)


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    steps: int = 600
    factors: int = 64
    maps: int = 64
    clips: int = 10_000
    clip_steps: int = 3000
    clip_factors: int = 200
    validate: bool = True


QUICK = Settings(steps=30, factors=4, maps=2, clips=200, clip_steps=30, clip_factors=10)


def denoising(corrupt: noise.Noise) -> Callable[..., jax.Array]:
    return functools.partial(gae.loss, x_noise=corrupt, y_noise=corrupt)


def peak(scores: np.ndarray) -> np.ndarray:
    """The place of the highest along the last axis, at the top of a parabola through it and its neighbours."""
    best = scores.argmax(-1, keepdims=True).clip(1, scores.shape[-1] - 2)
    below, at, above = (np.take_along_axis(scores, best + offset, -1)[..., 0] for offset in (-1, 0, 1))
    return best[..., 0] + ((above - below) / np.maximum(4 * at - 2 * below - 2 * above, 1e-9)).clip(-1, 1)


def stereo(settings: Settings) -> Outcome:
    *colour, disparity = (image[:, :740].reshape(500, 148, 5, -1).mean(2) for image in data.stereo_pair())
    left, right = (data.whiten(data.grey(image)) for image in colour)
    left, right = (image / np.sqrt(ndimage.uniform_filter(image**2, 9) + 0.05) for image in (left, right))
    disparity, rng, band = disparity[..., 0] / 5, np.random.default_rng(settings.seed), np.arange(500) // 25 % 5
    scored = band == (4 if settings.validate else 2)
    held_out = scored | (band == 2)
    tops = rng.choice([top for top in range(492) if not held_out[top : top + 8].any()], 5000)
    window = tops[:, None, None] + np.arange(8)[:, None], rng.integers(108, size=(5000, 1, 1)) + np.arange(40)
    x, y, whole = left[window][..., None], right[window][..., None], (left[..., None], right[..., None])
    fresh = gating.convolutional(
        jax.random.key(settings.seed), (1, 1, settings.maps), factors=settings.factors, window=(1, 21)
    )

    def autoencoder() -> np.ndarray:
        return np.asarray(
            gating.o(
                common.descend(settings.seed, denoising(MASKING), fresh, (x, y), settings.steps, rate=0.01, batch=8),
                *whole,
            )
        )

    def machine() -> np.ndarray:
        learner = contrastive.learner(common.adamw(0.01, settings.steps), contrastive.cd(1, mean_field=True))
        model = common.fit(
            settings.seed, learner, grbm.pooled_rbm(fresh), (x, y.reshape(len(y), -1)), settings.steps, batch=8
        )
        return np.asarray(grbm.pooled_features(model, *whole)).repeat(2, 0).repeat(2, 1)

    def probed(maps: np.ndarray) -> np.ndarray:
        features, known = ndimage.uniform_filter(maps, (*POOL, 1)), np.isfinite(disparity) & ~held_out[:, None]
        features -= features[known].mean(0)
        features /= np.linalg.norm(features, axis=-1, keepdims=True)  # block matching, too, is blind to contrast
        probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300, tol=1e-3))
        probe.fit(features[known][::3], disparity[known][::3].round())
        return (probe.classes_[0] + peak(probe.decision_function(features.reshape(-1, settings.maps)))).reshape(500, -1)

    differences = np.stack([(left - np.roll(right, shift, 1)) ** 2 for shift in range(14)], -1)
    guesses = {
        "Convolutional gated autoencoder": probed(autoencoder()),
        "Pooled gated RBM": probed(machine()),
        "Block matching": peak(-ndimage.uniform_filter(differences, (*POOL, 1))),
        "The median disparity": np.full_like(disparity, np.nanmedian(disparity[~held_out])),
    }
    known = np.isfinite(disparity) & scored[:, None]
    misses = {name: np.abs(guess - disparity)[known] for name, guess in guesses.items()}
    rows = {
        name: {"Median miss, px": np.median(miss), "Within 1 px, %": 100 * np.mean(miss < 1)}
        for name, miss in misses.items()
    }
    shown = np.array([np.nan_to_num(disparity, nan=1), *list(guesses.values())[:3]])[:, ::5]
    return Outcome({"Stereo disparity": rows}, {"disparity": plots.image_grid(shown, columns=4)})


def clips(rng: np.random.Generator, bands: list[np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    label = rng.integers(8, size=count)
    moves = (np.r_[np.eye(4), -np.eye(4)][label] * rng.uniform(0.5, 1.5, (count, 1)))[:, None] * np.arange(3)[:, None]
    images = data.patches(rng, bands, count, size=24)
    frames = data.filmed(images, size=12, shifts=moves[..., :2], angles=0.2 * moves[..., 2], zooms=1.2 ** moves[..., 3])
    frames = data.normalise_contrast(frames.reshape(count, 3, -1))
    return frames[:, :2].reshape(count, -1), frames[:, 1:].reshape(count, -1), label


def camera(settings: Settings) -> Outcome:
    rng, key, count = np.random.default_rng(settings.seed), jax.random.key(settings.seed), settings.clip_factors
    train_bands, test_bands = datasets.photographs(validate=settings.validate)
    *train, _ = clips(rng, train_bands, settings.clips)
    x, y, label = clips(rng, test_bands, settings.clips)

    def accuracy(loss: Callable[..., jax.Array], fresh: gating.Gate) -> float:
        gate = common.descend(settings.seed, loss, fresh, tuple(train), settings.clip_steps)
        return 100 * relational.probe_accuracy(gating.o(gate, x, y), label)

    unpooled = synchrony.init(key, (288, 288, count))
    pooled = gating.factored(key, (288, 288, count // 2), factors=count)
    noises = {"No noise": noise.clean, "Masking": MASKING}
    rows = {
        "Synchrony autoencoder": {
            name: accuracy(functools.partial(synchrony.loss, noise=each), unpooled) for name, each in noises.items()
        },
        "Gated autoencoder": {name: accuracy(denoising(each), pooled) for name, each in noises.items()},
        "Pixels": {"No noise": 100 * relational.probe_accuracy(np.hstack([x, y]), label)},
    }
    return Outcome({"Camera motion, % right": rows})


def run(settings: Settings) -> Outcome:
    return Outcome.joined([stereo(settings), camera(settings)])
