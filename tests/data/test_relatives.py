from fractions import Fraction

import numpy as np
import pytest

from gated_jax import data
from gated_jax.data import relatives
from gated_jax.errors import InputError


@pytest.fixture(autouse=True)
def many_batches(monkeypatch):
    monkeypatch.setattr(relatives, "_PAIRS_AT_ONCE", 2**11)


def related(rows, others, identity="0.8"):
    needed = Fraction(identity) * rows.shape[1]
    return np.array([(row == others).sum(1) * needed.denominator >= needed.numerator for row in rows])


def mutants(rng, parents, rate, states=21):
    return np.where(rng.random(parents.shape) < rate, rng.integers(states, size=parents.shape), parents)


def families(rng, count):
    return mutants(rng, rng.integers(21, size=(count, 30)).repeat(rng.integers(1, 6, count), 0), 0.04)


def chain(rng, length):
    """One family, in which only near links are related."""
    rows = rng.integers(21, size=(1, 30)).repeat(length, 0)
    for link in range(1, length):
        rows[link:, rng.choice(30, 2)] = rng.integers(21, size=2)
    return rows


def split(rows, **options):
    """Both parts, once they are known to be unrelated, and the share of the weight that is held out."""
    train, held = data.hold_out_families(rows, **options)
    assert not related(rows[held], rows[train]).any()
    weights = 1 / related(rows, rows).sum(1)
    return train, held, weights[held].sum() / weights.sum()


@pytest.mark.parametrize(
    ("sites", "states", "identity"),
    [(10, 2, "0.8"), (25, 21, "0.56"), (53, 5, "0.8"), (300, 21, "0.1"), (70, 300, "0.9"), (4, 3, "1")],
)
def test_weights_match_a_plain_loop_on_both_sides_of_the_boundary(rng, sites, states, identity):
    ladder = np.tri(sites + 1, sites, -1, int) * (states - 1)  # has pairs at every distance
    rows = np.concatenate([ladder, ladder[:3], mutants(rng, ladder, 0.1, states)])
    expected = 1 / related(rows, rows, identity).sum(1)
    np.testing.assert_array_equal(data.sequence_weights(rows, identity=float(identity)), expected)


def test_whole_families_of_every_size_are_held_out_twice_with_none_dropped(rng):
    rows = np.concatenate([families(rng, 150), chain(rng, 150)])
    for _ in range(2):
        train, held, share = split(rows)
        assert sorted([*train, *held]) == list(range(len(rows)))
        assert share == pytest.approx(0.1, abs=0.005)
        assert related(rows[held], rows[held]).sum(1).mean() > 2.5
        rows = rows[train]


def test_the_split_does_not_depend_on_the_order_of_the_rows(rng):
    rows = np.concatenate([families(rng, 20), chain(rng, 200)])
    order = rng.permutation(len(rows))
    for part, again in zip(data.hold_out_families(rows), data.hold_out_families(rows[order]), strict=True):
        np.testing.assert_array_equal(part, np.sort(order[again]))


@pytest.mark.parametrize("strangers", [0, 12])
def test_a_giant_family_is_cut_at_little_cost_and_its_strangers_are_not_used_up(rng, strangers):
    rows = rng.permutation(np.concatenate([chain(rng, 500), odd := rng.integers(21, 30, size=(strangers, 30))]))
    for _ in range(2):
        train, held, share = split(rows)
        assert share == pytest.approx(0.1, abs=0.015)
        assert 0 < len(rows) - len(train) - len(held) < 20
        assert (rows[held, 0] > 20).sum() <= len(odd) / 4
        rows = rows[train]


@pytest.mark.parametrize("count", [2, 3])
def test_one_of_a_few_tight_families_is_held_out(rng, count):
    train, held, _ = split(mutants(rng, rng.integers(21, size=(count, 30)).repeat(20, 0), 0.01))
    assert (len(train), len(held)) == (20 * count - 20, 20)


def test_a_split_leaves_something_to_train_on():
    assert [len(part) for part in data.hold_out_families(np.arange(3)[:, None], share=0.9)] == [1, 2]


@pytest.mark.parametrize("rows", [np.zeros((1, 9), int), np.zeros((5, 9), int), np.eye(30, dtype=int)])
def test_sequences_that_are_all_related_cannot_be_split(rows):
    with pytest.raises(InputError, match=r"count as only 1\.0"):
        data.hold_out_families(rows)


@pytest.mark.parametrize(
    "wrong", [{"identity": 80}, {"share": 1}, {"symbols": np.eye(3)}, {"symbols": [1, 2]}, {"symbols": [[-1]]}]
)
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(InputError, match=f"`{next(iter(wrong))}`"):
        data.hold_out_families(**{"symbols": np.eye(3, dtype=int)} | wrong)
