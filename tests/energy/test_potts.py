import itertools

import jax
import numpy as np
import optax
import pytest
from scipy import special

from gated_jax import training, units
from gated_jax.energy import contrastive, potts, rbm
from gated_jax.errors import InputError
from tests.energy.tiny import BINARY, POTTS, Exact, learned, random_rbm
from tests.helpers import KEY, assert_close, normal

DRELU = units.DReLU(*jax.device_put(list(normal(9, 3, 2) / 2)))
MIXTURE = random_rbm(POTTS.visible, 6, units.Mixed((DRELU, units.Categorical(3)), (2, 3)), 5)
V, WEIGHTS = Exact(POTTS).draw(7), np.float32([3, 0, 1, 1, 5, 2, 1])
GRID = np.linspace(-25, 25, 5001)[:, None, None]


def on_grid(model, v):
    """Minus the energy of the two DReLU units, along the grid, for each row."""
    plus, minus, theta = (np.asarray(leaf, float) for leaf in jax.tree.leaves(model.hidden))
    pre_activation = (v @ np.asarray(model.weights, float) + np.asarray(model.hidden_bias))[:, :2]
    return pre_activation * GRID - np.exp(np.where(GRID > 0, plus, minus)) * GRID**2 / 2 - theta * np.abs(GRID)


def free_energy(model, v):
    """Of a model like `MIXTURE`, up to a constant."""
    components = (v @ np.asarray(model.weights, float) + np.asarray(model.hidden_bias))[:, 2:]
    real = special.logsumexp(on_grid(model, v), 0).sum(1)
    return -v @ np.asarray(model.visible_bias, float) - real - special.logsumexp(components, 1)


def variances(model, weights):
    p = np.average(special.softmax(on_grid(model, V), 0), 1, weights)
    return (p * GRID[:, 0] ** 2).sum(0) - (p * GRID[:, 0]).sum(0) ** 2


def norms(free_energy, v, sites, weights=None):
    """From central differences. Each site is a matrix that takes its units to its states in the zero-sum gauge."""
    steps = 1e-3 * np.eye(v.shape[1])

    def curvature(a, b):
        return np.average(sum(s * t * free_energy(v + s * a + t * b) for s in (1, -1) for t in (1, -1)), 0, weights)

    hessian = np.array([[curvature(a, b) for a in steps] for b in steps]) / 4e-6
    return np.array([[np.linalg.norm(a @ hessian @ b.T) * (a is not b) for a in sites] for b in sites])


def test_normalising_gives_unit_variance_and_keeps_the_distribution():
    normalise = jax.jit(lambda rate: rbm.normalise_hidden(MIXTURE, V, weights=WEIGHTS, rate=rate))
    whole, half, states = normalise(1.0), normalise(0.5), Exact(POTTS).v
    before = variances(MIXTURE, WEIGHTS)
    assert np.abs(np.log(before)).min() > 0.3
    assert_close((variances(whole, WEIGHTS), variances(half, WEIGHTS)), (np.ones(2), np.sqrt(before)))
    assert np.ptp(free_energy(whole, states) - free_energy(MIXTURE, states)) < 1e-4
    assert_close(jax.jit(rbm.normalise_hidden)(POTTS, V), POTTS, 0)


def test_the_penalty_spares_the_components_and_cannot_be_lowered_by_rescaling():
    lengths = np.abs(np.asarray(MIXTURE.weights)[:, :2]).sum(0)
    penalty = jax.jit(potts.squared_l1(0.25))
    assert_close(penalty(MIXTURE, V), 0.25 / 12 * lengths**2 @ variances(MIXTURE, None))
    assert_close(penalty(POTTS, V), 0.25 / 12 * (np.abs(np.asarray(POTTS.weights)[:, :2]).sum(0) ** 2).sum())


def test_couplings_are_the_free_energys_curvature_with_or_without_the_gap():
    centred = np.kron(np.eye(2), np.eye(3) - 1 / 3).reshape(2, 3, 6)
    covariance = potts.hidden_covariance(MIXTURE, V, weights=WEIGHTS)
    for gap, kept in ((None, [0, 1, 2]), (1, [0, 2])):
        expected = norms(lambda v: free_energy(MIXTURE, v), V, list(centred[:, kept]), WEIGHTS)
        assert_close(potts.couplings_from(MIXTURE, covariance, gap=gap, corrected=False), expected, 1e-3)


def test_every_kind_of_column_is_a_site_and_the_average_product_is_taken_off():
    visible = units.Mixed((units.Bernoulli(), learned(0.4), units.Spin(), units.Softmax()), (2, 1, 1, 3))
    exact, unit = Exact(model := random_rbm(visible, 7)), np.eye(7)
    sites = [np.outer([-0.5, 0.5], unit[0]), np.outer([-0.5, 0.5], unit[1]), unit[2:3], np.outer([-1, 1], unit[3])]
    raw = norms(exact.free_energy, v := exact.draw(5), [*sites, (np.eye(3) - 1 / 3) @ unit[4:]])
    means = raw.sum(1) / 4
    assert_close(potts.couplings(model, v), (raw - np.outer(means, means) / means.mean()) * (1 - np.eye(5)))


def test_no_weights_give_no_couplings_and_long_sequences_need_little_memory():
    assert not np.asarray(potts.couplings_from(BINARY, np.zeros((3, 3), np.float32))).any()
    model = jax.eval_shape(lambda: rbm.init(KEY, (500 * 21, 100), visible=units.Categorical(21)))
    compiled = jax.jit(potts.couplings_from).lower(model, np.eye(100, dtype=np.float32)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 100e6


@pytest.mark.slow
def test_training_finds_the_pairs_of_a_planted_model(rng):
    pairs, letters = [(0, 5), (2, 9), (3, 4)], rng.integers(4, size=(3000, 10))
    for first, second in pairs:
        letters[:, second] = np.where(rng.random(3000) < 0.6, rng.permutation(4)[letters[:, first]], letters[:, second])
    v = np.eye(4, dtype=np.float32)[letters].reshape(3000, 40)
    model = rbm.init(KEY, (40, 12), visible=units.Categorical(4), hidden=units.DReLU.create(12), data=v)
    learner = contrastive.learner(optax.adam(0.01), contrastive.pcd(), penalty=potts.squared_l1(0.05))
    scores = np.asarray(potts.couplings(training.fit(KEY, learner, model, v, steps=800, batch_size=100).params, v))
    others = [scores[pair] for pair in itertools.combinations(range(10), 2) if pair not in pairs]
    assert min(scores[pair] for pair in pairs) > 3 * max(others) > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: potts.couplings_from(POTTS, np.eye(6), gap=3), "from 0 to 2"),
        (lambda: potts.couplings_from(BINARY, np.eye(3), gap=0), "has none"),
        (lambda: potts.couplings_from(POTTS, np.eye(5)), "`covariance`"),
        (lambda: potts.couplings(POTTS, V, weights=WEIGHTS - 1), "not negative"),
        (lambda: potts.couplings(POTTS, V, weights=0 * WEIGHTS), "not all 0"),
        (lambda: potts.squared_l1(-1.0), "`cost`"),
        (lambda: potts.squared_l1(1.0)(POTTS.flipped(), jax.device_put(V)), "needs an `RBM`"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, InputError), match=message):
        call()
