import dataclasses
import json
import shutil
import signal

import numpy as np
import pytest

import gated_jax
from gated_jax import gating, plots, recipes, training
from gated_jax.relational import relative_error
from tests.helpers import assert_refused, assert_same, command

X_UNITS, Y_UNITS = np.array([1e-8, 1e-3, 1, 1e4, 1e9, 5]), np.array([1e12, 3e11, 2e12, 1e12, 5e11, 1e12, 1e12])
SMALL = ["--factors", 24, "--mappings", 2]
STEPS = 1200


def pairs(seed, count):
    """y is one of two linear maps of x. They differ in width, and neither is near unit scale or centred."""
    rng, maps = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(2, 6, 7))
    x, label = rng.normal(size=(count, 6)), rng.integers(2, size=count)
    y = np.einsum("ni,nij->nj", x, maps[label])
    return {"x": (x + 30) * X_UNITS, "y": (y - 100) * Y_UNITS, "transformation": label}


TRAIN, TEST = pairs(1, 4000), pairs(2, 60)
X, Y = TEST["x"], TEST["y"]


def train(folder, out, *options):
    return command(
        "train", "gae", "--data", folder / "train.npz", "--test-data", folder / "test.npz", "--out", out, *options
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    np.savez(folder / "train.npz", **TRAIN)
    np.savez(folder / "test.npz", **TEST)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    directory = folder / "<i>[run] & é"
    assert train(folder, directory, *SMALL, "--steps", STEPS) == 0
    return directory


@pytest.fixture
def undrawn(monkeypatch):
    """Builds the report's figures but does not render them, which takes longer than the training."""
    monkeypatch.setattr(plots, "report", lambda title, tables, figures, lead: "\n".join([lead, *figures]))


def test_a_relation_between_different_widths_and_wild_scales_is_learned(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["test_relative_error"] < 0.1
    assert metrics["test_analogy_error"] < 0.2
    assert metrics["test_probe_accuracy"] > 0.9
    assert metrics["test_relative_error_shuffled"] > 0.5
    assert (metrics["steps"], metrics["train_rows"], metrics["valid_rows"], metrics["test_rows"]) == (
        STEPS,
        3600,
        400,
        60,
    )
    loaded = gated_jax.load(run)
    assert loaded.metrics == metrics
    assert list(metrics)[:3] == ["test_relative_error", "test_relative_error_baseline", "baseline"]
    assert metrics["best_step"] == min(loaded.history, key=lambda record: record["valid_loss"])["step"]
    assert json.loads((run / "settings.json").read_text())["settings"]["factors"] == 24


def test_the_report_holds_pictures_and_escapes_the_users_text(run):
    page = (run / "report.html").read_text("utf-8")
    assert page.count("data:image/png") == 3
    assert "<i>" not in page
    assert page.index("This run beats its baseline, ridge regression") < page.index("<table>")
    assert "&lt;i&gt;[run] &amp; é" in page


def test_evaluate_prints_the_metrics_of_training(run, folder, capsys):
    assert command("evaluate", run, "--data", folder / "test.npz") == 0
    expected = {name: value for name, value in gated_jax.load(run).metrics.items() if isinstance(value, float)}
    del expected["test_relative_error_baseline"]  # which needs the training data
    assert json.loads(capsys.readouterr().out) == pytest.approx(expected)


def test_predict_works_in_all_three_directions_in_the_datas_units(run, tmp_path):
    def predict(**inputs):
        np.savez(tmp_path / "in.npz", **inputs)
        assert command("predict", run, "--data", tmp_path / "in.npz", "--out", tmp_path / "out.npz") == 0
        with np.load(tmp_path / "out.npz") as outputs:
            (missing,) = {"x", "y", "h"} - set(inputs)
            assert list(outputs) == [missing]
            return outputs[missing]

    h = predict(x=X, y=Y)
    assert h.shape == (60, 2)
    assert relative_error(predict(x=X, h=h) / Y_UNITS, Y / Y_UNITS) < 0.1
    assert relative_error(predict(y=Y, h=h) / X_UNITS, X / X_UNITS) < 0.2


def test_a_run_that_is_terminated_and_resumed_equals_an_unbroken_one(run, folder, tmp_path, monkeypatch, undrawn):
    def terminate(record, params):
        if record["step"] == 300:
            signal.getsignal(signal.SIGTERM)(signal.SIGTERM, None)

    fit, handler = training.fit, signal.getsignal(signal.SIGTERM)
    monkeypatch.setattr(training, "fit", lambda *args, **options: fit(*args, **options | {"callbacks": [terminate]}))
    assert train(folder, tmp_path, *SMALL, "--steps", 400) == 130
    assert signal.getsignal(signal.SIGTERM) == handler
    assert gated_jax.load(tmp_path).step == 300
    assert train(folder, tmp_path, *SMALL, "--steps", STEPS) == 0
    resumed, unbroken = gated_jax.load(tmp_path), gated_jax.load(run)
    assert_same((resumed.model, resumed.history), (unbroken.model, unbroken.history))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--dropout", 0.1], "dropout was 0.0 and is now 0.1"),
        (["--learning-rate", 0.1], "learning_rate was 0.01 and is now 0.1"),
        (["--seed", 1], "seed was 0 and is now 1"),
        (["--steps", 5], "past the total"),
    ],
)
def test_a_resume_with_other_settings_is_refused(run, folder, capsys, options, message):
    before = (run / "settings.json").read_text()
    assert_refused(train(folder, run, *SMALL, *options), capsys, message)
    assert (run / "settings.json").read_text() == before


