import gzip
import os
import threading
import warnings

import numpy as np
import pytest
from scipy.io import savemat

from gated_jax import _memory, data
from gated_jax.data.alignments import DNA, PROTEIN, RNA
from gated_jax.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLEAN = ">a.1\nACDE-GHK\n>b\nACNEFGHR\n>c\nTCDEFG-K\n"
STOCKHOLM = "# STOCKHOLM 1.0\n{}\n//\n"
ALIKE = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "joined": CLEAN.replace(">", "\ufeff>"),
    "loose": "\n# made today\n; by hand\n" + CLEAN.replace("E", "E \n\n").replace(">c", "; note\n>c").rstrip(),
    "mafft": CLEAN.lower(),
    "lower case with dots for gaps": CLEAN.lower().replace("-", "."),
    "dots for gaps": CLEAN.replace("-", "."),
    "soft-masked": ">a.1\nacde-GHK\n>b\nACnefgHR\n>c\nTCDEfg-k\n",
    "soft-masked with as many capitals in each": ">a.1\nacDE-GHK\n>b\nACneFGHR\n>c\nTCDEfg-K\n",
    "a2m": ">a.1\nAC..DE-GHK.\n>b\nACwyNEFGHR.\n>c\nTCw.DEFG-K.\n",
    "a3m": "#8\t1\n>ss_pred\nCCHHHHCC\n>a.1\nACDE-GHK\n>b\nACwyNEFGHR\n>c\nxTCDEFG-K\n\0",
    "stockholm": STOCKHOLM.format("#=GF CC\na.1 ACDE.GHK\nb\tACNEFGHR\n#=GR b PP 99\nc  TCDEFG.K"),
    "stockholm with dots": STOCKHOLM.format("a.1 AC..DE-GHK\nb ACw.NEFGHR\nc TC..DEFG-K"),
    "stockholm in blocks": STOCKHOLM.format(
        "a.1 ACWDE\nb AC-NE\nc TC-DE\n#=GC RF xx.xx\n\na.1 -GHK-\nb FGHRY\nc FG-K-\n#=GC RF XXXX~"
    ),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="family"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("form", ALIKE)
def test_every_form_reads_as_the_clean_file(saved, form):
    for path in saved(ALIKE[form]), saved(gzip.compress(ALIKE[form].encode()), "packed"):
        assert data.is_alignment(path)
        assert data.read_alignment(str(path)).fasta() == CLEAN


def test_symbols_index_the_alphabet_and_names_are_kept_as_they_are(saved):
    family = data.read_alignment(saved(b">x caf\xe9\nAU-\n>x\nGCU\n>x\nGCT\n"))
    assert (family.names, family.alphabet) == (["x caf\ufffd", "x", "x"], "-ACGU")
    np.testing.assert_array_equal(family.symbols, np.uint8([[1, 4, 0], [3, 2, 4], [3, 2, 4]]), strict=True)
    np.testing.assert_array_equal(family.one_hot()[0], [0, 1, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0])


@pytest.mark.parametrize(
    ("row", "given", "alphabet", "read"),
    [
        ("GATTACA", None, DNA, "GATTACA"),
        ("GATTACA", RNA, RNA, "GAUUACA"),
        ("gauuaca", DNA, DNA, "GATTACA"),
        ("GATTACA", PROTEIN, PROTEIN, "GATTACA"),
        ("GATRYNCAXXXX", None, DNA, "GAT---CA----"),
        ("GATTACAE", None, PROTEIN, "GATTACAE"),
        ("MKWVHSDA", None, PROTEIN, "MKWVHSDA"),
        ("---", RNA, RNA, "---"),
    ],
)
def test_the_alphabet_is_found_unless_given(saved, row, given, alphabet, read):
    with warnings.catch_warnings(action="ignore"):
        family = data.read_alignment(saved(f">a\n{row}"), alphabet=given)
    assert (family.alphabet, family.fasta()) == (alphabet, f">a\n{read}\n")


def test_rare_letters_become_gaps_with_one_warning(saved):
    with pytest.warns(UserWarning, match=r"7 of 12 letters .*\(2 X, ") as caught:
        family = data.read_alignment(saved(">a\nxXBZEN\n>b\nU*?-LL\n"))
    assert (len(caught), family.fasta()) == (1, ">a\n----EN\n>b\n----LL\n")


