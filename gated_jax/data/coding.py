"""Between a user's columns and a model's layer."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gated_jax._types import Self
from gated_jax.data.columns import Column
from gated_jax.data.outliers import winsorised_scale
from gated_jax.data.scaling import Scaling, as_rows
from gated_jax.errors import InputError

Kind = Literal["real", "bounded", "binary", "probability", "categorical", "constant"]

_VALUES_AT_ONCE = 2**22  # scaling works in float64
_FEWEST_DRAWING_PIXELS, _FEWEST_PHOTO_PIXELS = 32, 256  # columns with which flat rows may be images
_KNEE, _FARTHEST = 3, 30  # in spreads: where a heavy tail turns logarithmic, and how far it goes on


@dataclasses.dataclass(frozen=True)
class Coding(Scaling):
    """An invertible encoding of data columns of mixed kinds as a model's visible layer.

    It is a `Scaling` whose columns each have a kind. Fit one with `for_density`, `for_features` or `bounded`, encode
    with `apply`, and decode with `invert`. The layer has the columns that lie from 0 to 1 first, then the one-hot
    codes, and then the real columns.

    | Kind | In the layer |
    | --- | --- |
    | real | standardised; if it is among the heavy `tails`, logarithmic beyond 3 spreads |
    | bounded | the training range as 0 to 1, and clipped to that |
    | binary | the two `levels` as 0 and 1; any other value is refused |
    | probability | as it is; a value outside 0 to 1 is refused |
    | categorical | one-hot, over its number of `states` |
    | constant | left out, and restored on the way back |

    Attributes:
        mean: What is subtracted from each column, in the shape of one example.
        spread: What each column is then divided by: its standard deviation if it is real, or its range.
        kinds: Each column's kind. If empty, as from `Coding.fit`, every column is real.
        levels: The low and the high value of binary data.
        states: Each column's number of categories, or 0. It is empty if no column is categorical.
        tails: The indices of the heavy-tailed real columns.
        typical: For each unit of the layer, the value that replaces a missing one. If empty, those stay NaN.
    """

    kinds: tuple[Kind, ...] = ()
    levels: tuple[float, float] = (0.0, 1.0)
    states: tuple[int, ...] = ()
    tails: tuple[int, ...] = ()
    typical: tuple[float, ...] = ()

    @classmethod
    def bounded(cls, data: np.ndarray) -> Self:
        """Fits a coding that maps each column's range in `(rows, ...)` data to 0 to 1, as a Bernoulli unit's mean."""
        low, high = np.array([data.min(0), data.max(0)], float)
        return cls(low, high - low, ("bounded",) * low.size)

    @classmethod
    def for_density(cls, data: np.ndarray, visible: str = "auto", columns: Sequence[Column] = ()) -> Self:
        """Fits a coding for a density model: binary columns become bits, constant ones are left out, the rest are real.

        Args:
            data: `(rows, ...)` training examples, with NaN for missing values.
            visible: `auto` finds the binary columns. `binary` or `gaussian` gives all columns that type of unit.
            columns: The descriptions of a table's columns, which know which of them are binary.
        """
        rows = without_gaps(data.reshape(len(data), -1))
        if (rows == rows[0]).all():
            raise InputError("every training row is the same, so there is no distribution to learn")
        found, data = two_levels(rows), rows.reshape(data.shape)
        bits = np.full(rows.shape[1], visible == "binary" or (visible == "auto" and found is not None))
        if visible == "auto" and not found and columns:
            lows, highs = np.array([each.ends for each in columns]).T
            bits = np.array([each.kind == "binary" for each in columns])
            return cls._real_except(data, bits, "binary", lows, highs - lows)
        if visible == "auto" and not found:
            # At the edge of a grey image, a pixel that is rarely 1 holds other values in other rows.
            least = 0.01 if _are_images(data) else 0
            bits = ((rows == 0) | (rows == 1)).all(0) & ((rows == 1).mean(0) > least) & (rows == 0).any(0)
        (low, high), kind = found or (0.0, 1.0), "probability" if visible == "binary" and not found else "binary"
        return dataclasses.replace(cls._real_except(data, bits, kind, low, high - low), levels=(low, high))  # type: ignore[arg-type]

    @classmethod
    def for_features(cls, data: np.ndarray, visible: str = "auto", *, images: bool = True) -> Self:
        """Fits a coding for feature learning: images and two-valued columns are bounded, and the rest are real.

        A Bernoulli mean suits ink, which is mostly absent or full. A measurement would drown in its noise.

        Args:
            data: `(rows, ...)` training examples.
            visible: `auto` chooses for each column. `binary` bounds them all, and `gaussian` makes them real.
            images: Whether the rows may be images. If false, they are known not to be.
        """
        rows = data.reshape(len(data), -1)
        low, high = np.array([rows.min(0), rows.max(0)], float)
        graded = ((rows != low) & (rows != high)).any(0)
        if (
            visible == "binary"
            or (visible == "auto" and ((images and _are_images(data)) or not graded.any()))
            or (low == high).all()
        ):
            return cls.bounded(data)
        return cls._real_except(data, ~graded & (low < high) & (visible == "auto"), "bounded", low, high - low)

    @classmethod
    def _real_except(cls, data: np.ndarray, chosen: np.ndarray, kind: Kind, low: ArrayLike, extent: ArrayLike) -> Self:
        """The chosen columns are of this kind and range. The others are real, or constant."""
        real = Scaling.fit(data.reshape(len(data), -1)[:, ~chosen])
        mean, spread = np.full(len(chosen), low), np.full(len(chosen), extent)
        mean[~chosen], spread[~chosen] = real.mean, real.spread
        kinds = np.where(chosen, kind, np.where(spread > 0, "real", "constant")).tolist()
        return cls(mean.reshape(data.shape[1:]), spread.reshape(data.shape[1:]), tuple(kinds))

    def with_categories(self, columns: Sequence[Column]) -> Self:
        """A copy with one-hot codes for those of a table's `columns` that have more than two levels."""
        states = np.array([len(each.levels) * (each.kind == "categorical") for each in columns])
        if not (chosen := states > 1).any():
            return self
        return dataclasses.replace(
            self,
            mean=np.where(chosen, 0, self.mean),
            spread=np.where(chosen, 1, self.spread),
            kinds=tuple(np.where(chosen, "categorical", self.kinds or "real").tolist()),
            states=tuple((states * chosen).tolist()),
        )

    def tamed(self, data: np.ndarray) -> Self:
        """A copy that scales each real column of `data` by its bulk, where outliers or heavy tails would flatten it."""
        mean, spread = self.mean.astype(float), self.spread.astype(float)
        real = [place for place in self.columns("real").tolist() if data.ndim == 2 and spread[place]]
        scales = {place: found for place in real if (found := winsorised_scale(data[:, place], float(spread[place])))}
        for place, scale in scales.items():
            mean[place], spread[place] = scale
        return dataclasses.replace(self, mean=mean, spread=spread, tails=tuple(scales)) if scales else self

    def filling(self, data: np.ndarray) -> Self:
        """A copy that replaces each missing value with its units' means over `data`."""
        means = np.ma.masked_invalid(self.apply(data, "x")).mean(0, float).filled(0)
        return dataclasses.replace(self, typical=tuple(means.tolist()))

    def columns(self, *kinds: Kind) -> np.ndarray:
        """The indices of the columns of these kinds or, by default, the column behind each unit of the layer."""
        if not kinds:
            # Codes of one length lie together, and so share a group of units.
            coded = np.argsort(self.states, kind="stable").repeat(np.sort(np.array(self.states, int)))
            return np.r_[self.columns("bounded", "binary", "probability"), coded, self.columns("real")]
        return np.flatnonzero(np.isin(self.kinds or ["real"] * self.mean.size, kinds))

    def log_jacobians(self, layer: np.ndarray) -> np.ndarray:
        """Computes the log-determinant of the encoding's Jacobian over the real columns. A NaN adds nothing.

        Args:
            layer: `(rows, units)`, from `apply`.

        Returns:
            `(rows,)` in nats. Add it to a log-density in the layer to get one in the data's own units.
        """
        real = self.columns("real")
        values = layer[:, layer.shape[1] - len(real) :]
        beyond = np.fmax(np.abs(values[:, np.isin(real, self.tails)]) - _KNEE, 0)
        return -(~np.isnan(values) @ np.log(self.spread.ravel()[real])) - beyond.sum(1)

    def apply(self, data: np.ndarray, name: str, column_names: Sequence[str] = ()) -> np.ndarray:
        """Encodes data as the visible layer.

        Args:
            data: `(rows, ...)` examples, flat or in the shape of the training examples.
            name: What error messages call the data.
            column_names: What they call its columns. By default, numbers from 1.

        Returns:
            `(rows, units)` in float32.
        """
        given = as_rows(data, self.mean.shape, name)
        blocks = np.array_split(given, min(given.size // _VALUES_AT_ONCE + 1, max(len(given), 1)))
        rows = np.concatenate([Scaling.apply(self, block, name) for block in blocks])
        rows[:, self.tails] = _map_tails(rows[:, self.tails], np.log1p)
        if self.kinds:
            self._check(given, rows, name, column_names)
            bounded = self.columns("bounded")
            rows[:, bounded] = np.clip(rows[:, bounded], 0, 1)
            rows = rows.take(self.columns(), 1)
        for _, units in self._codes():
            rows[:, units] = np.where(np.isnan(rows[:, units]), np.nan, rows[:, units] == np.arange(len(units)))
        if self.typical:
            np.copyto(rows, np.array(self.typical, np.float32), where=np.isnan(rows))
        return rows

    def invert(self, rows: ArrayLike) -> np.ndarray:
        """Decodes `(rows, units)` states or means to the data's own units and shape. A one-hot code gives its mode."""
        placed, bits, (low, high) = self.in_columns(rows), self.columns("binary"), self.levels
        for column, units in self._codes():
            placed[:, column] = np.reshape(np.asarray(rows), (len(placed), -1))[:, units].argmax(1)
        placed[:, self.tails] = _map_tails(placed[:, self.tails].clip(-_FARTHEST, _FARTHEST), np.expm1)
        values = super().invert(placed).reshape(placed.shape)
        bits = bits[(self.mean.ravel()[bits] == low) & (self.spread.ravel()[bits] == high - low)]
        values[:, bits] = (1 - placed[:, bits]) * low + placed[:, bits] * high  # exact at each
        return values.reshape(-1, *self.mean.shape)

    def in_columns(self, layer: ArrayLike) -> np.ndarray:
        """Puts each unit's value in its own column, and 0 in those that are left out."""
        layer = np.reshape(np.asarray(layer), (-1, len(columns := self.columns())))
        placed = np.zeros((len(layer), self.mean.size))
        placed[:, columns] = layer
        return placed

    def _codes(self) -> list[tuple[int, np.ndarray]]:
        """Each categorical column, and its units in the layer."""
        columns = self.columns()
        return [(column, np.flatnonzero(columns == column)) for column in np.flatnonzero(self.states).tolist()]

    def _check(self, given: np.ndarray, rows: np.ndarray, name: str, column_names: Sequence[str]) -> None:
        bits, chances, bounded = (self.columns(kind) for kind in ("binary", "probability", "bounded"))
        for columns, wrong, wanted in (
            (bits, lambda each: (each != 0) & (each != 1) & ~np.isnan(each), "only {:g} and {:g}"),
            (chances, lambda each: (each < 0) | (each > 1), "values from 0 to 1"),
        ):
            for row, index in np.argwhere(wrong(rows[:, columns]))[:1]:
                column = columns[index]
                takes = wanted.format(low := self.mean.flat[column], low + self.spread.flat[column])
                place = (
                    f"column {column_names[column] if column_names else column + 1} holds {float(given[row, column]):g}"
                )
                raise InputError(f"{place}, but its unit takes {takes}: recode it, or train with --visible gaussian")
        if len(bounded) and np.mean(np.abs(rows[:, bounded] - 0.5) > 1.5) > 0.05:
            raise InputError(f"{name} lies far outside the range of the training data: is it in the same units?")


def _map_tails(values: np.ndarray, function: np.ufunc) -> np.ndarray:
    """The values, with a function applied to what lies beyond the knee."""
    beyond = values - (within := values.clip(-_KNEE, _KNEE))
    return within + np.sign(beyond) * function(np.abs(beyond))


def two_levels(data: np.ndarray) -> tuple[float, float] | None:
    """The low and the high value of data that holds exactly two, leaving NaN aside."""
    low, high = float(np.nanmin(data)), float(np.nanmax(data))
    return (low, high) if low < high and ((data == low) | (data == high) | np.isnan(data)).all() else None


def _are_images(data: np.ndarray) -> bool:
    rows = data.reshape(len(data), -1)
    low, high = rows.min(0), rows.max(0)
    at_ends = ((rows == low) | (rows == high)).mean(0)
    graded = at_ends[at_ends < 1]
    inked = len(graded) >= _FEWEST_DRAWING_PIXELS and graded.mean() > 1 / 3
    return bool(
        data.ndim > 2 or inked or (len(graded) >= _FEWEST_PHOTO_PIXELS and low.min() >= 0 and high.max() <= 255)
    )


def without_gaps(rows: np.ndarray) -> np.ndarray:
    """Each column's observed values, repeated to fill it, so that they keep their range, mean and spread."""
    if not (gaps := np.isnan(rows)).any():
        return rows
    if gaps.all(0).any():
        raise InputError(f"column {gaps.all(0).argmax() + 1} has no value in any training row: remove it")
    return np.stack([np.resize(column[~holes], len(rows)) for column, holes in zip(rows.T, gaps.T, strict=True)], 1)
