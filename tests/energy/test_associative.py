import jax
import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from gated_jax.energy import associative, hopfield
from tests.helpers import assert_close, finite_gradient, normal


def spins(rng, *shape):
    return rng.choice([-1, 1], shape)


@pytest.mark.parametrize(("degree", "rectified"), [(2, False), (3, False), (3, True)])
def test_a_dense_sweep_takes_each_flip_that_lowers_the_energy(rng, degree, rectified):
    patterns, probes = spins(rng, 6, 11), spins(rng, 200, 11)

    def energy(states):  # in whole numbers, so ties are exact
        return -(np.maximum(states @ patterns.T, 0 if rectified else -11) ** degree).sum(-1)

    states = probes
    for flip in 1 - 2 * np.eye(11, dtype=int):
        states = np.where((energy(states * flip) < energy(states))[:, None], states * flip, states)
    memory = associative.dense(patterns, degree=degree, rectified=rectified)
    assert_close(associative.update(memory, probes), states, 0)
    assert_close(associative.energy(memory, probes), energy(probes) / 11**degree)


@pytest.mark.parametrize("degree", [5, 40])
def test_a_dense_memory_completes_more_patterns_than_it_has_units(rng, degree):
    patterns = spins(rng, 150, 64)
    states, info = associative.recall(associative.dense(patterns, degree=degree), patterns * (np.arange(64) >= 10))
    assert_close(states, patterns, 0)
    assert info.converged.all()


def test_degree_two_is_the_hebb_rule(rng):
    patterns, probes = spins(rng, 6, 11), rng.integers(-1, 2, (50, 11))
    expected = hopfield.recall(hopfield.store(patterns), probes)
    assert_close(associative.recall(associative.dense(patterns, degree=2), probes), expected, 0)


def test_the_continuous_update_is_attention_and_lowers_the_energy():
    patterns, probes = normal(0, 7, 5), normal(1, 3, 5)
    memory = associative.continuous(patterns, beta=0.7)
    assert_close(
        associative.energy(memory, probes), (probes**2).sum(1) / 2 - logsumexp(0.7 * probes @ patterns.T, 1) / 0.7
    )
    updated = associative.update(memory, probes)
    assert_close(updated, softmax(0.7 * probes @ patterns.T, 1) @ patterns)
    assert (associative.energy(memory, updated) < associative.energy(memory, probes)).all()
    gradient = jax.jit(jax.grad(lambda x: associative.update(associative.continuous(x, beta=0.7), probes).sum()))
    assert_close(gradient(patterns), finite_gradient(lambda x: (softmax(0.7 * probes @ x.T, 1) @ x).sum(), patterns))


def test_beta_chooses_between_single_patterns_and_their_mean():
    patterns = normal(0, 100, 32)
    patterns /= np.linalg.norm(patterns, axis=1, keepdims=True)
    probes = patterns + 0.05 * normal(1, 100, 32)
    recall = jax.jit(jax.vmap(lambda beta: associative.recall(associative.continuous(patterns, beta=beta), probes)))
    (sharp, blurred), info = recall(np.array([100, 1e-3]))
    assert_close(sharp, patterns)
    assert_close(blurred, np.tile(patterns.mean(0), (100, 1)))
    assert info.converged.all()


def test_bad_input_is_refused_by_name():
    ones = np.ones((2, 3))
    for message, call in {
        "`patterns`": lambda: associative.dense(0.5 * ones),
        "`degree`": lambda: associative.dense(ones, degree=1),
        "`beta`": lambda: associative.continuous(ones, beta=0),
        "`probes` must hold": lambda: associative.recall(associative.dense(ones), 2 * ones),
        "`probes` must have 3": lambda: associative.recall(associative.continuous(ones), ones.T),
    }.items():
        with pytest.raises((ValueError, AssertionError), match=message):
            call()
    assert np.isnan(jax.jit(associative.update)(associative.dense(ones), 2 * ones)).all()
