import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gated_jax.estimators import RBM, GatedClustering, GatedSoftmax
from tests.helpers import binary_states

SMALL = [
    RBM(n_components=3, steps=5, chains="pcd"),  # the checks compile it for dozens of shapes
    GatedSoftmax(hidden=4, factors=8, steps=100, learning_rate=0.05),
    GatedClustering(n_clusters=2, factors=3, steps=5),
]


@pytest.mark.slow
@pytest.mark.parametrize("estimator", SMALL, ids=lambda estimator: type(estimator).__name__)
def test_scikit_learns_own_checks_pass(estimator):
    random = {"check_sample_weight_equivalence_on_dense_data": "repeated rows give other random batches"}
    check_estimator(estimator, on_skip=None, expected_failed_checks=random)


def test_a_search_over_a_pipeline_prefers_the_trained_model():
    x, label = make_blobs(120, centers=[(-5, -5), (5, 5), (-5, 5), (5, -5)], random_state=0)
    names = np.array(["a", "b"])[label // 2]  # which no line separates
    pipeline = make_pipeline(StandardScaler(), GatedSoftmax(hidden=8, factors=8, steps=300))
    search = GridSearchCV(pipeline, {"gatedsoftmax__learning_rate": [1e-9, 0.05]}, cv=[np.split(np.arange(120), [90])])
    search.set_params(estimator__gatedsoftmax__random_state=0).fit(1e6 * x, names)
    assert search.best_params_ == {"gatedsoftmax__learning_rate": 0.05}
    assert np.mean(search.predict(1e6 * x) == names) > 0.9


@pytest.mark.slow
def test_the_rbms_score_is_a_normalised_log_likelihood(rng):
    rows = np.repeat(rng.random((200, 1)) < 0.3, 3, 1)
    machine = RBM(n_components=2, steps=600, random_state=0).fit(rows)
    chances = [np.exp(machine.score(state[None])) for state in binary_states(3)]
    assert sum(chances) == pytest.approx(1, abs=1e-4)
    assert chances[0] > chances[-1] > max(chances[1:-1])
    assert np.mean(machine.sample(500, random_state=0).sum(1) == 0) == pytest.approx(chances[0], abs=0.07)


@pytest.mark.slow
def test_an_rbm_learns_from_weighted_rows_with_gaps(rng):
    common = rng.random((2000, 1)) < 0.5
    rows = np.where(rng.random((2000, 4)) < 0.3, np.nan, common)
    machine = RBM(n_components=3, steps=1000, random_state=0).fit(rows, sample_weight=np.where(common[:, 0], 2, 0.5))
    np.testing.assert_allclose(np.exp(machine.score_samples([[1] * 4, [0] * 4])), [0.8, 0.2], atol=0.04)
    assert machine.transform(rows).shape == (2000, 3) and np.isfinite(machine.transform(rows)).all()


def test_clustering_keeps_blobs_that_any_cluster_could_reconstruct():
    x, label = make_blobs(300, 5, centers=3, random_state=1)
    model = GatedClustering(n_clusters=3, factors=20, steps=1500, random_state=0).fit(x)
    assert adjusted_rand_score(label, model.labels_) > 0.9
    assert model.transform(x).argmax(1).tolist() == model.labels_.tolist()
    assert model.score(x) > 0.7
