import itertools

import jax
import numpy as np
import pytest

from gated_jax.energy import hopfield
from gated_jax.energy.hopfield import Hopfield
from tests.helpers import KEY, assert_close, normal

A, B, C = THREE_PATTERNS = np.array([[-1, 1, -1], [1, 1, -1], [-1, -1, 1]])


def spins(rng, *shape):
    return rng.choice(np.int8([-1, 1]), shape)


def every_state(size):
    return np.array(list(itertools.product([-1, 1], repeat=size)))


def random_network(size):
    upper = np.triu(normal(0, size, size), 1)
    return Hopfield(upper + upper.T, normal(1, size))


def plain_sweep(network, states, clamped):
    weights, thresholds, states = (
        np.asarray(network.weights, float),
        np.asarray(network.thresholds),
        states.astype(float),
    )
    for i in range(len(weights)):
        field = states @ weights[i] - thresholds[i]
        states[:, i] = np.where(clamped[:, i] | (field == 0), states[:, i], np.sign(field))
    return states


def test_the_chapters_example_has_its_weights_but_loses_a_pattern():
    network, states = hopfield.store(THREE_PATTERNS), every_state(3)
    assert_close(network.weights, np.array([[0, 1, -1], [1, 0, -3], [-1, -3, 0]]), 0)
    assert_close(hopfield.energy(network, THREE_PATTERNS), np.array([-1, -5, -5]), 0)
    assert_close(states[np.asarray(hopfield.is_stable(network, states))], np.array([C, B]), 0)
    recalled, info = hopfield.recall(network, THREE_PATTERNS)
    assert_close(recalled, np.array([B, B, C]), 0)
    assert info.sweeps.tolist() == [1, 0, 0] and info.converged.all() and not info.cycling.any()


def test_synchronous_recall_reports_a_cycle():
    network, probes = hopfield.store(THREE_PATTERNS), np.array([[-1, 1, 1], A, B])
    states, info = hopfield.recall(network, probes, synchronous=True)
    assert_close(states, np.array([[-1, 1, 1], B, B]), 0)
    assert info.cycling.tolist() == [True, False, False] and info.converged.tolist() == [False, True, True]
    states, info = hopfield.recall(network, probes, synchronous=True, max_sweeps=1)
    assert states[0].tolist() == [-1, -1, -1] and not info.cycling[0] and not info.converged[0]


def test_the_energy_has_the_half_that_the_chapter_lacks():
    network = Hopfield(np.array([[0, 1], [1, 0]]), np.array([1.5, 0]))
    assert hopfield.energy(network, np.array([[1, 1], [-1, 1]])).tolist() == [0.5, -0.5]


@pytest.mark.parametrize(("threshold", "table"), [(1, [-1, -1, -1, 1]), (-1, [-1, 1, 1, 1])], ids=["and", "or"])
def test_three_units_compute(threshold, table):
    network = Hopfield(np.array([[0, 0, 1], [0, 0, 1], [1, 1, 0]]), np.array([0, 0, threshold]))
    states, _ = hopfield.recall(network, np.c_[every_state(2), np.zeros(4)], clamped=True)
    assert_close(states, np.c_[every_state(2), table], 0)


def test_four_units_compute_xor_from_any_start():
    # The third unit is the AND of the inputs, and vetoes their OR in the fourth.
    weights = np.array([[0, 0, 4, 1], [0, 0, 4, 1], [4, 4, 0, -2], [1, 1, -2, 0]])
    probes = every_state(4)
    states, _ = hopfield.recall(Hopfield(weights, np.array([0, 0, 4, 1])), probes, clamped=np.arange(4) < 2)
    assert_close(states[:, 3], -probes[:, 0] * probes[:, 1], 0)


def test_recall_is_the_plain_sequential_loop_and_never_raises_the_energy(rng):
    size = 523  # whole blocks and a part of one, on any device
    network = hopfield.store(spins(rng, 20, size)).replace(thresholds=2.0 * rng.integers(-9, 9, size))
    probes, clamped = spins(rng, 5, size), rng.random((5, size)) < 0.2
    path = [probes]
    while len(path) < 2 or (path[-1] != path[-2]).any():
        path.append(plain_sweep(network, path[-1], clamped))
    for sweeps in (1, 2, 100):
        states, info = hopfield.recall(network, probes, clamped=clamped, max_sweeps=sweeps)
        assert_close(states, path[min(sweeps, len(path) - 1)], 0)
    assert_close(info.sweeps, np.diff(path, axis=0).any(-1).sum(0), 0)
    rises = np.diff(hopfield.energy(network, np.array(path)), axis=0)
    assert rises.max() == 0 and rises[0].max() < 0


def test_a_change_runs_down_a_whole_chain_in_one_sweep():
    upper = np.diag(np.arange(63, 0, -1), 1)  # each unit follows the one before it
    probe = np.r_[1, -np.ones(63)]
    states, _ = hopfield.recall(Hopfield(upper + upper.T, np.zeros(64)), probe, clamped=probe > 0, max_sweeps=1)
    assert (states == 1).all()


def test_rounding_breaks_no_tie(rng):
    whole, probes = hopfield.store(spins(rng, 4, 65)), spins(rng, 200, 65)
    assert (probes @ np.asarray(whole.weights) == 0).sum() > 100
    tenths = whole.replace(weights=whole.weights * 0.1)
    assert_close(hopfield.recall(tenths, probes, max_sweeps=1)[0], plain_sweep(whole, probes, probes == 0), 0)


