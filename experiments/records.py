"""The record of one run of an experiment, and the page that the kept records generate."""

import dataclasses
import datetime
import importlib
import json
import time
from pathlib import Path
from types import ModuleType
from typing import Any

from matplotlib.animation import Animation

from experiments import NAMES
from gated_jax.recipes.environment import environment

RESULTS = Path(__file__).parent / "results"
PAGE = Path(__file__).parent.parent / "docs" / "replications.md"

_INTRODUCTION = """\
# Replications

`python -m experiments NAME` runs one of these from a checkout and writes its record and pictures under
`runs/experiments`. The default size ends within 70 minutes on a CPU. `--quick` takes under a minute and only
shows that the script runs, `--full` is the size for a GPU, and `--help` lists the settings.
MNIST, bAbI, the Penn Treebank and the stereo pair are looked for under `$GATED_JAX_DATA`, and else downloaded. The
faces, motion capture, skeletons and pen digits must be put there; the error names each file. `--keep` stores the record
in `experiments/results`, from which this page is generated. Do not edit the page by hand. `pip install -c
constraints.txt .` gives the versions that the records were made with, on Python 3.11. A run's time is that of a machine
which may have had other work; speed is measured in [the benchmarks](benchmarks.md).
"""


def script(name: str) -> ModuleType:
    """An experiment's module."""
    return importlib.import_module(f"experiments.{name}")


def run_and_record(name: str, settings: Any, folder: Path) -> dict[str, Any]:
    """Runs an experiment, and writes `NAME.json` and `NAME-PICTURE.png` in `folder`."""
    start = time.perf_counter()
    outcome = script(name).run(settings)
    record: dict[str, Any] = {
        "figures": [dataclasses.asdict(row) for row in outcome.rows],
        "settings": dataclasses.asdict(settings),
        "pictures": [
            f"{name}-{picture}.{'gif' if isinstance(each, Animation) else 'png'}"
            for picture, each in outcome.pictures.items()
        ],
        "seconds": round(time.perf_counter() - start),
        "date": datetime.date.today().isoformat(),
        "environment": environment(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n", "utf-8")
    for file_name, figure in zip(record["pictures"], outcome.pictures.values(), strict=True):
        if isinstance(figure, Animation):
            figure.save(folder / file_name, "pillow", dpi=70)
        else:
            figure.savefig(folder / file_name, dpi=130)
    return record


def cells(record: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Each figure as text: its name, ours, and the published one."""
    return [
        (row["name"], f"{value:.4g}" if isinstance(value := row["measured"], float) else str(value), row["published"])
        for row in record["figures"]
    ]


def page() -> str:
    """The text of docs/replications.md."""
    return "\n".join([_INTRODUCTION, *(_section(name) for name in NAMES if (RESULTS / f"{name}.json").exists())])


def _section(name: str) -> str:
    record = json.loads((RESULTS / f"{name}.json").read_text("utf-8"))
    title, method = str(script(name).__doc__).strip().split("\n\n", 1)
    rows = [("Figure", "Measured", "Published"), ("---",) * 3, *cells(record)]
    width = 3 if any(row["published"] for row in record["figures"]) else 2
    settings = ", ".join(f"{key} {value}" for key, value in record["settings"].items())
    machine = record["environment"]
    parts = [
        f"## {title.removesuffix('.')}",
        method,
        "\n".join(f"| {' | '.join(row[:width])} |" for row in rows),
        f"`python -m experiments {name}` with {settings}. {record['seconds']} s on {machine['hardware']}, "
        f"release {machine['gated-jax']}, JAX {machine['jax']}.",
        *(f"![{Path(picture).stem}](../experiments/results/{picture})" for picture in record["pictures"]),
    ]
    return "\n\n".join(parts) + "\n"
