"""Stories with questions, in the format of bAbI (Weston et al. 2015).

    1 Mary went to the garden.
    2 Where is Mary?<tab>garden<tab>1

Line 1 starts a story. After a question come its answer and, optionally, the lines that support it. In a story that is
typed by hand, spaces will do for tabs, and the numbers may be left out: then an empty line starts a story.
"""

import functools
import os
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gated_jax.data.files import text_pieces
from gated_jax.errors import InputError

Sentence = tuple[str, ...]

_NUMBERED = re.compile(r"\s*(\d+)[.):]?\s+(.*)")
_SENTENCE_END = re.compile(r"(?<=[.!])(?<!\b[dm]r\.)(?<!\bm[rs]s\.)(?<!\b(?:ms|st)\.)\s+")
_PLAIN_MARKS = str.maketrans({"\ufeff": "", "\N{RIGHT SINGLE QUOTATION MARK}": "'", "\N{ARABIC QUESTION MARK}": "?"})


class Question(NamedTuple):
    """One question, with all that was told before it. Words are in lower case.

    Attributes:
        facts: The story's statements so far, oldest first.
        words: The question.
        answer: One item, even where it is a list such as `n,e`; `None` if it is not given.
        support: The indices in `facts` of those that the answer rests on.
        story: The number of its story in the text, from 0.
    """

    facts: tuple[Sentence, ...]
    words: Sentence
    answer: str | None
    support: tuple[int, ...]
    story: int


def read_stories(path: str | os.PathLike[str]) -> list[Question]:
    """The questions in a file."""
    return parse_stories("".join(text_pieces(Path(path))), source=str(path))


def parse_stories(text: str, *, source: str = "the text") -> list[Question]:
    """The questions in a text."""
    lines = unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS).lower().splitlines()
    numbered = bool(_NUMBERED.match(next(filter(str.strip, lines), "")))
    questions: list[Question] = []
    facts: list[Sentence] = []
    places: dict[int, int] = {}  # from a line's number in its story to its index among the facts
    story, number = -1, 0
    for index, line in enumerate(lines, 1):
        if not line.strip():
            number = number if numbered or not questions or questions[-1].story < story else 0
            continue
        where, number = f"{source}, line {index}", number + 1
        if numbered:
            number, line = _number(line, number, where)
        if number == 1:
            story, facts, places = story + 1, [], {}
        told, asks, rest = line.partition("?")
        if not asks and "\t" in line.strip():
            told, asks, rest = line.strip().partition("\t")
        sentences = [words for part in _SENTENCE_END.split(told) if (words := _words(part))]
        if not sentences:
            raise InputError(f"{where} has no words")
        if asks:
            facts += sentences[:-1]
            questions.append(_question(tuple(facts), sentences[-1], rest, places, story, where))
        else:
            places[number] = len(facts)
            facts += sentences
    if not questions:
        raise InputError(f"{source} holds no question: end each with a question mark")
    return questions


@functools.lru_cache(maxsize=2**14)
def _words(sentence: str) -> Sentence:
    """Runs of letters, marks and digits. `\\w` would cut a word at each of its combining marks."""
    kept = "".join(each if each in "'_" or unicodedata.category(each)[0] in "LMN" else " " for each in sentence)
    return tuple(word for run in kept.split() if (word := run.strip("'")))


def _number(line: str, expected: int, where: str) -> tuple[int, str]:
    match = _NUMBERED.match(line)
    if not match or match[1] not in ("1", str(expected)):
        raise InputError(f"{where} should start with the number {expected}, or with 1 for a new story")
    return int(match[1]), match[2]


def _question(
    facts: tuple[Sentence, ...], words: Sentence, rest: str, places: dict[int, int], story: int, where: str
) -> Question:
    if "?" in rest:
        raise InputError(f"{where} holds two questions: give each its own line")
    if not facts:
        raise InputError(f"{where} asks a question before its story has told anything")
    said, tab, cited = rest.strip().partition("\t")
    if not tab and (typed := re.fullmatch(r"(.+?)\s+(\d[\d\s,]*)", said)):
        said, cited = typed.groups()
    if len(_SENTENCE_END.split(said.strip())) > 1:
        raise InputError(f"{where} goes on after its answer: start a new line there")
    support = [places.get(int(field)) if field.isdecimal() and len(field) < 10 else None for field in _words(cited)]
    if None in support:
        raise InputError(
            f"{where} gives {_words(cited)[support.index(None)]} as support, which is no earlier statement"
        )
    answer = ",".join(" ".join(item) for item in map(_words, said.split(",")) if item) or None
    return Question(facts, words, answer, tuple(place for place in support if place is not None), story)


def errands(rng: np.random.Generator, stories: int) -> str:
    """Generated stories, in which people move about and are asked after. They resemble bAbI's task 1."""
    people, places = ("Mary", "John", "Sandra", "Daniel"), ("garden", "kitchen", "office", "hallway", "bedroom")
    lines = []
    for _ in range(stories):
        whereabouts: dict[str, str] = {}
        for number in range(1, 13):
            place = rng.choice(places)
            if number % 3:
                whereabouts[person := rng.choice(people)] = place
                lines.append(f"{number} {person} {rng.choice(('went', 'moved', 'walked'))} to the {place}.")
            else:
                person = rng.choice(list(whereabouts))
                lines.append(f"{number} Where is {person}?\t{whereabouts[person]}")
    return "\n".join(lines)
