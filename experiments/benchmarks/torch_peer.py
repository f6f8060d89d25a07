"""Running a PyTorch step as fast as PyTorch allows."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import jax
import numpy as np
import optax
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

from experiments.benchmarks.timing import ON_GPU, Case, Work, repeating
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


def draw(a: torch.Tensor) -> torch.Tensor:
    """Bernoulli states."""
    return (torch.rand_like(a) < a.detach().sigmoid()).float()


def lstm(a: torch.Tensor, cell: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """As `layers.lstm`."""
    i, f, o, g = a.chunk(4, 1)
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
    torch_data: Sequence[Any] | None = None,
    batched: bool = False,
    compiled: bool = False,
    on_mesh: bool = False,
) -> Case:
    """A step of Adam on a random batch, after a check that both sides' losses agree for five steps on a fixed one.

    `torch_loss` gets the model with tensors for arrays, then the batch's arrays. If `batched`, it takes a whole
    population and sums their losses. We train on `prepared` and PyTorch on `torch_data`, where those are given.
    """
    key, learner = jax.random.key(0), training.gradient(loss, optax.adam(_RATE))
    fit = functools.partial(training.fit, learner=learner, batch_size=batch_size, progress=False)
    keys = key if members == 1 else jax.random.split(key, members)
    params = init(key) if members == 1 else jax.vmap(init)(keys)
    form, arrays = jax.tree.structure(params), [*map(tensor, torch_data or data)]

    def of_one(leaves: Sequence[torch.Tensor], batch: Sequence[torch.Tensor]) -> torch.Tensor:
        return torch_loss(jax.tree.unflatten(form, leaves), *batch)

    def cost(leaves: Sequence[torch.Tensor], arrays: Sequence[torch.Tensor]) -> torch.Tensor:
        count = len(arrays[0])
        rows = torch.randint(count, (batch_size,), device=DEVICE) if batch_size < count else slice(None)
        batch = [array[rows] for array in arrays]
        return of_one(leaves, batch) if members == 1 or batched else torch.vmap(of_one, (0, None))(leaves, batch).sum()

    few, torch_few = tuple(array[:batch_size] for array in data), [array[:batch_size] for array in arrays]
    with _without_chance(), _in_float32():
        ours = fit(keys, params=params, data=few, steps=5, log_every=1, same_batches=True).history
        for step in (_eager_step(cost, params, torch_few), *[_traced_step(cost, params, torch_few)] * compiled):
            theirs = [step().item() for _ in ours]
            np.testing.assert_allclose([np.sum(record["loss"]) for record in ours], theirs, 2e-3, 2e-3)
    jax.clear_caches()

    peers = repeated(eager := _eager_step(cost, params, arrays), steps)
    if compiled:
        fused = _traced_step(cost, params, arrays, torch.compile)
        peers["`torch.compile`"] = next(iter(repeated(fused, steps).values()))
    mesh = jax.make_mesh((jax.device_count(),), ("devices",)) if on_mesh else None
    run = steps * (10 if ON_GPU else 1)  # so that the start of a call weighs as little as on a CPU
    rows = jax.device_put(prepared or tuple(data))
    work = functools.partial(fit, keys, params=params, data=rows, steps=run, same_batches=True, mesh=mesh)
    name = f"`fit`: {name}, batch {batch_size}" + f"; a model, {members} at once" * (members > 1)
    name += f"; on a mesh of {jax.device_count()}" * on_mesh
    peers = {peer: Work(each.call, each.count * members) for peer, each in peers.items()}
    return Case(name, Work(work, run * members), peers, flops(eager) / members)


def _eager_step(cost: Callable[..., torch.Tensor], params: Any, arrays: Sequence[torch.Tensor]) -> Callable[[], Any]:
    leaves = [tensor(leaf).requires_grad_() for leaf in jax.tree.leaves(params)]
    optimizer = torch.optim.Adam(leaves, _RATE, fused=True, capturable=ON_GPU)

    def step() -> torch.Tensor:
        value = cost(leaves, arrays)
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        return value.detach()

    return step


def _traced_step(
    cost: Callable[..., torch.Tensor],
    params: Any,
    arrays: Sequence[torch.Tensor],
    compile: Callable = lambda step: step,
) -> Callable[[], Any]:
    """The batch, the loss, its gradient and Adam as one graph, which leaves the compiler no Python to break on."""

    def step(leaves: list, means: list, squares: list, count: torch.Tensor, arrays: list) -> torch.Tensor:
        gradients, value = torch.func.grad_and_value(cost)(leaves, arrays)
        adam(leaves, means, squares, count, gradients, _RATE)
        return value

    def state() -> tuple:
        leaves = [*map(tensor, jax.tree.leaves(params))]
        return leaves, *([*map(torch.zeros_like, leaves)] for _ in range(2)), tensor(np.float32(0)), arrays

    torch.compiler.reset()
    return functools.partial(compile(make_fx(step)(*state())), *state())


def adam(
    leaves: list, means: list, squares: list, count: torch.Tensor, gradients: list, rate: Any, b2: float = 0.999
) -> None:
    """A step of Adam, in place."""
    count += 1
    rate, scale = rate / (1 - 0.9**count), 1 / (1 - b2**count)
    for leaf, mean, square, gradient in zip(leaves, means, squares, gradients, strict=True):
        leaf -= rate * mean.lerp_(gradient, 0.1) / ((scale * square.lerp_(gradient**2, 1 - b2)).sqrt() + 1e-8)


@contextlib.contextmanager
def torch_precision(precision: str) -> Iterator[None]:
    """Of PyTorch's float32 products. With `medium`, a CPU that can multiplies in bfloat16 and sums in float32."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(precision)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


@contextlib.contextmanager
def _in_float32() -> Iterator[None]:
    """For a check: the two sides round narrow products in different places, which flips units near a threshold."""
    with (
        torch_precision("highest"),
        jax.default_matmul_precision("highest"),
        mock.patch("gated_jax.energy.rbm.bfloat16_is_fast", lambda: False),
    ):
        yield


@contextlib.contextmanager
def _without_chance() -> Iterator[None]:
    """The two sides' generators differ, so for a check every unit takes its most probable state."""
    with (
        mock.patch("gated_jax.units._distributions.uniform", return_value=0.5),
        mock.patch("jax.random.categorical", lambda key, logits: logits.argmax(-1)),
        mock.patch("torch.rand_like", lambda like: torch.full_like(like, 0.5)),
    ):
        yield


def normal(*shape: int) -> np.ndarray:
    """Standard normal data, which differs from call to call and is the same in every run."""
    return _RNG.standard_normal(shape, np.float32)


def check_same_means(ours: Any, theirs: Any) -> None:
    """Each unit's mean over the chains, to within its sampling error. The weights spread those from 0 to 1."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    np.testing.assert_array_less(np.std(ours.mean(0) - theirs.mean(0)), 0.9 / np.sqrt(len(ours)))
