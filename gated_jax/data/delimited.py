"""Delimited text as people save it. pandas reads it, once it is known where the data lies.

Left to itself, pandas takes the first row of any file for a header, and pads a row that was cut short.
"""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, cast

import numpy as np
import pandas as pd

from gated_jax import _memory
from gated_jax.data.cells import MISSING, ROW_LABELS, named
from gated_jax.errors import InputError

_Cells = list[str]

_HEAD_LINES, _HEAD_CHARACTERS, _CELLS_AT_ONCE = 1000, 2**19, 2**18
_BYTES_A_CELL = 12  # in the frame, and in the matrix that is made of it
_TOTALS = "total", "totals", "total:", "grand total", "sum"
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?]|#*[,;\t])")  # a spreadsheet's #N/A or #DIV/0! is a cell
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")


class _LineError(Exception):
    """A line's number, and what is wrong with the line."""


class _Row(NamedTuple):
    record: int  # as pandas counts them, from 0
    line: int
    cells: _Cells


def read_delimited(
    file: io.BufferedIOBase, source: str, *, separator: str | None = None, head: bool = False
) -> pd.DataFrame:
    """The table in UTF-8 text, less any titles and comments, or only its `head`. `source` names it in errors."""
    file.seek(0)
    text = io.TextIOWrapper(cast(BinaryIO, file), "utf-8-sig")
    try:
        lines = text.readlines(_HEAD_CHARACTERS)[:_HEAD_LINES]
        separator = separator or _separator(lines)
        rows = [_Row(*row[:2], [*map(str.strip, row.cells)]) for row in _rows(text, separator, len(lines))]
        header, body = _header_and_body([row for row in rows if any(row.cells)], source)
        names = _names(header, body, separator)
        kept, width = _data_records(_rows(text, separator, len(lines) if head else None), header, body[0], len(names))
        _memory.check_fits(f"reading {source}", _BYTES_A_CELL * int(kept.sum()) * width)
        columns = _columns(text, kept, width, body, separator)
    except _LineError as error:
        raise InputError(f"{source}, line {error.args[0]}: {error.args[1]}") from None
    finally:
        text.detach()
    return named(columns, names)


def _separator(lines: list[str]) -> str:
    """The mark that most lines have equally often, outside quotes, or else spaces."""
    bare = [re.sub('"[^"]*"', "0", line) for line in lines if line.strip() and not _COMMENT.match(line)]
    bare = [line.replace("\t", "") if ",\t" in line else line for line in bare]  # where tabs are only padding
    counts = {mark: collections.Counter(filter(None, (line.count(mark) for line in bare))) for mark in ";\t|,"}
    common = [mark for mark, each in counts.items() if each and 2 * each.total() >= len(bare)]
    return max(common, key=lambda mark: max(counts[mark].values()), default=" ")


