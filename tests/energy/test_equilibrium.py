import jax
import numpy as np
import optax
import pytest
from scipy import special

from gated_jax import training, units
from gated_jax.energy import annealing, contrastive, equilibrium, likelihood, mixture, rbm
from tests.energy.tiny import BIMODAL, BINARY, MIXED, MODELS, POTTS, Exact, assert_drawn_from
from tests.helpers import KEY, assert_close, assert_same

SHARES, NO_DATA = [0.7, 0.2, 0.1], jax.numpy.zeros(0)


def clusters(rng, rows=2000, width=40):
    prototypes, which = rng.integers(2, size=(3, width)), rng.choice(3, rows, p=SHARES)
    x = prototypes[which] ^ (rng.random((rows, width)) < 0.05)
    return x.astype(np.float32), special.logsumexp(
        np.log(np.where(x[:, None] == prototypes, 0.95, 0.05)).sum(2), 1, SHARES
    )


def anchored_to(rows, model):
    """The model's distribution, anchored to a mixture of two that is fitted to the rows."""
    start = equilibrium.init(KEY, mixture.fit(KEY, model.visible, rows, 2), model.sizes[1], hidden=model.hidden)
    weights, bias = np.pad(model.weights, [(0, 0), (0, 2)]), np.pad(model.hidden_bias, (0, 2))
    return start.replace(
        **jax.device_put({"weights": weights, "hidden_bias": bias, "visible_bias": model.visible_bias})
    )


@pytest.mark.parametrize("model", [BINARY, POTTS, MIXED], ids=["bits", "sites", "mixed"])
def test_a_mixture_has_the_probabilities_and_samples_of_enumeration(model):
    rows = Exact(model).draw(500)
    fitted = mixture.fit(KEY, model.visible, rows, 3)
    exact = Exact(rbm.RBM(fitted.visible, fitted.hidden, fitted.visible_bias, fitted.hidden_bias, fitted.weights))
    assert_close(mixture.log_probability(fitted, rows), exact.log_p(rows), 1e-3)
    assert_drawn_from(fitted.draw(KEY, (5000,)), exact.v, exact.p)
    assert exact.log_p(rows).mean() > mixture.log_probability(mixture.fit(KEY, model.visible, rows, 1), rows).mean()


def test_a_mixture_finds_rare_clusters_from_every_key_and_with_gaps(rng):
    x, truth = clusters(rng)
    holed = np.where(rng.random(x.shape) < 0.3, np.nan, x)
    for key, rows in zip(jax.random.split(KEY, 6), [x, holed] * 3, strict=True):
        found = mixture.log_probability(mixture.fit(key, units.Bernoulli(), rows, 4), x)
        assert found.mean() == pytest.approx(truth.mean(), abs=0.1)


@pytest.mark.parametrize("components", [1, 3])
def test_the_padding_of_a_small_tables_mixture_changes_nothing(components, monkeypatch):
    rows = Exact(MIXED).draw(500)
    padded = mixture.fit(KEY, MIXED.visible, rows, components)
    monkeypatch.setattr(mixture, "_FEW_VALUES", 0)
    assert_close(padded, mixture.fit(KEY, MIXED.visible, rows, components), 1e-3)


def test_both_paths_to_a_small_anchored_model_have_one_shape_and_the_weights_that_they_had():
    model = anchored_to(Exact(BINARY).draw(200), BINARY)
    paths = annealing.paths_to(model, np.float32([0.5, -1, 0, 2]))
    first, second = annealing.matched(paths)
    assert jax.tree.map(jax.typeof, first) == jax.tree.map(jax.typeof, second)
    betas = jax.numpy.linspace(0, 1, 20)
    assert_close(second.forward(KEY, 50, betas), paths[1].forward(KEY, 50, betas))


def test_the_quick_log_z_of_an_anchored_model_is_near_the_exact_one(monkeypatch):
    monkeypatch.setattr(likelihood, "_FEW_STATES", 0)
    model = anchored_to(Exact(BINARY).draw(200), BINARY)
    assert likelihood.quick_log_z(KEY, model, base_bias=0.0) == pytest.approx(Exact(model).log_z, abs=0.05)


def test_components_are_chosen_for_clusters_and_not_for_a_chain_of_correlations(rng):
    x, chain = clusters(rng)[0], np.float32((rng.random((2000, 40)) < 0.1).cumsum(1) % 2)
    chosen = [mixture.choose(KEY, units.Bernoulli(), *np.split(each, [1800]), components=(1, 4)) for each in (x, chain)]
    assert [count for count, _ in chosen] == [4, 1]


def test_components_that_overlap_are_not_chosen(rng):
    x = np.float32(rng.random((4000, 20)) < rng.choice([0.35, 0.65], (4000, 1)))
    two, one = (mixture.log_probability(mixture.fit(KEY, units.Bernoulli(), x, count), x).mean() for count in (2, 1))
    assert two > one + 0.2
    assert mixture.choose(KEY, units.Bernoulli(), *np.split(x, 2), components=(1, 2))[0] == 1


