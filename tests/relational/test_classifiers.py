import functools
import itertools

import numpy as np
import optax
import pytest
from scipy.special import log_softmax

from gated_jax import training
from gated_jax.relational import four_way, gated_softmax
from tests.helpers import KEY, assert_close, binary_states, dense_tensor, normal, randomised


@pytest.mark.parametrize("factors", [None, 4])
def test_the_gated_softmax_sums_out_every_hidden_state(factors):
    gate, x = randomised(lambda: gated_softmax.init(KEY, (5, 3, 4), factors=factors)), normal(0, 6, 5)
    hs = binary_states(4)
    scores = np.einsum("ijk,ni,bk->njb", dense_tensor(gate.core, 2), x, hs) + hs @ np.asarray(gate.biases[2])
    exact = log_softmax(np.logaddexp.reduce(scores, 2) + np.asarray(gate.biases[1]), 1)
    assert_close(log_softmax(gated_softmax.logits(gate, x), 1), exact)
    assert_close(gated_softmax.loss(KEY, gate, (x, np.arange(6) % 3))[0], -exact[np.arange(6), np.arange(6) % 3].mean())


def test_the_four_way_rbm_classifies_by_enumeration():
    gate, past, frame = randomised(lambda: four_way.init(KEY, (5, 4, 2, 3), factors=6)), normal(0, 5), normal(1, 4)
    scores = np.zeros((3, 4))
    for (label, one_hot), (index, h) in itertools.product(enumerate(np.eye(3)), enumerate(binary_states(2))):
        joint = np.einsum("ijkl,i,j,k,l", dense_tensor(gate.core, 2), past, frame, h, one_hot)
        scores[label, index] = joint + h @ gate.biases[2] + gate.biases[3][label]
    assert_close(log_softmax(four_way.logits(gate, past, frame)), log_softmax(np.logaddexp.reduce(scores, 1)))


@pytest.mark.parametrize("discriminative", [None, 1.0])
def test_the_four_way_rbm_learns_to_classify_and_to_predict(discriminative):
    past, label = normal(0, 2000, 4), np.arange(2000) % 2
    frame = np.where(label[:, None], past, -past[:, ::-1])
    loss = functools.partial(four_way.loss, discriminative=discriminative)
    gate, learner = four_way.init(KEY, (4, 4, 4, 2), factors=16), training.gradient(loss, optax.adam(0.02))
    gate = training.fit(KEY, learner, gate, (past[200:], frame[200:], label[200:]), steps=500, batch_size=64).params
    assert np.mean(four_way.logits(gate, past[:200], frame[:200]).argmax(1) == label[:200]) > 0.9
    assert np.square(four_way.predict(gate, past[:200], label[:200]) - frame[:200]).mean() < 0.1
