import json

import numpy as np
import pytest
from scipy import stats

from gated_jax.data import Coding, Scaling
from gated_jax.errors import InputError
from tests.helpers import normal

VALUES = normal(0, 50, 2, 3).astype(float)
DENSE = {
    "huge": VALUES * 1e300,
    "tiny": VALUES * 1e-300,
    "mixed": (VALUES + 1e4) * [1e-9, 1, 1e9],
    "half": (VALUES * 1e4).astype(np.float16),
    "int8": (VALUES * 35).astype(np.int8),
    "uint64": (1e17 * (VALUES + 90)).astype(np.uint64),
}


@pytest.mark.parametrize("data", DENSE.values(), ids=DENSE)
def test_dense_features_get_their_z_scores_and_come_back_through_json(data):
    scaling = Scaling.from_json(json.loads(json.dumps(Scaling.fit(data).to_json())))
    rows, unit = scaling.apply(data, "x"), np.abs(data.astype(float)).max(0)
    assert rows.dtype == np.float32
    np.testing.assert_allclose(rows, stats.zscore(data / unit).reshape(50, 6), atol=1e-5)
    np.testing.assert_allclose(scaling.invert(rows) / unit, data / unit, atol=1e-6)


def test_a_constant_feature_is_ignored_and_restored_exactly():
    scaling = Scaling.fit(np.c_[np.full(50, 0.1), np.zeros(50), VALUES[:, 0, 0]])
    assert scaling.apply(np.array([[7, 7, 0]]), "x")[0, :2].tolist() == [0, 0]
    assert scaling.invert(np.ones((1, 3)))[0, :2].tolist() == [0.1, 0]


@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
def test_sparse_features_share_a_spread(rng, dtype):
    data = (rng.random((3000, 3)) < [0.002, 0.1, 0.3]).astype(dtype)
    scaling = Scaling.fit(data)
    np.testing.assert_allclose(scaling.spread, np.sqrt(data.var(0).mean()))
    np.testing.assert_allclose(scaling.invert(scaling.apply(data, "x")), data, atol=1e-6)


def test_sparse_features_in_different_units_are_all_seen(rng):
    data, unit = rng.random((1000, 3)) < 0.2, np.array([1e-6, 1, 1e6])
    np.testing.assert_allclose(Scaling.fit(data * unit).apply(data * unit, "x").std(0), 1, atol=0.1)


def test_a_pixel_that_was_barely_seen_is_not_blown_up(rng):
    data = (rng.random((1000, 4)) < [0, 0.2, 0.2, 0.2]).astype(float)
    data[0, 0] = 0.004
    assert Scaling.fit(data).apply(np.ones((1, 4)), "x").max() < 4


def test_rows_may_come_flat_but_not_transposed():
    scaling = Scaling.fit(VALUES)
    np.testing.assert_array_equal(scaling.apply(VALUES.reshape(50, 6), "x"), scaling.apply(VALUES, "x"))
    for wrong in (VALUES.transpose(0, 2, 1), VALUES[:, 0]):
        with pytest.raises(InputError, match=r"each row of x must have shape \(2, 3\)"):
            scaling.apply(wrong, "x")


def test_values_that_would_overflow_in_a_model_are_refused():
    with pytest.raises(InputError, match=r"x .* training"):
        Scaling.fit(VALUES).apply(VALUES * 1e30, "x")


def test_a_coding_keeps_its_kinds_through_json(rng):
    data = np.c_[rng.integers(2, size=50), rng.normal(size=50)]
    coding = Coding.for_density(data)
    again = Coding.from_json(json.loads(json.dumps(coding.to_json())))
    assert again.kinds == ("binary", "real")
    np.testing.assert_array_equal(again.apply(data, "x"), coding.apply(data, "x"))
