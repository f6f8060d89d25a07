"""A step of the factored gated autoencoder through `fit`: draw a batch, the symmetric loss, its gradient, Adam."""

import functools
from collections.abc import Callable, Iterator

import jax
import numpy as np
import optax
import torch

from experiments.benchmarks.timing import Case, Work
from experiments.benchmarks.torch_peer import DEVICE, ON_GPU, repeated, tensor
from gated_jax import gating, training
from gated_jax.gating import Gate
from gated_jax.relational import gae

RATE = 1e-3


def torch_step(gate: Gate, x: np.ndarray, y: np.ndarray, batch_size: int) -> Callable[[], torch.Tensor]:
    params = [tensor(leaf).requires_grad_() for leaf in jax.tree.leaves(gate)]
    wx, wy, wh_in, wh_out, bx, by, bh = params
    optimizer = torch.optim.Adam(params, RATE, fused=True, capturable=ON_GPU)
    xs, ys = tensor(x), tensor(y)
    linear, squared_error = torch.nn.functional.linear, functools.partial(torch.nn.functional.mse_loss, reduction="sum")

    def step() -> torch.Tensor:
        rows = torch.randint(len(xs), (batch_size,), device=DEVICE) if batch_size < len(xs) else slice(None)
        x, y = xs[rows], ys[rows]
        fx, fy = x @ wx, y @ wy
        fh = torch.sigmoid(linear(fx * fy, wh_out, bh)) @ wh_in
        loss = (squared_error(linear(fy * fh, wx, bx), x) + squared_error(linear(fx * fh, wy, by), y)) / (2 * len(x))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def case(sizes: tuple[int, int, int], factors: int, batch_size: int, steps: int, members: int = 1) -> Case:
    rng, key = np.random.default_rng(0), jax.random.key(0)
    x, y = (rng.standard_normal((10_000, size), np.float32) for size in sizes[:2])
    init = functools.partial(gating.factored, sizes=sizes, factors=factors, tied=(True, True, False))
    learner = training.gradient(gae.loss, optax.adam(RATE))
    fit = functools.partial(training.fit, learner=learner, batch_size=batch_size, progress=False)

    few = x[:batch_size], y[:batch_size]
    theirs = torch_step(init(key), *few, batch_size)
    ours = fit(key, params=init(key), data=few, steps=10, log_every=1).history
    np.testing.assert_allclose([record["loss"] for record in ours], [theirs().item() for _ in ours], rtol=2e-4)

    keys = key if members == 1 else jax.random.split(key, members)
    params = init(key) if members == 1 else jax.vmap(init)(keys)
    work = functools.partial(fit, keys, params=params, data=jax.device_put((x, y)), steps=steps)
    name = f"Gated autoencoder step: layers {sizes}, {factors} factors, batch {batch_size}"
    name += f"; a model, {members} at once" if members > 1 else ""
    return Case(name, Work(work, steps * members), repeated(torch_step(init(key), x, y, batch_size), steps))


def cases() -> Iterator[Case]:
    more = 5 if ON_GPU else 1
    yield case((169, 169, 100), 200, 100, 1000 * more)
    yield case((23, 17, 11), 37, 31, 3000)
    yield case((784, 784, 200), 1000, 256, 100 * more)
    if ON_GPU:
        yield case((169, 169, 100), 200, 100, 2000, members=32)
