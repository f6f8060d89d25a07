"""Each recipe learns a small task in odd units, writes its report, and predicts in those units."""

import numpy as np
import pytest

import gated_jax
from gated_jax.relational import relative_error
from tests.helpers import BVH, assert_refused, command, metrics, normal

pytestmark = pytest.mark.slow


def trained(model, folder, options, **arrays):
    np.savez(folder / "data.npz", **arrays)
    assert command("train", model, "--data", folder / "data.npz", "--out", folder / "run", *options.split()) == 0
    assert "data:image/png" in (folder / "run" / "report.html").read_text()
    return gated_jax.load(folder / "run")


def test_gated_rbm_report(tmp_path):
    x, flip = normal(0, 2000, 12), np.arange(2000)[:, None] % 2
    x, y = 1e3 * x + 7, 1e-3 * np.where(flip, x[:, ::-1], np.roll(x, 1, 1))
    run = trained("gated-rbm", tmp_path, "--steps 1500 --factors 40 --mappings 4", x=x, y=y)
    assert run.metrics["test_relative_error"] < 0.15 < 0.6 < run.metrics["test_relative_error_shuffled"]
    h = run.predict(x=x[2:], y=y[2:])["h"]
    assert (
        relative_error(run.predict(x=x[:-2], h=h)["y"], y[:-2])
        < 0.15
        > relative_error(run.predict(y=y[:-2], h=h)["x"], x[:-2])
    )


def test_gated_softmax_report(tmp_path):
    x = normal(0, 1000, 4)
    x, label = x * [1e-4, 1e4, 1, 1] + 3, np.where(x[:, 0] * x[:, 1] > 0, "same", "other")
    run = trained(
        "gated-softmax", tmp_path, "--steps 600 --factors 16 --hidden 8 --learning-rate 0.02", x=x, label=label
    )
    assert run.metrics["test_error"] < 10 and np.mean(run.predict(x=x)["label"] == label) > 0.9


def test_gated_clustering_report(tmp_path, capsys):
    label, along = np.arange(900) % 3, normal(0, 900, 1)
    x, y = (
        3 * normal(seed, 3, width)[label] + along * normal(seed + 1, 3, width)[label]
        for seed, width in ((1, 8), (3, 5))
    )
    run = trained("gated-clustering", tmp_path, "--steps 1000 --clusters 3 --factors 16", x=x, y=1e3 * y, label=label)
    assert run.metrics["test_cluster_accuracy"] > 0.95 and relative_error(run.predict(x=x)["y"], 1e3 * y) < 0.1
    np.save(tmp_path / "narrow.npy", y)
    capsys.readouterr()
    assert_refused(command("evaluate", run.directory, "--data", tmp_path / "narrow.npy"), capsys, "must have shape")


def test_fcrbm_report(tmp_path, capsys):
    t, joints = np.ogrid[:600, :6]
    x = 100 + 20 * np.sin([0.2 * t + joints, 0.6 * t + joints])
    run = trained("fcrbm", tmp_path, "--steps 1500 --hidden 20 --factors 30", x=x, style=["slow", "fast"])
    assert run.metrics["test_relative_error"] < run.metrics["test_relative_error_last_frame"] / 3
    for style, rate in (("slow", 0.2), ("fast", 0.6)):
        frames = run.sample(seed=0, count=300, style=style)["samples"]
        assert np.abs(np.fft.rfft(frames[:, 0] - 100)).argmax() == pytest.approx(300 * rate / 2 / np.pi, abs=3)
    assert relative_error(run.predict(x=x[:, :50], style=["slow", "fast"])["next"], x[:, 50:60]) < 0.3
    capsys.readouterr()
    assert_refused(command("sample", run.directory, "--style", "other"), capsys, "'fast', 'slow'")


def test_fcrbm_animates_a_folder_of_bvh_files(tmp_path):
    for name, rate in (("wave_1", 0.3), ("shake_1", 0.9)):
        lines = "\n".join(f"0 1 0 0 {40 * np.sin(rate * t)} 0" for t in range(60))
        (tmp_path / f"{name}.bvh").write_text(BVH[: BVH.index("Frames")] + f"Frames: 60\nFrame Time: 0.04\n{lines}")
    assert command("train", "fcrbm", "--data", tmp_path, "--out", tmp_path / "run", "--steps", 100, "--factors", 8) == 0
    assert command("sample", tmp_path / "run", "--style", "wave", "--count", 5, "--out", tmp_path / "a.gif") == 0
    assert (tmp_path / "a.gif").read_bytes().startswith(b"GIF") and metrics(tmp_path / "run")["train_rows"] == 78
    assert metrics(tmp_path / "run")["styles"] == "shake, wave"
    assert command("evaluate", tmp_path / "run", "--data", tmp_path / "wave_1.bvh") == 0


def test_pyramid_report(tmp_path, rng):
    waves = np.exp(1j * (rng.uniform(0, 7, (1000, 1, 4)) + rng.uniform(-1, 1, (1000, 1, 1)) * np.arange(12)[:, None]))
    x = 50 + 5 * np.concatenate([waves.real, waves.imag], 2)
    run = trained("pyramid", tmp_path, "--steps 1500 --reconstruction-steps 500 --mappings 8", x=x)
    assert run.metrics["test_relative_error"] < run.metrics["test_relative_error_last_frame"] / 5
    assert run.metrics["test_relative_error"] < run.metrics["test_relative_error_linear"] / 2
    assert relative_error(run.predict(x=x[:, :2])["next"][:, :3], x[:, 2:5]) < 0.2
