"""Conditional RBMs on motion capture (Taylor, Hinton and Roweis 2007; Taylor and Hinton 2009).

*Prediction* uses Eugene Hsu's walks at 30 frames a second, with the last fifth of each held out. Errors are relative,
in standardised joint angles, 1 and 10 frames ahead. The linear model sees the same past, and its ridge penalty is
chosen by cross-validation. The RBMs here train with little noise on the past and much weight decay, chosen with
`--validate`.

*Styles* uses five short clips of Xia et al., as joint positions at 30 frames a second; the paper's ten styles were not
available. A generated frame's style is that of the nearest training frame within 1, and its distance from that frame is
in standard deviations a feature. Each style runs for 1,000 frames. A switch changes the label halfway through 200
frames, for each ordered pair of styles. A blend gives two styles equal weight. One seed.

The RBMs predict far better than the last frame does, but **no better than the linear model**.
"""

import dataclasses
import itertools

import jax
import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.metrics import pairwise_distances_argmin_min

from experiments import common, datasets
from experiments.outcome import Outcome, Row
from gated_jax import data, plots
from gated_jax.relational import motion, relative_error

NEEDS_DATA = True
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
    prediction_noise: float = 0.05
    prediction_decay: float = 1.5
    style_noise: float = 0.7
    validate: bool = False


QUICK = Settings(steps=30, hidden=10)


def slowed(clip: np.ndarray, scaling: data.Scaling) -> list[np.ndarray]:
    """From 120 frames a second to 30, once for each phase."""
    return [scaling.apply(clip[phase::4], "the clip") for phase in range(4)]


def prediction(settings: Settings) -> list[Row]:
    parts = [np.split(clip, [len(clip) * 4 // 5]) for clip in datasets.walks()]
    parts = [np.split(train, [len(train) * 4 // 5]) for train, _ in parts] if settings.validate else parts
    scaling, key = data.Scaling.fit(np.concatenate([train for train, _ in parts])), jax.random.key(settings.seed)
    train, test = ([each for clip in clips for each in slowed(clip, scaling)] for clips in zip(*parts, strict=True))
    (past, frame, _), (start, future, _) = (
        data.histories(train, settings.order),
        data.histories(test, settings.order, ahead=10),
    )
    sizes, learner = (
        (past.shape[2], settings.hidden),
        motion.learner(
            common.adamw(3e-3, settings.steps, settings.prediction_decay), past_noise=settings.prediction_noise
        ),
    )
    plain = common.fit(
        settings.seed, learner, motion.crbm(key, sizes, order=settings.order), (past, frame[:, 0]), settings.steps
    )
    rows = past, np.ones((len(past), 1), np.float32), frame[:, 0]
    factored = common.fit(
        settings.seed, learner, motion.fcrbm(key, sizes, order=settings.order, styles=1), rows, settings.steps
    )
    linear, unrolled = RidgeCV(np.logspace(-2, 3, 11)).fit(past.reshape(len(past), -1), frame[:, 0]), start
    for _ in range(10):
        unrolled = np.hstack(
            [unrolled, linear.predict(unrolled[:, -settings.order :].reshape(len(start), -1))[:, None]]
        )
    guesses = {
        "the conditional RBM": motion.predict(plain, start, 10),
        "the factored one": motion.predict(factored, start, 10, style=np.ones(1)),
        "a linear model": unrolled[:, settings.order :],
        "the last frame": start[:, -1:].repeat(10, 1),
    }
    return [
        Row(f"Prediction by {name}", " / ".join(f"{relative_error(guess[:, t], future[:, t]):.4f}" for t in (0, 9)))
        for name, guess in guesses.items()
    ]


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
    rows = [
        Row("1,000 frames: the farthest from any training frame", float(distance.max())),
        Row("1,000 frames: in the asked style", f"{np.mean(found == np.arange(len(STYLES))[:, None]):.1%}"),
        Row(
            "The last 200: their movement, as a share of the data's", f"{min(liveliness):.2f} to {max(liveliness):.2f}"
        ),
        Row(
            "After a switch: the last 50 frames in the new style",
            f"{np.mean(nearest(switched[:, -50:])[0] == second[:, None]):.1%}",
        ),
        Row("A blend's mean pose, from one style (0) to the other (1)", f"{between.min():.2f} to {between.max():.2f}"),
    ]
    shown = dict(zip(STYLES, own[:, -60:], strict=True)) | {
        "walk, then run": switched[1, 70:130],
        "half of each": blended[1, -60:],
    }
    parents = recorded[STYLES["strut"]].parents
    return Outcome(
        rows,
        {
            "styles": plots.skeleton_animation(
                {name: scaling.invert(each) for name, each in shown.items()}, parents, frame_seconds=1 / 30
            )
        },
    )


def run(settings: Settings) -> Outcome:
    styled = styles(settings)
    return Outcome(prediction(settings) + styled.rows, styled.pictures)
