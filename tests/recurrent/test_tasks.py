import functools

import jax
import numpy as np
import pytest

from gated_jax.recurrent import tasks
from tests.helpers import KEY, assert_close


def drawn(task):
    return jax.device_get(jax.jit(functools.partial(task, count=200, length=50))(KEY))


@pytest.mark.parametrize(("task", "combine"), [(tasks.addition, np.mean), (tasks.multiplication, np.prod)])
def test_the_target_combines_two_early_values(task, combine):
    x, y, scored = drawn(task)
    places, ends = np.nonzero(x[..., 1])[1].reshape(200, 2), np.nonzero(scored)[1] + 1
    assert_close(y[scored][:, 0], combine(np.take_along_axis(x[..., 0], places, 1), 1))
    assert (places < ends[:, None] * [0.1, 0.5]).all() and set(ends) == set(range(50, 56))


def test_temporal_order_and_memorisation():
    x, y, scored = drawn(tasks.temporal_order)
    assert_close(y[scored], x[x < 2].reshape(200, 2) @ [2, 1])
    assert set(np.nonzero(x < 2)[1]) == {*range(5, 10), *range(20, 25)} and scored[:, -1].all()
    x, y, _ = drawn(tasks.memorisation)
    assert (y[:, 55:] == x[:, :5]).all() and (y[:, :55] == 2).all() and (x[:, 54] == 3).all()


def test_a_sequence_is_wrong_by_one_scored_step():
    batch = jax.device_put((np.zeros((3, 2, 1)), np.zeros((3, 2, 1)), np.array([[False, True]] * 3)))
    outputs = jax.device_put(np.array([[9, 0.03], [0, -0.05], [0, np.nan]])[..., None])
    assert tasks.wrong(outputs, batch).tolist() == [False, True, True]
