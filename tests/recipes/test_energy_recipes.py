import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gated_jax
from gated_jax.data import Coding
from gated_jax.data.frames import check_columns, column_names
from gated_jax.energy import rbm
from gated_jax.errors import InputError
from gated_jax.recipes import driver
from gated_jax.recipes.rbm import RbmRecipe
from gated_jax.recipes.settings import Rbm
from tests.helpers import assert_close, assert_refused, binary_states, command, metrics


def test_hopfield_recalls_in_the_coding_it_is_given_and_writes_a_report(tmp_path, rng):
    patterns = rng.integers(2, size=(4, 60))
    np.savetxt(tmp_path / "patterns.csv", 3 + 4 * patterns, "%d", ";")
    run = tmp_path / "run"
    assert command("train", "hopfield", "--data", tmp_path / "patterns.csv", "--out", run) == 0
    assert (metrics(run)["stable_fraction"], metrics(run)["recalled_fraction"]) == (1, 1)
    assert "data:image/png" in (run / "report.html").read_text()
    flipped = patterns ^ (np.arange(60) < 5)
    for low, high in ((3, 7), (0, 1), (-1, 1)):
        probes = np.where(flipped, high, low).astype(float)
        probes[:, -5:] = np.nan
        np.save(tmp_path / "probes.npy", probes)
        assert command("predict", run, "--data", tmp_path / "probes.npy", "--out", tmp_path / "out.npz") == 0
        np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["recalled"], np.where(patterns, high, low))
    assert command("sample", run, "--out", tmp_path / "s.csv", "--count", 7) == 0
    samples = np.loadtxt(tmp_path / "s.csv", delimiter=",")
    assert samples.shape == (7, 60) and set(samples.flat) == {3, 7}


@pytest.mark.slow
def test_the_rbm_likelihood_is_that_of_enumeration_and_near_the_truth(tmp_path, rng):
    prototypes = np.array([[1, 1, 1, 0, 0, 0, 1], [0, 0, 1, 1, 1, 0, 0]])
    train, test = (prototypes[rng.integers(2, size=n)] ^ (rng.random((n, 7)) < 0.05) for n in (3000, 300))
    np.save(tmp_path / "train.npy", 255 * train)
    np.save(tmp_path / "test.npy", 255 * test)
    files = "--data", tmp_path / "train.npy", "--test-data", tmp_path / "test.npy"
    assert command("train", "rbm", *files, "--out", tmp_path / "run", "--hidden", 8, "--steps", 2000) == 0
    run = gated_jax.load(tmp_path / "run")
    log_z = np.logaddexp.reduce(-rbm.free_energy(run.model, np.array(list(itertools.product((0, 1), repeat=7)))))
    assert run.metrics["test_log_likelihood_method"] == "exact"
    assert run.metrics["test_log_likelihood"] == pytest.approx(
        float(-rbm.free_energy(run.model, test).mean() - log_z), 1e-4
    )
    truth = np.log(np.where(test[:, None] == prototypes, 0.95, 0.05).prod(-1).mean(1)).mean()
    assert run.metrics["test_log_likelihood"] == pytest.approx(truth, abs=0.1)
    assert run.evaluate(tmp_path / "test.npy").items() <= run.metrics.items()
    assert run.metrics["test_log_likelihood_baseline"] == pytest.approx(
        np.log(np.where(test, train.mean(0), 1 - train.mean(0))).sum(1).mean(), 1e-3
    )

    holed = np.where(np.arange(7) < 4, 255.0 * prototypes, np.nan)
    np.testing.assert_allclose(run.predict(x=holed)["filled"], 255 * prototypes, atol=50)
    assert_close(run.predict(x=255 * test)["log_probability"], -rbm.free_energy(run.model, test) - log_z, 1e-3)
    samples = run.sample(seed=0, count=400)["samples"]
    assert set(samples.flat) == {0, 255}
    expected = np.exp(-np.asarray(rbm.free_energy(run.model, prototypes)) - log_z)
    np.testing.assert_allclose((samples[:, None] == 255 * prototypes).all(-1).mean(0), expected, atol=0.07)


