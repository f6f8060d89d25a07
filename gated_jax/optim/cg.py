"""Preconditioned conjugate gradient, with the stopping rule and the saved iterates of Martens (2010)."""

import enum
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from gated_jax._checks import check_counts
from gated_jax._types import Leaf, Tree
from gated_jax.optim.curvature import Product

_SPACING = 1.3
_RUNNING = -1


class Stop(enum.IntEnum):
    """Why conjugate gradient stopped."""

    LIMIT = 0
    PROGRESS = 1
    RESIDUAL = 2
    CURVATURE = 3


class Solution(NamedTuple):
    """What `conjugate_gradient` returns.

    Attributes:
        x: The last iterate.
        iterations: How many were taken.
        stop: A `Stop`: the limit, too little progress, a small residual, or a direction of no positive curvature.
        iterates: Stacked along a first axis: those of iterations 1, 2, 3, 4, 5, 7, ..., 1.3 times apart, then `x`.
        kept: How many of `iterates` are filled in.
    """

    x: Tree
    iterations: Leaf
    stop: Leaf
    iterates: Tree
    kept: Leaf


class _Search(NamedTuple):
    x: Leaf
    residual: Leaf
    direction: Leaf
    alignment: Leaf
    values: Leaf
    iterates: Leaf
    kept: Leaf
    iterations: Leaf
    stop: Leaf


@jax.default_matmul_precision("highest")
def conjugate_gradient(
    product: Product,
    b: Tree,
    *,
    start: Tree = None,
    diagonal: Tree = None,
    precondition: Product | None = None,
    iterations: int = 250,
    progress: float = 5e-4,
    tolerance: float = 1e-6,
) -> Solution:
    """Solves `A x = b` by minimising `q(x) = x'Ax / 2 - b'x`. It has no gradient.

    Args:
        product: `x -> A x`, for a symmetric A.
        b: Any pytree of floats.
        start: The first iterate, by default zero.
        diagonal: A positive preconditioner, which stands in for A's diagonal.
        precondition: In its place, `r -> M^-1 r` for any positive definite M that stands in for A.
        iterations: The most to take.
        progress: Stops at iteration i once q is negative and has fallen by less than this share for each of the last
            `max(10, i / 10)`. For an exact solve, give 0.
        tolerance: Stops once the residual's norm is this share of b's.
    """
    check_counts(iterations=iterations)
    target, unravel = ravel_pytree(b)
    scale = 1 if diagonal is None else 1 / ravel_pytree(diagonal)[0]
    marks = jnp.array(sorted({math.ceil(_SPACING**k) for k in range(int(math.log(iterations, _SPACING)) + 2)}))

    def times(x: Array) -> Array:
        return ravel_pytree(product(unravel(x)))[0]

    def scaled(residual: Array) -> Array:
        return scale * residual if precondition is None else ravel_pytree(precondition(unravel(residual)))[0]

    def value(x: Array, residual: Array) -> Array:
        return -x @ (target + residual) / 2

    def solved(residual: Array) -> Array:
        return jnp.linalg.norm(residual) <= tolerance * jnp.linalg.norm(target)

    def iterate(old: _Search) -> _Search:
        bent = times(old.direction)
        curvature = old.direction @ bent
        convex = curvature > 0
        length = old.alignment / curvature
        x = jnp.where(convex, old.x + length * old.direction, old.x)
        residual = jnp.where(convex, old.residual - length * bent, old.residual)
        alignment, i = residual @ (downhill := scaled(residual)), old.iterations + 1
        q, window = value(x, residual), jnp.maximum(10, -(-i // 10))
        stalled = (i > window) & (q < 0) & (q - old.values[i - window] > progress * window * q)
        reasons = [~convex, solved(residual), stalled & (progress > 0), i == iterations]
        stop = jnp.select(reasons, [*map(int, reversed(Stop))], _RUNNING)
        return _Search(
            x,
            residual,
            downhill + alignment / old.alignment * old.direction,
            alignment,
            old.values.at[i].set(q),
            old.iterates.at[old.kept].set(x),
            old.kept + ((marks == i).any() | (stop != _RUNNING)),
            i,
            stop,
        )

    x = jnp.zeros_like(target) if start is None else ravel_pytree(start)[0]
    residual = target if start is None else target - times(x)
    values, iterates = jnp.zeros(iterations + 1, x.dtype), jnp.zeros((len(marks), len(x)), x.dtype).at[0].set(x)
    zero, stop = jnp.zeros((), int), jnp.where(solved(residual), int(Stop.RESIDUAL), _RUNNING).astype(int)
    first = _Search(x, residual, downhill := scaled(residual), residual @ downhill, values, iterates, zero, zero, stop)
    last = jax.lax.while_loop(lambda search: search.stop == _RUNNING, iterate, first)
    return Solution(
        unravel(last.x), last.iterations, last.stop, jax.vmap(unravel)(last.iterates), jnp.maximum(last.kept, 1)
    )
