"""Which sites of a sequence are coupled."""

import matplotlib as mpl
import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from gated_jax._checks import check_counts
from gated_jax.plots.style import COLOURS, Figure, new_figure, tidy


def contact_map(scores: ArrayLike, *, count: int | None = None, separation: int = 5) -> Figure:
    """Plots a contact map: coupling scores above the diagonal, and the strongest pairs of sites marked below it.

    Args:
        scores: A symmetric `(sites, sites)` matrix, higher for more strongly coupled pairs.
        count: The number of pairs to mark. By default, as many as there are sites.
        separation: Only pairs at least this many sites apart are marked.

    Returns:
        A Matplotlib figure, in which sites are numbered from 1.
    """
    matrix = np.asarray(scores, float)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"`scores` must have shape (sites, sites), not {matrix.shape}")
    sites = len(matrix)
    check_counts(count=(count := sites if count is None else count), separation=separation)
    first, second = np.nonzero(np.triu(np.isfinite(matrix), separation))
    far = matrix[first, second]
    strongest = np.argsort(-far, kind="stable")[:count]

    figure = new_figure(4.7, width=5.4)
    axes = figure.add_subplot()
    # Neighbours along the chain score highest, and would wash the rest out if they set the scale.
    low, high = (np.median(far), np.median(far[strongest[: -(-len(strongest) // 5)]])) if far.size else (0, 0)
    image = axes.imshow(
        np.where(np.tri(sites, dtype=bool), np.nan, matrix),
        cmap=mpl.colormaps["Blues"].with_extremes(bad="white"),
        vmin=low if low < high else None,
        vmax=high if low < high else None,
        extent=(0.5, sites + 0.5, sites + 0.5, 0.5),
        interpolation="nearest",
    )
    label = f"the {len(strongest):,} strongest pairs at least {separation} apart"
    area = np.clip((230 / sites) ** 2, 3, 60)
    axes.scatter(first[strongest] + 1, second[strongest] + 1, s=area, color=COLOURS[1], linewidths=0, label=label)
    axes.axline((1, 1), slope=1, color="0.6", lw=0.6)
    figure.legend(loc="outside upper center", frameon=False, fontsize=9, handletextpad=0)
    bar = figure.colorbar(image, shrink=0.6, extend="both")
    bar.set_label("score", fontsize=9)
    bar.ax.tick_params(labelsize=8)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5]))
    tidy(axes, x="site", y="site")
    return figure
