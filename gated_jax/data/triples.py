"""A knowledge graph's files: a head, a relation and a tail on each line. Names are text, even 007 and NA."""

import csv
import io
import itertools
import os
import tarfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gated_jax._memory import check_fits
from gated_jax._types import Self
from gated_jax.data.cells import spelled
from gated_jax.data.files import archive_members, opened
from gated_jax.data.formats import UNNAMED, contents
from gated_jax.data.tables import Table
from gated_jax.errors import InputError

_PARTS = {
    "train": "train",
    "training": "train",
    "valid": "valid",
    "validation": "valid",
    "dev": "valid",
    "test": "test",
}
_HEADINGS = (
    {"head", "h", "subject", "s", "source", "src", "from"},
    {"relation", "r", "rel", "predicate", "p", "property", "type", "edge", "label"},
    {"tail", "t", "object", "o", "target", "dst", "to"},
)
_COPIES = 10  # the memory that reading takes, in multiples of the text's size


class Graph(NamedTuple):
    """A knowledge graph, with its names numbered. Build one with `Graph.of`.

    Attributes:
        triples: `(count, 3)`: each head's index in `entities`, its relation's in `relations`, and its tail's.
        entities: The entities' names, sorted.
        relations: The relations' names, sorted.
    """

    triples: np.ndarray
    entities: np.ndarray
    relations: np.ndarray

    @classmethod
    def of(cls, names: np.ndarray) -> Self:
        """From `(count, 3)` names, which it numbers in sorted order."""
        (ends, entities), (middle, relations) = (
            pd.factorize(each.ravel(), sort=True) for each in (names[:, ::2], names[:, 1])
        )
        return cls(np.c_[ends[::2], middle, ends[1::2]].astype(np.int32), entities, relations)

    def numbered(self, entities: Any, relations: Any) -> np.ndarray:
        """The triples in another graph's numbers, with -1 for a name that it lacks."""
        ends, middle = pd.Index(entities).get_indexer(self.entities), pd.Index(relations).get_indexer(self.relations)
        head, relation, tail = self.triples.T
        return np.c_[ends[head], middle[relation], ends[tail]].astype(np.int32)


def read_triples(path: str | os.PathLike[str]) -> dict[str, np.ndarray]:
    """The `(count, 3)` names in a graph's file, or in each of a split's.

    Args:
        path: A table of three columns: TSV, CSV, Excel, Parquet or an array. A header such as `source,target,type` says
            which is which, and `#` comments at the top are skipped. Or a folder, tar or zip archive with files named
            `train`, `valid` and `test`.

    Returns:
        The head, relation and tail of each line, under the name of its part, or for one file under `""`.
    """
    with opened(path := Path(path), "triples"), archive_members(path, copies=_COPIES) as members:
        names = [file.name for file in path.iterdir() if file.is_file()] if path.is_dir() else list(members)
        found: dict[str, str] = {}
        for name in sorted(names):
            part = _PARTS.get(Path(name).name.split(".")[0].lower())
            if part and found.setdefault(part, name) != name:
                raise InputError(f"{path} has both {found[part]} and {name}: keep one")
        if found:
            return {
                part: _checked(
                    _parsed(io.BytesIO(members[name]())) if members else _cells(path / name), f"{path}: {name}"
                )
                for part, name in found.items()
            }
        if path.is_dir() or (path.is_file() and tarfile.is_tarfile(path)):
            raise InputError(f"{path} has no file named train, valid or test, such as train.txt")
        return {"": _checked(_cells(path), str(path))}


def read_training_triples(path: str | os.PathLike[str]) -> dict[str, np.ndarray]:
    """As `read_triples`, of a graph to learn from: one file is the part `train`, and is refused if out of order.

    A first line of training whose names never come again is a header, and leaves every part. `read_triples` cannot
    assume that, since in a file of test triples such a line is common.
    """
    parts = {part or "train": names for part, names in read_triples(path).items()}
    if (train := parts.get("train")) is None:
        raise InputError(f"{path} has no file named train, such as train.txt")
    if len(train) > 20 and not any((train[1:] == name).any() for name in train[0]):
        warnings.warn(f"{path}: its first line, {', '.join(train[0])}, is taken for a header", stacklevel=2)
        parts = {part: names[(names != train[0]).any(1)] for part, names in parts.items()}
    first, second, third = map(set, parts["train"][:10_000].T)
    if 2 * len(first & second) > len(second) > 2 * len(third) and not third & (first | second):
        raise InputError(f"{path} seems to have its relations last: if so, start it with the line head,tail,relation")
    return parts


