"""Charts of figures against steps or settings."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.ticker import LogFormatter, LogLocator, MaxNLocator
from numpy.typing import ArrayLike

from gated_jax.plots.style import COLOURS, WIDTH, Figure, new_figure, tidy


def learning_curves(history: Sequence[Mapping[str, Any]], *, names: Sequence[str] | None = None) -> Figure:
    """Plots each metric of a training history against the step, with a line for each member of a population.

    A positive metric that spans more than a factor of 30 gets a logarithmic axis.

    Args:
        history: The `history` of `training.fit`'s result: dicts of `step` and metrics.
        names: The metrics to plot. By default, all.

    Returns:
        A Matplotlib figure with a panel for each metric.
    """
    if not history:
        raise ValueError("`history` is empty")
    names = names or [name for name in dict.fromkeys(key for record in history for key in record) if name != "step"]
    columns = min(len(names), 3)
    rows = -(-len(names) // columns)
    figure = new_figure(2.3 * rows, width=min(WIDTH, 3.8 * columns))
    for index, name in enumerate(names):
        axes = figure.add_subplot(rows, columns, index + 1)
        records = [record for record in history if name in record]
        steps, values = [record["step"] for record in records], np.array([record[name] for record in records], float)
        opacity = 1 if values.ndim == 1 else 0.6
        axes.plot(steps, values, color=COLOURS[0], alpha=opacity, lw=1.3, marker="." if len(steps) < 15 else None)
        finite = values[np.isfinite(values)]
        if finite.size and finite.max() > 30 * finite.min() > 0:
            axes.set_yscale("log")
            axes.yaxis.set_minor_formatter(LogFormatter(labelOnlyBase=True))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        tidy(axes, x="step", y=name.replace("_", " "))
    return figure


def comparison(lines: Mapping[str, tuple[ArrayLike, ArrayLike]], *, x: str, y: str, log_x: bool = False) -> Figure:
    """Plots several named lines in one chart.

    Args:
        lines: For each name in the legend, `(x values, y values)`.
        x: The label of the horizontal axis.
        y: The label of the vertical axis.
        log_x: Whether the horizontal axis is logarithmic.

    Returns:
        A Matplotlib figure.
    """
    figure = new_figure(3.0, width=4.8)
    axes = figure.add_subplot(xscale="log" if log_x else "linear")
    for (name, points), colour, marker in zip(lines.items(), cycle(COLOURS), cycle("os^vD")):
        axes.plot(*points, color=colour, marker=marker, markersize=3.5, lw=1.3, label=name)
    if log_x:  # the default labels overlap where the axis spans a decade or two
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
        if np.ptp(np.log10(axes.get_xlim())) < 3:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.legend(frameon=False, fontsize=8)
    tidy(axes, x=x, y=y)
    return figure


def traces(frames: ArrayLike, *, count: int = 6) -> Figure:
    """Plots the features of a sequence that vary most, against time.

    Args:
        frames: `(time, features)` values.
        count: The number of features to draw.

    Returns:
        A Matplotlib figure with a line for each feature.
    """
    values, figure = np.asarray(frames), new_figure(2.2)
    axes = figure.add_subplot()
    for feature, colour in zip(np.argsort(-values.std(0))[:count], cycle(COLOURS)):
        axes.plot(values[:, feature], color=colour, lw=1)
    tidy(axes, x="frame", y="value")
    return figure


def forecasts(frames: ArrayLike, predicted: ArrayLike, *, count: int = 3) -> Figure:
    """Plots the features of a sequence that vary most, with their forecasts, against time.

    Every one-step forecast is drawn as a point, and whole forecasts as lines, end to end.

    Args:
        frames: The true `(time, ...)` sequence.
        predicted: `(time, horizon, ...)` forecasts. Entry t continues the frames before t.
        count: The number of features to draw.

    Returns:
        A Matplotlib figure with a panel for each feature.
    """
    true, ahead = np.reshape(frames, (len(np.asarray(frames)), -1)), np.asarray(predicted)
    (length, horizon), features = ahead.shape[:2], np.argsort(-true.std(0))[:count]
    ahead, figure = ahead.reshape(length, horizon, -1), new_figure(0.7 + 1.4 * len(features))
    for axes, feature in zip(figure.subplots(len(features), sharex=True, squeeze=False)[:, 0], features, strict=True):
        axes.plot(true[:, feature], color="0.3", lw=1, label="true")
        axes.plot(ahead[:, 0, feature], ".", color=COLOURS[0], ms=3, label="next frame")
        for start in range(0, length, horizon):
            label = f"{horizon} frames ahead" if not start else None
            axes.plot(start + np.arange(horizon), ahead[start, :, feature], color=COLOURS[1], lw=1.3, label=label)
        if (spread := np.ptp(true[:, feature])) > 0:  # a forecast that diverges would flatten all the rest
            axes.set_ylim(np.clip(axes.get_ylim(), true[:, feature].min() - spread, true[:, feature].max() + spread))
        tidy(axes, x="frame" * int(feature == features[-1]), y=f"feature {feature + 1}")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    return figure
