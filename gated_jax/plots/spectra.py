"""The eigendecomposition of a gate's outputs."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from gated_jax.plots.style import COLOURS, Figure, mosaic, new_figure, show_image, tidy

_VALUES_SHOWN = 30


def eigenvectors(
    spectra: Mapping[str, tuple[ArrayLike, ArrayLike]], shape: tuple[int, int], *, count: int = 4
) -> Figure:
    """A row for each output: its largest eigenvalues of each sign, and their eigenvectors as images.

    Args:
        spectra: For each output's name, the values and vectors that `gating.eigenvectors` gives.
        shape: The height and width of the gate's input.
        count: How many eigenvectors of each sign. An eigenvector's own sign means nothing.

    Returns:
        A Matplotlib figure.
    """
    figure = new_figure(0.75 * len(spectra) + 0.6)
    grid = figure.subplots(len(spectra), 3, squeeze=False, width_ratios=(2.5, count, count))
    for (chart, *panels), (name, spectrum) in zip(grid, spectra.items(), strict=True):
        values, vectors = map(np.asarray, spectrum)
        for sign, panel, colour in zip((1, -1), panels, COLOURS, strict=False):
            order = np.argsort(-sign * values)[: max(int((sign * values > 0).sum()), 1)]
            chart.plot(1 + np.arange(len(order))[:_VALUES_SHOWN], values[order][:_VALUES_SHOWN], ".", ms=3, c=colour)
            images = (vectors / np.abs(vectors).max(0)).T[order[:count]].reshape(-1, *shape)
            show_image(panel, mosaic(images, columns=count), limits=(-1, 1), colours="RdBu")
        tidy(chart, x="", y=name)
        chart.tick_params(labelbottom=chart is grid[-1, 0])
    for axes, title in zip(grid[0], ("eigenvalues", "for the output", "against it"), strict=True):
        axes.set_title(title, fontsize=9)
    return figure
