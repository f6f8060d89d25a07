"""Conditional RBMs on motion capture (Taylor, Hinton and Roweis 2007; Taylor and Hinton 2009).

*Prediction* has two sets at 30 frames a second: Eugene Hsu's walks, as joint angles, and nine short clips of Xia et
al., as joint positions, each a style. The last quarter of each clip is held out. Errors are relative, in standardised
features. The linear model sees the same past and style, and its ridge penalty is chosen by cross-validation. Noise on
the past in training steadies long rollouts and blurs the next frame, so each RBM is given with little and with more.

*Styles* uses five short clips of Xia et al., as joint positions at 30 frames a second; the paper's ten styles were not
available. A generated frame's style is that of the nearest training frame within 1, and its distance from that frame is
in standard deviations a feature. Each style runs for 1,000 frames. A switch changes the label halfway through 200
frames, for each ordered pair of styles. A blend gives two styles equal weight.

**The RBMs predict no better than the linear model**, on several styles or far ahead. The styles do differ: a linear
model for each is the best four frames ahead. But nine clips of a few seconds decide little, and on validation data the
RBMs were ahead there. The mean of the linear and the factored forecasts beats both in four columns of five.
"""

import dataclasses
import itertools
from typing import Any

import jax
import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.metrics import pairwise_distances_argmin_min

from experiments import common, datasets
from experiments.outcome import Outcome
from gated_jax import data, plots
from gated_jax.relational import motion, relative_error

NEEDS_DATA, REPEATS = True, 3
STYLES = {
    "neutral walk": "neutral_01_000",
    "strut": "strutting_01_000",
    "angry run": "angry_13_000",
    "depressed run": "depressed_13_000",
    "old run": "old_13_000",
}


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    steps: int = 3000
    order: int = 3
    hidden: int = 100
    prediction_noises: tuple[float, ...] = (0.05, 0.4)
    prediction_decay: float = 1.5
    style_noise: float = 0.7
    validate: bool = True


QUICK = Settings(steps=30, hidden=10, prediction_noises=(0.05,))


def slowed(clip: np.ndarray, scaling: data.Scaling) -> list[np.ndarray]:
    """From 120 frames a second to 30, once for each phase."""
    return [scaling.apply(clip[phase::4], "the clip") for phase in range(4)]


def beside(past: np.ndarray, style: np.ndarray) -> np.ndarray:
    """A linear model's inputs, where a style has its own biases."""
    return np.c_[past.reshape(len(past), -1), style]


def gated_by(past: np.ndarray, style: np.ndarray) -> np.ndarray:
    """Those where it also has its own change to the shared weights."""
    return np.c_[beside(past, style), np.einsum("ntf,ns->ntfs", past, style).reshape(len(past), -1)]


