"""Pictures made of many small images."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from gated_jax.plots.style import WIDTH, Figure, grey_range, mosaic, new_figure, show_image


def image_grid(images: ArrayLike, *, columns: int | None = None) -> Figure:
    """Plots images in a grid, all on one grey scale.

    Args:
        images: `(count, height, width)` values.
        columns: The number of images in a row. By default, the grid is about twice as wide as it is high.

    Returns:
        A Matplotlib figure.
    """
    stack = np.asarray(images, float)
    count, height, width = stack.shape
    grid = mosaic(stack, columns=columns or min(count, math.ceil(math.sqrt(2 * count * (height + 1) / (width + 1)))))
    shape = np.array(grid.shape) * WIDTH / max(grid.shape[1], 1.3 * grid.shape[0])
    figure = new_figure(shape[0] + 0.1, width=shape[1] + 0.1)
    show_image(figure.add_subplot(), grid, limits=grey_range(stack))
    return figure


def filters(weights: ArrayLike, shape: tuple[int, int], *, count: int = 98) -> Figure:
    """Plots units' incoming weights as a grid of images, each scaled to its own range.

    The units are sorted by their weights' norm, and picked from the strongest down at a stride of `units // count`
    (at least 1).

    Args:
        weights: `(pixels, units)`, with a filter in each column.
        shape: An image's `(height, width)`.
        count: The most filters to show.

    Returns:
        A Matplotlib figure.
    """
    columns = np.asarray(weights).T
    picked = columns[np.argsort(-np.linalg.norm(columns, axis=1))[:: max(len(columns) // count, 1)][:count]]
    return image_grid((picked / (np.abs(picked).max(1, keepdims=True) + 1e-30)).reshape(-1, *shape))


def image_rows(rows: Mapping[str, ArrayLike], *, scale_of: Mapping[str, str] | None = None) -> Figure:
    """Plots labelled rows of images, each row on a grey scale of its own.

    Args:
        rows: For each label, `(count, height, width)` images.
        scale_of: Maps a row's label to that of another row, whose grey scale it then takes.

    Returns:
        A Matplotlib figure.
    """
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