def test_a_tie_keeps_a_known_unit_and_settles_an_unknown_one():
    states, _ = hopfield.recall(Hopfield(np.zeros((3, 3)), np.zeros(3)), np.array([[-1, 0, 1]] * 3))
    assert states.tolist() == [[-1, 1, 1]] * 3


def test_storkeys_rule_is_its_formula(rng):
    patterns, weights = spins(rng, 4, 7), np.zeros((7, 7))
    for x in patterns:
        h = np.array(
            [[sum(weights[i, k] * x[k] for k in range(7) if k not in (i, j)) for j in range(7)] for i in range(7)]
        )
        weights += (np.outer(x, x) - x[:, None] * h.T - h * x) / 7 * (1 - np.eye(7))
    assert_close(hopfield.store(patterns, rule="storkey").weights, weights, 1e-6)


@pytest.mark.parametrize("rule", ["hebb", "storkey"])
def test_storing_in_parts_is_storing_at_once(rng, rule):
    patterns = spins(rng, 8, 7)
    first = hopfield.store(patterns[:4], rule=rule).replace(thresholds=np.ones(7))
    both = jax.jit(hopfield.store, static_argnames="rule")(patterns[4:], rule=rule, onto=first)
    assert_close(both, hopfield.store(patterns, rule=rule).replace(thresholds=np.ones(7)), 1e-6)


def test_small_integers_do_not_wrap():
    assert_close(hopfield.store(np.ones((300, 2), np.int8)).weights, np.array([[0, 300], [300, 0]]), 0)
    assert hopfield.to_spins(np.uint8([0, 1])).tolist() == [-1, 1]
    assert hopfield.to_bits(np.int8([-1, 1])).tolist() == [0, 1]


def test_the_pseudo_inverse_holds_correlated_repeated_and_neighbouring_patterns(rng):
    patterns = np.where(rng.random((40, 64)) < 0.2, 1, -1)
    patterns[1], patterns[2] = patterns[0], patterns[0] * np.r_[-1, np.ones(63)]
    network = hopfield.store(patterns, rule="pseudo-inverse")
    assert_close(network.weights, np.linalg.pinv(patterns, 1e-9) @ patterns * (1 - np.eye(64)), 1e-5)
    assert hopfield.is_stable(network, patterns).all()
    assert not hopfield.is_stable(hopfield.store(patterns), patterns).any()


@pytest.mark.parametrize("random_order", [False, True])
def test_chains_reach_the_boltzmann_distribution_of_their_free_units(random_order):
    network, states = random_network(4), every_state(4)
    energies = -np.einsum("si,ij,sj->s", states, network.weights, states) / 2 + states @ network.thresholds
    expected = np.exp(-energies / 1.7) * (states[:, 1] == 1)
    options = {"temperatures": [5.0] * 2 + [1.7] * 25, "clamped": np.arange(4) == 1, "random_order": random_order}
    chains, path = hopfield.sample(KEY, network, np.ones((10_000, 4)), **options)
    numbers = (np.asarray(chains) > 0) @ [8, 4, 2, 1]
    assert_close(np.bincount(numbers, minlength=16) / 10_000, expected / expected.sum(), 0.012)
    assert_close(path[:, -1], energies[numbers])


def test_sampling_at_zero_temperature_is_recall(rng):
    network, probes = hopfield.store(spins(rng, 4, 7)), every_state(7)
    once = plain_sweep(network, probes, probes == 0)
    assert_close(hopfield.sample(KEY, network, probes, temperatures=0)[0], once, 0)


def test_recall_maps_over_networks_and_traced_nonsense_becomes_nan():
    networks = jax.vmap(hopfield.store)(np.array([THREE_PATTERNS, THREE_PATTERNS * [1, 1, -1], THREE_PATTERNS * 2]))
    states, info = jax.jit(jax.vmap(hopfield.recall, (0, None)))(networks, np.array([A, [0.5, 1, 1]]))
    assert states[:2, 0].tolist() == [[1, 1, -1], [-1, -1, -1]]
    assert np.isnan(states[:, 1]).all() and np.isnan(states[2]).all()
    assert info.converged.tolist() == [[True, False], [True, False], [False, False]]


def test_bad_input_is_refused_by_name():
    network = hopfield.store(THREE_PATTERNS)
    for message, call in {
        "`patterns` must hold": lambda: hopfield.store(THREE_PATTERNS > 0),
        "`patterns` must be a matrix": lambda: hopfield.store(A),
        "`patterns` must have 3": lambda: hopfield.store(np.ones((1, 2)), onto=network),
        "`rule`": lambda: hopfield.store(THREE_PATTERNS, rule="oja"),
        "at once": lambda: hopfield.store(THREE_PATTERNS, rule="pseudo-inverse", onto=network),
        "`probes` must hold.*255": lambda: hopfield.recall(network, np.uint8([255, 0, 1])),
        "`probes` must have 3": lambda: hopfield.recall(network, np.ones(4)),
        "`clamped`": lambda: hopfield.recall(network, A, clamped=np.ones(2, bool)),
        "`network`": lambda: hopfield.energy(network.replace(thresholds=np.zeros(2)), A),
        "`temperatures`": lambda: hopfield.sample(KEY, network, A, temperatures=[1, -1]),
    }.items():
        with pytest.raises((ValueError, AssertionError), match=message):
            call()
    with pytest.warns(UserWarning, match="to_spins"):
        hopfield.energy(random_network(16), np.arange(16) % 2)
