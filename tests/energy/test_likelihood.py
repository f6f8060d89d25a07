import numpy as np
import pytest
from scipy import linalg

from gated_jax.energy import likelihood
from gated_jax.errors import InputError
from tests.energy.tiny import BINARY, MIXED, MODELS, VIEW, Exact
from tests.helpers import KEY, assert_close

COPIES = 7  # 21 hidden units: too many for the exact sum


def side_by_side(model):
    """Independent copies, whose likelihoods add."""
    model = Exact(model).model
    return model.replace(
        visible_bias=np.tile(model.visible_bias, COPIES),
        hidden_bias=np.tile(model.hidden_bias, COPIES),
        weights=linalg.block_diag(*[model.weights] * COPIES),
    )


def estimate(model, rows):
    data = rows.reshape(-1, 4 * COPIES)
    return likelihood.log_likelihood(KEY, side_by_side(model), data, chains=200, temperatures=300)


def test_a_small_model_gets_the_exact_figure_over_all_blocks_of_rows():
    exact = Exact(MIXED)
    data = np.r_[exact.draw(10_000), exact.v[:5].astype(np.float32)]
    found = likelihood.log_likelihood(KEY, MIXED, data)
    assert (found.method, found.reliable, found.error, found.reverse) == ("exact", True, 0, found.value)
    assert_close((found.value, found.log_z), (exact.log_p(data).mean(), exact.log_z), 1e-5)


def test_a_large_model_gets_both_directions_of_ais():
    exact = Exact(BINARY)
    rows = exact.draw(50 * COPIES)
    found, truth = estimate(BINARY, rows), COPIES * exact.log_p(rows).mean()
    assert (found.method, found.reliable) == ("AIS", True)
    assert found.value <= found.reverse
    assert max(abs(found.value - truth), abs(found.reverse - truth)) < 4 * found.error < 0.15
    assert found.log_z + found.value == pytest.approx(-COPIES * exact.free_energy(rows).mean(), abs=1e-3)


def test_a_mode_that_chains_from_independent_units_miss_does_not_flatter():
    """The all-on mode is narrow and holds nearly all the mass."""
    trap = BINARY.replace(
        weights=np.full((4, 3), 100.0), visible_bias=np.full(4, -10.0), hidden_bias=np.full(3, -380.0)
    )
    data = np.ones((50, 4 * COPIES), np.float32)
    model, bias = side_by_side(trap), np.full(4 * COPIES, -10, np.float32)
    found = likelihood.log_likelihood(KEY, model, data, base_bias=bias, chains=200, temperatures=300)
    truth = COPIES * Exact(trap).log_z
    assert likelihood.ais(KEY, model, base_bias=bias, chains=200, temperatures=300).log_z < truth - 10
    assert found.value <= 0 and found.log_z == pytest.approx(truth, abs=0.2)


def test_an_estimate_that_rests_on_few_chains_is_unreliable():
    assert not likelihood.Estimate(0.0, 0.01, 9.0).reliable
    assert not likelihood.Estimate(0.0, 0.01, np.nan).reliable


@pytest.mark.parametrize("name", ["bernoulli", "spin"])
def test_pseudo_likelihood_sums_each_units_conditional(name):
    exact = Exact(MODELS[name])
    neighbours = np.arange(16)[:, None] ^ 2 ** np.arange(4)
    expected = np.log(exact.p[:, None] / (exact.p[:, None] + exact.p[neighbours])).sum(1)
    assert_close(likelihood.pseudo_log_likelihood(MODELS[name], exact.v), expected)


def test_what_has_no_likelihood_is_refused():
    grey = np.full((2, 4), 0.5)
    with pytest.raises(InputError, match="binarise"):
        likelihood.log_likelihood(KEY, BINARY, grey)
    with pytest.raises(InputError, match="binarise"):
        likelihood.pseudo_log_likelihood(BINARY, grey)
    with pytest.raises(ValueError, match="for each row"):
        likelihood.log_likelihood(KEY, VIEW, np.ones((2, 4)))
    with pytest.raises(ValueError, match="binary visible"):
        likelihood.pseudo_log_likelihood(MIXED, Exact(MIXED).v[:2])
