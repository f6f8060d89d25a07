"""A label or token out of range is named where its value is known, and never passes for a valid one."""

import jax
import numpy as np
import pytest

from gated_jax import data, recurrent, units
from gated_jax._checks import faults_reported
from gated_jax.errors import InputError
from gated_jax.memory import memn2n, memnn, qrn
from gated_jax.memory.reading import Reading
from gated_jax.relational import conditional, four_way
from tests.families import FAMILIES, FRAMES, LABEL, STORIES, TEXT, H, X
from tests.helpers import KEY, assert_close, randomised

MEMORY, QUESTION, ANSWER = STORIES
SUPERVISED = FAMILIES["memnn"].batch


def model(kind):
    return randomised(FAMILIES[kind].init)


def memnn_loss(part):
    return lambda ids: memnn.loss(KEY, model("memnn"), (*SUPERVISED[:part], ids, *SUPERVISED[part + 1 :]))[0]


# What the message names, how many values are valid, valid indices, and a function of them.
CALLS = {
    "one_hot": ("labels", 3, LABEL, lambda label: units.one_hot(label, 3)),
    "label_loss": ("labels", 3, LABEL, lambda label: units.label_loss(jax.device_put(H), label)[0]),
    "conditional.sample": ("labels", 3, LABEL, lambda label: conditional.sample(KEY, model("conditional"), label)),
    "four_way.predict": ("labels", 3, LABEL, lambda label: four_way.predict(model("four-way"), X, label)),
    "run": ("`x`", 5, TEXT, lambda x: recurrent.run(model("mrnn"), x).drives),
    "loss": ("`x`", 5, TEXT, lambda x: recurrent.loss(KEY, model("mrnn"), x)),
    "cost": ("`y`", 5, TEXT[:, 1:], lambda y: recurrent.cost(FRAMES, (y, y))),
    "bits": ("`text`", 5, TEXT[0], lambda text: recurrent.bits(model("mrnn"), text)),
    "generate": ("`prompt`", 5, TEXT[0], lambda prompt: recurrent.generate(KEY, model("mrnn"), prompt, 2)),
    "memn2n.prepare": ("`question`", 7, QUESTION, lambda ids: memn2n.prepare(model("memn2n"), (MEMORY, ids))),
    "memn2n.read": ("`memory`", 7, MEMORY, lambda ids: memn2n.read(model("memn2n"), ids, QUESTION).answer),
    "qrn.prepare": ("`memory`", 7, MEMORY, lambda ids: qrn.prepare(model("qrn"), (ids, QUESTION))),
    "qrn.read": ("`question`", 7, QUESTION, lambda ids: qrn.read(model("qrn"), MEMORY, ids).logits),
    "qrn.loss": ("`memory`", 7, MEMORY, lambda ids: qrn.loss(KEY, model("qrn"), (ids, QUESTION, ANSWER))),
    "Reading.loss": ("answers", 3, LABEL, lambda answer: Reading(jax.device_put(H), None).loss(answer)[0]),
    "memnn.answer": ("`memory`", 7, MEMORY, lambda ids: memnn.answer(model("memnn"), ids, QUESTION)[0]),
    "memnn.loss, words": ("`question`", 7, QUESTION, memnn_loss(1)),
    "memnn.loss, answers": ("answers", 7, SUPERVISED[2], memnn_loss(2)),
    "memnn.loss, support": ("other than -1", 3, SUPERVISED[3], memnn_loss(3)),
    "bag_of_words": ("word numbers", 7, QUESTION, lambda ids: memnn.bag_of_words(model("memnn"), ids)),
    "Text": ("`symbols`", 5, TEXT[0], lambda symbols: str(data.Text(symbols, "abcde"))),
    "Text.in_alphabet": ("`symbols`", 5, TEXT[0], lambda symbols: data.Text(symbols, "abcde").in_alphabet("ab")),
    "supervised": (
        "question 0",
        2,
        np.array([0]),
        lambda support: data.supervised(
            [data.Question((("a",), ("b",)), ("a",), "b", tuple(support.tolist()), 0)], "_ab", slots=2, hops=1
        ),
    ),
}


def with_first(indices, value):
    changed = indices.astype(np.int64)
    changed.flat[0] = value
    return changed


@pytest.mark.parametrize("call", CALLS)
def test_a_direct_call_names_the_index(call):
    name, count, indices, function = CALLS[call]
    for wrong in (count, -2, 2**32 + 1):  # in 32 bits, the last would be 1
        with pytest.raises(InputError, match=f"{name} must be from 0 to {count - 1}, and one is {wrong}$"):
            function(with_first(indices, wrong))


@pytest.mark.parametrize(
    "call", ["one_hot", "cost", "generate", "memn2n.read", "memnn.answer", "memnn.loss, answers", "memnn.loss, support"]
)
def test_compiled_code_gives_no_valid_result_and_can_report_why(call):
    name, count, indices, function = CALLS[call]
    compiled = jax.jit(function)
    with faults_reported() as faults:
        results = [np.asarray(compiled(with_first(indices, value))) for value in (1, count, -2)]
    spoilt = [(np.isnan(each) if each.dtype.kind == "f" else each == -1).flat[0] for each in results]
    assert spoilt == [False, True, True]
    for wrong in (count, -2):
        assert any(fault.endswith(f"{name} must be from 0 to {count - 1}, and one is {wrong}") for fault in faults)


def test_padding_may_hold_anything_and_a_symbol_that_counts_may_not():
    mask = np.arange(5) < [[3], [5]]

    def loss(network, text):
        return recurrent.cost(recurrent.run(network, text, mask).drives, (text, text, mask))

    padded, compiled = np.where(mask, TEXT, [9, 9, 9, -100, 5]), jax.jit(jax.value_and_grad(loss))
    with faults_reported() as faults:
        assert_close(compiled(model("mrnn"), padded), compiled(model("mrnn"), TEXT))
        jax.effects_barrier()
        assert not faults
    jax.eval_shape(lambda network: loss(network, padded), model("mrnn"))  # known values are not refused either
    for wrong in (5, -1):
        assert np.isnan(jax.jit(recurrent.run)(model("mrnn"), with_first(padded, wrong), mask).drives[0, 0]).all()
