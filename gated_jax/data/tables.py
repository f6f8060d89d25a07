"""Numbers from delimited text as people save it. Where a file can be read in two ways, it is refused."""

import csv
import functools
import itertools
import math
import re
from typing import NamedTuple

import numpy as np

from gated_jax.errors import InputError

_Rows = list[tuple[int, str]]  # each line's number, and its cells joined by tabs
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(("", "na", "n/a", "#n/a", "<na>", "null", "none"), math.nan)
_INDEX_NAMES = ("", "id", "index", "unnamed: 0")
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?]|##+[,;\t])")  # a spreadsheet's #N/A or #DIV/0! is a cell
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}([.,]\d{3})+\s*")
_LETTER = re.compile(r"(?!(?<=[\d.])[eE])[^\W\d]")  # but not an exponent's


class _LineError(Exception):
    """A line's number, and what is wrong with the line."""


class _Layout(NamedTuple):
    """Where a table's data lies, and what stands over it."""

    rows: _Rows  # those below all headings
    heading: tuple[int, str]  # the line above them, or (0, "")
    width: int  # with any column of row labels
    labelled: bool
    names: list[list[str]]  # the words over each column of data


def parse_table(text: str, source: str, *, missing: bool = False) -> np.ndarray:
    """The numbers of a table, less its title, header and row labels. `source` names it in errors."""
    try:
        rows, separator = _split(text, missing)
        if (layout := _layout(rows)) is None:
            raise InputError(f"{source} holds no rows of numbers")
        rows = _body(layout, separator, missing)
        _check_marks(rows, separator)
        return _values(rows, 1 + layout.labelled, missing)
    except _LineError as error:
        raise InputError(f"{source}, line {error.args[0]}: {error.args[1]}") from None


def header(text: str) -> list[list[str]]:
    """The words over each column of data, such as its name and unit, in lower case. The first lines are enough."""
    try:
        layout = _layout(_split(text, missing=False)[0])
    except _LineError:
        return []
    return layout.names if layout else []


