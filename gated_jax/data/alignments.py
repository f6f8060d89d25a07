"""Aligned families of protein or nucleotide sequences. Biopython parses the files, and this says what they mean."""

import collections
import gzip
import io
import os
import re
import string
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gated_jax._memory import check_fits
from gated_jax.data.files import PARSED_COPIES, opened
from gated_jax.errors import InputError

PROTEIN, DNA, RNA = "-ACDEFGHIKLMNPQRSTVWY", "-ACGT", "-ACGU"

_EXPECTED = "aligned FASTA, A2M, A3M or Stockholm"
_GAPS, _UNKNOWN = "-.~_", "*?"
_STRAY = re.compile(f"[^A-Za-z{re.escape(_GAPS + _UNKNOWN)}]")
_NUCLEOTIDE_CODES = "ACGTUNRYSWKMBDHVX"
_HEADER = "# STOCKHOLM 1.0"
_COMMENT = re.compile(r"[#;](?! STOCKHOLM|=GC\s+RF\s)")  # and every annotation but the reference line
_STRUCTURE = re.compile(r"(ss_(pred|conf|dssp)|sa_dssp)\b")  # what HH-suite writes as if it were a sequence
_NO_INSERTIONS = str.maketrans("", "", string.ascii_lowercase + ".")


class Alignment(NamedTuple):
    """A multiple sequence alignment of proteins or nucleotides. Build one with `read_alignment` or `Alignment.of`.

    Attributes:
        names: Each sequence's name.
        symbols: `(sequences, sites)` uint8 indices into `alphabet`.
        alphabet: A string with the letter of each state, the gap first.
    """

    names: list[str]
    symbols: np.ndarray
    alphabet: str

    def one_hot(self) -> np.ndarray:
        """The one-hot code `(sequences, sites * states)` in float32, with each site's states side by side."""
        states = len(self.alphabet)
        check_fits(f"coding {len(self.symbols):,} sequences one-hot", 4 * states * self.symbols.size)
        coded = np.eye(states, dtype=np.float32)[self.symbols]
        return coded.reshape(len(coded), self.symbols.shape[1] * states)

    @classmethod
    def of(cls, sequences: Sequence[str], *, alphabet: str | None = None) -> "Alignment":
        """Builds an alignment from aligned strings, which are named by their numbers, from 1.

        Args:
            sequences: Strings of one length. As in `read_alignment`, ambiguous and rare letters become gaps.
            alphabet: "-ACDEFGHIKLMNPQRSTVWY", "-ACGT" or "-ACGU". By default it is found from the letters.
        """
        names, source = [str(number + 1) for number in range(len(sequences))], "the input"
        if not names or not all(isinstance(each, str) and each for each in sequences):
            raise InputError("give one or more aligned sequences, as strings")
        return _coded(source, names, _matrix(source, names, list(sequences), "sites"), alphabet)

    def sequences(self) -> list[str]:
        """Each sequence as a string of letters and gaps."""
        return [row.tobytes().decode() for row in _codes(self.alphabet)[self.symbols]]

    def fasta(self) -> str:
        """The text of an aligned FASTA file, with each sequence on one line."""
        return "".join(f">{name}\n{row}\n" for name, row in zip(self.names, self.sequences(), strict=True))


def read_alignment(path: str | os.PathLike[str], *, alphabet: str | None = None) -> Alignment:
    """Reads protein or nucleotide sequences from an aligned FASTA, A2M, A3M or Stockholm file, gzipped or not.

    Ambiguous and rare letters become gaps, with a warning. Insertions are left out: those that A2M, A3M and Stockholm
    write as lower case and dots, and the columns that an RF line marks. A FASTA file that is all in lower case, or is
    soft-masked, keeps its letters.

    Args:
        path: The file. Only where its content allows both readings of lower case does a name that ends in .a2m or .a3m
            decide.
        alphabet: "-ACDEFGHIKLMNPQRSTVWY", "-ACGT" or "-ACGU". By default it is found from the letters. T and U are one
            nucleotide.

    Returns:
        An `Alignment`. A sequence's name is its whole title line.

    Raises:
        InputError: The file cannot be read, or its sequences are not aligned.
    """
    with opened(path := Path(path), _EXPECTED):
        lines = _lines(_read(path))
        if not lines:
            raise ValueError("it holds no sequences")
        if any("\0" in line for line in lines):
            raise ValueError("it holds zero bytes: save it as UTF-8 text, with one alignment in a file")
        if not lines[0].startswith((">", _HEADER)):
            raise ValueError(f"it starts with {lines[0][:30]!r}, not with '>' or {_HEADER!r}")
        names, letters = (_stockholm if lines[0].startswith(_HEADER) else _fasta)(path, lines)
        if not letters.size:
            raise ValueError("it holds no aligned sites")
    return _coded(path, names, letters, alphabet)


