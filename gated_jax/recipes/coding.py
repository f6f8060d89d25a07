"""Between a user's matrix and the visible layer of an energy-based model."""

import dataclasses
import math

import numpy as np

from gated_jax import units
from gated_jax.data.scaling import Scaling, as_rows
from gated_jax.errors import InputError
from gated_jax.recipes.recipe import Json

_VARIANCE_FLOOR = 0.02  # of a column's own variance; without one, repeated values would have infinite density


def two_levels(data: np.ndarray) -> tuple[float, float] | None:
    """The low and the high value of data that holds exactly two, leaving NaN aside."""
    low, high = float(np.nanmin(data)), float(np.nanmax(data))
    return (low, high) if low < high and ((data == low) | (data == high) | np.isnan(data)).all() else None


@dataclasses.dataclass(frozen=True)
class Coding:
    """The visible layer is the binary columns as 0 and 1, then the real ones standardised.

    Attributes:
        shape: The shape of one row of the user's data.
        binary: For each column, whether it is binary.
        levels: The two values of the binary columns.
        grey: Whether binary columns may hold values in between, as probabilities.
        scaling: That of the other columns. Those that never varied have no density, and are left out of the layer.
    """

    shape: tuple[int, ...]
    binary: np.ndarray
    levels: tuple[float, float]
    grey: bool
    scaling: Scaling

    @classmethod
    def fit(cls, data: np.ndarray, visible: str) -> "Coding":
        """Chooses each column's type, as the setting `visible` asks."""
        rows, levels = data.reshape(len(data), -1), two_levels(data)
        if (rows == rows[0]).all():
            raise InputError("every training row is the same, so there is no distribution to learn")
        binary = np.full(rows.shape[1], visible == "binary" or (visible == "auto" and levels is not None))
        if visible == "auto" and not levels:
            # A column that is rarely 1 may be the edge of a grey image, where other rows hold other values.
            binary = ((rows == 0) | (rows == 1)).all(0) & ((rows == 1).mean(0) >= 0.01) & (rows == 0).any(0)
        grey = visible == "binary" and not levels
        return cls(data.shape[1:], binary, levels or (0.0, 1.0), grey, Scaling.fit(rows[:, ~binary]))

    @classmethod
    def from_json(cls, saved: Json) -> "Coding":
        """The inverse of `to_json`."""
        low, high = saved["levels"]
        scaling = Scaling.from_json(saved["scaling"])
        return cls(tuple(saved["shape"]), np.array(saved["binary"], bool), (low, high), saved["grey"], scaling)

    def to_json(self) -> Json:
        """Plain lists."""
        return vars(self) | {"binary": self.binary.astype(int).tolist(), "scaling": self.scaling.to_json()}

    @property
    def sizes(self) -> tuple[int, int]:
        """The number of binary and of Gaussian units."""
        return int(self.binary.sum()), int((self.scaling.spread > 0).sum())

    @property
    def log_jacobian(self) -> float:
        """What turns a log-density of the layer into one in the data's own units."""
        return -math.fsum(np.log(self.scaling.spread[self.scaling.spread > 0]))

    def units(self) -> units.Units:
        """The layer's unit type."""
        parts = units.Bernoulli(), units.LearnedGaussian.create(self.sizes[1], floor=_VARIANCE_FLOOR)
        return units.Mixed(parts, self.sizes) if all(self.sizes) else parts[not self.sizes[0]]

    def encode(self, data: np.ndarray) -> np.ndarray:
        """Rows of the layer. NaN stays NaN."""
        rows, (low, high) = as_rows(data, self.shape, "the data"), self.levels
        given = rows[:, self.binary]
        wrong = (given < low) | (given > high) if self.grey else (given != low) & (given != high) & ~np.isnan(given)
        if wrong.any():
            row, index = np.argwhere(wrong)[0]
            place = f"column {np.flatnonzero(self.binary)[index] + 1} holds {float(given[row, index]):g}"
            wanted = "values from 0 to 1" if self.grey else f"only {low:g} and {high:g}"
            raise InputError(f"{place}, but its unit takes {wanted}: recode it, or train with --visible gaussian")
        bits = given if self.levels == (0, 1) else (given.astype(float) - low) / (high - low)
        real = self.scaling.apply(rows[:, ~self.binary], "the data")[:, self.scaling.spread > 0]
        return np.concatenate([bits, real], 1, dtype=np.float32, casting="unsafe")

    def decode(self, layer: np.ndarray) -> np.ndarray:
        """Rows of the layer, or its means, in the data's own units and shape."""
        bits, real = np.split(np.asarray(layer, float), self.sizes[:1], 1)
        rows = self.spread_out(np.hstack([(1 - bits) * self.levels[0] + bits * self.levels[1], real]))
        rows[:, ~self.binary] = rows[:, ~self.binary] * self.scaling.spread + self.scaling.mean
        return rows.reshape(-1, *self.shape)

    def spread_out(self, layer: np.ndarray) -> np.ndarray:
        """Puts each unit's value in its own column, and 0 in those that are left out."""
        rows = np.zeros((len(layer), len(self.binary)))
        rows[:, np.r_[np.flatnonzero(self.binary), np.flatnonzero(~self.binary)[self.scaling.spread > 0]]] = layer
        return rows