def test_lower_case_that_could_be_either_is_kept_with_a_warning_unless_the_name_tells(saved):
    with pytest.warns(UserWarning, match="lower case in 2 of its columns"):
        assert data.read_alignment(saved(">a\nLEwyK\n")).fasta() == ">a\nLEWYK\n"
    assert data.read_alignment(saved(">a\nLEwyK\n", "a.A3M")).fasta() == ">a\nLEK\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no sequences"),
        ("# only a comment\n", "no sequences"),
        (STOCKHOLM.format(""), "no sequences"),
        (">a\n>b\n", "no aligned sites"),
        (">a\n--\n", "only gaps"),
        (">a\nLE\n>b\nLEK\n>c\nLEK\n", "'b' has 3 sites and 'a' has 2; align"),
        (">a\nlek-\n>b\nle-\n", "'a' has 4 sites and 'b' has 3; align"),
        (">a\nLEK\n>b\nLwEK\n>c\nLwwE\n>d\nwwLEK", "'a' has 3 sites outside insertions and 'c' has 2; align"),
        (STOCKHOLM.format("a LEK\nb LE"), "'a' has 3 columns .* and 'b' has 2; align"),
        (STOCKHOLM.format("a LEK\nb LEK\nb LEK"), "share a name"),
        (STOCKHOLM.format("a LEK\nb"), "Could not split"),
        (STOCKHOLM.format("a LEK\n#=GC RF xx"), "RF length 2"),
        (STOCKHOLM.format("a LEK") * 2, "2 alignments"),
        (STOCKHOLM.format("a LEK") + CLEAN, "goes on after"),
        ("# STOCKHOLM 1.0\na LEK\n", "cut short"),
        (">a\nLEK\n>b\nL3K\n", "'b' holds '3'"),
        (">a\nLÉK\n", "'a' holds 'É'"),
        (">a\n" + "ACGT" * 9 + "E", "'E' at site 37, which is no nucleotide"),
        ("CLUSTAL W\n\na LEK\n", "starts with 'CLUSTAL W'"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "ended before"),
    ],
)
def test_a_fault_is_one_line_with_its_cause(saved, content, cause):
    with pytest.raises(InputError, match=cause) as caught:
        data.read_alignment(saved(content))
    assert "\n" not in str(caught.value)


def test_a_wrong_alphabet_or_path_is_refused(saved, tmp_path):
    with pytest.raises(InputError, match="'E' at site 4, which is no nucleotide"):
        data.read_alignment(saved(CLEAN), alphabet=RNA)
    with pytest.raises(InputError, match="`alphabet` must be"):
        data.read_alignment(saved(CLEAN), alphabet="ACGT")
    with pytest.raises(InputError, match="No such file"):
        data.read_alignment(tmp_path / "missing")


def test_a_file_too_large_is_refused_from_its_first_piece(saved, monkeypatch):
    packed = gzip.compress(CLEAN.encode() * 2**15, 1) * 400  # 0.5 GB unpacked
    monkeypatch.setattr(_memory, "machine_bytes", lambda: 10**9)
    with pytest.raises(InputError, match=r"needs about ([2-9]|1\d)\.\d GB"):  # gzip reads further ahead in some Pythons
        data.read_alignment(saved(packed))


def test_no_other_input_is_an_alignment(saved, tmp_path):
    np.save(tmp_path / "a.npy", np.eye(2))
    np.savez(tmp_path / "a.npz", x=np.eye(2))
    savemat(tmp_path / "a.mat", {"x": np.eye(2)})
    tables = ["", "1,2\n", "# note\n1 2\n", ">50K,sex\nyes,male\n", ">=5 <5\n-1e3 2\n", "x\n>a\n"]
    for index, content in enumerate([*tables, b"\0\0\x08\1\0\0\0\1>", b"\x1f\x8bno", gzip.compress(b"1,2\n")]):
        saved(content, str(index))
    assert [path for path in (tmp_path, tmp_path / "missing", *tmp_path.iterdir()) if data.is_alignment(path)] == []


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_left_for_the_reader(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[gzip.compress(CLEAN.encode())], daemon=True).start()
    assert not data.is_alignment(pipe)
    assert data.read_alignment(pipe).fasta() == CLEAN


def test_strings_are_not_coded_in_an_unknown_alphabet():
    with pytest.raises(InputError, match="`alphabet` must be"):
        data.Alignment.of(["ACGT"], alphabet="ACGT")
