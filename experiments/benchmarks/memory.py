"""The neural Turing machine, the two memory networks and the query-reduction network."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import torch
from torch.nn import functional

from experiments.benchmarks.timing import ON_GPU, Case
from experiments.benchmarks.torch_peer import DEVICE, function_case, lstm, tensor, training_case
from gated_jax.memory import memn2n, memnn, ntm, qrn, tasks

KEY = jax.random.key(0)


def torch_ntm(model: Any, x: torch.Tensor) -> torch.Tensor:
    lstm_w, lstm_b, head_w, head_b, out_w, out_b = jax.tree.leaves(model)
    rows, width = len(x), model.width
    h = cell = torch.zeros(rows, model.hidden[0], device=DEVICE)
    memory, reads = torch.full((rows, model.slots, width), 1e-6, device=DEVICE), torch.zeros(rows, width, device=DEVICE)
    weights, features = torch.eye(1, model.slots, device=DEVICE).expand(rows, 2, -1), []
    for each in x.unbind(1):
        h, cell = lstm(torch.addmm(lstm_b, torch.cat([each, reads, h], 1), lstm_w), cell)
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
    return torch.stack(features, 1) @ out_w + out_b


def torch_ntm_loss(model: Any, x: torch.Tensor, targets: torch.Tensor, scored: torch.Tensor) -> torch.Tensor:
    logits = torch_ntm(model, x)
    nats = functional.binary_cross_entropy_with_logits(logits, targets, scored[..., None].float(), reduction="sum")
    return nats / len(x) / math.log(2)


def ntm_case(
    batch_size: int,
    steps: int,
    *,
    length: int = 20,
    members: int = 1,
    on_mesh: bool = False,
    compiled: bool = False,
    **form: Any,
) -> Case:
    init: Any = functools.partial(ntm.init, inputs=9, outputs=8, **form)
    model, episodes = init(KEY), tasks.copy(KEY, 1000, lengths=(length, length))
    name = f"NTM, LSTM {model.hidden[0]}, memory {model.slots} x {model.width}, length {length}"
    return training_case(
        name,
        init,
        ntm.loss,
        torch_ntm_loss,
        episodes,
        batch_size,
        steps,
        members=members,
        on_mesh=on_mesh,
        compiled=compiled,
    )


def run_case(batch_size: int, count: int) -> Case:
    name, x = f"`ntm.run`: LSTM 100, memory 128 x 20, length 20, batch {batch_size}", tasks.copy(KEY, batch_size).inputs
    return function_case(name, ntm.run, torch_ntm, ntm.init(KEY, 9, 8), x, count=count)


class Embedding:
    """The position encoding as `sentences` has it: on word counts for a small vocabulary, and else by looking up."""

    def __init__(self, vocabulary: int, words: int, size: int) -> None:
        j, k = np.arange(1, words + 1), np.arange(1, size + 1)
        self.by_place = tensor(np.array([np.ones(words), 4 * (j - (words + 2) / 2) / (words + 1)], np.float32))
        self.by_dimension = tensor(np.array([np.ones(size), (k - (size + 1) / 2) / size], np.float32))
        self.position, self.vocabulary, self.counts = self.by_place.T @ self.by_dimension, vocabulary, vocabulary <= 256

    def prepared(self, ids: torch.Tensor) -> torch.Tensor:
        if not self.counts:
            return ids
        places = torch.cat([ids, ids + self.vocabulary], -1)
        zeros = torch.zeros(*ids.shape[:-1], 2 * self.vocabulary, device=DEVICE)
        return zeros.scatter_add_(-1, places, self.by_place.ravel().expand(places.shape))

    def basis(self, table: torch.Tensor) -> torch.Tensor:
        return (self.by_dimension[:, None] * table[..., None, :, :]).flatten(-3, -2)

    def __call__(self, sentences: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
        if self.counts:
            return sentences @ self.basis(table)
        return (functional.embedding(sentences, table) * self.position).sum(-2)


def torch_memn2n(
    embed: Embedding,
    model: Any,
    memory: torch.Tensor,
    question: torch.Tensor,
    attend: Any = lambda scores: scores.softmax(-1),
) -> torch.Tensor:
    """On counts it takes a population too, whose members then share each product with a story."""
    if not embed.counts:
        facts = [embed(memory, table) + age for table, age in zip(model.words, model.ages, strict=True)]
        u = embed(question, model.words[0])[:, None]
        for hop in range(3):
            u = u + (u @ facts[hop].mT).softmax(2) @ facts[hop + 1]
        return u[:, 0] @ model.words[3].T
    bases, ages = [*map(embed.basis, model.words)], model.ages
    u = question @ bases[0]
    for hop in range(3):
        p = attend(torch.einsum("bsn,...bn->...bs", memory, u @ bases[hop].mT) + u @ ages[hop].mT)
        u = u + torch.einsum("bsn,...bs->...bn", memory, p) @ bases[hop + 1] + p @ ages[hop + 1]
    return u @ model.words[3].mT


def torch_qrn(embed: Embedding, model: Any, memory: torch.Tensor, question: torch.Tensor) -> torch.Tensor:
    """In the paper's parallel form, a product for each pass."""
    x, q = embed(memory, model.words), embed(question, model.words)[:, None]
    older = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool, device=DEVICE).triu(1)
    of_fact, of_query = model.candidate.weights.chunk(2)
    a = x @ of_fact + model.candidate.bias
    for depth in range(3):
        update, forwards, backwards = ((x * q) @ model.gates.weights + model.gates.bias).unbind(2)
        z, fading, candidate = update.sigmoid(), functional.softplus(update), (a + q @ of_query).tanh()
        before = (through := fading.cumsum(1)) - fading
        if depth < 2:
            faded = torch.where(older, before[:, None] - before[..., None], through[..., None] - through[:, None])
            written = (z * forwards.sigmoid())[:, None] * ~older.T + (z * backwards.sigmoid())[:, None] * ~older
            q = ((-faded).exp() * written) @ candidate
    return ((z * (-before).exp())[:, None] @ candidate)[:, 0] @ model.output.weights + model.output.bias


