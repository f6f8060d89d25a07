import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gated_jax import units
from gated_jax.energy import fused, rbm
from tests.helpers import KEY, binary_states, randomised

MODEL = randomised(lambda: rbm.init(KEY, (3, 2)))
MODEL = MODEL.replace(weights=4 * MODEL.weights)


def layer_without_a_gpu(seed, states, weights, bias):
    """The kernel's arithmetic and counters, with none of its movement of tiles."""
    assert states.shape[0] % 64 == states.shape[1] % 64 == len(bias) % 128 == 0
    logits = (states.astype(float) @ weights.astype(float) + bias).reshape(len(states), -1, 2, 64)
    chain, tile, place = jnp.indices(logits[:, :, 0].shape, jnp.uint32)
    halves = fused._draw_halves(seed, chain, 64 * tile + place, jnp.unstack(logits, axis=2))
    return jnp.stack(halves, 2).reshape(len(states), -1).astype(states.dtype)


@pytest.fixture(params=["kernel", "its arithmetic"])
def sampler(request, monkeypatch):
    if request.param != "kernel":
        monkeypatch.setattr(fused, "_sample_layer", layer_without_a_gpu)
    elif not fused.runs_here():
        pytest.skip("needs a Hopper GPU")
    yield fused.gibbs
    jax.clear_caches()


def test_chains_settle_on_the_models_distribution(sampler):
    v, h, count = binary_states(3), binary_states(2), 5001
    joint = np.exp(v @ MODEL.weights @ h.T + (v @ MODEL.visible_bias)[:, None] + h @ MODEL.hidden_bias)
    exact = joint.sum(1) / joint.sum()
    found = (
        np.bincount(np.array(sampler(KEY, MODEL, np.zeros((count, 3)), sweeps=20) @ np.array([1, 2, 4]), int)) / count
    )
    assert np.abs((found - exact) / np.sqrt(exact * (1 - exact) / count)).max() < 4


def test_units_in_different_tiles_draw_apart(sampler):
    free = rbm.init(KEY, (300, 2), scale=0.0)
    states = sampler(KEY, free, np.zeros((1000, 300)), sweeps=1)
    assert np.abs(np.corrcoef(states.T) - np.eye(300)).max() < 0.17


@pytest.mark.skipif(not fused.runs_here(), reason="needs a Hopper GPU")
def test_the_kernel_draws_what_its_arithmetic_does_on_a_full_gpu(rng):
    """Far more tiles than are in flight, so one that is overwritten too early shows."""
    states, weights = rng.integers(2, size=(16_384, 896)), rng.normal(size=(896, 512)) / 8
    seed, bias = jnp.array([1, 2], jnp.uint32), jnp.asarray(rng.normal(size=512))
    arguments = seed, jnp.asarray(states, jnp.float16), jnp.asarray(weights, jnp.float16), bias
    kernel, expected = jax.jit(fused._sample_layer), layer_without_a_gpu(*arguments)
    assert max(np.mean(kernel(*arguments) != expected) for _ in range(20)) < 1e-5  # sums round in another order


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="needs a newer interpreter")
def test_the_kernel_draws_what_its_arithmetic_does_in_the_interpreter(rng):
    """Five tiles of inputs pass through three slots, so two are reused."""
    from jax._src.pallas.mosaic_gpu.interpret.params import InterpretGPUParams

    states, weights = rng.integers(2, size=(128, 320)), rng.integers(-4, 5, size=(320, 128)) / 16
    seed, bias = jnp.array([1, 2], jnp.uint32), jnp.asarray(rng.normal(size=128))
    arguments = seed, jnp.asarray(states, jnp.float16), jnp.asarray(weights, jnp.float16), bias
    drawn = fused._sample_layer(*arguments, interpret=InterpretGPUParams())
    np.testing.assert_array_equal(drawn, layer_without_a_gpu(*arguments))


def test_other_units_are_refused():
    with pytest.raises(ValueError, match="Bernoulli"):
        fused.gibbs(KEY, MODEL.replace(visible=units.Spin()), np.ones((1, 3)), sweeps=1)


@pytest.mark.skipif(jax.__version_info__ < (0, 11), reason="needs a newer Mosaic GPU")
def test_the_kernel_lowers_for_cuda():
    unchecked = [jax.export.DisabledSafetyCheck.custom_call("mosaic_gpu_v2")]
    chain = jax.jit(lambda v: fused.gibbs(KEY, rbm.init(KEY, (784, 500)), v, sweeps=2))
    assert (
        "mosaic_gpu"
        in jax.export.export(chain, platforms=["cuda"], disabled_checks=unchecked)(np.zeros((99, 784))).mlir_module()
    )
