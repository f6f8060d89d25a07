"""The parts of a batch never broadcast against each other."""

import re

import jax
import numpy as np
import pytest

from gated_jax.memory import memn2n, qrn
from tests.families import FAMILIES, STORIES
from tests.helpers import KEY


@pytest.mark.parametrize(
    ("kind", "part", "name"),
    [
        ("gae", 1, "y"),
        ("supervised", 2, "h"),
        ("synchrony", 1, "y"),
        ("hybrid", 1, "y"),
        ("hybrid", 2, "label"),
        ("gated softmax", 1, "label"),
        ("conditional", 1, "label"),
        ("clustering", 1, "batch[1]"),
        ("four-way", 1, "frame"),
        ("four-way", 2, "label"),
        ("crbm", 1, "frame"),
        ("fcrbm", 1, "style"),
        ("memnn", 1, "question"),
    ],
)
def test_one_row_or_an_extra_axis_is_refused_by_name_and_shape(kind, part, name):
    _, learner, batch = family = FAMILIES[kind]
    for wrong in (batch[part][:1], batch[part][:, None]):
        message = rf"`{re.escape(name)}` has shape {re.escape(str(wrong.shape))} .* {re.escape(str(batch[0].shape))}"
        with pytest.raises(ValueError, match=message):
            jax.eval_shape(
                learner.step,
                KEY,
                jax.eval_shape(learner.init, family.shapes()),
                (*batch[:part], wrong, *batch[part + 1 :]),
            )


def test_truncated_training_refuses_targets_of_another_length():
    _, learner, (x, y) = family = FAMILIES["truncated"]
    with pytest.raises(ValueError, match=r"`y` has shape \(2, 8\) and `x` has shape \(2, 4, 5\)"):
        jax.eval_shape(learner.step, KEY, jax.eval_shape(learner.init, family.shapes()), (x, np.tile(y, 2)))


@pytest.mark.parametrize(("kind", "module"), [("memn2n", memn2n), ("qrn", qrn)])
def test_prepared_stories_need_a_question_each(kind, module):
    def loss(model):
        memory, question, answer = module.prepare(model, STORIES)
        return module.loss(KEY, model, (memory, jax.tree.map(lambda part: part[:1], question), answer))

    with pytest.raises(ValueError, match="`question` has shape"):
        jax.eval_shape(loss, FAMILIES[kind].shapes())
