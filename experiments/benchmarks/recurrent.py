"""The multiplicative RNN: a Gauss-Newton product as conjugate gradient takes them, and a step of Adam."""

import functools
from collections.abc import Iterator

import jax
import numpy as np
import optax
import torch
from curvlinops import GGNLinearOperator

from experiments.benchmarks.timing import Case, Work
from experiments.benchmarks.torch_peer import tensor, training_case
from gated_jax import optim, recurrent

KEY = jax.random.key(0)


def torch_logits(params: list[torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    """`(batch, symbols, time)`."""
    hx, h_bias, oh, o_bias, fx, f_bias, fh, hf = params
    h, states = torch.zeros(len(x), len(fh), device=x.device), []
    for gate, drive in zip((fx + f_bias)[x.T], (hx + h_bias)[x.T], strict=True):
        states.append(h := torch.addmm(drive, gate * (h @ fh), hf).tanh())
    return (torch.stack(states, 1) @ oh + o_bias).mT


class TorchNetwork(torch.nn.Module):
    def __init__(self, model: recurrent.MRNN) -> None:
        super().__init__()
        self.params = torch.nn.ParameterList(map(tensor, jax.tree.leaves(model)))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch_logits(list(self.params), x)


@functools.partial(jax.jit, static_argnums=3)
def products(model: recurrent.MRNN, text: jax.Array, v: recurrent.MRNN, count: int) -> recurrent.MRNN:
    """Each product acts on the last one's result, and the one linearisation is included."""
    product = optim.gauss_newton(lambda m: recurrent.forward(KEY, m, text)[0], lambda o: recurrent.cost(o, text), model)
    return jax.lax.fori_loop(0, count, lambda _, v: product(optax.tree.scale(1 / optax.tree.norm(v), v)), v)


def product_case(symbols: int, hidden: int, length: int, rows: int, count: int) -> Case:
    text = np.random.default_rng(0).integers(symbols, size=(rows, length + 1))
    model, v = (recurrent.mrnn(key, (symbols, hidden, symbols)) for key in jax.random.split(KEY))
    network, unit = TorchNetwork(model), [*map(tensor, jax.tree.leaves(optax.tree.scale(1 / optax.tree.norm(v), v)))]
    batches = [(tensor(text[:, :-1]), tensor(text[:, 1:]))]
    theirs = GGNLinearOperator(
        network, torch.nn.CrossEntropyLoss(), list(network.parameters()), batches, check_deterministic=False
    )
    for a, b in zip(jax.tree.leaves(products(model, text, v, 1)), theirs @ unit, strict=True):
        np.testing.assert_allclose(a, b.cpu(), atol=1e-2 * np.abs(a).max())
    name = f"Gauss-Newton product: mRNN {hidden}, length {length}, batch {rows}"
    peer = Work(lambda: [(theirs @ unit)[0].cpu() for _ in range(2)], 2)
    return Case(name, Work(functools.partial(products, model, text, v, count), count), {"curvlinops": peer})


def step_case(symbols: int, hidden: int, length: int, rows: int, steps: int) -> Case:
    def torch_loss(params: list[torch.Tensor], batch: list[torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(torch_logits(params, batch[0]), batch[1])

    text, init = (
        np.random.default_rng(0).integers(symbols, size=(1000, length + 1)),
        functools.partial(recurrent.mrnn, sizes=(symbols, hidden, symbols)),
    )
    return training_case(
        f"mRNN step: {hidden} units, length {length}",
        init,
        recurrent.loss,
        torch_loss,
        (text[:, :-1], text[:, 1:]),
        rows,
        steps,
    )


def cases() -> Iterator[Case]:
    yield product_case(50, 256, 100, 64, 15)
    yield product_case(37, 61, 43, 13, 50)
    yield step_case(50, 256, 100, 64, 5)
    yield step_case(37, 61, 43, 13, 50)
