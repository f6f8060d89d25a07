import json
import signal
import threading

import jax
import numpy as np
import pytest

import gated_jax
from gated_jax import training
from gated_jax.errors import DivergedError, RunError
from gated_jax.training import checkpoints
from tests.helpers import assert_same
from tests.training.toy import BATCHES, DATA, KEYS, PARAMS, POPULATION, fit, make, press_ctrl_c, steps_of, total


def written_history(directory):
    return list(map(json.loads, (directory / "history.jsonl").read_text().splitlines()))


@pytest.mark.parametrize(
    "options",
    [dict, lambda: {"data": iter(3 * BATCHES)}, lambda: {"key": KEYS, "params": POPULATION}],
    ids=["rows", "iterator", "population"],
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, options):
    fit(steps=4, directory=tmp_path, **options())
    resumed = fit(directory=tmp_path, **options())
    assert_same(resumed.state, fit(**options()).state)
    assert steps_of(resumed) == [3, 4, 6, 7]
    assert written_history(tmp_path) == resumed.history


def test_a_member_that_diverged_stays_stopped_and_is_never_the_best(tmp_path):
    options = {"key": KEYS, "params": POPULATION, "directory": tmp_path}
    with pytest.warns(UserWarning, match="members"):
        fit(steps=3, learner=training.sweep(make, rate=[1e30, 0.0, 0.1]), **options)
    result, run = fit(learner=training.sweep(make, rate=[1e30, 0.0, 0.1]), **options), gated_jax.load(tmp_path)
    assert (run.diverged, run.best) == ([True, False, False], 2)
    assert_same(run.model, training.member(result.params, 2))
    with pytest.raises(RunError, match="sweep"):
        fit(learner=training.sweep(make, rate=[0.1, 0.0, 0.1]), **options)


def test_ctrl_c_saves(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(directory=tmp_path, callbacks=[press_ctrl_c])
    assert_same(gated_jax.load(tmp_path).model, fit(steps=3).params)


def test_ctrl_c_in_an_evaluation_leaves_no_gap_in_the_history(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(directory=tmp_path, evaluate=press_ctrl_c, evaluate_every=7)
    assert gated_jax.load(tmp_path).step == 6
    assert_same(
        fit(directory=tmp_path, evaluate=total, evaluate_every=7)[:3], fit(evaluate=total, evaluate_every=7)[:3]
    )


def test_ctrl_c_waits_for_a_save_in_progress(tmp_path, monkeypatch):
    def interrupted(*arguments):
        writes.append((tmp_path / "checkpoints/3").exists())
        if len(writes) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        write(*arguments)

    writes, write = [], checkpoints._write
    monkeypatch.setattr(checkpoints, "_write", interrupted)
    handler = signal.signal(signal.SIGUSR1, press_ctrl_c)  # a test runner may ignore SIGINT itself
    try:
        with pytest.raises(KeyboardInterrupt):
            fit(directory=tmp_path, save_seconds=0)
    finally:
        signal.signal(signal.SIGUSR1, handler)
    assert writes == [False, True]
    assert gated_jax.load(tmp_path).step == 3


def test_divergence_raises_and_keeps_the_last_good_checkpoint(tmp_path):
    poisoned = [*BATCHES, jax.tree.map(lambda array: array * np.nan, BATCHES[0])]
    with pytest.raises(DivergedError, match=r"between steps 3 and 6.*step 3 is kept"):
        fit(poisoned, directory=tmp_path, save_seconds=0)
    assert_same(gated_jax.load(tmp_path).model, fit(BATCHES, steps=3).params)


def test_history_that_no_checkpoint_holds_is_dropped(tmp_path):
    fit(steps=3, directory=tmp_path)
    with (tmp_path / "history.jsonl").open("a") as file:
        file.write('{"step": 6, "loss": 1.0}\n{"step": 7, "lo')
    fit(directory=tmp_path)
    assert_same(written_history(tmp_path), fit().history)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    directory = tmp_path_factory.mktemp("finished")
    fit(directory=directory, spec={"rate": 0.1})
    return directory


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spec": {"rate": 0.2}}, "rate was 0.1 and is now 0.2"),
        ({"key": KEYS[1]}, "random key"),
        ({"batch_size": 4}, "batch size was 8 and is now 4"),
        ({"data": (DATA[0][::-1], DATA[1])}, "data's checksum"),
        ({"params": PARAMS | {"b": np.zeros(1, np.float32)}}, r"params.b.shape was \[2\] and is now \[1\]"),
        ({"steps": 5}, "past the total"),
    ],
)
def test_another_run_is_refused_and_changes_nothing(finished, options, message):
    before = written_history(finished)
    with pytest.raises(RunError, match=message):
        fit(**{"directory": finished, "spec": {"rate": 0.1}, "steps": 9} | options)
    assert written_history(finished) == before


def test_a_finished_run_is_returned_as_it_is(finished):
    with pytest.warns(UserWarning, match="no step was taken"):
        assert_same(fit(directory=finished, spec={"rate": 0.1})[:3], fit()[:3])
