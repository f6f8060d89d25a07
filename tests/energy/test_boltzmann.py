import functools
import itertools

import jax
import numpy as np
import optax
import pytest

from gated_jax import training
from gated_jax.energy import boltzmann
from tests.helpers import KEY, assert_close, normal

STATES = np.array(list(itertools.product([0, 1], repeat=5)))
DATA = np.array([[1, 0, 0], [1, 1, 0], [1, 0, 0], [0, 1, 1]])
MASK = np.add.outer(np.arange(5), np.arange(5)) != 3
PAIRS = np.nonzero(np.triu(MASK, 1))
FEATURES = np.c_[STATES[:, PAIRS[0]] * STATES[:, PAIRS[1]], STATES]
VALUES = normal(0, 13)
ENERGIES = -FEATURES @ VALUES
T = 1.5
JOINT = np.exp(-ENERGIES / T) / np.exp(-ENERGIES / T).sum()


@pytest.fixture(scope="module")
def machine():
    return jax.eval_shape(lambda: boltzmann.init(KEY, 3, 2, mask=MASK)).replace(couplings=VALUES[:8], biases=VALUES[8:])


def given(mask):
    return JOINT * mask / (JOINT * mask).sum()


def two_phase_gradient():
    clamped = np.mean([given((STATES[:, :3] == row).all(1)) for row in DATA], 0)
    return (JOINT - clamped) @ FEATURES / T


def test_the_weights_are_symmetric_and_masked(machine):
    weights = np.asarray(machine.weights)
    assert_close(weights, weights.T, 0)
    assert_close(weights != 0, MASK & ~np.eye(5, dtype=bool), 0)
    assert_close(jax.jit(boltzmann.energy)(machine, STATES), ENERGIES)


def test_the_exact_kl_and_its_gradient(machine):
    marginal = JOINT.reshape(8, 4).sum(1)
    assert_close(jax.jit(boltzmann.log_probability)(machine, STATES[::4, :3], temperature=T), np.log(marginal))
    value, gradient = jax.jit(jax.value_and_grad(boltzmann.kl))(machine, DATA, temperature=T)
    shares = np.array([0.5, 0.25, 0.25])
    assert_close(value, shares @ np.log(shares / marginal[[4, 6, 3]]))
    assert_close(np.r_[gradient.couplings, gradient.biases], two_phase_gradient())


def test_completion_draws_from_the_conditional(machine):
    visible, clamped = np.tile([1, 1, 0], (10_000, 1)), np.array([True, False, True])
    states, energies = jax.jit(boltzmann.complete)(
        KEY, machine, visible, clamped=clamped, temperatures=[9.0, 3.0] + [T] * 10
    )
    numbers = np.asarray(states, int) @ [16, 8, 4, 2, 1]
    assert_close(np.bincount(numbers, minlength=32) / 10_000, given((STATES[:, 0] == 1) & (STATES[:, 2] == 0)), 0.012)
    assert_close(energies[:, -1], ENERGIES[numbers])


def test_the_two_phase_rule_estimates_the_exact_gradient(machine):
    loss = functools.partial(boltzmann.loss, temperatures=[9.0] + [T] * 9, sweeps=20, random_order=True)
    gradient = jax.jit(jax.grad(loss, 1))(KEY, machine, np.tile(DATA, (1000, 1)))
    assert_close(np.r_[gradient.couplings, gradient.biases], two_phase_gradient(), 0.008)


def test_hidden_units_learn_xor_which_pairs_alone_cannot():
    xor = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]])
    learner, data = training.gradient(boltzmann.loss, optax.adam(0.05)), np.tile(xor, (8, 1))
    result = training.fit(
        KEY, learner, jax.jit(lambda: boltzmann.init(KEY, 3, 2))(), data, steps=1000, batch_size=32, progress=False
    )
    assert jax.jit(boltzmann.kl)(result.params, xor) < 0.5 * np.log(2)  # without hidden units, log 2 is the least


def test_bad_input_is_refused_by_name(machine):
    for message, call in {
        "`mask`": lambda: boltzmann.init(KEY, 3, 2, mask=np.triu(MASK)),
        "`visible` must be": lambda: boltzmann.init(KEY, 0, 2),
        "`batch` must hold": lambda: boltzmann.loss(KEY, machine, 2 * DATA - 1),
        "`sweeps`": lambda: boltzmann.loss(KEY, machine, DATA, sweeps=0),
        "`states` must have 5": lambda: boltzmann.energy(machine, DATA),
        "`data` must have 3": lambda: boltzmann.kl(machine, STATES),
        "too many states": lambda: jax.jit(lambda: boltzmann.kl(boltzmann.init(KEY, 3, 60), DATA))(),
    }.items():
        with pytest.raises((ValueError, AssertionError), match=message):
            call()
    assert np.isnan(jax.jit(boltzmann.kl)(machine, 2 * DATA - 1))
