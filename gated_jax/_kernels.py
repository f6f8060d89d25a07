"""What is done for the sake of XLA and of processors, and not of any equation.

Each trick stays only while it gains a tenth under both the oldest and the newest JAX. The gains here are on two x86-64
cores, under 0.10.2 and 0.12.1. Measure them again when the bound on JAX is raised.
"""

import functools
import math
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from gated_jax._types import Key, Tree

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)
_SMALL, _LARGE, _FEW_FRAMES = 2**12, 2**17, 8


def step_options(params: Tree, batch: Tree) -> dict[str, str]:
    """The compiler's options for a training step, which depend on the shapes alone.

    On a CPU they say what is left to YNNPACK, if not both products and sums. XLA's own products make a step of a
    mid-sized model on flat rows 1.3 to 1.7 times as fast, and its own sums one on stories up to 1.2 times.
    """
    leaves, largest = jax.tree.leaves(batch), max((leaf.size for leaf in jax.tree.leaves(params)), default=0)
    real = [leaf.shape for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.floating) and leaf.ndim > 1]
    if real and all(math.prod(shape[1:-1]) <= _FEW_FRAMES for shape in real):
        work = "REDUCE" * (_SMALL <= largest <= _LARGE)
    else:
        has_symbols = any(jnp.issubdtype(leaf.dtype, jnp.integer) for leaf in leaves)
        work = "DOT" * (has_symbols and sum(leaf.size for leaf in leaves) >= _SMALL)
    on_cpu = jax.default_backend() == "cpu"
    return {"xla_cpu_experimental_ynn_fusion_type": f"LIBRARY_FUSION_TYPE_{work}"} if work and on_cpu else {}


def windows_are_copied() -> bool:
    """Whether a convolution is a product with copied windows, which on a CPU trains seven times as fast as `lax.conv`.

    An accelerator has kernels for convolutions, and the copies would take a window's area times the memory.
    """
    return jax.default_backend() == "cpu"


def lacks_bfloat16(device: Tree) -> bool:
    """Whether a device is a GPU from before Ampere."""
    return str(getattr(device, "compute_capability", "")).startswith(("5.", "6.", "7."))


@functools.cache
def bfloat16_is_fast() -> bool:
    """Whether the default device has instructions for bfloat16 products. Without them they are slower than float32."""
    if jax.default_backend() != "cpu":
        return not lacks_bfloat16(jax.local_devices()[0])
    flags = Path("/proc/cpuinfo")
    return flags.exists() and "avx512_bf16" in flags.read_text()


@jax.jit(static_argnums=1)
def uniform(key: Key, shape: tuple[int, ...]) -> Array:
    """What `jax.random.uniform` gives for JAX's default keys, in float32.

    On a CPU, JAX runs Threefry (Salmon et al. 2011) as a loop of passes over memory. Written out, it becomes part of
    the kernel that uses it, and a Gibbs sweep is 1.5 to 2.1 times as fast.
    """
    words = jax.random.key_data(key)
    if words.ndim != 1:
        raise ValueError(f"one key is needed, not an array of {words.shape[:-1]}: use `jax.vmap` for several")
    counters = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    left, right = threefry((words[0], words[-1]), jnp.uint32(0), counters)
    return as_uniform(left ^ right)


@jax.jit(static_argnums=(1, 2))
def normal(key: Key, shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
    """What `jax.random.normal` gives. It compiles in a sixth of the time, which a first run feels."""
    if jax.dtypes.canonicalize_dtype(dtype) != jnp.float32:
        return jax.random.normal(key, shape, dtype)
    centred = 2 * uniform(key, (math.prod(shape),)) + np.float32(2**-24 - 1)
    return (np.float32(2**0.5) * jax.lax.erf_inv(centred)).reshape(shape)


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
