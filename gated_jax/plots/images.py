"""Pictures made of many small images."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from gated_jax.plots.style import WIDTH, Figure, grey_range, mosaic, new_figure, show_image


def image_grid(images: ArrayLike, *, columns: int | None = None) -> Figure:
    """`(count, height, width)` images on one grey scale, by default in a grid about twice as wide as it is high."""
    stack = np.asarray(images, float)
    count, height, width = stack.shape
    grid = mosaic(stack, columns=columns or min(count, math.ceil(math.sqrt(2 * count * (height + 1) / (width + 1)))))
    shape = np.array(grid.shape) * WIDTH / max(grid.shape[1], 1.3 * grid.shape[0])
    figure = new_figure(shape[0] + 0.1, width=shape[1] + 0.1)
    show_image(figure.add_subplot(), grid, limits=grey_range(stack))
    return figure


def filters(weights: ArrayLike, shape: tuple[int, int], *, count: int = 98) -> Figure:
    """Columns of `(pixels, units)` weights, picked evenly from strongest to weakest, each scaled to its own range."""
    columns = np.asarray(weights).T
    picked = columns[np.argsort(-np.linalg.norm(columns, axis=1))[:: max(len(columns) // count, 1)][:count]]
    return image_grid((picked / (np.abs(picked).max(1, keepdims=True) + 1e-30)).reshape(-1, *shape))


def image_rows(rows: Mapping[str, ArrayLike], *, scale_of: Mapping[str, str] | None = None) -> Figure:
    """Labelled rows of `(count, height, width)` images. `scale_of` gives a row the grey scale of another."""
    stacks = [np.asarray(images, float) for images in rows.values()]
    strips = {name: mosaic(images, columns=len(images)) for name, images in zip(rows, stacks, strict=True)}
    heights = [len(strip) / len(strip.T) for strip in strips.values()]
    width = min(WIDTH - 1.1, 1.2 / max(heights))
    gap = max(0.06, 0.25 - width * min(heights))  # thin strips still need room for their labels
    figure = Figure(figsize=(width + 1.1, sum(width * height + gap for height in heights)))
    top = figure.get_figheight() - gap / 2
    for (name, strip), height in zip(strips.items(), heights, strict=True):
        box = np.array([1.05, top - width * height, width, width * height]) / np.tile(figure.get_size_inches(), 2)
        axes = figure.add_axes(tuple(box))
        top -= width * height + gap
        show_image(axes, strip, limits=grey_range(strips[(scale_of or {}).get(name, name)]))
        axes.set_ylabel(name, fontsize=9, rotation=0, ha="right", va="center")
    return figure