def test_anchored_chains_take_the_models_weights_of_separate_modes_and_not_the_anchors():
    model, exact = anchored_to(np.float32([[0] * 4] * 90 + [[1] * 4] * 10), BIMODAL), Exact(BIMODAL)
    chains = contrastive.anchored(80, chains=3000)
    assert_drawn_from(jax.jit(chains.draw)(KEY, model, chains.init(model), NO_DATA)[0], exact.v, exact.p)


@pytest.mark.parametrize("name", ["spin", "learned", "mixed"])
@pytest.mark.slow
def test_anchored_chains_reach_the_distribution_of_other_layers(name):
    plain, rows = MODELS[name], Exact(MODELS[name]).draw(20)  # so few that the anchor is far from it
    model, exact = anchored_to(rows, plain).replace(visible=plain.visible), Exact(plain)
    chains = contrastive.anchored(60, chains=3000)
    assert_drawn_from(jax.jit(chains.draw)(KEY, model, chains.init(model), NO_DATA)[0], exact.v, exact.p)


def test_anchored_training_resumes_exactly(rng, tmp_path):
    x = clusters(rng, 200, 8)[0]
    model = equilibrium.init(KEY, mixture.fit(KEY, units.Bernoulli(), x, 2), 3)
    learner = contrastive.learner(optax.adam(0.01), contrastive.anchored(chains=12), centred=True)
    whole, _, resumed = (
        training.fit(KEY, learner, model, x, steps=steps, batch_size=20, directory=folder)
        for steps, folder in ((150, None), (70, tmp_path), (150, tmp_path))  # scouts set out before, and land after
    )
    assert_same(resumed.state, whole.state)


@pytest.mark.slow
def test_a_mode_that_the_anchor_lacks_is_found_by_scouts_samples_and_the_likelihood():
    """The data and the anchor are all off or all on. Nearly all the mass is at the state that alternates."""
    far, data = np.tile([1.0, -1.0], 15), np.float32([[0] * 30, [1] * 30] * 50)
    model = equilibrium.init(KEY, mixture.fit(KEY, units.Bernoulli(), data, 2, smoothing=1e-3), 21)
    weights, bias = model.weights.at[:, :21].set(2 * far[:, None]), model.hidden_bias.at[:21].set(-14.0)
    model = model.replace(weights=weights, hidden_bias=bias)
    at_far, at_data = (-float(rbm.free_energy(model, v)) for v in (np.float32(far > 0), data[0]))
    assert at_far > at_data + 50
    chains = contrastive.anchored(150, chains=60)
    assert (np.asarray(chains.draw(KEY, model, chains.init(model), NO_DATA)[0]) @ far > 5).sum() >= 5
    assert (np.asarray(rbm.sample(KEY, model, 50, sweeps=300)) @ far > 5).all()
    with pytest.warns(UserWarning, match="unreliable"):
        assert likelihood.log_likelihood(KEY, model, data, temperatures=3000).value < at_data - at_far + 1


def test_samples_keep_the_weights_of_separate_modes():
    exact = Exact(BIMODAL)
    shares = (np.asarray(rbm.sample(KEY, BIMODAL, 4000, sweeps=100))[:, None] == exact.v).all(-1).mean(0)
    np.testing.assert_allclose(shares, exact.p, atol=0.03)


def test_missing_entries_are_summed_out_of_a_likelihood(rng):
    exact = Exact(BINARY)
    rows = np.where(rng.random((200, 4)) < 0.4, np.nan, exact.draw(200))
    truth = np.log(((rows[:, None] == exact.v) | np.isnan(rows[:, None])).all(-1) @ exact.p)
    weights = rng.random(200)
    found = likelihood.log_likelihood(KEY, BINARY, rows, weights=weights)
    assert found.value == pytest.approx(np.average(truth, weights=weights), abs=0.01)
    assert (
        found.method == "AIS"
        and likelihood.log_likelihood(KEY, BINARY, np.full((9, 4), np.nan), starts=rows).value <= 0
    )


@pytest.mark.slow
def test_pcd_says_that_it_has_collapsed_where_anchored_chains_reach_the_truth(rng):
    (x, test), (_, truth) = (np.split(each, 2) for each in clusters(rng, 6000))

    def trained(model, chains, momentum):
        learner = training.averaged(contrastive.learner(optax.adam(0.01, b1=momentum), chains, centred=True))
        callbacks = [contrastive.warn_of_collapse]
        return training.fit(KEY, learner, model, x, steps=1500, batch_size=100, callbacks=callbacks).params

    with pytest.warns(UserWarning, match="collapsed"):
        trained(rbm.init(KEY, (40, 60), data=x), contrastive.pcd(), 0.9)
    model = trained(equilibrium.init(KEY, mixture.fit(KEY, units.Bernoulli(), x, 4), 8), contrastive.anchored(), 0.5)
    assert likelihood.log_likelihood(KEY, model, test).value == pytest.approx(truth.mean(), abs=0.15)


def test_anchored_chains_refuse_a_plain_rbm():
    with pytest.raises(ValueError, match=r"equilibrium\.init"):
        contrastive.anchored().init(BINARY)
