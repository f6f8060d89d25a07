"""Sequences of frames as one table: all frames `x`, with each one's `clip` and `style`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gated_jax.data.arrays import checked, read_named
from gated_jax.data.bvh import read_bvh
from gated_jax.data.rows import Arrays, flat_labels
from gated_jax.errors import InputError


def read_clips(path: Path) -> Arrays:
    """The clips in a matrix, an `.npz`, a folder of images, or BVH files."""
    if files := bvh_files(path):
        motions = [read_bvh(file) for file in files]
        if len({(*motion.parents, round(motion.frame_seconds, 3)) for motion in motions}) > 1:
            raise InputError(f"the files in {path} differ in their skeletons or frame rates")
        return table([motion.poses() for motion in motions], [file.stem.split("_")[0] for file in files])
    if path.is_dir():  # images are frames, and each subfolder is a clip
        frames = read_named(path, ("label",))
        return given({"x": frames["x"], "clip": frames.get("label", "")})
    return given(read_named(path, ("clip", "style")))


def table(clips: Sequence[np.ndarray] | np.ndarray, styles: Any = None) -> Arrays:
    """Clips of any lengths as one table."""
    clip = np.repeat(np.arange(len(clips)), [len(each) for each in clips])
    return {
        "x": np.concatenate(list(clips)),
        "clip": clip,
        "style": np.asarray([""] * len(clips) if styles is None else styles)[clip],
    }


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
    clip, style = (flat_labels(np.atleast_1d(arrays.get(name, "")), name) for name in ("clip", "style"))
    if not {len(clip), len(style)} <= {1, len(x)}:
        raise InputError(f"clip and style must have one entry, or one for each of the {len(x)} rows of x")
    clip, style = np.broadcast_to(clip, len(x)), np.broadcast_to(style, len(x))
    if x.ndim > 2 and "clip" not in arrays:
        return table(x, style)
    starts = np.flatnonzero(np.r_[True, (clip[1:] != clip[:-1]) | (style[1:] != style[:-1])])
    return table(np.split(x, starts[1:]), style[starts])
