"""An RBM whose chains stay in equilibrium, because it starts as a fitted mixture and stays tied to it.

A one-hot group of hidden units is a mixture of independent units. So an RBM with such a group beside its other hidden
units can start with the data's modes in their right weights, and need only learn what the mixture lacks. It keeps that
mixture as its `anchor`, from which training's chains, `rbm.sample` and `likelihood` all anneal.
"""

import jax
import jax.numpy as jnp

from gated_jax._checks import check_counts
from gated_jax._kernels import normal
from gated_jax._precision import DType, builder
from gated_jax._types import Key
from gated_jax.energy import rbm
from gated_jax.energy.mixture import Mixture
from gated_jax.units import Bernoulli, Units

__all__ = ["AnchoredRBM", "init"]


class AnchoredRBM(rbm.RBM):
    """An RBM whose last hidden units are a one-hot code of a mixture's components. Build one with `init`.

    Attributes:
        anchor: The mixture that it started as. That is sampled exactly, so `contrastive.anchored`, `rbm.sample` and
            `likelihood` anneal from it.
    """

    anchor: Mixture


@builder
@jax.jit(static_argnames=("size", "dtype"))
def init(key: Key, start: Mixture, size: int, *, hidden: Units = Bernoulli(), dtype: DType = None) -> AnchoredRBM:
    """Initialises an RBM whose distribution is nearly that of a fitted mixture, to train with `contrastive.anchored`.

    Its hidden layer is `size` new units, and then a one-hot code of the mixture's components. The new weights are
    Gaussian, of standard deviation `0.8 / sqrt(visible)`, since a sparsity penalty would silence weaker ones before
    they had learned. They are centred on both layers' means, so that they move the distribution little.

    Args:
        key: A PRNG key.
        start: A mixture from `mixture.fit`, which also sets the visible units.
        size: The number of new hidden units.
        hidden: Their type.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        An `AnchoredRBM` with `size + components` hidden units, which keeps the mixture as its `anchor`.
    """
    check_counts(size=size)
    anchor, (width, components) = start.beside(hidden, size), start.weights.shape
    fresh = jnp.pad(normal(key, (width, size)) * 0.8 / width**0.5, [(0, 0), (0, components)])
    means = anchor.visible.mean(anchor.visible_bias), anchor.hidden.mean(anchor.hidden_bias)
    model = AnchoredRBM(anchor.visible, anchor.hidden, anchor.visible_bias, anchor.hidden_bias, fresh, anchor)
    centred, weights = model.shifted(*means), fresh.at[:, size:].set(start.weights)
    return model.replace(visible_bias=centred.visible_bias, hidden_bias=centred.hidden_bias, weights=weights)
