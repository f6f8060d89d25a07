import jax
import numpy as np
import optax
import pytest
from scipy import special

from gated_jax import training
from gated_jax.errors import DivergedError, InputError
from gated_jax.relational import filtered_ranks, graphs
from tests.helpers import KEY, assert_close, dense_tensor, randomised

TRIPLES = np.random.default_rng(0).integers(0, (7, 3, 7), (30, 3)).astype(np.int32)


@pytest.mark.parametrize("model", ["complex", "distmult", "tucker", "rescal"])
def test_the_loss_is_that_of_the_dense_tensor(model):
    gate = randomised(lambda: graphs.init(KEY, (7, 3), model=model, rank=4))
    tensor, (h, r, t) = dense_tensor(gate.core, 1), np.r_[TRIPLES, TRIPLES[:, ::-1] + [0, 3, 0]].T
    tails = special.log_softmax(tensor[h, :, r] + np.asarray(gate.biases[1]), 1)[np.arange(60), t]
    relations = special.log_softmax(tensor[h, t] + np.asarray(gate.biases[2]), 1)[np.arange(60), r]
    entity, relation = (np.asarray(gate.core.filters(layer)) for layer in (0, 2))
    rows = np.c_[entity[h], relation[r], entity[t]]
    moduli = np.hypot(*rows.reshape(60, 3, 2, 4).transpose(2, 0, 1, 3)) if model == "complex" else np.abs(rows)
    expected = -tails.mean() - 0.5 * relations.mean() + 0.1 * (moduli**3).sum() / 60
    assert_close(graphs.loss(KEY, gate, TRIPLES, n3=0.1, relation_weight=0.5)[0], expected)
    with pytest.raises(InputError):
        graphs.loss(KEY, gate, TRIPLES + 1)


def test_ranks_are_those_of_a_plain_loop(rng, monkeypatch):
    monkeypatch.setattr("gated_jax.relational.ranking.SCORES_AT_ONCE", 7 * 3)
    table, (test, known) = rng.integers(3, size=(7, 6, 7)), np.split(TRIPLES, [10])  # with many ties
    true = set(map(tuple, TRIPLES))

    def rank(scores, answer, others):
        rivals = np.array([scores[each] for each in range(7) if each not in others])
        return 1 + (rivals > scores[answer]).sum() + (rivals == scores[answer]).sum() / 2

    tails = [rank(table[h, r], t, [e for e in range(7) if (h, r, e) in true]) for h, r, t in test]
    heads = [rank(table[t, r + 3], h, [e for e in range(7) if (e, r, t) in true]) for h, r, t in test]
    np.testing.assert_array_equal(filtered_ranks(lambda *pair: table[pair], test, known, (7, 3)), [tails, heads])


def test_ranks_are_those_of_pykeen(rng):
    torch, ranks = pytest.importorskip("torch"), pytest.importorskip("pykeen.evaluation")
    from pykeen.models import FixedModel
    from pykeen.triples import KGInfo

    table, triples = rng.integers(3, size=(7, 6, 7)).astype(np.float32), np.unique(TRIPLES, axis=0).astype(np.int64)
    model = FixedModel(triples_factory=KGInfo(7, 3, create_inverse_triples=False))
    model.score_t = lambda pairs, **_: torch.tensor(table[pairs[:, 0].numpy(), pairs[:, 1].numpy()])
    model.score_h = lambda pairs, **_: torch.tensor(table[pairs[:, 1].numpy(), pairs[:, 0].numpy() + 3])
    test, known = triples[::3], np.delete(triples, np.s_[::3], 0)
    theirs = ranks.RankBasedEvaluator().evaluate(
        model, torch.tensor(test), batch_size=4, additional_filter_triples=[torch.tensor(known)], use_tqdm=False
    )
    ours = filtered_ranks(lambda *pair: table[pair], test, known, (7, 3))
    assert np.mean(1 / ours) == pytest.approx(theirs.get_metric("both.realistic.mrr"), 1e-5)


@pytest.mark.parametrize(("score", "rank"), [(0.0, 50.5), (np.nan, 100)])
def test_equal_scores_and_new_names_get_chance_and_nan_gets_the_last_place(score, rank):
    found = filtered_ranks(
        lambda head, _: np.full((len(head), 100), score), np.array([[1, 0, 2], [-1, 0, 2]]), TRIPLES[:0], (100, 1)
    )
    np.testing.assert_array_equal(found, [[rank, 50.5]] * 2)


def test_sampled_negatives_estimate_the_whole_gradient_and_leave_other_entities_alone():
    gate = randomised(lambda: graphs.init(KEY, (40, 3), rank=2))

    def change(negatives):
        learner = graphs.learner(optax.sgd(1.0, 0.5), n3=0.1, relation_weight=0.5, negatives=negatives)
        return optax.tree.sub(jax.jit(learner.step)(KEY, learner.init(gate), TRIPLES)[0].params, gate)

    assert_close(change(200_000), change(None), 5e-3)
    assert 7 <= np.asarray(change(3).core.filters(0)).any(1).sum() <= 10


def test_rescal_keeps_a_matrix_for_each_relation():
    gate = graphs.init(KEY, (7, 3), model="rescal", rank=2)
    learner = graphs.learner(optax.adam(0.1), model="rescal")
    trained = training.fit(KEY, learner, gate, TRIPLES, steps=5, batch_size=10).params
    assert_close(trained.core.filters(2), np.eye(6), 0)
    assert_close(trained.biases, gate.biases, 0)
    assert not np.allclose(trained.core.centre, gate.core.centre)


def test_rows_that_hold_their_own_inverses_give_the_same_loss():
    gate, options = randomised(lambda: graphs.init(KEY, (7, 3), rank=2)), {"n3": 0.1, "relation_weight": 0.5}
    directed = graphs.loss(KEY, gate, graphs.both_ways(TRIPLES, 3), inverses=False, **options)
    assert_close(directed, graphs.loss(KEY, gate, TRIPLES, **options))
    assert not np.isclose(directed[0], graphs.loss(KEY, gate, TRIPLES, inverses=False, **options)[0])


def test_a_known_triple_with_a_new_name_hides_no_entity():
    known = np.array([[0, 0, -1], [-1, 0, 1]])
    ranks = filtered_ranks(
        lambda head, _: np.tile(np.arange(4.0), (len(head), 1)), np.array([[0, 0, 1]]), known, (4, 1)
    )
    np.testing.assert_array_equal(ranks, [[3], [4]])


@pytest.mark.parametrize("entity", [-1, 7])
def test_sampled_negatives_do_not_hide_an_entity_out_of_range(entity):
    gate, triples = graphs.init(KEY, (7, 3), rank=2), np.int32([[0, 1, 2], [3, 0, entity]])
    learner = graphs.learner(optax.sgd(0.1), negatives=4)
    with pytest.raises(DivergedError, match=f"entities must be from 0 to 6, and one is {entity}$"):
        training.fit(KEY, learner, gate, triples, steps=1, batch_size=2)


@pytest.mark.parametrize("low", [-1.0, -np.inf])
def test_other_true_answers_do_not_tie_with_the_lowest_score(low):
    scores, known = np.array([0.0, low, low, low]), np.array([[0, 0, 2]])
    ranks = filtered_ranks(lambda head, _: np.tile(scores, (len(head), 1)), np.array([[0, 0, 1]]), known, (4, 1))
    np.testing.assert_array_equal(ranks, [[2.5], [1]])  # the tail is behind entity 0, and level with entity 3
