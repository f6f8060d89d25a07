import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy.special import softmax

from gated_jax import optim
from gated_jax.optim import Stop
from tests.helpers import assert_close, finite_gradient, normal
from tests.optim.toy import BATCH, FLAT, PARAMS, UNRAVEL, cross_entropy, jacobians, network, numpy_loss

V = normal(9, len(FLAT))


def test_the_gauss_newton_product_is_that_of_the_explicit_matrix():
    (outputs, _), (jacobian, _) = jacobians()
    matrix = sum(j.T @ (np.diag(p) - np.outer(p, p)) @ j for j, p in zip(jacobian, softmax(outputs, 1), strict=True))

    def product(v):
        return optim.gauss_newton(lambda p: network(None, p, BATCH)[0], lambda o: cross_entropy(o, BATCH), PARAMS)(v)

    assert_close(jax.jit(product)(UNRAVEL(V)), UNRAVEL(matrix @ V / len(outputs)))


def test_the_hessian_product_is_the_change_in_the_gradient():
    found = jax.jit(lambda v: optim.hessian(lambda p: cross_entropy(network(None, p, BATCH)[0], BATCH), PARAMS)(v))
    ahead, behind = (finite_gradient(numpy_loss, FLAT + sign * 1e-3 * V.astype(float)) for sign in (1, -1))
    assert_close(ravel_pytree(found(UNRAVEL(V)))[0], (ahead - behind) / 2e-3, 1e-3)


def system(size, condition):
    basis, _ = np.linalg.qr(normal(0, size, size))
    return (basis * np.geomspace(1, condition, size) @ basis.T).astype(np.float32), normal(1, size)


def numpy_iterates(a, b, count):
    """The minimum of q over each Krylov space in turn, which is what conjugate gradient finds."""
    basis = (b / np.linalg.norm(b))[:, None].astype(float)
    for _ in range(count):
        yield basis @ np.linalg.solve(basis.T @ a @ basis, basis.T @ b)
        basis, _ = np.linalg.qr(np.c_[basis, a @ basis[:, -1]])


def test_conjugate_gradient_equals_a_dense_solve_on_a_pytree():
    a, b = system(len(FLAT), 50)
    found = optim.conjugate_gradient(lambda v: UNRAVEL(a @ ravel_pytree(v)[0]), UNRAVEL(b), start=PARAMS, progress=0)
    assert_close(found.x, UNRAVEL(np.linalg.solve(a, b)))
    assert found.stop == Stop.RESIDUAL


def test_it_keeps_spaced_iterates_and_the_last():
    a, b = system(30, 100)
    found, expected = optim.conjugate_gradient(lambda v: a @ v, b, iterations=8), list(numpy_iterates(a, b, 8))
    assert (found.stop, found.iterations) == (Stop.LIMIT, 8)
    assert_close(found.iterates[: found.kept], np.array([expected[i - 1] for i in (1, 2, 3, 4, 5, 7, 8)]))


def test_it_stops_by_martens_rule():
    a, b = system(300, 200)
    q = [0, *(x @ a @ x / 2 - b @ x for x in numpy_iterates(a, b, 60))]
    expected = next(i for i in range(11, 60) if (q[i] - q[i - 10]) / q[i] < 10 * 0.0005)
    found = optim.conjugate_gradient(lambda v: a @ v, b)
    assert (found.stop, found.iterations) == (Stop.PROGRESS, expected)


@pytest.mark.parametrize(
    ("diagonal", "b", "stop", "iterations", "x"),
    [
        ([1, 1e3, 1e6], [1, 1, 1], Stop.RESIDUAL, 1, [1, 1e-3, 1e-6]),
        ([1, 2, 3], [0, 0, 0], Stop.RESIDUAL, 0, [0, 0, 0]),
        ([1, -9, 3], [1, 9, 1], Stop.CURVATURE, 1, [0, 0, 0]),
    ],
)
def test_a_perfect_preconditioner_a_zero_target_and_negative_curvature(diagonal, b, stop, iterations, x):
    diagonal = jnp.array(diagonal, float)
    found = optim.conjugate_gradient(lambda v: diagonal * v, jnp.array(b, float), diagonal=abs(diagonal))
    assert (found.stop, found.iterations) == (stop, iterations)
    assert_close((found.x, found.iterates[found.kept - 1]), (np.array(x),) * 2)
