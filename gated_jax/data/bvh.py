"""Motion capture in the BVH format."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from gated_jax.data.files import opened, text_pieces

_CHANNELS = {axis + kind for axis in "xyz" for kind in ("position", "rotation")}


class Motion(NamedTuple):
    """A skeleton, with each joint after its parent (-1 for the root), and its `(frames, channels)` values."""

    names: list[str]
    parents: list[int]
    offsets: np.ndarray
    channels: list[list[str]]
    values: np.ndarray
    frame_seconds: float

    def positions(self) -> np.ndarray:
        """`(frames, joints, 3)`, in the world."""
        return self._placed()[0]

    def poses(self) -> np.ndarray:
        """`positions` with the root over the origin, and turned about the vertical y so that it faces one way."""
        places, root = self._placed()
        sideways, ground = root.apply([1, 0, 0]) @ [1, 0, 1j], (places - places[:, :1]) @ [1, 0, 1j]
        ground *= np.exp(-1j * np.angle(sideways))[:, None]
        grain = 1e-6 * (np.abs(self.offsets).max() or 1)  # so that rounding errors cannot pass for movement
        return (np.round(np.stack([ground.real, places[..., 1], ground.imag], -1) / grain) * grain).astype(np.float32)

    def _placed(self) -> tuple[np.ndarray, Rotation]:
        """The positions, and the root's turn."""
        columns = iter(self.values.T)
        turns: list[Rotation] = []
        places: list[np.ndarray] = []
        for parent, offset, channels in zip(self.parents, self.offsets, self.channels, strict=True):
            turn, place = Rotation.identity(len(self.values)), np.tile(offset, (len(self.values), 1))
            for channel, column in zip(channels, columns, strict=False):
                if channel.endswith("position"):
                    place[:, "xyz".index(channel[0])] = column
                else:
                    turn = turn * Rotation.from_euler(channel[0], column[:, None], degrees=True)
            turns.append(turn if parent < 0 else turns[parent] * turn)
            places.append(place if parent < 0 else places[parent] + turns[parent].apply(place))
        return np.stack(places, 1), turns[0]


def read_bvh(path: str | os.PathLike[str]) -> Motion:
    """A BVH file. The ends of limbs count as joints, with no channels."""
    text = "".join(text_pieces(Path(path)))
    with opened(Path(path), "BVH"):
        parts = re.split(
            r"\bmotion\s+frames\s*:\s*(\d+)\s+frame\s+time\s*:\s*(\S+)", text, maxsplit=1, flags=re.IGNORECASE
        )
        if len(parts) != 4:
            raise ValueError("it lacks the lines MOTION, Frames: and Frame Time:")
        names, parents, offsets, channels = _skeleton(parts[0])
        values, width = np.array(parts[3].split(), float), sum(map(len, channels))
        if not 0 < values.size == int(parts[1]) * width or not np.isfinite(values).all():
            raise ValueError(
                f"it should hold {parts[1]} frames of {width} finite numbers, and holds {values.size} values"
            )
        return Motion(names, parents, np.array(offsets), channels, values.reshape(-1, width), float(parts[2]))


def _skeleton(text: str) -> tuple[list[str], list[int], list[np.ndarray], list[list[str]]]:
    joint = r"(?:root|joint|end)\s+([^{}]*?)\s*\{\s*offset((?:\s+\S+){3})\s+(?:channels\s+(\d+)((?:\s+[xyz]\w+)*))?"
    names: list[str] = []
    parents, offsets, channels, open_joints, end = [], [], [], [-1], 0
    text = re.sub(r"^\s*hierarchy", "", text, flags=re.IGNORECASE)
    for match in re.finditer(rf"{joint}|\}}", text, re.IGNORECASE):
        if text[end : match.start()].strip() or (names and open_joints == [-1]) or (match[2] is None and not names):
            raise ValueError(f"its hierarchy makes no sense near {text[end : end + 40].strip()!r}")
        end = match.end()
        if match[2] is None:
            open_joints.pop()
            continue
        listed = (match[4] or "").lower().split()
        if len(listed) != int(match[3] or 0) or not set(listed) <= _CHANNELS:
            raise ValueError(f"the channels of {match[1]!r} are miscounted or unknown")
        parents.append(open_joints[-1])
        open_joints.append(len(names))
        names.append(match[1])
        offsets.append(np.array(match[2].split(), float))
        channels.append(listed)
    if open_joints != [-1] or not names or text[end:].strip():
        raise ValueError("its hierarchy is empty or not closed")
    return names, parents, offsets, channels
