"""Tiny runs that every later release must open. `python -m tests.stored.make KIND ...` adds new ones.

Never remake one that is there: it stands for what users have saved.
"""

import json
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import gated_jax
from gated_jax import cli

HERE = Path(__file__).parent
STEPS = 3
OPTIONS = {
    "gae": "--factors 3 --mappings 2",
    "hopfield": "--rule hebb",
    "rbm": "--hidden 3",
    "dbn": "--layers 3 2 --layer-steps 1",
    "gated-rbm": "--factors 3 --mappings 2",
    "gated-softmax": "--factors 3 --hidden 2",
    "gated-clustering": "--factors 3 --clusters 2",
    "fcrbm": "--factors 3 --hidden 2 --order 2",
    "pyramid": "--factors 3 --mappings 2 --reconstruction-steps 1",
    "mrnn": "--hidden 3 --length 4",
    "memn2n": "--size 3",
    "ntm": "--hidden 2 --slots 3 --width 2",
}


def data_for(kind, folder):
    x, y = np.random.RandomState(0).randint(2, size=(2, 60, 5))
    if kind in ("mrnn", "memn2n"):
        (folder / "data").write_text(
            "".join(f"Mary saw {a}.\nJohn saw {b}.\nWhat did Mary see? {a}\n\n" for a, b in x[:, :2])
        )
    else:
        with (folder / "data").open("wb") as file:
            np.savez(
                file, **{"x": x[..., None], "y": y[..., None]} if kind == "ntm" else {"x": x, "y": y, "label": y[:, 0]}
            )
    return folder / "data"


def train(kind, data, run, steps):
    return cli.main(
        ["train", kind, "--data", str(data), "--out", str(run), "--steps", str(steps), *OPTIONS[kind].split()]
    )


if __name__ == "__main__":
    for kind in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            data, run = data_for(kind, Path(scratch)), Path(scratch, "run")
            assert train(kind, data, run, STEPS) == 0
            with zipfile.ZipFile(HERE / f"{kind}.zip", "x", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("figures.json", json.dumps(gated_jax.load(run).evaluate(data)))
                for path in run.rglob("*"):
                    if path.name not in ("report.html", "settings.json"):  # which name the folder
                        archive.write(path, path.relative_to(scratch))