def prediction(settings: Settings, name: str, clips: list[np.ndarray], *, styled: bool) -> Outcome:
    """Rollouts start all along the held-out part, from a past that may reach into the training part."""
    clips = [clip[: len(clip) * 3 // 4] for clip in clips] if settings.validate else clips
    cuts, horizons = [len(clip) * 3 // 4 for clip in clips], (1, 4) if styled else (1, 10, 30)
    parts = [(clip[:cut], clip[cut - 4 * settings.order :]) for clip, cut in zip(clips, cuts, strict=True)]
    scaling, key = data.Scaling.fit(np.concatenate([train for train, _ in parts])), jax.random.key(settings.seed)
    train, test = ([each for clip in part for each in slowed(clip, scaling)] for part in zip(*parts, strict=True))
    past, frame, clip = data.histories(train, settings.order)
    start, future, new_clip = data.histories(test, settings.order, ahead=max(horizons))
    count, sizes = len(clips) if styled else 1, (past.shape[2], settings.hidden)
    style, new_style = (np.eye(count, dtype=np.float32)[each // 4 % count] for each in (clip, new_clip))

    guesses: dict[str, Any] = {}
    for level in settings.prediction_noises:
        learner = motion.learner(common.adamw(3e-3, settings.steps, settings.prediction_decay), past_noise=level)
        plain = motion.crbm(key, sizes, order=settings.order)
        plain = common.fit(settings.seed, learner, plain, (past, frame[:, 0]), settings.steps)
        gated = motion.fcrbm(key, sizes, order=settings.order, styles=count, factors=100)
        gated = common.fit(settings.seed, learner, gated, (past, style, frame[:, 0]), settings.steps)
        guesses[f"Conditional RBM, noise {level}"] = motion.predict(plain, start, max(horizons))
        guesses[f"Factored, noise {level}"] = motion.predict(gated, start, max(horizons), style=new_style)
    for model, inputs in {"Linear": beside, **({"Linear for each style": gated_by} if styled else {})}.items():
        linear, unrolled = RidgeCV(np.logspace(-2, 3, 11)).fit(inputs(past, style), frame[:, 0]), start
        for _ in range(max(horizons)):
            unrolled = np.hstack([unrolled, linear.predict(inputs(unrolled[:, -settings.order :], new_style))[:, None]])
        guesses[model] = unrolled[:, settings.order :]
    network = guesses[f"Factored, noise {settings.prediction_noises[0]}"]
    guesses["Mean of linear and factored"] = (guesses["Linear"] + network) / 2
    guesses["Last frame"] = start[:, -1:].repeat(max(horizons), 1)
    rows = {
        model: {f"{t} ahead": relative_error(guess[:, t - 1], future[:, t - 1]) for t in horizons}
        for model, guess in guesses.items()
    }
    return Outcome({f"{name}: relative error": rows})


def styles(settings: Settings) -> Outcome:
    recorded, (init_key, key), eye = (
        datasets.styled_motions(),
        jax.random.split(jax.random.key(settings.seed)),
        np.eye(len(STYLES), dtype=np.float32),
    )
    poses = [recorded[name].poses() for name in STYLES.values()]
    scaling = data.Scaling.fit(np.concatenate(poses))
    past, frame, clip = data.histories([each for clip in poses for each in slowed(clip, scaling)], settings.order)
    frame, style = frame[:, 0], clip // 4
    fresh = motion.fcrbm(
        init_key, (past.shape[2], settings.hidden), order=settings.order, styles=len(STYLES), factors=100
    )
    learner = motion.learner(common.adamw(3e-3, settings.steps), past_noise=settings.style_noise)
    model, openings = (
        common.fit(settings.seed, learner, fresh, (past, eye[style], frame), settings.steps),
        past[np.unique(style, return_index=True)[1]],
    )

    def nearest(frames: jax.Array) -> tuple[np.ndarray, np.ndarray]:
        index, distance = pairwise_distances_argmin_min(
            np.nan_to_num(frames, posinf=1e9, neginf=-1e9).clip(-1e9, 1e9).reshape(-1, frame.shape[1]), frame
        )
        return np.where(distance < frame.shape[1] ** 0.5, style[index], -1).reshape(
            frames.shape[:-1]
        ), distance.reshape(frames.shape[:-1]) / frame.shape[1] ** 0.5

    own = motion.generate(key, model, openings, 1000, style=eye)
    found, distance = nearest(own)
    liveliness = [
        float(own[index, -200:].std(0).mean() / frame[style == index].std(0).mean()) for index in range(len(STYLES))
    ]
    first, second = np.transpose(list(itertools.permutations(range(len(STYLES)), 2)))
    switched = motion.generate(key, model, openings[first], 200, style=eye[np.c_[first, second].repeat(100, 1)])
    blended = motion.generate(key, model, openings[first], 200, style=(eye[first] + eye[second]) / 2)
    means = np.array([frame[style == index].mean(0) for index in range(len(STYLES))])
    way = means[second] - means[first]
    between = ((blended[:, 50:].mean(1) - means[first]) * way).sum(1) / (way**2).sum(1)
    measures = {
        "1,000 frames: the farthest from any training frame": distance.max(),
        "1,000 frames: in the asked style, %": 100 * np.mean(found == np.arange(len(STYLES))[:, None]),
        "The last 200: the least movement of a style, over the data's": min(liveliness),
        "After a switch: the last 50 frames in the new style, %": 100
        * np.mean(nearest(switched[:, -50:])[0] == second[:, None]),
        "A blend's mean pose, from one style (0) to the other (1)": between,
    }
    shown = dict(zip(STYLES, own[:, -60:], strict=True)) | {
        "walk, then run": switched[1, 70:130],
        "half of each": blended[1, -60:],
    }
    parents = recorded[STYLES["strut"]].parents
    return Outcome(
        {"Generated motion": {name: {"Factored RBM": value} for name, value in measures.items()}},
        {
            "styles": plots.skeleton_animation(
                {name: scaling.invert(each) for name, each in shown.items()}, parents, frame_seconds=1 / 30
            )
        },
    )


def run(settings: Settings) -> Outcome:
    poses = [each.poses() for _, each in sorted(datasets.styled_motions().items())]
    walks = prediction(settings, "Walks", datasets.walks(), styled=False)
    return Outcome.joined([walks, prediction(settings, "Nine styles", poses, styled=True), styles(settings)])
