"""Skeletons, seen from the side. Poses are `(..., joints, 3)` with y upwards, and `parents` is -1 for a root."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from gated_jax.plots.style import COLOURS, new_figure


def skeleton_animation(
    clips: Mapping[str, ArrayLike], parents: Sequence[int], *, frame_seconds: float
) -> FuncAnimation:
    """Animates motion clips side by side as stick figures, for as long as the shortest lasts.

    Args:
        clips: For each title, `(frames, joints, 3)` positions with y upwards, as from `Motion.poses`.
        parents: The index of each joint's parent, or -1 for the root.
        frame_seconds: The time between frames, in seconds.

    Returns:
        A Matplotlib animation. `save("walk.gif", "pillow")` writes it.
    """
    flat = {name: np.asarray(clip) @ [[0.4, 0], [0, 1], [0.9, 0]] for name, clip in clips.items()}
    bones = np.array([(joint, parent) for joint, parent in enumerate(parents) if parent >= 0])
    points = np.concatenate([clip.reshape(-1, 2) for clip in flat.values()])
    figure, lines = new_figure(2.2, width=1.4 * len(flat)), []
    for axes, name in zip(figure.subplots(1, len(flat), squeeze=False)[0], flat, strict=True):
        lines.append(LineCollection([], colors=COLOURS[0], linewidths=1.8, capstyle="round"))
        axes.add_collection(lines[-1])
        axes.set(xlim=np.quantile(points[:, 0], (0, 1)), ylim=np.quantile(points[:, 1], (0, 1)), aspect="equal")
        axes.set_title(name, fontsize=8, parse_math=False)
        axes.set_axis_off()
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # laying out every frame would take most of the time

    def draw(frame: int) -> list[LineCollection]:
        for line, clip in zip(lines, flat.values(), strict=True):
            line.set_segments(clip[frame][bones])
        return lines

    return FuncAnimation(figure, draw, min(map(len, flat.values())), interval=1000 * frame_seconds)
