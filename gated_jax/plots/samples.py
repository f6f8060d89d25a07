"""What a generative model generated."""

from collections.abc import Mapping

import numpy as np

from gated_jax.plots.curves import traces
from gated_jax.plots.images import image_grid
from gated_jax.plots.style import Figure, image_shape


def generated(arrays: Mapping[str, np.ndarray]) -> Figure:
    """Plots a generative model's samples as a grid of images or, if they are the frames of a sequence, as curves.

    Args:
        arrays: What `Run.sample` returns, with `(count, ...)` `samples`. With a `(count,)` entry `label`, the images
            are sorted by class, a row for each if the classes are of one size. An entry `frame` marks a sequence.

    Returns:
        A Matplotlib figure.
    """
    samples = arrays["samples"]
    if "frame" in arrays:
        return traces(samples.reshape(len(samples), -1))
    images = samples.reshape(-1, *image_shape(samples.shape[1:]))
    if "label" not in arrays:
        return image_grid(images)
    counts = np.unique(arrays["label"], return_counts=True)[1]
    return image_grid(images[np.argsort(arrays["label"], kind="stable")], columns=int(counts.max()))
