"""How a head finds, reads and writes the slots of a memory (Graves, Wayne and Danihelka 2014, section 3).

A memory is `(..., width, slots)`: its slots are columns, which makes a step on a CPU twice as fast as rows do.
Everything that a head emits has an axis of heads, which may be of length 1. Values and gradients are finite for a zero
memory, a zero key and any exponent.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float

__all__ = ["content", "interpolate", "read", "sharpen", "shift", "write"]

Memory = Float[ArrayLike, "... width slots"]
Weights = Float[ArrayLike, "... heads slots"]
Vectors = Float[ArrayLike, "... heads width"]
Scalars = Float[ArrayLike, "... heads"]

_SMALLEST_SQUARE = 1e-8
_SMALLEST_WEIGHT = 1e-16


def content(memory: Memory, key: Vectors, strength: Scalars) -> Array:
    """Content-based addressing (Graves et al. 2014): `w(i) = softmax_i(strength cos(key, memory_i))`.

    Args:
        memory: `(..., width, slots)`, with a slot in each column.
        key: The vector that each head looks for, `(..., heads, width)`.
        strength: Each head's positive key strength, `(..., heads)`. A larger one gives sharper weights.

    Returns:
        Weights of shape `(..., heads, slots)`, which sum to 1 over the slots.
    """
    scaled = key * (strength * _inverse_norm(key, -1))[..., None]
    return jax.nn.softmax(jnp.matmul(scaled, memory) * _inverse_norm(memory, -2)[..., None, :])


def interpolate(new: Weights, previous: Weights, gate: Scalars) -> Array:
    """Blends each head's new weights with its previous ones (Graves et al. 2014): `gate new + (1 - gate) previous`.

    Args:
        new: Weights from `content`, `(..., heads, slots)`.
        previous: The last step's weights, of the same shape.
        gate: From 0 to 1, `(..., heads)`.

    Returns:
        Weights of shape `(..., heads, slots)`.
    """
    share = jnp.asarray(gate)[..., None]
    return share * new + (1 - share) * previous


def shift(weights: Weights, shifts: Float[ArrayLike, "... heads offsets"]) -> Array:
    """Shifts each head's weights by circular convolution (Graves et al. 2014): `w(i) = sum_j weights(j) shifts(i - j)`.

    Args:
        weights: `(..., heads, slots)`.
        shifts: A distribution over the moves from `-k` to `k`, `(..., heads, 2k + 1)`.

    Returns:
        Weights of shape `(..., heads, slots)`.
    """
    reach, odd = divmod(jnp.shape(shifts)[-1], 2)
    if not odd:
        raise ValueError(f"`shifts` must weigh an odd number of moves, from -k to k, not {2 * reach}")
    moves = [
        jnp.roll(weights, index - reach, -1) * jnp.asarray(shifts)[..., index, None] for index in range(2 * reach + 1)
    ]
    return sum(moves[1:], moves[0])


def sharpen(weights: Weights, exponent: Scalars) -> Array:
    """Sharpens each head's weights (Graves et al. 2014): `w(i) = weights(i)^exponent / sum_j weights(j)^exponent`.

    It is taken in logarithms, where the sum cannot vanish.

    Args:
        weights: Not negative, `(..., heads, slots)`.
        exponent: `(..., heads)`. Above 1, it sharpens.

    Returns:
        Weights of shape `(..., heads, slots)`, which sum to 1 over the slots.
    """
    return jax.nn.softmax(jnp.asarray(exponent)[..., None] * jnp.log(weights + _SMALLEST_WEIGHT))


def read(memory: Memory, weights: Weights) -> Array:
    """Reads a weighted sum of the memory's slots for each head (Graves et al. 2014): `r = sum_i weights(i) memory_i`.

    Args:
        memory: `(..., width, slots)`, with a slot in each column.
        weights: `(..., heads, slots)`.

    Returns:
        The read vectors, `(..., heads, width)`.
    """
    return jnp.einsum("...hs,...ws->...hw", weights, memory)


def write(memory: Memory, weights: Weights, erase: Vectors, add: Vectors) -> Array:
    """Erases from and adds to the memory (Graves et al. 2014): `memory_i (1 - weights(i) erase) + weights(i) add`.

    All heads erase before any adds, so their order does not matter.

    Args:
        memory: `(..., width, slots)`, with a slot in each column.
        weights: `(..., heads, slots)`.
        erase: From 0 to 1, `(..., heads, width)`.
        add: `(..., heads, width)`.

    Returns:
        The new memory, `(..., width, slots)`.
    """
    weights, erase, add = jnp.expand_dims(weights, -2), jnp.expand_dims(erase, -1), jnp.expand_dims(add, -1)
    # Loops, since the derivative of `prod` is slow and there are few heads.
    for head in range(weights.shape[-3]):
        memory = memory * (1 - weights[..., head, :, :] * erase[..., head, :, :])
    for head in range(weights.shape[-3]):
        memory = memory + weights[..., head, :, :] * add[..., head, :, :]
    return jnp.asarray(memory)


def _inverse_norm(vectors: ArrayLike, axis: int) -> Array:
    return jax.lax.rsqrt(jnp.square(vectors).sum(axis) + _SMALLEST_SQUARE)
