import json
import shutil
import sys
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
import pytest

import gated_jax
from gated_jax import recipes
from gated_jax._types import NODE_CLASSES
from gated_jax.errors import InputError, RunError
from gated_jax.recipes.settings import registry
from tests.helpers import assert_same, command, metrics, normal

X = normal(0, 200, 3)
Y = (X - X.mean(0)) @ np.array([[1.0], [2], [3]])


def forget():
    for table, name in (recipes.RECIPES, "line"), (registry._classes, "line"), (NODE_CLASSES, "Line"):
        table.pop(name, None)
    sys.modules.pop("line_recipe", None)


@pytest.fixture
def package(tmp_path, monkeypatch):
    """The file of entry points, of an installed package with one recipe."""
    shutil.copy(Path(__file__).with_name("line_recipe.py"), tmp_path)
    (info := tmp_path / "lines-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lines\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[gated_jax.recipes]\nline = line_recipe\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", x=1e3 * X, y=Y)
    yield info / "entry_points.txt"
    forget()


def test_an_installed_recipe_gets_the_command_seeds_a_resume_predictions_and_a_report(package):
    words = "train", "line", "--data", "data.npz", "--seeds", 2, "--rate", 0.1, "--steps"
    for out, steps in ("a", 150), ("a", 400), ("b", 400):
        assert command(*words, steps, "--out", out) == 0
    forget()
    assert_same(gated_jax.load("a").members, gated_jax.load("b").members)
    assert metrics(Path("a"))["test_squared_error"] < 0.1 < 5 < metrics(Path("a"))["test_squared_error_baseline"]
    assert "This run beats its baseline, the mean" in Path("a/report.html").read_text()
    assert command("predict", "a", "--data", "data.npz", "--out", "y.csv") == 0
    np.testing.assert_allclose(pd.read_csv("y.csv"), Y, atol=0.2)

    package.unlink()
    forget()
    with pytest.raises(RunError, match=r"import .* `line_recipe`"):
        gated_jax.load("a")
    assert "line_recipe" not in sys.modules


def test_a_broken_package_is_named_and_stops_no_other(package):
    package.write_text("[gated_jax.recipes]\nlost = no_such_module\nline = line_recipe\n")
    with pytest.warns(UserWarning, match="no_such_module could not be imported"):
        assert registry.recipe_class("line").metric == "test_squared_error"


def test_a_model_that_could_not_be_loaded_is_refused_before_training(package, monkeypatch):
    kind = registry.recipe_class("line")
    monkeypatch.setattr("line_recipe.Line", NamedTuple("Plain", [("weights", object), ("bias", object)]))
    with pytest.raises(InputError, match="must be made of `Node`s"):
        gated_jax.train(recipes.RECIPES["line"](data="data.npz"))
    assert kind and not Path("runs").exists()


def test_preprocessing_and_ranges_survive_as_annotated():
    class Odd(recipes.Settings):
        kind = "odd"
        rate: "Annotated[float, recipes.Range(above=0)]" = 1.0

    class OddRecipe(recipes.Recipe):
        settings: Odd
        values: np.ndarray
        bounds: dict[int, float]

    stored = json.loads(json.dumps(OddRecipe(Odd(), np.array([1, np.nan]), {3: np.inf}).preprocessing()))
    recipe = OddRecipe.restored({}, stored)
    assert np.isnan(recipe.values).tolist() == [False, True] and recipe.bounds == {3: np.inf}
    with pytest.raises(InputError, match="--rate must be above 0"):
        Odd(rate=-1.0)


def test_the_librarys_names_cannot_be_taken():
    with pytest.raises(ValueError, match="another `kind`"):
        recipes.register(type("Mine", (recipes.Settings,), {"kind": "gae"}), recipes.Recipe)
