"""The record of a run: one JSON object for each chunk of steps."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gated_jax._atomic import write_text
from gated_jax.training.folder import HISTORY

Record = dict[str, Any]


def to_record(step: int, metrics: Mapping[str, Any]) -> Record:
    """Plain numbers, or lists with one for each member. JSON has no NaN, so what is not finite becomes `None`."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return {"step": step} | {name: plain(np.asarray(value).tolist()) for name, value in metrics.items()}


def read_history(directory: Path, *, until: int) -> list[Record]:
    """The records up to a step. Later ones, and a line cut short, come from work that no checkpoint holds."""
    path = directory / HISTORY
    *whole_lines, _ = path.read_text("utf-8").split("\n") if path.exists() else [""]
    return [record for record in map(json.loads, whole_lines) if record["step"] <= until]


def rewind_history(directory: Path, *, until: int) -> list[Record]:
    """Drops the records after a step from the file, and returns the others."""
    records = read_history(directory, until=until)
    write_text(directory / HISTORY, "".join(map(_line, records)))
    return records


def append_history(directory: Path, record: Record) -> None:
    """Adds one record to the file."""
    with (directory / HISTORY).open("a", encoding="utf-8") as file:
        file.write(_line(record))


def _line(record: Record) -> str:
    return json.dumps(record) + "\n"
