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
    """Builds an Optax transformation that shrinks updates along the data's strongest principal directions.

    With variances `v_1 >= v_2 >= ...` and k directions, each `(inputs, outputs)` matrix of an update is scaled by
    `sqrt(v_{k+1} / v_i)` along direction `i <= k`, and is unchanged along the others. The directions are found once, on
    the host.

    Args:
        data: The model's inputs. Every matrix of the parameters must have these inputs as its first axis.
        directions: k. At most an eighth of the directions in which the data varies are scaled.
        bias: The name of a vector over the inputs to scale as well. An RBM's `visible_bias` otherwise moves weight
            between modes faster than its chains can follow.

    Returns:
        The transformation, for `whitened_adamw` or `optax.chain`.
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
    """Builds AdamW on the weights of the whitened input, for a model such as an RBM whose matrices all read that input.

    With P the whitening and g the gradient, `W -= rate (P adam(P g) + weight_decay W)`. It gains about a nat of
    log-likelihood for persistent contrastive divergence (PCD) on MNIST, and harms plain contrastive divergence (CD).

    Args:
        rate: The learning rate, or an Optax schedule.
        whiten: P, from `whitening`.
        b1: The momentum: the decay rate of Adam's first moment.
        weight_decay: Decoupled weight decay, on matrices only.

    Returns:
        An Optax optimizer.
    """
    decay = optax.add_decayed_weights(weight_decay, matrices)
    return optax.chain(whiten, optax.scale_by_adam(b1), whiten, decay, optax.scale_by_learning_rate(rate))
