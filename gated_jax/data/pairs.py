"""Pairs of images related by a known transformation."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage


class Pairs(NamedTuple):
    """Images and their transformed copies, each `(pairs, size, size)`.

    Attributes:
        x: The images before.
        y: The images after.
        label: The index of each pair's transformation among those that were offered.
    """

    x: np.ndarray
    y: np.ndarray
    label: np.ndarray

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """x and y with one flattened image a row, as a gate takes them."""
        return self.x.reshape(len(self.x), -1), self.y.reshape(len(self.y), -1)


def random_dots(rng: np.random.Generator, count: int, *, size: int = 13, density: float = 0.1) -> np.ndarray:
    """`(count, size, size)` images whose pixels are each 1 with probability `density`."""
    return (rng.random((count, size, size), np.float32) < density).astype(np.float32)


def shift_grid(reach: int) -> np.ndarray:
    """Every `(down, right)` shift of at most `reach` pixels along each axis."""
    return np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T


def shifted(rng: np.random.Generator, images: np.ndarray, shifts: np.ndarray, *, size: int | None = None) -> Pairs:
    """Moves each image by one of `shifts`, `(down, right)` in whole pixels, drawn at random.

    Images wrap around. With `size`, both are then cut to their central square, so that new content moves in from the
    margin; nothing wraps into view if that margin is as wide as the largest shift.
    """
    label = rng.integers(len(shifts), size=len(images))
    moved = np.empty_like(images)
    for index, shift in enumerate(shifts):
        moved[label == index] = np.roll(images[label == index], tuple(shift), (1, 2))
    return Pairs(_centre(images, size), _centre(moved, size), label)


def rotated(rng: np.random.Generator, images: np.ndarray, angles: np.ndarray, *, size: int | None = None) -> Pairs:
    """Turns each image about its centre by one of `angles`, in degrees anticlockwise, drawn at random.

    Interpolation is bilinear, and uncovered corners are zero. With `size`, both images are then cut to their central
    square, whose corners stay filled if the images are at least `sqrt(2)` times as wide.
    """
    label = rng.integers(len(angles), size=len(images))
    turned = np.empty(images.shape, np.float32)
    for index, angle in enumerate(angles):
        chosen = images[label == index].astype(np.float32)
        turned[label == index] = ndimage.rotate(chosen, angle, (1, 2), reshape=False, order=1, mode="grid-constant")
    return Pairs(_centre(images, size), _centre(turned, size), label)


def analogy_partners(label: np.ndarray) -> np.ndarray:
    """For each pair, the index of another with the same transformation (itself, if there is no other)."""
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
