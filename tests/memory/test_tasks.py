import functools
from collections import Counter

import jax
import numpy as np

from gated_jax.memory import tasks
from tests.helpers import KEY, assert_close


def episodes(task, count=60, **options):
    batch = jax.device_get(jax.jit(functools.partial(task, count=count, **options))(KEY))
    assert not batch.targets[~batch.scored].any()
    return batch, [(x, y[scored], np.flatnonzero(scored)) for x, y, scored in zip(*batch, strict=True)]


def test_copy():
    _, each = episodes(tasks.copy, lengths=(2, 4))
    for x, y, steps in each:
        (length,) = np.flatnonzero(x[:, 8])
        assert_close(y, x[:length, :8])
        assert steps[0] == length + 1 and not x[steps].any()
    assert {len(y) for _, y, _ in each} == {2, 3, 4}


def test_repeat_copy():
    for x, y, steps in episodes(tasks.repeat_copy)[1]:
        (length,) = np.flatnonzero(x[:, 8])
        times = round(x[length, 9] * np.std(range(1, 11)) + 5.5)
        assert_close(y[:-1], np.tile(x[:length, :9], (times, 1)))
        assert_close(y[-1], np.eye(9)[8])
        assert 1 <= times <= 10 and steps[0] == length + 1 and not x[steps].any()


def test_associative_recall():
    _, each = episodes(tasks.associative_recall)
    for x, y, steps in each:
        items = [x[start + 1 : start + 4, :6].tolist() for start in np.flatnonzero(x[:, 6])]
        opening, closing = np.flatnonzero(x[:, 7])
        assert y.tolist() == items[items.index(x[opening + 1 : closing, :6].tolist()) + 1]
        assert steps[0] == closing + 1 and not x[steps].any()
    assert {x[:, 6].sum() for x, _, _ in each} == {2, 3, 4, 5, 6}


def test_priority_sort():
    for x, y, steps in episodes(tasks.priority_sort)[1]:
        assert_close(y, np.array(sorted(x[:20], key=lambda row: -row[8]))[:16, :8])
        assert x[20, 9] == 1 and steps[0] == 21


def test_ngrams_and_their_optimal_predictor():
    batch, _ = episodes(tasks.ngrams, count=4000)
    costs = np.asarray(tasks.optimal_ngrams(batch))
    assert_close(batch.inputs[:, 1:], batch.targets[:, :-1])
    assert abs(costs.mean() - 133.5) < 2
    bits, seen, cost = tuple(batch.targets[0, :, 0]), Counter(), 5
    for t in range(5, 200):
        context = bits[t - 5 : t]
        cost -= np.log2((seen[context, bits[t]] + 0.5) / (seen[context, 0] + seen[context, 1] + 1))
        seen[context, bits[t]] += 1
    assert_close(costs[0], cost)
