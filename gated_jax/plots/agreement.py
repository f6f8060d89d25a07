"""Samples set against the data that they should resemble."""

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from gated_jax.data.moments import comparable, paired_moments, pearson
from gated_jax.data.rows import subsample
from gated_jax.plots.style import COLOURS, Figure, new_figure, tidy

_MOST_POINTS = 5000
_GRID_CELLS = 250  # across a panel, so that a point covers a few


def principal_components(data: ArrayLike, samples: ArrayLike, *, weights: ArrayLike | None = None) -> Figure:
    """Plots data and samples side by side on the data's first two principal components, with histograms.

    At most 5,000 rows of each are used.

    Args:
        data: `(rows, features)` real examples.
        samples: `(samples, features)` generated examples.
        weights: `(rows,)` weights of the data's rows, which also set the areas of their points. By default equal.

    Returns:
        A Matplotlib figure.
    """
    data, samples, shares = comparable(data, samples, weights)
    kept = subsample(np.flatnonzero(shares), _MOST_POINTS)
    data, samples, shares = data[kept], subsample(samples, _MOST_POINTS), shares[kept] / shares[kept].sum()
    mean, directions, labels = principal_plane(data, shares)
    points = [(rows - mean) @ directions for rows in (data, samples)]

    figure = new_figure(2.8)
    panels = figure.subplot_mosaic([["data", "samples", "0"], ["data", "samples", "1"]], width_ratios=[3, 3, 2])
    panels["samples"].sharex(panels["data"])
    panels["samples"].sharey(panels["data"])
    bins = [np.histogram_bin_edges(values, 30) for values in np.concatenate(points).T.astype(float)]
    both = shares, np.full(len(samples), 1 / len(samples))
    for name, cloud, share, colour in zip(("data", "samples"), points, both, COLOURS, strict=False):
        areas = share * min(12_000, 20 / share.max())  # the same ink in both, unless the points would be blots
        panels[name].scatter(cloud[:, 0], cloud[:, 1], s=areas, color=colour, alpha=0.5, linewidths=0)
        panels[name].set_title(name, fontsize=9, color=colour)
        tidy(panels[name], x=labels[0], y=labels[1] if name == "data" else "")
        for index, edges in enumerate(bins):
            panels[str(index)].stairs(
                np.histogram(cloud[:, index], edges, weights=share)[0], edges, color=colour, lw=1.3
            )
    panels["samples"].tick_params(labelleft=False)
    for index in range(2):
        tidy(panels[str(index)], x=f"component {index + 1}", y="share")
    return figure


def moments(data: ArrayLike, samples: ArrayLike, *, states: int = 1, weights: ArrayLike | None = None) -> Figure:
    """Plots the one-site frequencies and two-site covariances of samples against those of data, with Pearson's r.

    Pairs within a site are left out. Points that others would hide are not drawn, but r counts them.

    Args:
        data: `(rows, sites * states)` real examples: one-hot, or with `states=1` any numbers.
        samples: `(samples, sites * states)` generated examples, coded as the data is.
        states: The number of one-hot columns for each site. At 1, the plots are of the columns' means and covariances.
        weights: `(rows,)` weights of the data's rows, as from `data.sequence_weights`. By default equal.

    Returns:
        A Matplotlib figure with two scatter plots.
    """
    pairs = paired_moments(data, samples, states=states, weights=weights)
    titles = ("one-site frequencies", "two-site covariances") if states > 1 else ("means", "covariances")
    figure = new_figure(3.4)
    for axes, pair, title in zip(figure.subplots(1, 2), pairs, titles, strict=True):
        drawn = _grid_subsample(pair)
        area, opacity = (14, 0.8) if drawn.shape[1] < 200 else (5, 0.45)
        axes.scatter(*drawn, s=area, color=COLOURS[0], alpha=opacity, linewidths=0)
        limits = min(axes.get_xlim()[0], axes.get_ylim()[0]), max(axes.get_xlim()[1], axes.get_ylim()[1])
        axes.plot(limits, limits, color="0.4", lw=0.7, zorder=0)
        axes.set(xlim=limits, ylim=limits, aspect="equal")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
        axes.set_title(title if np.isnan(r := pearson(pair)) else f"{title}: r = {r:.3f}", fontsize=9)
        tidy(axes, x="data", y="samples")
    return figure


def principal_plane(rows: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The mean of weighted rows, their `(features, 2)` principal axes, and labels with the variance explained."""
    from sklearn.utils.extmath import randomized_svd

    dtype = np.result_type(rows, np.float32)
    mean = shares.astype(dtype) @ rows
    scaled = (rows - mean) * np.sqrt(shares[:, None]).astype(dtype)
    _, spreads, directions = randomized_svd(scaled, 2, random_state=0)
    lacking = 2 - len(spreads)  # one row or one feature has no second component
    explained = np.pad(spreads, (0, lacking)) ** 2 / (np.linalg.norm(scaled) ** 2 or 1)
    labels = [f"component {index + 1} ({part:.1%})" for index, part in enumerate(explained)]
    return mean, np.pad(directions, ((0, lacking), (0, 0))).T, labels


def _grid_subsample(pair: np.ndarray) -> np.ndarray:
    """One point from each cell of a fine grid. A random choice would miss the few covariances that are far from 0."""
    if pair.shape[1] <= _MOST_POINTS:
        return pair
    across, up = ((pair - pair.min()) / (np.ptp(pair) or 1) * (_GRID_CELLS - 1)).astype(np.int32)
    kept = np.full((_GRID_CELLS, _GRID_CELLS), -1)
    kept[across, up] = np.arange(pair.shape[1])
    return pair[:, kept[kept >= 0]]
