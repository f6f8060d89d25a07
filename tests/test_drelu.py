import itertools

import jax
import numpy as np
import pytest
from scipy import integrate, special, stats

from gated_jax import _truncated, units
from tests.helpers import KEY, assert_close, normal

# Each unit is one case. They reach far into both tails, and lie on both sides of every change of formula.
GAMMAS, THETAS = [(1, 1), (0.3, 4)], [-20, -1.5, 0, 2, 7.9, 8.1, 60, 1000]
CASES = np.float32([(*np.log(g), t, a) for g, t, a in itertools.product(GAMMAS, THETAS, [-50, -3, 0, 0.01, 9, 50])]).T
LAYER, A = units.DReLU(*jax.device_put(list(CASES[:3]))), CASES[3]  # the units, and their pre-activations
NODES, VOLUMES = special.roots_legendre(200)


def quadrature(log_gamma_plus, log_gamma_minus, theta, a):
    """Points of one unit in order, their probabilities, and the log of the normaliser."""
    sides = []
    for sign, gamma in ((-1, np.exp(log_gamma_minus)), (1, np.exp(log_gamma_plus))):
        slope = sign * a - theta
        peak, reach = max(slope / gamma, 0), min(10 / gamma**0.5, 50 / max(-slope, 1e-9))
        low, high = max(peak - reach, 0), peak + reach
        size = low + (high - low) * (NODES + 1) / 2
        sides.append(np.array([sign * size, slope * size - gamma * size**2 / 2 + np.log(VOLUMES * (high - low) / 2)]))
    h, logs = np.c_[sides[0][:, ::-1], sides[1]]
    return h, special.softmax(logs), special.logsumexp(logs)


H, P, LOG_Z = map(np.array, zip(*map(quadrature, *CASES.astype(float)), strict=True))
MEAN = (P * H).sum(1)
VARIANCE = (P * (H - MEAN[:, None]) ** 2).sum(1)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-9)])
def test_moments_and_the_potentials_slopes_match_quadrature(dtype, tolerance):
    @jax.jit
    @jax.vmap
    def figures(layer, a):
        potential, slopes = jax.value_and_grad(units.DReLU.potential, (0, 1))(layer, a[None])
        return potential, layer.mean(a), layer.variance(a), slopes

    with jax.enable_x64(dtype == np.float64):
        found = figures(units.DReLU(*CASES[:3].astype(dtype)), A.astype(dtype))
    potential, mean, variance, (slopes, slope) = jax.tree.map(np.asarray, found)
    assert variance.dtype == dtype
    assert_close(potential, LOG_Z, tolerance / 10)
    assert_close([each / VARIANCE**0.5 for each in (mean, slope[:, 0])], [MEAN / VARIANCE**0.5] * 2, tolerance)
    np.testing.assert_allclose(variance, VARIANCE, tolerance)
    np.testing.assert_allclose(slopes.theta, -(P * np.abs(H)).sum(1), tolerance)
    for side, slope, log_gamma in ((H > 0, slopes.log_gamma_plus, CASES[0]), (H < 0, slopes.log_gamma_minus, CASES[1])):
        assert_close(slope, -np.exp(log_gamma.astype(float)) * (P * side * H**2).sum(1) / 2, tolerance)


def test_gradients_are_finite_in_the_tails():
    def total(layer, a):
        return (layer.mean(a) + layer.variance(a) + layer.sample(KEY, a)).sum()

    slopes = jax.jit(jax.grad(total, (0, 1)))(LAYER, np.array([A, 200 * A]))
    assert all(np.isfinite(slope).all() for slope in jax.tree.leaves(slopes))


def test_samples_have_the_distribution_and_moments_of_quadrature():
    samples = np.asarray(jax.jit(units.DReLU.sample)(LAYER, KEY, np.tile(A, (rows := 10_000, 1))), float)
    fourth = (P * (H - MEAN[:, None]) ** 4).sum(1)
    np.testing.assert_array_less(np.abs(samples.mean(0) - MEAN), 4.5 * np.sqrt(VARIANCE / rows))
    np.testing.assert_array_less(np.abs(((samples - MEAN) ** 2).mean(0) - VARIANCE), 4.5 * np.sqrt(fourth / rows))
    ranks = [*map(np.interp, samples.T, H, P.cumsum(1) - P / 2)]
    assert stats.kstest(np.ravel(ranks), "uniform").statistic < 0.003


def test_quantiles_are_exact_to_the_ends_of_the_uniform_numbers():
    shares, cuts = (
        np.float32([[2**-24], [1e-3], [0.5], [0.99], [1 - 2**-24]]),
        np.float32([-50, -2, 0, 7.9, 8, 30, 1e3]),
    )
    found = np.asarray(jax.jit(_truncated.exceeded)(shares, cuts), float)
    assert_close(
        special.log_ndtr(-cuts - found) - special.log_ndtr(-cuts.astype(float)), np.log(shares) + 0 * cuts, 5e-4
    )


def test_the_loss_is_minus_the_log_of_a_density():
    layer, grid = units.DReLU(*jax.device_put(list(normal(0, 3, 1)))), np.linspace(-15, 15, 6001, dtype=np.float32)
    density = np.exp(-np.asarray(jax.jit(layer.loss)(np.float32([0.7]), grid[:, None]), float))
    assert integrate.trapezoid(density, grid) == pytest.approx(1, abs=1e-4)


def test_fresh_units_are_standard_gaussians_and_drive_for_inverts_the_mean():
    fresh = units.DReLU.create(len(A), dtype=jax.numpy.bfloat16)
    assert_close(jax.jit(lambda a: (fresh.mean(a), fresh.variance(a)))(A), (A, np.ones_like(A)), 1e-5)
    usual = CASES[2] < 100
    assert_close(np.asarray(jax.jit(LAYER.drive_for)(np.float32(MEAN)))[usual], A[usual])