def _rows(text: io.TextIOWrapper, separator: str, count: int | None) -> Iterator[_Row]:
    """From the start, without blank lines and comments."""
    text.seek(0)
    lines = (" ".join(line.split()) for line in text) if separator == " " else text
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    try:
        for record, cells in enumerate(itertools.islice(reader, count)):
            if cells and (len(cells) > 1 or cells[0].strip()) and not _COMMENT.match(separator.join(cells[:2])):
                yield _Row(record, line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise _LineError(line, "a quote is not closed: close or remove it") from error


def _header_and_body(rows: list[_Row], source: str) -> tuple[_Row | None, list[_Row]]:
    """The header, if there is one, and the rows of data. Of a title, names and units, the names are the header."""
    numeric, headings = _numeric(rows[len(rows) // 2 :]), list[_Row]()
    width = max((_width(row.cells) for row in rows[len(rows) // 2 :]), default=0)
    for index, row in enumerate(rows):
        has_names = any(_width(each.cells) == width for each in headings)
        if not _is_heading(row, rows[index + 1 :], numeric, has_names):
            break
        headings.append(row)
    if not (body := rows[len(headings) :]):
        raise InputError(f"{source} holds no rows of data")
    fitting = [row for row in headings if _width(row.cells) <= len(body[0].cells)]
    return max(fitting, key=lambda row: sum(map(bool, row.cells)), default=headings[-1] if headings else None), body


def _is_heading(row: _Row, below: list[_Row], numeric: set[int], has_names: bool) -> bool:
    words = {place: cell for place, cell in enumerate(row.cells) if cell not in MISSING and not _NUMBER.fullmatch(cell)}
    numbers = {place: cell for place, cell in enumerate(row.cells) if _NUMBER.fullmatch(cell)}
    if numbers:
        return not has_names and bool(below) and _is_numeric_header(row, numbers, words, below, numeric)
    if words.keys() & numeric:
        return True
    # Over columns of words, names are what does not come again.
    again = [
        any(each.cells[place].lower() == word.lower() for each in below if place < len(each.cells))
        or word.lower() in ("true", "false")
        for place, word in words.items()
    ]
    return not has_names and 2 * sum(again) < len(again)


def _is_numeric_header(
    row: _Row, numbers: dict[int, str], words: dict[int, str], below: list[_Row], numeric: set[int]
) -> bool:
    """Whether a row with numbers is a header, as are `id,11,25`, years, and pandas' `0,1,2`.

    Any other word among numbers leaves the row as data, so that a slip in it is reported rather than skipped.
    """
    corner, cells = row.cells[0].lower(), [*numbers.values()]
    if ROW_LABELS.fullmatch(corner) and (
        corner or [each.cells[0] for each in below[:3]] == ["0", "1", "2"][: max(len(below), 2)]
    ):
        return True
    if len(cells) < 2 or not all(map(str.isdecimal, cells)) or (steps := np.diff([*map(float, cells)])).min() <= 0:
        return False
    if len(cells) > 2 and words.keys() & numeric and words.keys() <= {0, len(row.cells) - 1}:
        return True
    under = [each.cells[place] for each in below[:100] for place in numbers if place < len(each.cells)]
    under = [*filter(_NUMBER.fullmatch, under)]
    if cells[0] not in ("0", "1") or (steps != 1).any():
        values = np.array([float(cell.replace(",", ".")) for cell in under])
        apart = not ((values >= float(cells[0]) / 2) & (values <= 2 * float(cells[-1]))).any()
        return len(cells) > 2 and len(below) >= 10 and not np.ptp(steps) and apart
    # Data would be written like the rows below, and would lie in their range.
    whole = [abs(float(cell)) for cell in under if cell.lstrip("+-").isdecimal()]
    unlike = len(cells) > 2 and max(whole, default=0) < len(cells) - 1
    if unlike and cells[0] == "0" and (len(whole) in (0, len(under)) or len(cells) > 9):
        return True
    if not unlike and (cells[0] == "1" or len(cells) < len(row.cells) - 1):
        return False
    raise _LineError(row.line, f"{cells[0]}, {cells[1]}, ... could be a header or data: start with a line of names")


def _names(header: _Row | None, body: list[_Row], separator: str) -> list[str]:
    """Those in a header, or none if it is a title."""
    if header is None:
        return []
    names, width = header.cells[: _width(header.cells)], max(_width(row.cells) for row in body)
    if width <= len(names) <= max(len(row.cells) for row in body):
        return names
    if len(names) == width - 1 and len(header.cells) >= width:
        return names if len(names) > 1 else []
    if len(names) == width - 1 and [row.cells[0] for row in body[:3]] == ["1", "2", "3"]:
        return ["", *names]  # R's write.table gives its row labels no cell in the header
    if len(names) == width - 1 or (separator != " " and len(names) > 1):
        raise _LineError(header.line, f"names {len(names)} of {width} columns: name each, or put # before a title")
    return []


def _data_records(rows: Iterator[_Row], header: _Row | None, first: _Row, width: int) -> tuple[np.ndarray, int]:
    """Which records are data, up to the last that is not empty, and the number of columns. No row may lack one."""
    kept, end, shortest, widest = bytearray(), 0, first, header or first
    totals = []
    for row in rows:
        filled = _width(row.cells)
        if row.record < first.record or (header and row.cells == header.cells):  # files that were joined repeat it
            continue
        if filled or len(row.cells) >= len(first.cells):  # an empty row keeps its place among the predictions
            kept += bytes(row.record - len(kept)) + b"\1"
        if row.cells[0].strip().lower() in _TOTALS:
            totals.append((len(kept), end))
        if filled:
            end, shortest = len(kept), row if len(row.cells) < len(shortest.cells) else shortest
            width, widest = (filled, row) if filled > width else (width, widest)
    if (found := len(shortest.cells)) < width:
        raise _LineError(
            shortest.line, f"has {found} of the {width} cells of line {widest.line}: make the rows equally long"
        )
    if len(totals) == 1 and totals[0][0] == end and totals[0][1]:  # a spreadsheet's last line
        end = totals[0][1]
    return np.frombuffer(kept[:end], bool), width


def _decimal_mark(body: list[_Row], separator: str) -> str:
    """Points and commas that may group thousands are refused."""
    points, commas = (
        [(row.line, cell) for row in body for cell in row.cells if mark in cell and _NUMBER.fullmatch(cell)]
        for mark in ".,"
    )
    doubtful = points if separator == ";" else commas
    grouped = doubtful and all(_THOUSANDS.fullmatch(cell) for _, cell in doubtful)
    if grouped and points and separator != ";":
        return "."  # so those cells stay text, in a column that can be ignored
    if grouped or (points and commas):
        line, cell = doubtful[0]
        raise _LineError(line, f"{cell[:40]!r} is ambiguous: use one decimal mark and no thousands separators")
    return "," if commas else "."


def _columns(text: io.TextIOWrapper, kept: np.ndarray, width: int, body: list[_Row], separator: str) -> list[pd.Series]:
    """Read a few rows at a time and stored narrowly, since a digit and its comma would take 8 bytes."""
    worded = {
        place
        for row in body
        for place, cell in enumerate(row.cells[:width])
        if not _NUMBER.fullmatch(cell) and cell not in MISSING
    } - _numeric(body)
    text.seek(0)
    chunks = pd.read_csv(
        text,
        sep=r"\s+" if separator == " " else separator,
        decimal=_decimal_mark(body, separator),
        header=None,
        names=range(width),
        usecols=range(width),
        skiprows=lambda record: record < len(kept) and not kept[record],
        nrows=int(kept.sum()),
        skipinitialspace=True,
        skip_blank_lines=False,
        na_values=MISSING,
        keep_default_na=False,
        dtype=dict.fromkeys(worded, "category"),
        chunksize=max(_CELLS_AT_ONCE // width, 500),
        low_memory=False,
    )
    pieces: list[list] = [[] for _ in range(width)]
    for chunk in chunks:
        for each, (_, column) in zip(pieces, chunk.items(), strict=True):
            each.append(_narrowed(column))
    return [_joined(pieces.pop(0)) for _ in range(width)]


def _narrowed(column: pd.Series) -> np.ndarray | pd.Categorical:
    if column.dtype.kind not in "iuf":
        return _as_words(column)
    values = column.to_numpy()
    with np.errstate(all="ignore"):
        narrow = (
            values.astype(dtype)
            for dtype in (np.uint8, np.int16, np.int32, np.float32)[3 * (values.dtype.kind == "f") :]
        )
        return next((each for each in narrow if np.array_equal(each, values, equal_nan=True)), values.copy())


def _as_words(values: pd.Series | np.ndarray | pd.Categorical) -> pd.Categorical:
    found = pd.Categorical(values)
    return pd.Categorical.from_codes(found.codes, found.categories.astype(str))


def _joined(pieces: list) -> pd.Series:
    if all(isinstance(piece, np.ndarray) for piece in pieces):
        return pd.Series(np.concatenate(pieces), copy=False)
    return pd.Series(pd.api.types.union_categoricals([*map(_as_words, pieces)]))


def _numeric(rows: list[_Row]) -> set[int]:
    """The columns in which at least half of what is there is numbers."""
    columns = itertools.zip_longest(*(row.cells for row in rows), fillvalue="")
    given = ([cell for cell in column if cell not in MISSING] for column in columns)
    return {
        place
        for place, cells in enumerate(given)
        if 2 * sum(1 for _ in filter(_NUMBER.fullmatch, cells)) >= max(len(cells), 1)
    }


def _width(cells: _Cells) -> int:
    """Without empty cells at the end."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1].strip()), 0)
