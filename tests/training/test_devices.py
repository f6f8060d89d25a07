import re
import socket
import subprocess
import sys
import types
from pathlib import Path

import jax
import numpy as np
import pytest

import gated_jax
from gated_jax import optim
from tests.helpers import assert_close
from tests.training import on_mesh
from tests.training.toy import LEARNER, fit


@pytest.fixture(scope="module")
def on_one_device():
    return {steps: on_mesh.results(None, steps) for steps in (3, 6, 9)}


def run(folder, *argument_lists):
    script = [sys.executable, "-m", "tests.training.on_mesh", folder]
    processes = [subprocess.Popen([*script, *map(str, each)], cwd=Path(__file__).parents[2]) for each in argument_lists]
    try:
        assert [process.wait(200) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()
    return [dict(np.load(folder / f"{index}.npz")) for index in range(len(processes))]


@pytest.mark.slow
def test_eight_devices_then_two_processes_then_one_device_make_one_run(tmp_path, on_one_device):
    (found,) = run(tmp_path, (8, 3))
    assert_close(found, on_one_device[3])

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for found in run(tmp_path, (2, 6, port, 0), (2, 6, port, 1)):
        assert_close(found, on_one_device[6])
    assert gated_jax.load(tmp_path / "chains").step == 6
    assert_close(on_mesh.results(tmp_path, 9), on_one_device[9])


def test_a_mesh_of_one_device_changes_nothing():
    assert_close(fit(mesh=jax.make_mesh((1,), ("data",))).state, fit().state, 1e-6)


@pytest.mark.parametrize(
    ("learner", "precision"),
    [
        (LEARNER, "BF16_BF16_F32"),
        (optim.hessian_free(lambda key, p, batch: batch[0] @ p["w"], lambda y, batch: (y**2).mean()), "HIGHEST"),
    ],
    ids=["gradient", "hessian-free"],
)
def test_mixed_precision_reaches_every_product_but_those_that_need_all_bits(learner, precision):
    """A CPU ignores the request, so the program is read."""

    def step(*arguments):
        asked.update(re.findall(r"precision=\(?(?:\w+\.)?(\w+)", str(jax.make_jaxpr(learner.step)(*arguments))))
        return learner.step(*arguments)

    asked = set()
    mixed = fit(learner=learner._replace(step=step), mixed_precision=True).params
    assert asked == {precision}
    assert mixed["w"].dtype == np.float32
    assert_close(mixed, fit(learner=learner).params, 2e-2)


def test_a_gpu_without_bfloat16_trains_without_mixed_precision(monkeypatch):
    def step(*arguments):
        asked.append(jax.config.jax_default_matmul_precision)
        return LEARNER.step(*arguments)

    asked, card = [], types.SimpleNamespace(compute_capability="7.5", device_kind="Tesla T4")
    monkeypatch.setattr(jax, "local_devices", lambda: [card])
    with pytest.warns(UserWarning, match="Tesla T4 has no bfloat16"):
        fit(learner=LEARNER._replace(step=step), mixed_precision=True)
    assert asked == ["highest"]