def stories(vocabulary: int, words: int, slots: int) -> tuple[np.ndarray, ...]:
    rng = np.random.default_rng(0)
    return tuple(rng.integers(1, vocabulary, (1000, *shape)) for shape in ((slots, words), (words,), ()))


def stories_case(
    network: Any, vocabulary: int, words: int, slots: int, size: int, steps: int, members: int = 1, **options: Any
) -> Case:
    form = {"slots": slots} if network is memn2n else {"matching": False}
    init = functools.partial(network.init, vocabulary=vocabulary, words=words, size=size, **form)
    name = f"{'MemN2N' if network is memn2n else 'QRN'}, 3 hops, d {size}, {slots} slots, {vocabulary} words"
    read, embed = torch_memn2n if network is memn2n else torch_qrn, Embedding(vocabulary, words, size)

    def torch_loss(model: Any, memory: torch.Tensor, question: torch.Tensor, answer: torch.Tensor) -> torch.Tensor:
        logits = read(embed, model, memory, question).flatten(0, -2)
        return members * functional.cross_entropy(logits, answer.repeat(members))

    rows = stories(vocabulary, words, slots)
    options["prepared"] = network.prepare(init(KEY), rows)
    options["torch_data"] = *(embed.prepared(tensor(ids)).cpu() for ids in rows[:2]), rows[2]
    return training_case(
        name, init, network.loss, torch_loss, rows, 32, steps, members=members, batched=True, **options
    )


def read_case(batch_size: int, count: int) -> Case:
    embed = Embedding(40, 7, 20)
    return function_case(
        f"`memn2n.read`: 3 hops, d 20, 50 slots, 40 words, batch {batch_size}",
        lambda *arguments: memn2n.read(*arguments).logits,
        lambda model, *ids: torch_memn2n(embed, model, *map(embed.prepared, ids)),
        memn2n.init(KEY, 40, words=7),
        *(array[:batch_size] for array in stories(40, 7, 50)[:2]),
        count=count,
    )


def torch_memnn_loss(model: Any, story: Any, question: Any, answer: Any, support: Any) -> torch.Tensor:
    """With two hops, and every other fact as a rival."""

    def bag(ids: torch.Tensor) -> torch.Tensor:
        counts = torch.zeros(*ids.shape[:-1], len(model.output.question), device=DEVICE)
        return counts.scatter_add_(-1, ids, torch.ones_like(ids, dtype=counts.dtype))

    facts, asked, slots = bag(story), bag(question), torch.arange(story.shape[1], device=DEVICE)
    first, second = facts.take_along_dim(support[..., None], 1).unbind(1)
    start = asked @ model.output.question
    contexts = torch.stack([start, start + first @ model.output.retrieved[0]], 1)
    scores, right = contexts @ model.output.candidate.T @ facts.mT, support[..., None]
    last, lead = functional.pad(right[:, :1], (0, 0, 1, 0), value=-1), scores.gather(2, right) - scores
    older, older_rival, order = (2.0 * bit - 1 for bit in (last > right, last > slots, right > slots))
    a, b, c = (contexts @ model.times.T).split(1, 2)
    shortfall = (0.1 - lead - a * older - b * older_rival - c * order).relu()
    shortfall = shortfall + (0.1 - lead + a * older_rival + b * older - c * order).relu()
    scorer = model.response
    words = (asked @ scorer.question + first @ scorer.retrieved[0] + second @ scorer.retrieved[1]) @ scorer.candidate.T
    response = functional.multi_margin_loss(words, answer[:, 0], margin=0.1) * words.shape[1]
    return (shortfall * (slots != right)).sum() / len(story) + response


def supervised_case(vocabulary: int, words: int, slots: int, size: int, steps: int) -> Case:
    story, question, answer = stories(vocabulary, words, slots)
    data = story, question, answer[:, None], np.random.default_rng(1).integers(slots, size=(len(story), 2))
    init, loss = (
        functools.partial(memnn.init, vocabulary=vocabulary, size=size),
        functools.partial(memnn.loss, rivals=slots),
    )
    name = f"memory network, 2 hops, d {size}, {slots} slots, {vocabulary} words"
    return training_case(name, init, loss, torch_memnn_loss, data, 32, steps, compiled=True)


def cases() -> Iterator[Case]:
    yield ntm_case(32, 5)
    yield ntm_case(1, 10)
    yield ntm_case(7, 10, length=5, compiled=True, hidden=(53,), slots=37, width=11)
    if ON_GPU:
        yield ntm_case(32, 4, members=32)
    else:
        yield ntm_case(32, 5, on_mesh=True)
    yield run_case(32, 5)
    yield run_case(3, 10)
    yield stories_case(memn2n, 40, 7, 50, 20, 100, compiled=True)
    yield stories_case(memn2n, 40, 7, 50, 20, 100, 200 if ON_GPU else 10, compiled=True)
    if not ON_GPU:
        yield stories_case(memn2n, 40, 7, 50, 20, 100, 10, compiled=True, on_mesh=True)
    yield stories_case(memn2n, 20_011, 13, 47, 51, 10)
    yield read_case(1000, 5)
    yield read_case(7, 300)
    yield stories_case(qrn, 40, 7, 50, 50, 30, compiled=True)
    yield stories_case(qrn, 23, 5, 11, 17, 100, compiled=True)
    yield supervised_case(160, 7, 50, 100, 50)
    yield supervised_case(23, 5, 11, 17, 200)