def is_alignment(path: str | os.PathLike[str]) -> bool:
    """Tells whether a file starts as a FASTA, A2M, A3M or Stockholm alignment does.

    Args:
        path: The file, gzipped or not.

    Returns:
        Whether it does. It is false for a file that cannot be read, and for a pipe, which it leaves unread.
    """
    try:
        with opened(path := Path(path), _EXPECTED):
            if not path.is_file():
                return False
            with path.open("rb") as file:
                lines = _lines(_text(file).read(2**18))
    except InputError:
        return False
    if not lines or not lines[0].startswith(">"):
        return bool(lines) and lines[0].startswith(_HEADER)
    row = next((line for line in lines if not line.startswith(">")), "")  # a table's header may start with ">" too
    return not re.search("[,;\t]", row) and sum(map(str.isdigit, row)) <= sum(map(str.isalpha, row)) / 2


def _text(file: io.BufferedReader) -> io.TextIOWrapper:
    """Only a name can hold bytes that are not UTF-8 and still be read, so they are no reason to refuse a file."""
    return io.TextIOWrapper(gzip.open(file) if file.peek(1)[:1] == b"\x1f" else file, "utf-8", "replace")


def _read(path: Path) -> str:
    """A file's text. Its first piece tells how large it will be once unpacked, so one too large is refused at once."""
    with path.open("rb") as file, _text(file) as text, io.StringIO() as found:
        while found.write(text.read(2**22)):
            scale = max(path.stat().st_size / file.tell(), 1) if file.seekable() else 1
            check_fits(f"reading {path}", PARSED_COPIES * scale * found.tell())
        return found.getvalue()


def _lines(text: str) -> list[str]:
    """The lines that matter. Joined files have a BOM in the middle, and MMseqs2 ends a file with a zero byte."""
    lines = map(str.strip, text.replace("\ufeff", "").removesuffix("\0").split("\n"))
    return [line for line in lines if line and not _COMMENT.match(line)]


def _fasta(path: Path, lines: list[str]) -> tuple[list[str], np.ndarray]:
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    records = [record for record in SimpleFastaParser(iter(lines)) if not _STRUCTURE.match(record[0])]
    if not records:
        raise ValueError("it holds no sequences")
    names, rows = map(list, zip(*records, strict=True))
    named = bool({".a2m", ".a3m"} & {suffix.lower() for suffix in path.suffixes})  # this only ever breaks a tie
    if (named or _odd_rows(rows)) and any(row != row.lower() for row in rows):
        matches = [row.translate(_NO_INSERTIONS) for row in rows]
        if len(_odd_rows(matches)) < max(len(_odd_rows(rows)), 1):
            return names, _matrix(path, names, matches, "sites outside insertions")
    letters = _matrix(path, names, rows, "sites")
    inserted = _insert_columns(letters)
    if inserted.any() and not (letters[:, inserted] == ord(".")).any():
        doubt = f"{path} has lower case in {inserted.sum():,} of its columns but no dots, so they are kept as sites"
        warnings.warn(f"{doubt}: if they are insertions, end its name with .a2m", stacklevel=3)
        return names, letters
    return names, letters[:, ~inserted]


def _stockholm(path: Path, lines: list[str]) -> tuple[list[str], np.ndarray]:
    from Bio.AlignIO.StockholmIO import StockholmIterator

    if (count := sum(line.startswith(_HEADER) for line in lines)) > 1:
        raise InputError(f"{path} holds {count:,} alignments: give each a file of its own")
    if "//" not in lines:
        raise ValueError("it is cut short, with no '//' at its end")
    if "//" in lines[:-1]:
        raise ValueError("it goes on after the '//' that ends an alignment")
    # Biopython would turn dots into dashes, and so insertions into deletions. It splits a line only at a space.
    body = "\n".join(lines[1:]).replace(".", "\0").replace("\t", " ")
    parser = StockholmIterator(io.StringIO(f"{_HEADER}\n{body}"))

    def rows() -> tuple[list[str], np.ndarray]:
        names, found = ([each.replace("\0", ".") for each in part] for part in (parser.ids, parser.sequences.values()))
        return names, _matrix(path, names, found, "columns (Stockholm joins the lines that share a name)")

    try:
        parsed = next(parser)
    except StopIteration:
        raise ValueError("it holds no sequences") from None
    except ValueError as error:
        if hasattr(parser, "sequences"):
            rows()  # unlike Biopython, this names the sequences whose lengths differ
        raise ValueError(" ".join(str(error).replace("\0", ".").split())[:120]) from error
    names, letters = rows()
    reference = parsed.column_annotations.get("reference_annotation")
    inserted = np.isin(list(reference.replace("\0", ".")), list(_GAPS)) if reference else _insert_columns(letters)
    return names, letters[:, ~inserted]


