import os
import tarfile
import zipfile

import numpy as np
import pytest

from gated_jax import data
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


def test_an_archive_that_cannot_be_read_is_refused(tmp_path):
    (tmp_path / "train.txt").write_text("a\tr\tb\n" * 1000)
    with tarfile.open(tmp_path / "cut.tar", "w") as tar:
        tar.add(tmp_path / "train.txt", "train.txt")
    os.truncate(tmp_path / "cut.tar", 4000)
    with zipfile.ZipFile(tmp_path / "locked.zip", "w") as zipped:
        zipped.write(tmp_path / "train.txt", "train.txt")
        zipped.getinfo("train.txt").flag_bits |= 1
    for name, fault in {"cut.tar": "end of data", "locked.zip": "password", "absent": "No such file"}.items():
        with pytest.raises(InputError, match=fault):
            data.read_triples(tmp_path / name)
    for name, fault in {"cut.tar": "end of data", "train.txt": "no folder or tar", "absent": "No such file"}.items():
        with pytest.raises(InputError, match=fault):
            data.babi("train", size=None, path=tmp_path / name)


def test_triples_come_through_a_pipe():
    out, into = os.pipe()
    os.write(into, b"a\tr\tb\n")
    os.close(into)
    with os.fdopen(out):
        assert data.read_triples(f"/dev/fd/{out}")[""].tolist() == [["a", "r", "b"]]
