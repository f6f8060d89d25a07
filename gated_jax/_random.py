"""Uniform numbers that fuse with the arithmetic around them."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gated_jax._types import Key

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)


@jax.jit(static_argnums=1)
def uniform(key: Key, shape: tuple[int, ...]) -> Array:
    """What `jax.random.uniform` gives for JAX's default keys, in float32.

    On a CPU, JAX runs Threefry (Salmon et al. 2011) as a loop of passes over memory, which takes a third of a Gibbs
    sweep. Written out, it becomes part of the kernel that uses it.
    """
    words = jax.random.key_data(key)
    if words.ndim != 1:
        raise ValueError(f"one key is needed, not an array of {words.shape[:-1]}: use `jax.vmap` for several")
    counters = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    left, right = threefry((words[0], words[-1]), jnp.uint32(0), counters)
    return as_uniform(left ^ right)


def threefry(key: tuple[Array, Array], left: Array, right: Array) -> tuple[Array, Array]:
    """Two random words for each counter of two words."""
    subkeys = *key, key[0] ^ key[1] ^ _PARITY
    left, right = left + subkeys[0], right + subkeys[1]
    for done in range(20):
        left += right
        right = left ^ (right << _ROTATIONS[done % 8] | right >> 32 - _ROTATIONS[done % 8])
        if done % 4 == 3:
            injection = done // 4 + 1
            left, right = left + subkeys[injection % 3], right + subkeys[(injection + 1) % 3] + injection
    return left, right


def as_uniform(words: Array) -> Array:
    """Random words as numbers from 0 to below 1."""
    return (words >> 9).astype(jnp.int32).astype(jnp.float32) * 2.0**-23
