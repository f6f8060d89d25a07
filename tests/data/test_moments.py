import numpy as np
import pytest

from gated_jax import data
from gated_jax.data import moments
from gated_jax.errors import InputError


def test_correlations_count_weights_as_copies_and_leave_out_pairs_within_a_site(rng, monkeypatch):
    monkeypatch.setattr(moments, "_ROWS_AT_ONCE", 16)
    rows, samples = (np.eye(3, dtype=bool)[rng.integers(3, size=(count, 4))].reshape(count, 12) for count in (40, 25))
    copies = rng.integers(4, size=40)
    both = rows.repeat(copies, 0), samples
    pairs = [(i, j) for i in range(12) for j in range(i) if i // 3 != j // 3]
    covariances = [[(x[:, i] * x[:, j]).mean() - x[:, i].mean() * x[:, j].mean() for i, j in pairs] for x in both]
    expected = np.corrcoef([x.mean(0) for x in both])[0, 1], np.corrcoef(covariances)[0, 1]
    assert data.moment_correlations(rows, samples, states=3, weights=copies) == pytest.approx(expected, abs=1e-5)


def test_a_bounded_choice_of_pairs_stands_for_all(rng, monkeypatch):
    rows, samples = 1e6 + rng.normal(size=(2, 60, 3)) @ rng.normal(size=(3, 200)) + 3 * rng.normal(size=(2, 60, 200))
    exact = data.moment_correlations(rows, samples)
    monkeypatch.setattr(moments, "_MOST_COVARIANCES", 4000)
    assert 3000 < moments.paired_moments(rows, samples)[1].shape[1] <= 4000
    assert data.moment_correlations(rows, samples) == pytest.approx(exact, abs=0.04)


@pytest.mark.filterwarnings("error")
def test_nothing_to_correlate_gives_nan():
    assert np.isnan(data.moment_correlations([[1], [2]], [[3]])).all()
    assert np.isnan(data.moment_correlations(np.tri(3), np.zeros((2, 3)))).all()


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"samples": np.eye(3)}, "4 columns, not 3"),
        ({"samples": np.full((1, 4), np.nan)}, "`samples` holds NaN"),
        ({"states": 3}, "no whole number of sites"),
        ({"weights": [1, 1]}, "`weights`"),
        ({"weights": [1, 1, 1, -1]}, "`weights`"),
    ],
)
def test_a_wrong_argument_is_refused(wrong, cause):
    with pytest.raises(InputError, match=cause):
        data.moment_correlations(**{"data": np.eye(4), "samples": np.eye(4)} | wrong)
