import functools

import jax
import numpy as np
import optax
import pytest
from scipy import special

from gated_jax import training, units
from gated_jax.energy import contrastive, dbn
from gated_jax.energy.rbm import RBM
from gated_jax.errors import InputError
from tests.energy.tiny import ROWS, Exact, learned, random_rbm
from tests.helpers import KEY, assert_close, assert_same, sigmoid

BERNOULLI = units.Bernoulli()
TOP = random_rbm(units.Mixed((BERNOULLI, units.Softmax()), (2, 3)), 5, hidden_size=4, seed=30, scale=1.5)
TIED = dbn.DBN((random_rbm(BERNOULLI, 4, seed=10), random_rbm(BERNOULLI, 3, hidden_size=2, seed=20), TOP), None, 3)
UNTIED = TIED.replace(generative=(random_rbm(BERNOULLI, 4, seed=40), random_rbm(BERNOULLI, 3, hidden_size=2, seed=50)))
REAL = dbn.DBN((random_rbm(learned(0.3, 1.4), 2), random_rbm(BERNOULLI, 3, hidden_size=4, seed=20)), None, 0)
X, LABELS = np.float32([[1, 0, 0, 1], [0, 1, 1, 1], [1, 1, 0, 0]]), np.array([2, 0, 2])


def code_of(network, x):
    return functools.reduce(lambda state, layer: Exact(layer).features(state), network.upward, x)


def exact_logits(code):
    return -np.stack([Exact(TOP).free_energy(np.c_[code, np.tile(row, (len(code), 1))]) for row in np.eye(3)], -1)


def prior_of_first_hidden_layer(network, top_p):
    return functools.reduce(lambda p, layer: Exact(layer).likelihoods() @ p, network.downward[:0:-1], top_p)


def test_init_stacks_the_sizes_and_makes_room_for_the_label():
    network = jax.eval_shape(lambda: dbn.init(KEY, (7, 6, 5, 4, 3), classes=2))
    assert [layer.sizes for layer in network.layers] == [(7, 6), (6, 5), (5, 4), (6, 3)]
    with pytest.raises(ValueError, match="two hidden layers"):
        dbn.init(KEY, (7, 6))


@pytest.mark.parametrize("depth", range(3))
def test_greedy_trains_one_layer_on_the_probabilities_from_below(depth):
    def step(key, state, v):
        return state._replace(params=jax.tree.map(lambda leaf: leaf + 1, state.params)), {"v": v}

    learner = dbn.greedy(depth, training.Learner(training.State, step))
    state, seen = jax.jit(learner.step)(KEY, learner.init(TIED), (X, LABELS))
    assert_close(seen["v"], [X, Exact(TIED.layers[0]).features(X), np.c_[code_of(TIED, X), np.eye(3)[LABELS]]][depth])
    for index, (before, after) in enumerate(zip(TIED.layers, state.params.layers, strict=True)):
        assert_close(np.asarray(after.weights), np.asarray(before.weights) + (index == depth))


def test_with_a_real_rate_the_first_layer_learns_each_columns_noise(rng):
    x = np.float32(rng.choice([-1, 1], (1000, 1)) + [0.3, 0.6] * rng.normal(size=(1000, 2)))
    network = dbn.init(KEY, (2, 4, 3), visible=units.LearnedGaussian.create(2), data=x)
    learner = dbn.greedy_learners(2, 2000, real_rate=0.1)[0]
    bottom = training.fit(KEY, learner, network, x, steps=2000, batch_size=100).params.layers[0]
    np.testing.assert_allclose(np.sqrt(bottom.visible.variances()), [0.3, 0.6], 0.15)


def test_untying_copies_the_weights():
    network = dbn.untied(TIED)
    assert_same(network.generative, TIED.upward)
    assert network.generative[0].weights is not network.layers[0].weights


