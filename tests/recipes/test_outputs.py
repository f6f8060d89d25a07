"""Outputs have the format that their names say, and replace nothing that a run needs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gated_jax
from gated_jax._writers import write_predictions, write_samples
from gated_jax.errors import InputError
from tests.helpers import assert_refused, command

PATTERNS = np.random.default_rng(0).integers(2, size=(3, 12))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for name in ("train", "test", "probes"):
        np.savetxt(folder / f"{name}.csv", PATTERNS, "%d", ",")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("gated_jax.recipes.driver._report", lambda *_: "")
        assert command("train", "hopfield", "--data", folder / "train.csv", "--test-data", "test.csv") == 0
    return folder


@pytest.fixture
def project(original, tmp_path, monkeypatch):
    """The run has moved with its data, and the command is given from somewhere else."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(original, Path("moved"))


def contents(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def test_no_output_replaces_an_input_or_a_file_of_the_run(original, project, capsys):
    run = project / "runs/hopfield"
    (project / "link.csv").symlink_to("train.csv")
    (project / "same.csv").hardlink_to(project / "test.csv")
    before = contents(original, project)
    inputs = [original / "train.csv", *(project / f"{name}.csv" for name in ("train", "test", "link", "same"))]
    own = [run / name for name in ("metrics.json", "history.jsonl", "checkpoints/1/spec/spec.json", "checkpoints/2")]
    for out in [*inputs, *own, original / "runs/hopfield/settings.json"]:
        assert_refused(command("sample", run, "--out", out), capsys, "would overwrite")
        assert_refused(command("predict", run, "--data", project / "probes.csv", "--out", out), capsys, "overwrite")
    probes = project / "probes.csv"
    assert_refused(command("predict", run, "--data", probes, "--out", probes), capsys, "would overwrite the input")
    assert_refused(command("sample", run, "--out", "gs://bucket/samples.csv"), capsys, "not a local path")
    assert_refused(command("train", "mrnn", "--data", run / "history.jsonl", "--out", run), capsys, "its input")
    assert contents(original, project) == before


def test_the_inputs_of_an_interrupted_resume_are_known(project, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    run, renamed = project / "runs/hopfield", (project / "train.csv").rename("renamed.csv")
    monkeypatch.setattr("gated_jax.recipes.driver.load", interrupt)
    assert command("train", "hopfield", "--data", renamed, "--out", run, "--steps", 2) == 130
    capsys.readouterr()
    for out in (renamed, project / "test.csv"):
        assert_refused(command("sample", run, "--out", out), capsys, "would overwrite the input")


@pytest.mark.parametrize(("typed", "status"), [("test.csv", 1), (".", 0)])
def test_without_a_list_of_inputs_the_paths_as_typed_are_guarded(project, typed, status):
    (project / "runs/hopfield/settings.json").write_text(json.dumps({"settings": {"data": typed}}))
    assert command("sample", project / "runs/hopfield", "--out", project / "test.csv") == status


def test_an_earlier_output_is_replaced(project):
    for count in (2, 3):
        assert command("sample", project / "runs/hopfield", "--count", count, "--out", project / "samples.csv") == 0
    assert len(np.loadtxt(project / "samples.csv", delimiter=",")) == 3


def test_predictions_as_a_table_are_those_of_the_arrays(project, capsys):
    words = "predict", project / "runs/hopfield", "--data", project / "probes.csv", "--out"
    assert command(*words, "out.csv") == 0
    table, arrays = pd.read_csv("out.csv"), gated_jax.load(words[1]).predict(x=PATTERNS)
    assert list(table) == [*(f"recalled_{unit}" for unit in range(1, 13)), "converged"]
    np.testing.assert_array_equal(table, np.c_[arrays["recalled"], arrays["converged"]])
    capsys.readouterr()
    assert_refused(command(*words, "out.xlsx"), capsys, "must end in .csv, .tsv, .npz")
    assert not Path("out.xlsx").exists()


def test_a_classifiers_table_names_its_classes(tmp_path):
    classes, chances = np.array(['a, "b"', "é"]), np.float32([[0.1, 0.9], [0.75, 0.25]])
    write_predictions(tmp_path / "out.tsv", {"label": classes[::-1], "probabilities": chances, "classes": classes})
    expected = {"label": ["é", 'a, "b"'], 'probabilities_a, "b"': [0.1, 0.75], "probabilities_é": [0.9, 0.25]}
    assert pd.read_csv(tmp_path / "out.tsv", sep="\t").to_dict("list") == expected


def test_text_is_not_written_under_the_name_of_a_picture(tmp_path):
    with pytest.raises(InputError, match=r"must end in \.txt"):
        write_samples(tmp_path / "a.png", {"text": np.array("words")})


def test_a_refused_resume_of_a_first_phase_leaves_the_folder_as_it_was(tmp_path, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    np.savez(tmp_path / "data.npz", x=np.random.default_rng(0).normal(size=(30, 8, 2)))
    words = "train", "pyramid", "--data", tmp_path / "data.npz", "--out", tmp_path / "run", "--mappings", 2
    monkeypatch.setattr("gated_jax.training.loop._stopped_by", interrupt)
    assert command(*words, "--factors", 3) == 130
    before, _ = contents(tmp_path), capsys.readouterr()
    assert_refused(command(*words, "--factors", 4), capsys, "factors was 3 and is now 4")
    assert contents(tmp_path) == before
