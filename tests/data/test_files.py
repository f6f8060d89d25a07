import numpy as np
import pytest

from gated_jax._writers import write_predictions
from gated_jax.data.arrays import read_arrays
from gated_jax.errors import InputError

X = np.arange(6).reshape(3, 2)


def test_names_match_in_any_case_and_labels_may_be_text(tmp_path):
    write_predictions(
        tmp_path / "no suffix", {"X": X, "kind": np.array(["up", "down", "up"]), "notes": np.array([None])}
    )
    found = read_arrays(tmp_path / "no suffix", ["x"], labels=["kind"])
    assert {name: array.tolist() for name, array in found.items()} == {"x": X.tolist(), "kind": ["up", "down", "up"]}


def test_a_path_may_be_a_string(tmp_path):
    np.savez(tmp_path / "a.npz", x=X)
    assert read_arrays(str(tmp_path / "a.npz"), ["x"])["x"].tolist() == X.tolist()
    assert read_arrays(tmp_path / "a.npz", ["X"])["X"].tolist() == X.tolist()


def test_names_that_differ_only_in_case_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, X=X)
    with pytest.raises(InputError, match="only in case"):
        read_arrays(tmp_path / "a.npz", ["x"])


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_predictions(tmp_path / "a.npz", {"x": X})
    with pytest.raises(ValueError, match="inhomogeneous"):
        write_predictions(tmp_path / "a.npz", {"x": 2 * X, "ragged": [[1], [1, 2]]})
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]
    assert read_arrays(tmp_path / "a.npz", ["x"])["x"].tolist() == X.tolist()
