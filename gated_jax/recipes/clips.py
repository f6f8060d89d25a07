"""What the recipes for sequences of frames share. Their data is all frames `x`, with each one's `clip` and `style`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gated_jax.data import Scaling, histories, read_bvh, read_named
from gated_jax.data.arrays import checked
from gated_jax.errors import InputError
from gated_jax.recipes import labels
from gated_jax.recipes.recipe import Arrays, Json, take
from gated_jax.relational import relative_error

HORIZON = 10

_MOST_SCORED = 20_000


def table(clips: Sequence[np.ndarray] | np.ndarray, styles: Any = None) -> Arrays:
    """Clips of any lengths as one table."""
    clip = np.repeat(np.arange(len(clips)), [len(each) for each in clips])
    return {
        "x": np.concatenate(list(clips)),
        "clip": clip,
        "style": np.asarray([""] * len(clips) if styles is None else styles)[clip],
    }


def read(path: Path) -> Arrays:
    if files := bvh_files(path):
        motions = [read_bvh(file) for file in files]
        if len({(*motion.parents, round(motion.frame_seconds, 3)) for motion in motions}) > 1:
            raise InputError(f"the files in {path} differ in their skeletons or frame rates")
        return table([motion.poses() for motion in motions], [file.stem.split("_")[0] for file in files])
    if path.is_dir():  # images are frames, and each subfolder is a clip
        frames = read_named(path, ("label",))
        return given({"x": frames["x"], "clip": frames.get("label", "")})
    return given(read_named(path, ("clip", "style")))


read_inputs = read


def bvh_files(path: Path) -> list[Path]:
    """The motion-capture files that a path stands for."""
    return [file for file in (sorted(path.iterdir()) if path.is_dir() else [path]) if file.suffix.lower() == ".bvh"]


def given(arrays: dict[str, Any]) -> Arrays:
    """Clips `x`, or frames `x` with perhaps each one's `clip`. A `style` is one for all, or one for each row of x."""
    if "x" not in arrays or not arrays.keys() <= {"x", "clip", "style"}:
        raise InputError(
            f"give the frames as x, and perhaps their clip and style, not {', '.join(arrays) or 'nothing'}"
        )
    x = checked(np.asarray(arrays["x"]), "x")
    clip, style = (labels.flat(np.atleast_1d(arrays.get(name, "")), name) for name in ("clip", "style"))
    if not {len(clip), len(style)} <= {1, len(x)}:
        raise InputError(f"clip and style must have one entry, or one for each of the {len(x)} rows of x")
    clip, style = np.broadcast_to(clip, len(x)), np.broadcast_to(style, len(x))
    if x.ndim > 2 and "clip" not in arrays:
        return table(x, style)
    starts = np.flatnonzero(np.r_[True, (clip[1:] != clip[:-1]) | (style[1:] != style[:-1])])
    return table(np.split(x, starts[1:]), style[starts])


def split(data: Arrays) -> tuple[Arrays, Arrays]:
    """Holds out a tenth of each style's clips or, if a style has under 5, the last fifth of every clip."""
    lengths = np.bincount(data["clip"])
    styles, shuffled = data["style"][lengths.cumsum() - 1], np.random.RandomState(0).permutation(len(lengths))
    groups = [shuffled[styles[shuffled] == style] for style in np.unique(styles)]
    if min(map(len, groups)) >= 5:
        held_out = np.isin(data["clip"], np.concatenate([group[: max(len(group) // 10, 1)] for group in groups]))
    else:
        held_out = np.arange(len(data["x"])) >= (lengths.cumsum() - lengths // 5)[data["clip"]]
    return take(data, ~held_out), take(data, held_out)


def examples(facts: Json, data: Arrays, order: int, ahead: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Standardised runs of `order` frames, the frames `ahead` of each, and its style."""
    clips, styles = _clips(facts, data, order + ahead)
    past, future, clip = histories(clips, order, ahead=ahead)
    return past, future, styles[clip]


def endings(facts: Json, data: Arrays, order: int) -> tuple[np.ndarray, np.ndarray]:
    """The last `order` standardised frames of each clip, and its style."""
    clips, styles = _clips(facts, data, order)
    if min(map(len, clips)) < order:
        raise InputError(f"each clip needs at least {order} frames to predict from")
    return np.array([clip[-order:] for clip in clips]), styles


def restored(facts: Json, frames: Any) -> np.ndarray:
    """`(..., features)` in the data's own units and shape."""
    scaling = Scaling.from_json(facts["x"])
    return scaling.invert(frames).reshape(*frames.shape[:-1], *scaling.mean.shape)


def figures(facts: Json, data: Arrays, order: int, predict: Callable[[np.ndarray, np.ndarray], Any]) -> Json:
    """The error on the next frame, beside that of repeating the last one. `predict` maps pasts and styles to frames."""
    past, future, styles = examples(facts, data, order)
    blocks = [slice(start, start + _MOST_SCORED) for start in range(0, len(past), _MOST_SCORED)]
    guesses = {
        "": np.concatenate([predict(past[rows], styles[rows])[:, 0] for rows in blocks]),
        "_last_frame": past[:, -1],
    }
    return {
        f"test_relative_error{name}": relative_error(restored(facts, guess), restored(facts, future[:, 0]))
        for name, guess in guesses.items()
    }


def _clips(facts: Json, data: Arrays, needed: int) -> tuple[list[np.ndarray], np.ndarray]:
    _, starts, lengths = np.unique(data["clip"], return_index=True, return_counts=True)
    if lengths.max(initial=0) < needed:
        raise InputError(f"a clip of {needed} frames is needed, in the training data and in what is held out or tested")
    return np.split(Scaling.from_json(facts["x"]).apply(data["x"], "a frame"), starts[1:]), data["style"][starts]
