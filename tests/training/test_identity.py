"""A folder holds one run. Another call is refused, and a place that is not the run's is left alone."""

import functools
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

import gated_jax
from gated_jax import training
from gated_jax.errors import RunError
from tests.helpers import assert_close, assert_same
from tests.training.toy import BATCHES, PARAMS, fit, generate, loss, make, total


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def weighted(weights):
    return training.gradient(lambda key, params, batch: (params["b"] * weights).sum(), optax.sgd(0.1))


def scheduled(peak):
    return training.gradient(loss, optax.adam(optax.linear_schedule(0, peak, 100)))


def injected(rate):
    return training.gradient(loss, optax.inject_hyperparams(optax.sgd)(rate))


CHANGES = {
    "initial weights": ({}, {"params": PARAMS | {"b": PARAMS["b"] + np.float32([0, 1e-3])}}),
    "list of batches": ({"data": BATCHES}, {"data": BATCHES[::-1]}),
    "learning rate, had the size 0.1 and is now 0.11": ({}, {"learner": make(0.11)}),
    "another loss, optimizer or setting": (
        {},
        {"learner": training.gradient(loss, optax.sgd(0.1, 0.5, nesterov=True))},
    ),
    "size 0.01 and is now 0.02": ({"learner": scheduled(0.01)}, {"learner": scheduled(0.02)}),
    "size 0.2 and is now 0.3": ({"learner": injected(0.2)}, {"learner": injected(0.3)}),
    "a constant": ({"learner": weighted(np.float32([1, 2]))}, {"learner": weighted(np.float32([2, 1]))}),
    "another loss": ({"data": generate}, {"data": lambda key: jax.tree.map(abs, generate(key))}),
    "its learner had": ({"data": generate}, {"data": lambda key: tuple(part[:4] for part in generate(key))}),
    "keep_best was null": ({}, {"evaluate": total, "keep_best": "total"}),
}


@pytest.mark.parametrize(("message", "calls"), CHANGES.items(), ids=CHANGES)
def test_a_finished_run_is_not_returned_for_another_call(tmp_path, message, calls):
    fit(directory=tmp_path, **calls[0])
    before = contents(tmp_path)
    with pytest.raises(RunError, match=message):
        fit(directory=tmp_path, **calls[1])
    assert contents(tmp_path) == before


def test_the_same_learner_made_anew_resumes_from_first_or_trained_weights(tmp_path):
    def logging_more(key, params, batch):
        value, metrics = loss(key, params, batch)
        return value, metrics | {"size": 3.0 * params["w"].max()}

    trained = fit(directory=tmp_path, steps=3).params
    fit(directory=tmp_path, steps=4, params=trained, learner=make(0.1), mixed_precision=True)
    rounded = jax.tree.map(lambda leaf: np.nextafter(leaf, np.float32(9)), PARAMS)  # as another processor might give
    result = fit(directory=tmp_path, params=rounded, learner=training.gradient(logging_more, optax.sgd(0.1, 0.5)))
    assert_close(result.params, fit().params, 2e-2)
    assert result.step == 7


def test_another_release_of_jax_may_trace_otherwise_and_still_resumes(tmp_path, monkeypatch):
    fit(directory=tmp_path, steps=3)
    monkeypatch.setattr(jax, "__version__", "99")
    assert fit(directory=tmp_path, learner=make(0.11)).step == 7


def test_a_warm_restart_goes_on_from_the_weights_once(tmp_path):
    first = fit(directory=tmp_path, steps=3)
    frozen = functools.partial(fit, directory=tmp_path, learner=training.gradient(loss, optax.adam(0.0)))
    with pytest.warns(UserWarning, match="going on from the weights of step 3"):
        second = frozen(warm_restart=True)
    assert_same((second.params, second.history[:1]), (first.params, first.history))
    assert frozen(steps=9).state.optimizer[0].count == 6


@pytest.mark.parametrize("name", ["history.jsonl", "checkpoints/5/weights"])
def test_a_users_own_files_are_not_replaced(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text('{"step": 1, "mine": true}\n')
    before = contents(tmp_path)
    with pytest.raises(RunError, match="would replace"):
        fit(directory=tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("place", ["s3://bucket/run", "gs://bucket/run", Path("s3://bucket/run"), "/gs/bucket/run"])
def test_a_bucket_is_refused_before_training(tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RunError, match=r"(s3|gs)://bucket/run is not a local path|for a bucket"):
        fit(directory=place, callbacks=[lambda *_: pytest.fail("it trained")])
    with pytest.raises(RunError, match=r"not a local path|does not exist"):
        gated_jax.load(place)
    assert not [*tmp_path.iterdir()]