@pytest.mark.slow
def test_a_mixed_table_has_a_density_in_its_own_units_and_a_report(tmp_path, rng):
    flag = rng.integers(2, size=4000)
    table = np.c_[1e6 * (3 * flag + rng.normal(size=4000)) + 1e9, flag, np.full(4000, 7), 1e-3 * rng.normal(size=4000)]
    np.save(tmp_path / "table.npy", table)
    run = tmp_path / "run"
    assert command("train", "rbm", "--data", tmp_path / "table.npy", "--out", run, "--steps", 3000) == 0
    found = metrics(run)
    assert [found[f"{kind}_columns"] for kind in ("binary", "gaussian", "constant")] == [1, 2, 1]
    truth = -np.log(2) - stats.norm(scale=1e6).entropy() - stats.norm(scale=1e-3).entropy()
    assert found["test_log_likelihood"] == pytest.approx(truth, abs=0.25)
    assert found["test_log_likelihood"] > found["test_log_likelihood_independent"] + 0.3
    assert (run / "report.html").read_text().count("data:image/png") == 5


@pytest.mark.slow
def test_an_unreliable_likelihood_says_so_and_can_be_redone_without_training(tmp_path, capsys):
    words = "train", "rbm", "--out", tmp_path, "--steps", 1000, "--hidden", 30, "--chains", "pcd"
    assert command(*words, "--temperatures", 2) == 0
    assert "unreliable" in capsys.readouterr().err and not metrics(tmp_path)["test_log_likelihood_reliable"]
    history = (tmp_path / "history.jsonl").read_text()
    assert command(*words, "--temperatures", 1000) == 0
    assert metrics(tmp_path)["test_log_likelihood_reliable"]
    assert (tmp_path / "history.jsonl").read_text() == history


@pytest.mark.parametrize("unit", [1, 1e-4], ids=["counts", "frequencies"])
def test_the_commonest_rows_of_a_weighted_table_are_never_held_out_whole(unit, tmp_path):
    for common in range(0, 64, 4):
        np.savez(tmp_path / "t.npz", x=binary_states(6), weight=unit * np.where(np.arange(64) == common, 630, 10))
        train, _ = RbmRecipe.split(RbmRecipe.read(tmp_path / "t.npz"))
        share = np.average((train["x"] == binary_states(6)[common]).all(1), weights=train.get("weight"))
        assert share == pytest.approx(0.5, abs=0.03)


def test_a_rare_flag_is_a_bit_except_at_the_edge_of_an_image(rng):
    flag, ink = np.arange(400) < 2, rng.random((400, 40)) * (rng.random((400, 40)) < 0.3)
    assert Coding.for_density(np.c_[flag, rng.normal(size=(400, 40))]).kinds[0] == "binary"
    assert Coding.for_density(np.c_[flag, ink]).kinds[0] == "real"


def test_a_coding_restores_its_rows_after_a_trip_through_json(rng):
    table = np.c_[rng.normal(size=50), rng.integers(2, size=50), np.ones(50), 1e5 * rng.normal(size=50)]
    coding = RbmRecipe.restored(
        {}, json.loads(json.dumps(RbmRecipe.prepare(Rbm(chains="pcd"), {"x": table}).preprocessing()))
    ).coding
    np.testing.assert_array_equal(coding.apply(table, "x")[:, 0], table[:, 1])
    np.testing.assert_allclose(coding.invert(coding.apply(table, "x")), table, rtol=1e-4)


