"""What the recipes of the networks that answer questions on stories share."""

import functools
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np
import optax
from rich.table import Table
from rich.text import Text

from gated_jax import data as readers
from gated_jax._types import Json, Key, Scalar, Self, Tree
from gated_jax.data import Question
from gated_jax.data.babi_tasks import is_collection
from gated_jax.data.files import text_pieces
from gated_jax.data.rows import Arrays, shuffle, subsample, take
from gated_jax.data.stories import errands
from gated_jax.data.vocabulary import sentences_of
from gated_jax.errors import InputError
from gated_jax.memory.reading import Reading
from gated_jax.recipes.classifier import brier_and_error
from gated_jax.recipes.recipe import Recipe, adamw
from gated_jax.recipes.settings.memory import Stories

_OWN_FILE = 0  # in place of a task's number
_MOST_WORDS, _MOST_VALIDATED = 200, 2000
_MOST_PREPARED_BYTES = 2**29


class StoriesRecipe(Recipe):
    """A subclass gives `plan` and `reader`. `words` is the longest sentence's length, and `set` that of bAbI."""

    settings: Stories
    vocabulary: tuple[str, ...]
    words: int
    tasks: tuple[int, ...]
    set: str | None = None

    metric, baseline_name = "test_error", "the commonest answer"
    default_size: ClassVar[int]

    def reader(self) -> Callable[..., Reading]:
        """`(model, memory, question) -> Reading`."""
        raise NotImplementedError

    @classmethod
    def read(cls, path: Path) -> Arrays:
        if is_collection(path):
            return _table(readers.babi("test", size=None, path=path))
        return _table({_OWN_FILE: readers.read_stories(path)})

    @classmethod
    def read_inputs(cls, path: Path) -> dict[str, Any]:
        return {"story": "".join(text_pieces(path))}

    @classmethod
    def builtin(cls, settings: Any) -> tuple[Arrays, Arrays]:
        """People who move from room to room."""
        return cls.split(_table({_OWN_FILE: readers.parse_stories(errands(np.random.default_rng(2015), 1000))}))

    @classmethod
    def datasets(cls, settings: Stories) -> tuple[Arrays, Arrays]:
        if settings.data is None or not is_collection(Path(settings.data)):
            if settings.tasks or settings.set:
                raise InputError("--tasks and --set choose from bAbI's folder or archive: give that as --data")
            return super().datasets(settings)
        part = functools.partial(readers.babi, size=settings.set, tasks=settings.tasks, path=settings.data)
        train = part("train")
        if settings.test_data:
            return _table(train), cls.read(Path(settings.test_data))
        if untrained := ", ".join(map(str, sorted((test := part("test")).keys() - train.keys()))):
            warnings.warn(f"task {untrained} has no training file here, and is left out", stacklevel=2)
        return _table(train), _table({task: test[task] for task in test if task in train})

    @classmethod
    def split(cls, data: Arrays) -> tuple[Arrays, Arrays]:
        """Holds out a random tenth of the stories, since the questions of one story share its facts."""
        places = np.c_[data["task"], [question.story for question in data["questions"]]]
        distinct, stories = np.unique(places, axis=0, return_inverse=True)
        if len(distinct) < 2:
            raise InputError("the data holds one story, and at least 2 are needed to train on some and test on others")
        held_out = np.isin(stories.ravel(), shuffle(len(distinct))[: max(len(distinct) // 10, 1)])
        return take(data, ~held_out), take(data, held_out)

    @classmethod
    def prepare(cls, settings: Stories, data: Arrays) -> Self:
        questions, tasks = list(data["questions"]), tuple(np.unique(data["task"]).tolist())
        vocabulary = tuple(readers.vocabulary_of(questions))
        settings = settings.with_defaults(size=cls.default_size + 30 * (len(vocabulary) >= 100))
        size = None if tasks == (_OWN_FILE,) else f"{len(questions) / len(tasks) / 1000:g}k"
        return cls(settings, vocabulary, max(map(len, sentences_of(questions))), tasks, size)

    def encode(self, data: Arrays) -> tuple:
        return self._numbered(self._trained_on(data)["questions"].tolist())

    def optimizer(self, share_of_rate: Scalar = 1.0, decay: Scalar = 0.1) -> optax.GradientTransformation:
        return optax.chain(optax.clip_by_global_norm(1.0), adamw(share_of_rate * self.settings.learning_rate, decay))

    @staticmethod
    def prepared(prepare: Callable[[Tree, tuple], tuple], init: Callable[[Key], Tree], rows: tuple) -> tuple:
        """The rows as each step would work them out, if there is room."""
        whole = jax.jit(lambda rows: prepare(init(jax.random.key(0)), rows))  # the unused weights are never built
        small = 4 * sum(leaf.size for leaf in jax.tree.leaves(whole.eval_shape(rows))) < _MOST_PREPARED_BYTES
        return whole(rows) if small else rows

    def validate(self, model: Tree, rows: tuple) -> Json:
        *story, answer = subsample(rows, _MOST_VALIDATED)
        return brier_and_error(np.asarray(_read(self.reader(), model, *story)[0]), answer)

    def baseline(self, train: tuple, test: tuple) -> float:
        return 100 * float(np.mean(test[2] != np.bincount(train[2]).argmax()))

    def evaluate(self, model: Tree, data: Arrays) -> Json:
        data = self._trained_on(data)
        answers = self._answers(model, list(data["questions"]))["answers"]
        wrong = 100.0 * (answers != [question.answer for question in data["questions"]])
        metrics: Json = {"test_error": float(wrong.mean()), "test_questions": len(wrong)}
        tasks = [task for task in np.unique(data["task"]) if task != _OWN_FILE]
        if errors := {f"test_error_task_{task}": float(wrong[data["task"] == task].mean()) for task in tasks}:
            metrics |= {"failed_tasks": sum(error > 5 for error in errors.values())} | errors
        return metrics | ({"training_set": self.set} if self.set else {})

    def plots(self, model: Tree, data: Arrays) -> Json:
        from gated_jax import plots

        questions: list[Question] = self._trained_on(data)["questions"].tolist()
        shown = [questions[index] for index in np.unique(np.linspace(0, len(questions) - 1, 5, dtype=int))]
        with warnings.catch_warnings(action="ignore"):  # `evaluate` has named the unknown words
            explained = list(self._explained(model, shown))
        return {
            f"Attention {index}. The right answer is: {question.answer}.": plots.attention(facts, weights, title=title)
            for index, (question, (title, facts, weights)) in enumerate(zip(shown, explained, strict=True), 1)
        }

    def predict(self, model: Tree, inputs: dict[str, Any]) -> Arrays:
        """The `answers`, as `text` too, and the `attention`, `(questions, hops, slots)` with the latest fact first."""
        if inputs.keys() != {"story"} or not isinstance(inputs["story"], str):
            raise InputError("give the text as story, such as story='Mary went to the garden. Where is Mary?'")
        found = self._answers(model, readers.parse_stories(inputs["story"], source="the story"))
        return found | {"text": np.array("".join(f"{answer}\n" for answer in found["answers"]))}

    def attention_tables(self, model: Tree, story: str) -> Iterator[Table]:
        """For each question in a text, the answer and the weight that each hop gave each fact."""
        for title, facts, weights in self._explained(model, readers.parse_stories(story, source="the story")):
            table = Table("Fact", *(f"Hop {hop + 1}" for hop in range(len(weights))), title=Text(title))
            for fact, row in zip(facts, weights.T, strict=True):
                table.add_row(Text(fact), *(Text(f"{weight:.2f}", "bold" if weight > 0.5 else "dim") for weight in row))
            yield table

    def _trained_on(self, data: Arrays) -> Arrays:
        """A model of some of bAbI's tasks is tested on those alone."""
        shared = np.isin(data["task"], self.tasks)
        return take(data, shared) if shared.any() else data

    def _numbered(self, questions: Sequence[Question]) -> tuple:
        if (longest := max(map(len, sentences_of(questions)))) > _MOST_WORDS:
            raise InputError(f"a sentence may have up to {_MOST_WORDS} words, and one has {longest}")
        slots = min(self.settings.memory, max(len(question.facts) for question in questions))
        return tuple(readers.encode(questions, self.vocabulary, slots=slots, words=self.words))

    def _answers(self, model: Tree, questions: list[Question]) -> Arrays:
        if unknown := readers.unknown_words(questions, self.vocabulary):
            named = ", ".join(unknown[:20]) + f" and {len(unknown) - 20} more" * (len(unknown) > 20)
            warnings.warn(f"these words were not in the training data, and are ignored: {named}", stacklevel=2)
        _, answers, attention = jax.device_get(_read(self.reader(), model, *self._numbered(questions)[:2]))
        return {"answers": np.array(self.vocabulary)[answers], "attention": attention}

    def _explained(self, model: Tree, questions: list[Question]) -> Iterator[tuple[str, list[str], np.ndarray]]:
        """Each question with its answer, the facts in memory as they were told, and the weights on them."""
        found = self._answers(model, questions)
        for question, answer, weights in zip(questions, found["answers"], found["attention"], strict=True):
            facts = [" ".join(fact) for fact in question.facts[-weights.shape[1] :]]
            yield f"{' '.join(question.words)}? {answer}", facts, weights[:, : len(facts)][:, ::-1]


def _table(tasks: Mapping[int, list[Question]]) -> Arrays:
    questions = list(itertools.chain(*tasks.values()))
    if blank := next((question for question in questions if not question.answer), None):
        raise InputError(f"the question '{' '.join(blank.words)}?' in story {blank.story + 1} has no answer after it")
    numbers = np.repeat(list(tasks), [len(each) for each in tasks.values()])
    return {"questions": np.fromiter(questions, object, len(questions)), "task": numbers}


@functools.partial(jax.jit, static_argnums=0)
def _read(reader: Callable[..., Reading], model: Tree, memory: Tree, question: Tree) -> tuple:
    """The answers' probabilities, the likeliest answers, and the attention."""
    reading = jax.lax.map(lambda example: reader(model, *example), (memory, question), batch_size=250)
    return jax.nn.softmax(reading.logits), reading.answer, reading.attention
