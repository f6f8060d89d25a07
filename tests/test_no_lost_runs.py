"""Mishaps, met by the real command in a process of its own."""

import hashlib
import http.server
import json
import os
import random
import resource
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pooch
import pytest

import gated_jax
from gated_jax.data import public
from gated_jax.errors import InputError
from tests.helpers import assert_same, command, normal


class Trainer:
    def __init__(self, folder):
        self.folder, self.started = folder, []
        np.savez(folder / "pairs é.npz", x=normal(0, 50, 4), y=normal(1, 50, 3))

    def words(self, run, steps):
        return ["train", "gae", "--data", self.folder / "pairs é.npz", "--out", run, "--steps", steps, "--factors", 5]

    def start(self, run, steps=10**9, *options, **popen):
        line = [sys.executable, "-m", "gated_jax", *map(str, [*self.words(run, steps), *options])]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(self.folder / "compiled")}
        popen.setdefault("preexec_fn", lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))  # a job may ignore it
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.started.append(subprocess.Popen(line, env=environment, **pipes, **popen))
        return self.started[-1]

    def finish(self, *arguments, **popen):
        """The exit status and what was said."""
        said = (process := self.start(*arguments, **popen)).communicate(timeout=200)[1]
        return process.returncode, said


@pytest.fixture(scope="module")
def trainer(tmp_path_factory):
    yield (trainer := Trainer(tmp_path_factory.mktemp("mishaps")))
    for process in trainer.started:
        process.kill()
        process.communicate()


def saved_steps(run):
    return sorted(int(path.name) for path in (run / "checkpoints").glob("*") if path.name.isdecimal())


def wait_for(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def logged(run):
    return (run / "history.jsonl").read_text().count("\n") if (run / "history.jsonl").exists() else 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:os.fork")
def test_a_run_that_meets_every_mishap_ends_as_an_unbroken_one(trainer):
    run, rng = trainer.folder / "[1] 50% é & 'more' #?*", random.Random(0)

    # A limit on the size of files stands in for a full disk: both make a write fail half-way.
    assert trainer.finish(run, 500)[0] == 0
    status, said = trainer.finish(run, 600, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert (status, said.count("\n")) == (1, 1) and "could not save step 600" in said, said
    assert gated_jax.load(run).step == 500

    for sent in (signal.SIGINT, signal.SIGTERM):
        before, process = logged(run), trainer.start(run)
        wait_for(lambda before=before: logged(run) > before + 1, process)
        process.send_signal(sent)
        assert "interrupted" in process.communicate(timeout=60)[1] and process.returncode == 130
        assert gated_jax.load(run).step > 100 * before

    for _ in range(2):
        before, process = saved_steps(run)[-1], trainer.start(run, 10**9, "--save-seconds", 0)
        wait_for(lambda before=before: saved_steps(run)[-1] > before, process)
        time.sleep(rng.uniform(0, 0.3))
        process.kill()
        process.communicate()
        assert gated_jax.load(run).step > before

    newest = saved_steps(run)[-1]
    (run / "checkpoints" / str(newest) / "arrays" / "params_0" / "0.0").write_bytes(b"?")
    status, said = trainer.finish(run, newest + 200)
    assert status == 0 and f"checkpoint {newest} in {run} is damaged: going back" in said, said

    assert trainer.finish(trainer.folder / "unbroken", newest + 200)[0] == 0
    resumed, unbroken = gated_jax.load(run), gated_jax.load(trainer.folder / "unbroken")
    assert_same(resumed.model, unbroken.model)
    assert (resumed.history, resumed.metrics) == (unbroken.history, unbroken.metrics)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:os.fork")
def test_a_second_command_on_a_folder_is_refused_and_the_first_goes_on(trainer, capsys):
    first = trainer.start(run := trainer.folder / "shared", 10**9, "--devices", 2)
    wait_for(lambda: logged(run), first)
    assert command(*trainer.words(run, 100)) == 1
    assert "another process is training" in capsys.readouterr().err
    before = logged(run)
    wait_for(lambda: logged(run) > before, first)
    first.terminate()
    assert first.wait(60) == 130
    steps = [record["step"] for record in map(json.loads, (run / "history.jsonl").read_text().splitlines())]
    assert steps == list(range(100, 100 * len(steps) + 1, 100))


def test_an_interrupted_download_leaves_nothing_and_the_next_one_works(tmp_path, monkeypatch):
    class Flaky(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: lengths.pop(0)])

    content, lengths = b"0123456789" * 1000, [5000, 10_000]
    with http.server.HTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setitem(public.FILES, "set/file", (address, hashlib.sha256(content).hexdigest()))
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(InputError, match="could not download"):
            public.locate("set/file")
        assert not [*(tmp_path / "set").iterdir()]
        assert public.locate("set/file").read_bytes() == content
        server.shutdown()
