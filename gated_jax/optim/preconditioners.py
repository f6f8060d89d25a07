"""Stand-ins for a curvature matrix, from the second moments of single examples' gradients."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from gated_jax._types import Key, Scalar, Tree
from gated_jax.optim.chunks import chunked_mean, shape_for_one_row
from gated_jax.optim.curvature import Product

Gradient = Callable[[Key, Tree], Tree]  # of the mean loss of a batch

_AT_ONCE, _KRONECKER_EXAMPLES, _LONGEST_SIDE = 16, 256, 512
_FLOOR = 0.1  # of an array's mean curvature, since so few examples cannot show every direction


def diagonal(gradient: Gradient, key: Key, batch: Tree, chunk_rows: int | None, damping: Scalar) -> Product:
    """`r -> r / (mean squared gradient + damping)^0.75` (Martens 2010)."""
    squares = _moments(lambda each: jnp.square(each).mean(0), gradient, key, batch, chunk_rows)
    return lambda residual: jax.tree.map(lambda r, square: r / (square + damping) ** 0.75, residual, squares)


def kronecker(gradient: Gradient, key: Key, batch: Tree, chunk_rows: int | None, damping: Scalar) -> Product | None:
    """`r -> (L x R / trace(L) + damping)^-1 r` for each array, with `L = E[G G']` and `R = E[G'G]`.

    G is the gradient of one of the first 256 examples, as a matrix whose columns are the array's last axis. For a dense
    layer that is close to K-FAC (Martens and Grosse 2015), yet it needs to know no layers. A side longer than 512 keeps
    only its diagonal. The result is `None` for a batch that cannot be taken a row at a time.
    """
    if (form := shape_for_one_row(lambda row: jax.eval_shape(gradient, key, row), batch)) is None:
        return None

    def sides(each: Array) -> tuple[Array, Array]:
        matrices = each.reshape(len(each), -1, each.shape[-1] if each.ndim > 1 else 1)
        return _gram(matrices), _gram(matrices.swapaxes(1, 2))

    def inverse(_: Tree, moments: tuple[Array, Array]) -> Product:
        (tall, left), (wide, right) = map(_spectrum, moments)
        values = jnp.outer(tall / (tall.sum() + jnp.finfo(tall.dtype).tiny), wide)
        values += _FLOOR * values.mean() + damping
        return lambda r: _turned(left.T, _turned(left, r.reshape(values.shape), right) / values, right.T).reshape(
            r.shape
        )

    first = jax.tree.map(lambda leaf: leaf[:_KRONECKER_EXAMPLES], batch)
    inverses = jax.tree.map(inverse, form, _moments(sides, gradient, key, first, chunk_rows))
    return lambda residual: jax.tree.map(lambda apply, r: apply(r), inverses, residual)


def _moments(of: Callable[[Array], Tree], gradient: Gradient, key: Key, batch: Tree, chunk_rows: int | None) -> Tree:
    """For each array, the mean over chunks `of` its examples' gradients. One that is not finite counts as 0."""

    def mean(key: Key, chunk: Tree) -> Tree:
        each = jax.vmap(gradient, (None, 0))(key, jax.tree.map(lambda leaf: leaf[:, None], chunk))
        return jax.tree.map(lambda leaf: of(jnp.where(jnp.isfinite(leaf), leaf, 0)), each)

    return chunked_mean(mean, key, batch, min(chunk_rows or _AT_ONCE, _AT_ONCE))


def _gram(matrices: Array) -> Array:
    formula = "nij,nkj->ik" if matrices.shape[1] <= _LONGEST_SIDE else "nij,nij->i"
    return jnp.einsum(formula, matrices, matrices) / len(matrices)


def _spectrum(gram: Array) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors. For a diagonal, a scalar 1 stands for the identity."""
    values, axes = jnp.linalg.eigh(gram) if gram.ndim == 2 else (gram, jnp.ones((), gram.dtype))
    return values.clip(0), axes


def _turned(left: Array, matrix: Array, right: Array) -> Array:
    return jnp.dot(jnp.dot(left.T, matrix), right)