def test_a_setting_that_was_given_cannot_be_left_out_of_a_resume(run, folder, capsys):
    assert_refused(train(folder, run, "--factors", 24), capsys, "mappings was 2 and is now 4")


def test_a_resume_on_other_data_is_refused(run, folder, tmp_path, capsys):
    np.savez(tmp_path / "train.npz", x=TRAIN["x"][::-1], y=TRAIN["y"][::-1])
    shutil.copy(folder / "test.npz", tmp_path)
    assert_refused(train(tmp_path, run, *SMALL), capsys, "training data's checksum")


def test_seeds_are_chosen_on_validation_data_and_never_on_test_data(run, folder, tmp_path, capsys, undrawn):
    shutil.copy(folder / "train.npz", tmp_path)
    np.savez(tmp_path / "test.npz", x=X, y=Y[::-1])
    assert train(tmp_path, tmp_path / "run", *SMALL, "--steps", 200, "--seeds", 2) == 0
    metrics, population = json.loads(capsys.readouterr().out), gated_jax.load(tmp_path / "run")
    losses = [row["valid_loss"] for row in population.table]
    assert losses[0] == pytest.approx(gated_jax.load(run).history[1]["valid_loss"], 1e-4)  # under other test data
    assert losses[0] != losses[1] and metrics["best_seed"] == np.argmin(losses)
    members = (dataclasses.replace(population, model=each, best=index) for index, each in enumerate(population.members))
    errors = [each.evaluate({"x": X, "y": Y[::-1]})["test_relative_error"] for each in members]
    found = [metrics[f"test_relative_error{suffix}"] for suffix in ("", "_mean", "_std")]
    assert found == pytest.approx([errors[np.argmin(losses)], np.mean(errors), np.std(errors)])


def test_a_run_that_loses_to_its_baseline_says_so(folder, tmp_path, capsys, undrawn, monkeypatch):
    assert train(folder, tmp_path / "level", *SMALL, "--steps", 1) == 0
    assert "warning" not in capsys.readouterr().err
    assert (tmp_path / "level" / "report.html").read_text().startswith("This run ties")
    monkeypatch.setattr("gated_jax.recipes.gae._MOST_LINEAR_WEIGHTS", 0)
    assert train(folder, tmp_path / "behind", *SMALL, "--steps", 1) == 0
    assert capsys.readouterr().err.count("warning: this run loses to its baseline, ridge regression") == 1
    assert (tmp_path / "behind" / "report.html").read_text().startswith("This run loses")


def test_data_too_small_to_validate_still_trains(tmp_path, capsys, undrawn):
    np.savez(tmp_path / "few.npz", x=X[:5], y=Y[:5])
    assert command("train", "gae", "--data", tmp_path / "few.npz", "--out", tmp_path / "run", "--steps", 1, *SMALL) == 0
    out, err = capsys.readouterr()
    assert "too small to spare a part for validation" in err and "valid_rows" not in out


@pytest.mark.parametrize(
    ("core", "options"),
    [
        (gating.Dense, ["--tied", "--noise", "salt-and-pepper", "--noise-level", 0.1]),
        (gating.Tucker, ["--factors", 4, "--noise", "masking", "--noise-level", 0.1]),
        (gating.Rotational, ["--factors", 8, "--dropout", 0.1]),
    ],
)
def test_each_core_trains_on_held_out_images(tmp_path, monkeypatch, rng, undrawn, core, options):
    monkeypatch.chdir(tmp_path)
    images = rng.integers(256, size=(200, 2, 3), dtype=np.uint8)
    np.savez("images.npz", x=images, y=images[:, ::-1])
    monkeypatch.setattr(plots, "flow_fields", lambda *_: None)
    options = ["--core", core.__name__.lower(), "--reconstruct", "y", "--steps", 300, *options]
    assert command("train", "gae", "--data", "images.npz", *options) == 0
    run = gated_jax.load("runs/gae")
    assert type(run.model.core) is core
    assert run.metrics["test_rows"] == 20
    assert run.metrics["test_relative_error"] < 0.7
    with pytest.raises(ValueError, match="never trained to reconstruct x"):
        run.predict(y=images, h=np.ones((200, 4)))


def test_a_run_that_diverged_can_start_again_in_its_folder(folder, tmp_path, capsys):
    for rate in (1e30, 1e31):
        assert_refused(train(folder, tmp_path, *SMALL, "--learning-rate", rate), capsys, "stopped being finite")


