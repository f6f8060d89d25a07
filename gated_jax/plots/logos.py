"""Hidden units' weights as sequence logos."""

import functools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from gated_jax._checks import check_counts
from gated_jax.data.alignments import DNA, RNA
from gated_jax.data.arrays import checked
from gated_jax.data.moments import site_count
from gated_jax.plots.style import COLOURS, Figure, new_figure, tidy

_BLUE, _RED, _GREEN, _PURPLE, _ORANGE, _SKY, _BLACK = COLOURS
_GAP = {"gap": ("-", "0.75")}
_AMINO_ACIDS = {
    "hydrophobic": ("AILMV", _BLACK),
    "aromatic": ("FWY", _PURPLE),
    "polar": ("NQST", _GREEN),
    "basic": ("HKR", _BLUE),
    "acidic": ("DE", _RED),
    "cysteine": ("C", _ORANGE),
    "glycine, proline": ("GP", _SKY),
}
_NUCLEOTIDES = {"A": ("A", _GREEN), "C": ("C", _BLUE), "G": ("G", _ORANGE), "T, U": ("TU", _RED)}
_MOST_SITES, _STRONGEST_SITES = 64, 45  # more would be too narrow to read, or to number one by one


def motifs(weights: ArrayLike, alphabet: str, *, count: int = 8) -> Figure:
    """Plots the weights of a sequence model's strongest hidden units as sequence logos.

    A letter's height is its weight less the mean of its site's, above the axis if positive and below if negative.
    Sites and units are numbered from 1. Of more than 64 sites, each unit shows its 45 strongest.

    Args:
        weights: `(sites * states, hidden)`, as of an RBM on one-hot sequences.
        alphabet: The letter of each state, as in `Alignment.alphabet`.
        count: The number of units to show: those whose centred weights have the largest norm.

    Returns:
        A Matplotlib figure with a logo for each unit.
    """
    check_counts(count=count)
    matrix = checked(np.asarray(weights, float), "`weights`")
    units = matrix.T.reshape(-1, sites := site_count(len(matrix), len(alphabet)), len(alphabet))
    units = units - units.mean(-1, keepdims=True)
    strongest = np.argsort(-np.linalg.norm(units, axis=(1, 2)), kind="stable")[:count]
    kinds = (_NUCLEOTIDES if alphabet in (DNA, RNA) else _AMINO_ACIDS) | _GAP
    colours = {letter: colour for letters, colour in kinds.values() for letter in letters}

    label = "site" if sites <= _MOST_SITES else f"site (each unit's {_STRONGEST_SITES} strongest of {sites:,})"
    figure = new_figure(0.6 + 1.05 * len(strongest))
    for axes, unit in zip(figure.subplots(len(strongest), squeeze=False)[:, 0], strongest, strict=True):
        tidy(axes, x=label if unit == strongest[-1] else "", y=f"unit {unit + 1}")
        if sites <= _MOST_SITES:
            _logo(axes, units[unit], alphabet, colours)
            axes.set_xticks([1, *range(5, sites + 1, 5)] if sites > 15 else range(1, sites + 1))
        else:
            shown = np.sort(np.argsort(-np.linalg.norm(units[unit], axis=1))[:_STRONGEST_SITES])
            _logo(axes, units[unit, shown], alphabet, colours)
            axes.set_xticks(range(1, len(shown) + 1), map(str, shown + 1), rotation=90, fontsize=6.5)
            axes.vlines(np.flatnonzero(np.diff(shown) > 1) + 1.5, *axes.get_ylim(), color="0.8", lw=0.5, zorder=0)
    key = [Patch(color=colour, label=name) for name, (_, colour) in kinds.items()]
    spacing = {"handlelength": 0.8, "handletextpad": 0.4, "columnspacing": 1.2}
    figure.legend(handles=key, loc="outside upper center", ncols=len(key), frameon=False, fontsize=8, **spacing)
    figure.align_ylabels()
    return figure


def _logo(axes: Axes, heights: np.ndarray, alphabet: str, colours: dict[str, str]) -> None:
    """Stacks of `(sites, states)` letters, with the tallest furthest from the axis, as one artist for speed."""
    order = np.argsort(np.abs(heights), axis=1)
    heights = np.take_along_axis(heights, order, 1)
    bottoms = np.where(heights > 0, heights.clip(min=0).cumsum(1) - heights, heights.clip(max=0).cumsum(1))
    reach = -bottoms.min() or 1  # the weights sum to 0, so the stacks are as tall as they are deep
    paths, fills = [], []
    for site, rank in np.argwhere(np.abs(heights) > reach / 200):
        glyph = _glyph(letter := alphabet[order[site, rank]])
        size, corner = (0.92, abs(heights[site, rank])), (site + 0.54, bottoms[site, rank])
        paths.append(Path(np.multiply(glyph.vertices, size) + corner, glyph.codes))
        fills.append(colours.get(letter, _BLACK))
    axes.add_collection(PathCollection(paths, facecolors=fills, linewidths=0), autolim=False)
    axes.axhline(0, color="0.3", lw=0.5)
    axes.set(xlim=(0.4, len(heights) + 0.6), ylim=(-1.03 * reach, 1.03 * reach))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5], symmetric=True))
    axes.grid(False)


@functools.cache
def _glyph(letter: str) -> Path:
    """A letter stretched to fill the unit square. This face's I has serifs, so it does not become a block."""
    path = TextPath((0, 0), letter, size=1, prop=FontProperties(family="DejaVu Sans Mono", weight="bold"))
    box = path.get_extents()
    return Path((path.vertices - box.min) / box.size, path.codes)
