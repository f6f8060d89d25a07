import jax
import numpy as np
import pytest

from gated_jax import units
from gated_jax.energy import bipartite, rbm
from tests.energy.tiny import BIMODAL, BINARY, CONDITIONAL, MIXED, MODELS, ROWS, VIEW, Exact, assert_drawn_from
from tests.helpers import KEY, assert_close, normal, sigmoid

ZEROS = np.zeros((ROWS, 4), np.float32)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_conditionals_and_free_energies_match_enumeration(model):
    exact = Exact(model)
    v = exact.draw(7)

    @jax.jit
    def figures(model, v, h):
        sides = (model, v), (model.flipped(), h)
        return [(bipartite.features(*side), bipartite.free_energy(*side)) for side in sides]

    upward, downward = figures(model, v, exact.h)
    assert_close(upward, (exact.features(v), exact.free_energy(v)))
    assert_close(downward, (exact.likelihoods().T @ exact.v, -np.log(exact.joint.sum(0)) - exact.log_z))


def test_a_reconstruction_passes_means_up_and_down():
    exact = Exact(BINARY)
    expected = sigmoid(exact.features(exact.v) @ exact.model.weights.T + exact.model.visible_bias)
    assert_close(jax.jit(bipartite.reconstruct)(BINARY, exact.v), expected)


@pytest.mark.parametrize("name", ["bernoulli", "spin", "mixed"])
def test_gibbs_reaches_the_distribution(name):
    model, exact = MODELS[name], Exact(MODELS[name])
    start = np.zeros((ROWS, model.sizes[0]), np.float16 if name == "spin" else np.float32)
    assert_drawn_from(bipartite.gibbs(KEY, model, start, sweeps=40), exact.v, exact.p)


def test_gibbs_takes_exactly_the_sweeps_asked_for():
    exact = Exact(BINARY)
    transition = exact.posterior(exact.v) @ exact.likelihoods().T
    for sweeps in (0, 1, 2):
        p = np.linalg.matrix_power(transition, sweeps)[0]
        assert_drawn_from(bipartite.gibbs(KEY, BINARY, ZEROS, sweeps=sweeps), exact.v, p)
    means = np.asarray(bipartite.gibbs(KEY, BINARY, ZEROS, sweeps=1, mean=True))
    nearest = np.abs(means[:, None] - exact.likelihoods().T @ exact.v).sum(-1)
    assert nearest.min(1).max() < 1e-4
    assert_drawn_from(exact.h[nearest.argmin(1)], exact.h, exact.posterior(exact.v[0]))


@pytest.mark.slow
def test_annealed_samples_find_the_mode_that_gibbs_misses():
    exact = Exact(BINARY)
    assert_drawn_from(rbm.sample(KEY, BINARY, 4000, sweeps=200), exact.v, exact.p)
    assert Exact(BIMODAL).p[-1] > 0.75
    assert np.mean(np.asarray(bipartite.gibbs(KEY, BIMODAL, ZEROS, sweeps=200))) < 0.01
    assert 0.5 < np.mean(np.asarray(rbm.sample(KEY, BIMODAL, 4000, sweeps=200))) < 0.85


def test_each_row_of_a_view_is_sampled_from_its_own_distribution():
    samples = np.asarray(rbm.sample(KEY, VIEW, 5000, sweeps=40, base_bias=normal(0, 4)))
    for context, exact in enumerate(map(CONDITIONAL.exact, range(2))):
        assert_drawn_from(samples[:, context], exact.v, exact.p)


def test_inpainting_gives_conditional_means_even_within_a_softmax_group():
    nan = np.nan
    rows = np.float32(
        [
            [nan, 1, -0.5, nan, nan, nan],
            [0, nan, nan, 0, 0, 1],
            [nan, nan, 1, nan, 0, nan],
            [1, 0, nan, 1, nan, nan],
            [nan] * 6,
        ]
    )
    exact, known = Exact(MIXED), ~np.isnan(rows)
    weights = ((exact.v == rows[:, None]) | ~known[:, None]).all(-1) * exact.p
    filled = np.asarray(bipartite.inpaint(KEY, MIXED, np.tile(rows, (400, 1, 1)), sweeps=201))
    assert (filled[:, known] == rows[known]).all()
    assert_close(filled.mean(0), weights @ exact.v / weights.sum(1, keepdims=True), 0.008)


def test_base_rates_stay_finite_for_constant_columns_of_small_integers():
    data = np.tile(np.uint8([[0, 1, 1], [0, 1, 0]]), (300, 1))
    rates = sigmoid(np.asarray(jax.jit(bipartite.base_rates)(units.Bernoulli(), data)))
    assert_close(rates, np.array([0.5, 600.5, 300.5]) / 601, 1e-5)


def test_bad_arguments_are_named():
    with pytest.raises(AssertionError, match="`v` must have 4"):
        bipartite.free_energy(BINARY, np.zeros((2, 3)))
    with pytest.raises(ValueError, match="`sweeps`"):
        rbm.sample(KEY, BINARY, 2, sweeps=0)
    with pytest.raises(ValueError, match="`sweeps`"):
        bipartite.inpaint(KEY, BINARY, ZEROS, sweeps=0)
