"""Query-reduction networks with word matching, on bAbI from answers alone (Seo et al. 2017).

There is one model for each task, on the 1k set and on the 10k set. A task tries up to three networks in turn, one seed
each, until one has at most 1% error on a held-out tenth of the training questions. The best by that error is tested, on
all 1,000 questions. A task whose training file is absent is left out, whereas the published results cover all 20.

The paper has no word matching, and takes the best of 10 restarts, with 2 layers at 1k and 6 layers of 200 dimensions at
10k. Other departures: AdamW with a cosine decay, dropout on the facts, and a memory of the last 32 facts. The settings
were chosen on held-out training questions.

**Task 16 fails at 10k.** The network guesses a story's commonest colour, which is right half the time. In two short,
unrecorded trials on stories with no such colour it stayed near chance, so the three hops may give it little gradient.
`gated-jax train memn2n` solves the task, through its linear start.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Literal

import jax
import optax

from experiments import babi
from experiments.outcome import Outcome, Table
from gated_jax import data, noise, training
from gated_jax.memory import qrn

NEEDS_DATA = True
PUBLISHED: Table = {
    babi.MEAN: {"Published, 1k": 9.9, "Published, 10k": 0.3},
    babi.FAILED: {"Published, 1k": 7, "Published, 10k": 0},
}

Attempt = tuple[int, int, int]

errors = babi.errors(qrn.read)


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    attempts_1k: tuple[Attempt, ...] = ((2, 50, 1000), (3, 50, 2000), (4, 50, 2500))
    """The layers, dimensions and steps of each."""
    attempts_10k: tuple[Attempt, ...] = ((2, 50, 2000), (4, 50, 8000), (3, 80, 12_000))
    tasks: tuple[int, ...] = babi.ALL
    validate: bool = True


QUICK = Settings(attempts_1k=((2, 10, 110),), attempts_10k=((2, 10, 110),), tasks=(4,))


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


def column(settings: Settings, size: Literal["1k", "10k"], attempts: Sequence[Attempt]) -> Outcome:
    def solve(task: babi.Task) -> float:
        return babi.first_good_enough(task, (trained(task, settings.seed, attempt) for attempt in attempts), 1.0)

    return babi.table(babi.each_task(solve, babi.load(size, settings.tasks, validate=settings.validate)), variant=size)


def run(settings: Settings) -> Outcome:
    columns = column(settings, "1k", settings.attempts_1k), column(settings, "10k", settings.attempts_10k)
    return Outcome.joined([*columns, Outcome({babi.CAPTION: PUBLISHED})])
