"""Three ways to `p = (J'J + lambda I)^-1 J'b`. Each does its costly part once, whatever lambda and b follow."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve

from gated_jax._kernels import normal
from gated_jax._types import Key
from gated_jax.optim.cg import conjugate_gradient
from gated_jax.optim.curvature import Product, linearised
from gated_jax.optim.residuals import Residuals

Solver = Literal["weights", "rows", "cg"]

_MOST_FACTORED, _MOST_JACOBIAN_VALUES = 8192, 2**27
_SKETCH, _PRODUCTS_AT_ONCE = 100, 10


class Linearisation(NamedTuple):
    """`v -> J v`; `lambda -> (b -> p)`; and about the largest eigenvalue of `J'J`."""

    push: Product
    damped: Callable[[Array], Product]
    scale: Array


def chosen(residuals: Residuals, weights: int) -> Solver:
    """The smaller of the two direct solves, if its matrices fit in about 2 GB."""
    whole = sum(weights * group.size for group in residuals.groups if not group.by_row)
    if weights <= min(residuals.size, _MOST_FACTORED) and whole <= _MOST_JACOBIAN_VALUES:
        return "weights"
    return "rows" if residuals.size <= _MOST_FACTORED and residuals.size * weights <= _MOST_JACOBIAN_VALUES else "cg"


def linearise(solver: Solver, key: Key, residuals: Residuals, flat: Array, iterations: int) -> Linearisation:
    """A problem at these weights."""
    if solver == "rows":
        jacobian = residuals.jacobian(flat)
        return _factored(jacobian @ jacobian.T, jacobian.dot, lambda solve: lambda b: solve(b) @ jacobian)
    if solver == "weights" and residuals.size * len(flat) <= _MOST_JACOBIAN_VALUES // 8:
        jacobian = residuals.jacobian(flat)
        return _factored(jacobian.T @ jacobian, jacobian.dot, lambda solve: lambda b: solve(b @ jacobian))
    _, push, pull = linearised(residuals, flat)
    if solver == "weights":
        return _factored(residuals.gram(flat), push, lambda solve: lambda b: solve(pull(b)))
    values, axes = nystrom(key, lambda v: pull(push(v)), flat, min(_SKETCH, len(flat)))

    def damped(damping: Array) -> Product:
        def precondition(v: Array) -> Array:
            return v + axes @ (((values[-1] + damping) / (values + damping) - 1) * (v @ axes))

        options = {"iterations": iterations, "progress": 0, "tolerance": float(jnp.finfo(flat.dtype).eps) ** 0.75}
        return lambda b: (
            conjugate_gradient(lambda v: pull(push(v)) + damping * v, pull(b), precondition=precondition, **options).x
        )  # type: ignore[arg-type]

    return Linearisation(push, damped, values[0])


def nystrom(key: Key, product: Product, like: Array, rank: int) -> tuple[Array, Array]:
    """A positive matrix's leading eigenvalues and eigenvectors, from `rank` products (Frangella et al. 2023)."""
    probes = jnp.linalg.qr(normal(key, (len(like), rank), like.dtype))[0]
    sketch = jax.lax.map(product, probes.T, batch_size=_PRODUCTS_AT_ONCE).T
    limits = jnp.finfo(like.dtype)
    shift = 10 * limits.eps * jnp.linalg.norm(sketch) + limits.tiny**0.5  # so that a matrix of lower rank has a factor
    sketch += shift * probes
    root = jax.scipy.linalg.solve_triangular(jnp.linalg.cholesky(probes.T @ sketch), sketch.T, lower=True)
    axes, lengths, _ = jnp.linalg.svd(root.T, full_matrices=False)
    return jnp.maximum(lengths**2 - shift, 0), axes


def _factored(gram: Array, push: Product, around: Callable[[Product], Product]) -> Linearisation:
    def damped(damping: Array) -> Product:
        matrix = gram + damping * jnp.eye(len(gram), dtype=gram.dtype)
        factor = jnp.linalg.cholesky(matrix, symmetrize_input=False)
        return around(lambda b: cho_solve((factor, True), b))

    return Linearisation(push, damped, jnp.trace(gram))
