import numpy as np
import pytest
from scipy.spatial import Delaunay

from gated_jax import data
from gated_jax.errors import InputError
from tests.helpers import BVH, assert_close, normal


def test_histories_never_cross_from_clip_to_clip():
    past, future, clip = data.histories([np.arange(4)[:, None], np.ones((2, 1)), 10 + np.arange(3)[:, None]], 2)
    assert (past[..., 0].tolist(), future.ravel().tolist(), clip.tolist()) == (
        [[0, 1], [1, 2], [10, 11]],
        [2, 3, 12],
        [0, 0, 2],
    )


def test_a_clip_shifts_and_turns_the_way_that_it_says():
    images = normal(0, 2, 9, 9)
    frames = data.filmed(
        images, size=5, shifts=np.array([[[0, 0], [1, -2], [0, 0]]] * 2), angles=np.array([[0, 0, np.pi / 2]] * 2)
    )
    expected = images, np.roll(images, (1, -2), (1, 2)), np.rot90(images, axes=(1, 2))
    assert_close(frames, np.stack(expected, 1)[..., 2:7, 2:7])


def test_a_ball_moves_a_pixel_a_frame_and_a_chirp_changes_pitch(rng):
    frames = data.bouncing_balls(rng, 20, frames=40, balls=1)
    centres = np.einsum("nthw,ahw->nta", frames, np.indices((16, 16))) / frames.sum((2, 3))[..., None]
    assert np.median(np.linalg.norm(np.diff(centres, axis=1), axis=2)) == pytest.approx(1, abs=0.03)
    crossings = (np.diff(data.chirps(rng, 200).reshape(200, 2, 80) > 0) != 0).sum(2)
    assert crossings.min() >= 2 and crossings.max() <= 25 and np.std(np.diff(crossings)) > 2


def test_shapes_are_what_their_labels_say(rng):
    for image, tall in zip(*data.rectangles(rng, 100), strict=True):
        height, width = np.ptp(np.argwhere(image), axis=0) + 1
        assert tall == (height > width) and image.sum() == height * width - max(height - 2, 0) * max(width - 2, 0)
    for image, convex in zip(*data.convex_sets(rng, 40), strict=True):
        assert convex == (Delaunay(np.argwhere(image)).find_simplex(np.argwhere(image == 0)) < 0).all()


@pytest.mark.parametrize("text", [BVH, "\ufeff" + BVH.replace("\n", " \r\n\r\n"), BVH.upper().replace("  ", "\t")])
def test_bvh_joints_are_where_geometry_puts_them(text, tmp_path):
    (tmp_path / "a.bvh").write_bytes(text.encode())
    motion = data.read_bvh(tmp_path / "a.bvh")
    assert (motion.parents, motion.frame_seconds) == ([-1, 0, 1], 0.04)
    assert_close(motion.positions(), np.array([[[0, 0, 0], [1, 0, 0], [1, 2, 0]], [[5, 1, 0], [5, 1, -1], [7, 1, -1]]]))
    assert_close(motion.poses()[1], np.array([[0, 1, 0], [1, 1, 0], [1, 1, 2]]))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("90 90 0", "90", "2 frames of 6"),
        ("CHANNELS 2", "CHANNELS 3", "miscounted"),
        ("MOTION", "", "MOTION"),
        ("}\nM", "\nM", "not closed"),
        ("5 1", "nan 1", "finite"),
    ],
)
def test_a_faulty_bvh_file_is_refused_with_its_cause(old, new, cause, tmp_path):
    (tmp_path / "a.bvh").write_text(BVH.replace(old, new))
    with pytest.raises(InputError, match=cause):
        data.read_bvh(tmp_path / "a.bvh")


def test_a_damaged_bvh_file_is_read_or_refused_and_never_crashes(rng, tmp_path):
    outcomes = set()
    for _ in range(500):
        words = np.array(BVH.split())
        words[rng.integers(len(words), size=2)] = rng.choice(words, 2)
        (tmp_path / "a.bvh").write_text(" ".join(words))
        try:
            outcomes.add(bool(np.isfinite(data.read_bvh(tmp_path / "a.bvh").poses()).all()))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