def _odd_rows(rows: list[str]) -> list[int]:
    """Those that are not of the commonest length."""
    ((usual, _),) = collections.Counter(map(len, rows)).most_common(1)
    return [index for index, row in enumerate(rows) if len(row) != usual]


def _matrix(path: Path | str, names: list[str], rows: list[str], unit: str) -> np.ndarray:
    """Rows of one length as ASCII codes."""
    for name, row in zip(names, rows, strict=True):
        if stray := _STRAY.search(row):
            raise InputError(f"{path}: {name[:40]!r} holds {stray[0]!r}, which is no amino acid, nucleotide or gap")
    if odd := _odd_rows(rows):
        usual = min(set(range(len(odd) + 1)) - set(odd))
        first, second = (f"{names[row][:40]!r} has {len(rows[row]):,}" for row in (usual, odd[0]))
        raise InputError(
            f"{path} is not aligned: {first} {unit} and {second}; align the sequences first, as with MAFFT or hmmalign"
        )
    return _codes("".join(rows)).reshape(len(rows), len(rows[0]))


def _insert_columns(letters: np.ndarray) -> np.ndarray:
    """Lower case and dots each mark insertions only if they never share a column with capitals."""
    upper, lower, dots = (
        _any_of(kind)[letters].any(0) for kind in (string.ascii_uppercase, string.ascii_lowercase, ".")
    )
    if not upper.any() or (upper & lower).any():
        return np.zeros_like(upper)
    return lower if (upper & dots).any() else lower | dots


def _coded(path: Path | str, names: list[str], letters: np.ndarray, alphabet: str | None) -> Alignment:
    if alphabet not in (None, PROTEIN, DNA, RNA):
        raise InputError(f"`alphabet` must be {PROTEIN!r}, {DNA!r} or {RNA!r}, not {alphabet!r}")
    letters = _codes(bytes(range(128)).decode().upper())[letters]
    counts = collections.Counter({chr(code): int(n) for code, n in enumerate(np.bincount(letters.ravel())) if n})
    if not alphabet and counts.keys() <= set(_GAPS + _UNKNOWN):
        raise InputError(f"{path} holds only gaps")
    alphabet = alphabet or _alphabet_of(counts)
    known = alphabet if alphabet == PROTEIN else DNA + RNA
    if alphabet != PROTEIN and (foreign := _any_of(_amino_acids_only(counts))[letters]).any():
        row, site = np.unravel_index(foreign.argmax(), foreign.shape)
        found = f"{names[row][:40]!r} holds {chr(letters[row, site])!r} at site {site + 1}"
        raise InputError(f"{path}: {found}, which is no nucleotide, and the alphabet is {alphabet!r}")
    if rare := {letter: count for letter, count in counts.most_common() if letter not in known + _GAPS}:
        listed = ", ".join(f"{count:,} {letter}" for letter, count in rare.items())
        share = f"{sum(rare.values()):,} of {letters.size:,}"
        warnings.warn(f"{path}: {share} letters are ambiguous or rare, and are read as gaps ({listed})", stacklevel=3)
    table = np.zeros(128, np.uint8)
    table[_codes(known)] = np.arange(len(known)) % len(alphabet)
    return Alignment(names, table[letters], alphabet)


def _alphabet_of(counts: collections.Counter[str]) -> str:
    """Most of the codes for ambiguous nucleotides are amino acids too, so shares decide. A protein's is about 0.3."""
    total = sum(count for letter, count in counts.items() if letter.isalpha() and letter != "X")
    if sum(counts[letter] for letter in "ACGTUN") <= total * (0.95 if _amino_acids_only(counts) else 0.7):
        return PROTEIN
    return RNA if counts["U"] > counts["T"] else DNA


def _amino_acids_only(counts: collections.Counter[str]) -> str:
    return "".join(letter for letter in counts if letter.isalpha() and letter not in _NUCLEOTIDE_CODES)


def _codes(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("ascii"), np.uint8)


def _any_of(characters: str) -> np.ndarray:
    """A table of whether each ASCII code is among these."""
    return np.isin(np.arange(128), _codes(characters))
