import itertools

import numpy as np
import pytest

import gated_jax
from gated_jax.data import read_alignment
from gated_jax.errors import InputError
from tests.helpers import assert_refused, command


@pytest.mark.slow
def test_an_rna_family_gives_its_base_pair_its_probabilities_fasta_and_a_report(tmp_path, rng, capsys):
    symbols = rng.integers(4, size=(1500, 6))
    symbols[:, 4] = 3 - symbols[:, 1]
    family, folder = tmp_path / "family.fa", tmp_path / "run"
    family.write_text("".join(f">s{n}\n{''.join('ACGU'[i] for i in row)}\n" for n, row in enumerate(symbols)))
    options = "--test-data", family, "--no-weighted", "--steps", 2000, "--hidden", 12, "--prior", 2
    assert command("train", "rbm", "--data", family, "--out", folder, *options) == 0
    run = gated_jax.load(folder)
    assert run.metrics["test_log_likelihood"] == pytest.approx(-5 * np.log(4), abs=0.4)
    assert (folder / "report.html").read_text().count("data:image/png") == 5

    every = ["".join(each) for each in itertools.product("-ACGU", repeat=6)]
    assert np.exp(run.predict(sequence=every)["log_probability"]).sum() == pytest.approx(1, abs=1e-3)
    (tmp_path / "mutants.fa").write_text(">paired, too\nAGAACA\n>broken\nagaaaa\n".upper())
    assert command("predict", folder, "--data", tmp_path / "mutants.fa", "--out", tmp_path / "scores.npz") == 0
    scores = np.load(tmp_path / "scores.npz")
    assert scores["name"].tolist() == ["PAIRED, TOO", "BROKEN"] and np.diff(scores["log_probability"]) < -2

    assert command("sample", folder, "--out", tmp_path / "new.fasta", "--count", 200) == 0
    drawn = read_alignment(tmp_path / "new.fasta")
    assert drawn.symbols.shape == (200, 6) and np.mean(drawn.symbols[:, 1] + drawn.symbols[:, 4] == 5) > 0.85

    capsys.readouterr()
    assert command("couplings", folder, "--apart", 2) == 0
    header, best, *others = capsys.readouterr().out.splitlines()
    assert (header, best[:4], len(others)) == ("first,second,score", "2,5,", 9)
    with pytest.raises(InputError, match="5 sites and the model 6"):
        run.predict(sequence=["ACGUA"])


def test_unaligned_sequences_are_refused_before_anything_is_written(tmp_path, capsys):
    (tmp_path / "raw.fa").write_text(">a\nACDEFG\n>b\nACDEFG\n>c\nACD\n")
    assert_refused(
        command("train", "rbm", "--data", tmp_path / "raw.fa", "--out", tmp_path / "run"), capsys, "not aligned"
    )
    assert not (tmp_path / "run").exists()
