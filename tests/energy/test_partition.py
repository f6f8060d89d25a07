import jax
import numpy as np
import pytest

from gated_jax import units
from gated_jax.energy import partition
from tests.energy.tiny import BINARY, CONDITIONAL, MIXED, MODELS, VIEW, Exact, random_rbm
from tests.helpers import KEY, assert_close, normal

# Its 1,280 visible states are the fewer, and do not fill their last block.
RAGGED = random_rbm(units.Mixed((units.Spin(), units.Softmax()), (8, 5)), 13, hidden_size=11, scale=0.3)
BY_CONTEXT = np.array([CONDITIONAL.exact(context).log_z for context in range(2)])


@pytest.mark.parametrize("model", [MODELS["spin"], MODELS["softmax"], MIXED, RAGGED])
def test_exact_log_z_from_either_side(model):
    assert_close(partition.exact_log_z(model), Exact(model).log_z, 1e-5)


def test_the_gradient_of_log_z_is_the_models_correlation():
    exact = Exact(BINARY)
    assert_close(jax.jit(jax.grad(partition.exact_log_z))(BINARY).weights, exact.v.T @ exact.joint @ exact.h)


def test_too_many_states_are_refused():
    with pytest.raises(ValueError, match="use `ais`"):
        partition.exact_log_z(random_rbm(units.Gaussian(), 2, hidden_size=26))


def test_the_schedule_is_the_published_one():
    pieces = np.linspace(0, 0.5, 500, False), np.linspace(0.5, 0.9, 4000, False), np.linspace(0.9, 1, 10_001)
    assert_close(partition.schedule(14_500), np.concatenate(pieces), 1e-6)


@pytest.mark.parametrize("reverse", [False, True])
def test_ais_is_right_for_each_row_of_a_view_and_its_standard_error_is_honest(reverse):
    runs, chains = 150, 100
    view = CONDITIONAL.given(np.tile(np.eye(2, dtype=np.float32), (runs, 1, 1)))
    options = {"base_bias": 0.5 * normal(9, 4), "temperatures": 40}
    if reverse:
        estimate = partition.reverse_ais(KEY, view, np.zeros((chains, 1, 1, 4)), burn_in=20, **options)
    else:
        estimate = partition.ais(KEY, view, chains=chains, **options)
    log_z, error, effective = jax.device_get(estimate)
    np.testing.assert_array_less(abs(log_z.mean(0) - BY_CONTEXT), 4 * error.mean(0) / np.sqrt(runs))
    np.testing.assert_allclose(log_z.std(0), error.mean(0), rtol=0.2)
    assert (error.mean(0) < 0.1).all()
    assert ((effective > 10) & (effective < chains)).all()


def test_ais_is_right_for_real_units():
    model = MODELS["learned"]
    estimate = jax.device_get(partition.ais(KEY, model, base_bias=normal(9, 2), chains=2000, temperatures=50))
    assert abs(estimate.log_z - Exact(model).log_z) < 4 * estimate.error < 0.06


def test_a_view_has_an_exact_log_z_for_each_row_and_its_rows_are_not_taken_for_chains():
    assert_close(partition.exact_log_z(VIEW), BY_CONTEXT)
    with pytest.raises(ValueError, match="axis of chains"):
        partition.reverse_ais(KEY, VIEW, np.zeros((2, 4)), base_bias=0.0)
