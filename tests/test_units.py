import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats

from gated_jax import units
from tests.helpers import KEY, assert_close, normal

A = 1.5 * normal(0, 2, 3)  # pre-activations
VARIANCES = np.array([0.4, 1.0, 2.5], np.float32)
DISCRETE = {
    "bernoulli": (units.Bernoulli(), np.array(list(itertools.product([0.0, 1.0], repeat=3)))),
    "spin": (units.Spin(), np.array(list(itertools.product([-1.0, 1.0], repeat=3)))),
    "softmax": (units.Softmax(), np.eye(3)),
    "at most one": (units.AtMostOne(3), np.eye(4, 3)),
    "mixed": (
        units.Mixed((units.Softmax(), units.Spin()), (2, 1)),
        np.array([[1.0, 0, -1], [1, 0, 1], [0, 1, -1], [0, 1, 1]]),
    ),
}
GAUSSIAN = {
    "gaussian": (units.Gaussian(variance=0.3), np.full(3, 0.3)),
    "learned": (units.LearnedGaussian(variance=0.1, log_excess=jnp.asarray(np.log(VARIANCES - 0.1))), VARIANCES),
}
RECTIFIERS = {
    "relu": (units.ReLU(), lambda a: np.maximum(a, 0)),
    "softplus": (units.Softplus(), lambda a: np.logaddexp(a, 0)),
}
ALL = DISCRETE | GAUSSIAN | RECTIFIERS


def each(table):
    return pytest.mark.parametrize(("layer", "truth"), table.values(), ids=table)


def draws(layer):
    return np.asarray(jax.jit(layer.sample)(KEY, np.tile(A[0], (20_000, 1))))


@each(ALL)
def test_mean_is_the_gradient_of_a_potential_that_never_overflows(layer, truth):
    @jax.jit
    def figures(a):
        target = layer.mean(-a)
        loss = jax.value_and_grad(lambda b: layer.loss(b, target).sum())(a)
        slope = jax.grad(lambda b: layer.potential(b).sum())(a)
        return slope, layer.mean(a), layer.potential(a), layer.self_energy(target), *loss

    for a in (A, np.array([[-1e4, 0, 1e4], [90, -90, 1e-30]], np.float32)):
        slope, mean, *others = figures(a)
        assert_close(slope, mean)
        assert all(np.isfinite(figure).all() for figure in others)


@each(DISCRETE)
def test_discrete_units_match_enumeration(layer, truth):
    logits = A @ truth.T
    log_p = special.log_softmax(logits, -1)
    found = jax.jit(lambda a, s: (layer.potential(a), layer.mean(a), layer.loss(a[:, None], s)))(A, truth)
    assert_close(found, (special.logsumexp(logits, -1), np.exp(log_p) @ truth, -log_p))
    frequencies = (draws(layer)[:, None] == truth).all(-1).mean(0)
    assert frequencies.sum() == pytest.approx(1)
    assert_close(frequencies, np.exp(log_p[0]), 0.012)


@each(GAUSSIAN)
def test_gaussian_units_match_quadrature_and_scipy(layer, truth):
    grid, target = np.linspace(-30, 30, 6001)[:, None, None], normal(1, 2, 3)
    potential = np.log(integrate.trapezoid(np.exp(A * grid - grid**2 / (2 * truth)), dx=0.01, axis=0)).sum(-1)
    loss = -(stats.norm.logpdf(target, truth * A, np.sqrt(truth)) + np.log(2 * np.pi) / 2).sum(-1)
    found = jax.jit(lambda a, s: (layer.potential(a), layer.loss(a, s), layer.self_energy(s)))(A, target)
    assert_close(found, (potential, loss, (target**2 / truth).sum(-1) / 2))
    samples = draws(layer)
    assert_close((samples.mean(0), np.cov(samples.T)), (truth * A[0], np.diag(truth)), 0.04)


