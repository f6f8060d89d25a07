"""PyTorch's side of `torch_race`. Each recipe yields its weights once it is ready, and again after every step."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

from experiments.benchmarks.gae import torch_rebuilding
from experiments.benchmarks.memory import Embedding, torch_memn2n
from experiments.benchmarks.recurrent import torch_run
from experiments.benchmarks.torch_peer import DEVICE, adam, tensor
from gated_jax.data import streams
from gated_jax.recipes.job import Job

Weights = Iterator[list[Tensor]]


def cosine(step: int, steps: int) -> float:
    return min((step + 1) / 50, 1) * (1 + math.cos(math.pi * step / steps)) / 2


def compiled(
    job: Job, model: Any, loss: Callable, rows: Sequence, steps: int, rate: float, decay: float, b2: float = 0.999
) -> Weights:
    """`loss(model, step, *batch)` descended by AdamW, with the whole step as one graph."""
    form, arrays = jax.tree.structure(model), [*map(tensor, rows)]

    def step(leaves: list, means: list, squares: list, count: Tensor, rate: Tensor, arrays: list) -> None:
        chosen = torch.randint(len(arrays[0]), (job.recipe.settings.batch_size,), device=DEVICE)
        batch = [array[chosen] for array in arrays]
        gradients = torch.func.grad(lambda leaves: loss(jax.tree.unflatten(form, leaves), count, *batch))(leaves)
        norm = torch.stack([each.square().sum() for each in gradients]).sum().sqrt().clamp(min=1)
        for leaf in leaves:
            leaf *= 1 - rate * decay
        adam(leaves, means, squares, count, [each / norm for each in gradients], rate, b2)

    def fresh() -> tuple:
        leaves = [*map(tensor, jax.tree.leaves(model))]
        moments = ([*map(torch.zeros_like, leaves)] for _ in range(2))
        return leaves, *moments, tensor(np.float32(0)), tensor(np.float32(0)), arrays

    torch.compiler.reset()
    (fast := torch.compile(make_fx(step)(*fresh())))(*fresh())
    yield (state := fresh())[0]
    for index in range(steps):
        state[4].fill_(rate * cosine(index, steps))
        fast(*state)
        yield state[0]


def gae(job: Job, model: Any, steps: int, rate: float) -> Weights:
    def loss(gate: Any, count: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return torch_rebuilding(gate, x, y)[0]

    return compiled(job, model, loss, job.train, steps, rate, job.recipe.settings.weight_decay, 0.95)


def memn2n(job: Job, model: Any, steps: int, rate: float) -> Weights:
    """With a linear start and time noise."""
    (memory, question, answer), (vocabulary, size) = job.train, model.words[0].shape
    embed, slots = Embedding(vocabulary, model.encoding.words, size), memory.shape[1]

    def loss(model: Any, count: Tensor, memory: Tensor, present: Tensor, question: Tensor, answer: Tensor) -> Tensor:
        def attend(scores: Tensor) -> Tensor:
            softened = scores.masked_fill(~present, -1e30).softmax(-1)
            return torch.where(count < 500, scores * present, softened)

        ages = ((1 + (torch.rand(slots, device=DEVICE) < 0.1)).cumsum(0) - 1).clamp(max=model.slots - 1)
        model = model.replace(ages=[table[ages] for table in model.ages])
        return functional.cross_entropy(torch_memn2n(embed, model, memory, question, attend), answer)

    counts = (embed.prepared(tensor(ids).long()).cpu() for ids in (memory, question))
    memory, question = (each * (torch.arange(2 * vocabulary) % vocabulary > 0) for each in counts)  # 0 is no word
    return compiled(job, model, loss, (memory, job.train[0].any(-1), question, answer.astype(int)), steps, rate, 0.1)


def mrnn(job: Job, model: Any, steps: int, rate: float) -> Weights:
    settings, model = job.recipe.settings, jax.tree.map(lambda leaf: tensor(leaf).requires_grad_(), model)
    leaves, looped = jax.tree.leaves(model), [model.fh.weights, model.hf.weights]
    optimizers = [
        torch.optim.Muon(looped, rate, settings.weight_decay, 0.9),
        torch.optim.AdamW([*set(leaves) - set(looped)], rate, (0.9, 0.99), weight_decay=0, fused=True),
    ]
    text, h = tensor(streams(job.train, settings.batch_size)).long(), None
    windows = text.unfold(1, settings.length + 1, settings.length).unbind(1)
    yield leaves
    for index, window in zip(range(steps), itertools.cycle(windows)):
        logits, h = torch_run(model, window[:, :-1], None if h is None else h.detach())
        functional.cross_entropy(logits, window[:, 1:]).backward()
        torch.nn.utils.clip_grad_norm_(leaves, 0.5)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * cosine(index, steps)
            optimizer.step()
            optimizer.zero_grad()
        yield leaves
