import numpy as np
import pytest
from sklearn.metrics import r2_score

from gated_jax.errors import InputError
from gated_jax.relational import cluster_accuracy, probe_accuracy, relative_error


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_relative_error_is_one_less_r_squared_at_any_scale(rng, scale):
    target = rng.normal(size=(20, 3)) * [1, 5, 0.1] + 4
    predicted = target + rng.normal(size=target.shape)
    expected = 1 - r2_score(target, predicted, multioutput="variance_weighted")
    assert relative_error(scale * predicted, scale * target) == pytest.approx(expected)


def test_relative_error_does_not_broadcast_a_column_against_a_row():
    with pytest.raises(ValueError, match="shape"):
        relative_error(np.arange(4.0)[:, None], np.arange(4.0))


def test_the_probe_is_scored_on_rows_that_it_did_not_see(rng):
    labels = rng.integers(3, size=200)
    assert probe_accuracy(1e-6 * np.eye(3)[labels], labels) == 1
    assert probe_accuracy(rng.normal(size=(200, 150)), labels) < 0.5


def test_cluster_accuracy_gives_each_cluster_its_commonest_label():
    assert cluster_accuracy([0, 0, 0, 1, 1, 2], list("aabbbb")) == 5 / 6


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_rows_that_are_all_the_same_have_no_relative_error(rows):
    with pytest.raises(InputError, match="all the same"):
        relative_error(np.zeros((rows, 2)), np.full((rows, 2), 0.1))  # the mean of three is not quite 0.1
