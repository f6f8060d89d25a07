import numpy as np
import pytest

from gated_jax import data


def test_dots_are_binary_at_their_density(rng):
    dots = data.random_dots(rng, 500, size=6, density=0.2)
    assert dots.shape == (500, 6, 6)
    assert set(np.unique(dots)) == {0, 1}
    assert dots.mean() == pytest.approx(0.2, abs=0.01)


def test_shifts_move_down_and_right_by_their_label_and_wrap(rng):
    images, shifts = rng.normal(size=(60, 5, 7)), data.shift_grid(1)
    assert sorted(map(tuple, shifts)) == [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)]
    pairs = data.shifted(rng, images, shifts)
    assert set(pairs.label) == set(range(9))
    rows, columns = np.indices((5, 7))
    for x, y, (down, right) in zip(pairs.x, pairs.y, shifts[pairs.label], strict=True):
        np.testing.assert_array_equal(y[(rows + down) % 5, (columns + right) % 7], x)
    np.testing.assert_array_equal(pairs.rows()[0], images.reshape(60, 35))


def test_a_cut_brings_new_content_in_from_the_margin(rng):
    images = rng.normal(size=(2, 7, 9))
    pairs = data.shifted(rng, images, np.array([[2, -1]]), size=3)
    np.testing.assert_array_equal(pairs.x, images[:, 2:5, 3:6])
    np.testing.assert_array_equal(pairs.y, images[:, 0:3, 4:7])
    for size in (4, 9):
        with pytest.raises(ValueError, match="central square"):
            data.shifted(rng, images, data.shift_grid(1), size=size)


def test_rotations_turn_a_ramp_anticlockwise_by_their_label(rng):
    up, right = np.mgrid[5:-6:-1, -5:6]
    angles = np.linspace(-170, 170, 12)  # more than there are images, so that some are never drawn
    pairs = data.rotated(rng, np.tile(right, (8, 1, 1)), angles, size=5)
    radians = np.radians(angles[pairs.label])[:, None, None]
    np.testing.assert_allclose(pairs.y, (right * np.cos(radians) + up * np.sin(radians))[:, 3:8, 3:8], atol=1e-5)


def test_analogy_partners_are_other_pairs_of_the_same_transformation():
    label = np.array([4, 1, 4, 9, 1, 4])
    partners = data.analogy_partners(label)
    np.testing.assert_array_equal(label[partners], label)
    assert np.flatnonzero(partners == np.arange(6)).tolist() == [3]
