import functools

import jax
import numpy as np
import optax
import pytest
from scipy.special import softmax

from gated_jax import training
from gated_jax.memory import ntm, tasks
from tests.helpers import KEY, assert_close, normal, randomised, sigmoid

X = normal(0, 2, 6, 3)


def machine(**form):
    return randomised(functools.partial(ntm.init, KEY, 3, 2, **{"hidden": (6, 5), "slots": 7, "width": 4} | form))


def by_hand(model, sequence):
    """The paper's equations, one head and one slot at a time, with slots as rows."""
    model, n, m = jax.device_get(model), model.slots, model.width
    memory, weights = np.full((n, m), 1e-6), [np.eye(n)[0]] * (model.reads + model.writes)
    reads, states, outputs = np.zeros(model.reads * m), [(np.zeros(units),) * 2 for units in model.hidden], []
    for x in sequence:
        h = np.r_[x, reads]
        for depth, layer in enumerate(model.controller):
            if model.recurrent:
                i, f, o, g = np.split(np.r_[h, states[depth][0]] @ layer.weights + layer.bias, 4)
                cell = sigmoid(f + 1) * states[depth][1] + sigmoid(i) * np.tanh(g)
                states[depth] = h, _ = sigmoid(o) * np.tanh(cell), cell
            else:
                h = np.tanh(h @ layer.weights + layer.bias)
        emitted = iter(h @ model.heads.weights + model.heads.bias if weights else ())
        for head, previous in enumerate(weights):
            key, (beta, g, gamma), s = (np.fromiter(emitted, float, count) for count in (m, 3, 3))
            key = np.tanh(key)
            cosines = memory @ key / np.sqrt(((memory**2).sum(1) + 1e-8) * (key @ key))
            w = sigmoid(g) * softmax(np.logaddexp(0, beta) * cosines) + sigmoid(-g) * previous
            w = np.array([sum(softmax(s)[move + 1] * w[(i - move) % n] for move in (-1, 0, 1)) for i in range(n)])
            w = w ** (1 + np.logaddexp(0, gamma))
            weights[head] = w / w.sum()
        reads = np.ravel([w @ memory for w in weights[: model.reads]])
        writes = [(w, np.fromiter(emitted, float, m), np.fromiter(emitted, float, m)) for w in weights[model.reads :]]
        for w, erase, _ in writes:
            memory = memory * (1 - np.outer(w, sigmoid(erase)))
        memory = memory + sum(np.outer(w, np.tanh(add)) for w, _, add in writes)
        outputs.append(np.r_[h, reads] @ model.output.weights + model.output.bias)
    return np.array(outputs)


@pytest.mark.parametrize(
    "form", [{"reads": 3, "writes": 2}, {"controller": "feed-forward"}, {"reads": 0, "writes": 0}], ids=str
)
def test_a_run_follows_the_equations(form):
    model = machine(**form)
    assert_close(ntm.run(model, X), np.array([by_hand(model, x) for x in X]), 1e-3)


def test_masked_steps_change_nothing_and_single_steps_agree():
    model, mask = machine(), np.array([[1, 0, 1, 1, 0, 1], [1, 1, 1, 1, 0, 0]], bool)
    logits = ntm.run(model, X, mask)
    for row in range(2):
        assert_close(logits[row][mask[row]], ntm.trace(model, X[row][mask[row]])[1])


def test_the_loss_is_in_bits_a_sequence_over_the_scored_steps():
    model, targets, scored = machine(), (normal(1, 2, 6, 2) > 0) * 1.0, normal(2, 2, 6) > 0
    chances = sigmoid(np.array([by_hand(model, x) for x in X]))
    right = np.where(targets, chances, 1 - chances)[scored]
    expected = -np.log2(right).sum() / 2, {"bit_error": 100 * (right < 0.5).mean()}
    assert_close(jax.jit(ntm.loss)(KEY, model, (X, targets, scored)), expected, 1e-3)


@pytest.mark.slow
def test_it_learns_to_copy_and_then_copies_longer_sequences_in_a_larger_memory():
    model = ntm.init(KEY, 4, 3, controller="feed-forward", hidden=(32,), slots=12, width=6)
    learner = training.gradient(ntm.loss, optax.chain(optax.clip_by_global_norm(10), optax.adam(0.02)))
    episodes = functools.partial(tasks.copy, count=8, width=3, lengths=(1, 6))
    model = training.fit(KEY, learner, model, episodes, steps=1500, progress=False).params
    longer = jax.jit(lambda model: ntm.loss(KEY, model, episodes(KEY, lengths=(15, 15))))(model.replace(slots=32))
    assert longer[1]["bit_error"] < 10


def test_write_heads_that_start_in_order_fill_one_slot_after_another():
    states, _ = ntm.trace(ntm.init(KEY, 3, 2, slots=9, reads=2, in_order=True), X[0])
    assert states.weights[:, 2].argmax(1).tolist() == [1, 2, 3, 4, 5, 6] and states.weights[:, 2].max(1).min() > 0.9


def test_a_thousand_steps_store_about_one_memory_each():
    model = jax.eval_shape(lambda: ntm.init(KEY, 9, 8))
    batch = jax.eval_shape(lambda: tasks.copy(KEY, 8, lengths=(500, 500)))
    compiled = jax.jit(jax.grad(lambda *given: ntm.loss(KEY, *given)[0])).lower(model, batch).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 3 * 1001 * 8 * 128 * 20 * 4


def test_wrong_shapes_are_named():
    with pytest.raises(AssertionError, match="`x`"):
        ntm.run(machine(), X[..., :2])
    with pytest.raises(ValueError, match="-1 reads"):
        ntm.init(KEY, 3, 2, reads=-1)
