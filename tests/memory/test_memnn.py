import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from gated_jax import data, training
from gated_jax.memory import memnn
from tests.helpers import KEY, assert_close, normal, randomised
from tests.memory.stories import MEMORY, QUESTION, TEST, TRAIN, VOCABULARY

MODEL = jax.device_get(randomised(functools.partial(memnn.init, KEY, 7, size=5)))


def bag(ids):
    return np.bincount(ids[ids > 0], minlength=7)


def context(scorer, row, found):
    return bag(QUESTION[row]) @ scorer.question + sum(
        bag(MEMORY[row, slot]) @ scorer.retrieved[hop] for hop, slot in enumerate(found)
    )


def triple(row, found, y, other):
    last = found[-1] if found else -1
    times = np.where([last > y, last > other, y > other], 1, -1) @ MODEL.times
    return context(MODEL.output, row, found) @ (
        (bag(MEMORY[row, y]) - bag(MEMORY[row, other])) @ MODEL.output.candidate + times
    )


def test_answers_follow_the_papers_algorithm():
    words, slots = memnn.answer(MODEL, MEMORY, QUESTION)
    for row, count in enumerate((3, 1)):
        found = []
        for _ in range(2):
            winner = count - 1
            for slot in reversed(range(count - 1)):
                winner = slot if triple(row, found, slot, winner) > 0 else winner
            found.append(winner)
        assert slots[row].tolist() == found
        assert words[row, 0] == 1 + (MODEL.response.candidate[1:] @ context(MODEL.response, row, found)).argmax()


def test_a_non_linear_network_retrieves_by_both_embeddings():
    model = jax.device_get(randomised(functools.partial(memnn.init, KEY, 7, size=5, non_linear=True)))
    model, scorer = model.replace(times=0 * model.times), model.output  # then the best score wins every comparison
    features, questions = normal(0, 6, 7), normal(1, 20, 7)

    def embedded(summed):
        return np.tanh(np.tanh(summed) @ scorer.hidden)

    facts, asked = embedded(features @ scorer.candidate), questions @ scorer.question
    first = (embedded(asked) @ facts.T).argmax(1)
    second = (embedded(asked + features[first] @ scorer.retrieved[0]) @ facts.T).argmax(1)
    memory = memnn.Memory(features, np.ones(6, bool))
    slots = jax.jit(jax.vmap(memnn.retrieve, (None, 0, None)))(model, questions, memory)
    np.testing.assert_array_equal(slots.T, [first, second])


def test_the_loss_is_the_margin_loss_in_both_orders():
    support, expected = [2, 0], 0
    for hop, right in enumerate(support):
        for wrong in set(range(3)) - {right}:
            expected += max(0.5 - triple(0, support[:hop], right, wrong), 0) + max(
                0.5 + triple(0, support[:hop], wrong, right), 0
            )
    scores = MODEL.response.candidate @ context(MODEL.response, 0, support)
    expected += np.maximum(0.5 - scores[4] + np.delete(scores, 4), 0).sum()
    batch = MEMORY[:1], QUESTION[:1], np.array([[4]]), np.array([support])
    assert_close(jax.jit(memnn.loss)(KEY, MODEL, batch, margin=0.5)[0], expected, 1e-3)


def with_support(question):
    """The answer becomes a list: the person, and the place."""
    latest = max(index for index, fact in enumerate(question.facts) if fact[0] == question.words[-1])
    return question._replace(support=(latest,), answer=f"{question.words[-1]},{question.answer}")


@pytest.mark.slow
def test_an_adaptive_network_on_own_word_vectors_learns_when_to_stop():
    vectors = jnp.array(normal(0, len(VOCABULARY), 24)).at[0].set(0)
    parts = memnn.Parts(input=lambda _, ids: vectors[ids].sum(1))
    form = {"hops": 3, "answer_words": 3}
    train, test = (
        data.supervised(list(map(with_support, each)), VOCABULARY, slots=8, **form) for each in (TRAIN, TEST)
    )
    model = memnn.init(KEY, len(VOCABULARY), features=24, size=30, adaptive=True, **form)
    learner = training.gradient(
        functools.partial(memnn.loss, parts=parts, rivals=4, margin=1.0),
        optax.adam(optax.linear_schedule(0.01, 0, 1000)),
    )
    model = training.fit(KEY, learner, model, train, steps=1000, batch_size=32, progress=False).params
    words, slots = memnn.answer(model, *test[:2], parts=parts)
    assert (words == test[2]).all(1).mean() > 0.9 < (slots == test[3]).all(1).mean()


def test_each_part_can_be_replaced():
    parts = memnn.Parts(
        generalise=lambda features, present: memnn.Memory(10 * features, present),
        output=lambda model, question, memory: jnp.array([0, -1]),
        respond=lambda model, question, facts: facts.sum().astype(int)[None],
    )
    assert memnn.answer(MODEL, MEMORY, QUESTION, parts=parts)[0].tolist() == [[30], [20]]


def test_labels_of_another_form_are_refused():
    with pytest.raises(ValueError, match="2 supporting slots"):
        memnn.loss(KEY, MODEL, (MEMORY, QUESTION, np.ones((2, 1)), np.ones((2, 3))))
