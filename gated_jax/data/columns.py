"""The kind of a table's column, and the way from its cells to numbers and back."""

import dataclasses
import re
import unicodedata
import warnings
from typing import Literal

import numpy as np
import pandas as pd

from gated_jax._types import Self
from gated_jax.data.cells import ROW_LABELS, holds_numbers, numbers, words
from gated_jax.errors import InputError

Kind = Literal["real", "binary", "categorical"]

_MOST_CATEGORIES = 100
_ANSWERS = {"n": 0, "no": 0, "y": 1, "yes": 1}, {"f": 0, "false": 0, "t": 1, "true": 1}
_ENOUGH_ROWS, _ENOUGH_OF_A_LEVEL = 10, 5
_DATE = (
    r"(\d{4}[-/]\d\d?([-/]\d\d?)?|\d{4}\.\d\d?\.\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}"
    r"|[A-Za-z]{3,9}\.? \d\d?, \d{4})([T ].*)?|\d\d?:\d\d(:.*)?"
)


@dataclasses.dataclass(frozen=True)
class Column:
    """A column that a model sees. In a matrix, a number is itself and a word is its place among the `levels`.

    Attributes:
        levels: The words of a binary or categorical column.
        ends: The least and the greatest of a column of numbers. Two words are 0 and 1.
        whole: Whether a real column holds whole numbers only.
    """

    name: str
    kind: Kind = "real"
    levels: tuple[str, ...] = ()
    ends: tuple[float, float] = (0.0, 1.0)
    whole: bool = False

    @classmethod
    def of(cls, cells: pd.Series, source: str, *, categorical: bool = False) -> Self:
        """The column that these cells show. Numbers are quantities, unless they are `categorical`."""
        name = str(cells.name)
        if categorical or not holds_numbers(cells):
            places, text = words(cells)
            rarest_first = text.iloc[np.bincount(places % len(text), minlength=len(text)).argsort(kind="stable")]
            levels = sorted({_folded(word): word for word in rarest_first.dropna()}.values())
            for answers in _ANSWERS:
                if levels and {_folded(level).lower() for level in levels} <= answers.keys():
                    spelled = {answers[_folded(word).lower()]: word for word in (*answers, *levels)}
                    return cls(name, "binary", (spelled[0], spelled[1]))
            return cls(name, "binary" if len(levels) == 2 else "categorical", tuple(levels))
        values = _given(cells, source)
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
        counts = (values == low).sum(), (values == high).sum()
        # A quantity may show only two values by chance, if one of them is rare.
        if low < high and sum(counts) == len(values) and ((low, high) == (0, 1) or min(counts) >= _ENOUGH_OF_A_LEVEL):
            return cls(name, "binary", ends=(low, high), whole=not (low % 1 or high % 1))
        return cls(name, ends=(low, high), whole=not (values % 1).any())

    @property
    def is_answer(self) -> bool:
        """Whether the levels are no and yes, or false and true, in some spelling."""
        return any([answers.get(_folded(level).lower()) for level in self.levels] == [0, 1] for answers in _ANSWERS)

    def encode(self, cells: pd.Series, source: str) -> np.ndarray:
        """Numbers, with NaN for missing cells and for words that training never saw."""
        if not self.levels:
            return numbers(cells, source)
        places, text = words(cells)
        found = self._codes(text)
        if len(unknown := text[text.notna() & found.isna()]):
            fault = f"{source}: column {self.name} holds {unknown.iloc[0][:40]!r}, which training never saw"
            if found.isna().all() and len(unknown) > 1:
                raise InputError(f"{fault}, and nothing like its {self.levels[0][:40]!r}")
            warnings.warn(f"{fault}, so it counts as missing", stacklevel=1)
        return found.to_numpy(float)[places]

    def respelled(self, text: pd.Series) -> pd.Series:
        """Words as the levels spell them, or as they are if they are none of those."""
        return self._codes(text).map(dict(enumerate(self.levels))).astype(object).fillna(text)

    def decode(self, values: np.ndarray, *, rounded: bool = False) -> pd.Series:
        """A binary column takes its nearer value. With `rounded`, so does one of whole numbers."""
        if self.levels:
            return pd.Series(pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).round().astype(int), self.levels))
        if self.kind == "binary":
            values = np.select([values > np.mean(self.ends), values <= np.mean(self.ends)], self.ends[::-1], np.nan)
        if self.whole and (rounded or not (values % 1).any()) and (np.abs(values) < 2**53).all():
            return pd.Series(values.round().astype(int))
        return pd.Series(values)

    def _codes(self, text: pd.Series) -> pd.Series:
        if self.is_answer:
            return text.map(lambda word: _folded(word).lower(), na_action="ignore").map(
                _ANSWERS[0] | _ANSWERS[1] | {"0": 0, "1": 1}
            )
        return text.map(_folded, na_action="ignore").map(
            {_folded(level): code for code, level in enumerate(self.levels)}
        )


