import gzip
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from scipy import io, sparse

from gated_jax import _memory, data
from gated_jax.data import clips
from gated_jax.errors import InputError

X = np.array([[5.0, -1, 300], [0, 7, 2]])
GREY = np.arange(12, dtype=np.uint8).reshape(3, 4) * 20


def save(path, pixels, mode=None, **options):
    path.parent.mkdir(exist_ok=True)
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(path, **options)


@pytest.mark.parametrize("label", [np.array([3, 8]), np.array(["up", "down"]), np.array(["up", "down"], object)])
@pytest.mark.parametrize("matrix", [X, sparse.csc_array(X)], ids=["dense", "sparse"])
def test_a_matlab_file_gives_its_matrix_and_labels(tmp_path, matrix, label):
    io.savemat(tmp_path / "a.mat", {"X": matrix, "label": label, "notes": {"a": 1}}, do_compression=True)
    found = data.read_arrays(tmp_path / "a.mat", ["x"], labels=["label"])
    assert (found["x"].tolist(), found["label"].tolist()) == (X.tolist(), label.tolist())


def test_a_matlab_file_that_cannot_be_read_says_why(tmp_path):
    io.savemat(path := tmp_path / "a.mat", {"digits": X})
    assert data.read_matrix(path).tolist() == X.tolist()
    raw = path.read_bytes()
    for content, message in ((raw[:124] + b"\0\2IM" + raw[128:], "-v7"), (raw[:-9], "damaged")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            data.read_matrix(path)


def test_a_grey_image_is_the_same_however_it_was_saved(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    save(tmp_path / "1.png", GREY)
    save(tmp_path / "2.BMP", GREY + 1, "RGB")
    save(tmp_path / "3.gif", GREY + 2)
    save(tmp_path / "10.png", np.rot90(GREY + 3), "RGBA", exif=turned)
    save(tmp_path / "11.png", np.dstack([0 * GREY, 255 - (GREY + 4)]))  # black ink on nothing
    for clutter in (".DS_Store", "Thumbs.db", "._1.png"):
        (tmp_path / clutter).write_text("?")
    assert data.read_matrix(tmp_path).tolist() == [(GREY + i).tolist() for i in range(5)]


def test_colour_and_depth_are_kept(tmp_path):
    colour, deep = np.dstack([GREY, GREY + 1, GREY + 2]), GREY.astype(np.uint16) * 200
    save(tmp_path / "colour" / "a.png", GREY)
    save(tmp_path / "colour" / "b.png", colour)
    save(tmp_path / "deep" / "a.png", deep)
    assert data.read_matrix(tmp_path / "colour").tolist() == [np.dstack([GREY] * 3).tolist(), colour.tolist()]
    assert data.read_matrix(tmp_path / "deep").tolist() == [deep.tolist()]


def test_subfolders_are_classes_or_the_two_sides_of_pairs(tmp_path):
    for index, name in enumerate(["cat/a.png", "cat/b.png", "dog/a.png", "dog/b.bmp"]):
        save(tmp_path / name, GREY + index)
    found = data.read_arrays(tmp_path, ["x", "label"], labels=["label"])
    assert (found["x"][:, 0, 0].tolist(), found["label"].tolist()) == ([0, 1, 2, 3], ["cat", "cat", "dog", "dog"])
    (tmp_path / "cat").rename(tmp_path / "Y")
    (tmp_path / "dog").rename(tmp_path / "x")
    assert {k: v[:, 0, 0].tolist() for k, v in data.read_arrays(tmp_path, ["x", "y"]).items()} == {
        "x": [2, 3],
        "y": [0, 1],
    }
    (tmp_path / "x" / "a.png").rename(tmp_path / "x" / "c.png")
    with pytest.raises(InputError, match="only one has a"):
        data.read_arrays(tmp_path, ["x", "y"])


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda folder: save(folder / "b.png", GREY.T), r"b.png is 3 x 4 at 8 bits, but .*a.png is 4 x 3"),
        (lambda folder: save(folder / "b.png", GREY.astype(np.uint16)), "at 16 bits"),
        (lambda folder: (folder / "b.png").write_text("%!PS-Adobe-3.0 EPSF-3.0"), "cannot read .*b.png"),
        (lambda folder: save(folder / "more" / "b.png", GREY), "both folders and images"),
        (lambda folder: save(folder / "b.tif", GREY, save_all=True, append_images=[Image.new("L", (4, 3))]), "frames"),
        (lambda folder: (folder / "a.png").unlink(), "no images"),
    ],
)
def test_a_folder_that_is_not_one_stack_is_refused(tmp_path, add, message):
    save(tmp_path / "a.png", GREY)
    add(tmp_path)
    with pytest.raises(InputError, match=message):
        data.read_matrix(tmp_path)


def test_files_that_are_left_out_are_named(tmp_path):
    save(tmp_path / "a.png", GREY)
    (tmp_path / "b.heic").write_text("?")
    with pytest.warns(UserWarning, match=r"b\.heic"):
        assert len(data.read_matrix(tmp_path)) == 1


ZEROS = np.zeros((100, 100))


