"""The page that the kept timings and races generate."""

import json
from collections.abc import Sequence
from typing import Any

from experiments import RACES, pages, records
from experiments.benchmarks import FAMILIES
from experiments.outcome import COMPILED, RACE

RESULTS, PAGE = records.RESULTS / "benchmarks", records.ROOT / "docs" / "benchmarks.md"

_PAGE = """\
# Benchmarks

A *ratio* is the peer's time over ours, from one run, so under 1 is a loss. Times and ratios vary by 20-30% from run to
run and from host to host. The peers come with `pip install ".[peers]"`.

## Time to a result

How long each side takes to reach the peer's best result, on two CPU cores. Our time includes compiling. Where there are
several seeds, their range is in brackets, and a dash is a result that we never reach. The peers are the best of three
libraries for least squares, `rbms` for the RBM, PyKEEN for ComplEx, and tuned PyTorch for the rest. No peer's compiling
is on its clock. The methods and curves are [below](#the-races).

{races}

## A step

`python -m experiments.benchmarks [NAME ...]` times these, and with `--keep` rewrites this page. Each case first checks
that both sides compute the same thing. They then take five turns each in one process, and the table has the medians.

*Work* is the public call; for `fit`, a step of Adam (for PCD, of SGD) with logging on. A *peer* has the same
formulation, batching and precision. It is a library, or our own NumPy or PyTorch version: eager, or on a GPU replayed
as a CUDA graph. Where Python's overhead could matter to a training step, the whole step is also under `torch.compile`,
optimizer included. The exception is the NTM on 41 time steps, whose unrolled graph is too slow to compile, so those
ratios are too high. The fastest peer stands first, and gives the ratio.

*Share* is the rate of the work's matrix products, as a share of that of one large product on the same machine: over
70% leaves little to gain. *Compiles in* is what the first call takes beyond a later one. *Memory* is the peak of the
largest compiled program, data included, by the compiler's count. *A mesh of 2* makes
[each core a device](training.md#several-devices). A memory network's stories are `prepare`d before the timing, and a
population's members share their batches, on both sides.

{steps}

## A first run of the command

100 steps on a file of 500 rows, from the start of a new process to its report. *First* has an empty compilation cache,
and *again* has the one that this leaves. Most of the time goes on imports and on compiling.

{command}

## Overheads and growth

Here the peer is ourselves. Against a bare `scan` of the same step, with its batches chosen beforehand, `fit` logs every
100 steps and keeps a run's folder, with a checkpoint at the end. Against a tenth of the size, times are for a unit of
work, so 1x is linear growth.

{scaling}

## The races

{methods}"""


def cells(row: dict[str, Any]) -> dict[str, str]:
    """A timing, by the table's columns."""
    if "importing" in row:
        first = {"First": _duration(row["first"]), "Times `import jax`": f"{row['first'] / row['importing']:.1f}"}
        later = {"Again": _duration(row["again"]), "First, on 5,000 rows": _duration(row["tenfold"])}
        return {"Work": row["work"], **first, **later, "Peak memory": _size(row["bytes"])}
    ratio, peers = row["theirs"] / row["ours"], {row["peer"]: row["theirs"]} | row["slower_peers"]
    return {
        "Work": row["work"],
        "gated_jax": _duration(row["ours"]),
        "Peer": "; ".join(f"{name}: {_duration(seconds)}" for name, seconds in peers.items()),
        "Ratio": f"**{ratio:.{1 if ratio > 3 else 2}f}x**",
        "Share": f"{row['share']:.0%}" if row["share"] else "",
        "Compiles in": f"{row['compile']:.1f} s",
        "Memory": _size(row["bytes"]),
    }


def page() -> str:
    """The text of docs/benchmarks.md."""
    rows = {row: found for name in RACES for row, found in records.kept(name)["tables"].get(RACE, {}).items()}
    columns = "Result", "Peer, s", "Ours, s", "Ratio", COMPILED
    shown = {row: {column: found[column] for column in columns if column in found} for row, found in rows.items()}
    return _PAGE.format(
        races=pages.tables({"tables": {"Model and data": shown}}),
        steps=_tables(FAMILIES),
        command=_tables(["command"]),
        scaling=_tables(["scaling"]),
        methods="\n".join(pages.section(name, "###", ".") for name in RACES),
    )


def _tables(names: Sequence[str]) -> str:
    """One for each machine."""
    machines: dict[str, list[dict[str, str]]] = {}
    for path in (path for name in names for path in sorted(RESULTS.glob(f"{name}-*.json"))):
        record = json.loads(path.read_text("utf-8"))
        machine = "On {hardware}, under release {gated-jax} and JAX {jax}:".format(**record["environment"])
        machines.setdefault(machine, []).extend(map(cells, record["timings"]))
    return "\n\n".join(
        f"{machine}\n\n{pages.table([*rows[0]], *([*row.values()] for row in rows))}"
        for machine, rows in machines.items()
    )


def _size(count: int) -> str:
    return f"{count / 1e6:,.{0 if count > 1e7 else 1 if count > 1e6 else 2}f} MB"


def _duration(seconds: float) -> str:
    scale, unit = next(
        (scale, unit) for scale, unit in ((1, "s"), (1e-3, "ms"), (1e-6, "us"), (0, "ns")) if seconds >= scale
    )
    return f"{seconds / (scale or 1e-9):.3g} {unit}"
