"""Sequences of frames as one table: all frames `x`, with each one's `clip` and `style`."""

import itertools
import re
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gated_jax.data.arrays import checked, read_named
from gated_jax.data.bvh import read_bvh
from gated_jax.data.rows import Arrays, flat_labels
from gated_jax.errors import InputError


def read_clips(path: Path, *, training: bool = True) -> Arrays:
    """The clips in a matrix, an `.npz`, a folder of images, or BVH files.

    The style of a BVH file is what tells its name from the others'. Only in `training` are those all there, so
    otherwise the whole name stands in, for `style_named` to look up.
    """
    if files := bvh_files(path):
        motions = [read_bvh(file) for file in files]
        if len({(*motion.parents, round(motion.frame_seconds, 3)) for motion in motions}) > 1:
            raise InputError(f"the files in {path} differ in their skeletons or frame rates")
        ups = [motion.up() for motion in motions]
        for up in sorted(set(ups) - {"y"}):
            which = f"{files[ups.index(up)]}" + f" and {ups.count(up) - 1} more" * (ups.count(up) > 1)
            warnings.warn(f"{up} seems to point up in {which}, and becomes y", stacklevel=2)
        folder = path if path.is_dir() else path.parent
        names = [f"{folder.resolve().name}/{file.relative_to(folder).with_suffix('').as_posix()}" for file in files]
        poses = [motion.poses(up=up) for motion, up in zip(motions, ups, strict=True)]
        return table(poses, _styles(names) if training else names)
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
    """The motion-capture files that a path stands for: those in a folder or, if it has none, in its subfolders."""
    if not path.is_dir():
        return [path] * (path.suffix.lower() == ".bvh")
    found = (file.relative_to(path) for file in sorted(path.rglob("*.[bB][vV][hH]")))
    shown = [path / file for file in found if not any(part.startswith(".") for part in file.parts)]
    return [file for file in shown if file.parent == path] or shown


def style_named(name: str, styles: Collection[str]) -> str:
    """The first of the `styles` that a file's subfolders, name or folder mention. Any other name stays as it is."""
    if name in styles or "/" not in name:
        return name
    return next((part for part in (*_parts(name), name.split("/")[0], "") if part in styles), name)


def _parts(name: str) -> list[str]:
    _, *subfolders, stem = name.split("/")
    return [*subfolders, *stem.split("_")]


def _styles(names: list[str]) -> list[str]:
    """The first part in which the names differ. After a file's first word, numbers only count the takes."""
    columns = list(itertools.zip_longest(*map(_parts, names), fillvalue=""))
    first_word = min(name.count("/") for name in names) - 1
    for place, parts in enumerate(columns):
        if len({re.sub(r"\d", "", part) if place > first_word else part for part in parts}) > 1:
            return list(parts)
    return list(columns[0])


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
