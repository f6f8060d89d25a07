"""Products with curvature matrices that are never formed.

Each function runs the model once, and returns a product that reuses that pass: call both inside one `jit`.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from gated_jax._types import Tree

Product = Callable[[Tree], Tree]


@jax.default_matmul_precision("highest")
def hessian(loss: Callable[[Tree], Array], params: Tree) -> Product:
    """Builds the Hessian-vector product `v -> H v` of a loss, without forming H.

    The loss runs once, and every product reuses that pass: build it and call it inside one `jit`.

    Args:
        loss: `params -> scalar`.
        params: The point at which H is taken, as any pytree of floats.

    Returns:
        A linear function between pytrees with the structure of `params`.
    """
    return jax.linearize(jax.grad(loss), params)[1]


def gauss_newton(forward: Callable[[Tree], Tree], loss: Callable[[Tree], Array], params: Tree) -> Product:
    """Builds the Gauss-Newton product `v -> J' H J v`, without forming a matrix (Schraudolph 2002).

    J is the Jacobian of `forward`, and H the Hessian of `loss` in the outputs. The model runs once, and every product
    reuses that pass: build it and call it inside one `jit`.

    Args:
        forward: `params -> outputs`.
        loss: `outputs -> scalar`. The matrix is positive semi-definite if this is convex, so let the outputs be logits
            and not probabilities.
        params: The point at which the matrix is taken, as any pytree of floats.

    Returns:
        A linear function between pytrees with the structure of `params`.
    """
    outputs, push, pull = linearised(forward, params)
    weigh = hessian(loss, outputs)
    return lambda v: pull(weigh(push(v)))


@jax.default_matmul_precision("highest")
def linearised(forward: Callable[[Tree], Tree], params: Tree) -> tuple[Tree, Product, Product]:
    """The outputs, `v -> J v` and `u -> J' u`."""
    outputs, push = jax.linearize(forward, params)
    pull = jax.linear_transpose(push, params)
    return outputs, push, lambda u: pull(u)[0]


def squared_distance(new: Tree, old: Tree) -> Array:
    """Computes half the mean squared distance between hidden states, `mean |new - old|^2 / 2`.

    It is the default `distance` for structural damping in `hessian_free`.

    Args:
        new: A pytree of `(..., units)` hidden states.
        old: The states to compare them with, in the same structure.

    Returns:
        A scalar: summed over units and over the pytree's leaves, and averaged over examples and time steps.
    """
    gaps = jax.tree.leaves(jax.tree.map(jnp.subtract, new, old))
    return jnp.stack([jnp.square(gap).sum(-1).mean() for gap in gaps]).sum() / 2
