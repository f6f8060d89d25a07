"""From questions in words to arrays of word numbers."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gated_jax._checks import check_indices
from gated_jax.data.stories import Question, Sentence
from gated_jax.errors import InputError


class Encoded(NamedTuple):
    """Word numbers, with 0 for no word.

    Attributes:
        memory: `(questions, slots, words)`: the latest facts, the most recent first.
        question: `(questions, words)`.
        answer: `(questions,)`, and 0 where it is not given or not in the vocabulary.
    """

    memory: np.ndarray
    question: np.ndarray
    answer: np.ndarray


def vocabulary_of(questions: Sequence[Question]) -> list[str]:
    """Builds the vocabulary of some questions, in which a word's index is its number for `encode`.

    Args:
        questions: As from `babi` or `read_stories`.

    Returns:
        The empty word that stands for padding; then the answers and the items of those that are lists, sorted; then
        the other words, sorted.
    """
    answers = {word for each in questions if each.answer for word in (each.answer, *each.answer.split(",")) if word}
    return ["", *sorted(answers), *sorted(set().union(*sentences_of(questions)) - answers)]


def sentences_of(questions: Sequence[Question]) -> set[Sentence]:
    """The distinct facts and questions."""
    return {sentence for question in questions for sentence in (*question.facts, question.words)}


def unknown_words(questions: Sequence[Question], vocabulary: Sequence[str]) -> list[str]:
    """Finds the words of facts and questions that a vocabulary lacks, and that `encode` would turn into padding.

    Args:
        questions: As from `babi` or `read_stories`. Their answers are not looked at.
        vocabulary: The known words, as from `vocabulary_of`.

    Returns:
        The distinct unknown words, sorted.
    """
    return sorted(set().union(*sentences_of(questions)).difference(vocabulary))


def encode(questions: Sequence[Question], vocabulary: Sequence[str], *, slots: int, words: int = 0) -> Encoded:
    """Encodes questions and their stories as padded arrays of word numbers, for a memory network.

    Args:
        questions: As from `babi` or `read_stories`.
        vocabulary: The words by number, as from `vocabulary_of`. An unknown word becomes 0, as padding is.
        slots: The size of the memory. Each story's last `slots` facts are kept.
        words: Sentences are padded to the longest, or to this many words if that is more.

    Returns:
        A named tuple of `memory` `(questions, slots, words)`, with the most recent fact first; `question`
        `(questions, words)`; and `answer` `(questions,)`, which is 0 where it is not given or not in the vocabulary.
    """
    numbers = {word: number for number, word in enumerate(vocabulary)}
    distinct = [(), *sentences_of(questions)]
    rows = {sentence: row for row, sentence in enumerate(distinct)}
    table = np.zeros((len(distinct), max(words, *map(len, distinct))), np.min_scalar_type(len(vocabulary)))
    for row, sentence in enumerate(distinct):
        table[row, : len(sentence)] = [numbers.get(word, 0) for word in sentence]
    memory = np.zeros((len(questions), slots), np.int32)
    for slot_rows, question in zip(memory, questions, strict=True):
        latest = question.facts[: -slots - 1 : -1]
        slot_rows[: len(latest)] = [rows[fact] for fact in latest]
    answers = np.array([numbers.get(question.answer or "", 0) for question in questions], np.int32)
    return Encoded(table[memory], table[[rows[question.words] for question in questions]], answers)


def supervised(
    questions: Sequence[Question],
    vocabulary: Sequence[str],
    *,
    slots: int,
    hops: int,
    words: int = 0,
    answer_words: int = 1,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Encodes questions with their supporting facts, for a strongly supervised memory network (Weston et al. 2015).

    Args:
        questions: As from `babi` or `read_stories`.
        vocabulary: The words by number, as from `vocabulary_of`. An unknown word becomes 0, as padding is.
        slots: The size of the memory. Each story's last `slots` facts are kept.
        hops: The most supporting facts to keep for a question.
        words: Sentences are padded to the longest, or to this many words if that is more.
        answer_words: At 1, an answer is one word even if it is a list. Above 1, it is up to so many of its items.

    Returns:
        Four integer arrays. The memory is `(questions, slots, words)`, with the most recent fact first, and the
        question `(questions, words)`. The answer is `(questions, answer_words)`, padded with 0. The slots of the
        supporting facts are `(questions, hops)`, padded with -1; facts too old for the memory are left out.

    Raises:
        InputError: No question has support, or one's is not among its facts.
    """
    if not any(question.support for question in questions):
        raise InputError("no question names its supporting lines, and this network learns from those")
    memory, asked, whole = encode(questions, vocabulary, slots=slots, words=words)
    numbers = {word: number for number, word in enumerate(vocabulary)}
    listed, support = np.zeros((len(questions), answer_words), np.int32), np.full((len(questions), hops), -1, np.int32)
    for row, question in enumerate(questions):
        check_indices(f"the `support` of question {row}", np.array(question.support), len(question.facts))
        items = [numbers.get(item, 0) for item in (question.answer or "").split(",")][:answer_words]
        ages = [age for index in question.support if (age := len(question.facts) - 1 - index) < slots][:hops]
        listed[row, : len(items)], support[row, : len(ages)] = items, ages
    return memory, asked, listed if answer_words > 1 else whole[:, None], support


def with_ngrams(questions: Sequence[Question], longest: int = 3) -> list[Question]:
    """Rewrites each sentence as its n-grams, for the n-gram memory network of Weston et al. (2015, appendix A).

    Args:
        questions: As from `babi` or `read_stories`.
        longest: The most words in an n-gram.

    Returns:
        The questions, in whose facts and words every run of 1 to `longest` words is a word of its own, joined by
        spaces. Build their vocabulary after this.
    """

    @functools.cache
    def runs(words: Sentence) -> Sentence:
        return tuple(" ".join(words[i : i + n]) for n in range(1, longest + 1) for i in range(len(words) - n + 1))

    return [each._replace(facts=tuple(map(runs, each.facts)), words=runs(each.words)) for each in questions]
