import functools

import jax
import numpy as np
import optax
import pytest
from scipy.special import log_softmax, softmax

from gated_jax import gating, noise, relational, training, units
from gated_jax.relational import clustering, conditional, gae, hybrid, pyramid, synchrony
from tests.helpers import KEY, assert_close, dense_drive, normal, random_gate, randomised, sigmoid


def test_walkback_scores_each_step_against_the_clean_input():
    gate, x, label = (
        randomised(lambda: conditional.init(KEY, (5, 3, 2), factors=4)),
        sigmoid(normal(0, 6, 5)),
        np.arange(6) % 3,
    )

    def cost(seen):
        h = np.maximum(dense_drive(gate, [seen, np.eye(3)[label], None], 2), 0)
        drive = dense_drive(gate, [None, np.eye(3)[label], h], 0)
        return (np.logaddexp(0, drive) - drive * x).sum(1).mean()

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
    logits = sigmoid(dense_drive(model.gate, [x, y, None], 2)) @ model.classifier.weights + model.classifier.bias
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
    chances = softmax(x @ model.sorters[0].weights + model.sorters[0].bias, 1)
    c = np.eye(3)[chances.argmax(1)]
    h = np.logaddexp(0, dense_drive(model.gates[0], [x - c @ model.centres[0], c, None], 2))
    assert_close(jax.jit(clustering.memberships)(model, x, None), chances)
    assert_close(
        jax.jit(clustering.reconstruct)(model, x, None)[1],
        c @ model.centres[1] + dense_drive(model.gates[1], [None, c, h], 0),
    )
    with pytest.raises(ValueError, match="2 modalities"):
        clustering.memberships(model, x)


def test_cluster_accuracy_gives_each_cluster_its_commonest_label():
    assert relational.cluster_accuracy([0, 0, 0, 1, 1, 2], list("aabbbb")) == 5 / 6


def test_a_pyramid_applies_its_top_mapping_and_encodes_what_it_predicts():
    gates = randomised(lambda: pyramid.init(KEY, (5, 4, 3, 2), factors=6))
    frames = list(0.3 * normal(0, 5, 5))
    found = pyramid.rollout(gates, np.array(frames), 3)
    for _ in range(3):
        levels = [np.array(frames)]
        for gate in gates:
            h = sigmoid(dense_drive(gate, [levels[-1][:-1], levels[-1][1:], None], 2))
            levels.append(4 * h - 2)
        above = levels.pop()[-1]
        for gate, level in zip(gates[::-1], levels[::-1], strict=True):
            above = dense_drive(gate, [level[-1], None, (above + 2) / 4], 1)
        frames.append(above)
    assert_close(found, np.array(frames[5:]), 1e-3)
    assert_close(pyramid.prediction_loss(KEY, gates, np.array(frames[1:]) + np.eye(7, 5, -6)), 1 / 6, 1e-3)
    with pytest.raises(ValueError, match="4 or more"):
        pyramid.rollout(gates, np.array(frames[:3]), 1)


def test_a_pyramid_of_binary_frames_predicts_by_cross_entropy():
    gate = random_gate(sizes=(5, 5, 2), units=units.Bernoulli())
    a, b, c = frames = sigmoid(normal(0, 3, 5))
    drive = dense_drive(gate, [b, None, sigmoid(dense_drive(gate, [a, b, None], 2))], 1)
    assert_close(jax.jit(pyramid.prediction_loss)(KEY, (gate,), frames), (np.logaddexp(0, drive) - drive * c).sum())


def test_reconstruction_trains_each_layer_of_a_pyramid_apart():
    gates, frames = randomised(lambda: pyramid.init(KEY, (5, 4, 3), factors=6)), normal(0, 2, 3, 5)
    found = jax.jit(jax.grad(functools.partial(pyramid.reconstruction_loss, noise=noise.clean), 1))(KEY, gates, frames)
    assert_close(found[0], jax.jit(jax.grad(gae.loss, 1))(KEY, gates[0], (frames[:, :-1], frames[:, 1:])), 1e-3)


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


@pytest.mark.parametrize(("sizes", "factors", "tied"), [((4, 4, 3), 7, False), ((4, 5, 6), 2, True)])
def test_a_pooling_start_keeps_the_gates_form_and_gives_every_unit_a_factor(sizes, factors, tied):
    fresh = gating.factored(KEY, sizes, factors=factors, tied=tied)
    core = (gate := gae.pooling_start(fresh)).core
    assert jax.tree.structure(gate) == jax.tree.structure(fresh)
    assert np.array_equal(core.filters(0), core.filters(1)) == (sizes[0] == sizes[1])
    assert all(np.array_equal(core.filters(layer), core.filters(layer, outward=True)) for layer in range(3))
    pooled = np.asarray(core.filters(2)) > 0.2
    assert pooled.any(0).all() and pooled.any(1).all() and pooled.sum() == max(pooled.shape)
    assert len(np.unique(core.filters(2), axis=0)) == sizes[2]  # or two units would stay alike
    with pytest.raises(ValueError, match="factored"):
        gae.pooling_start(gating.dense(KEY, sizes))