@pytest.mark.parametrize(
    ("name", "write", "read"),
    [
        ("a.npy", lambda path: np.save(path, ZEROS), data.read_matrix),
        ("a.npz", lambda path: np.savez_compressed(path, ZEROS), data.read_matrix),
        ("a.mat", lambda path: io.savemat(path, {"x": sparse.csc_array(ZEROS)}), data.read_matrix),
        ("a.gz", lambda path: path.write_bytes(gzip.compress(b"0,1\n" * 10_000)), data.read_matrix),
        ("a.csv", lambda path: path.write_text("0,1\n" * 6000), data.read_matrix),
        ("a.png", lambda path: save(path, np.zeros((300, 300), np.uint8)), lambda path: data.read_matrix(path.parent)),
        ("a.txt", lambda path: path.write_text("a" * 30_000), data.read_text),
        ("a.bvh", lambda path: path.write_text("a" * 4000), data.read_bvh),
        ("stories", lambda path: path.write_text("a" * 4000), data.read_stories),
    ],
)
def test_what_would_not_fit_in_memory_is_refused(tmp_path, monkeypatch, name, write, read):
    write(tmp_path / name)
    monkeypatch.setattr(_memory, "machine_bytes", lambda: 100_000)
    with pytest.raises(InputError, match="of memory"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("membership", "limit"), [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/memory.limit_in_bytes")]
)
def test_a_containers_allowance_is_the_limit(tmp_path, monkeypatch, membership, limit):
    for name, text in {"cgroup": membership, limit: "123456\n", "job/step/memory.max": "max\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(_memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(_memory, "_GROUPS", tmp_path)
    assert _memory.machine_bytes() == 123_456


def test_the_first_colour_image_is_counted_against_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(_memory, "machine_bytes", lambda: 100)  # two grey images need 48 bytes, and colour triples it
    for name in ("a.png", "b.png"):
        save(tmp_path / name, GREY)
    assert len(data.read_matrix(tmp_path)) == 2
    save(tmp_path / "b.png", np.dstack([GREY, GREY, 255 - GREY]))
    with pytest.raises(InputError, match=r"size of .*b\.png needs"):
        data.read_matrix(tmp_path)


def test_cells_of_numbers_are_no_labels(tmp_path):
    io.savemat(tmp_path / "a.mat", {"x": X, "label": np.array([[1], [2]], object)})
    with pytest.raises(InputError, match="not cells"):
        data.read_arrays(tmp_path / "a.mat", ["x"], labels=["label"])


def test_images_are_the_frames_of_a_clip_for_each_folder(tmp_path):
    for index, name in enumerate(["a/1.png", "a/2.png", "b/1.png"]):
        save(tmp_path / name, GREY + index)
    for folder, numbers in ((tmp_path, [0, 0, 1]), (tmp_path / "a", [0, 0])):
        found = clips.read_clips(folder)
        assert found["clip"].tolist() == numbers
        assert found["x"].tolist() == [(GREY + i).tolist() for i in range(len(numbers))]


def test_a_model_of_coloured_images_takes_grey_ones(rng):
    scaling = data.Scaling.fit(rng.random((9, 3, 4, 3)))
    assert scaling.apply(GREY[None], "x").tolist() == scaling.apply(np.dstack([GREY] * 3)[None], "x").tolist()


def test_colour_of_16_bits_is_refused_and_not_cut_to_8(tmp_path):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    pixel = struct.pack(">3H", 1, 300, 4000)
    chunks = b"IHDR" + struct.pack(">2I5B", 1, 1, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(b"\0" + pixel), b"IEND"
    for name, raw in (("png", b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))), ("ppm", b"P6 1 1 65535 " + pixel)):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"a.{name}").write_bytes(raw)
        with pytest.raises(InputError, match="16 bits with colour"):
            data.read_matrix(tmp_path / name)


OCTAVE = """# Created by Octave 8.4.0
# name: x
# type: matrix
# rows: 2
# columns: 3
 5 -1 300
 0 7 2


# name: label
# type: int32 matrix
# ndims: 2
 1 2
  3
  8


# name: y
# type: matrix
# ndims: 3
 1 3 2
""" + "".join(f" {value}\n" for value in range(6))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_variables_in_octaves_text_stay_apart(newline, tmp_path):
    (path := tmp_path / "a.mat").write_text(OCTAVE, newline=newline)
    found = data.read_arrays(path, ["x", "y"], labels=["label"])
    assert [each.tolist() for each in found.values()] == [X.tolist(), [[[0, 1, 2]], [[3, 4, 5]]], [3, 8]]
    for text, cause in ((OCTAVE.replace("int32 matrix", "cell"), "label is no plain"), (OCTAVE[:-3], "cut short")):
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            data.read_matrix(path)


def test_a_matlab_stack_is_turned_where_its_labels_or_shape_tell_and_else_refused(tmp_path, rng):
    def read(x, **others):
        io.savemat(tmp_path / "a.mat", {"x": x, **others})
        return data.read_matrix(tmp_path / "a.mat").tolist()

    oblong, square, coloured = (rng.random((7, *shape)) for shape in [(3, 4), (4, 4), (4, 5, 3)])
    assert read(np.moveaxis(oblong, 0, -1), label=range(7)) == read(oblong, label=range(7)) == oblong.tolist()
    for images in (square, coloured):
        assert read(images) == images.tolist()
        with pytest.warns(UserWarning, match="read as 7 images"):
            assert read(np.moveaxis(images, 0, -1)) == images.tolist()
    with pytest.raises(InputError, match="3 examples or 7 images"):
        read(np.moveaxis(oblong, 0, -1))
