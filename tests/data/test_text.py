import tracemalloc
import unicodedata

import numpy as np
import pytest

from gated_jax import data
from gated_jax.errors import InputError

CLEAN = "Déjà vu: 门控网络 🙂\nनमस्ते\n"


@pytest.mark.parametrize("text", [CLEAN, "\ufeff" + CLEAN.replace("\n", "\r\n"), unicodedata.normalize("NFD", CLEAN)])
def test_a_file_as_people_save_it_reads_like_the_clean_one(text, tmp_path):
    (tmp_path / "a.txt").write_bytes(text.encode())
    assert str(data.read_text(tmp_path / "a.txt")) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused(encoding, tmp_path):
    (tmp_path / "a.txt").write_bytes("Déjà vu".encode(encoding))
    with pytest.raises(InputError, match="UTF-8"):
        data.read_text(tmp_path / "a.txt")


def test_an_alphabet_outgrows_a_byte_and_unseen_characters_become_zero():
    pieces = ["abc\n", "".join(map(chr, range(0x4E00, 0x5000))), "cab"]
    text = data.as_text(pieces)
    assert str(text) == "".join(pieces)
    assert text._replace(symbols=text.symbols[-2:]).own_alphabet() == "\0ab"
    assert data.as_text("bad").in_alphabet("\0ab").symbols.tolist() == [2, 1, 0]


def test_a_large_text_loads_in_a_small_multiple_of_its_size(tmp_path):
    (tmp_path / "a.txt").write_text("🙂" + "one long line " * 2_000_000, "utf-8")
    tracemalloc.start()
    text = data.read_text(tmp_path / "a.txt")
    text.in_alphabet(text.own_alphabet())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(text.symbols) == 28_000_001 and peak < 4 * 28e6


def test_windows_score_each_symbol_once_after_their_burn_in():
    assert data.windows(np.arange(13), 6, burn_in=3)[:, 4:].ravel().tolist() == list(range(4, 13))
