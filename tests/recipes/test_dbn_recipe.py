import numpy as np
import pytest
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import gated_jax
from gated_jax import units
from gated_jax.data import Coding, small_digits
from gated_jax.errors import InputError
from gated_jax.recipes.classifier import classes_of
from gated_jax.recipes.dbn import DbnRecipe
from gated_jax.recipes.settings import Dbn
from tests.helpers import assert_refused, command, normal

MEASURED = normal(0, 200, 40)
MIXED = np.c_[1e3 * MEASURED[:, 0], 3 + 4 * (MEASURED[:, 1] > 0), np.full(200, 7)]


@pytest.mark.parametrize(
    ("x", "visible", "kinds", "layer"),
    [
        (MEASURED, "auto", ["real"] * 40, units.LearnedGaussian),
        (MIXED, "auto", ["real", "bounded", "constant"], units.Mixed),
        (MIXED, "gaussian", ["real", "real", "constant"], units.LearnedGaussian),
        (MIXED, "binary", ["bounded"] * 3, units.Bernoulli),
        (MEASURED > 0, "auto", ["bounded"] * 40, units.Bernoulli),
        (MEASURED.reshape(200, 5, 8), "auto", ["bounded"] * 40, units.Bernoulli),
        (np.ones((200, 2)), "gaussian", ["bounded"] * 2, units.Bernoulli),
    ],
)
def test_each_column_gets_its_units_and_comes_back(x, visible, kinds, layer):
    recipe = DbnRecipe.prepare(Dbn(visible=visible), {"x": x, "label": np.arange(200) % 2})
    assert list(recipe.x.kinds) == kinds and isinstance(recipe.visible, layer)
    np.testing.assert_allclose(recipe.x.invert(recipe.x.apply(x, "x")), x, 1e-5, 1e-3)


def test_flat_images_are_bounded(rng):
    for x in (small_digits()[0].reshape(-1, 64), rng.integers(256, size=(200, 256), dtype=np.uint8)):
        assert set(Coding.for_features(x).kinds) == {"bounded"}


@pytest.mark.slow
@pytest.mark.parametrize(("load", "tolerance"), [(datasets.load_iris, 0.2), (datasets.load_wine, 0.25)])
def test_on_measurements_the_generator_classifies_and_its_samples_belong_to_their_labels(load, tolerance, tmp_path):
    x, label = load(return_X_y=True)
    flag = 3 + 4 * (label == 0)
    np.savez(tmp_path / "data.npz", x=np.c_[flag, np.full(len(x), 9), x], label=label)
    assert command("train", "dbn", "--data", tmp_path / "data.npz", "--out", tmp_path / "run", "--steps", 100) == 0
    run = gated_jax.load(tmp_path / "run")
    assert run.metrics["gaussian_columns"] == x.shape[1]
    assert run.evaluate(tmp_path / "data.npz")["test_error_up_down"] < 12
    drawn = run.sample(seed=0, count=300)
    flags, constants, measured = np.split(drawn["samples"], [1, 2], 1)
    assert (set(flags.flat), set(constants.flat)) == ({3, 7}, {9})
    assert LinearDiscriminantAnalysis().fit(x, label).score(measured, drawn["label"]) > 0.8
    np.testing.assert_allclose(measured.std(0), x.std(0), tolerance)  # wine's magnesium has a long tail, and gets 0.8


@pytest.mark.parametrize("model", ["dbn", "gated-softmax"])
def test_a_real_valued_target_is_refused_before_anything_is_written(model, tmp_path, capsys):
    np.savez(tmp_path / "data.npz", x=MEASURED, label=MEASURED[:, 0].round(2))
    status = command("train", model, "--data", tmp_path / "data.npz", "--out", tmp_path / "run")
    assert_refused(status, capsys, "real-valued target")
    assert not (tmp_path / "run").exists()


def test_scattered_whole_numbers_are_a_quantity_unless_they_repeat_or_are_text():
    prices = np.arange(100) ** 2
    with pytest.raises(InputError, match="100 distinct numbers in 100 training rows"):
        classes_of(prices)
    for label in (prices.repeat(5), prices.astype(str), np.arange(100), np.tile([0.5, 1, 1.5], 10)):
        assert len(classes_of(label)) == len(set(label))
