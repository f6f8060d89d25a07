import jax
import numpy as np
import pytest

from gated_jax import _kernels, gating
from gated_jax._kernels import step_options, uniform
from gated_jax.relational import gae
from tests.helpers import KEY, assert_close, normal


@pytest.mark.parametrize(("key", "shape"), [(jax.random.fold_in(KEY, 1), (3, 5, 70)), (jax.random.PRNGKey(3), ())])
def test_uniform_is_that_of_jax(key, shape):
    np.testing.assert_array_equal(uniform(key, shape), jax.random.uniform(key, shape), strict=True)


@pytest.mark.parametrize("shape", [(3, 5, 700), ()])
def test_normal_is_that_of_jax(shape):
    assert_close(_kernels.normal(KEY, shape), jax.random.normal(KEY, shape), 1e-6)


def test_several_keys_are_refused():
    with pytest.raises(ValueError, match="one key"):
        uniform(jax.random.split(KEY), (2,))


@pytest.mark.parametrize("window", [(3, 5), (1, 3)])
def test_an_accelerators_convolution_is_the_product_with_windows(window, monkeypatch):
    gate = gating.convolutional(KEY, (2, 3, 4), factors=5, window=window)
    batch = normal(0, 2, 6, 7, 2), normal(1, 2, 6, 7, 3)
    found = []
    for copied in (True, False):
        monkeypatch.setattr("gated_jax.gating.cores.windows_are_copied", lambda copied=copied: copied)
        step = jax.jit(jax.value_and_grad(lambda gate: gae.loss(KEY, gate, batch)))
        assert ("convolution" in step.lower(gate).as_text()) != copied
        found.append(step(gate))
    assert_close(*found)


@pytest.mark.parametrize(
    ("weights", "rows", "work"),
    [
        ((169, 200), (100, 169), "REDUCE"),
        ((784, 500), (100, 784), ""),
        ((23, 37), (31, 23), ""),
        ((40, 50), (32, 50, 80), "DOT"),
    ],
)
def test_a_steps_options_follow_its_shapes(weights, rows, work, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    options = step_options(np.zeros(weights), (np.zeros(rows), np.zeros(rows[0], int)))
    assert "".join(options.values()).removeprefix("LIBRARY_FUSION_TYPE_") == work
