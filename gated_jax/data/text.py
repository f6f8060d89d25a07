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
    """`symbols` index `alphabet`, a string whose first character stands for any that is not among the others.

    Its methods raise `InputError` for a symbol that is not in the alphabet.
    """

    symbols: np.ndarray
    alphabet: str

    def __str__(self) -> str:
        return "".join(self.alphabet[symbol] for piece in self._pieces() for symbol in piece)

    def in_alphabet(self, alphabet: str) -> "Text":
        """The same text in other symbols, with 0 for each character that they lack."""
        numbers = {character: number for number, character in enumerate(alphabet)}
        table = np.array([numbers.get(each, 0) for each in self.alphabet], np.min_scalar_type(len(alphabet) - 1))
        return Text(np.concatenate([table[piece] for piece in self._pieces()]), alphabet)

    def own_alphabet(self) -> str:
        """The characters that occur, in order, after the one for all others."""
        counts = np.sum([np.bincount(piece, minlength=len(self.alphabet)) for piece in self._pieces()], 0)
        return self.alphabet[0] + "".join(sorted(self.alphabet[symbol] for symbol in np.flatnonzero(counts) if symbol))

    def _pieces(self) -> list[np.ndarray]:
        """NumPy would widen a whole array of indices to 64 bits."""
        check_indices("`symbols`", self.symbols, len(self.alphabet))
        return np.array_split(np.asarray(self.symbols), len(self.symbols) // _PIECE + 1)


def as_text(pieces: str | Iterable[str]) -> Text:
    """A string, or the lines of one, as symbols. An accented letter is one character however it was typed (NFC)."""
    alphabet, numbers, parts = "\0", np.zeros(CODE_POINTS, np.int32), [np.zeros(0, np.uint8)]
    for piece in [pieces] if isinstance(pieces, str) else pieces:
        points = np.frombuffer(unicodedata.normalize("NFC", piece).encode("utf-32-le", "surrogatepass"), "<u4")
        new = np.unique(points[(numbers[points] == 0) & (points > 0)])
        numbers[new] = len(alphabet) + np.arange(len(new))
        alphabet += "".join(map(chr, new))
        parts.append(numbers[points].astype(np.min_scalar_type(len(alphabet) - 1)))
    return Text(np.concatenate(parts), alphabet)


def read_text(path: str | os.PathLike[str]) -> Text:
    """A UTF-8 file in any language, read a piece at a time."""
    return as_text(text_pieces(Path(path), copies=4))


def streams(symbols: np.ndarray, count: int) -> np.ndarray:
    """A text cut into `count` rows of one length, for truncated back-propagation. A short remainder is left out."""
    return symbols[: len(symbols) // count * count].reshape(count, -1)


def windows(symbols: np.ndarray, length: int, *, burn_in: int = 0) -> np.ndarray:
    """Rows of `length + 1` symbols, which overlap so that what follows each one's `burn_in` covers the text."""
    return np.lib.stride_tricks.sliding_window_view(symbols, length + 1)[:: length - burn_in]