BAD_FILES = {
    "No such file": None,
    "as an .npz file": b"x,y\n1,2\n",
    "but holds 'a', 'y'": {"a": X, "y": Y},
    "same number of rows": {"x": X, "y": Y[1:]},
    "must have shape (rows, features)": {"x": X[:, 0], "y": Y},
    "y holds NaN at index [3, 2]": {"x": X, "y": np.where(Y[3, 2] == Y, np.nan, Y)},
    "x holds an infinite value": {"x": X + np.inf, "y": Y},
    "Object arrays": {"x": X.astype(object), "y": Y},
    "real numbers": {"x": X + 1j, "y": Y},
    "at least 4": {"x": X[:3], "y": Y[:3]},
    "x is the same in every training row": {"x": 0 * X, "y": Y},
}


@pytest.mark.parametrize(("message", "content"), BAD_FILES.items(), ids=BAD_FILES)
def test_a_bad_file_gives_one_line_and_no_run(tmp_path, capsys, message, content):
    path = tmp_path / "bad.npz"
    if isinstance(content, dict):
        np.savez(path, **content)
    elif content:
        path.write_bytes(content)
    assert_refused(command("train", "gae", "--data", path, "--out", tmp_path / "run"), capsys, message)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("verb", "arrays", "message"),
    [
        ("evaluate", {"x": Y, "y": Y}, "each row of x must have shape (6,)"),
        ("evaluate", {"x": X, "y": 0 * Y}, "y is the same in every test row"),
        ("predict", {"x": X}, "must hold 2 of"),
        ("predict", {"x": X, "y": Y, "h": X}, "exactly two"),
        ("predict", {"x": X, "h": X}, "each row of h must have shape (2,)"),
        ("predict", {"x": 1e40 * X, "y": Y}, "training"),
    ],
)
def test_data_that_does_not_fit_the_run_gives_one_line(run, tmp_path, capsys, verb, arrays, message):
    np.savez(tmp_path / "in.npz", **arrays)
    out = ["--out", tmp_path / "out.npz"] if verb == "predict" else []
    assert_refused(command(verb, run, "--data", tmp_path / "in.npz", *out), capsys, message)
    assert not (tmp_path / "out.npz").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--steps", 0], "--steps must be at least 1"),
        (["--learning-rate", "nan"], "--learning-rate must be above 0"),
        (["--noise", "masking", "--noise-level", 1], "--noise-level must be at least 0 and below 1"),
        (["--core", "rotational", "--factors", 3], "must be even"),
    ],
)
def test_a_bad_setting_is_a_usage_error(tmp_path, capsys, options, message):
    with pytest.raises(SystemExit, match="2"):
        command("train", "gae", "--out", tmp_path, *options)
    assert message in capsys.readouterr().err


def test_test_data_is_not_ignored_for_want_of_training_data(tmp_path, capsys):
    assert_refused(command("train", "gae", "--out", tmp_path, "--test-data", "test.npz"), capsys, "needs --data")


def test_a_users_folder_is_not_trained_in(folder, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert_refused(train(folder, folder), capsys, "holds other files")
    assert_refused(train(folder, folder / "test.npz"), capsys, "is a file")
    assert_refused(train(folder, "s3://bucket/run"), capsys, "s3://bucket/run is not a local path")
    assert not [*tmp_path.iterdir()]


def test_running_out_of_memory_gives_one_line(folder, tmp_path, capsys, monkeypatch):
    def exhausted(*_, **__):
        raise ValueError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9 bytes")

    monkeypatch.setattr(training, "fit", exhausted)
    assert_refused(train(folder, tmp_path, *SMALL), capsys, "out of memory")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--factors", 2 * 10**9, "--mappings", 10**5], "a model of this size needs about"),
        (["--seeds", 10**9], "a model of this size needs about"),
        (["--devices", 99], "--devices is 99"),
    ],
)
def test_what_the_machine_cannot_hold_is_refused_before_any_work(
    folder, tmp_path, capsys, monkeypatch, options, message
):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    assert_refused(train(folder, tmp_path / "run", *options), capsys, message)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        (recipes.Gae(), 1),
        (recipes.Mrnn(), 2),
        (recipes.Mrnn(devices=1), 1),
        (recipes.Gae(seeds=3), 3),
        (recipes.Ntm(seeds=9), 4),
    ],
)
def test_cores_become_devices_only_where_that_is_faster(settings, count, monkeypatch):
    monkeypatch.setattr("gated_jax.recipes.settings.base.cpu_cores", lambda: 4)
    assert settings.cpu_devices() == count


def test_a_reader_that_has_had_enough_is_no_error(monkeypatch, capsys, tmp_path):
    def close(*_, **__):
        raise BrokenPipeError(32, "Broken pipe")

    monkeypatch.setattr("gated_jax.cli.tyro.cli", close)
    assert (command("couplings", tmp_path), capsys.readouterr().err) == (141, "")
