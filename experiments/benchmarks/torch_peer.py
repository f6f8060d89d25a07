"""Running a PyTorch step as fast as PyTorch allows without a compiler."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import optax
import torch

from experiments.benchmarks.timing import Case, Work
from gated_jax import training

_RATE = 1e-3
ON_GPU = jax.default_backend() == "gpu"
DEVICE = "cuda" if ON_GPU else "cpu"


def tensor(array: Any) -> torch.Tensor:
    """A copy of an array on the device that JAX uses."""
    return torch.tensor(np.asarray(array), device=DEVICE)


def repeated(step: Callable[[], object], count: int) -> dict[str, Work]:
    """A step run eagerly or, on a GPU, replayed as a CUDA graph with TF32 products, as JAX has them there."""
    if not ON_GPU:
        return {"PyTorch": Work(lambda: [step() for _ in range(count)], count)}
    torch.set_float32_matmul_precision("high")
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()

    def replay(keep_alive: object = step) -> None:  # the graph points into tensors that only `step` holds
        for _ in range(count):
            graph.replay()
        torch.cuda.synchronize()

    return {"PyTorch, CUDA graph": Work(replay, count)}


def training_case(
    name: str,
    init: Callable[[jax.Array], Any],
    loss: Callable[..., Any],
    torch_loss: Callable[[list[torch.Tensor], list[torch.Tensor]], torch.Tensor],
    data: Sequence[Any],
    batch_size: int,
    steps: int,
    *,
    members: int = 1,
    prepared: Any = None,
) -> Case:
    """A step of Adam on a random batch, after a check that both sides' losses agree for five steps on a fixed one.

    `torch_loss` gets the model's leaves in order. We train on `prepared`, where that is given in place of `data`.
    """
    key, learner = jax.random.key(0), training.gradient(loss, optax.adam(_RATE))
    fit = functools.partial(training.fit, learner=learner, batch_size=batch_size, progress=False)

    def torch_step(data: Sequence[Any]) -> Callable[[], torch.Tensor]:
        params, arrays = [tensor(leaf).requires_grad_() for leaf in jax.tree.leaves(init(key))], [*map(tensor, data)]
        optimizer, count = torch.optim.Adam(params, _RATE, fused=True, capturable=ON_GPU), len(arrays[0])

        def step() -> torch.Tensor:
            rows = torch.randint(count, (batch_size,), device=DEVICE) if batch_size < count else slice(None)
            value = torch_loss(params, [array[rows] for array in arrays])
            optimizer.zero_grad()
            value.backward()
            optimizer.step()
            return value.detach()

        return step

    few = tuple(array[:batch_size] for array in data)
    theirs, ours = torch_step(few), fit(key, params=init(key), data=few, steps=5, log_every=1).history
    np.testing.assert_allclose([record["loss"] for record in ours], [theirs().item() for _ in ours], rtol=1e-3)

    keys = key if members == 1 else jax.random.split(key, members)
    params, rows = init(key) if members == 1 else jax.vmap(init)(keys), jax.device_put(prepared or tuple(data))
    work = functools.partial(fit, keys, params=params, data=rows, steps=steps, same_batches=True)
    name += f", batch {batch_size}" + f"; a model, {members} at once" * (members > 1)
    return Case(name, Work(work, steps * members), repeated(torch_step(data), steps))
