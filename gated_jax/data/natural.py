"""Patches of real photographs."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gated_jax.data.public import check_split

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def grey(image: np.ndarray) -> np.ndarray:
    """Converts an RGB image to its luminance, `0.299 R + 0.587 G + 0.114 B`.

    Args:
        image: `(..., 3)` colours, or `(..., 4)` with an alpha channel, which is ignored.

    Returns:
        `(...)` grey levels, on the image's own scale.
    """
    return image[..., :3] @ _LUMA


def whiten(image: np.ndarray) -> np.ndarray:
    """Whitens a grey photograph: flattens its spectrum with Olshausen and Field's filter `f exp(-(f / 0.4)^4)`.

    f is the spatial frequency, in cycles per pixel. The filter is the same at every place and in every direction, so it
    commutes with shifts and rotations.

    Args:
        image: `(height, width)` grey levels.

    Returns:
        A float32 image of the same shape, with mean 0 and variance 1.
    """
    mirrored = np.pad(image, [(0, length) for length in image.shape], "symmetric")  # so that opposite edges agree
    frequency = np.hypot(np.fft.fftfreq(mirrored.shape[0])[:, None], np.fft.rfftfreq(mirrored.shape[1]))
    spectrum = np.fft.rfft2(mirrored) * frequency * np.exp(-((frequency / 0.4) ** 4))
    white = np.fft.irfft2(spectrum, mirrored.shape)[: image.shape[0], : image.shape[1]]
    return (white / white.std()).astype(np.float32)


def photographs(split: Literal["train", "test"]) -> list[np.ndarray]:
    """Loads scikit-learn's two sample photographs, grey and whitened, as vertical bands to cut `patches` from.

    Args:
        split: Every fifth band of 64 columns is for testing, so that no test patch overlaps a training one.

    Returns:
        `(height, width)` float32 images: six for training, of unequal widths, or four for testing.
    """
    from sklearn.datasets import load_sample_images

    check_split(split)
    cuts = [128, 192, 448, 512]
    bands = [np.split(whiten(grey(image)), cuts, axis=1) for image in load_sample_images().images]
    return [band for image in bands for band in image[split == "test" :: 2]]


def patches(rng: np.random.Generator, images: Sequence[np.ndarray], count: int, *, size: int) -> np.ndarray:
    """Cuts square patches from uniformly random places in grey images, and applies `normalise_contrast`.

    Args:
        rng: The source of randomness.
        images: `(height, width)` images, which may differ in size.
        count: The number of patches.
        size: A patch's side, in pixels.

    Returns:
        `(count, size, size)` in float32.
    """
    windows = [sliding_window_view(image, (size, size)) for image in images]
    places = np.array([window.shape[0] * window.shape[1] for window in windows])
    counts = rng.multinomial(count, places / places.sum())
    cut = [
        w[rng.integers(w.shape[0], size=n), rng.integers(w.shape[1], size=n)]
        for w, n in zip(windows, counts, strict=True)
    ]
    return normalise_contrast(rng.permutation(np.concatenate(cut)))


def normalise_contrast(images: np.ndarray) -> np.ndarray:
    """Normalises each image's contrast as Memisevic's code does: `(x - mean(x)) / (std(x) + 0.1 s)`.

    s is the standard deviation of all the centred images together.

    Args:
        images: `(count, height, width)` grey levels.

    Returns:
        Float32 images of the same shape.
    """
    centred = images - images.mean((1, 2), keepdims=True)
    return (centred / (centred.std((1, 2), keepdims=True) + (0.1 * centred.std() or 1))).astype(np.float32)
