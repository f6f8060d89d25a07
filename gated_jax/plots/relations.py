"""Pictures of what a gate has learned about pairs. A `shape` is an image's `(height, width)`."""

import numpy as np
from numpy.typing import ArrayLike

from gated_jax import gating
from gated_jax.gating import Filtered, Gate, H, X, Y
from gated_jax.plots.images import image_rows
from gated_jax.plots.style import COLOURS, WIDTH, Figure, grey_range, mosaic, new_figure, show_image

Shape = tuple[int, int]


def filter_pairs(
    gate: Gate, shape: Shape, *, y_shape: Shape | None = None, count: int = 48, columns: int = 8
) -> Figure:
    """Plots a gate's filters on x (left) and on y (right) as images, each scaled to its own range.

    They are sorted by norm and picked evenly from about the stronger half, or from more if that holds too few.

    Args:
        gate: A gate whose core has filters, such as a factored one. Any other raises `ValueError`.
        shape: The `(height, width)` of an image x.
        y_shape: That of an image y, if it differs.
        count: The most filters to show on each side.
        columns: The number of filters in a row.

    Returns:
        A Matplotlib figure.
    """
    if not isinstance(gate.core, Filtered):
        raise ValueError(f"a {type(gate.core).__name__} core has no filters to show")
    banks = [np.asarray(gate.core.filters(layer)) for layer in (X, Y, H)]
    norms = [np.linalg.norm(bank, axis=0) for bank in banks]
    if len({len(norm) for norm in norms}) == 1:
        norms = [np.prod(norms, axis=0)] * 3
    panels = []
    for bank, norm, image_shape in zip(banks, norms, (shape, y_shape or shape), strict=False):
        filters = bank.T[np.argsort(-norm)[:: max(len(norm) // (2 * count), 1)][:count]]
        scaled = filters / (np.abs(filters).max(1, keepdims=True) + 1e-30)
        panels.append(mosaic(scaled.reshape(-1, *image_shape), columns=columns))
    figure = new_figure(0.3 + 0.48 * WIDTH * max(len(panel) / len(panel.T) for panel in panels))
    for axes, panel, name in zip(figure.subplots(1, 2), panels, "xy", strict=True):
        show_image(axes, panel, limits=(-1, 1))
        axes.set_title(f"filters on ${name}$", fontsize=9)
    return figure


def flow(gate: Gate, h: ArrayLike, shape: Shape) -> np.ndarray:
    """Computes Memisevic and Hinton's max-flow field: where one relation sends each pixel of an image.

    Each pixel of x is turned on alone, and goes to the pixel of y whose pre-activation, less its bias, is then largest.

    Args:
        gate: A gate over images x and y of one shape, and mapping units h.
        h: `(mapping units,)`, the code of one relation, as from `gating.o(gate, x, y)`.
        shape: An image's `(height, width)`.

    Returns:
        A NumPy array `(height, width, 2)` of `(down, right)` displacements, in pixels.
    """
    pixels = np.eye(gate.sizes[X], dtype=np.float32)
    coupling = np.asarray(gating.drive(gate, pixels, None, np.asarray(h)) - gate.biases[Y])
    ends = np.stack(np.unravel_index(coupling.argmax(1), shape), -1).reshape(*shape, 2)
    return ends - np.indices(shape).transpose(1, 2, 0)


def flow_fields(gate: Gate, x: ArrayLike, y: ArrayLike, shape: Shape) -> Figure:
    """Plots pairs of images, each with the max-flow field (see `flow`) of the relation that a gate infers from it.

    Arrows are half as long as their displacements. They cross the border where that makes the field smoother.

    Args:
        gate: A gate over images x and y of one shape, and mapping units h.
        x: `(pairs, pixels)`, the flattened first images.
        y: `(pairs, pixels)`, the flattened second images.
        shape: An image's `(height, width)`.

    Returns:
        A Matplotlib figure with a column for each pair.
    """
    x, y = np.asarray(x), np.asarray(y)
    figure = new_figure(3.05 * min(WIDTH / len(x), 1.5) * shape[0] / shape[1], width=min(WIDTH, 1.5 * len(x) + 0.3))
    grid = figure.subplots(3, len(x), squeeze=False)
    stride = -(-max(shape) // 7)
    rows, columns = np.indices(shape)[:, stride // 2 :: stride, stride // 2 :: stride]
    for (top, middle, bottom), before, after, h in zip(grid.T, x, y, gating.o(gate, x, y), strict=True):
        show_image(top, before.reshape(shape), limits=grey_range(x), colours="gray_r")
        show_image(middle, after.reshape(shape), limits=grey_range(y), colours="gray_r")
        show_image(bottom, np.zeros(shape), limits=(0, 1), colours="gray_r")
        direct = flow(gate, h, shape)
        wrapped = (direct + np.array(shape) // 2) % shape - np.array(shape) // 2
        moves = min(direct, wrapped, key=_roughness)[rows, columns]
        down, right = moves.transpose(2, 0, 1)
        arrows = {"angles": "xy", "scale_units": "xy", "scale": 2, "width": 0.012, "pivot": "middle"}
        bottom.quiver(columns, rows, right, down, color=COLOURS[0], **arrows)
    for axes in grid.flat:
        axes.set_frame_on(True)
        axes.spines[:].set(color="0.75", linewidth=0.6)
    for axes, name in zip(grid[:, 0], ("$x$", "$y$", "flow"), strict=True):
        axes.set_ylabel(name, fontsize=9)
    return figure


def analogies(
    gate: Gate, x: ArrayLike, y: ArrayLike, new_x: ArrayLike, shape: Shape, *, y_shape: Shape | None = None
) -> Figure:
    """Plots analogies: the relation that a gate infers from each pair `(x, y)`, applied to a new image.

    The result is `q(new_x, o(x, y))`, where `gating.o` infers the mapping units and `gating.q` predicts y.

    Args:
        gate: A gate over images x and y, and mapping units h.
        x: `(count, pixels)`, the flattened first image of each pair.
        y: `(count, pixels of y)`, the flattened second image of each pair.
        new_x: `(count, pixels)`, the images to transform.
        shape: The `(height, width)` of an image x.
        y_shape: That of an image y, if it differs.

    Returns:
        A Matplotlib figure with a column for each analogy, and rows for `x`, `y`, `new_x` and the result.
    """
    x, y, new_x = np.asarray(x), np.asarray(y), np.asarray(new_x)
    new_y = gating.q(gate, new_x, gating.o(gate, x, y))
    shapes = [shape, y_shape or shape] * 2
    rows: dict[str, ArrayLike] = {"$x$": x, "$y$": y, "$x'$": new_x, "$q(x', o(x, y))$": new_y}
    images = {name: np.reshape(row, (-1, *each)) for (name, row), each in zip(rows.items(), shapes, strict=True)}
    return image_rows(images)


def _roughness(field: np.ndarray) -> float:
    return float(sum((np.diff(field, axis=axis) ** 2).sum() for axis in (0, 1)))