def test_the_up_down_gradient_is_the_delta_rule_and_contrastive_divergence():
    def delta(sources, targets, joint, weights, bias):
        """The mean of `source (prediction - target)`, and of the second factor alone."""
        errors = joint.sum(1)[:, None] * sigmoid(sources @ weights + bias) - joint @ targets
        return sources.T @ errors, errors.sum(0)

    loss = functools.partial(dbn.up_down_loss, sweeps=2)
    batch = np.tile(X[0], (ROWS, 1)), np.full(ROWS, 2)
    grad, _ = jax.device_get(jax.jit(jax.grad(loss, 1, has_aux=True))(KEY, UNTIED, batch))
    upward, downward, top = list(map(Exact, UNTIED.upward)), list(map(Exact, UNTIED.downward)), Exact(TOP)

    p = (upward[0].v == X[0]).all(1)
    for up, down, found in zip(upward, downward, grad.generative, strict=True):
        joint = p[:, None] * up.posterior(up.v)
        expected = delta(up.h, up.v, joint.T, down.model.weights.T, down.model.visible_bias)
        assert_close((found.weights.T, found.visible_bias), expected, 0.012)
        p = joint.sum(0)

    awake = np.outer(p, [0, 0, 1]).ravel()
    dream = awake @ np.linalg.matrix_power(top.posterior(top.v) @ top.likelihoods().T, 2)
    assert_close(grad.top.weights, top.v.T * (dream - awake) @ top.features(top.v), 0.012)

    p = dream.reshape(4, 3).sum(1)
    for up, down, found in zip(upward[::-1], downward[::-1], grad.upward[::-1], strict=True):
        joint = down.likelihoods() * p
        expected = delta(up.v, up.h, joint, up.model.weights, up.model.hidden_bias)
        assert_close((found.weights, found.hidden_bias), expected, 0.012)
        p = joint.sum(1)


def test_labels_are_ranked_by_the_top_free_energy():
    expected = special.log_softmax(exact_logits(code_of(UNTIED, X)), -1)
    assert_close(special.log_softmax(np.asarray(jax.jit(dbn.logits)(UNTIED, X)), -1), expected)
    assert_close(dbn.classify(UNTIED, X), expected.argmax(-1))
    loss = jax.jit(dbn.discriminative_loss)
    error = 100 * (expected.argmax(-1) != LABELS).mean()
    assert_close(loss(KEY, UNTIED, (X, LABELS)), (-expected[range(3), LABELS].mean(), {"error": error}))
    for label in (-1, 3):
        assert np.isnan(loss(KEY, UNTIED, (X, np.array([0, 1, label])))[0])


@pytest.mark.parametrize(("network", "x"), [(UNTIED, X), (REAL, np.float32([[0.5, -1], [-0.25, 2]]))])
def test_the_bound_is_the_likelihood_less_the_divergence_of_the_posterior(network, x):
    top, bottom = Exact(network.top), Exact(network.downward[0])
    own = bottom.scores(x) - np.log(bottom.joint.sum(0)) - bottom.log_z
    # Each is laid out by row, then by the state of each hidden layer.
    log_joint, q = own, Exact(network.upward[0]).posterior(x)
    for up, down in zip(map(Exact, network.upward[1:]), map(Exact, network.downward[1:]), strict=True):
        log_joint, q = log_joint[..., None] + np.log(down.likelihoods()), q[..., None] * up.posterior(up.v)
    log_joint = (log_joint + np.log(top.p.reshape(-1, network.classes or 1).sum(1))).reshape(len(x), -1)
    q = q.reshape(len(x), -1)
    found = np.asarray(dbn.likelihood_bound(KEY, network, np.tile(x, (4000, 1, 1)), log_z=top.log_z, samples=10))
    np.testing.assert_allclose(found.mean(0), (q * (log_joint - np.log(q))).sum(1), atol=0.03)
    assert (found.mean(0) < special.logsumexp(log_joint, 1)).all()


def test_the_bound_is_tight_when_the_top_is_the_bottom_transposed():
    bottom = REAL.layers[0]
    top = REAL.top.replace(
        visible_bias=bottom.hidden_bias,
        hidden=bottom.visible,
        hidden_bias=bottom.visible_bias,
        weights=np.asarray(bottom.weights).T,
    )
    exact = Exact(bottom)
    x = exact.draw(5)
    bound = dbn.likelihood_bound(KEY, dbn.DBN((bottom, top), None, 0), x, log_z=exact.log_z, samples=1)
    assert_close(bound, exact.log_p(x))


