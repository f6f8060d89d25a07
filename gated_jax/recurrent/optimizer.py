"""The first-order optimizer that takes these networks furthest."""

import jax
import optax

from gated_jax._types import Scalar, Tree
from gated_jax.layers import Linear
from gated_jax.recurrent.networks import Recurrent
from gated_jax.training.learner import matrices


def muon(rate: optax.ScalarOrSchedule, *, weight_decay: Scalar = 0.05) -> optax.GradientTransformation:
    """An optimizer for a `Recurrent` network: Muon (Jordan et al. 2024) for its recurrent matrices, AdamW for the rest.

    Gradients are first clipped to a global norm of 0.5. Muon makes each update orthogonal, so no direction of a
    recurrent matrix grows much faster than the others.

    Args:
        rate: The learning rate of both, or an Optax schedule. Try 0.02.
        weight_decay: The decoupled weight decay of every matrix. Biases have none.

    Returns:
        An Optax optimizer, whose parameters must be the network itself.
    """

    def is_recurrent(model: Recurrent) -> Tree:
        def flags(layer: Tree) -> Tree:
            return jax.tree.map(lambda _: any(layer is looped for looped in model.parts()[1]), layer)

        return jax.tree.map(flags, model, is_leaf=lambda node: isinstance(node, Linear))

    optimizers = {
        True: optax.contrib.muon(rate, beta=0.9, weight_decay=weight_decay),
        False: optax.adamw(rate, b2=0.99, weight_decay=weight_decay, mask=matrices),
    }
    return optax.chain(optax.clip_by_global_norm(0.5), optax.partition(optimizers, is_recurrent))
