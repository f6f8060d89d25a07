import json

import jax
import numpy as np
import pytest

from gated_jax import training
from gated_jax.errors import DivergedError
from tests.helpers import KEY, assert_close
from tests.training.toy import BATCHES, DATA, KEYS, PARAMS, POPULATION, fit, generate, loss, make, steps_of, total
from tests.training.toy import LEARNER as SHARED


def numpy_loop(batch_at, steps):
    """Momentum descent on the toy loss, with its gradient worked out on paper."""
    w, b = PARAMS["w"], PARAMS["b"]
    w_velocity, b_velocity, losses = 0, 0, []
    for step in range(steps):
        batch_key, step_key = jax.random.split(jax.random.fold_in(KEY, step))
        x, y = map(np.asarray, batch_at(step, batch_key))
        error, pull = x @ w + b - y, 0.1 * float(jax.random.uniform(step_key))
        losses.append((error**2).mean() + pull * b.sum())
        w_velocity = 0.5 * w_velocity + 2 * x.T @ error / error.size
        b_velocity = 0.5 * b_velocity + 2 * error.sum(0) / error.size + pull
        w, b = w - 0.1 * w_velocity, b - 0.1 * b_velocity
    return {"w": w, "b": b}, losses


def draw_rows(step, key):
    rows = np.asarray(jax.random.randint(key, (8,), 0, 20))
    return DATA[0][rows], DATA[1][rows]


@pytest.mark.parametrize(
    ("data", "batch_at"),
    [
        (DATA, draw_rows),
        (BATCHES[0], lambda step, key: BATCHES[0]),
        (generate, lambda step, key: generate(key)),
        (BATCHES, lambda step, key: BATCHES[step % 3]),
    ],
    ids=["rows", "whole", "generated", "iterable"],
)
def test_fit_equals_a_numpy_loop(data, batch_at):
    result, (params, losses) = fit(data), numpy_loop(batch_at, 7)
    assert (result.step, steps_of(result)) == (7, [3, 6, 7])
    assert_close(result.params, params)
    assert_close([record["loss"] for record in result.history], [np.mean(losses[i : i + 3]) for i in (0, 3, 6)])


def test_a_long_chunk_takes_the_steps_of_short_ones():
    assert_close(fit(steps=123, log_every=200).params, fit(steps=123).params, 1e-6)


def test_members_can_share_the_first_ones_batches_and_keep_their_own_noise():
    def seen(key, state, batch):
        return state, {"loss": batch[0].sum(), "noise": jax.random.uniform(key)}

    options = {"key": KEYS, "params": POPULATION, "learner": training.Learner(training.State, seen)}
    apart, shared = (fit(same_batches=same, **options).history[-1] for same in (False, True))
    assert_close(shared["loss"], [apart["loss"][0]] * 3)
    assert shared["noise"] == apart["noise"] and len(set(apart["loss"])) == 3


def test_a_raw_key_equals_a_typed_one():
    assert_close(fit(key=jax.random.key_data(KEY)).params, fit().params)


@pytest.mark.parametrize(("log_every", "steps"), [(2, [2, 3]), (3, [3])])
def test_an_iterator_that_runs_out_ends_the_run_with_an_evaluation(log_every, steps):
    with pytest.warns(UserWarning, match="ran out after 3 of 7"):
        result = fit(iter(BATCHES), log_every=log_every, evaluate=total, evaluate_every=6)
    assert steps_of(result) == steps
    assert_close(result.params, numpy_loop(lambda step, key: BATCHES[step], 3)[0])
    assert result.history[-1]["total"] == pytest.approx(total(result.params)["total"])


def test_evaluations_and_callbacks_see_the_parameters_of_their_step():
    seen = {}
    result = fit(evaluate=total, evaluate_every=4, callbacks=[lambda record, p: seen.update({record["step"]: p})])
    assert list(seen) == steps_of(result) == [3, 4, 6, 7]
    assert_close(seen[4], numpy_loop(draw_rows, 4)[0])
    evaluated = {record["step"]: record["total"] for record in result.history if "total" in record}
    assert_close(evaluated, {step: total(seen[step])["total"] for step in (4, 7)})


@pytest.mark.parametrize("name", ["loss", "error", "step"])
def test_an_evaluation_cannot_overwrite_a_training_figure(name):
    with pytest.raises(ValueError, match=name):
        fit(evaluate=lambda params: {name: 0.0})


