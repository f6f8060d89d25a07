"""Patches of real photographs."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def grey(image: np.ndarray) -> np.ndarray:
    """The luminance of an RGB image."""
    return image[..., :3] @ _LUMA


def whiten(image: np.ndarray) -> np.ndarray:
    """Flattens a grey photograph's spectrum, with Olshausen and Field's filter `f exp(-(f / 0.4)^4)`.

    The filter is the same at every place and in every direction, so it commutes with shifts and rotations. The result
    has mean 0 and variance 1.
    """
    mirrored = np.pad(image, [(0, length) for length in image.shape], "symmetric")  # so that opposite edges agree
    frequency = np.hypot(np.fft.fftfreq(mirrored.shape[0])[:, None], np.fft.rfftfreq(mirrored.shape[1]))
    spectrum = np.fft.rfft2(mirrored) * frequency * np.exp(-((frequency / 0.4) ** 4))
    white = np.fft.irfft2(spectrum, mirrored.shape)[: image.shape[0], : image.shape[1]]
    return (white / white.std()).astype(np.float32)


def photographs(split: Literal["train", "test"]) -> list[np.ndarray]:
    """scikit-learn's two sample photographs, grey and whitened.

    Every fifth band of 64 columns is for testing, so that no test patch overlaps a training one.
    """
    from sklearn.datasets import load_sample_images

    if split not in ("train", "test"):
        raise ValueError(f"`split` must be 'train' or 'test', not {split!r}")
    cuts = [128, 192, 448, 512]
    bands = [np.split(whiten(grey(image)), cuts, axis=1) for image in load_sample_images().images]
    return [band for image in bands for band in image[split == "test" :: 2]]


def patches(rng: np.random.Generator, images: Sequence[np.ndarray], count: int, *, size: int) -> np.ndarray:
    """`(count, size, size)` patches from random places in grey images, after `normalise_contrast`."""
    windows = [sliding_window_view(image, (size, size)) for image in images]
    places = np.array([window.shape[0] * window.shape[1] for window in windows])
    counts = rng.multinomial(count, places / places.sum())
    cut = [
        w[rng.integers(w.shape[0], size=n), rng.integers(w.shape[1], size=n)]
        for w, n in zip(windows, counts, strict=True)
    ]
    return normalise_contrast(rng.permutation(np.concatenate(cut)))


def normalise_contrast(images: np.ndarray) -> np.ndarray:
    """Centres each image, and divides it by its deviation plus a tenth of the overall one, as Memisevic does."""
    centred = images - images.mean((1, 2), keepdims=True)
    return (centred / (centred.std((1, 2), keepdims=True) + 0.1 * centred.std())).astype(np.float32)
