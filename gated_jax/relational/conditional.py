"""The class-conditional gated autoencoder (Rudy and Taylor 2014): a label y gates a denoising autoencoder of x.

Corrupting and reconstructing in turn is a Markov chain that settles on the data of that class.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float, Integer

from gated_jax import gating
from gated_jax._checks import check_batch, check_counts
from gated_jax._precision import DType, builder, float_type
from gated_jax._types import Key
from gated_jax.gating import Gate, X, Y
from gated_jax.noise import Noise, salt_and_pepper
from gated_jax.units import Bernoulli, ReLU, Softmax, Units, one_hot

__all__ = ["init", "sample", "walkback_loss"]

_NOISE = salt_and_pepper(0.5)


@builder
def init(
    key: Key, sizes: tuple[int, int, int], *, factors: int, visible: Units = Bernoulli(), dtype: DType = None
) -> Gate:
    """Builds the class-conditional gated autoencoder of Rudy and Taylor (2014), in which a label gates the input.

    For a one-hot label y, it encodes `h = relu(Wh ((Wx'x) * (Wy'y)) + b_h)`, and decodes x from the pre-activation
    `Wx ((Wy'y) * (Wh'h)) + b_x`.

    Args:
        key: For the initial weights.
        sizes: The number of inputs, of classes and of rectified hidden units.
        factors: The number of filters of each layer.
        visible: The unit type of x. It must be stochastic, since training and sampling draw from it.
        dtype: The parameters' type, by default JAX's default float.

    Returns:
        A tied, factored gate over x, the label and h, in which all labels start alike.
    """
    return gating.with_label_layer(gating.factored(key, sizes, factors=factors, units=(visible, Softmax(), ReLU())), Y)


def walkback_loss(key: Key, gate: Gate, batch: Sequence[ArrayLike], *, sweeps: int = 5, noise: Noise = _NOISE) -> Array:
    """Computes the walkback loss: the cost of reconstructing the clean x along a Markov chain that starts from it.

    Each sweep corrupts the chain's state, reconstructs it given the label, and samples the next state. No gradient
    passes from one sweep to the next. From Rudy and Taylor (2014).

    Args:
        key: For the noise and the chain's samples.
        gate: From `conditional.init`.
        batch: `(x, label)`, with an integer label for each row.
        sweeps: The length of the chain.
        noise: The corruption, by default salt-and-pepper noise on half the entries.

    Returns:
        The mean cost over sweeps and rows. For Bernoulli units it is the cross-entropy in nats, summed over x.

    Raises:
        ValueError: Unless there is one label for each row.
        InputError: For a label out of range.
    """
    check_counts(sweeps=sweeps)
    check_batch({"x": batch[0], "label": batch[1]}, (1, 0))
    x, label = gate.checked(X, batch[0]), one_hot(batch[1], gate.sizes[Y])
    state, costs = x, []
    for each in jax.random.split(key, sweeps):
        pre_activation, state = _step(each, gate, jax.lax.stop_gradient(state), label, noise)
        costs.append(gate.units[X].loss(pre_activation, x))
    return jnp.mean(jnp.stack(costs))


def sample(
    key: Key, gate: Gate, label: Integer[ArrayLike, "..."], *, sweeps: int = 50, noise: Noise = _NOISE
) -> Float[Array, "... x"]:
    """Generates an example of each given class, by corrupting and reconstructing in turn from a start of zeros.

    From Rudy and Taylor (2014).

    Args:
        key: For the noise and the chain's samples.
        gate: A trained model from `conditional.init`.
        label: The classes to generate. One out of range raises `InputError`, or under `jit` gives NaN.
        sweeps: The length of the chain.
        noise: The corruption, by default salt-and-pepper noise on half the entries. Use the noise of training.

    Returns:
        For each label, the means of x in the last sweep.
    """
    check_counts(sweeps=sweeps)
    labels = one_hot(label, gate.sizes[Y])
    blank = jnp.zeros((*labels.shape[:-1], gate.sizes[X]), float_type(gate))
    keys = jax.random.split(key, sweeps)
    (pre_activation, _), _ = jax.lax.scan(
        lambda last, key: (_step(key, gate, last[1], labels, noise), None), (blank, blank), keys
    )
    return gate.units[X].mean(pre_activation)


def _step(key: Key, gate: Gate, x: Array, labels: Array, noise: Noise) -> tuple[Array, Array]:
    """One sweep of the chain: the pre-activation of x, and a sample from it."""
    noise_key, sample_key = jax.random.split(key)
    pre_activation = gating.drive(gate, None, labels, gating.o(gate, noise(noise_key, x), labels))
    return pre_activation, gate.units[X].sample(sample_key, pre_activation)
