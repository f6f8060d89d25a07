import numpy as np
import pytest

from gated_jax.recipes import Gae, gae
from gated_jax.recipes.recipe import Trained, hold_out_rows, open_ended_decay
from tests.helpers import assert_close, dense_drive, normal, random_gate, sigmoid


@pytest.mark.parametrize(("count", "held_out"), [(4, 2), (250, 25), (200_000, 10_000)])
def test_held_out_rows_are_apart_aligned_and_always_the_same(count, held_out):
    data = {"x": np.arange(count), "y": -np.arange(count)}
    train, test = hold_out_rows(data)
    assert len(test["x"]) == held_out
    np.testing.assert_array_equal(np.sort(np.r_[train["x"], test["x"]]), data["x"])
    np.testing.assert_array_equal(hold_out_rows(data)[1]["y"], -test["x"])


def test_the_rate_warms_up_and_halves_on_time():
    assert_close(open_ended_decay(2.0, halved_at=3000)(np.array([0, 3000, 9000])), np.array([0.02, 1, 0.2]))


def test_the_built_in_pairs_are_the_shifts_that_their_labels_say():
    train, test = gae.builtin()
    for x, y, label in zip(*(array[:50] for array in test.values()), strict=True):
        np.testing.assert_array_equal(y, np.roll(x, (label // 7 - 3, label % 7 - 3), (0, 1)))
    assert not {x.tobytes() for x in train["x"]} & {x.tobytes() for x in test["x"]}


def test_the_figures_follow_their_definitions():
    x, y = normal(0, 4, 5), normal(1, 4, 3)
    facts = {"x": {"mean": [0] * 5, "spread": [1] * 5}, "y": {"mean": [5] * 3, "spread": [1, 2, 3]}}
    gate, raw_y = random_gate(), y * [1, 2, 3] + 5

    def error(source_x, source_y, new_x, target):
        output = dense_drive(gate, [new_x, None, sigmoid(dense_drive(gate, [source_x, source_y, None], 2))], 1)
        return ((output * [1, 2, 3] + 5 - target) ** 2).mean() / target.var(0).mean()

    found = gae.evaluate(Trained(gate, {}, facts), {"x": x, "y": raw_y, "transformation": np.array([0, 0, 1, 1])})
    assert found["test_relative_error"] == pytest.approx(error(x, y, x, raw_y), 1e-4)
    assert found["test_analogy_error"] == pytest.approx(error(x[[1, 0, 3, 2]], y[[1, 0, 3, 2]], x, raw_y), 1e-4)
    found = gae.evaluate(Trained(gate, {}, facts), {"x": x[:2], "y": raw_y[:2]})  # two rows have one shuffle
    assert found["test_relative_error_shuffled"] == pytest.approx(error(x[1::-1], y[:2], x[1::-1], raw_y[:2]), 1e-4)


def test_test_data_that_starts_with_a_long_constant_stretch_is_still_watched():
    train = {"x": normal(0, 20, 5), "y": normal(1, 20, 3)}
    test = {name: np.r_[np.zeros((1500, array.shape[1])), array] for name, array in train.items()}
    plan = gae.plan(*gae.prepare(Gae(), train), train, test)
    assert np.isfinite(plan.evaluate(random_gate())["test_relative_error"])