def _split(text: str, missing: bool) -> tuple[_Rows, str]:
    lines = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
    kept = [(line, row) for line, row in lines if row.strip(" ") and not _COMMENT.match(row)]
    # Titles and quoted labels may hold any punctuation, so they have no say in the separator.
    sample = "\n".join(re.sub('"[^"]*"', "0", row) for _, row in kept[len(kept) // 2 :][:20])
    marks = ";\t|," if re.search(r"[^,\s] *\t+ *\S", sample) else ";|,\t"  # a tab may be only padding
    separator = next((mark for mark in marks if mark in sample), " ")
    rows = []
    for line, row in kept:
        row = row if separator == "\t" else row.replace("\t", " ")
        if '"' in row:
            try:
                row = "\t".join(next(csv.reader([row], delimiter=separator, skipinitialspace=True)))
            except csv.Error as error:
                raise _LineError(line, "a quote is not closed: close or remove it") from error
        else:
            row = "\t".join(row.split()) if separator == " " else row.replace(separator, "\t")
        if row.strip():
            rows.append((line, row))
        elif missing:
            raise _LineError(line, "every cell is empty: delete the line, or write NaN in each cell")
    return rows, separator


def _is_heading(row: str) -> bool:
    """One number makes a line data, so that a slip in the first row is reported rather than skipped."""
    return bool(_LETTER.search(row)) and all(_number(cell) == math.inf for cell in row.split("\t") if cell.strip())


def _layout(lines: _Rows) -> _Layout | None:
    """Tells headings and row labels from data, or gives `None` if there is no data."""
    start = next((i for i, (_, row) in enumerate(lines) if not _is_heading(row)), None)
    if start is None:
        return None
    rows, heading = lines[start:], lines[start - 1] if start else (0, "")
    filled, cells = _width(rows[0][1]), rows[0][1].count("\t") + 1
    if not filled <= _width(heading[1]) <= cells and _is_numbered_header(rows):
        heading, rows = rows[0], rows[1:]
    width, named = max(_width(row) for _, row in rows), _width(heading[1])
    if named > width and all(row.count("\t") + 1 >= named for _, row in rows):
        width = named
    has_index_name = named == width > 1 and heading[1].split("\t")[0].strip().lower() in _INDEX_NAMES
    # R's write.table gives its column of row labels no cell in the header.
    labelled = has_index_name or (named == width - 1 > 0 and _counts(rows))
    over = [row.rstrip().lower() for _, row in lines[:start] if filled - 1 <= _width(row) <= cells]  # others are titles
    columns = itertools.zip_longest(*(map(str.strip, row.split("\t")) for row in over))
    return _Layout(rows, heading, width, labelled, [[*filter(None, words)] for words in columns][has_index_name:])


def _body(layout: _Layout, separator: str, missing: bool) -> _Rows:
    """The cells that hold data, once the rows are known to fit the layout."""
    rows, heading, width, labelled, _ = layout
    named = _width(heading[1])
    for line, row in rows:
        if (found := row.count("\t") + 1) < width:
            widest, _ = max(rows, key=lambda each: _width(each[1]))
            raise _LineError(line, f"has {found} of the {width} cells of line {widest}: make the rows equally long")
    if missing and named != width and all(row.count("\t") >= width for _, row in rows):
        raise _LineError(rows[0][0], "every row ends in a separator: remove it, or write NaN for a missing value")
    if named and not labelled and (named == width - 1 or (separator == "," and 1 < named != width)):
        raise _LineError(heading[0], f"names {named} of {width} columns: name each, or put # before a title")
    rows = [(line, _cut(row, labelled, width)) for line, row in rows]
    if width > 1 + labelled and _counts(rows):
        raise _LineError(rows[0][0], f"column {1 + labelled} counts the rows: delete it or, if it is data, use .npy")
    return rows


def _is_numbered_header(rows: _Rows) -> bool:
    """Whether the first row is pandas' `0,1,2,3`, which only the rows below can tell from data."""
    names = [cell.strip() for cell in rows[0][1].rstrip().split("\t")]
    labelled = names[0].lower() in _INDEX_NAMES
    if labelled and _counts(rows[1:]):
        return True
    names = names[labelled:]
    first = int(names[:1] == ["1"])
    if len(rows) < 2 or names != [str(first + i) for i in range(len(names))]:
        return False
    below = [cell.strip() for _, row in rows[1:100] for cell in row.split("\t")[labelled:] if cell.strip()]
    whole = [abs(float(cell)) for cell in below if re.fullmatch(r"[-+]?\d+", cell)]
    # Data would be written like the rows below, and would lie in their range.
    unlike = len(names) > 2 and max(whole, default=0) < len(names) - 1
    if unlike and not first and (len(whole) in (0, len(below)) or len(names) > 9):
        return True
    if first and not unlike:
        return False
    raise _LineError(rows[0][0], f"{first}, {first + 1}, ... could be a header or data: start with a line of names")


def _check_marks(rows: _Rows, separator: str) -> None:
    """Refuses points and commas that may group thousands."""
    points, commas = ([(line, row) for line, row in rows if mark in row] for mark in ".,")
    mark, marked = (".", points) if separator == ";" else (",", commas)
    cells = (cell for _, row in marked for cell in row.split("\t") if mark in cell)
    if (points and commas) or (marked and all(map(_THOUSANDS.fullmatch, cells))):
        cell = next(cell for cell in marked[0][1].split("\t") if mark in cell)
        raise _LineError(marked[0][0], f"{cell[:40]!r} is ambiguous: use one decimal mark and no thousands separators")


def _values(rows: _Rows, first_column: int, missing: bool) -> np.ndarray:
    lines = [row.replace(",", ".") or "nan" for _, row in rows]  # loadtxt would skip an empty line
    load = functools.partial(np.loadtxt, lines, delimiter="\t", comments=None, ndmin=2)
    try:
        table = load()
    except ValueError:  # words, empty cells or a fault, which need the slower converter
        table = load(converters=functools.lru_cache(1024)(_number))
    if (faults := np.isinf(table) if missing else ~np.isfinite(table)).any():
        index, column = divmod(int(faults.argmax()), table.shape[1])
        line, cell, place = rows[index][0], rows[index][1].split("\t")[column][:40], f"column {first_column + column}"
        if np.isnan(table[index, column]):
            raise _LineError(line, f"{place} is missing ({cell!r}): fill it in, or delete the row")
        raise _LineError(line, f"{cell!r} in {place} is not a number: fix it, or put # before a line of text")
    return table


def _number(cell: str) -> float:
    """A cell's value: NaN if it is missing, and infinity if it is no number."""
    if (word := cell.strip().lower()) in _WORDS:
        return _WORDS[word]
    try:
        return math.inf if "_" in word else float(word.replace(",", "."))  # Python would read 1_2 as 12
    except ValueError:
        return math.inf


def _counts(rows: _Rows) -> bool:
    """Whether the first column runs 0, 1, 2, ... or 1, 2, 3, ..., for longer than binary data could."""
    return len(rows) > 2 and any(
        all(row.partition("\t")[0].strip() == str(i) for i, (_, row) in enumerate(rows, start)) for start in (0, 1)
    )


def _width(row: str) -> int:
    return row.rstrip().count("\t") + 1 if row else 0


def _cut(row: str, labelled: bool, width: int) -> str:
    row = row.rsplit("\t", row.count("\t") + 1 - width)[0]
    return row.partition("\t")[2] if labelled else row
