"""Stories with questions, in the format of bAbI (Weston et al. 2015)."""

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
_SENTENCE_END = re.compile(
    r"(?<=[.!])(?<!\b[dm]r\.)(?<!\bm[rs]s\.)(?<!\b(?:ms|st)\.)\s+|(?<=[\u3002\u0964\u06d4])\s*(?=\w)"
)
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"  # Chinese and Japanese
_JOINED_LETTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
_PLAIN_MARKS = str.maketrans({"\ufeff": "", "\N{RIGHT SINGLE QUOTATION MARK}": "'", "\N{ARABIC QUESTION MARK}": "?"})


class Question(NamedTuple):
    """One question about a story, with all the statements before it. A sentence is a tuple of lower-case words.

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
    """Reads the questions from a file of stories in the format of bAbI (Weston et al. 2015).

    Args:
        path: A UTF-8 file with numbered statements, `1 Mary went to the garden.`, and questions,
            `2 Where is Mary?<tab>garden<tab>1`. `parse_stories` describes the looser forms that are read too.

    Returns:
        A `Question` for each question in the file, in order.

    Raises:
        InputError: The file cannot be read, has a malformed line, or holds no question.
    """
    return parse_stories("".join(text_pieces(Path(path))), source=str(path))


def parse_stories(text: str, *, source: str = "the text") -> list[Question]:
    """Parses the questions in a text of stories in the format of bAbI (Weston et al. 2015).

        1 Mary went to the garden.
        2 Where is Mary?<tab>garden<tab>1

    Line 1 starts a story. After a question come its answer and, optionally, the lines that support it. Spaces will do
    for tabs, and the numbers may be left out: then an empty line starts a story.

    Args:
        text: The stories.
        source: What error messages call the text.

    Returns:
        A `Question` for each question in the text, in order.

    Raises:
        InputError: A line is malformed, or there is no question.
    """
    lines = unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS).lower().splitlines()
    if _is_dialog(lines):
        raise InputError(
            f"{source} looks like dialog bAbI, with a turn and its reply on each line, and that format is not read. "
            "If those are questions, end each with a question mark"
        )
    if _lacks_spaces(lines, _JOINED_LETTERS):
        raise InputError(f"{source} is in a script that does not part its words: put spaces between them")
    words_of = _characters if _lacks_spaces(lines, _IDEOGRAPHS) else _words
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
        if rest.strip() == ".":  # a stray mark in a statement
            asks = ""
        elif not asks and "\t" in line.strip():
            told, asks, rest = line.strip().partition("\t")
        sentences = [words for part in _SENTENCE_END.split(told) if (words := words_of(part))]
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


def _characters(sentence: str) -> Sentence:
    return _words(re.sub(f"[{_IDEOGRAPHS}]", r" \g<0> ", sentence))


def _lacks_spaces(lines: list[str], script: str) -> bool:
    """Whether most lines are in this script, and most of those have no space between two of its letters."""
    letter, gap = re.compile(f"[{script}]"), re.compile(f"[{script}] +[{script}]")
    written = [line for line in lines if not line.isascii() and letter.search(line.partition("\t")[0])]
    return 2 * len(written) > sum(map(bool, lines)) and 2 * sum(bool(gap.search(each)) for each in written) < len(
        written
    )


def _is_dialog(lines: list[str]) -> bool:
    """Whether no line is marked as a question or cites support, and some reply is a phrase that no statement holds."""
    rows = [line.strip().split("\t") for line in lines]
    if any("?" in row[0] or len(row) > 2 for row in rows):
        return False
    told = {word for row in rows if len(row) == 1 for word in _words(row[0])}
    replies = (_words(row[1].split(",")[0].rstrip("0123456789 ")) for row in rows if len(row) == 2)
    return any(len(reply) > 1 and not told.issuperset(reply) for reply in replies)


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
