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
    """`softmax_i(strength cos(key, memory_i))`."""
    scaled = key * (strength * _inverse_norm(key, -1))[..., None]
    return jax.nn.softmax(jnp.matmul(scaled, memory) * _inverse_norm(memory, -2)[..., None, :])


def interpolate(new: Weights, previous: Weights, gate: Scalars) -> Array:
    """`gate new + (1 - gate) previous`."""
    share = jnp.asarray(gate)[..., None]
    return share * new + (1 - share) * previous


def shift(weights: Weights, shifts: Float[ArrayLike, "... heads offsets"]) -> Array:
    """`sum_j weights(j) shifts(i - j)`, around the ring of slots. `shifts` weighs the moves from `-k` to `k`."""
    reach, odd = divmod(jnp.shape(shifts)[-1], 2)
    if not odd:
        raise ValueError(f"`shifts` must weigh an odd number of moves, from -k to k, not {2 * reach}")
    moves = [
        jnp.roll(weights, index - reach, -1) * jnp.asarray(shifts)[..., index, None] for index in range(2 * reach + 1)
    ]
    return sum(moves[1:], moves[0])


def sharpen(weights: Weights, exponent: Scalars) -> Array:
    """`weights^exponent`, normalised. It is taken in logarithms, where the sum cannot vanish."""
    return jax.nn.softmax(jnp.asarray(exponent)[..., None] * jnp.log(weights + _SMALLEST_WEIGHT))


def read(memory: Memory, weights: Weights) -> Array:
    """`sum_i weights(i) memory_i`."""
    return jnp.einsum("...hs,...ws->...hw", weights, memory)


def write(memory: Memory, weights: Weights, erase: Vectors, add: Vectors) -> Array:
    """`memory_i (1 - weights(i) erase) + weights(i) add`. All heads erase before any adds, so their order is moot."""
    weights, erase, add = jnp.expand_dims(weights, -2), jnp.expand_dims(erase, -1), jnp.expand_dims(add, -1)
    # Loops, since the derivative of `prod` is slow and there are few heads.
    for head in range(weights.shape[-3]):
        memory = memory * (1 - weights[..., head, :, :] * erase[..., head, :, :])
    for head in range(weights.shape[-3]):
        memory = memory + weights[..., head, :, :] * add[..., head, :, :]
    return jnp.asarray(memory)


def _inverse_norm(vectors: ArrayLike, axis: int) -> Array:
    return jax.lax.rsqrt(jnp.square(vectors).sum(axis) + _SMALLEST_SQUARE)
