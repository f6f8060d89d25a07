import functools

import jax
import numpy as np
import optax
import pytest
from scipy.special import softmax

from gated_jax import data, training
from gated_jax.memory import memn2n
from tests.helpers import KEY, assert_close, randomised, sigmoid
from tests.memory.stories import MEMORY, QUESTION, TEST, TRAIN, VOCABULARY, embedded

read = jax.jit(memn2n.read)


def network(vocabulary=7, **form):
    return randomised(functools.partial(memn2n.init, KEY, vocabulary, words=4, slots=5, size=6, **form))


def by_hand(model, memory, question, linear):
    model, name, facts = jax.device_get(model), model.encoding.name, memory[memory.any(1)]
    u, attention = embedded(name, model.words[0], question), []
    for hop in range(model.hops):
        pairs = [(hop, hop), (hop + 1, hop + 1)] if model.transition is None else [(1, 0), (2, 1)]
        m, c = (
            np.array([embedded(name, model.words[w], f) + model.ages[t][i] for i, f in enumerate(facts)])
            for w, t in pairs
        )
        empty = np.zeros(0 if model.masked else model.slots - len(facts))
        p = m @ u if linear else softmax(np.r_[m @ u, empty])[: len(facts)]
        u = u if model.transition is None else u @ model.transition
        gate = sigmoid(u @ model.gates[hop][0] + model.gates[hop][1]) if model.gates else None
        u = u + p @ c if gate is None else p @ c * gate + u * (1 - gate)
        u = np.maximum(u, 0) if model.rectified else u
        attention.append(np.pad(p, (0, len(memory) - len(facts))))
    return model.words[-1] @ u, np.array(attention)


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"encoding": "paper", "gated": True, "hops": 2},
        {"encoding": "bag", "tying": "layer-wise", "rectified": True, "hops": 4},
        {"masked": False},
        {"vocabulary": 300, "encoding": "paper"},
    ],
    ids=str,
)
def test_the_hops_follow_the_equations(form):
    model = network(**form)
    for linear in (False, True):
        found = read(model, MEMORY, QUESTION, linear=linear)
        for row in range(2):
            assert_close(tuple(each[row] for each in found), by_hand(model, MEMORY[row], QUESTION[row], linear), 2e-3)


@pytest.mark.parametrize("masked", [True, False])
def test_padding_changes_nothing(masked):
    model = network(masked=masked)
    padded = read(model, np.pad(MEMORY, ((0, 0), (0, 2), (0, 3))), np.pad(QUESTION, ((0, 0), (0, 1))))
    assert_close(padded.logits, read(model, MEMORY, QUESTION).logits)


def test_time_noise_makes_facts_older_and_keeps_their_order():
    model, batch, loss = network(), (MEMORY[:, :2], QUESTION, np.array([1, 2])), jax.jit(memn2n.loss)
    spread = np.zeros((2, 4, 4), int)
    spread[:, 1::2] = MEMORY[:, :2]
    assert_close(loss(KEY, model, batch, gaps=1.0), loss(KEY, model, (spread, *batch[1:])))


def test_bad_stories_are_not_answered():
    assert np.isnan(read(network(), MEMORY + 1, QUESTION).logits[0]).all()
    with pytest.raises(ValueError, match="holds 5"):
        read(network(), MEMORY.repeat(2, 1), QUESTION)
    with pytest.raises(ValueError, match="`question`"):
        read(network(), MEMORY, QUESTION[:1])


def test_it_learns_where_people_are_after_a_linear_start():
    model, (train, test) = (
        memn2n.init(KEY, len(VOCABULARY), words=5, slots=10),
        (data.encode(each, VOCABULARY, slots=8) for each in (TRAIN, TEST)),
    )
    learner = memn2n.learner(optax.adam(0.01), linear_steps=100)
    model = training.fit(KEY, learner, model, train, steps=1000, batch_size=32, progress=False).params
    assert (read(model, *test[:2]).answer == test.answer).mean() > 0.97


def test_a_step_with_20000_words_needs_little_memory():
    model = jax.eval_shape(lambda: memn2n.init(KEY, 20_000, words=12))
    batch = np.ones((32, 50, 12), int), np.ones((32, 12), int), np.ones(32, int)
    compiled = jax.jit(jax.grad(lambda *given: memn2n.loss(KEY, *given)[0])).lower(model, batch).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 64e6
