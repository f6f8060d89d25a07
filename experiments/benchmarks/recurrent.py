"""The multiplicative RNN: a Gauss-Newton product as conjugate gradient takes them, and a step of Adam."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import optax
import torch
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from experiments.benchmarks.timing import ON_GPU, Case, Work
from experiments.benchmarks.torch_peer import flops, function_case, lstm, tensor, training_case
from gated_jax import optim, recurrent

KEY = jax.random.key(0)


def torch_run(model: Any, x: torch.Tensor, h: Any = None) -> tuple[torch.Tensor, torch.Tensor]:
    """Logits, `(batch, symbols, time)`, and the last h."""
    cell = torch.zeros(len(x), model.sizes[1], device=x.device)
    h, states = cell if h is None else h, []
    for gate, a in zip(*((layer.weights + layer.bias)[x.T] for layer in (model.fx, model.hx)), strict=True):
        a = torch.addmm(a, gate * (h @ model.fh.weights), model.hf.weights)
        h, cell = lstm(a, cell) if isinstance(model, recurrent.MLSTM) else (a.tanh(), cell)
        states.append(h)
    return (torch.stack(states, 1) @ model.oh.weights + model.oh.bias).mT, h


def torch_logits(model: Any, x: torch.Tensor) -> torch.Tensor:
    return torch_run(model, x)[0]


class TorchNetwork(torch.nn.Module):
    def __init__(self, model: recurrent.MRNN) -> None:
        super().__init__()
        leaves, self.form = jax.tree.flatten(model)
        self.params = torch.nn.ParameterList(map(tensor, leaves))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch_logits(jax.tree.unflatten(self.form, self.params), x)


@functools.partial(jax.jit, static_argnums=3)
def products(model: recurrent.MRNN, text: jax.Array, v: recurrent.MRNN, count: int) -> recurrent.MRNN:
    """Each product acts on the last one's result, and the one linearisation is included."""
    product = optim.gauss_newton(lambda m: recurrent.forward(KEY, m, text)[0], lambda o: recurrent.cost(o, text), model)
    return jax.lax.fori_loop(0, count, lambda _, v: product(optax.tree.scale(1 / optax.tree.norm(v), v)), v)


def product_case(symbols: int, hidden: int, length: int, rows: int, count: int, *, on_mesh: bool = False) -> Case:
    from curvlinops import GGNLinearOperator

    text = np.random.default_rng(0).integers(symbols, size=(rows, length + 1))
    model, v = (recurrent.mrnn(key, (symbols, hidden, symbols)) for key in jax.random.split(KEY))
    network, unit = TorchNetwork(model), [*map(tensor, jax.tree.leaves(optax.tree.scale(1 / optax.tree.norm(v), v)))]
    batches = [(tensor(text[:, :-1]), tensor(text[:, 1:]))]
    theirs = GGNLinearOperator(
        network, torch.nn.CrossEntropyLoss(), list(network.parameters()), batches, check_deterministic=False
    )
    if on_mesh:
        text = jax.device_put(text, NamedSharding(Mesh(jax.devices(), "rows"), PartitionSpec("rows")))
    for a, b in zip(jax.tree.leaves(products(model, text, v, 1)), theirs @ unit, strict=True):
        np.testing.assert_allclose(a, b.cpu(), atol=1e-2 * np.abs(a).max())
    name = f"`optim.gauss_newton`: a product, mRNN {hidden}, length {length}, batch {rows}"
    name += f"; on a mesh of {jax.device_count()}" * on_mesh
    ours, peer = (
        functools.partial(products, model, text, v, count),
        lambda: [(theirs @ unit)[0].cpu() for _ in range(2)],
    )
    needed = 4 * flops(lambda: network(batches[0][0]))  # by the weights and by the states, forwards and backwards
    return Case(name, Work(ours, count), {"curvlinops": Work(peer, 2)}, needed)


def step_case(
    symbols: int, hidden: int, length: int, rows: int, steps: int, network: str = "mrnn", **options: Any
) -> Case:
    def torch_loss(model: Any, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(torch_logits(model, x), y)

    text = np.random.default_rng(0).integers(symbols, size=(1000, length + 1))
    init = functools.partial(getattr(recurrent, network), sizes=(symbols, hidden, symbols))
    name = f"m{network[1:].upper()} {hidden}, length {length}"
    return training_case(name, init, recurrent.loss, torch_loss, (text[:, :-1], text[:, 1:]), rows, steps, **options)


def run_case(symbols: int, hidden: int, length: int, rows: int, count: int) -> Case:
    return function_case(
        f"`recurrent.run`: mRNN {hidden}, length {length}, batch {rows}",
        lambda model, x: recurrent.run(model, x).drives,
        lambda model, x: torch_logits(model, x).mT,
        recurrent.mrnn(KEY, (symbols, hidden, symbols)),
        np.random.default_rng(0).integers(symbols, size=(rows, length)),
        count=count,
    )


def cases() -> Iterator[Case]:
    yield product_case(50, 256, 100, 64, 15)
    yield product_case(37, 61, 43, 13, 50)
    if ON_GPU:
        yield product_case(86, 1500, 250, 256, 15)
    else:
        yield product_case(50, 256, 100, 64, 15, on_mesh=True)
    for network in ("mrnn", "mlstm"):
        yield step_case(50, 256, 100, 64, 4, network)
        if not ON_GPU:
            yield step_case(50, 256, 100, 64, 4, network, on_mesh=True)
        yield step_case(37, 61, 23, 13, 30, network, compiled=True)
    yield run_case(50, 256, 100, 64, 5)
    yield run_case(37, 61, 43, 13, 100)
