import itertools

import jax
import numpy as np
import pytest

from gated_jax import gating
from tests.helpers import (
    CORES,
    as_complex,
    assert_close,
    dense_pre_activation,
    dense_tensor,
    random_gate,
    sigmoid,
    states,
)

TYINGS = {"tied": {}, "untied": {"tied": False}, "shared": {"shared": True, "tied": (False, True, False)}}


@jax.jit
def pre_activations(gate, layers):
    return [gating.drive(gate, *layers[:i], None, *layers[i + 1 :]) for i in range(len(layers))]


@pytest.mark.parametrize(("core", "tying"), [p for p in itertools.product(CORES, TYINGS) if p != ("dense", "shared")])
def test_o_p_and_q_equal_those_of_the_dense_tensor(core, tying):
    @jax.jit
    def outputs(gate, x, y, h):
        tensors = [gate.core.tensor(layer) for layer in range(3)]
        return gating.p(gate, y, h), gating.q(gate, x, h), gating.o(gate, x, y), tensors

    gate = random_gate(core, **TYINGS[tying])
    x, y, h = (dense_pre_activation(gate, states(gate), layer) for layer in range(3))
    tensors = [dense_tensor(gate.core, layer) for layer in range(3)]
    assert_close(outputs(gate, *states(gate)), (x, y, sigmoid(h), tensors))
    assert gate.core.tied == (tying == "tied") == np.allclose(tensors[0], tensors[2])


@pytest.mark.parametrize("sizes", [(5, 3), (5, 3, 2, 6)])
def test_a_factored_core_joins_any_number_of_layers(sizes):
    gate = random_gate(sizes=sizes, tied=False)
    layers = states(gate)
    assert_close(
        pre_activations(gate, layers), [dense_pre_activation(gate, layers, layer) for layer in range(len(sizes))]
    )
    assert_close(jax.jit(lambda core: core.tensor(1))(gate.core), dense_tensor(gate.core, 1))


@pytest.mark.parametrize(
    ("core", "order"),
    # The complex product conjugates y, so that only x and h have the same role in it.
    [("dense", (1, 2, 0)), ("tucker", (2, 0, 1)), ("factored", (1, 2, 0)), ("rotational", (2, 1, 0))],
)
def test_exchanging_the_roles_of_layers_changes_nothing(core, order):
    def reorder(values):
        return tuple(values[layer] for layer in order)

    gate = random_gate(core)
    public = {name: v for name, v in vars(gate.core).items() if not name.startswith("_")}
    fields = {name: v.transpose(order) if hasattr(v, "shape") else reorder(v) for name, v in public.items()}
    exchanged = gating.Gate(type(gate.core)(**fields), reorder(gate.biases), reorder(gate.units))
    assert_close(tuple(pre_activations(exchanged, reorder(states(gate)))), reorder(pre_activations(gate, states(gate))))


def test_the_rotational_core_is_droniou_and_sigauds_complex_model():
    gate = random_gate("rotational", shared=True, tied=(True, True, False))
    x, y, m = states(gate)
    u, w1, w2 = map(as_complex, (gate.core.inward[0], gate.core.outward[2], gate.core.inward[2]))
    f, turned = (y @ u) * np.conj(x @ u), (m @ w2) * (x @ u)
    _, on_y, on_m = pre_activations(gate, [x, y, m])
    assert_close(on_m, f.real @ w1.real.T + f.imag @ w1.imag.T + np.asarray(gate.biases[2]))
    assert_close(on_y, turned.real @ u.real.T + turned.imag @ u.imag.T + np.asarray(gate.biases[1]))
