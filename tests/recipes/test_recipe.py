import numpy as np
import pytest
from scipy import stats

from gated_jax import recipes
from gated_jax.data import Coding, clips
from gated_jax.data.rows import hold_out_rows
from gated_jax.recipes import Gae
from gated_jax.recipes.gae import GaeRecipe
from gated_jax.recipes.pyramid import PyramidRecipe
from gated_jax.recipes.settings.registry import recipe_class
from tests.helpers import dense_pre_activation, normal, random_gate, sigmoid


@pytest.mark.parametrize(("count", "held_out"), [(4, 2), (250, 25), (200_000, 10_000)])
def test_held_out_rows_are_apart_aligned_and_always_the_same(count, held_out):
    data = {"x": np.arange(count), "y": -np.arange(count)}
    train, test = hold_out_rows(data)
    assert len(test["x"]) == held_out
    np.testing.assert_array_equal(np.sort(np.r_[train["x"], test["x"]]), data["x"])
    np.testing.assert_array_equal(hold_out_rows(data)[1]["y"], -test["x"])


def test_the_built_in_pairs_are_the_shifts_that_their_labels_say():
    train, test = GaeRecipe.builtin(Gae())
    for x, y, label in zip(*(array[:50] for array in test.values()), strict=True):
        np.testing.assert_array_equal(y, np.roll(x, (label // 7 - 3, label % 7 - 3), (0, 1)))
    assert not {x.tobytes() for x in train["x"]} & {x.tobytes() for x in test["x"]}


def test_the_metrics_follow_their_definitions_whatever_the_units():
    x, y, spread = normal(0, 4, 5), normal(1, 4, 3), np.array([1, 2, 3000])
    recipe = GaeRecipe(Gae(), Coding(np.zeros(5), np.ones(5)), Coding(np.full(3, 5.0), spread))
    gate, raw_y = random_gate(), y * spread + 5

    def error(source_x, source_y, new_x, target):
        output = dense_pre_activation(
            gate, [new_x, None, sigmoid(dense_pre_activation(gate, [source_x, source_y, None], 2))], 1
        )
        return ((output - target) ** 2).mean() / target.var(0).mean()

    found = recipe.evaluate(gate, {"x": x, "y": raw_y, "transformation": np.array([0, 0, 1, 1])})
    assert found["test_relative_error"] == pytest.approx(error(x, y, x, y), 1e-4)
    assert found["test_analogy_error"] == pytest.approx(error(x[[1, 0, 3, 2]], y[[1, 0, 3, 2]], x, y), 1e-4)
    found = recipe.evaluate(gate, {"x": x[:2], "y": raw_y[:2]})  # two rows have one shuffle
    assert found["test_relative_error_shuffled"] == pytest.approx(error(x[1::-1], y[:2], x[1::-1], y[:2]), 1e-4)


def baseline(settings, train, test):
    recipe = recipe_class(settings.kind).prepare(settings, train)
    return recipe.baseline(recipe.encode(train), recipe.encode(test))


def halves(**arrays):
    return [{name: array[part::2] for name, array in arrays.items()} for part in (0, 1)]


def test_ridge_regression_leaves_the_noise():
    x = normal(0, 4000, 3)
    y = (x[:, :2] + normal(1, 4000, 2)) * [1, 1e6]
    assert baseline(Gae(), *halves(x=x, y=y)) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("settings", [recipes.GatedSoftmax(), recipes.Dbn()])
def test_logistic_regression_nears_the_least_error(settings, rng):
    label = rng.integers(2, size=4000)
    x = (normal(0, 4000, 2) + [2, 0] * label[:, None]) * [1e-5, 1e5]
    assert baseline(settings, *halves(x=x, label=label)) == pytest.approx(100 * stats.norm.cdf(-1), abs=2)


def test_k_means_leaves_the_variance_within_clusters(rng):
    x = normal(0, 2000, 2) + 3 * rng.choice([-1, 1], (2000, 1))
    assert baseline(recipes.GatedClustering(clusters=2), *halves(x=x)) == pytest.approx(0.1, abs=0.01)


def test_repeating_a_frame_of_noise_doubles_its_variance_in_any_units():
    steady = np.sin(np.arange(4000) / 50)[:, None]
    frames = clips.table([np.c_[normal(0, 4000, 1), 1e6 * steady]])
    assert baseline(recipes.Pyramid(), frames, frames) == pytest.approx(1, abs=0.05)  # the mean of 2 and 0


def test_letter_counts_cost_the_entropy(tmp_path):
    (tmp_path / "text").write_text("aabc" * 1000)
    text = recipe_class("mrnn").read(tmp_path / "text")
    assert baseline(recipes.Mrnn(), text, text) == pytest.approx(1.5, abs=0.01)


def test_the_commonest_answer_and_each_outputs_frequency(tmp_path):
    (tmp_path / "stories").write_text("".join(f"Mary saw {a}.\nWhat did Mary see? {a}\n\n" for a in "aaabc"))
    stories = recipe_class("qrn").read(tmp_path / "stories")
    assert baseline(recipes.Qrn(), stories, stories) == 40
    y = np.tile([[[0.0, 0], [1, 0], [0, 0], [1, 1], [1, 1]]], (500, 1, 1))
    episodes = {"x": y, "y": y, "mask": np.tile(np.arange(5) < 4, (500, 1))}
    assert baseline(recipes.Ntm(), episodes, episodes) == pytest.approx(4 * (1 + stats.entropy([1, 3], base=2)), 1e-3)


def test_a_class_with_one_row_is_not_lost_to_validation():
    data = {"x": normal(0, 50, 2), "label": np.r_[np.arange(30), np.zeros(20, int)]}
    train, valid = recipe_class("dbn").prepare(recipes.Dbn(), data).split_validation(data)
    assert (len(set(train["label"])), len(train["label"]), valid["label"].tolist()) == (30, 48, [0, 0])


def test_validation_clips_are_apart_from_the_others_though_their_numbers_have_gaps():
    known, test = PyramidRecipe.split(clips.table(normal(0, 30, 8, 2)))
    train, valid = PyramidRecipe.prepare(recipes.Pyramid(), known).split_validation(known)
    numbers = [set(part["clip"]) for part in (train, valid, test)]
    assert ([*map(len, numbers)], set().union(*numbers)) == ([25, 2, 3], set(range(30)))
