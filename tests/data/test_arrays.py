import gzip
import io
import random
import struct
import zipfile

import numpy as np
import pytest

from gated_jax.data.arrays import read_matrix
from gated_jax.errors import InputError

X = np.array([[5, -1, 300], [0, 7, 2]])
IDX = struct.pack(">HBB3I", 0, 11, 3, 2, 1, 3) + X.astype(">i2").tobytes()


def saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def workbook(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")


FILES = {
    "a.NPY": saved(np.save, X),
    "one.npz": saved(np.savez_compressed, X),
    "named.npz": saved(np.savez, y=X[0], X=X),
    "images-idx3": IDX,
    "images-idx3.GZ": gzip.compress(IDX, mtime=0),
    "bom.CSV": b"\xef\xbb\xbf5,-1,300\r\n0,7,2\r\n",
    "r.csv": b'"";"a";"b";"c"\n"1";5,0;-1;300\n"2";0;7;2\n',
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_values(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    found = read_matrix(tmp_path / name)
    assert found.tolist() == (X[:, None] if "idx" in name else X).tolist()
    assert found.dtype.isnative


def test_nan_is_kept_only_on_request(tmp_path):
    np.save(tmp_path / "a.npy", [[1, np.nan]])
    np.testing.assert_array_equal(read_matrix(tmp_path / "a.npy", missing=True), [[1, np.nan]])
    with pytest.raises(InputError, match=r"NaN at index \[0, 1\]"):
        read_matrix(tmp_path / "a.npy")


REFUSED = {
    "allow_pickle": saved(np.save, np.array([[print]])),
    "infinite": saved(np.save, [[np.nan, np.inf]]),
    "must have shape": saved(np.save, X[0]),
    "'a', 'b'; name exactly one": saved(np.savez, a=X, b=X),
    "save it as CSV": saved(workbook),
    "save it as UTF-8": "1,2".encode("utf-16"),
    "cut short": IDX[:-2],
    "no rows": b"",
}


@pytest.mark.parametrize("message", REFUSED)
def test_unusable_files_are_refused(tmp_path, message):
    (tmp_path / "a").write_bytes(REFUSED[message])
    with pytest.raises(InputError, match=message):
        read_matrix(tmp_path / "a", missing=True)


@pytest.mark.filterwarnings("ignore")  # NumPy warns of some damaged headers
@pytest.mark.parametrize("name", FILES)
def test_damaged_files_give_a_matrix_or_one_line(tmp_path, name):
    rng = random.Random(0)
    for _ in range(100):
        raw = bytearray(FILES[name])
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(raw))
            raw[at : at + rng.randint(0, 2)] = [rng.choice([rng.randrange(256), *b'\n,;"0 '])]
        (tmp_path / name).write_bytes(raw)
        try:
            assert np.isfinite(read_matrix(tmp_path / name)).all()
        except InputError as error:
            assert name in str(error) and "\n" not in str(error)