def test_samples_match_enumeration_with_and_without_a_label():
    bottom, joint = Exact(UNTIED.downward[0]), Exact(TOP).p.reshape(4, 3)
    means = bottom.likelihoods().T @ bottom.v

    def check(samples, top_p):
        shares = (np.abs(np.asarray(samples)[:, None] - means).max(-1) < 1e-4).mean(0)
        assert_close(shares, prior_of_first_hidden_layer(UNTIED, top_p / top_p.sum()), 0.015)

    check(dbn.sample(KEY, UNTIED, 10_000, sweeps=40), joint.sum(1))
    labels = np.r_[-1, 3, np.repeat(range(3), 10_000)]
    with pytest.raises(ValueError, match="from 0 to 2, and one is -1"):
        dbn.sample(KEY, UNTIED, len(labels), label=labels)
    samples = np.asarray(jax.jit(lambda label: dbn.sample(KEY, UNTIED, len(label), label=label, sweeps=40))(labels))
    assert np.isnan(samples[:2]).all()
    for label in range(3):
        check(samples[labels == label], joint[:, label])


def test_drawn_samples_add_the_visible_units_variance_to_that_of_the_means():
    means, drawn = (np.asarray(dbn.sample(KEY, REAL, 20_000, sweeps=5, mean=mean)) for mean in (True, False))
    assert_close((drawn - means).mean(0), np.zeros(2), 0.04)
    np.testing.assert_allclose((drawn - means).var(0), REAL.layers[0].visible.variances(), 0.04)


@pytest.mark.slow
def test_a_population_learns_to_classify_with_its_top_layer(rng):
    labels = rng.integers(3, size=300)
    x = np.float32(np.repeat(np.eye(3), 4, 1)[labels] != (rng.random((300, 12)) < 0.05))
    weights = np.float32(np.kron(np.eye(3), np.ones((4, 2))))  # two hidden units watch each class's pixels
    bottom = RBM(BERNOULLI, BERNOULLI, np.zeros(12, np.float32), np.full(6, -6, np.float32), 3 * weights)
    top = random_rbm(units.Mixed((BERNOULLI, units.Softmax()), (6, 3)), 9, hidden_size=10, scale=0.01)
    networks = jax.tree.map(lambda leaf: np.stack([np.asarray(leaf)] * 2), dbn.DBN((bottom, top), None, 3))
    optimizer = optax.adam(optax.linear_schedule(0.03, 0, 1000))
    learner = dbn.greedy(1, contrastive.learner(optimizer, contrastive.pcd(chains=30), centred=True))
    keys = jax.random.split(KEY, 2)
    networks = training.fit(keys, learner, networks, (x, labels), steps=1000, batch_size=30, progress=False).params
    assert (np.mean(np.asarray(jax.vmap(dbn.classify, (0, None))(networks, x)) == labels, 1) > 0.95).all()
    assert not np.allclose(*np.asarray(networks.top.weights))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: dbn.up_down_loss(KEY, TIED, (X, LABELS)), "untied"),
        (lambda: dbn.greedy(3, training.Learner(None, None)).init(TIED), "layers 0 to 2"),
        (lambda: dbn.greedy(0, training.Learner(None, None)).init(UNTIED), "tied"),
        (lambda: dbn.discriminative_loss(KEY, TIED, X), "a batch is"),
        (lambda: dbn.discriminative_loss(KEY, TIED, (X, LABELS[:, None])), "integers of shape"),
        (lambda: dbn.discriminative_loss(KEY, TIED, (X, LABELS > 0)), "integers of shape"),
        (lambda: dbn.classify(REAL, X[:, :2]), "no labels"),
    ],
)
def test_misuse_is_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_grey_pixels_have_no_bound():
    with pytest.raises(InputError, match="binarise"):
        dbn.likelihood_bound(KEY, TIED, X / 2, log_z=0.0)
