"""Adam in coordinates where the input's strongest directions no longer dominate."""

import operator

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import ArrayLike, Shaped

from gated_jax._types import Scalar, Tree
from gated_jax.training.learner import matrices


def whitening(
    data: Shaped[ArrayLike, "rows inputs"], *, directions: int = 64, bias: str | None = None
) -> optax.GradientTransformation:
    """Scales each `(inputs, outputs)` matrix of an update down along the data's strongest principal directions.

    With variances `v_1 >= v_2 >= ...`, direction `i <= directions` is scaled by `sqrt(v_{directions + 1} / v_i)`. At
    most an eighth of the directions in which the data varies are scaled. `bias` names a vector over the inputs to scale
    as well: an RBM's `visible_bias` otherwise moves weight between modes faster than its chains can follow. It runs on
    the host.
    """
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(np.asarray(data).T)))
    weak = len(variances) - min(directions, int((variances > 1e-8 * variances[-1]).sum()) // 8)
    axes = axes[:, weak:] * np.sign(np.arange(1, len(axes) + 1) ** 0.5 @ axes[:, weak:])  # as any LAPACK would give
    strong = jnp.asarray(axes)
    shrunk = strong * jnp.asarray(1 - np.sqrt(variances[weak - 1] / variances[weak:]))

    def chosen(params: Tree) -> Tree:
        named = jax.tree.map_with_path(lambda path, _: jax.tree_util.keystr(path[-1:], simple=True) == bias, params)
        return jax.tree.map(operator.or_, matrices(params), named)

    return optax.masked(optax.stateless_with_tree_map(lambda change, _: change - shrunk @ (strong.T @ change)), chosen)


def whitened_adamw(
    rate: optax.ScalarOrSchedule, whiten: optax.GradientTransformation, *, b1: float = 0.9, weight_decay: Scalar = 0.01
) -> optax.GradientTransformation:
    """AdamW on the weights of the whitened input, for a model such as an RBM whose matrices all read that input.

    `whiten` comes from `whitening`. It gains about a nat for PCD on MNIST, and harms CD. `b1` is the momentum.
    """
    decay = optax.add_decayed_weights(weight_decay, matrices)
    return optax.chain(whiten, optax.scale_by_adam(b1), whiten, decay, optax.scale_by_learning_rate(rate))
