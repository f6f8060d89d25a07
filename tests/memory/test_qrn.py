import functools

import jax
import numpy as np
import optax
import pytest

from gated_jax import data, training
from gated_jax.memory import qrn
from tests.helpers import KEY, assert_close, randomised, sigmoid
from tests.memory.stories import MEMORY, QUESTION, TEST, TRAIN, VOCABULARY, embedded, position_weights

read = jax.jit(qrn.read)


def by_hand(model, memory, question):
    """The recurrence, one fact at a time."""
    model, asked, xs = jax.device_get(model), question[question > 0], []
    for fact in memory[memory.any(1)][::-1]:
        xs.append(embedded("code", model.words, fact))
        for j, i in np.argwhere(fact[:, None] == asked) if model.places is not None else ():
            xs[-1] += position_weights("code", j + 1, None, 6) * (
                model.places[i] + model.places[4 + len(asked) - 1 - i]
            )
    queries = [embedded("code", model.words, question)] * len(xs)

    def sweep(order, reset):
        h, states = 0, {}
        for t in order:
            gates = sigmoid(xs[t] * queries[t] @ model.gates.weights + model.gates.bias)
            candidate = np.tanh(np.r_[xs[t], queries[t]] @ model.candidate.weights + model.candidate.bias)
            states[t] = h = gates[0] * (gates[reset] if reset else 1) * candidate + (1 - gates[0]) * h
        return np.array([states[t] for t in range(len(xs))])

    for _ in range(model.layers - 1):
        queries = sweep(range(len(xs)), 1) + sweep(reversed(range(len(xs))), 2)
    return sweep(range(len(xs)), None)[-1] @ model.output.weights + model.output.bias


@pytest.mark.parametrize(("layers", "matching"), [(1, False), (2, False), (3, True)])
def test_the_products_equal_the_recurrence(layers, matching):
    model = randomised(functools.partial(qrn.init, KEY, 7, words=4, size=6, layers=layers, matching=matching))
    expected = np.array([by_hand(model, *story) for story in zip(MEMORY, QUESTION, strict=True)])
    assert_close(read(model, MEMORY, QUESTION).logits, expected, 1e-3)


def test_it_learns_where_people_are_and_attends_to_the_fact_that_says_so():
    model, (train, test) = (
        qrn.init(KEY, len(VOCABULARY), words=5, size=20, layers=1),
        (data.encode(each, VOCABULARY, slots=8) for each in (TRAIN, TEST)),
    )
    learner = training.gradient(qrn.loss, optax.adam(0.02))
    model = training.fit(KEY, learner, model, train, steps=500, batch_size=32, progress=False).params
    found = read(model, *test[:2])
    assert (found.answer == test.answer).mean() > 0.97
    assert (test.memory[np.arange(len(TEST)), found.attention[:, 0].argmax(1), 4] == test.answer).mean() > 0.9
