import jax
import numpy as np
import optax
import pytest
from flax import nnx

from gated_jax import gating, nn, recurrent
from gated_jax.memory import ntm
from tests.helpers import CORES, KEY, assert_close, normal, random_gate, randomised, states


@pytest.mark.parametrize("core", CORES)
def test_a_gate_layer_infers_as_the_functions_do(core):
    gate = random_gate(core)
    layer, (x, y, h) = nnx.merge(*nnx.split(nn.Gate(gate))), states(gate)
    found = layer(x, y, None), layer(None, y, h), layer(x, None, h)
    assert_close(found, (gating.o(gate, x, y), gating.p(gate, y, h), gating.q(gate, x, h)))


def test_a_gate_trains_inside_a_users_model():
    class Mine(nnx.Module):
        def __init__(self):
            self.gate, self.head = nn.Gate(gate), nnx.Linear(2, 1, rngs=nnx.Rngs(0))

    @nnx.jit
    def step(model, optimizer):
        optimizer.update(model, nnx.grad(lambda model: model.head(model.gate(x, y, None)).sum())(model))

    gate = random_gate(tied=(True, False, True))
    model, (x, y, _) = Mine(), states(gate)
    head = np.array(model.head.kernel[...])
    step(model, nnx.Optimizer(model, optax.sgd(1.0), wrt=nnx.Param))
    gradient = jax.grad(lambda gate: (gating.o(gate, x, y) @ head).sum())(gate)
    assert_close(model.gate.model, optax.tree.sub(gate, gradient))


@pytest.mark.parametrize(
    ("cell", "init", "run"),
    [
        (nn.RecurrentCell, lambda: recurrent.mrnn(KEY, (3, 5, 2), factors=4), lambda m, x: recurrent.run(m, x).drives),
        (nn.RecurrentCell, lambda: recurrent.mlstm(KEY, (3, 5, 2)), lambda m, x: recurrent.run(m, x).drives),
        (nn.NTMCell, lambda: ntm.init(KEY, 3, 2, hidden=(5,), slots=7, width=4), ntm.run),
    ],
    ids=["mrnn", "mlstm", "ntm"],
)
def test_a_cell_in_nnx_rnn_has_the_outputs_and_gradients_of_the_function(cell, init, run):
    model, x = randomised(init), normal(0, 4, 6, 3)
    network = nnx.RNN(cell(model))
    assert_close(network(x), run(model, x))
    gradients = nnx.jit(nnx.grad(lambda network: (network(x) ** 2).mean()))(network)
    nnx.update(network, gradients)
    assert_close(network.cell.model, jax.jit(jax.grad(lambda model: (run(model, x) ** 2).mean()))(model))
