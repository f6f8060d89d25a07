"""Gibbs sampling of a binary RBM with one Mosaic GPU kernel a layer, for thousands of chains on a Hopper GPU.

The kernel multiplies, adds the bias, draws its own random numbers and compares, so no pre-activation is written to
memory. Weights are float16, which has the ten mantissa bits of that GPU's default products; states of 0 and 1 are exact
in it.

This module has not been run on a GPU, so nothing calls it by default. It needs JAX 0.11 or later.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float, Shaped

from gated_jax._checks import as_floats, check_counts
from gated_jax._kernels import as_uniform, threefry
from gated_jax._types import Key
from gated_jax.energy.rbm import RBM
from gated_jax.units import Bernoulli

__all__ = ["gibbs", "runs_here"]

_CHAINS, _OUTPUTS, _INPUTS = 64, 128, 64  # in a tile
_TILES_IN_FLIGHT = 3


def runs_here() -> bool:
    """Whether the default device and this release of JAX are those that the kernel is written for."""
    return jax.__version_info__ >= (0, 11) and getattr(jax.local_devices()[0], "compute_capability", None) == "9.0"


@functools.partial(jax.jit, static_argnames="sweeps")
def gibbs(
    key: Key, model: RBM, v: Shaped[ArrayLike, "chains visible"], *, sweeps: int
) -> Float[Array, "chains visible"]:
    """What `rbm.gibbs` does, with other random numbers. It has no gradient."""
    check_counts(sweeps=sweeps)
    if type(model) is not RBM or {type(model.visible), type(model.hidden)} != {Bernoulli}:
        raise ValueError("the fused kernel is for an `RBM` with Bernoulli units in both layers")
    v = as_floats("v", v, model.sizes[0])
    # Added units have no weights, so whatever they draw reaches no other.
    weights = _padded(model.weights, _OUTPUTS, _OUTPUTS).astype(jnp.float16)
    up, down = (weights, _padded(model.hidden_bias, _OUTPUTS)), (weights.T, _padded(model.visible_bias, _OUTPUTS))

    def sweep(states: Array, seeds: Array) -> tuple[Array, None]:
        return _sample_layer(seeds[1], _sample_layer(seeds[0], states, *up), *down), None

    start, seeds = _padded(v, _CHAINS, _OUTPUTS).astype(jnp.float16), jax.random.bits(key, (sweeps, 2, 2), jnp.uint32)
    return jax.lax.scan(sweep, start, seeds, unroll=min(sweeps, 10))[0][: len(v), : model.sizes[0]].astype(v.dtype)


def _padded(array: Array, *multiples: int) -> Array:
    return jnp.pad(array, [(0, -size % multiple) for size, multiple in zip(array.shape, multiples, strict=True)])


def _draw_halves(seed: Any, chain: Array, unit: Array, logits: tuple[Array, Array]) -> list[Array]:
    """One counter gives two random words, so it serves a unit in each half of a tile."""
    words = threefry((seed[0], seed[1]), chain, unit)
    return [jnp.where(as_uniform(w) * (1 + jnp.exp(-a)) < 1, 1.0, 0.0) for w, a in zip(words, logits, strict=True)]


def _sample_layer(seed: Array, states: Array, weights: Array, bias: Array, interpret: Any = None) -> Array:
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import mosaic_gpu

    gpu: Any = mosaic_gpu  # whose signatures differ in the oldest JAX that we check types with
    tiled, half = (gpu.TilingTransform((8, 64)), gpu.SwizzleTransform(128)), _OUTPUTS // 2

    def kernel(*references: Any) -> None:
        # JAX's interpreter takes an accumulator only in a scope of its own.
        pl.run_scoped(functools.partial(with_total, *references), gpu.ACC((_CHAINS, _OUTPUTS), jnp.float32))

    def with_total(seed: Any, states: Any, weights: Any, bias: Any, out: Any, staged: Any, total: Any) -> None:
        def accumulate(_: Any, left: Any, right: Any) -> None:
            gpu.wgmma(total, left, right)
            gpu.wgmma_wait(1)  # the product before this one must end before the pipeline overwrites its tiles

        down, across = jax.lax.axis_index("chains"), jax.lax.axis_index("units")
        block = functools.partial(gpu.BlockSpec, transforms=tiled, delay_release=1)
        gpu.emit_pipeline(
            accumulate,
            grid=(states.shape[1] // _INPUTS,),
            in_specs=[
                block((_CHAINS, _INPUTS), lambda k: (down, k)),
                block((_INPUTS, _OUTPUTS), lambda k: (k, across)),
            ],
            max_concurrent_steps=_TILES_IN_FLIGHT,
        )(states, weights)
        chains, units = pl.ds(down * _CHAINS, _CHAINS), pl.ds(across * _OUTPUTS, _OUTPUTS)
        biases = gpu.load(bias.at[units], layout=gpu.Layout.WGMMA.reduce(0), optimized=False)
        logits = total[...] + jax.lax.broadcast_in_dim(biases, (_CHAINS, _OUTPUTS), (1,))
        chain, unit = (
            gpu.broadcasted_iota(jnp.uint32, (_CHAINS, half), axis, layout=gpu.Layout.WGMMA) + first.astype(jnp.uint32)
            for axis, first in enumerate((down * _CHAINS, across * half))
        )
        for side, drawn in enumerate(_draw_halves(seed, chain, unit, (logits[:, :half], logits[:, half:]))):
            staged[:, side * half : (side + 1) * half] = drawn.astype(staged.dtype)
        gpu.commit_smem()
        gpu.copy_smem_to_gmem(staged, out.at[chains, units])
        gpu.wait_smem_to_gmem(0)

    return gpu.kernel(
        kernel,
        out_type=jax.ShapeDtypeStruct((len(states), len(bias)), states.dtype),
        grid=(len(states) // _CHAINS, len(bias) // _OUTPUTS),
        grid_names=("chains", "units"),
        scratch_types=[gpu.SMEM((_CHAINS, _OUTPUTS), states.dtype, transforms=tiled)],
        interpret=interpret,
        compiler_params=gpu.CompilerParams(approx_math=True, lowering_semantics=gpu.LoweringSemantics.Lane),
    )(seed, states, weights, bias)