@each(RECTIFIERS)
def test_rectifiers_match_quadrature(layer, truth):
    target = normal(1, 2, 3)
    potential = np.vectorize(lambda a: integrate.quad(truth, -40, a, points=[min(a, 0)])[0])(A).sum(-1)
    found = jax.jit(lambda a, s: (layer.potential(a), layer.loss(a, s), layer.self_energy(layer.mean(a))))(A, target)
    least_energy = (A * truth(A)).sum(-1) - potential
    assert_close(found, (potential, ((truth(A) - target) ** 2).sum(-1) / 2, least_energy))
    with pytest.raises(TypeError, match="deterministic"):
        layer.sample(KEY, jnp.asarray(A))
    with pytest.raises(TypeError, match="deterministic"):
        layer.drive_for(jnp.asarray(A))


@each(DISCRETE | GAUSSIAN)
def test_drive_for_inverts_the_mean(layer, truth):
    mean, again = jax.jit(lambda a: (layer.mean(a), layer.mean(layer.drive_for(layer.mean(a)))))(A)
    assert_close(again, mean)


def test_the_groups_of_a_mixed_layer_draw_independently_and_must_fill_it():
    layer = units.Mixed((units.Bernoulli(), units.Bernoulli()), (1, 1))
    first, second = np.asarray(jax.jit(layer.sample)(KEY, np.zeros((20_000, 2), np.float32))).T
    assert (first == second).mean() == pytest.approx(0.5, abs=0.015)
    with pytest.raises(AssertionError, match="2 features"):
        layer.mean(jnp.asarray(A))


def test_pooled_units_are_sampled_by_their_means():
    pooled, a = units.AtMostOne(3), jax.device_put(np.tile(normal(0, 6), (40_000, 1)))
    drawn = np.asarray(jax.jit(pooled.sample)(KEY, a))
    assert set(drawn.reshape(-1, 3).sum(1)) == {0, 1}
    assert_close(drawn.mean(0), pooled.mean(a[0]), 0.01)
    assert_close(pooled.drive_for(pooled.mean(a[0])), a[0])


def test_pooled_groups_must_fill_their_layer():
    with pytest.raises(ValueError, match="`size` 2"):
        units.AtMostOne(2).mean(jnp.asarray(A))
    with pytest.raises(ValueError, match="`size` must"):
        units.AtMostOne(0)


def test_learned_variances_start_at_one_and_keep_their_floor():
    layer = units.LearnedGaussian.create(3, floor=0.2)
    assert_close(layer.variances(), np.ones(3))
    assert_close(layer.replace(log_excess=layer.log_excess - 1e3).variances(), np.full(3, 0.2))
    with pytest.raises(ValueError, match="floor"):
        units.LearnedGaussian.create(3, floor=1.0)


def test_a_variance_must_be_positive():
    with pytest.raises(ValueError, match="variance"):
        units.Gaussian(variance=0.0)


def test_read_outs():
    activity = np.array([[0.2, 0.5, 0.9], [0.7, 0.7, -1.0]], np.float32)
    assert units.threshold(activity).tolist() == [[0, 0, 1], [1, 1, 0]]
    assert units.threshold(activity, level=0.0).tolist() == [[1, 1, 1], [1, 1, 0]]
    assert units.winner_takes_all(activity).tolist() == [[0, 0, 1], [1, 0, 0]]


def test_jax_tells_types_of_the_same_form_apart():
    forms = [jax.tree.structure(each()) for each in (units.Spin, units.Bernoulli, units.Spin)]
    assert forms[0] != forms[1]
    assert forms[0] == forms[2]


def test_the_label_loss_is_the_mean_cross_entropy_with_the_error_in_percent():
    logits, label = normal(0, 4, 3), np.array([0, 2, 1, 1])
    logits[np.arange(4), label] = [5, 5, 5, -5]
    expected = -special.log_softmax(logits, 1)[np.arange(4), label].mean()
    assert_close(jax.jit(units.label_loss)(logits, label), (expected, {"error": 25.0}))
