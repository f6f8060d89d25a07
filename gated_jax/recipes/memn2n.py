"""The recipe of the networks that answer questions on stories."""

import functools
import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from rich.table import Table
from rich.text import Text

from gated_jax import data, noise, training
from gated_jax._types import Tree
from gated_jax.data import Question
from gated_jax.data.babi_tasks import is_collection
from gated_jax.data.files import text_pieces
from gated_jax.data.stories import errands
from gated_jax.data.vocabulary import sentences_of
from gated_jax.errors import InputError
from gated_jax.memory import memn2n, qrn
from gated_jax.memory.reading import Reading
from gated_jax.recipes.recipe import (
    Arrays,
    Json,
    Plan,
    Trained,
    adamw,
    given_or_builtin,
    take,
    thinned,
    with_defaults,
)
from gated_jax.recipes.settings import Memn2n

SELECT_BY = "train_error"

_OWN_FILE = 0  # in place of a task's number
_MOST_WORDS = 200
_MOST_PREPARED_BYTES = 2**29


def datasets(settings: Memn2n) -> tuple[Arrays, Arrays]:
    if settings.data is None or not is_collection(Path(settings.data)):
        if settings.tasks or settings.set:
            raise InputError("--tasks and --set choose from bAbI's folder or archive: give that as --data")
        return given_or_builtin(settings, builtin, read, split)
    train = data.babi("train", size=settings.set, tasks=settings.tasks, path=settings.data)
    if settings.test_data:
        return _table(train), read(Path(settings.test_data))
    test = data.babi("test", size=settings.set, tasks=settings.tasks, path=settings.data)
    if untrained := sorted(test.keys() - train.keys()):
        warnings.warn(f"task {', '.join(map(str, untrained))} has no training file here, and is left out", stacklevel=2)
    return _table(train), _table({task: test[task] for task in test if task in train})


def builtin() -> tuple[Arrays, Arrays]:
    """People who move from room to room."""
    return split(_table({_OWN_FILE: data.parse_stories(errands(np.random.default_rng(2015), 1000))}))


def read(path: Path) -> Arrays:
    return _table(
        data.babi("test", size=None, path=path) if is_collection(path) else {_OWN_FILE: data.read_stories(path)}
    )