def as_names(frame: pd.DataFrame) -> np.ndarray:
    """A frame's cells as text, under its header if that says which column is which."""
    columns = [pd.factorize(column) for _, column in frame.items()]
    cells = np.stack([np.array([*map(spelled, distinct), ""], object)[places] for places, distinct in columns], 1)
    return np.r_[[list(frame.columns)], cells] if _order(list(frame.columns)) else cells


def _cells(path: Path) -> np.ndarray:
    with contents(path) as found:
        if not isinstance(table := found.get(UNNAMED), Table):
            if len(found) != 1 or (array := next(iter(found.values()))()).ndim != 2:
                raise InputError(f"{path} must hold one array, with a triple in each row")
            return as_names(pd.DataFrame(array))
        if table.format != "text":
            return as_names(table.frame())
        check_fits(f"reading {path}", _COPIES * table.file.seek(0, io.SEEK_END))
        return _parsed(table.file)


def _parsed(file: Any) -> np.ndarray:
    """Between tabs a quote is part of a name, unless it encloses the name."""
    file.seek(0)
    lines = [line.decode("utf-8-sig", "replace") for line in (file.read(2**16) + file.readline(2**16)).splitlines()]
    separator, title_lines = _layout(lines)
    quoting = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
    file.seek(0)
    frame = pd.read_csv(
        file,
        sep=separator,
        header=None,
        skiprows=title_lines,
        dtype=str,
        na_filter=False,
        quoting=quoting,
        skipinitialspace=True,
        encoding="utf-8-sig",
    )
    places, distinct = pd.factorize(frame.to_numpy(object).ravel())
    names = pd.Series(distinct, dtype=object).str.strip()
    names = names.mask(names.str.fullmatch('".*"') & (separator == "\t"), names.str[1:-1].str.replace('""', '"'))
    return names.to_numpy(object)[places].reshape(frame.shape)


def _layout(lines: list[str]) -> tuple[str, int]:
    """The separator, and how many first lines are blank or comments.

    A name or a header may start with `#` too, so a comment is a line that does so and is not as wide as the rows.
    """
    filled = [line for line in lines if line.strip()]
    rows = [line for line in filled if line[0] != "#"] or [line for line in filled if not line.startswith("# ")]
    if not rows:
        return "\t", 0
    mark = next((mark for mark in "\t,;|" if all(row.count(mark) >= 2 for row in rows[:5])), None)

    def width(line: str) -> int:
        if mark == "\t":
            return sum(map(bool, line.split(mark)))
        (cells,) = csv.reader([" ".join(line.split())], delimiter=mark or " ", skipinitialspace=True)
        return sum(map(bool, cells))

    def is_skipped(line: str) -> bool:
        return not line.strip() or (line[0] == "#" and width(line) != width(rows[0]))

    return mark or r"\s+", len([*itertools.takewhile(is_skipped, lines)])


def _order(cells: Any) -> list[int] | None:
    """The places of the head, the relation and the tail in a header."""
    stems = [str(cell).lower().lstrip("# ").removesuffix("_id").removesuffix("_name") for cell in cells]
    places = [next((place for place, stem in enumerate(stems) if stem in each), -1) for each in _HEADINGS]
    return places if min(places) >= 0 else None


def _checked(cells: np.ndarray, source: str) -> np.ndarray:
    cells = cells[(filled := cells != "").any(1)][:, filled.any(0)]
    if order := len(cells) and _order(cells[0]):
        cells = cells[1:, order]
    if not len(cells) or cells.shape[1] != 3:
        found = f"has {cells.shape[1]} columns" if len(cells) else "is empty"
        raise InputError(
            f"{source} {found}: give a head, a relation and a tail on each line, or a header with those names"
        )
    for row in np.flatnonzero((cells == "").any(1))[:1]:
        raise InputError(f"{source}: triple {row + 1} lacks a name: {', '.join(cells[row])}")
    return cells