@pytest.mark.slow
def test_a_dbn_classifies_text_labels_samples_by_class_and_writes_a_report(tmp_path, rng):
    prototypes, index = np.kron(np.eye(3), np.ones(4)), rng.integers(3, size=400)
    x = 10 + 5 * np.abs(prototypes[index] - (rng.random((400, 12)) < 0.03))
    np.savez(tmp_path / "data.npz", x=x, label=np.array(["ant", "bee", "cat"])[index])
    sizes = "--layers", 16, 16, 24, "--layer-steps", 1000, "--steps", 200, "--learning-rate", 0.02
    assert command("train", "dbn", "--data", tmp_path / "data.npz", "--out", tmp_path / "run", *sizes) == 0
    run = gated_jax.load(tmp_path / "run")
    assert run.metrics["test_error"] <= 5
    assert run.predict(x=10 + 5 * prototypes[::-1])["label"].tolist() == ["cat", "bee", "ant"]
    drawn = run.sample(seed=1, count=60)
    assert (
        np.mean(np.array(["ant", "bee", "cat"])[(drawn["samples"] @ prototypes.T).argmax(1)] == drawn["label"]) > 0.85
    )
    assert command("sample", tmp_path / "run", "--count", 60) == 0
    assert (tmp_path / "run" / "samples.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "data", "message"),
    [
        (["hopfield"], np.arange(12).reshape(3, 4), "two values"),
        (["hopfield"], np.tri(4), "too many"),
        (["rbm", "--visible", "binary"], np.arange(40).reshape(10, 4), "from 0 to 1"),
        (["rbm"], np.ones((10, 4)), "every training row is the same"),
        (["rbm"], np.c_[np.eye(5), np.full(5, np.nan)], "column 6 has no value"),
        (["dbn"], np.eye(5), ".npz"),
    ],
)
def test_unsuitable_data_is_refused_in_one_line_before_anything_is_written(words, data, message, tmp_path, capsys):
    np.save(tmp_path / "data.npy", data)
    assert command("train", *words, "--data", tmp_path / "data.npy", "--out", tmp_path / "run") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()


def test_columns_in_another_order_are_refused(tmp_path, capsys):
    headers = {"train": "Left,mid,right", "same": "title\nLEFT,centre,right", "swapped": "right,mid,left"}
    for name, header in headers.items():
        (tmp_path / name).write_text(f"{header}\n1,0,0\n")
    train, run = ["train", "hopfield", "--data", tmp_path / "train", "--rule", "hebb"], tmp_path / "run"
    assert command(*train, "--test-data", tmp_path / "same", "--out", run) == 0
    capsys.readouterr()
    for words in (
        [*train, "--out", run, "--test-data"],
        ["evaluate", run, "--data"],
        ["predict", run, "--out", run / "o", "--data"],
    ):
        assert_refused(
            command(*words, tmp_path / "swapped"), capsys, "'right' as column 1, and training had it as column 3"
        )
    with pytest.raises(InputError, match="'right' as column 1"):
        gated_jax.load(run).predict(x=pd.read_csv(tmp_path / "swapped"))


@pytest.mark.parametrize(
    ("trained_on", "same", "swapped"),
    [
        ("length,width,mass\ncm,cm,kg\n1,0,0", "length,width,mass\n1,0,0", "width,length,mass\ncm,cm,kg\n1,0,0"),
        ("Samples for training the model\na b c\n1 0 0", "More samples for the model test\n1 0 0", "b a c\n1 0 0"),
        ("id,a,b\n7,1,0", "a,b\n1,0", ",b,a\n7,1,0"),
    ],
)
def test_units_titles_and_row_labels_do_not_confuse_the_order_of_columns(tmp_path, trained_on, same, swapped):
    for name, text in {"train": trained_on, "same": same, "swapped": swapped}.items():
        (tmp_path / name).write_text(text)
    check_columns(tmp_path / "same", columns := column_names(tmp_path / "train"))
    with pytest.raises(InputError, match="as column 1, and training had it as column 2"):
        check_columns(tmp_path / "swapped", columns)


@pytest.mark.slow
def test_an_interrupted_run_knows_its_columns(tmp_path, rng, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    np.savetxt(tmp_path / "train", rng.integers(2, size=(50, 3)), "%d", ",", header="a,b,c", comments="")
    monkeypatch.setattr("gated_jax.training.loop._stopped_by", interrupt)
    with pytest.raises(KeyboardInterrupt):
        driver.train(Rbm(data=tmp_path / "train", out=tmp_path / "run"), progress=False)
    assert [each.name for each in gated_jax.load(tmp_path / "run").schema.features] == ["a", "b", "c"]
