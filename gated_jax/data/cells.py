"""What the cells of a data frame's column hold: numbers, words, or nothing."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gated_jax.errors import InputError

MISSING = frozenset(("", "?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "NULL"))
ROW_LABELS = re.compile(r"|#|id|index|unnamed: \d+(\.\d+)?")

_NO_NUMBER = "none", "-", ".", "missing"  # which may be categories among words
_DECORATED = r"[-+(]?[$€£¥]? ?[-+]?\d[\d.,' \xa0]*[%$€£)]?"
_FEW_LEVELS = 10


def named(columns: Sequence[pd.Series], names: Sequence[object]) -> pd.DataFrame:
    """A frame with distinct names in text. With no `names` they count from 1, and `has_names` is false."""
    found: dict[str, pd.Series] = {}
    for place, column in enumerate(columns):
        name = stem = (
            str(names[place]).strip() if place < len(names) else "" if names else str(place + 1)
        ) or f"Unnamed: {place}"
        copies = 0
        while name in found:
            name = f"{stem}.{(copies := copies + 1)}"
        found[name] = column
    frame = pd.DataFrame(found, copy=False)
    frame.attrs["has_names"] = bool(names)
    return frame


def tidied(frame: pd.DataFrame) -> pd.DataFrame:
    """Anyone's frame, as `named` gives one. The labels 0, 1, 2, ... can choose columns, but are no names to match."""
    if frame.empty:
        raise InputError("the table holds no rows of data")
    tidy = named([column for _, column in frame.reset_index(drop=True).items()], [*frame.columns])
    tidy.attrs["has_names"] = has_names(frame) and [*frame.columns] != [*range(frame.shape[1])]
    return tidy


def has_names(frame: pd.DataFrame) -> bool:
    """Whether a frame's columns had a header."""
    return bool(frame.attrs.get("has_names", True))


def words(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each row's place among a column's distinct cells, and those as text. The last is NaN, for missing ones."""
    try:
        places, distinct = pd.factorize(column)
    except TypeError:  # lists, as Parquet may hold
        places, distinct = pd.factorize(column.astype(str))
    text = pd.Series([*map(spelled, distinct), ""], dtype=object)
    return places, text.mask(text.isin(MISSING))


def holds_numbers(column: pd.Series) -> bool:
    """Whether a column is meant as numbers, even if it has slips. Levels such as 1, 2 and 3+ are words."""
    if column.dtype.kind in "iuf":
        return True
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind in "iuf":
        return False
    places, text = words(column)
    given = (text.notna() & ~text.str.lower().isin(_NO_NUMBER)).to_numpy()
    alike = (pd.to_numeric(text, errors="coerce").notna() | text.str.fullmatch(_DECORATED, na=False)).to_numpy()
    count, others = alike[places].sum(), (given & ~alike)[places].sum()
    return bool(count >= max(others, 1) and not (given.sum() <= _FEW_LEVELS and others >= max(3, count / 20)))


def numbers(column: pd.Series, source: str) -> np.ndarray:
    """In float64, with NaN where a cell is missing. Any other cell that is no finite number is refused."""
    if column.dtype.kind in "biuf":
        values = column.to_numpy(float, na_value=np.nan)
        wrong = np.isinf(values)
    else:
        places, text = words(column)
        text = text.mask(text.str.lower().isin(_NO_NUMBER))
        valid = np.isfinite(pd.to_numeric(text, errors="coerce").to_numpy(float))
        values, wrong = text.where(valid).to_numpy(float)[places], (text.notna().to_numpy() & ~valid)[places]
    if wrong.any():
        cell = str(column.iloc[row := int(wrong.argmax())])[:40]
        raise InputError(
            f"{source}, row {row + 1}: {cell!r} in column {column.name} is not a number: "
            "write it with no units or thousands separators, or leave it empty"
        )
    return values


def spelled(cell: object) -> str:
    """A whole number is spelled alike whether or not gaps have made its column one of floats."""
    return str(int(cell)) if isinstance(cell, float | np.floating) and float(cell).is_integer() else str(cell).strip()
