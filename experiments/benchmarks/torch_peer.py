"""Running a PyTorch step as fast as PyTorch allows without a compiler."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import jax
import numpy as np
import optax
import torch
from torch.utils.flop_counter import FlopCounterMode

from experiments.benchmarks.timing import ON_GPU, Case, Work, aiming, repeating
from gated_jax import training

_RATE = 1e-3
_RNG = np.random.default_rng(0)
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


def flops(step: Callable[[], object]) -> int:
    """Those of the matrix products in a PyTorch step."""
    with FlopCounterMode(display=False) as counter:
        step()
    return counter.get_total_flops()


def draw(drive: torch.Tensor) -> torch.Tensor:
    """Bernoulli states."""
    return (torch.rand_like(drive) < drive.detach().sigmoid()).float()


def lstm(drive: torch.Tensor, cell: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """As `layers.lstm`."""
    i, f, o, g = drive.chunk(4, 1)
    cell = torch.sigmoid(f + 1) * cell + i.sigmoid() * g.tanh()
    return o.sigmoid() * cell.tanh(), cell


def function_case(name: str, ours: Callable[..., Any], theirs: Callable[..., Any], *arguments: Any, count: int) -> Case:
    """A call of a function. `theirs` gets the same arguments, with tensors for arrays."""
    step = functools.partial(theirs, *jax.tree.map(tensor, arguments))
    with _in_float32():
        np.testing.assert_allclose(found := ours(*arguments), step().cpu(), atol=5e-3 * np.abs(found).max())
    return Case(name, repeating(ours, *arguments, count=count), repeated(step, count), flops(step))


def training_case(
    name: str,
    init: Callable[[jax.Array], Any],
    loss: Callable[..., Any],
    torch_loss: Callable[..., torch.Tensor],
    data: Sequence[Any],
    batch_size: int,
    steps: int,
    *,
    members: int = 1,
    prepared: Any = None,
    on_mesh: bool = False,
) -> Case:
    """A step of Adam on a random batch, after a check that both sides' losses agree for five steps on a fixed one.

    `torch_loss` gets the model with tensors for arrays, then the batch's arrays. We train on `prepared`, if given.
    """
    key, learner = jax.random.key(0), training.gradient(loss, optax.adam(_RATE))
    fit = functools.partial(training.fit, learner=learner, batch_size=batch_size, progress=False)

    def torch_step(data: Sequence[Any]) -> Callable[[], torch.Tensor]:
        model, arrays = jax.tree.map(lambda leaf: tensor(leaf).requires_grad_(), init(key)), [*map(tensor, data)]
        optimizer = torch.optim.Adam(jax.tree.leaves(model), _RATE, fused=True, capturable=ON_GPU)

        def step() -> torch.Tensor:
            count = len(arrays[0])
            rows = torch.randint(count, (batch_size,), device=DEVICE) if batch_size < count else slice(None)
            value = torch_loss(model, *(array[rows] for array in arrays))
            optimizer.zero_grad()
            value.backward()
            optimizer.step()
            return value.detach()

        return step

    few = tuple(array[:batch_size] for array in data)
    with _without_chance(), _in_float32():
        theirs, ours = torch_step(few), fit(key, params=init(key), data=few, steps=5, log_every=1).history
        np.testing.assert_allclose([record["loss"] for record in ours], [theirs().item() for _ in ours], 2e-3, 2e-3)
    jax.clear_caches()

    mesh = jax.make_mesh((jax.device_count(),), ("devices",)) if on_mesh else None
    keys = key if members == 1 else jax.random.split(key, members)
    params, rows = init(key) if members == 1 else jax.vmap(init)(keys), jax.device_put(prepared or tuple(data))
    run = steps * (10 if ON_GPU else 1)  # so that the start of a call weighs as little as on a CPU
    work = functools.partial(fit, keys, params=params, data=rows, steps=run, same_batches=True, mesh=mesh)
    name = f"`fit`: {name}, batch {batch_size}" + f"; a model, {members} at once" * (members > 1)
    name += f"; on a mesh of {jax.device_count()}" * on_mesh
    return aiming(Case(name, Work(work, run * members), repeated(torch_step(data), steps), flops(theirs)), gpu=3)


@contextlib.contextmanager
def _in_float32() -> Iterator[None]:
    """For a check: on a GPU the two sides round to TF32 in different places, which flips units near a threshold."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with jax.default_matmul_precision("highest"):
            yield
    finally:
        torch.set_float32_matmul_precision(before)


@contextlib.contextmanager
def _without_chance() -> Iterator[None]:
    """The two sides' generators differ, so for a check every unit takes its most probable state."""
    with (
        mock.patch("gated_jax.units.uniform", return_value=0.5),
        mock.patch("jax.random.categorical", lambda key, logits: logits.argmax(-1)),
        mock.patch("torch.rand_like", lambda drive: torch.full_like(drive, 0.5)),
    ):
        yield


def normal(*shape: int) -> np.ndarray:
    """Standard normal data, which differs from call to call and is the same in every run."""
    return _RNG.standard_normal(shape, np.float32)


def check_same_means(ours: Any, theirs: Any) -> None:
    """Each unit's mean over the chains, to within its sampling error. The weights spread those from 0 to 1."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    np.testing.assert_array_less(np.std(ours.mean(0) - theirs.mean(0)), 0.9 / np.sqrt(len(ours)))
