"""A training step of the neural Turing machine and of the end-to-end memory network, through `fit`, with Adam."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import torch
from torch.nn import functional

from experiments.benchmarks.timing import Case
from experiments.benchmarks.torch_peer import DEVICE, ON_GPU, tensor, training_case
from gated_jax.memory import memn2n, ntm, tasks

KEY = jax.random.key(0)


def torch_ntm(model: ntm.NTM, params: list[torch.Tensor], batch: list[torch.Tensor]) -> torch.Tensor:
    (lstm_w, lstm_b, head_w, head_b, out_w, out_b), (x, targets, scored) = params, batch
    rows, width = len(x), model.width
    h = cell = torch.zeros(rows, model.hidden[0], device=DEVICE)
    memory, reads = torch.full((rows, model.slots, width), 1e-6, device=DEVICE), torch.zeros(rows, width, device=DEVICE)
    weights, features = torch.eye(1, model.slots, device=DEVICE).expand(rows, 2, -1), []
    for each in x.unbind(1):
        i, f, o, g = torch.addmm(lstm_b, torch.cat([each, reads, h], 1), lstm_w).chunk(4, 1)
        cell = torch.sigmoid(f + 1) * cell + i.sigmoid() * g.tanh()
        h = o.sigmoid() * cell.tanh()
        addresses, erase, add = torch.addmm(head_b, h, head_w).clamp(-20, 20).split([2 * (width + 6), width, width], 1)
        key, strength, gate, exponent, moves = addresses.reshape(rows, 2, -1).split([width, 1, 1, 1, 3], 2)
        cosines = functional.normalize(key.tanh(), dim=2) @ memory.mT * (memory.square().sum(2) + 1e-8).rsqrt()[:, None]
        weights = torch.lerp(weights, (functional.softplus(strength) * cosines).softmax(2), gate.sigmoid())
        left, stay, right = moves.softmax(2).split(1, 2)
        weights = left * weights.roll(-1, 2) + stay * weights + right * weights.roll(1, 2)
        weights = ((1 + functional.softplus(exponent)) * (weights + 1e-16).log()).softmax(2)
        reads, writing = (weights[:, :1] @ memory)[:, 0], weights[:, 1, :, None]
        memory = memory + writing * (add.tanh()[:, None] - erase.sigmoid()[:, None] * memory)
        features.append(torch.cat([h, reads], 1))
    logits = torch.stack(features, 1) @ out_w + out_b
    nats = functional.binary_cross_entropy_with_logits(logits, targets, scored[..., None].float(), reduction="sum")
    return nats / rows / math.log(2)


def ntm_case(batch_size: int, steps: int, *, length: int = 20, members: int = 1, **form: Any) -> Case:
    init: Any = functools.partial(ntm.init, inputs=9, outputs=8, **form)
    model, episodes = init(KEY), tasks.copy(KEY, 1000, lengths=(length, length))
    name = f"NTM step: LSTM {model.hidden[0]}, memory {model.slots} x {model.width}, length {length}"
    return training_case(
        name, init, ntm.loss, functools.partial(torch_ntm, model), episodes, batch_size, steps, members=members
    )


def torch_memn2n(words: int, size: int) -> Callable[[list[torch.Tensor], list[torch.Tensor]], torch.Tensor]:
    j, k = np.ogrid[1 : words + 1, 1 : size + 1]
    position = tensor(np.float32(1 + 4 * (k - (size + 1) / 2) * (j - (words + 2) / 2) / (size * (words + 1))))

    def loss(params: list[torch.Tensor], batch: list[torch.Tensor]) -> torch.Tensor:
        (memory, question, answer), tables, ages = batch, params[:4], params[4:]
        facts = [
            (functional.embedding(memory, table) * position).sum(2) + age
            for table, age in zip(tables, ages, strict=True)
        ]
        u = (functional.embedding(question, tables[0]) * position).sum(1, keepdim=True)
        for hop in range(3):
            u = u + (u @ facts[hop].mT).softmax(2) @ facts[hop + 1]
        return functional.cross_entropy(u[:, 0] @ tables[3].T, answer)

    return loss


def memn2n_case(vocabulary: int, words: int, slots: int, size: int, steps: int, *, members: int = 1) -> Case:
    rng = np.random.default_rng(0)
    stories = tuple(rng.integers(1, vocabulary, (1000, *shape)) for shape in ((slots, words), (words,), ()))
    init = functools.partial(memn2n.init, vocabulary=vocabulary, words=words, slots=slots, size=size)
    name = f"MemN2N step: 3 hops, d {size}, {slots} slots, {vocabulary} words"
    prepared = memn2n.prepare(init(KEY), stories)
    return training_case(
        name, init, memn2n.loss, torch_memn2n(words, size), stories, 32, steps, members=members, prepared=prepared
    )


def cases() -> Iterator[Case]:
    yield ntm_case(32, 10)
    yield ntm_case(1, 20)
    yield ntm_case(7, 10, length=9, hidden=(53,), slots=37, width=11)
    yield memn2n_case(40, 7, 50, 20, 200)
    yield memn2n_case(40, 7, 50, 20, 200, members=200 if ON_GPU else 10)
    yield memn2n_case(20_011, 13, 47, 51, 20)
    if ON_GPU:
        yield ntm_case(32, 20, members=32)
