"""Which of a table's columns a model sees, and how they are found again in another table."""

import collections
import dataclasses
import math
import warnings
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from gated_jax._types import Self
from gated_jax.data.cells import ROW_LABELS, has_names, named, words
from gated_jax.data.columns import Column, exclusion_reason, looks_serial
from gated_jax.errors import InputError

LABEL_NAMES = "label", "labels", "class", "target"
_SHORT_TYPES = "uint8", "int16", "float32"
_MOST_LISTED, _FEWEST_PIXELS, _MOST_LEVELS = 6, 64, 1000


@dataclasses.dataclass(frozen=True)
class Schema:
    """How a training table was read.

    Attributes:
        features: The columns of the matrix `x`.
        label: The column of classes, which is no feature.
        left_out: The other columns' names, each with the reason.
        names: Those of all columns, in order. Without a header they are their numbers.
        has_names: Whether there was a header.
        images: Whether the rows are flattened square pictures.
    """

    features: tuple[Column, ...]
    label: Column | None = None
    left_out: tuple[tuple[str, str], ...] = ()
    names: tuple[str, ...] = ()
    has_names: bool = False
    images: bool = False

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        source: str,
        *,
        label: str | None = None,
        ignore: Collection[str] = (),
        keep: Collection[str] = (),
        categorical: Collection[str] = (),
    ) -> Self:
        """Finds each column's kind and use. The options are the command's, and hold names, or numbers from 1."""
        ignore, keep, categorical = (_chosen(frame, each, source) for each in (ignore, keep, categorical))
        kept = {*keep, *categorical}
        usual = [name for name in frame if name.lower() in LABEL_NAMES and name not in {*ignore, *kept}]
        if label is None and len(usual) > 1:
            raise InputError(
                f"{source} has the columns {listed(usual)}: choose one with --label, and --ignore or --keep the rest"
            )
        label = _chosen(frame, [label], source)[0] if label is not None else usual[0] if usual else None
        reasons = {
            name: "ignored" if name in ignore else "" if name in kept else reason
            for name, reason in left_out(frame).items()
            if name != label
        }
        features = [
            Column.of(frame[name], source, categorical=name in categorical)
            for name, reason in reasons.items()
            if not reason
        ]
        if not features:
            raise InputError(f"{source} has no column to learn from, only {listed(frame)}: choose some with --keep")
        for each in (each for each in features if len(each.levels) > _MOST_LEVELS):
            raise InputError(
                f"{source}: column {each.name} has {len(each.levels):,} categories, of {_MOST_LEVELS:,} at most"
            )
        if images := _are_pixels(frame, features):  # of which one may seem binary because it is seldom inked
            features = [dataclasses.replace(each, kind="real") for each in features]
        classes = None if label is None else Column.of(frame[label], source, categorical=label in categorical)
        unused = tuple((name, reason) for name, reason in reasons.items() if reason)
        return cls(tuple(features), classes, unused, tuple(frame), has_names(frame), images)

    def matched(self, frame: pd.DataFrame, source: str) -> pd.DataFrame:
        """Another table's columns, under training's names. They match by name, or by place if either has no header."""
        wanted, label = [each.name for each in self.features], self.label and self.label.name
        if self.has_names and has_names(frame):
            folded = {name.lower(): name for name in frame if name not in self.names}
            found = {name: name if name in frame else folded.get(name.lower()) for name in self.names}
            if lacking := [name for name in wanted if not found[name]]:
                raise InputError(f"{source} lacks the training columns {listed(lacking)}: it has {listed(frame)}")
            return pd.DataFrame({name: frame[theirs] for name, theirs in found.items() if theirs}, copy=False)
        # In a few rows of words, the first may have passed for a header.
        if has_names(frame) and {*frame} & {level for each in self.features for level in each.levels}:
            raise InputError(
                f"the first row of {source} could be a header or data: start with a line of names, such as c1, c2, ..."
            )
        used = [name for name in self.names if name == label or name in {*wanted}]
        # Without the label, a table may be as wide as one without an identifier. The first is the usual one.
        for names in (self.names, [name for name in self.names if name != label], used, wanted):
            if len(names) == frame.shape[1]:
                return frame.set_axis(names, axis=1)
        raise InputError(
            f"{source} has {frame.shape[1]} columns, and training had {len(wanted)} features in {len(self.names)}"
        )

    def matrix(self, frame: pd.DataFrame, source: str, *, narrow: bool = False) -> np.ndarray:
        """The features of a `matched` frame, with NaN where they are missing: if `narrow`, in float32 where exact."""
        short = (each.levels or frame[each.name].dtype.name in _SHORT_TYPES for each in self.features)
        x = np.empty((len(frame), len(self.features)), np.float32 if narrow and all(short) else float)
        for place, column in enumerate(self.features):
            x[:, place] = column.encode(frame[column.name], source)
        return x

    def labels(self, frame: pd.DataFrame, source: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's class in a `matched` frame, as a number or a word, and whether it has one."""
        assert self.label
        cells = frame[self.label.name]
        if self.label.levels:
            places, text = words(cells)
            return self.label.respelled(text).fillna("").to_numpy(str)[places], text.notna().to_numpy()[places]
        values = self.label.encode(cells, source)
        known = np.nan_to_num(values)
        return known if (known % 1).any() else known.astype(int), ~np.isnan(values)

    def bounded(self, x: np.ndarray) -> np.ndarray:
        """Generated rows, with whole numbers kept to their range in training: counts and ratings have hard ends."""
        low, high = np.array([each.ends if each.whole else (-np.inf, np.inf) for each in self.features]).T
        return x.clip(low, high)

    def frame(self, x: np.ndarray, *, rounded: bool = False) -> pd.DataFrame:
        """A matrix in the table's own names, categories and units. Samples are `rounded`, and so `bounded`."""
        x = self.bounded(x) if rounded else x
        columns = [each.decode(values, rounded=rounded) for each, values in zip(self.features, x.T, strict=True)]
        return named(columns, [each.name for each in self.features])

    def summary(
        self, data: dict[str, np.ndarray], usable: np.ndarray, source: str, rows: np.ndarray | None = None
    ) -> str:
        """How a table was read, in a line, and in another what was left out. `rows` are their places in the file."""
        counts = collections.Counter(each.kind for each in self.features)
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
        parts = [f"{usable.sum():,} rows", f"{len(self.features):,} feature{'s' * (len(self.features) > 1)} ({kinds})"]
        if self.label:
            classes = f"{len(np.unique(data['label'][usable])):,} classes" if "label" in data else "the label"
            parts.append(f"{classes} in column {self.label.name}")
        if count := (gaps := np.isnan(data["x"]) & usable[:, None]).sum():
            row, place = divmod(int(gaps.argmax()), gaps.shape[1])
            first = f"row {(row if rows is None else rows[row]) + 1}, column {self.features[place].name}"
            parts.append(f"{count:,} missing (the first at {first})")
        unused = [f"rows with no class or no values ({(~usable).sum():,})"] * (not usable.all())
        if self.left_out:
            unused.append(listed(f"column {name} ({why})" for name, why in self.left_out))
        read = f"read {source}{'' if self.has_names else ', which has no header'}: {', '.join(parts)}"
        remedy = "; --keep takes a column back" * any(why != "ignored" for _, why in self.left_out)
        return read + (f"\nleft out {' and '.join(unused)}{remedy}" if unused else "")

    @property
    def has_words(self) -> bool:
        """Whether a matrix holds codes in place of some column's own values."""
        return any(each.levels for each in self.features)


def left_out(frame: pd.DataFrame) -> dict[str, str]:
    """For each column, why it is no feature, or nothing if it is one. A table's only column always is."""
    if frame.shape[1] == 1:
        return dict.fromkeys(frame, "")
    reasons = {
        name: exclusion_reason(cells, has_name=has_names(frame), first=not place) or ""
        for place, (name, cells) in enumerate(frame.items())
    }
    serial = [] if has_names(frame) else [name for name, cells in frame.items() if looks_serial(cells)]
    return reasons | ({serial[0]: "identifier"} if len(serial) == 1 else {})


def plain_columns(frame: pd.DataFrame) -> tuple[list[str], dict[str, str]]:
    """For a model that goes by position, the names of the features, and the others with their reasons."""
    reasons = left_out(frame) | {name: "label" for name in frame if name.lower() in LABEL_NAMES}
    unused = {name: reason for name, reason in reasons.items() if reason not in ("", "empty")}
    return [name for name in frame if name not in unused], unused


def plain_matrix(frame: pd.DataFrame, source: str, *, missing: bool = False) -> np.ndarray:
    """A table's features for a model that takes numbers only. Yes and no, or true and false, are 1 and 0."""
    names, unused = plain_columns(frame)
    columns = [Column.of(frame[name], source) for name in names]
    for column in columns:
        if column.levels and not column.is_answer:
            raise InputError(
                f"{source}: column {column.name} holds words, such as {column.levels[0][:40]!r}, not numbers"
            )
    x = Schema(tuple(columns)).matrix(frame, source)
    if not missing and (gaps := np.isnan(x)).any():
        if (partial := gaps & ~gaps.all(1, keepdims=True)).any():
            row, place = divmod(int(partial.argmax()), len(names))
            raise InputError(
                f"{source}, row {row + 1}: column {names[place]} is missing: fill it in, or delete the row"
            )
        x = x[~gaps.all(1)]
    if told := listed(
        f"{name} ({reason})" for name, reason in unused.items() if not ROW_LABELS.fullmatch(name.lower())
    ):
        warnings.warn(f"{source}: left out {told}; to keep every column, save the data as .npy", stacklevel=1)
    return x


def listed(names: Iterable[str]) -> str:
    """The first few."""
    names = [" ".join(name.split())[:60] for name in names]
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _chosen(frame: pd.DataFrame, given: Collection[str], source: str) -> list[str]:
    """The columns that an option means, by name in any case or by number. Commas may join them."""
    places = {str(place): name for place, name in enumerate(frame, 1)}
    known = places | {name.lower(): name for name in frame} | {name: name for name in frame}
    asked = [
        part.strip()
        for each in given
        for part in ([each] if each.lower() in known or each in known else each.split(","))
    ]
    if unknown := [each for each in asked if each not in known and each.lower() not in known]:
        has = (
            f"it has {listed(frame)}" if has_names(frame) else f"with no header, give a number from 1 to {len(places)}"
        )
        raise InputError(f"{source} has no column {unknown[0]!r}: {has}")
    return [known.get(each) or known[each.lower()] for each in asked]


def _are_pixels(frame: pd.DataFrame, features: Sequence[Column]) -> bool:
    """Whether there is a square number of columns, which are bytes or fractions and have no names of their own."""
    if len(features) < _FEWEST_PIXELS or math.isqrt(len(features)) ** 2 != len(features):
        return False
    stems, columns = {each.name.strip("0123456789_x") for each in features}, (frame[each.name] for each in features)
    return len(stems) == 1 and all(
        each.dtype.kind in "iuf" and -1 <= each.min() <= each.max() <= 255 for each in columns
    )
