import functools

import jax
import numpy as np
import pytest

from gated_jax import noise, units
from gated_jax.relational import gae, pyramid
from tests.helpers import KEY, assert_close, dense_pre_activation, normal, random_gate, randomised, sigmoid


def test_a_pyramid_applies_its_top_mapping_and_encodes_what_it_predicts():
    gates = randomised(lambda: pyramid.init(KEY, (5, 4, 3, 2), factors=6))
    frames = list(0.3 * normal(0, 5, 5))
    found = pyramid.rollout(gates, np.array(frames), 3)
    for _ in range(3):
        levels = [np.array(frames)]
        for gate in gates:
            h = sigmoid(dense_pre_activation(gate, [levels[-1][:-1], levels[-1][1:], None], 2))
            levels.append(4 * h - 2)
        above = levels.pop()[-1]
        for gate, level in zip(gates[::-1], levels[::-1], strict=True):
            above = dense_pre_activation(gate, [level[-1], None, (above + 2) / 4], 1)
        frames.append(above)
    assert_close(found, np.array(frames[5:]), 1e-3)
    assert_close(pyramid.prediction_loss(KEY, gates, np.array(frames[1:]) + np.eye(7, 5, -6)), 1 / 6, 1e-3)
    with pytest.raises(ValueError, match="4 or more"):
        pyramid.rollout(gates, np.array(frames[:3]), 1)


def test_a_pyramid_of_binary_frames_predicts_by_cross_entropy():
    gate = random_gate(sizes=(5, 5, 2), units=units.Bernoulli())
    a, b, c = frames = sigmoid(normal(0, 3, 5))
    logits = dense_pre_activation(gate, [b, None, sigmoid(dense_pre_activation(gate, [a, b, None], 2))], 1)
    assert_close(jax.jit(pyramid.prediction_loss)(KEY, (gate,), frames), (np.logaddexp(0, logits) - logits * c).sum())


def test_reconstruction_trains_each_layer_of_a_pyramid_apart():
    gates, frames = randomised(lambda: pyramid.init(KEY, (5, 4, 3), factors=6)), normal(0, 2, 3, 5)
    found = jax.jit(jax.grad(functools.partial(pyramid.reconstruction_loss, noise=noise.clean), 1))(KEY, gates, frames)
    assert_close(found[0], jax.jit(jax.grad(gae.loss, 1))(KEY, gates[0], (frames[:, :-1], frames[:, 1:])), 1e-3)
