"""The recipe of the style-gated conditional RBM."""

import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gated_jax._types import Key
from gated_jax.data import Scaling, read_bvh
from gated_jax.errors import InputError
from gated_jax.recipes import clips, outputs
from gated_jax.recipes.clips import read, read_inputs
from gated_jax.recipes.recipe import Arrays, Json, Plan, Trained, adamw, given_or_builtin, thinned
from gated_jax.recipes.settings import Fcrbm
from gated_jax.relational import motion, relative_error

__all__ = ["read", "read_inputs"]

SELECT_BY = "train_relative_error"

_MOST_STYLES = 1000


def datasets(settings: Fcrbm) -> tuple[Arrays, Arrays]:
    return given_or_builtin(settings, builtin, read, clips.split)


def builtin() -> tuple[Arrays, Arrays]:
    """Eight joints that swing in two gaits."""
    t, joints = np.ogrid[:1500, :8]
    gaits = np.sin(0.15 * t + joints), np.sin(0.3 * t - 2 * joints) ** 3
    return clips.split(
        clips.table(gaits + 0.02 * np.random.default_rng(2009).normal(size=(2, 1500, 8)), ["slow", "fast"])
    )


def prepare(settings: Fcrbm, train: Arrays) -> tuple[Fcrbm, Json]:
    facts: Json = {"x": Scaling.fit(train["x"]).to_json()}
    past, _, style = clips.examples(facts, train, settings.order)
    names, first = np.unique(style, return_index=True)
    if len(names) > _MOST_STYLES:
        raise InputError(f"there may be up to {_MOST_STYLES} styles, not {len(names)}")
    if files := settings.data and clips.bvh_files(Path(settings.data)):
        skeleton = read_bvh(files[0])
        facts["skeleton"] = {"parents": skeleton.parents, "frame_seconds": skeleton.frame_seconds}
    return settings, facts | {"styles": [str(name) for name in names], "openings": past[first].tolist()}


def plan(settings: Fcrbm, facts: Json, train: Arrays, test: Arrays) -> Plan:
    past, future, style = clips.examples(facts, train, settings.order)
    rows = past, _one_hot(facts, style), future[:, 0]
    _one_hot(facts, clips.examples(facts, test, settings.order)[2])  # refused now, not after the work
    form: Json = {"order": settings.order, "styles": len(facts["styles"]), "factors": settings.factors}
    init = functools.partial(motion.fcrbm, sizes=(past.shape[2], settings.hidden), **form)
    learner = motion.learner(
        adamw(settings.learning_rate, 1500, 0.01), sweeps=settings.sweeps, past_noise=settings.noise_level
    )
    watched = thinned(rows)

    def watch(model: motion.FCRBM) -> Json:
        return {SELECT_BY: relative_error(motion.predict(model, watched[0], style=watched[1])[:, 0], watched[2])}

    return Plan(init, learner, rows, settings.batch_size, watch)


def evaluate(trained: Trained, data: Arrays) -> Json:
    return clips.figures(trained.facts, data, trained.settings["order"], functools.partial(_continued, trained, 1))


def pictures(trained: Trained, data: Arrays) -> Json:
    styles = trained.facts["styles"][:6]
    generated = {style: sample(trained, jax.random.key(0), 300, style) for style in styles}
    return {
        f"Generated frames{f', in the style {style}' * bool(style)}.": outputs.picture(each)
        for style, each in generated.items()
    }


def predict(trained: Trained, inputs: dict[str, Any]) -> Arrays:
    endings = clips.endings(trained.facts, clips.given(inputs), trained.settings["order"])
    return {"next": clips.restored(trained.facts, _continued(trained, clips.HORIZON, *endings))}


def sample(trained: Trained, key: Key, count: int = 300, style: str | None = None) -> Arrays:
    """`count` frames that follow the opening of a training clip, by default in the first style."""
    facts = trained.facts
    (chosen,) = _one_hot(facts, np.array([facts["styles"][0] if style is None else style]))
    frames = motion.generate(key, trained.model, np.array(facts["openings"][chosen.argmax()]), count, style=chosen)
    skeleton = {name: np.array(value) for name, value in facts.get("skeleton", {}).items()}
    return {"samples": clips.restored(facts, frames), "frame": np.arange(count)} | skeleton


def _continued(trained: Trained, frames: int, past: np.ndarray, style: np.ndarray) -> jax.Array:
    return motion.predict(trained.model, past, frames, style=_one_hot(trained.facts, style))


def _one_hot(facts: Json, style: np.ndarray) -> np.ndarray:
    hot = (style.astype(str)[:, None] == np.array(facts["styles"])) | (len(facts["styles"]) == 1)
    if not hot.any(1).all():
        raise InputError(
            f"the style must be one of {', '.join(map(repr, facts['styles']))}, not {str(style[hot.any(1).argmin()])!r}"
        )
    return hot.astype(np.float32)
