"""What a statistician looks at in a model of a table."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from gated_jax.plots.agreement import principal_plane
from gated_jax.plots.style import COLOURS, Figure, new_figure, tidy

_MOST_PANELS, _MOST_BARS, _MOST_CORRELATED, _MOST_CLASSES, _MOST_NAMED = 24, 12, 30, 25, 21


def marginals(data: pd.DataFrame, samples: pd.DataFrame) -> Figure:
    """Plots the marginal distribution of each of a table's first 24 columns, in data and in samples.

    A numeric column with more than 12 values gets a histogram, and any other gets bars for its 12 commonest values.

    Args:
        data: The real rows. Missing values are left out.
        samples: The generated rows, with the same column names.

    Returns:
        A Matplotlib figure with a panel for each column.
    """
    names = list(data)[:_MOST_PANELS]
    rows = -(-len(names) // 4)
    figure = new_figure(0.4 + 1.45 * rows)
    for place, name in enumerate(names, 1):
        axes, both = figure.add_subplot(rows, min(len(names), 4), place), (data[name].dropna(), samples[name].dropna())
        (_histograms if both[0].dtype.kind in "iuf" and pd.concat(both).nunique() > _MOST_BARS else _bars)(axes, both)
        tidy(axes, x="", y="share" if place % 4 == 1 else "")
        axes.set_title(_short(name, 24), fontsize=8, parse_math=False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
    return figure


def correlations(data: pd.DataFrame, samples: pd.DataFrame) -> Figure:
    """Plots the matrix of Pearson's r among a table's first 30 columns that vary, in data and in samples.

    A column that is not numeric counts as the indicator of its commonest value in the data.

    Args:
        data: The real rows.
        samples: The generated rows, with the same column names.

    Returns:
        A Matplotlib figure with the two matrices side by side.
    """
    names = [name for name in data if data[name].nunique() > 1][:_MOST_CORRELATED] or list(data)[:1]
    usual = {name: data[name].value_counts().idxmax() for name in names if data[name].dtype.kind not in "biuf"}
    labels = [f"{_short(name, 14)} = {_short(usual[name], 8)}" if name in usual else _short(name) for name in names]
    figure = new_figure(3.7)
    panels = figure.subplots(1, 2, sharey=True)
    for axes, title, frame in zip(panels, ("data", "samples"), (data, samples), strict=True):
        flags = {name: (frame[name] == level).where(frame[name].notna()) for name, level in usual.items()}
        matrix = pd.DataFrame({name: flags.get(name, frame[name]) for name in names}).astype(float).corr().to_numpy()
        image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
        _label_cells(axes, labels, matrix if len(names) <= 8 else None, "{:.2f}", np.abs(matrix))
        axes.set_title(title, fontsize=9)
    figure.colorbar(image, ax=panels, shrink=0.6).ax.tick_params(labelsize=8)
    return figure


def confusion(label: ArrayLike, predicted: ArrayLike) -> Figure:
    """Plots the confusion matrix of the 25 commonest classes: counts, shaded by their fraction of each row.

    Args:
        label: `(examples,)` true classes, as numbers or names. They are the matrix's rows.
        predicted: `(examples,)` predicted classes. They are its columns.

    Returns:
        A Matplotlib figure.
    """
    label, predicted = np.asarray(label), np.asarray(predicted)
    classes, sizes = np.unique(np.r_[label, predicted], return_counts=True)
    classes = np.sort(classes[np.argsort(-sizes, kind="stable")[:_MOST_CLASSES]])
    counts = (label == classes[:, None]).astype(int) @ (predicted[:, None] == classes)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axes = (figure := new_figure(min(2.6 + 0.2 * len(classes), 7))).subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    _label_cells(axes, [*map(_short, classes)], counts, "{}", shares)
    axes.set_xlabel("predicted", fontsize=9)
    axes.set_ylabel("true", fontsize=9)
    return figure


def clusters(rows: ArrayLike, cluster: ArrayLike) -> Figure:
    """Plots examples on their first two principal components, coloured by cluster.

    Args:
        rows: `(examples, features)` values.
        cluster: `(examples,)`, each one's cluster.

    Returns:
        A Matplotlib figure, with a legend for up to 21 clusters.
    """
    x, cluster = np.asarray(rows, float), np.asarray(cluster)
    mean, directions, labels = principal_plane(x, np.full(len(x), 1 / len(x)))
    points = (x - mean) @ directions
    axes = (figure := new_figure(4.2)).subplots()
    for index, name in enumerate(names := np.unique(cluster)):
        style = {"color": COLOURS[index % len(COLOURS)], "marker": "o^s"[index // len(COLOURS) % 3]}
        axes.plot(*points[cluster == name].T, ls="", ms=4, mew=0, alpha=0.6, label=f"cluster {name}", **style)  # type: ignore[arg-type]
    if len(names) <= _MOST_NAMED:
        figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    tidy(axes, x=labels[0], y=labels[1])
    return figure


def _histograms(axes: Axes, both: tuple[pd.Series, pd.Series]) -> None:
    """The end bins take what lies beyond them, so that a far value does not squeeze the rest into one."""
    low, high = np.quantile(pooled := np.concatenate(both), (0.005, 0.995))
    edges = np.histogram_bin_edges([low, high], 20)
    if not (pooled % 1).any():  # or some bins would hold more whole numbers than others
        step = max(np.ceil((high - low) / 20), 1)
        edges = np.floor(low) - 0.5 + step * np.arange((high - low) // step + 3)
    for values, name, colour in zip(both, ("data", "samples"), COLOURS, strict=False):
        counts = np.histogram(values.to_numpy(float).clip(edges[0], edges[-1]), edges)[0]
        axes.stairs(counts / max(len(values), 1), edges, color=colour, label=name, lw=1.3)


def _bars(axes: Axes, both: tuple[pd.Series, pd.Series]) -> None:
    levels = pd.concat(both).value_counts().index[:_MOST_BARS].sort_values()
    for values, name, colour, side in zip(both, ("data", "samples"), COLOURS, (-0.2, 0.2), strict=False):
        shares = values.value_counts(normalize=True).reindex(levels, fill_value=0)
        axes.bar(np.arange(len(levels)) + side, shares, 0.4, color=colour, label=name)
    labels = [_short(level, 10) for level in levels]
    axes.set_xticks(range(len(levels)), labels, rotation=90 * (sum(map(len, labels)) > 16), parse_math=False)


def _label_cells(axes: Axes, names: list[str], values: np.ndarray | None, form: str, darkness: np.ndarray) -> None:
    size = 8 if len(names) <= 15 else 6
    axes.set_xticks(range(len(names)), names, rotation=90 * (sum(map(len, names)) > 24), parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.tick_params(labelsize=size, length=0)
    for (row, column), value in np.ndenumerate(values) if values is not None else ():
        colour = "white" if darkness[row, column] > 0.6 else "black"
        axes.text(column, row, form.format(value), ha="center", va="center", fontsize=size - 1, color=colour)


def _short(name: object, most: int = 18) -> str:
    text = f"{name:g}" if isinstance(name, float) else " ".join(str(name).split())
    return text if len(text) <= most else text[: most - 1] + "…"