def exclusion_reason(cells: pd.Series, *, has_name: bool, first: bool) -> str | None:
    """Why a column is no feature, if it is none: it is an identifier, a counter, a date, text, or empty."""
    name = str(cells.name) if has_name else "?"
    parts = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]
    if cells.isna().all():
        return "empty"
    if ROW_LABELS.fullmatch(name.lower()) and (first or not name.startswith("Unnamed")):
        return "identifier"
    if cells.dtype.kind in "mM":
        return "date"
    if cells.dtype.kind not in "iuf":
        places, text = words(cells)
        rows, distinct = text.notna().to_numpy()[places].sum(), text.dropna()
        if not rows:
            return "empty"
        if distinct.str.fullmatch(_DATE).mean() > 0.8:
            return "date"
        if {parts[0], parts[-1]} & {"id", "uuid"} and len(distinct) > 2:
            return "identifier"
        many = len(distinct) > _MOST_CATEGORIES or (rows >= _ENOUGH_ROWS and len(distinct) > 0.8 * rows)
        return "text" if many and not holds_numbers(cells) else None
    values = cells.dropna().to_numpy(float)
    if not np.isfinite(values).all():
        return None
    if parts[-1] in ("date", "datetime", "timestamp") and values.min() > 10_000:
        return "date"
    whole = not (values % 1).any()
    if whole and {parts[0], parts[-1]} & {"id", "uuid"} and np.ptp(values) > 1:
        return "identifier"
    if _is_counter(values, whole, first):
        return "counter"
    serial = parts[-1] in ("no", "nr", "number", "code", "key", "idx") or name.lower().endswith("id")
    return "identifier" if whole and serial and _seldom_repeats(values) else None


def looks_serial(cells: pd.Series) -> bool:
    """Whether a column has long whole numbers that are neither round nor often repeated, as patients' numbers are."""
    if cells.dtype.kind not in "iuf" or not cells.min() >= 10_000:
        return False
    values = cells.dropna().to_numpy(float)
    return bool(
        np.isfinite(values).all()
        and not (values % 1).any()
        and np.mean(values % 10 == 0) < 0.5
        and _seldom_repeats(values)
    )


def _is_counter(values: np.ndarray, whole: bool, first: bool) -> bool:
    """Whether values rise evenly, or are the rows' numbers in any order."""
    if len(values) < _ENOUGH_ROWS:
        return first and len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
    if whole and np.ptp(values) == len(values) - 1:
        return len(np.unique(values)) == len(values)
    steps = np.diff(values)
    return bool((first or whole) and steps[0] > 0 and np.ptp(steps) < 1e-6 * steps[0])


def _seldom_repeats(values: np.ndarray) -> bool:
    return len(values) >= _ENOUGH_ROWS and len(np.unique(values)) > 0.9 * len(values)


def _folded(word: str) -> str:
    """What the spellings of one word share. In a short code, such as the genotype Aa, case has a meaning."""
    word = " ".join(unicodedata.normalize("NFKC", word).split()).removesuffix(".")
    return word.casefold() if len(word) > 2 else word


def _given(cells: pd.Series, source: str) -> np.ndarray:
    values = numbers(cells, source)
    return values[~np.isnan(values)]
