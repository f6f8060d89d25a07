"""Between data in its own units and the standardised rows that a model sees."""

import dataclasses
import math
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from gated_jax._types import Self
from gated_jax.errors import InputError

_ENOUGH_VALUES = 30  # with fewer unusual values a feature may not have shown its range, so it takes a typical one
_FARTHEST = 1e15  # in spreads; the product of two larger values could overflow float32


@dataclasses.dataclass(frozen=True)
class Scaling:
    """A standardisation of each feature, `(x - mean) / spread`. Build it once with `Scaling.fit`, on training data.

    Attributes:
        mean: Each feature's mean, in the shape of one example.
        spread: Each feature's scale, usually its standard deviation, in that shape. A feature that never varied has
            spread 0: it is ignored on the way in, and restored exactly on the way out.
    """

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, data: np.ndarray) -> Self:
        """Fits a scaling that gives each feature mean 0 and standard deviation 1, but for sparse features.

        Those, which mostly hold one value, share a spread: scaling one by its own small deviation would blow up its
        rare values, as at the border of a digit. The shared spread is a fraction of each one's range, so they may be in
        different units.

        Args:
            data: `(rows, ...)` finite training examples.
        """
        low, high = np.array([data.min(0), data.max(0)], float)
        size = np.maximum(-low, high) + np.finfo(float).tiny
        relative = data / size  # so that no square overflows
        varies = (data != data[0]).any(0)
        spread = np.where(varies, relative.std(0) * size, 0)
        sample = data[:: -(-len(data) // 2000)]
        usual = np.sort(sample, 0)[len(sample) // 2]
        sparse = varies & ((sample == usual).mean(0) > 0.5)
        if sparse.any():
            unit = (high - low)[sparse]
            rare = (data != usual).sum(0)[sparse] < _ENOUGH_VALUES
            unit[rare] = np.maximum(unit[rare], np.median(unit if rare.all() else unit[~rare]))
            spread[sparse] = unit * np.sqrt(np.mean((spread[sparse] / unit) ** 2))
        return cls(np.where(varies, relative.mean(0) * size, data[0]), spread)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        """Builds it again from what `to_json` gave."""
        return msgspec.convert(saved, cls, dec_hook=lambda _, listed: np.array(listed))

    def to_json(self) -> dict[str, Any]:
        """Its fields, with arrays as nested lists, which keep the shape and every digit."""
        return msgspec.to_builtins(self, enc_hook=np.ndarray.tolist)

    def apply(self, data: np.ndarray, name: str) -> np.ndarray:
        """Standardises data.

        Args:
            data: `(rows, ...)` examples, flat or in the shape that `fit` saw.
            name: What error messages call the data.

        Returns:
            `(rows, features)` in float32.
        """
        centred = as_rows(data, self.mean.shape, name) - self.mean.ravel()
        rows = centred / np.where(self.spread > 0, self.spread, np.inf).ravel()
        if np.abs(rows).max(initial=0) > _FARTHEST:
            raise InputError(f"{name} holds values too far from those seen in training: is it in the same units?")
        return rows.astype(np.float32)

    def invert(self, rows: ArrayLike) -> np.ndarray:
        """Maps standardised `(rows, features)` back to the data's own units and shape."""
        return np.reshape(np.asarray(rows), (-1, *self.mean.shape)) * self.spread + self.mean


def as_rows(data: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    """Flattens each example, once it is known to have this shape, or else to differ only in being flat."""
    if data.ndim == 3 and (*data.shape[1:], 3) == shape:  # grey images, for a model of coloured ones
        data = data[..., None].repeat(3, -1)
    given = data.shape[1:]
    if given != shape and (math.prod(given) != math.prod(shape) or min(len(given), len(shape)) > 1):
        raise InputError(f"each row of {name} must have shape {shape}, as in training, not {given}")
    return data.reshape(len(data), -1)
