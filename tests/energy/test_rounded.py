import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gated_jax import units
from gated_jax.energy import partition, rbm

KEY = jax.random.key(0)


@pytest.fixture
def model(monkeypatch):
    """Every weight rounds down by nearly half a step, so that the errors add up."""
    monkeypatch.setattr(rbm, "bfloat16_is_fast", lambda: True)
    weights = jnp.full((1300, 8), 2.0**-5 * (1 + 0.99 * 2.0**-8))
    return rbm.RBM(units.Bernoulli(), units.Bernoulli(), jnp.linspace(-1, 1, 1300), jnp.full(8, -15.0), weights)


def test_ais_through_rounded_weights_estimates_the_true_model(model):
    truth = partition.exact_log_z(model)
    assert truth - partition.exact_log_z(model.rounded()) > 0.5
    options = {"base_bias": model.visible_bias + 0.25, "temperatures": 300}
    forward = partition.ais(KEY, model, chains=50, **options)
    backward = partition.reverse_ais(KEY, model, jnp.ones((50, 1300)), burn_in=10, **options)
    np.testing.assert_allclose([forward.log_z, backward.log_z], truth, atol=0.2)


def test_the_rounded_products_are_exact_for_the_rounded_weights(model):
    weights = jax.random.normal(KEY, (1300, 8))
    near, rng = model.replace(weights=weights).rounded(), np.random.default_rng(0)
    exact = np.asarray(weights.astype(jnp.bfloat16), float)
    v, h = (rng.integers(2, size=(5, size)).astype(np.float32) for size in model.sizes)
    np.testing.assert_allclose(near.up(jnp.asarray(v)), v @ exact, atol=1e-4)
    np.testing.assert_allclose(near.down(jnp.asarray(h)), h @ exact.T, atol=1e-4)


def test_nothing_is_rounded_where_that_would_be_wrong_or_slow(model, monkeypatch):
    real = model.replace(visible=units.Gaussian())
    assert real.rounded() is real
    monkeypatch.setattr(rbm, "bfloat16_is_fast", lambda: False)
    assert model.rounded() is model
