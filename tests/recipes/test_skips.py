import numpy as np
import pytest
from scipy import stats
from sklearn import datasets
from sklearn.linear_model import LogisticRegression

import gated_jax
from gated_jax import recipes
from gated_jax.recipes.gaussians import Gaussians, fitter
from gated_jax.recipes.skips import likeliest_share, nearest_share
from tests.helpers import normal

# A bit, a category of three, and two real columns.
MIXTURE = Gaussians(
    np.array([0.3, 0.7]),
    np.array([[0.9, 0.1, 0.2, 0.7, 0, 0], [0.2, 0.5, 0.3, 0.2, 3, -2]]),
    np.array([[[1, 0.8], [0.8, 1]], [[2, -0.5], [-0.5, 0.3]]]),
    (0, 1, 1, 1),
)


def test_a_mixtures_density_and_means_with_gaps_are_scipys():
    rows = np.array([[1, 0, 0, 1, 1.0, 0.5], [0, np.nan, np.nan, np.nan, 2, np.nan], [np.nan] * 6])
    whole = [
        stats.multivariate_normal(m[4:], c).pdf([1, 0.5])
        for m, c in zip(MIXTURE.means, MIXTURE.covariances, strict=True)
    ]
    joint = MIXTURE.shares * [0.1, 0.8] * stats.norm([0, 3], [1, 2**0.5]).pdf(2)
    expected = np.log([MIXTURE.shares * [0.9 * 0.7, 0.2 * 0.2] @ whole, joint.sum(), 1])
    np.testing.assert_allclose(MIXTURE.log_probability(rows), expected, atol=1e-12)
    assert MIXTURE.completed(rows)[1, -1] == pytest.approx(joint @ [0.8 * 2, -2 + 0.25] / joint.sum())


def test_a_fit_to_a_mixtures_samples_comes_near_it_and_weights_count(rng):
    train, test = MIXTURE.draw(rng, 2000), MIXTURE.draw(rng, 5000)
    np.testing.assert_allclose(test.mean(0), MIXTURE.shares @ MIXTURE.means, atol=0.07)
    fit = fitter(train, ones := np.ones(2000), MIXTURE.sites)
    assert 0 < MIXTURE.log_probability(test).mean() - fit(train, ones).log_probability(test).mean() < 0.04
    assert fit(train, 2 * train[:, 0]).draw(rng, 1000)[:, 0].mean() > 0.98


def test_tied_values_get_no_probability_above_one(rng):
    v = rng.choice([0.0, 2.0, 4.0], (300, 1), p=[0.8, 0.1, 0.1])
    assert (2 * np.exp(fitter(v, np.ones(300), ())(v, np.ones(300)).log_probability(v)) <= 1).all()


def test_shares_are_those_that_made_the_data(rng):
    plain, network = normal(0, 2, 500)
    assert nearest_share(plain, network, 0.3 * network + 0.7 * plain + 0.1 * normal(1, 500)) == 0.3
    x = rng.normal(size=5000) + 4 * (rng.random(5000) < 0.3)
    assert likeliest_share(*stats.norm([[0], [4]]).logpdf(x), np.ones(5000)) == pytest.approx(0.3, abs=0.02)


def test_an_exact_linear_map_is_predicted_exactly(tmp_path):
    x, weights = normal(0, 300, 6), normal(1, 6, 4)
    settings = recipes.Gae(out=tmp_path, steps=100, factors=4)
    gated_jax.train(settings, {"x": x, "y": x @ weights + 5})
    run = gated_jax.load(tmp_path)
    assert run.metrics["test_relative_error"] < 1e-8 < 0.01 < run.metrics["test_relative_error_network"]
    np.testing.assert_allclose(run.predict(x=2 * x, h=np.zeros((300, 4)))["y"], 2 * x @ weights + 5, atol=1e-3)


def test_a_classifier_is_linear_where_its_network_fails_and_bends_where_that_helps(tmp_path):
    x, label = datasets.make_moons(600, noise=0.1, random_state=0)
    small = {"hidden": 16, "factors": 16, "steps": 1000, "noise_level": 0.1, "weight_decay": 0.05}
    idle, bent = (
        gated_jax.train(
            recipes.GatedSoftmax(out=tmp_path / str(rate), learning_rate=rate, **small), {"x": x, "label": label}
        )
        for rate in (1e-9, 0.02)
    )
    assert np.mean(idle.predict(x=x)["label"] == LogisticRegression().fit(x, label).predict(x)) > 0.95
    assert np.mean(bent.predict(x=x)["label"] == label) > 0.97
    assert idle.metrics["network_share"] < 0.2 and bent.metrics["network_share"] > 0.7


@pytest.mark.slow
def test_an_rbms_blend_is_one_normalised_density_behind_all_its_outputs(tmp_path, rng):
    line = rng.normal(size=600)
    x = np.c_[line, 10 * line + 0.5 * rng.normal(size=600)]  # thinner than the RBM's variances may be
    run = gated_jax.train(recipes.Rbm(out=tmp_path, steps=200, hidden=4), x[:500], test_data=x[500:])
    truth = stats.multivariate_normal(cov=[[1, 10], [10, 100.25]]).logpdf(x[500:]).mean()
    assert run.metrics["test_log_likelihood"] == pytest.approx(truth, abs=0.05)
    assert run.predict(x[500:])["log_probability"].mean() == pytest.approx(run.metrics["test_log_likelihood"], abs=1e-3)
    grid = np.mgrid[-5:5:0.1, -20:20:0.1].reshape(2, -1).T @ [[1, 10], [0, 1]]
    assert np.exp(run.predict(grid)["log_probability"]).sum() * 0.01 == pytest.approx(1, abs=0.01)
    assert np.std(run.sample(seed=0, count=500)["samples"] @ [10, -1]) == pytest.approx(0.5, abs=0.1)
    assert run.predict(np.array([[1.5, np.nan]]))["filled"][0, 1] == pytest.approx(15, abs=0.3)
    with pytest.warns(UserWarning, match="no step"):
        alone = gated_jax.train(recipes.Rbm(out=tmp_path, steps=200, hidden=4, blend=False), x[:500], test_data=x[500:])
    assert alone.metrics["test_log_likelihood"] == run.metrics["test_log_likelihood_network"] < truth - 0.5


@pytest.mark.slow
def test_a_pyramid_forecasts_from_six_frames_if_it_has_them_and_else_from_three(tmp_path, rng):
    series = np.tile(rng.normal(size=5), 100)[:, None] + 0.01 * rng.normal(size=(500, 1))
    run = gated_jax.train(recipes.Pyramid(out=tmp_path, steps=2, reconstruction_steps=2, factors=4), series)
    np.testing.assert_allclose(run.predict(x=series[:20])["next"][0], series[20:30], atol=0.1)
    assert np.isfinite(run.predict(x=series[:3])["next"]).all()


def test_the_styles_are_said_at_the_start(tmp_path, capsys):
    clips = {"x": normal(0, 2, 60, 3).cumsum(1), "style": ["slow", "fast"]}
    gated_jax.train(recipes.Fcrbm(out=tmp_path, steps=1, hidden=2, factors=2), clips)
    assert "read 2 clips to train on, with frames of size 3, in the styles fast, slow" in capsys.readouterr().err
