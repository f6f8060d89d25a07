"""What a model with a memory looks at, and what it stores."""

from collections.abc import Sequence

import jax
import numpy as np
from numpy.typing import ArrayLike

from gated_jax.memory import ntm
from gated_jax.plots.style import Figure, new_figure


def attention(facts: Sequence[str], weights: ArrayLike, *, title: str = "") -> Figure:
    """Plots a memory network's attention as a table, with a row for each fact and a column for each hop.

    Args:
        facts: The sentences that label the rows. They are cut to 60 characters.
        weights: `(hops, facts)` attention weights, from 0 to 1.
        title: A heading, such as the question. It is cut to 80 characters.

    Returns:
        A Matplotlib figure.
    """
    table = np.asarray(weights).T
    figure = new_figure(0.75 + 0.23 * len(facts), width=4.2 + 0.55 * table.shape[1])
    axes = figure.add_subplot(frame_on=False)
    axes.imshow(table, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, hop), weight in np.ndenumerate(table):
        axes.text(hop, row, f"{weight:.2f}", ha="center", va="center", size=8, color="w" if weight > 0.6 else "k")
    axes.set_xticks(range(table.shape[1]), [f"hop {hop + 1}" for hop in range(table.shape[1])], size=8)
    axes.set_yticks(range(len(facts)), [fact[:60] for fact in facts], size=8, parse_math=False)
    axes.tick_params(length=0)
    figure.suptitle(title[:80], size=9, parse_math=False)
    return figure


def machine_trace(model: ntm.NTM, x: ArrayLike) -> Figure:
    """Runs a neural Turing machine on one sequence, and plots its input, output, heads and memory over time.

    Only the memory slots that some head visits are shown.

    Args:
        model: The machine, from `memory.ntm`.
        x: One `(time, inputs)` sequence.

    Returns:
        A Matplotlib figure with panels for the input, the output probabilities, each head's weighting, and the norm of
        each slot.
    """
    states, logits = jax.device_get(ntm.trace(model, np.asarray(x)))
    panels = {"input": np.asarray(x), "output": np.asarray(jax.nn.sigmoid(logits))}
    if states.weights.size:
        peaks = states.weights.max((0, 1))
        slots = np.flatnonzero(peaks >= min(0.05, peaks.max()))
        names = [
            f"{kind} head {i + 1}" for kind, n in (("read", model.reads), ("write", model.writes)) for i in range(n)
        ]
        panels |= {name: states.weights[:, head, slots] for head, name in enumerate(names)}
        panels["norm of each slot"] = np.linalg.norm(states.memory[..., slots], axis=1)
    figure = new_figure(1.05 * len(panels) + 0.4)
    for axes, (name, panel) in zip(figure.subplots(len(panels), sharex=True), panels.items(), strict=True):
        axes.imshow(panel.T, cmap="gray", aspect="auto", interpolation="nearest")
        axes.set_ylabel(name, fontsize=8)
        axes.set_yticks([])
    axes.set_xlabel("step", fontsize=9)
    return figure
