"""What all figures share. They are built without pyplot, so they touch no global state and need no display."""

import io
import math

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as _Figure

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
WIDTH = 7.0  # inches: a paper's two columns


class Figure(_Figure):
    """A Matplotlib figure that shows itself in a notebook."""

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: _Figure) -> bytes:
    """A figure as a PNG file's bytes."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150)
    return buffer.getvalue()


def new_figure(height: float, *, width: float = WIDTH) -> Figure:
    """An empty figure, in inches."""
    return Figure(figsize=(width, height), layout="constrained")


def tidy(axes: Axes, *, x: str, y: str) -> None:
    """Labels a chart and removes its clutter."""
    axes.set_xlabel(x, fontsize=9, parse_math=False)
    axes.set_ylabel(y, fontsize=9, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(which="both", labelsize=8)
    axes.grid(alpha=0.25, linewidth=0.5)


def show_image(axes: Axes, image: np.ndarray, *, limits: tuple[float, float], colours: str = "gray") -> None:
    """Draws an image pixel for pixel, with no axes. NaN is left white."""
    colour_map = mpl.colormaps[colours].with_extremes(bad="white")
    axes.imshow(image, cmap=colour_map, vmin=limits[0], vmax=limits[1], interpolation="nearest")
    axes.set(xticks=[], yticks=[], frame_on=False)


def grey_range(images: np.ndarray) -> tuple[float, float]:
    """The values to draw as black and white. A few outliers are clipped, so that they do not wash the rest out."""
    low, high = np.nanquantile(images, (0.005, 0.995))
    return (float(low), float(high)) if low < high else (float(np.nanmin(images)), float(np.nanmax(images)))


def image_shape(example: tuple[int, ...]) -> tuple[int, int]:
    """Chooses the `(height, width)` in which to draw one example as an image.

    Args:
        example: The shape of one example.

    Returns:
        For two axes or more, the first by all the rest. For a flat example, a square if its size is that of one with a
        side of at least 5, and otherwise the strip `(1, size)`.
    """
    size = math.prod(example)
    if len(example) > 1:
        return example[0], size // example[0]
    side = math.isqrt(size)
    return (side, side) if side * side == size and side >= 5 else (1, size)


def mosaic(images: np.ndarray, *, columns: int) -> np.ndarray:
    """Lays `(count, height, width)` images out in rows, with NaN between them."""
    rows = -(-len(images) // columns)
    padding = (0, rows * columns - len(images)), (0, 1), (0, 1)
    _, height, width = np.shape(images)
    zoom = max(24 // max(height, width), 1) if min(height, width) > 1 else 1  # or gaps would look like pixels
    cells = np.pad(np.asarray(images, float).repeat(zoom, 1).repeat(zoom, 2), padding, constant_values=np.nan)
    return np.block([list(row) for row in np.split(cells, rows)])[:-1, :-1]
