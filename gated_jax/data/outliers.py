"""Values that would set a column's scale by themselves."""

import numpy as np

_FEWEST_VALUES = 20
_GAP, _ROWS_PER_OUTLIER = 10, 500
_QUANTILES, _LEAST_INFLATION = (0.05, 0.25, 0.5, 0.75, 0.95), 2


def gross(column: np.ndarray) -> np.ndarray:
    """The rows whose value is over ten times as far from the median as all the rest, such as a 9999 for "unknown".

    They are at most one row in 500, or one. More may be a cluster or a tail, and are left to `winsorised_scale`.
    """
    rows = np.flatnonzero(~np.isnan(column))
    if len(rows) <= _FEWEST_VALUES:
        return rows[:0]
    distances = np.abs(column[rows] - np.median(column[rows].astype(float)))
    # Among few unusual values, as of a pixel that is seldom inked, a wide gap means nothing.
    most = min(max(len(rows) // _ROWS_PER_OUTLIER, 1), int(np.count_nonzero(distances)) - _FEWEST_VALUES)
    if most < 1:
        return rows[:0]
    top = np.argpartition(distances, -most - 1)[-most - 1 :]
    top = top[distances[top].argsort()]
    gaps = np.flatnonzero(distances[top[1:]] / _GAP > distances[top[:-1]])
    return rows[top[gaps[0] + 1 :]] if len(gaps) else rows[:0]


def winsorised_scale(column: np.ndarray, spread: float) -> tuple[float, float] | None:
    """The mean and deviation after winsorising 5% at each end, if the tails more than double the `spread`."""
    values = column[~np.isnan(column)].astype(float) / spread
    if len(values) < _FEWEST_VALUES:
        return None
    low, *quartiles, high = np.quantile(values, _QUANTILES)
    inner = values.clip(low, high)
    # A column that mostly holds one value has no tails.
    if np.diff(quartiles).all() and _LEAST_INFLATION * inner.std() < 1:
        return float(inner.mean() * spread), float(inner.std() * spread)
    return None
