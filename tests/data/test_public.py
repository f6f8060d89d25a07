import gzip
import struct

import numpy as np
import pooch
import pytest
from matplotlib.image import imsave

from gated_jax import data
from gated_jax.data.public import FILES
from gated_jax.errors import InputError

IMAGES, LABELS = np.arange(24, dtype=np.uint8).reshape(2, 3, 4) * 11, np.array([7, 1], np.uint8)


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    def retrieve(*_):
        raise ConnectionError

    monkeypatch.setattr(pooch, "retrieve", retrieve)
    monkeypatch.setenv("GATED_JAX_DATA", str(tmp_path))


def write_mnist(folder, prefix):
    folder.mkdir()
    for name, array in (("images-idx3", IMAGES), ("labels-idx1", LABELS)):
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        (folder / f"{prefix}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))


@pytest.mark.parametrize(("split", "prefix"), [("train", "train"), ("test", "t10k")])
def test_mnist_is_found_in_the_data_folder(tmp_path, split, prefix):
    write_mnist(tmp_path / "mnist", prefix)
    images, labels = data.mnist(split)
    np.testing.assert_allclose(images, IMAGES / 255, rtol=1e-6)
    assert labels.tolist() == [7, 1]


def test_otherwise_it_is_downloaded_against_its_checksum(tmp_path, monkeypatch):
    def retrieve(url, known_hash, name, folder):
        assert url.startswith("https://") and url.endswith(f"/{name}")
        assert known_hash == f"sha256:{FILES[f'mnist/{name}'][1]}"
        return str(tmp_path / "cache" / name)

    write_mnist(tmp_path / "cache", "t10k")
    monkeypatch.delenv("GATED_JAX_DATA")
    monkeypatch.setattr(pooch, "retrieve", retrieve)
    assert data.mnist("test")[1].tolist() == [7, 1]


def test_a_failed_download_says_where_to_put_the_file():
    with pytest.raises(InputError, match=r"put it at \$GATED_JAX_DATA/mnist/train-images"):
        data.mnist("train")


def test_the_stereo_pair_marks_unknown_disparities(tmp_path):
    (tmp_path / "stereo").mkdir()
    for side, level in (("left", 255), ("right", 0)):
        imsave(tmp_path / f"stereo/motorcycle_{side}.png", np.full((1, 2, 3), level, np.uint8))
    np.savez(tmp_path / "stereo/motorcycle_disp.npz", np.array([[3.5, np.inf]]))
    left, right, disparity = data.stereo_pair()
    assert (left[0, 0, 0], right[0, 0, 0]) == (1, 0)
    np.testing.assert_array_equal(disparity, [[3.5, np.nan]])
