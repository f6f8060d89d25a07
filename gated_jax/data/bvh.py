"""Motion capture in the BVH format."""

import os
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from gated_jax.data.files import opened, text_pieces

_CHANNELS = {axis + kind for axis in "xyz" for kind in ("position", "rotation")}
_UPRIGHT = {  # for each axis that may point up, the turn that takes it to y
    "y": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "z": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "x": [[0, -1, 0], [1, 0, 0], [0, 0, 1]],
    "-y": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
    "-z": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "-x": [[0, 1, 0], [-1, 0, 0], [0, 0, 1]],
}


class Motion(NamedTuple):
    """A motion-capture clip: a skeleton, and its channels' values in each frame. Build one with `read_bvh`.

    Attributes:
        names: Each joint's name. A joint comes after its parent.
        parents: The index of each joint's parent, or -1 for the root.
        offsets: `(joints, 3)`, each joint's offset from its parent, in the file's unit of length.
        channels: For each joint, the names of its channels, such as `xposition` or `zrotation`.
        values: `(frames, channels)`, with all joints' channels in order. Rotations are in degrees.
        frame_seconds: The time between frames, in seconds.
    """

    names: list[str]
    parents: list[int]
    offsets: np.ndarray
    channels: list[list[str]]
    values: np.ndarray
    frame_seconds: float

    def positions(self) -> np.ndarray:
        """The joints' `(frames, joints, 3)` positions in world coordinates, by forward kinematics."""
        return self._forward_kinematics()[0]

    def up(self) -> str:
        """Guesses the axis that points up, such as `y` or `-z`, which the BVH format does not record.

        It is the one along which the body is tallest, allowing for a floor at 0, for travel, and for the custom of y.
        """
        heights = self.positions() @ np.array([turn[1] for turn in _UPRIGHT.values()]).T
        tall, lowest = np.ptp(heights, axis=1).mean(0), heights.min(1)
        slack = np.repeat([0.15, 0.04], 3)  # few axes point down, so a head near 0 must not pass for feet
        on_floor = ((lowest > -slack * tall) & (lowest < slack * tall.max())).mean(0) > 0.5
        travels = np.ptp(lowest, axis=0) > tall.max()
        odds = tall * np.where(on_floor, 4, 1) * np.where(travels, 0.25, 1) * [2, 1, 1, 0.9, 0.5, 0.5]
        return list(_UPRIGHT)[odds.argmax()]

    def poses(self, *, up: str | None = None) -> np.ndarray:
        """Computes the joints' positions with y up, the root over the origin, and the body turned to face one way.

        Args:
            up: The file's axis that points up: `x`, `y`, `z`, `-x`, `-y` or `-z`. By default, the guess of `up()`.

        Returns:
            `(frames, joints, 3)` in float32, in the file's unit of length.
        """
        if (up := up or self.up()) not in _UPRIGHT:
            raise ValueError(f"`up` must be one of {', '.join(_UPRIGHT)}, not {up!r}")
        (places, turns), upright = self._forward_kinematics(), np.transpose(_UPRIGHT[up])
        places, x, z = places @ upright, turns[0].apply([1, 0, 0]) @ upright, turns[0].apply([0, 0, 1]) @ upright
        sideways = (z if np.abs(x[:, 1]).mean() > 0.9 else x) @ [1, 0, 1j]  # some rigs have x along the spine
        ground = (places - places[:, :1]) @ [1, 0, 1j]
        ground *= np.exp(-1j * np.angle(sideways))[:, None]
        grain = 1e-6 * (np.abs(self.offsets).max() or 1)  # so that rounding errors cannot pass for movement
        return (np.round(np.stack([ground.real, places[..., 1], ground.imag], -1) / grain) * grain).astype(np.float32)

    def _forward_kinematics(self) -> tuple[np.ndarray, list[Rotation]]:
        """The positions, and each joint's turn."""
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
        return np.stack(places, 1), turns


def read_bvh(path: str | os.PathLike[str]) -> Motion:
    """Reads a motion-capture clip from a BVH file.

    The ends of limbs count as joints, with no channels. Where a fixed root only marks the floor, the hips take its
    place. All the frames that are there are read, with a warning if the line `Frames:` gives another number.

    Args:
        path: The file, in UTF-8.

    Returns:
        A `Motion`, whose `positions()` and `poses()` give the joints' coordinates.
    """
    text = "".join(text_pieces(Path(path)))
    with opened(Path(path), "BVH"):
        parts = re.split(
            r"\bmotion\s+frames\s*:\s*(\d+)\s+frame\s+time\s*:\s*(\S+)", text, maxsplit=1, flags=re.IGNORECASE
        )
        if len(parts) != 4:
            raise ValueError("it lacks the lines MOTION, Frames: and Frame Time:")
        names, parents, offsets, channels = _skeleton(parts[0])
        values, width = np.array(parts[3].split(), float), sum(map(len, channels))
        # Without this, lines of another width could pass for another number of frames.
        lines_fit = all(len(line.split()) in (0, width) for line in parts[3].splitlines())
        if not (values.size and (lines_fit or values.size == int(parts[1]) * width) and np.isfinite(values).all()):
            raise ValueError(
                f"it should hold {parts[1]} frames of {width} finite numbers, and holds {values.size} values"
            )
        if len(values := values.reshape(-1, width)) != int(parts[1]):
            warnings.warn(f"{path} announces {parts[1]} frames, and all its {len(values)} are read", stacklevel=2)
        return _from_hips(Motion(names, parents, np.array(offsets), channels, values, float(parts[2])))


def _from_hips(motion: Motion) -> Motion:
    """The body alone, if it hangs from joints that never move, by one that is free to travel."""
    names, parents, offsets, channels, values, seconds = motion
    columns = np.split(values, np.cumsum([len(each) for each in channels])[:-1], 1)
    sizes = np.ones(len(parents), int)  # of the branch that starts at each joint, whose joints are consecutive
    for joint in range(len(parents) - 1, 0, -1):
        sizes[parents[joint]] += sizes[joint]
    hips = 0
    while sizes[hips] > 1 and (columns[hips] == columns[hips][0]).all():
        hips = int(np.argmax(sizes * np.equal(parents, hips)))
    shifts = columns[hips][:, [each.endswith("position") for each in channels[hips]]]
    forks = any(parents.count(joint) > 1 for joint in range(hips))
    # Beside a joint that stays in its place, the other branches are limbs at rest.
    if not hips or not shifts.size or (forks and np.ptp(shifts, axis=0).max() <= 0.01 * np.abs(offsets).max()):
        return motion
    (places, turns), limbs = motion._forward_kinematics(), slice(hips + 1, hips + sizes[hips])
    with warnings.catch_warnings(action="ignore"):  # at a gimbal lock, the angles still give the right turn
        angles = turns[hips].as_euler("ZXY", degrees=True)
    return Motion(
        [names[hips], *names[limbs]],
        [-1, *(parent - hips for parent in parents[limbs])],
        offsets[hips : limbs.stop],
        [["xposition", "yposition", "zposition", "zrotation", "xrotation", "yrotation"], *channels[limbs]],
        np.hstack([places[:, hips], angles, *columns[limbs]]),
        seconds,
    )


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
