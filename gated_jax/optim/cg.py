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
    """The reason why `conjugate_gradient` stopped.

    Attributes:
        LIMIT: It took all its `iterations`.
        PROGRESS: The quadratic objective fell too slowly, by the rule of Martens (2010).
        RESIDUAL: The residual's norm came within the `tolerance`.
        CURVATURE: A search direction d had `d'Ad <= 0`, so A is not positive definite.
    """

    LIMIT = 0
    PROGRESS = 1
    RESIDUAL = 2
    CURVATURE = 3


class Solution(NamedTuple):
    """The result of `conjugate_gradient`: its last iterate, why it stopped, and earlier iterates for backtracking.

    Attributes:
        x: The last iterate, with the structure of `b`.
        iterations: The number of iterations taken.
        stop: The integer of a `Stop`: the limit, too little progress, a small residual, or a direction of no positive
            curvature.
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
    """Solves `A x = b` by preconditioned conjugate gradient, from products with A alone. It has no gradient.

    It minimises `q(x) = x'Ax / 2 - b'x`, with the stopping rule and the saved iterates of Martens (2010).

    Args:
        product: `x -> A x`, for a symmetric A. The solve stops at a direction of no positive curvature.
        b: The right-hand side, as any pytree of floats.
        start: The first iterate, with the structure of `b`. By default zero.
        diagonal: A positive diagonal preconditioner with the structure of `b`, which approximates A's diagonal.
        precondition: In place of `diagonal`, `r -> M^-1 r` for any positive definite M that approximates A.
        iterations: The most iterations to take.
        progress: Stops at iteration `i > k` once `q_i < 0` and `(q_i - q_{i-k}) / q_i < k progress`, where
            `k = max(10, ceil(i / 10))`. For an exact solve, give 0.
        tolerance: Stops once `|b - A x| <= tolerance |b|`.

    Returns:
        A `Solution`, whose `x` is the last iterate and whose `stop` says why it is the last.

    Example:
        >>> import jax.numpy as jnp
        >>> from gated_jax import optim
        >>> a = jnp.array([[4.0, 1.0], [1.0, 3.0]])
        >>> solution = optim.conjugate_gradient(lambda x: a @ x, jnp.array([6.0, 7.0]))
        >>> [round(x, 3) for x in solution.x.tolist()], optim.Stop(int(solution.stop)).name
        ([1.0, 2.0], 'RESIDUAL')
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
