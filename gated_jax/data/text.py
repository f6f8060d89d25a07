"""Text as an array of symbols, at a byte a character for up to 256 different ones."""

import os
import sys
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gated_jax._checks import check_indices
from gated_jax.data.files import text_pieces

CODE_POINTS = sys.maxunicode + 1

_PIECE = 2**20


class Text(NamedTuple):
    """A text as an array of integer symbols, one for each character. `str(text)` gives the string back.

    Build one with `as_text` or `read_text`. Its methods raise `InputError` for a symbol that is not in the alphabet.

    Attributes:
        symbols: `(characters,)` indices into `alphabet`.
        alphabet: A string whose first character stands for any that is not among the others.
    """

    symbols: np.ndarray
    alphabet: str

    def __str__(self) -> str:
        return "".join(self.alphabet[symbol] for piece in self._pieces() for symbol in piece)

    def in_alphabet(self, alphabet: str) -> "Text":
        """This text coded in another `alphabet`, with symbol 0 for each character that it lacks."""
        numbers = {character: number for number, character in enumerate(alphabet)}
        table = np.array([numbers.get(each, 0) for each in self.alphabet], np.min_scalar_type(len(alphabet) - 1))
        return Text(np.concatenate([table[piece] for piece in self._pieces()]), alphabet)

    def own_alphabet(self) -> str:
        """The alphabet of the characters that occur, sorted, after the one that stands for all others."""
        counts = np.sum([np.bincount(piece, minlength=len(self.alphabet)) for piece in self._pieces()], 0)
        return self.alphabet[0] + "".join(sorted(self.alphabet[symbol] for symbol in np.flatnonzero(counts) if symbol))

    def _pieces(self) -> list[np.ndarray]:
        """NumPy would widen a whole array of indices to 64 bits."""
        check_indices("`symbols`", self.symbols, len(self.alphabet))
        return np.array_split(np.asarray(self.symbols), len(self.symbols) // _PIECE + 1)


def as_text(pieces: str | Iterable[str]) -> Text:
    """Encodes a string as integer symbols, one for each character.

    An accented letter is one character however it was typed (Unicode NFC).

    Args:
        pieces: A string, or its consecutive parts, such as lines with their line ends.

    Returns:
        A `Text` whose alphabet is the null character and then those that occur. A symbol takes one byte for an alphabet
        of up to 256.
    """
    alphabet, numbers, parts = "\0", np.zeros(CODE_POINTS, np.int32), [np.zeros(0, np.uint8)]
    for piece in [pieces] if isinstance(pieces, str) else pieces:
        points = np.frombuffer(unicodedata.normalize("NFC", piece).encode("utf-32-le", "surrogatepass"), "<u4")
        new = np.unique(points[(numbers[points] == 0) & (points > 0)])
        numbers[new] = len(alphabet) + np.arange(len(new))
        alphabet += "".join(map(chr, new))
        parts.append(numbers[points].astype(np.min_scalar_type(len(alphabet) - 1)))
    return Text(np.concatenate(parts), alphabet)


def read_text(path: str | os.PathLike[str]) -> Text:
    """Reads a text file as integer symbols, one for each character, a piece at a time.

    Args:
        path: A UTF-8 file in any language. Each line ending becomes one newline, and accents are composed (NFC).

    Returns:
        A `Text` whose alphabet is the null character and then those that occur.
    """
    return as_text(text_pieces(Path(path), copies=4))


def streams(symbols: np.ndarray, count: int) -> np.ndarray:
    """Cuts a text into consecutive rows of one length, for truncated back-propagation through time.

    Args:
        symbols: `(characters,)`, as in `Text.symbols`.
        count: The number of rows.

    Returns:
        `(count, characters // count)` symbols. A short remainder is left out.
    """
    return symbols[: len(symbols) // count * count].reshape(count, -1)


def windows(symbols: np.ndarray, length: int, *, burn_in: int = 0) -> np.ndarray:
    """Cuts a text into overlapping windows, for training on next-symbol prediction.

    The windows start `length - burn_in` apart, so that the steps after each one's burn-in cover the text. An end that
    is too short for a window is left out.

    Args:
        symbols: `(characters,)`, as in `Text.symbols`.
        length: The number of predictions in a window.
        burn_in: How many of those only warm the state up, and are not scored. It must be less than `length`.

    Returns:
        A read-only `(windows, length + 1)` view. The inputs are `[:, :-1]`, and the targets `[:, 1:]`.
    """
    return np.lib.stride_tricks.sliding_window_view(symbols, length + 1)[:: length - burn_in]