def split(table: Arrays) -> tuple[Arrays, Arrays]:
    """Holds out a random tenth of the stories, since the questions of one story share its facts."""
    stories = np.array([question.story for question in table["questions"]])
    distinct = np.random.RandomState(0).permutation(np.unique(stories))
    if len(distinct) < 2:
        raise InputError("the data holds one story, and at least 2 are needed to train on some and test on others")
    held_out = np.isin(stories, distinct[: max(len(distinct) // 10, 1)])
    return take(table, ~held_out), take(table, held_out)


def prepare(settings: Memn2n, train: Arrays) -> tuple[Memn2n, Json]:
    questions = list(train["questions"])
    vocabulary, tasks = data.vocabulary_of(questions), np.unique(train["task"]).tolist()
    facts = {"vocabulary": vocabulary, "words": max(map(len, sentences_of(questions))), "tasks": tasks}
    if tasks != [_OWN_FILE]:
        facts["set"] = f"{len(questions) / len(tasks) / 1000:g}k"
    size, linear_steps = (50, 0) if settings.network == "qrn" else (30, 500)
    return with_defaults(settings, size=size if len(vocabulary) < 100 else size + 30, linear_steps=linear_steps), facts


def plan(settings: Memn2n, facts: Json, train: Arrays, test: Arrays) -> Plan:
    form: Json = {"vocabulary": len(facts["vocabulary"]), "words": facts["words"], "size": settings.size}
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), adamw(settings.learning_rate, 2000, 0.1))
    init: Any
    if settings.network == "qrn":
        init = functools.partial(qrn.init, layers=settings.hops, **form)
        learner = training.gradient(functools.partial(qrn.loss, noise=noise.dropout(0.1)), optimizer)
    else:
        gated = settings.network == "gated"
        init = functools.partial(
            memn2n.init, slots=settings.memory, hops=settings.hops, tying=settings.tying, gated=gated, **form
        )
        learner = memn2n.learner(optimizer, linear_steps=settings.linear_steps or 0)
    rows, test_rows = (
        _encoded(facts, settings.memory, each["questions"]) for each in (train, _trained_on(facts, test))
    )
    watched = thinned({"train_error": rows, "test_error": test_rows})

    def watch(model: Tree) -> Json:
        return {name: 100 * np.mean(_read(model, *each[:2])[0] != each[2]) for name, each in watched.items()}

    @jax.jit  # which never builds the weights, as they go unused
    def prepared(rows: tuple) -> tuple:
        return _network(fresh := init(jax.random.key(0))).prepare(fresh, rows)

    small = 4 * sum(leaf.size for leaf in jax.tree.leaves(jax.eval_shape(prepared, rows))) < _MOST_PREPARED_BYTES
    return Plan(init, learner, prepared(rows) if small else rows, settings.batch_size, watch)


def evaluate(trained: Trained, table: Arrays) -> Json:
    table = _trained_on(trained.facts, table)
    answers = _answers(trained, list(table["questions"]))["answers"]
    wrong = 100.0 * (answers != [question.answer for question in table["questions"]])
    figures: Json = {"test_error": float(wrong.mean()), "test_questions": len(wrong)}
    tasks = [task for task in np.unique(table["task"]) if task != _OWN_FILE]
    if errors := {f"test_error_task_{task}": float(wrong[table["task"] == task].mean()) for task in tasks}:
        figures |= {"failed_tasks": sum(error > 5 for error in errors.values())} | errors
    return figures | ({"training_set": trained.facts["set"]} if "set" in trained.facts else {})


def pictures(trained: Trained, table: Arrays) -> Json:
    from gated_jax import plots

    questions: list[Question] = _trained_on(trained.facts, table)["questions"].tolist()
    shown = [questions[index] for index in np.unique(np.linspace(0, len(questions) - 1, 5, dtype=int))]
    with warnings.catch_warnings(action="ignore"):  # `evaluate` has named the unknown words
        explained = list(_explained(trained, shown))
    return {
        f"Attention {index + 1}. The right answer is: {question.answer}.": plots.attention(facts, weights, title=title)
        for index, (question, (title, facts, weights)) in enumerate(zip(shown, explained, strict=True))
    }


def read_inputs(path: Path) -> dict[str, Any]:
    return {"story": "".join(text_pieces(path))}


def predict(trained: Trained, inputs: dict[str, Any]) -> Arrays:
    """The `answers`, as `text` too, and the `attention`, `(questions, hops, slots)` with the most recent fact first."""
    if set(inputs) != {"story"} or not isinstance(inputs["story"], str):
        raise InputError("give the text as story, such as story='Mary went to the garden. Where is Mary?'")
    found = _answers(trained, data.parse_stories(inputs["story"], source="the story"))
    return found | {"text": np.array("".join(f"{answer}\n" for answer in found["answers"]))}


def attention_tables(trained: Trained, story: str) -> Iterator[Table]:
    """For each question in a text, the answer and the weight that each hop gave each fact."""
    for title, facts, weights in _explained(trained, data.parse_stories(story, source="the story")):
        table = Table("Fact", *(f"Hop {hop + 1}" for hop in range(len(weights))), title=Text(title))
        for fact, row in zip(facts, weights.T, strict=True):
            table.add_row(Text(fact), *(Text(f"{weight:.2f}", "bold" if weight > 0.5 else "dim") for weight in row))
        yield table


def _table(tasks: Mapping[int, list[Question]]) -> Arrays:
    questions = list(itertools.chain(*tasks.values()))
    if blank := next((question for question in questions if not question.answer), None):
        raise InputError(f"the question '{' '.join(blank.words)}?' in story {blank.story + 1} has no answer after it")
    numbers = np.repeat(list(tasks), [len(each) for each in tasks.values()])
    return {"questions": np.fromiter(questions, object, len(questions)), "task": numbers}


def _trained_on(facts: Json, table: Arrays) -> Arrays:
    """A model of some of bAbI's tasks is tested on those alone."""
    shared = np.isin(table["task"], facts["tasks"])
    return take(table, shared) if shared.any() else table


def _encoded(facts: Json, memory: int, questions: Sequence[Question] | np.ndarray) -> tuple:
    if (longest := max(map(len, sentences_of(list(questions))))) > _MOST_WORDS:
        raise InputError(f"a sentence may have up to {_MOST_WORDS} words, and one has {longest}")
    slots = min(memory, max(len(question.facts) for question in questions))
    return tuple(data.encode(list(questions), facts["vocabulary"], slots=slots, words=facts["words"]))


def _network(model: Tree) -> Any:
    return qrn if isinstance(model, qrn.QRN) else memn2n


@functools.partial(jax.jit, static_argnames="linear")
def _read(model: Tree, memory: Tree, question: Tree, linear: bool = False) -> tuple[jax.Array, jax.Array]:
    def one(example: Tree) -> tuple[jax.Array, jax.Array]:
        reading: Reading = (
            memn2n.read(model, *example, linear=True) if linear else _network(model).read(model, *example)
        )
        return reading.answer, reading.attention

    return jax.lax.map(one, (memory, question), batch_size=250)


def _answers(trained: Trained, questions: list[Question]) -> Arrays:
    vocabulary = trained.facts["vocabulary"]
    if unknown := data.unknown_words(questions, vocabulary):
        named = ", ".join(unknown[:20]) + f" and {len(unknown) - 20} more" * (len(unknown) > 20)
        warnings.warn(f"these words were not in the training data, and are ignored: {named}", stacklevel=2)
    linear = trained.step <= trained.settings["linear_steps"]  # it has never had a softmax
    numbers, attention = _read(
        trained.model, *_encoded(trained.facts, trained.settings["memory"], questions)[:2], linear
    )
    return {"answers": np.array(vocabulary)[np.asarray(numbers)], "attention": np.asarray(attention)}


def _explained(trained: Trained, questions: list[Question]) -> Iterator[tuple[str, list[str], np.ndarray]]:
    """Each question with its answer, the facts in memory as they were told, and the weights on them."""
    found = _answers(trained, questions)
    for question, answer, weights in zip(questions, found["answers"], found["attention"], strict=True):
        facts = [" ".join(fact) for fact in question.facts[-weights.shape[1] :]]
        yield f"{' '.join(question.words)}? {answer}", facts, weights[:, : len(facts)][:, ::-1]
