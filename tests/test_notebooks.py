import json
import os
from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def pictures(notebook):
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    assert not [output for output in outputs if output["output_type"] == "error"]
    return sum("image/png" in output.get("data", {}) for output in outputs)


@each_notebook
def test_a_notebook_is_saved_with_its_pictures(path):
    assert pictures(json.loads(path.read_text("utf-8"))) >= 3


@pytest.mark.slow
@each_notebook
def test_a_notebook_runs_and_draws_them_again(path, tmp_path, monkeypatch):
    if "the first call downloads" in path.read_text("utf-8").lower() and "GATED_JAX_DATA" not in os.environ:
        pytest.skip("it would download its data")
    monkeypatch.setenv("XLA_FLAGS", os.environ["XLA_FLAGS"].replace("level=0", "level=2"))  # these run for longer
    notebook = nbformat.read(path, 4)
    saved = pictures(notebook)
    assert pictures(nbclient.execute(notebook, cwd=str(tmp_path), timeout=300)) == saved
