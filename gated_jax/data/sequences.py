"""Generated sequences, `(count, time, ...)`, and the histories that a conditional model learns from."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import ndimage


def histories(clips: Iterable[np.ndarray], order: int, *, ahead: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cuts clips into every window of past frames and the frames that follow it, for an autoregressive model.

    Args:
        clips: `(time, features)` arrays of any lengths. Those with fewer than `order + ahead` frames are skipped.
        order: The number of past frames in a window.
        ahead: The number of frames to predict.

    Returns:
        The past `(windows, order, features)`, oldest first; the future `(windows, ahead, features)`; and the
        `(windows,)` index of each one's clip.
    """
    runs = {
        i: sliding_window_view(clip, order + ahead, axis=0)
        for i, clip in enumerate(clips)
        if len(clip) >= order + ahead
    }
    if not runs:
        raise ValueError(f"no clip has the {order + ahead} frames that are needed")
    past, future = np.split(np.concatenate(list(runs.values())).swapaxes(1, 2), [order], 1)
    return past, future, np.repeat(list(runs), [len(each) for each in runs.values()])


def padded(sequences: Sequence[ArrayLike], *, length: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Stacks sequences of unequal lengths into one array, with zeros after each.

    Args:
        sequences: `(time, ...)` arrays, none longer than `length`.
        length: The number of steps to pad to, by default the longest sequence's. Batches of one length compile once.

    Returns:
        The `(count, length, ...)` array, and the `(count, length)` boolean mask of the real steps.
    """
    arrays = [np.asarray(each) for each in sequences]
    lengths = np.array([len(array) for array in arrays])
    length = lengths.max() if length is None else length
    if lengths.max() > length:
        raise ValueError(f"a sequence has {lengths.max()} steps, and `length` is {length}")
    steps, mask = np.concatenate(arrays), np.arange(length) < lengths[:, None]
    stack = np.zeros((*mask.shape, *steps.shape[1:]), steps.dtype)
    stack[mask] = steps
    return stack, mask


def filmed(
    images: np.ndarray, *, size: int, shifts: np.ndarray, angles: np.ndarray, zooms: np.ndarray | None = None
) -> np.ndarray:
    """Makes a video clip from each image, by shifting, rotating and zooming it behind a central square window.

    Each frame's motion is measured from the image as it is, not from the frame before. Interpolation is bilinear, and
    the image is reflected beyond its edges.

    Args:
        images: `(count, height, width)`.
        size: The window's side, in pixels.
        shifts: `(count, frames, 2)`, each `(down, right)` in pixels.
        angles: `(count, frames)`, in radians anticlockwise.
        zooms: `(count, frames)` factors of magnification. By default 1.

    Returns:
        `(count, frames, size, size)` in float32.
    """
    rows, columns = (np.indices((size, size), np.float32) - (size - 1) / 2)[:, None, None] - shifts.T.swapaxes(1, 2)[
        ..., None, None
    ]
    turned = (rows + 1j * columns) * (np.exp(-1j * angles) / (1 if zooms is None else zooms))[..., None, None]
    places = turned + complex(*(np.array(images.shape[1:]) - 1) / 2)
    return np.array(
        [
            ndimage.map_coordinates(image, [at.real, at.imag], order=1, mode="reflect")
            for image, at in zip(images, places, strict=True)
        ],
        np.float32,
    )


def chirps(rng: np.random.Generator, count: int, *, frames: int = 16, samples: int = 10) -> np.ndarray:
    """Generates linear chirps cut into frames, a prediction task of Michalski et al. (2014).

    Each is a sine wave of variance 1 and random phase. Its frequency moves evenly between two that are drawn from 0.02
    to 0.15 cycles per sample.

    Args:
        rng: The source of randomness.
        count: The number of chirps.
        frames: The number of frames in a chirp.
        samples: The number of consecutive samples in a frame.

    Returns:
        `(count, frames, samples)` in float32.
    """
    first, last = rng.uniform(0.02, 0.15, (2, count, 1))
    cycles = np.cumsum(first + (last - first) * np.linspace(0, 1, frames * samples), 1) + rng.random((count, 1))
    return (2**0.5 * np.sin(2 * np.pi * cycles)).reshape(count, frames, samples).astype(np.float32)


def bouncing_balls(
    rng: np.random.Generator, count: int, *, frames: int = 10, size: int = 16, balls: int = 2
) -> np.ndarray:
    """Generates videos of soft discs that move a pixel a frame and bounce off the walls. They pass through each other.

    Args:
        rng: The source of randomness.
        count: The number of videos.
        frames: The number of frames in a video.
        size: A frame's side, in pixels. A disc's radius is an eighth of it.
        balls: The number of discs in a video.

    Returns:
        `(count, frames, size, size)` float32 values in [0, 1].
    """
    radius, heading = size / 8, rng.uniform(0, 2 * np.pi, (count, 1, balls))
    span, velocity = size - 1 - 2 * radius, np.stack([np.cos(heading), np.sin(heading)])
    travelled = rng.uniform(0, span, velocity.shape) + velocity * np.arange(frames)[:, None]
    row, column = (radius + span - np.abs(travelled % (2 * span) - span)).astype(np.float32)[..., None, None]
    pixels = np.arange(size, dtype=np.float32)
    squared = ((pixels[:, None] - row) ** 2 + (pixels - column) ** 2) / np.float32(radius**2)
    return np.minimum(np.exp(-(squared**2)).sum(2), 1)
