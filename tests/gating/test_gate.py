import jax
import numpy as np
import pytest

from gated_jax import gating, units
from tests.helpers import (
    CORES,
    assert_close,
    dense_pre_activation,
    dense_tensor,
    finite_gradient,
    normal,
    random_gate,
    states,
)


@pytest.mark.parametrize("core", CORES)
def test_each_pre_activation_is_minus_the_gradient_of_the_energy(core):
    gate = random_gate(core, units=(units.Gaussian(variance=0.5), units.Spin(), units.Bernoulli()))
    x, y, h = layers = states(gate)
    slope = jax.value_and_grad(lambda gate, *layers: gating.energy(gate, *layers), (1, 2, 3))
    energy, slopes = jax.jit(jax.vmap(slope, (None, 0, 0, 0)))(gate, *layers)
    linear = sum(state @ np.asarray(bias) for state, bias in zip(layers, gate.biases, strict=True))
    assert_close(energy, (x**2).sum(-1) - np.einsum("ijk,ni,nj,nk->n", dense_tensor(gate.core, 0), x, y, h) - linear)
    on_x, on_y, on_h = (dense_pre_activation(gate, layers, layer) for layer in range(3))
    assert_close(slopes, (x / 0.5 - on_x, -on_y, -on_h))


@pytest.mark.parametrize("core", CORES)
def test_leading_axes_broadcast(core):
    gate, x, h = random_gate(core), normal(0, 6, 1, 5), normal(1, 7, 2)
    assert_close(jax.jit(gating.q)(gate, x, h), dense_pre_activation(gate, [x, None, h], 1))


def test_a_shared_bank_gets_the_gradient_of_all_its_uses():
    gate = random_gate(shared=True)
    x, _, h = layers = states(gate)

    def with_bank(bank):
        return gate.replace(core=gate.core.replace(inward=(bank, *gate.core.inward[1:])))

    def total(bank):
        projected = x @ bank * (h @ np.asarray(gate.core.inward[2]))
        return ((projected @ bank.T + np.asarray(gate.biases[1])) * layers[1]).sum()

    found = jax.jit(jax.grad(lambda bank: (gating.q(with_bank(bank), x, h) * layers[1]).sum()))(gate.core.inward[0])
    assert_close(found, finite_gradient(total, gate.core.inward[0]))


@pytest.mark.parametrize("dtype", [bool, np.uint8])
@pytest.mark.parametrize("core", ["dense", "factored"])
def test_binary_and_integer_states_count_as_real_numbers(core, dtype):
    gate = random_gate(core)
    layers = [(200 * (state > -0.5)).astype(dtype) for state in states(gate)]
    energy = jax.jit(gating.energy)
    assert_close(energy(gate, *layers), energy(gate, *(state.astype(np.float32) for state in layers)))


@pytest.mark.parametrize(
    ("function", "widths", "name"),
    [
        (gating.o, (3, 3), "x"),
        (gating.o, (5, 1), "y"),
        (gating.p, (3, 5), "h"),
        (gating.q, (1, 2), "x"),
        (gating.energy, (5, 3, 1), "h"),
    ],
)
def test_shape_errors_name_the_argument(function, widths, name):
    with pytest.raises(AssertionError, match=f"`{name}` must have"):
        jax.eval_shape(function, random_gate(), *(normal(0, 7, width) for width in widths))


def test_exactly_one_layer_must_be_missing():
    gate = random_gate()
    x, y, h = states(gate)
    for layers in [(x, y, h), (x, None, None), (x, None)]:
        with pytest.raises(ValueError, match="all 3 layers"):
            gating.infer(gate, *layers)


def test_only_a_tied_gate_with_every_layer_given_has_an_energy():
    layers = states(random_gate())
    with pytest.raises(ValueError, match="untied"):
        gating.energy(random_gate(tied=(True, True, False)), *layers)
    with pytest.raises(ValueError, match="3 layers"):
        gating.energy(random_gate(), *layers[:2])


@pytest.mark.parametrize("core", CORES)
def test_indices_are_one_hot_states(core):
    gate, numbers = random_gate(core), [np.array([[0, 1], [1, 1]]) * (size - 1) for size in (5, 3, 2)]
    given, codes = (
        [*map(gating.Indices, numbers)],
        [np.eye(size, dtype=np.float32)[each] for size, each in zip(gate.sizes, numbers, strict=True)],
    )
    for infer, first, second in (gating.o, 0, 1), (gating.p, 1, 2), (gating.q, 0, 2):
        assert_close(infer(gate, given[first], given[second]), infer(gate, codes[first], codes[second]))
    assert_close(gating.energy(gate, given[0], codes[1], given[2]), gating.energy(gate, *codes))
    assert np.isnan(gating.o(gate, gating.Indices(np.array([-1, 5])), gating.Indices(np.array([0, 0])))).all()


@pytest.mark.parametrize("core", CORES)
def test_eigenvectors_explain_an_output_exactly(core):
    gate, direction, x = random_gate(core, (5, 5, 2)), normal(0, 2), normal(1, 7, 5)
    values, vectors = gating.eigenvectors(gate, direction)
    expected = np.einsum("ijk,ni,nj,k->n", dense_tensor(gate.core, 2), x, x, direction)
    assert_close(((x @ vectors) ** 2 @ values, vectors.T @ vectors), (expected, np.eye(5)))
    assert (np.diff(np.abs(values)) <= 0).all()
