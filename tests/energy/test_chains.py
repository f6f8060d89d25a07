import jax
import numpy as np
import optax
import pytest

from gated_jax.energy import chains
from tests.energy.tiny import BIMODAL, BINARY, MODELS, ROWS, Exact, assert_drawn_from
from tests.helpers import KEY, assert_close

ZEROS = np.zeros((ROWS, 4), np.float32)


def runner(sampler):
    """`(model, data, draws) -> (states, metrics)` of the last of several draws."""

    @jax.jit
    def run(model, data, draws):
        def draw(index, last):
            return sampler.draw(jax.random.fold_in(KEY, index), model, last[1], data)

        carry = sampler.init(model)
        v, _, metrics = jax.tree.map(jax.numpy.zeros_like, jax.eval_shape(draw, 0, (None, carry)))
        return jax.lax.fori_loop(0, draws, draw, (v, carry, metrics))[::2]

    return run


def test_cd_starts_at_the_data_and_follows_its_schedule():
    exact, run = Exact(BINARY), runner(chains.cd(optax.linear_schedule(1, 3, 2)))
    transition = exact.posterior(exact.v) @ exact.likelihoods().T
    for sweeps in (1, 2, 3):
        assert_drawn_from(run(BINARY, ZEROS, sweeps)[0], exact.v, np.linalg.matrix_power(transition, sweeps)[0])


def test_mean_field_cd_returns_the_means_given_sampled_hidden_units():
    exact, v = Exact(BINARY), np.asarray(runner(chains.cd(mean_field=True))(BINARY, ZEROS, 1)[0])
    means, posterior = exact.likelihoods().T @ exact.v, exact.posterior(exact.v[0])
    assert_close((v.mean(0), (v**2).mean(0)), (posterior @ means, posterior @ means**2), 0.007)


def test_persistent_chains_reach_the_distribution_of_a_model_that_mixes():
    run = runner(chains.pcd(2, chains=5000))
    exact = Exact(BINARY)
    assert_drawn_from(run(BINARY, ZEROS, 20)[0], exact.v, exact.p)
    assert np.mean(np.asarray(run(BIMODAL, ZEROS, 100)[0])) < 0.01 < 0.75 < Exact(BIMODAL).p[-1]


@pytest.mark.parametrize(("model", "temperatures", "draws"), [(BIMODAL, 6, 300), (MODELS["learned"], 3, 30)])
@pytest.mark.slow
def test_tempering_reaches_the_distribution_even_across_a_barrier(model, temperatures, draws):
    exact, run = Exact(model), runner(chains.tempering(chains=3000, temperatures=temperatures))
    v, metrics = run(model, ZEROS, draws)
    assert_drawn_from(v, exact.v, exact.p)
    assert 0.1 < float(metrics["swap_rate"]) < 0.95
    flat = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), model)
    assert float(run(flat, ZEROS, 1)[1]["swap_rate"]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("make", "name"), [(chains.cd, "sweeps"), (chains.pcd, "chains"), (chains.tempering, "temperatures")]
)
def test_counts_must_be_positive(make, name):
    with pytest.raises(ValueError, match=name):
        make(**{name: 0})
