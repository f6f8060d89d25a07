"""Tiny runs that every later release must open. `python -m tests.stored.make NAME ...` adds new ones.

Those beside this file are of format 1, and those in `2` of format 2. Each folder's `outputs.npz` holds what the release
that saved them predicted and sampled. Never remake one that is there: it stands for what users have saved.
"""

import contextlib
import json
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import optax

import gated_jax
from gated_jax import cli, training

HERE = Path(__file__).parent
STEPS = 3
OPTIONS = {
    "gae": "gae --factors 3 --mappings 2",
    "hopfield": "hopfield --rule hebb",
    "rbm": "rbm --hidden 3",
    "rbm-mixed": "rbm --hidden 3",
    "rbm-seeds": "rbm --hidden 3 --seeds 3 --seed 4",
    "rbm-family": "rbm --hidden 3",
    "dbn": "dbn --layers 3 2 --layer-steps 1",
    "gated-rbm": "gated-rbm --factors 3 --mappings 2",
    "gated-softmax": "gated-softmax --factors 3 --hidden 2",
    "gated-clustering": "gated-clustering --factors 3 --clusters 2",
    "fcrbm": "fcrbm --factors 3 --hidden 2 --order 2",
    "pyramid": "pyramid --factors 3 --mappings 2 --reconstruction-steps 1",
    "mrnn": "mrnn --hidden 3 --length 4",
    "memn2n": "memn2n --size 3",
    "qrn": "memn2n --network qrn --size 3 --hops 1",
    "graph": "graph --rank 2",
    "ntm": "ntm --hidden 2 --slots 3 --width 2",
}
X, Y = np.random.RandomState(0).randint(2, size=(2, 60, 5))
MIXED = np.c_[1e3 * np.random.RandomState(1).normal(size=60), X[:, :2], np.full(60, 7)]
SEQUENCES = ["".join(row) for row in np.random.RandomState(2).choice(list("ACGU"), (60, 12))]
STORIES = "".join(f"Mary saw {a}.\nJohn saw {b}.\nWhat did Mary see? {a}\n\n" for a, b in X[:, :2])


def data_for(name, folder):
    if name in ("mrnn", "memn2n", "qrn"):
        (folder / "data").write_text(STORIES)
    elif name == "graph":
        (folder / "data").write_text("".join(f"{each[:2]}\t{each[2]}\t{each[3:5]}\n" for each in SEQUENCES))
    elif name == "rbm-family":
        (folder / "data").write_text("".join(f">s\n{each}\n" for each in SEQUENCES))
    else:
        special = {"ntm": {"x": X[..., None], "y": Y[..., None]}, "rbm-mixed": {"x": MIXED}}
        with (folder / "data").open("wb") as file:
            np.savez(file, **special.get(name, {"x": X, "y": Y, "label": Y[:, 0]}))
    return folder / "data"


def train(name, data, run, steps):
    return cli.main(["train", *OPTIONS[name].split(), "--data", str(data), "--out", str(run), "--steps", str(steps)])


def sweep(run, steps):
    """A run of `fit` alone."""

    def make(rate):
        return training.gradient(lambda key, w, batch: ((batch[0] @ w["w"] - batch[1]) ** 2).mean(), optax.adam(rate))

    learners, keys = training.sweep(make, rate=[0.01, 0.1]), jax.random.split(jax.random.key(0))
    params = {"w": np.zeros((2, 5, 5), np.float32)}
    return training.fit(keys, learners, params, (X, Y), steps=steps, batch_size=8, directory=run, spec={"note": 1})


def outputs(name, folder):
    """The members' weights, and whatever the run in a folder predicts and samples."""
    run = gated_jax.load(folder / "run")
    found = {f"weights {index}": np.asarray(leaf) for index, leaf in enumerate(jax.tree.leaves(run.members))}
    if name in ("sweep", "rbm-seeds"):
        return found
    special = {"ntm": {"x": X[:4, :, None]}, "rbm-mixed": {"x": np.where(np.eye(4), np.nan, MIXED[:4])}}
    special |= {kind: {"x": X[:4], "y": Y[:4]} for kind in ("gae", "gated-rbm")}
    special |= {"rbm-family": {"sequence": SEQUENCES[:4]}, "graph": {"triples": [("AC", "G", "?"), ("?", "U", "CC")]}}
    special |= {kind: {"story": STORIES[: STORIES.index("\n\n")]} for kind in ("memn2n", "qrn")}
    found |= {} if name == "mrnn" else run.predict(**special.get(name, {"x": X[:4]}))
    if run.kind in ("rbm", "dbn", "hopfield", "fcrbm", "mrnn"):
        found |= {f"sampled {key}": value for key, value in run.sample(seed=0, count=4).items()}
    return found


def store(name, path):
    def interrupt_after_an_evaluation(callbacks, record, params):
        if record["step"] == 600:
            raise KeyboardInterrupt

    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        data, run = data_for(name, Path()), Path("run")
        if name == "sweep":
            sweep(run, STEPS)
        elif name == "rbm-seeds":
            with mock.patch("gated_jax.training.loop._stopped_by", interrupt_after_an_evaluation):
                assert train(name, data, run, 1000) == 130
        else:
            assert train(name, data, run, STEPS) == 0
        with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("figures.json", json.dumps(gated_jax.load(run).evaluate(data) if name in OPTIONS else {}))
            for file in run.rglob("*"):
                if file.name not in ("report.html", "settings.json"):  # which name the folder
                    archive.write(file)


if __name__ == "__main__":
    (folder := HERE / str(training.checkpoints.FORMAT)).mkdir(exist_ok=True)
    found = dict(np.load(folder / "outputs.npz")) if (folder / "outputs.npz").exists() else {}
    for name in sys.argv[1:]:
        store(name, folder / f"{name}.zip")
        with tempfile.TemporaryDirectory() as scratch:
            shutil.unpack_archive(folder / f"{name}.zip", scratch)
            found |= {f"{name}/{key}": value for key, value in outputs(name, Path(scratch)).items()}
    np.savez_compressed(folder / "outputs.npz", **found)
