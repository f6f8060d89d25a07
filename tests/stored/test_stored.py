import json
import shutil

import pytest

import gated_jax
from gated_jax.recipes.settings import RECIPES
from tests.stored.make import HERE, STEPS, data_for, train


@pytest.mark.slow
@pytest.mark.parametrize("kind", RECIPES)
def test_a_stored_run_gives_its_figures_and_resumes(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("gated_jax.recipes.driver._report", lambda *_: "")
    shutil.unpack_archive(HERE / f"{kind}.zip", tmp_path)
    data, figures = data_for(kind, tmp_path), json.loads((tmp_path / "figures.json").read_text())
    found = gated_jax.load(tmp_path / "run").evaluate(data)
    for name, figure in figures.items():
        assert found[name] == (pytest.approx(figure, rel=1e-3, abs=1e-5) if isinstance(figure, float) else figure)
    assert train(kind, data, tmp_path / "run", STEPS + 1) == 0
    assert [record["step"] for record in gated_jax.load(tmp_path / "run").history] == [STEPS, STEPS + 1]
