"""What the bAbI experiments share: the splits, arrays in a few common shapes, and the table of tasks."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from experiments import parallel
from experiments.outcome import PUBLISHED, Outcome
from gated_jax import data
from gated_jax.data import Question
from gated_jax.errors import InputError

ALL = tuple(range(1, 21))
FAILED_ABOVE = 5.0
CAPTION, MEAN, FAILED = "Test error, %", "Mean", "Number of tasks over 5%"

Measure = Callable[[Sequence[Question]], tuple[jax.Array, jax.Array]]
"""From questions to the error and the cross-entropy of each member of a trained population."""


class Task(NamedTuple):
    """The last tenth of the training questions are `validation`."""

    number: int
    train: list[Question]
    validation: list[Question]
    test: list[Question]

    @property
    def vocabulary(self) -> list[str]:
        return data.vocabulary_of(self.train)

    @property
    def words(self) -> int:
        """The length of the longest sentence."""
        return max(len(sentence) for question in self.train for sentence in (*question.facts, question.words))

    @property
    def facts(self) -> int:
        """The length of the longest story."""
        return max(len(question.facts) for question in self.train)


def load(size: Literal["1k", "10k"], numbers: Sequence[int], *, validate: bool) -> list[Task]:
    """These tasks or, of `ALL`, those with a training file.

    With `validate`, the last 1,000 questions of the 10k set stand in for the 1k set's test questions. The 10k set
    itself, and a task that it lacks, give up the last tenth of their training questions instead.
    """
    found = data.babi("train", size=size, tasks=None if numbers == ALL else numbers)
    tests = {} if validate else data.babi("test", size=size, tasks=found)
    for number in found if validate and size == "1k" else ():
        with contextlib.suppress(InputError):  # the 10k set lacks it
            tests |= data.babi("train", size="10k", tasks=(number,))

    def task(number: int) -> Task:
        own, test = (found[number], tests[number][-1000:]) if number in tests else _cut(found[number])
        return Task(number, *_cut(own), test)

    return [*map(task, found)]


def _cut(questions: list[Question]) -> tuple[list[Question], list[Question]]:
    return questions[: -len(questions) // 10], questions[-len(questions) // 10 :]


def rounded_up(size: int, *choices: int) -> int:
    """The first choice that is large enough, or the last. Tasks of one shape share a compiled program."""
    return next((choice for choice in choices if choice >= size), choices[-1])


def each_task(solve: Callable[[Task], parallel.Result], tasks: Sequence[Task]) -> dict[int, parallel.Result]:
    """The result for each task, by its number."""
    longest_first = sorted(tasks, key=lambda task: -task.facts)
    return dict(zip((task.number for task in longest_first), parallel.each(solve, longest_first), strict=True))


def errors(read: Callable[..., Any]) -> Callable[[Any, Any], tuple[jax.Array, jax.Array]]:
    """A function from a population and `(memory, question, answer)` to each member's error and cross-entropy."""

    def one(model: Any, batch: Any) -> tuple[jax.Array, jax.Array]:
        cost, metrics = read(model, *batch[:2]).loss(batch[2])
        return metrics["error"], cost

    return jax.jit(lambda population, batch: jax.lax.map(lambda model: one(model, batch), population))


def best(errors_and_costs: tuple[jax.Array, jax.Array]) -> int:
    """The member with the lowest error. The cross-entropy settles a tie."""
    return int(np.lexsort(np.nan_to_num(errors_and_costs[::-1], nan=np.inf))[0])


def first_good_enough(task: Task, attempts: Iterable[Measure], error: float) -> float:
    """Trains until a model's validation error is at most `error`, and returns the test error of the best by then."""
    tried = []
    for measure in attempts:
        scores = measure(task.validation)
        member = best(scores)
        tried.append((float(scores[0][member]), float(scores[1][member]), measure, member))
        if tried[-1][0] <= error:
            break
    *_, measure, member = min(tried, key=lambda each: each[:2])
    return float(measure(task.test)[0][member])


def table(measured: Mapping[int, float], published: Sequence[float] = (), variant: str = "") -> Outcome:
    """A column of errors by task, with their mean and failures, and one of the published errors on the same tasks."""
    columns = {variant.capitalize() or "Measured": measured}
    if published:
        columns[f"{PUBLISHED}, {variant}" if variant else PUBLISHED] = {task: published[task - 1] for task in measured}
    rows = {f"Task {task}": {name: each[task] for name, each in columns.items()} for task in sorted(measured)}
    rows[MEAN] = {name: sum(each.values()) / len(each) for name, each in columns.items()}
    rows[FAILED] = {
        name: sum(round(error, 1) > FAILED_ABOVE for error in each.values()) for name, each in columns.items()
    }
    return Outcome({CAPTION: rows})
