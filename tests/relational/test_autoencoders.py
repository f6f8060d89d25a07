import functools

import jax
import numpy as np
import optax
import pytest
from scipy.special import log_softmax, softmax

from gated_jax import gating, noise, relational, training, units
from gated_jax.relational import clustering, conditional, gae, hybrid, synchrony
from tests.helpers import KEY, assert_close, dense_pre_activation, normal, random_gate, randomised, sigmoid


def test_walkback_scores_each_step_against_the_clean_input():
    gate, x, label = (
        randomised(lambda: conditional.init(KEY, (5, 3, 2), factors=4)),
        sigmoid(normal(0, 6, 5)),
        np.arange(6) % 3,
    )

    def cost(seen):
        h = np.maximum(dense_pre_activation(gate, [seen, np.eye(3)[label], None], 2), 0)
        logits = dense_pre_activation(gate, [None, np.eye(3)[label], h], 0)
        return (np.logaddexp(0, logits) - logits * x).sum(1).mean()

    assert_close(conditional.walkback_loss(KEY, gate, (x, label), sweeps=1, noise=lambda key, x: 1 - x), cost(1 - x))
    assert_close(
        conditional.walkback_loss(KEY, gate, (x, label), sweeps=3, noise=lambda key, x: 0 * x + 1),
        cost(np.ones((6, 5))),
    )


def test_the_chain_draws_both_patterns_of_the_asked_class_and_no_other(rng):
    patterns, which = np.eye(4, dtype=np.float32).repeat(6, 1), rng.integers(4, size=1000)
    learner = training.gradient(functools.partial(conditional.walkback_loss, sweeps=2), optax.adam(0.02))
    gate = training.fit(
        KEY,
        learner,
        conditional.init(KEY, (24, 2, 8), factors=16),
        (patterns[which], which // 2),
        steps=400,
        batch_size=64,
    ).params
    drawn = (conditional.sample(KEY, gate, np.arange(2).repeat(100)) @ patterns.T).argmax(1).tolist()
    assert (set(drawn[:100]), set(drawn[100:])) == ({0, 1}, {2, 3})


def test_the_hybrid_loss_is_the_weighted_sum():
    model, x, y, label = (
        randomised(lambda: hybrid.init(KEY, random_gate(), classes=3)),
        normal(0, 6, 5),
        normal(1, 6, 3),
        np.arange(6) % 3,
    )
    logits = (
        sigmoid(dense_pre_activation(model.gate, [x, y, None], 2)) @ model.classifier.weights + model.classifier.bias
    )
    expected = 0.3 * gae.loss(KEY, model.gate, (x, y)) - 2 * log_softmax(logits, 1)[np.arange(6), label].mean()
    assert_close(hybrid.loss(KEY, model, (x, y, label), generative=0.3, discriminative=2)[0], expected)


def test_the_synchrony_autoencoder_and_its_contraction():
    gate, x, y = randomised(lambda: synchrony.init(KEY, (5, 3, 4))), normal(0, 5), normal(1, 3)
    (wx, wy, _), (_, by, bh) = jax.device_get((gate.core.inward, gate.biases))
    h = sigmoid((x @ wx) * (y @ wy) + bh)
    assert_close((gating.o(gate, x, y), gae.reconstruct(gate, x, y)), (h, wy @ (h * (x @ wx)) + by))
    jacobians = jax.jacobian(gating.o, (1, 2))(gate, x, y)
    assert_close(synchrony.contraction(gate, x, y), sum((each**2).sum() for each in jacobians))
    penalty = synchrony.loss(KEY, gate, (x, y), contractive=3.0) - gae.loss(KEY, gate, (x, y))
    assert_close(penalty, 3 * synchrony.contraction(gate, x, y))
    blank = synchrony.loss(KEY, gate, (x, y), contractive=0.0, noise=lambda key, v: 0 * v)
    assert_close(blank, (np.square(x - gate.biases[0]).sum() + np.square(y - gate.biases[1]).sum()) / 2)
    with pytest.raises(ValueError, match="Bernoulli"):
        synchrony.contraction(gate.replace(units=(units.Gaussian(),) * 3), x, y)


def test_clustering_follows_its_equations_with_a_modality_missing():
    model, x = (
        jax.device_get(
            randomised(lambda: clustering.init(KEY, (np.ones((3, 5)), np.ones((3, 4))), hidden=2, factors=6))
        ),
        normal(0, 7, 5),
    )
    probabilities = softmax(x @ model.sorters[0].weights + model.sorters[0].bias, 1)
    c = np.eye(3)[probabilities.argmax(1)]
    h = np.logaddexp(0, dense_pre_activation(model.gates[0], [x - c @ model.centres[0], c, None], 2))
    assert_close(jax.jit(clustering.memberships)(model, x, None), probabilities)
    assert_close(
        jax.jit(clustering.reconstruct)(model, x, None)[1],
        c @ model.centres[1] + dense_pre_activation(model.gates[1], [None, c, h], 0),
    )
    with pytest.raises(ValueError, match="2 modalities"):
        clustering.memberships(model, x)


def test_the_clustering_loss_shares_each_row_among_its_likeliest_clusters():
    model = jax.device_get(randomised(lambda: clustering.init(KEY, (np.ones((3, 5)),), hidden=2, factors=6)))
    (sorter,), (centres,), (gate,), x = model.sorters, model.centres, model.gates, normal(0, 7, 5)
    log_c, c, residuals = log_softmax(x @ sorter.weights + sorter.bias, 1), np.eye(3), x[:, None] - centres
    h = np.logaddexp(0, dense_pre_activation(gate, [residuals, c, None], 2))
    e, d = (
        np.square(each).sum(-1) / 2 for each in (residuals - dense_pre_activation(gate, [None, c, h], 0), residuals)
    )
    r = softmax(np.where(log_c > log_c.min(1, keepdims=True), -e - 0.5 * d, -np.inf), 1)
    found = jax.jit(functools.partial(clustering.loss, rivals=2, compactness=0.5))(KEY, model, (x,))
    assert_close(found, ((r * (e + d - log_c)).sum(1).mean(), {"reconstruction": (r * e).sum(1).mean()}))
    with pytest.raises(ValueError, match="rivals"):
        clustering.loss(KEY, model, (x,), rivals=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", relational.PRESETS)
def test_each_preset_learns(name):
    preset, x = relational.PRESETS[name], np.asarray(noise.binarise(KEY, jax.numpy.full((200, 6), 0.2)))
    y, label = np.roll(x, 1, 1), x[:, 0].astype(int)
    batch = x if preset.batch == "x" else (x, *[y] * (", y" in preset.batch), *[label] * ("label" in preset.batch))
    model = preset.init(KEY, (6, 6 if ", y" in preset.batch or preset.batch == "x" else 2, 4), factors=12)
    result = training.fit(KEY, preset.learner(optax.adam(0.02)), model, batch, steps=300, batch_size=50, log_every=10)
    if name == "memisevic-hinton-2010":  # whose loss is no measure of fit
        assert relational.relative_error(gae.reconstruct(result.params, x, y), y) < 0.3
    else:
        assert result.history[-1]["loss"] < 0.8 * result.history[0]["loss"]
