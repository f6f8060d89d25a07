"""A step of the factored gated autoencoder through `fit`: draw a batch, the symmetric loss, its gradient, Adam."""

import functools
from collections.abc import Iterator

import numpy as np
import torch
from torch.nn.functional import linear, mse_loss

from experiments.benchmarks.timing import Case
from experiments.benchmarks.torch_peer import ON_GPU, training_case
from gated_jax import gating
from gated_jax.relational import gae


def torch_loss(params: list[torch.Tensor], batch: list[torch.Tensor]) -> torch.Tensor:
    (wx, wy, wh_in, wh_out, bx, by, bh), (x, y) = params, batch
    fx, fy = x @ wx, y @ wy
    fh = torch.sigmoid(linear(fx * fy, wh_out, bh)) @ wh_in
    squared_error = functools.partial(mse_loss, reduction="sum")
    return (squared_error(linear(fy * fh, wx, bx), x) + squared_error(linear(fx * fh, wy, by), y)) / (2 * len(x))


def case(sizes: tuple[int, int, int], factors: int, batch_size: int, steps: int, members: int = 1) -> Case:
    rng = np.random.default_rng(0)
    pairs = [rng.standard_normal((10_000, size), np.float32) for size in sizes[:2]]
    init = functools.partial(gating.factored, sizes=sizes, factors=factors, tied=(True, True, False))
    name = f"Gated autoencoder step: layers {sizes}, {factors} factors"
    return training_case(name, init, gae.loss, torch_loss, pairs, batch_size, steps, members=members)


def cases() -> Iterator[Case]:
    more = 5 if ON_GPU else 1
    yield case((169, 169, 100), 200, 100, 500 * more)
    yield case((23, 17, 11), 37, 31, 1000 * more)
    yield case((784, 784, 200), 1000, 256, 20 * more)
    if ON_GPU:
        yield case((169, 169, 100), 200, 100, 2000, members=32)
