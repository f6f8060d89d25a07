import jax
import numpy as np
import optax
import pandas as pd
import pytest

import gated_jax
from gated_jax import training
from gated_jax.errors import DivergedError
from tests.helpers import KEY, assert_same
from tests.training.toy import press_ctrl_c, steps_of

# Each member's weight walks up at its own speed, and the validation loss is least at 10.
SPEEDS = [0.5, 2.0, 1.0]
WALK = training.sweep(lambda speed: training.gradient(lambda key, w, batch: -w, optax.sgd(speed)), speed=SPEEDS)
KEYS = jax.vmap(jax.random.key)(np.array([11, 12, 13]))


def walk(key=KEYS, learner=WALK, params=None, **options):
    defaults = {"steps": 16, "log_every": 2, "keep_best": "valid_loss", "batch_size": 1}
    defaults["evaluate"] = lambda w: {"valid_loss": abs(float(w) - 10), "twice": 2 * w}
    params = np.zeros(key.shape, np.float32) if params is None else params
    return training.fit(key, learner, params, np.zeros(1), **defaults | options)


def test_each_member_keeps_its_best_weights_and_the_table_says_so(tmp_path):
    result, run = walk(directory=tmp_path), gated_jax.load(tmp_path)
    assert (result.params.tolist(), result.state.params.tolist()) == ([8, 8, 10], [8, 32, 16])
    assert (run.best, run.model, run.members, run.table) == (2, 10, [8, 8, 10], result.table)
    table = pd.DataFrame(run.table)[["member", "seed", "speed", "step", "valid_loss", "twice", "diverged"]]
    assert table.values.tolist() == [
        [0, 11, 0.5, 16, 2, 16, False],
        [1, 12, 2.0, 4, 2, 16, False],  # the first of two ties
        [2, 13, 1.0, 10, 0, 20, False],
    ]


def test_a_run_that_is_stopped_between_evaluations_saves_its_last_one(tmp_path):
    def stop(record, params):
        if record["step"] == 10:
            raise StopIteration

    result = walk(evaluate_every=4, callbacks=[stop], save_seconds=0, directory=tmp_path)
    assert gated_jax.load(tmp_path).members == result.params.tolist() == [5, 8, 10]


def test_patience_stops_each_member_and_then_the_run(tmp_path):
    result = walk(steps=100, patience=2, directory=tmp_path)
    assert (result.step, result.state.params.tolist(), result.params.tolist()) == (24, [12, 16, 14], [10, 8, 10])
    assert not result.diverged.any()
    assert [record["valid_loss"][1] for record in result.history[:6]] == [6, 2, 2, 6, None, None]
    with pytest.warns(UserWarning, match="no step was taken"):
        assert_same(walk(steps=200, patience=2, directory=tmp_path)[:2], result[:2])


@pytest.mark.parametrize("first", [5, 6, 13])
def test_a_resume_keeps_and_stops_as_an_unbroken_run_does(tmp_path, first):
    walk(steps=first, patience=2, directory=tmp_path)
    resumed, unbroken = walk(steps=100, patience=2, directory=tmp_path), walk(steps=100, patience=2)
    assert_same(resumed[:2], unbroken[:2])
    assert (resumed.step, resumed.table) == (unbroken.step, gated_jax.load(tmp_path).table)
    assert [record for record in resumed.history if record["step"] % 2 == 0][first:] == unbroken.history[first:]
    assert [row["step"] for row in resumed.table] == [20, 4, 10]


def test_the_last_evaluation_counts_though_it_is_off_the_schedule(tmp_path):
    one = {"key": KEY, "learner": WALK.make(2.0), "steps": 5}
    assert walk(**one, directory=tmp_path).params == gated_jax.load(tmp_path).model == 10


def test_an_interrupted_population_is_chosen_by_its_last_evaluation(tmp_path):
    def interrupt(record, params):
        if record["step"] == 12:
            press_ctrl_c()

    with pytest.raises(KeyboardInterrupt):
        walk(evaluate_every=10, callbacks=[interrupt], directory=tmp_path)
    run = gated_jax.load(tmp_path)
    assert "valid_loss" not in run.history[-1] and np.argmin(run.history[-1]["loss"]) == 1
    assert (run.step, run.best, run.model) == (12, 2, 10)


def test_a_metric_that_is_never_finite_leaves_the_last_weights():
    result = walk(evaluate=lambda w: {"valid_loss": np.nan}, patience=3)
    assert (result.params.tolist(), steps_of(result)) == ([3, 12, 6], [2, 4, 6])


def test_without_keep_best_the_table_has_the_last_record_and_the_values_as_typed():
    result = walk(learner=training.sweep(WALK.make, speed=[0.1, 0.003, 1e-5]), keep_best=None)
    assert [(row["speed"], row["step"]) for row in result.table] == [(0.1, 16), (0.003, 16), (1e-5, 16)]
    assert [row["valid_loss"] for row in result.table] == result.history[-1]["valid_loss"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_best": "valid"}, "among loss, valid_loss, twice, not valid"),
        ({"keep_best": None, "patience": 2}, "needs `keep_best`"),
        ({"patience": 0}, "at least 1"),
    ],
)
def test_a_selection_that_cannot_work_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        walk(**options)


def test_a_divergence_does_not_lose_the_best_weights(tmp_path):
    def exploding(step):
        return training.gradient(
            lambda key, w, batch: -w, optax.sgd(lambda now: jax.numpy.where(now < step, 2, np.inf))
        )

    with pytest.raises(DivergedError) as raised:
        walk(KEY, exploding(6), directory=tmp_path / "one")
    assert raised.value.params == gated_jax.load(tmp_path / "one").model == 8
    with pytest.warns(UserWarning, match=r"members \[1, 2\]"):
        learners = training.sweep(exploding, step=[99, 6, 6])
        walk(learner=learners, params=np.float32([-40, 0, 2]), directory=tmp_path / "many")
    run = gated_jax.load(tmp_path / "many")
    assert (run.diverged, run.best, run.model) == ([False, True, True], 2, 10)


def test_a_warm_restart_keeps_the_best_weights_until_it_beats_them(tmp_path):
    walk(KEY, WALK.make(1.0), directory=tmp_path)
    with pytest.warns(UserWarning, match="going on"):
        result = walk(KEY, WALK.make(3.0), directory=tmp_path, steps=20, warm_restart=True)
    assert (result.params, result.state.params, gated_jax.load(tmp_path).model) == (10, 22, 10)


def test_keys_can_be_swept():
    learners = training.sweep(lambda step: WALK.make(1.0), step=KEYS)
    assert [row["step"] for row in walk(learner=learners, steps=2).table] == [[0, 11], [0, 12], [0, 13]]
