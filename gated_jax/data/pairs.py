"""Pairs of images related by a known transformation."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage


class Pairs(NamedTuple):
    """Pairs of images related by a known transformation, as from `shifted` or `rotated`.

    Attributes:
        x: `(pairs, height, width)`, the images before the transformation.
        y: `(pairs, height, width)`, the images after it.
        label: `(pairs,)`, the index of each pair's transformation among those that were offered.
    """

    x: np.ndarray
    y: np.ndarray
    label: np.ndarray

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """x and y with one flattened image a row, as a gate takes them."""
        return self.x.reshape(len(self.x), -1), self.y.reshape(len(self.y), -1)


def random_dots(rng: np.random.Generator, count: int, *, size: int = 13, density: float = 0.1) -> np.ndarray:
    """Generates binary images of independent random dots, as in Memisevic and Hinton (2010).

    Args:
        rng: The source of randomness.
        count: The number of images.
        size: An image's side, in pixels.
        density: The probability that a pixel is 1.

    Returns:
        `(count, size, size)` zeros and ones, in float32.
    """
    return (rng.random((count, size, size), np.float32) < density).astype(np.float32)


def shift_grid(reach: int) -> np.ndarray:
    """Lists every whole-pixel shift within a square, for `shifted`.

    Args:
        reach: The largest shift along each axis, in either direction, in pixels.

    Returns:
        `((2 reach + 1)^2, 2)` integer `(down, right)` shifts, with `(0, 0)` among them.
    """
    return np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T


def shifted(rng: np.random.Generator, images: np.ndarray, shifts: np.ndarray, *, size: int | None = None) -> Pairs:
    """Pairs each image with a copy that is translated by a random one of `shifts`. Images wrap around.

    Args:
        rng: The source of randomness.
        images: `(count, height, width)`.
        shifts: `(choices, 2)`, each `(down, right)` in whole pixels, as from `shift_grid`.
        size: If given, both images are then cropped to their central square of this side, so that new content moves in
            from the margin. Nothing wraps into view if that margin is as wide as the largest shift. The height and the
            width must each exceed `size` by an even number, or equal it.

    Returns:
        `Pairs`, whose `label` indexes `shifts`.
    """
    label = rng.integers(len(shifts), size=len(images))
    moved = np.empty_like(images)
    for index, shift in enumerate(shifts):
        moved[label == index] = np.roll(images[label == index], tuple(shift), (1, 2))
    return Pairs(_centre(images, size), _centre(moved, size), label)


def rotated(rng: np.random.Generator, images: np.ndarray, angles: np.ndarray, *, size: int | None = None) -> Pairs:
    """Pairs each image with a copy that is rotated about its centre by a random one of `angles`.

    Interpolation is bilinear, and uncovered corners are zero.

    Args:
        rng: The source of randomness.
        images: `(count, height, width)`.
        angles: `(choices,)`, in degrees anticlockwise.
        size: If given, both images are then cropped to their central square of this side, whose corners stay filled if
            the images are at least `sqrt(2)` times as wide. The height and the width must each exceed `size` by an even
            number, or equal it.

    Returns:
        `Pairs`, whose `label` indexes `angles`.
    """
    label = rng.integers(len(angles), size=len(images))
    turned = np.empty(images.shape, np.float32)
    for index, angle in enumerate(angles):
        chosen = images[label == index].astype(np.float32)
        turned[label == index] = ndimage.rotate(chosen, angle, (1, 2), reshape=False, order=1, mode="grid-constant")
    return Pairs(_centre(images, size), _centre(turned, size), label)


def analogy_partners(label: np.ndarray) -> np.ndarray:
    """Finds, for each pair of images, another pair with the same transformation, to test analogies with.

    Args:
        label: `(pairs,)`, each pair's transformation, as in `Pairs.label`.

    Returns:
        `(pairs,)` indices. A pair that is alone with its transformation gets its own.
    """
    partners = np.empty(len(label), int)
    for value in np.unique(label):
        group = np.flatnonzero(label == value)
        partners[group] = np.roll(group, 1)
    return partners


def _centre(images: np.ndarray, size: int | None) -> np.ndarray:
    if size is None:
        return images
    margins = np.subtract(images.shape[1:], size)
    if (margins < 0).any() or (margins % 2).any():
        raise ValueError(f"images of shape {images.shape[1:]} have no central square of size {size}")
    top, left = margins // 2
    return images[:, top : top + size, left : left + size]