def test_a_callback_stops_the_run_which_is_still_evaluated_and_written(tmp_path):
    def stop(record, params):
        if record["step"] == 6:
            raise StopIteration

    seen = []
    callbacks = [stop, lambda record, params: seen.append(record["step"])]
    result = fit(steps=99, callbacks=callbacks, evaluate=total, evaluate_every=50, directory=tmp_path)
    assert seen == steps_of(result) == [3, 6]
    assert result.history[-1]["total"] == pytest.approx(total(result.params)["total"])
    assert list(map(json.loads, (tmp_path / "history.jsonl").read_text().splitlines())) == result.history


def test_figures_that_are_not_finite_are_recorded_as_none():
    assert fit(evaluate=lambda params: {"odd": np.inf}).history[0]["odd"] is None


def test_the_step_is_traced_once_even_on_resume(tmp_path):
    def counted(key, state, batch):
        traces.append(1)
        return SHARED.step(key, state, batch)

    traces = []
    learner = SHARED._replace(step=counted)
    for steps in (4, 11):
        fit(learner=learner, params=PARAMS | {"weakly typed": 1.0}, steps=steps, directory=tmp_path)
    assert len(traces) == 1


def test_learners_that_differ_in_their_first_state_alone_share_a_trace():
    def moved(key, state, batch):
        traces.append(1)
        return state._replace(params=state.params + state.carry), {"loss": 0.0}

    traces = []
    for stride in (2.0, 3.0):
        learner = training.Learner(lambda params, stride=stride: training.State(params, carry=stride), moved)
        assert fit(learner=learner, params=1.0, steps=7).params == 1 + 7 * stride
    assert len(traces) == 1


@pytest.mark.parametrize("data", [DATA, BATCHES[:2]], ids=["rows", "iterable"])
def test_a_population_equals_single_runs(data):
    result = fit(data, key=KEYS, params=POPULATION, evaluate=total)
    for index, key in enumerate(KEYS):
        single = fit(data, key=key, params=training.member(POPULATION, index), evaluate=total)
        assert_close(training.member(result.state, index), single.state)
        for name in ("loss", "total"):
            assert_close([r[name][index] for r in result.history], [r[name] for r in single.history])


def test_a_sweep_equals_single_runs_and_a_member_that_diverges_stops_alone():
    with pytest.warns(UserWarning, match=r"members \[1\] stopped being finite between steps 0 and 3") as warned:
        result = fit(key=KEYS, learner=training.sweep(make, rate=[0.02, 1e30, 0.1]), params=POPULATION, evaluate=total)
    assert len(warned) == 1
    assert result.diverged.tolist() == [False, True, False]
    assert all(record["loss"][1] is record["total"][1] is None for record in result.history)
    assert_close(training.member(result.params, 1), training.member(POPULATION, 1))
    for index, learner in ((0, make(0.02)), (2, SHARED)):
        single = fit(key=KEYS[index], learner=learner, params=training.member(POPULATION, index))
        assert_close(training.member(result.params, index), single.params)


def test_a_population_that_is_all_lost_is_an_error():
    with pytest.raises(DivergedError):
        fit(key=KEYS, learner=training.sweep(make, rate=[1e30] * 3), params=POPULATION)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": -1}, "steps"),
        ({"log_every": 0}, "log_every"),
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": None}, "needs a `batch_size`"),
        ({"data": generate, "batch_size": 8}, "must hold arrays"),
        ({"data": (DATA[0], DATA[1][:5])}, "number of rows"),
        ({"key": KEYS}, "3 members"),
        ({"learner": training.sweep(make, rate=[0.1, 0.2])}, "one key for each value of `rate`"),
        ({"learner": SHARED._replace(step=lambda key, s, batch: (s, loss(key, s.params, batch)[1]))}, "`loss`"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(**options)


@pytest.mark.parametrize("options", [{}, {"key": KEYS, "params": POPULATION}], ids=["one", "population"])
def test_the_fixed_length_loop_of_accelerators_takes_the_same_steps(options, monkeypatch):
    results = []
    for backend in ("cpu", "gpu"):
        monkeypatch.setattr(jax, "default_backend", lambda backend=backend: backend)
        results.append(fit(**options))
    assert_close(results[0].params, results[1].params)
    assert_close(*([record["loss"] for record in result.history] for result in results))
