"""The gated autoencoder's default settings on other people's pairs.

Each set is written to an `.npz` and trained as `gated-jax train gae --data --test-data` does, with no other setting.
Reconstruction with x shuffled is a control: were h a mere copy of y, its error would be as low as without. The baseline
is ridge regression from x to y, and the probe is a logistic regression from h to the transformation. Where that
explains a tenth of y, the recipe also blends it into its reconstructions, as a skip connection. A tenth of the training
pairs is held out to select the weights. The defaults were chosen on other draws of the generated sets, on MNIST's
training images, and on another split of the same stereo pair, so the stereo results are not wholly independent of them.

- *Dots*: the built-in task, 13 x 13 random dots under 49 wrap-around shifts.
- *MNIST*: digits in grey levels 0 to 255, under 25 shifts or 9 rotations, scored on held-out digits.
- *Linear maps*: x has 20 columns, in units from 1e-3 to 1e6, and y has 12, near 1e-3; one of 5 matrices relates them.
- *Stereo*: 4 x 32 patches at the same place in Middlebury's left and right motorcycle, narrowed fourfold. Every fifth
  band of 25 rows is held out. A logistic probe, fitted on training patches, reads the patch's median disparity (2 to 15
  pixels) from h. The same probe on the raw pixels is the baseline.
"""

import dataclasses
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gated_jax
from experiments import datasets
from experiments.outcome import Outcome, Table
from gated_jax import data, plots, recipes

Arrays = dict[str, Any]
Split = Literal["train", "test"]

COLUMNS = {
    "Reconstruction": "test_relative_error",
    "Analogy": "test_analogy_error",
    "x shuffled": "test_relative_error_shuffled",
    "Ridge": "test_relative_error_baseline",
}


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    steps: int = recipes.Gae.steps
    most_rows: int = 60_000
    sets: tuple[str, ...] = ("dots", "shifted MNIST", "rotated MNIST", "linear maps", "stereo")
    validate: bool = True


QUICK = Settings(steps=200, most_rows=1_000, sets=("linear maps",))


def dots(rng: np.random.Generator, split: Split, validate: bool) -> Arrays:
    """Another draw of the built-in task, to validate on."""
    pairs = data.shifted(rng, data.random_dots(rng, 100_000 if split == "train" else 5_000), data.shift_grid(3))
    return {"x": pairs.x, "y": pairs.y, "transformation": pairs.label}


def digits(rng: np.random.Generator, split: Split, validate: bool, *, turn: bool) -> Arrays:
    images = 255 * datasets.mnist(validate=validate)[split == "test"][0]
    pairs = data.rotated(rng, images, np.arange(-40, 41, 10)) if turn else data.shifted(rng, images, data.shift_grid(2))
    return {"x": pairs.x, "y": pairs.y, "transformation": pairs.label}


def linear_maps(rng: np.random.Generator, split: Split, validate: bool) -> Arrays:
    count = 20_000 if split == "train" else 4_000
    matrices = np.random.default_rng(1).normal(size=(5, 20, 12))
    x, label = rng.normal(size=(count, 20)), rng.integers(5, size=count)
    y = np.einsum("ni,nij->nj", x, matrices[label])
    return {"x": (x + 5) * np.logspace(-3, 6, 20), "y": 1e-3 * y, "transformation": label}


def stereo(rng: np.random.Generator, split: Split, validate: bool) -> Arrays:
    left, right, disparity = data.stereo_pair()
    fifth, held_out = np.arange(20) % 5, 4 if validate else 2
    in_split = fifth == held_out if split == "test" else ~np.isin(fifth, (2, held_out))

    def cut(image: np.ndarray) -> np.ndarray:
        bands = image[:, :740].reshape(20, 25, 185, 4).mean(-1)[in_split]
        return sliding_window_view(bands, (4, 32), axis=(1, 2)).reshape(-1, 4, 32)

    arrays = {
        "x": cut(data.grey(left)),
        "y": cut(data.grey(right)),
        "disparity": np.nanmedian(cut(disparity / 4), (1, 2)),
    }
    order = rng.permutation(len(arrays["x"]))
    return {name: array[order] for name, array in arrays.items()}


def read_disparity(run: gated_jax.Run, train: Arrays, test: Arrays) -> Table:
    readers = {
        "From h": lambda patches: run.predict(x=patches["x"], y=patches["y"])["h"],
        "From pixels": lambda patches: np.hstack([patches["x"], patches["y"]]).reshape(len(patches["x"]), -1),
    }
    medians, within = {}, {}
    for name, features in readers.items():
        probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000, tol=1e-3))
        probe.fit(features(train)[:20_000], train["disparity"][:20_000].round())
        misses = np.abs(probe.predict(features(test)) - test["disparity"])
        medians[name], within[name] = np.median(misses), 100 * np.mean(misses < 1)
    return {"Median error, pixels": medians, "Within 1 pixel, %": within}


MAKERS: dict[str, Callable[[np.random.Generator, Split, bool], Arrays]] = {
    "dots": dots,
    "shifted MNIST": functools.partial(digits, turn=False),
    "rotated MNIST": functools.partial(digits, turn=True),
    "linear maps": linear_maps,
    "stereo": stereo,
}


def run(settings: Settings) -> Outcome:
    parts = []
    for name in settings.sets:
        with tempfile.TemporaryDirectory() as scratch:
            job = recipes.Gae(out=Path(scratch, "run"), seed=settings.seed, steps=settings.steps)
            if name != "dots" or settings.validate:
                rng = np.random.default_rng([settings.seed, 2 if settings.validate else 1])
                made = [MAKERS[name](rng, split, settings.validate) for split in get_args(Split)]
                train, test = ({key: array[: settings.most_rows] for key, array in each.items()} for each in made)
                files = Path(scratch, "train.npz"), Path(scratch, "test.npz")
                np.savez(files[0], **train)
                np.savez(files[1], **test)
                job = dataclasses.replace(job, data=files[0], test_data=files[1])
            trained = gated_jax.train(job)
        row, metrics = name[0].upper() + name[1:], trained.metrics
        errors = {column: metrics[key] for column, key in COLUMNS.items() if key in metrics}
        parts.append(Outcome({"Relative error of y": {row: errors}}))
        if name == "stereo":
            parts.append(Outcome({"Stereo disparity": read_disparity(trained, train, test)}))
        else:
            parts.append(Outcome({"Probe accuracy, 0 to 1": {row: {"From h": metrics["test_probe_accuracy"]}}}))
        if name == "rotated MNIST":
            x, y, other = test["x"][:10], test["y"][:10], test["x"][10:20]
            analogies = trained.predict(x=other, h=trained.predict(x=x, y=y)["h"])["y"]
            rows = {"$x$": x, "$y$": y, "$x'$": other, "$q(x', o(x, y))$": analogies}
            parts.append(Outcome({}, {"analogies": plots.image_rows(rows, scale_of={"$q(x', o(x, y))$": "$y$"})}))
    return Outcome.joined(parts)
