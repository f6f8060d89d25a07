import json
import shutil

import numpy as np
import pytest

import gated_jax
from gated_jax.recipes import RECIPES
from gated_jax.training import checkpoints
from tests.helpers import assert_refused, assert_same, command
from tests.stored.make import HERE, OPTIONS, STEPS, STORIES, data_for, outputs, sweep, train

ARCHIVES = sorted(HERE.rglob("*.zip"))
# These were taken in the data's own units, so they agree only as far as the columns' spreads do.
REDEFINED = ("test_relative_error", "test_relative_error_shuffled", "test_relative_error_last_frame")


@pytest.fixture
def unpacked(tmp_path, monkeypatch):
    def unpack(name):
        shutil.unpack_archive(HERE / f"{name}.zip", tmp_path)
        return data_for(name.removeprefix("2/"), tmp_path), tmp_path / "run"

    monkeypatch.setattr("gated_jax.recipes.driver._report", lambda *_: "")
    return unpack


@pytest.mark.slow
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: str(path.relative_to(HERE)))
def test_a_stored_run_has_its_weights_history_predictions_and_metrics(archive, unpacked):
    data, run = unpacked(str(archive.relative_to(HERE).with_suffix("")))
    with np.load(archive.parent / "outputs.npz") as stored:
        expected = {key.split("/")[1]: stored[key] for key in stored if key.startswith(f"{archive.stem}/")}
    found, loaded = outputs(archive.stem, run.parent), gated_jax.load(run)
    assert found.keys() - {"log_probability"} == expected.keys() - {"log_probability"}
    if archive.parent == HERE and loaded.kind in ("rbm", "dbn"):  # their sampler lost the weights of separate modes
        expected = {name: value for name, value in expected.items() if name != "sampled samples"}
    for name, value in expected.items():
        if value.dtype.kind == "f" and not name.startswith("weights"):
            np.testing.assert_allclose(found[name], value, 1e-4, 1e-5)
        else:
            np.testing.assert_array_equal(found[name], value)
    assert loaded.history == list(map(json.loads, (run / "history.jsonl").read_text().splitlines()))
    if archive.stem in OPTIONS and archive.stem != "rbm-seeds":
        metrics = loaded.evaluate(data)
        for name, value in json.loads((run.parent / "figures.json").read_text()).items():
            share = 0.02 if name in REDEFINED else 1e-3
            assert metrics[name] == (pytest.approx(value, share, 1e-5) if isinstance(value, float) else value)


def test_every_recipe_has_a_stored_run_of_each_format_since_it_began():
    kinds = {kind for kind in RECIPES if RECIPES[kind].__module__.startswith("gated_jax")}
    for folder, wanted in (HERE, kinds - {"graph"}), (HERE / str(checkpoints.FORMAT), kinds):
        assert wanted <= {path.stem for path in folder.glob("*.zip")}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in OPTIONS if name not in ("rbm-seeds", "rbm-family", "graph")])
def test_a_run_of_format_1_goes_on_from_its_weights_and_says_so(name, unpacked, capsys):
    data, run = unpacked(name)
    before = gated_jax.load(run)
    assert train(name, data, run, STEPS + 1) == 0
    assert "going on from its weights with today's" in capsys.readouterr().err
    after = gated_jax.load(run)
    assert [record["step"] for record in after.history] == [STEPS, STEPS + 1]
    assert before.facts.keys() - after.facts.keys() <= {"halved_at", "linear"} and "linear" not in after.facts
    assert all(
        after.facts[name] == before.facts[name]
        for name in before.facts.keys() & after.facts.keys() - {"x", "y", "coding"}
    )
    old, new = (outputs(name, run.parent)["weights 0"], np.load(HERE / "outputs.npz")[f"{name}/weights 0"])
    np.testing.assert_allclose(old, new, atol=1e-3)  # one step of a warm-up


def test_a_run_of_format_1_is_left_alone_until_it_takes_a_step_and_then_resumes(unpacked, capsys):
    data, run = unpacked("gae")
    before = gated_jax.load(run)
    assert_refused(command("train", "gae", "--data", data, "--out", run, "--factors", 4), capsys, "factors was 3")
    words = "train", *OPTIONS["gae"].split(), "--data", data, "--out", run
    assert_refused(command(*words, "--learning-rate", 0.9), capsys, "learning_rate was 0.005")
    assert train("gae", data, run, STEPS) == 0
    assert "no step was taken" in capsys.readouterr().err and gated_jax.load(run).metrics["train_rows"] == 54
    assert_same(gated_jax.load(run).model, before.model)
    for steps in (STEPS + 1, STEPS + 2):
        assert train("gae", data, run, steps) == 0
        assert ("going on from" in capsys.readouterr().err) == (steps == STEPS + 1)


def test_other_stories_are_refused_though_format_1_did_not_sum_them(unpacked, capsys):
    data, run = unpacked("memn2n")
    data.write_text(STORIES.replace("John", "Anna"))
    assert_refused(train("memn2n", data, run, STEPS + 1), capsys, "vocabulary was")


def test_an_interrupted_population_of_format_1_is_chosen_by_its_last_evaluation(unpacked):
    run = gated_jax.load(unpacked("rbm-seeds")[1])
    assert "train_reconstruction_error" not in run.history[-1]
    assert run.best == np.argmin(run.history[-2]["train_reconstruction_error"]) == 1
    assert [row["seed"] for row in run.table] == [4, 5, 6]


def test_a_run_of_fit_in_format_1_resumes_as_an_unbroken_one(unpacked):
    resumed, unbroken = sweep(unpacked("sweep")[1], 9), sweep(None, 9)
    np.testing.assert_allclose(resumed.params["w"], unbroken.params["w"], 1e-5)
