"""Query-reduction networks with word matching, on bAbI from answers alone (Seo et al. 2017).

There is one model for each task, on the 1k set and on the 10k set. A task tries up to three networks in turn, one seed
each, until one has at most 1% error on a held-out tenth of the training questions. The best by that error is tested, on
all 1,000 questions. A task whose training file is absent is left out, whereas the published results cover all 20.

The paper has no word matching, and takes the best of 10 restarts, with 2 layers at 1k and 6 layers of 200 dimensions at
10k. Other departures: AdamW with a cosine decay, dropout on the facts, and a memory of the last 32 facts. The settings
were chosen on held-out training questions.

**The QRN fails task 16.** It guesses a story's commonest colour, which is right half the time, and a linear start did
not move it. The columns *or a memory network* are no replication: where no QRN gets to 1%, they add an end-to-end
memory network with a linear start as a last attempt, and validation chooses as before.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, Literal

import jax
import optax

from experiments import babi, memn2n_10k, memn2n_babi
from experiments.outcome import Outcome, Table
from gated_jax import data, noise, training
from gated_jax.memory import qrn

NEEDS_DATA = True
PUBLISHED: Table = {
    babi.MEAN: {"Published, 1k": 9.9, "Published, 10k": 0.3},
    babi.FAILED: {"Published, 1k": 7, "Published, 10k": 0},
}

Attempt = tuple[int, int, int]
Size = Literal["1k", "10k"]

errors = babi.errors(qrn.read)


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    attempts_1k: tuple[Attempt, ...] = ((2, 50, 1000), (3, 50, 2000), (4, 50, 2500))
    """The layers, dimensions and steps of each."""
    attempts_10k: tuple[Attempt, ...] = ((2, 50, 2000), (4, 50, 8000), (3, 80, 12_000))
    memory_network: bool = True
    tasks: tuple[int, ...] = babi.ALL
    validate: bool = True


QUICK = Settings(attempts_1k=((2, 10, 110),), attempts_10k=((2, 10, 110),), memory_network=False, tasks=(4,))


@functools.cache
def learner(steps: int) -> training.Learner:
    adamw = optax.adamw(optax.warmup_cosine_decay_schedule(0, 0.01, 100, steps), weight_decay=0.1)
    loss = functools.partial(qrn.loss, noise=noise.dropout(0.05))
    return training.gradient(loss, optax.chain(optax.clip_by_global_norm(1.0), adamw))


def trained(task: babi.Task, seed: int, attempt: Attempt) -> babi.Measure:
    (layers, size, steps), vocabulary = attempt, task.vocabulary
    init_key, key = jax.random.split(jax.random.key(seed))
    slots, words = babi.rounded_up(task.facts, 5, 10, 16, 32), babi.rounded_up(task.words, 8, 12)
    fresh = qrn.init(init_key, 48, words=words, size=size, layers=layers)

    def prepare(questions: Sequence[data.Question]) -> Any:
        return qrn.prepare(fresh, data.encode(questions, vocabulary, slots=slots, words=words))

    model = training.fit(
        key, learner(steps), fresh, prepare(task.train), steps=steps, batch_size=32, progress=False
    ).params
    return lambda questions: errors(jax.tree.map(lambda leaf: leaf[None], model), prepare(questions))


def memory_network(task: babi.Task, seed: int, size: Size) -> babi.Measure:
    """The restarts of `memn2n_babi` or of `memn2n_10k`."""
    protocol = memn2n_babi.Settings() if size == "1k" else memn2n_10k.Settings()
    linear, steps = memn2n_babi.steps_of(task, protocol.linear_epochs, protocol.epochs)
    learner = memn2n_babi.authors_learner(linear, steps)
    return memn2n_babi.restarts(task, seed, protocol.restarts, learner, linear + steps)


def columns(settings: Settings, size: Size, attempts: Sequence[Attempt]) -> list[Outcome]:
    def solve(task: babi.Task) -> tuple[float, float]:
        alone, first = itertools.tee(trained(task, settings.seed, attempt) for attempt in attempts)
        last = (memory_network(task, settings.seed, size) for _ in range(settings.memory_network))
        return babi.first_good_enough(task, alone, 1.0), babi.first_good_enough(task, itertools.chain(first, last), 1.0)

    found = babi.each_task(solve, babi.load(size, settings.tasks, validate=settings.validate))
    names = size, f"{size}, or a memory network"
    return [babi.table({task: pair[index] for task, pair in found.items()}, variant=names[index]) for index in (0, 1)]


def run(settings: Settings) -> Outcome:
    measured = *columns(settings, "1k", settings.attempts_1k), *columns(settings, "10k", settings.attempts_10k)
    return Outcome.joined([*measured, Outcome({babi.CAPTION: PUBLISHED})])
