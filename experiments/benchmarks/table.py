"""The page that the kept timings generate."""

import json
from pathlib import Path
from typing import Any

from experiments.benchmarks import TITLES

RESULTS = Path(__file__).parents[1] / "results" / "benchmarks"
PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"
HEADER = "| Work | gated_jax | Peer | Ratio | Compiles in | Memory | Share |\n" + "| --- " * 7 + "|"

_INTRODUCTION = """\
# Benchmarks

`pip install ".[peers]"`, then `python -m experiments.benchmarks [NAME ...]`. With `--keep` it rewrites this page.

Each case first checks that both sides compute the same thing. The sides then take five turns each in one process, and
the table has their medians. Times and ratios vary by 20-30% from run to run and from host to host.

*Work* is the public call; for `fit`, a step of Adam (for PCD, of SGD) with logging on. A *peer* has the same
formulation, batching and precision: a library, or our own NumPy or PyTorch version. On a CPU that is eager, and where a
row says so also a whole step under `torch.compile`, optimizer included. On a GPU it is replayed as a CUDA graph. The
*ratio* is the fastest peer's time over ours, so under 1 is a loss. A small model's ratio is too high where its row has
no compiled peer.

*Share* is the rate of the work's matrix products, as a share of that of one large product on the same machine: over
70% leaves little to gain. *Compiles in* is what the first call takes beyond a later one. *Memory* is the peak of the
largest compiled program, data included, by the compiler's count.

On a CPU, *a mesh of 2* makes [each core a device](training.md#several-devices). A memory network's stories are
`prepare`d before the timing, and a population's members share their batches, on both sides.
"""

_NOTES = {
    "command": """\
One run each, in a new process with the compilation cache filled: it reads the file, trains, saves, evaluates and draws
the report. *Compiles in* is what the run before it took beyond that, with an empty cache, and *Memory* is the process's
peak. The peer's figure is a lower bound: the time to start Python and import it, plus that many of its timed steps.
These rows are from release 0.2.0, whose recipes did less. Their memory network's peer looks each word up, which takes
about twice as long as counting words.""",
    "scaling": """\
Here the peer is ourselves. Against a bare `scan` of the same step, with its batches chosen beforehand and the same
compiler option, `fit` logs every 100 steps and keeps a run's folder,
with a checkpoint at the end. Against a tenth of the size, times are for a unit of work, so 1x is linear growth.""",
}


def line(row: dict[str, Any]) -> str:
    """One row of the table."""
    ratio = row["theirs"] / row["ours"]
    peers = {row["peer"]: row["theirs"]} | row.get("slower_peers", {})
    cells = (
        row["work"],
        _duration(row["ours"]),
        "; ".join(f"{name}: {_duration(seconds)}" for name, seconds in peers.items()),
        f"**{ratio:.{1 if ratio > 3 else 2}f}x**",
        f"{row['compile']:.1f} s",
        _size(row["bytes"]) + f" (peer {_size(row['their_bytes'])})" * bool(row["their_bytes"]),
        f"{row['share']:.0%}" if row["share"] else "",
    )
    return f"| {' | '.join(cells)} |"


def page() -> str:
    """The text of docs/benchmarks.md."""
    sections = [_INTRODUCTION]
    for name, title in TITLES.items():
        sections.append(f"## {title}\n" + f"\n{_NOTES.get(name)}\n" * (name in _NOTES))
        for path in sorted(RESULTS.glob(f"{name}-*.json")):
            record = json.loads(path.read_text("utf-8"))
            machine = "{hardware}, JAX {jax}".format(**record["environment"])
            rate = f"a large product runs at {record['product_rate'] / 1e9:,.0f} GFLOP/s"
            sections.append(
                "\n".join([f"`{name}` on {machine}, where {rate}.\n", HEADER, *map(line, record["timings"]), ""])
            )
    return "\n".join(sections)


def _size(count: int) -> str:
    return f"{count / 1e6:,.{0 if count > 1e7 else 1 if count > 1e6 else 2}f} MB"


def _duration(seconds: float) -> str:
    scale, unit = next(
        (scale, unit) for scale, unit in ((1, "s"), (1e-3, "ms"), (1e-6, "us"), (0, "ns")) if seconds >= scale
    )
    return f"{seconds / (scale or 1e-9):.3g} {unit}"
