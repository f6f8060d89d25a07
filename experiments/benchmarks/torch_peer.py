"""Running a PyTorch step as fast as PyTorch allows without a compiler."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch

from experiments.benchmarks.timing import Work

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
