"""The page that the kept timings generate."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from experiments.benchmarks import NAMES

RESULTS = Path(__file__).parents[1] / "results" / "benchmarks"
PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"
HEADER = "| Work | gated_jax | Fastest peer | Ratio |\n| --- | --- | --- | --- |"

_INTRODUCTION = """\
# Benchmarks

`pip install ".[peers]"`, then `python -m experiments.benchmarks`. With `--keep` it rewrites this page.

Each case first checks that both sides compute the same thing. The sides then take five turns each in one process, and
the table has their medians. Our time is that of the public call, `fit` with its logging included, after it has
compiled. A ratio under 1 is a loss. Times vary by 20-30% from run to run, and ratios by less.

On a CPU the larger cases are bound by matrix products, which both sides must do, so their ratios stay low. Those take
91 MFLOP in the first autoencoder step, 4,600 in the largest, 392 in the 784 x 500 update, and 157 in its Gibbs sweep or
AIS temperature. The large mRNN's step takes 5,500, and its Gauss-Newton product 7,200. A memory network's stories are
`prepare`d before the timing, and a population's members share their batches.
"""


def line(row: dict[str, Any]) -> str:
    """One row of the table."""
    ours, theirs, ratio = _duration(row["ours"]), _duration(row["theirs"]), row["theirs"] / row["ours"]
    return f"| {row['work']} | {ours} | {row['peer']}: {theirs} | **{ratio:.1f}x** |"


def page() -> str:
    """The text of docs/benchmarks.md."""
    tables: dict[str, list[str]] = defaultdict(list)
    for path in [path for name in NAMES for path in sorted(RESULTS.glob(f"{name}-*.json"))]:
        record = json.loads(path.read_text("utf-8"))
        tables["{hardware}, JAX {jax}".format(**record["environment"])] += map(line, record["timings"])
    sections = ["\n".join([f"## {machine}\n", HEADER, *lines, ""]) for machine, lines in tables.items()]
    return "\n".join([_INTRODUCTION, *sections])


def _duration(seconds: float) -> str:
    scale, unit = next(
        (scale, unit) for scale, unit in ((1, "s"), (1e-3, "ms"), (1e-6, "us"), (0, "ns")) if seconds >= scale
    )
    return f"{seconds / (scale or 1e-9):.3g} {unit}"
