import numpy as np
import pytest
from matplotlib.colors import to_hex

from gated_jax import data, plots
from gated_jax.plots.style import COLOURS


def points(axes):
    return np.asarray(axes.collections[0].get_offsets())


def test_samples_are_shown_on_the_components_of_the_weighted_data():
    rows = 5 + np.array([[1, 0, 0], [-1, 0, 0], [0, 2, 0], [0, -2, 0], [0, 0, 9]])
    own, sampled, *_ = plots.principal_components(rows, [[8, 9, 0]], weights=[12, 12, 1, 1, 0]).axes
    np.testing.assert_allclose(sorted(abs(points(own)).round(6).tolist()), [[0, 2], [0, 2], [1, 0], [1, 0]])
    np.testing.assert_allclose(abs(points(sampled)), [[3, 4]])
    assert own.get_xlabel() == "component 1 (75.0%)"


def test_one_feature_has_no_second_component():
    np.testing.assert_allclose(abs(points(plots.principal_components([[0], [2]], [[4]]).axes[1])), [[3, 0]])


def test_moments_are_subsampled_without_losing_the_pair_that_stands_out(rng):
    rows, samples = rng.normal(size=(2, 400, 200))
    rows[:, 7] = 5 * rows[:, 3]
    figure = plots.moments(rows, samples)
    means, covariances = map(points, figure.axes)
    np.testing.assert_allclose(means.T, [rows.mean(0), samples.mean(0)])
    assert len(covariances) < 2000
    assert covariances[:, 0].max() == pytest.approx(5 * rows[:, 3].var())
    for axes, r in zip(figure.axes, data.moment_correlations(rows, samples), strict=True):
        assert axes.get_title().endswith(f"r = {r:.3f}")


def test_a_logo_stacks_the_strongest_units_letters_in_the_zero_sum_gauge():
    weights = np.zeros((2, 5, 3))
    weights[..., 0], weights[0, 1, 1], weights[1, :, 2] = 50, 1, 7 + np.array([0, 3, 1, -4, 0])
    (axes,) = plots.motifs(weights.reshape(10, 3), "-ACGU", count=1).axes
    (letters,) = axes.collections
    boxes = [path.get_extents() for path in letters.get_paths()]
    colours = map(to_hex, letters.get_facecolors())
    drawn = {colour.upper(): (box.intervalx.mean(), box.y0, box.y1) for colour, box in zip(colours, boxes, strict=True)}
    a, c, g = COLOURS[2], COLOURS[0], COLOURS[4]
    np.testing.assert_allclose([drawn[a], drawn[c], drawn[g]], [(2, 1, 4), (2, 0, 1), (2, -4, 0)], atol=1e-9)
    assert (len(boxes), axes.get_ylabel()) == (3, "unit 3")


def test_a_long_logo_numbers_its_strongest_sites(rng):
    weights = rng.normal(size=(90, 21)) * np.tile([0.01, 1], 45)[:, None]
    (axes,) = plots.motifs(weights.reshape(-1, 1), data.alignments.PROTEIN).axes
    assert [int(label.get_text()) for label in axes.get_xticklabels()] == list(range(2, 91, 2))


def test_a_contact_map_marks_the_strongest_distant_pairs_from_1():
    scores = np.zeros((9, 9))
    scores[0, 4], scores[1, 6], scores[0, 8], scores[2, 8] = 9, 3, 2, 1
    assert points(plots.contact_map(scores + scores.T, count=2).axes[0]).tolist() == [[2, 7], [1, 9]]
    assert not points(plots.contact_map(np.eye(3)).axes[0]).size
