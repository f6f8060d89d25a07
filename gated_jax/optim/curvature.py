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
    """`v -> H v`, for the Hessian of `loss` at `params`."""
    return jax.linearize(jax.grad(loss), params)[1]


def gauss_newton(forward: Callable[[Tree], Tree], loss: Callable[[Tree], Array], params: Tree) -> Product:
    """`v -> J' H J v`, with J the Jacobian of `forward` and H the Hessian of `loss` (Schraudolph 2002).

    It is positive semi-definite if `loss` is convex in the outputs, so let those be logits and not probabilities.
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
    """Half the squared distance between hidden states: summed over units, and averaged over examples and steps."""
    gaps = jax.tree.leaves(jax.tree.map(jnp.subtract, new, old))
    return jnp.stack([jnp.square(gap).sum(-1).mean() for gap in gaps]).sum() / 2
