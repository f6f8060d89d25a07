import jax
import numpy as np
import pytest

from gated_jax import gating, units
from tests.helpers import KEY, SIZES, assert_close, random_gate


@pytest.mark.parametrize(
    ("core", "options", "count"),
    [
        ("dense", {}, 30),
        ("dense", {"tied": (False, True, True)}, 2 * 30),
        ("dense", {"tied": False}, 3 * 30),
        ("tucker", {"factors": (2, 3, 4)}, 10 + 9 + 8 + 24),
        ("factored", {}, 4 * 10),
        ("factored", {"tied": False}, 2 * 4 * 10),
        ("rotational", {"shared": True, "tied": (True, True, False)}, 4 * (5 + 2 + 2)),
    ],
)
def test_a_tied_matrix_is_stored_once(core, options, count):
    assert sum(leaf.size for leaf in jax.tree.leaves(random_gate(core, **options).core)) == count


def test_fresh_weights_are_independent_and_of_the_given_scale():
    gate = jax.jit(lambda key: gating.factored(key, (40, 40, 40), factors=50, tied=False, scale=0.02))(KEY)
    banks = np.reshape(jax.device_get(jax.tree.leaves(gate.core)), (6, -1))
    np.testing.assert_allclose(np.cov(banks / 0.02), np.eye(6), atol=0.12)
    assert not np.any(jax.device_get(gate.biases))
    assert gate.units == (units.Gaussian(), units.Gaussian(), units.Bernoulli())


@pytest.mark.parametrize(
    ("build", "sizes", "options", "message"),
    [
        (gating.dense, (5, 3), {}, "sizes"),
        (gating.factored, (5, 0, 2), {"factors": 4}, "sizes"),
        (gating.factored, SIZES, {"factors": 0}, "factors"),
        (gating.tucker, SIZES, {"factors": (4, 4)}, "factors"),
        (gating.factored, SIZES, {"factors": 4, "tied": (True, False)}, "tied"),
        (gating.factored, SIZES, {"factors": 4, "units": [units.Spin()]}, "units"),
        (gating.rotational, SIZES, {"factors": 3}, "even"),
        (gating.rotational, SIZES, {"factors": 4}, "shared=False"),
    ],
)
def test_bad_arguments_are_named(build, sizes, options, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(lambda: build(KEY, sizes, **options))


def test_a_label_layer_gains_one_and_must_be_among_the_gates():
    gate = random_gate()
    wx, wy, wh = gate.core.inward
    assert_close(gating.with_label_layer(gate, gating.Y).core.inward, (wx, wy + 1, wh))
    for layer in (-1, 3):
        with pytest.raises(ValueError, match="`layer`"):
            gating.with_label_layer(gate, layer)
