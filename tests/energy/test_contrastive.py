import jax
import numpy as np
import optax
import pytest

from gated_jax import training
from gated_jax.energy import contrastive
from tests.energy.tiny import BINARY, CONDITIONAL, MIXED, MODELS, Exact, gradient_of
from tests.helpers import KEY, assert_close

DATA = np.float32([[1, 0, 0, 1], [1, 1, 0, 1], [1, 0, 1, 1], [0, 1, 0, 0], [1, 1, 0, 1]])
NEGATIVES = np.float32([[0, 0, 1, 1], [0, 1, 1, 0], [1, 0, 1, 0]])
FIXED = contrastive.Chains(lambda model: None, lambda *_: (jax.device_put(NEGATIVES), None, {}), persistent=True)


def difference(before, after):
    return jax.tree.map(np.subtract, *jax.device_get((before, after)))


def test_the_long_chain_gradient_is_that_of_the_likelihood():
    data = np.float32([[1, 0, 1.5, 0, 0, 1], [1, 1, -0.5, 0, 1, 0]])
    learner = contrastive.learner(optax.sgd(1.0), contrastive.cd(25))
    state, _ = jax.jit(learner.step)(KEY, learner.init(MIXED), np.tile(data, (20_000, 1)))
    expected = gradient_of(lambda model: -Exact(model).log_p(data).mean(), MIXED)
    assert_close(difference(MIXED, state.params), expected, 0.015)


@pytest.mark.parametrize("centred", [True, (np.linspace(0, 1, 4), 0.2)])
def test_centred_steps_follow_the_centred_gradient_and_at_rate_zero_change_nothing(centred):
    """Melchior, Fischer and Wiskott (2016) give the step in terms of the ordinary parameters."""

    def learner(rate):
        return contrastive.learner(optax.sgd(rate), FIXED, centred=centred)

    step = jax.jit(lambda rate, state, v: learner(rate).step(KEY, state, v))
    state, seen = learner(0.0).init(BINARY), []
    for v in (DATA, 1 - DATA, DATA * DATA[::-1]):
        exact = Exact(state.params)
        h, negative_h = exact.features(v), exact.features(NEGATIVES)
        seen.append(np.r_[v.mean(0), h.mean(0)])
        mu, lam = np.split(np.mean(seen, 0), [4]) if centred is True else (centred[0], np.full(h.shape[1], 0.2))
        weights = (v - mu).T @ (h - lam) / 5 - (NEGATIVES - mu).T @ (negative_h - lam) / 3
        visible = v.mean(0) - NEGATIVES.mean(0) - weights @ lam
        hidden = h.mean(0) - negative_h.mean(0) - mu @ weights
        assert_close(step(0.0, state, v)[0].params, state.params, 1e-5)
        state, metrics = step(1.0, state, v)
        expected = BINARY.replace(visible_bias=visible, hidden_bias=hidden, weights=weights)
        assert_close(difference(state.params, exact.model), expected)
        assert_close(metrics["loss"], exact.free_energy(v).mean() - exact.free_energy(NEGATIVES).mean())


def test_sparsity_and_noise_enter_the_step_and_a_dead_unit_is_pulled_back():
    def loss(model):
        exact = Exact(model)
        rates = exact.features(1 - DATA).mean(0)
        penalty = -2 * (0.1 * np.log(rates) + 0.9 * np.log1p(-rates)).sum()
        return exact.free_energy(1 - DATA).mean() - exact.free_energy(NEGATIVES).mean() + penalty

    model = BINARY.replace(hidden_bias=np.float32([0.5, -30, -1]))
    penalty = contrastive.sparsity(0.1, cost=2.0)
    learner = contrastive.learner(optax.sgd(1.0), FIXED, noise=lambda key, v: 1 - v, penalty=penalty)
    state, metrics = jax.jit(learner.step)(KEY, learner.init(model), DATA)
    assert_close((metrics["loss"], difference(model, state.params)), (loss(model), gradient_of(loss, model)))
    assert np.asarray(state.params.hidden_bias)[1] == pytest.approx(-29.8)


def test_sparsity_refuses_what_is_not_a_rate():
    with pytest.raises(ValueError, match="target"):
        contrastive.sparsity(5)
    with pytest.raises(ValueError, match="Bernoulli"):
        contrastive.sparsity(0.1)(MODELS["spin"], jax.device_put(DATA))


def test_a_conditional_model_learns_a_distribution_for_each_context():
    truths = [CONDITIONAL.exact(context) for context in range(2)]
    x = np.repeat(np.eye(2, dtype=np.float32), 4000, 0)
    v = np.concatenate([truth.draw(4000) for truth in truths])
    start = jax.tree.map(lambda leaf: 0.3 * np.asarray(leaf)[::-1], CONDITIONAL)
    learner = contrastive.learner(optax.adam(optax.linear_schedule(0.05, 0, 1000)), contrastive.cd(8))
    result = training.fit(KEY, learner, start, (x, v), steps=1000, batch_size=200, progress=False)
    for context, truth in enumerate(truths):
        before, after = (truth.p @ np.log(truth.p / model.exact(context).p) for model in (start, result.params))
        assert after < 0.02 < 0.2 < before


@pytest.mark.parametrize(
    ("chains", "centred"), [(contrastive.pcd(), False), (contrastive.tempering(), False), (contrastive.cd(), True)]
)
def test_a_conditional_model_is_refused_what_outlives_a_batch(chains, centred):
    with pytest.raises(ValueError, match="context"):
        contrastive.learner(optax.sgd(0.1), chains, centred=centred).init(CONDITIONAL)
