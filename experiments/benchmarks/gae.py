"""The factored gated autoencoder: a step on its symmetric loss, and the inference of a relation."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import torch
from torch.nn.functional import linear, mse_loss

from experiments.benchmarks.timing import ON_GPU, Case
from experiments.benchmarks.torch_peer import function_case, normal, training_case
from gated_jax import gating
from gated_jax.gating import H, X, Y
from gated_jax.relational import gae


def torch_pre_activation(gate: Any, layer: int, factors: torch.Tensor) -> torch.Tensor:
    return linear(factors, gate.core.filters(layer, outward=True), gate.biases[layer])


def torch_o(gate: Any, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return torch_pre_activation(gate, H, (x @ gate.core.filters(X)) * (y @ gate.core.filters(Y))).sigmoid()


def torch_errors(
    gate: Any, x: torch.Tensor, y: torch.Tensor, fx: torch.Tensor, fy: torch.Tensor, fh: torch.Tensor
) -> torch.Tensor:
    """The summed squared errors of both reconstructions, from each layer's factors."""
    error = functools.partial(mse_loss, reduction="sum")
    return error(torch_pre_activation(gate, X, fy * fh), x) + error(torch_pre_activation(gate, Y, fx * fh), y)


def torch_rebuilding(gate: Any, x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The symmetric loss, and h."""
    fx, fy = x @ gate.core.filters(X), y @ gate.core.filters(Y)
    fh = (h := torch_pre_activation(gate, H, fx * fy).sigmoid()) @ gate.core.filters(H)
    return torch_errors(gate, x, y, fx, fy, fh) / (2 * len(x)), h


def step_case(
    sizes: tuple[int, int, int], factors: int, batch_size: int, steps: int, *, tied: bool = True, **options: Any
) -> Case:
    pairs = [normal(10_000, size) for size in sizes[:2]]
    init = functools.partial(gating.factored, sizes=sizes, factors=factors, tied=(tied, tied, False))
    name = f"layers {sizes}, {factors} factors"
    return training_case(
        name, init, gae.loss, lambda *each: torch_rebuilding(*each)[0], pairs, batch_size, steps, **options
    )


def relation_case(sizes: tuple[int, int, int], factors: int, rows: int, count: int) -> Case:
    gate, name = gating.factored(jax.random.key(0), sizes, factors=factors), f"layers {sizes}, {factors} factors"
    pairs = (normal(rows, size) for size in sizes[:2])
    return function_case(f"`gating.o`: {name}, {rows} pairs", gating.o, torch_o, gate, *pairs, count=count)


def cases() -> Iterator[Case]:
    yield step_case((169, 169, 100), 200, 100, 300, compiled=True)
    yield step_case((23, 17, 11), 37, 31, 500, compiled=True)
    yield step_case((784, 784, 200), 1000, 256, 10)
    yield step_case((169, 169, 100), 200, 100, 200 if ON_GPU else 30, members=32 if ON_GPU else 8)
    yield relation_case((169, 169, 100), 200, 10_000, 10)
    yield relation_case((23, 17, 11), 37, 31, 2000)
