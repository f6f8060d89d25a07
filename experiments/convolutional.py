"""Convolutional gates (Taylor et al. 2010) and the synchrony autoencoder (Konda and Memisevic).

*Stereo*: Middlebury's motorcycle, narrowed fivefold and whitened, with disparities from 1 to 12 pixels. Both models
learn without labels from 8 x 40 crops, and are then applied to whole images. A logistic probe reads each pixel's
disparity from the hidden maps, averaged over 5 x 5 pixels. Every fifth band of 25 rows is held out from models and
probe. The baseline is block matching: the shift of least squared difference over 7 x 11 pixels, with no learning.

*Camera*: clips of 12 x 12 pixels from photographs, in which the camera pans in one of four directions, rolls either
way, or zooms in or out. x is frames 1 and 2, and y frames 2 and 3. A probe reads the eight classes from h, on clips
from held-out parts of the photographs. The baseline is a factored gated autoencoder with as many filters. One seed.
"""

import dataclasses
import functools

import jax
import numpy as np
from scipy import ndimage
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments import common, parallel
from experiments.outcome import Outcome, Row
from gated_jax import data, gating, noise, plots, relational, training
from gated_jax.energy import contrastive
from gated_jax.relational import gae, grbm, synchrony

NEEDS_DATA = True
MASKED = functools.partial(gae.loss, x_noise=noise.dropout(0.3), y_noise=noise.dropout(0.3))


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    steps: int = 1500
    factors: int = 32
    maps: int = 16
    clips: int = 10_000
    clip_steps: int = 3000
    clip_factors: int = 200


QUICK = Settings(steps=30, factors=4, maps=2, clips=200, clip_steps=30, clip_factors=10)


def stereo(settings: Settings) -> Outcome:
    *colour, disparity = (image[:, :740].reshape(500, 148, 5, -1).mean(2) for image in data.stereo_pair())
    left, right = (data.whiten(data.grey(image)) for image in colour)
    left, right = (image / np.sqrt(ndimage.uniform_filter(image**2, 9) + 0.05) for image in (left, right))
    disparity, rng, held_out = (
        disparity[..., 0] / 5,
        np.random.default_rng(settings.seed),
        np.arange(500) // 25 % 5 == 2,
    )
    tops = rng.choice([top for top in range(492) if not held_out[top : top + 8].any()], 5000)
    window = tops[:, None, None] + np.arange(8)[:, None], rng.integers(108, size=(5000, 1, 1)) + np.arange(40)
    x, y, whole = left[window][..., None], right[window][..., None], (left[..., None], right[..., None])
    fresh = gating.convolutional(
        jax.random.key(settings.seed), (1, 1, settings.maps), factors=settings.factors, window=(1, 21)
    )

    def autoencoder() -> np.ndarray:
        return np.asarray(
            gating.o(common.descend(settings.seed, MASKED, fresh, (x, y), settings.steps, rate=0.01, batch=8), *whole)
        )

    def machine() -> np.ndarray:
        learner = contrastive.learner(common.adamw(0.01, settings.steps), contrastive.cd(1, mean_field=True))
        model = common.fit(
            settings.seed, learner, grbm.pooled_rbm(fresh), (x, y.reshape(len(y), -1)), settings.steps, batch=8
        )
        return np.asarray(grbm.pooled_features(model, *whole)).repeat(2, 0).repeat(2, 1)

    def probed(maps: np.ndarray) -> np.ndarray:
        features, known = ndimage.uniform_filter(maps, (5, 5, 1)), np.isfinite(disparity) & ~held_out[:, None]
        probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300, tol=1e-3))
        probe.fit(features[known][::3], disparity[known][::3].round())
        return probe.predict(features.reshape(-1, settings.maps)).reshape(disparity.shape)

    guesses = dict(
        zip(
            ("autoencoder", "pooled RBM"),
            map(probed, parallel.each(lambda make: make(), (autoencoder, machine))),
            strict=True,
        )
    )
    guesses["block matching"] = np.argmin(
        [ndimage.uniform_filter((left - np.roll(right, d, 1)) ** 2, (7, 11)) for d in range(13)], 0
    )
    guesses["the median disparity"] = np.full_like(disparity, np.nanmedian(disparity[~held_out]))
    misses = {
        name: np.abs(guess - disparity)[np.isfinite(disparity) & held_out[:, None]] for name, guess in guesses.items()
    }
    rows = [
        Row(f"Stereo, {name}: median miss, share within 1 px", f"{np.median(miss):.2f} px, {np.mean(miss < 1):.0%}")
        for name, miss in misses.items()
    ]
    shown = np.array([np.nan_to_num(disparity, nan=1), *list(guesses.values())[:3]])[:, ::5]
    return Outcome(rows, {"disparity": plots.image_grid(shown, columns=4)})


def clips(rng: np.random.Generator, split: str, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    label = rng.integers(8, size=count)
    moves = (np.r_[np.eye(4), -np.eye(4)][label] * rng.uniform(0.5, 1.5, (count, 1)))[:, None] * np.arange(3)[:, None]
    images = data.patches(rng, data.photographs(split), count, size=24)  # type: ignore[arg-type]
    frames = data.filmed(images, size=12, shifts=moves[..., :2], angles=0.2 * moves[..., 2], zooms=1.2 ** moves[..., 3])
    frames = data.normalise_contrast(frames.reshape(count, 3, -1))
    return frames[:, :2].reshape(count, -1), frames[:, 1:].reshape(count, -1), label


def camera(settings: Settings) -> list[Row]:
    rng, key, count = np.random.default_rng(settings.seed), jax.random.key(settings.seed), settings.clip_factors
    (*train, _), (x, y, label) = clips(rng, "train", settings.clips), clips(rng, "test", settings.clips)
    models = {
        "the synchrony autoencoder": (synchrony.loss, synchrony.init(key, (288, 288, count))),
        "a gated autoencoder": (MASKED, gating.factored(key, (288, 288, count // 2), factors=count)),
    }

    def features(job: tuple) -> jax.Array:
        learner = training.gradient(job[0], common.adamw(3e-3, settings.clip_steps))
        return gating.o(common.fit(settings.seed, learner, job[1], tuple(train), settings.clip_steps), x, y)

    found = dict(zip(models, parallel.each(features, models.values()), strict=True)) | {"pixels": np.hstack([x, y])}
    return [
        Row(f"Camera motion from {name}, % right", 100 * relational.probe_accuracy(each, label))
        for name, each in found.items()
    ]


def run(settings: Settings) -> Outcome:
    disparities = stereo(settings)
    return Outcome(disparities.rows + camera(settings), disparities.pictures)
