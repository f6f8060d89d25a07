import json

import jax
import numpy as np
import pytest

import gated_jax
from gated_jax import recipes, recurrent
from gated_jax.recipes.mrnn import MrnnRecipe
from tests.helpers import assert_refused, command, metrics

LINE = "<b>дом 门 stands</b>\n"


def train(folder, *options):
    (folder / "a.txt").write_text(LINE * 200, "utf-8")
    return command(
        "train", "mrnn", "--data", folder / "a.txt", "--out", folder / "run", "--hidden", 24, "--length", 20, *options
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    assert train(folder, "--weight-decay", 0) == 0
    return folder / "run"


def test_it_learns_a_text_and_writes_it_again(run, tmp_path, capsys):
    assert metrics(run)["test_bits_per_char"] < 0.2 and metrics(run)["test_characters"] == 20 * len(LINE)
    assert "&lt;b&gt;дом" in (report := (run / "report.html").read_text("utf-8")) and "<b>" not in report
    assert command("sample", run, "--prompt", LINE[:5], "--temperature", 0, "--count", 2 * len(LINE) - 5) == 0
    assert capsys.readouterr().out == 2 * LINE + "\n"
    assert command("sample", run, "--prompt", "é", "--temperature", 50, "--out", tmp_path / "out.txt") == 0
    assert "never seen 'é'" in capsys.readouterr().err
    assert set((tmp_path / "out.txt").read_text("utf-8")[1:]) == set(LINE)


def test_unseen_characters_are_counted_and_paid_for(run, tmp_path, capsys):
    (tmp_path / "other.txt").write_text(LINE + "é" * len(LINE), "utf-8")
    assert command("evaluate", run, "--data", tmp_path / "other.txt") == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["test_unseen_characters"] == len(LINE) and 10 < figures["test_bits_per_char"] < 30


def test_a_short_text_starts_at_letter_counts_and_a_surprise_costs_little_more(tmp_path, rng):
    (tmp_path / "a.txt").write_text("".join(rng.choice(list("aaaabbcde"), 1000)))
    known, test = MrnnRecipe.datasets(settings := recipes.Mrnn(data=tmp_path / "a.txt", hidden=3))
    recipe = MrnnRecipe.prepare(settings, known)
    train, test = recipe.encode(recipe.split_validation(known)[0]), recipe.encode(test)
    model = recipe.plan(train).init(jax.random.key(0))
    assert recipe.score(model, test) == pytest.approx(recipe.baseline(train, test), 1e-5)
    sure_of_a = model.replace(oh=model.oh.replace(bias=model.oh.bias.at[1].set(50)))
    expected = -np.log2(recipe.floor[test] + (1 - recipe.floor.sum()) * (test == 1)).mean()
    assert (
        recipe.score(sure_of_a, test) == pytest.approx(expected, 1e-4) and expected < recipe.baseline(train, test) + 1
    )
    with pytest.raises(ValueError, match="floor"):
        recurrent.bits(model, test, floor=np.ones(6))


@pytest.mark.slow
def test_hessian_free_trains_through_the_command(tmp_path):
    assert train(tmp_path, "--optimizer", "hessian-free", "--steps", 12, "--batch-size", 16) == 0
    run = gated_jax.load(tmp_path / "run")
    assert run.metrics["test_bits_per_char"] < 1 and len([each["damping"] for each in run.history]) == 12


def test_what_cannot_be_done_is_refused(run, tmp_path, capsys):
    assert_refused(train(tmp_path, "--batch-size", 1000), capsys, "at least 21000 characters")
    assert_refused(command("sample", run, "--temperature", -1), capsys, "temperature")
    assert_refused(command("predict", run, "--data", "a.txt", "--out", tmp_path / "b"), capsys, "nothing to predict")
    (tmp_path / "empty.txt").touch()
    assert_refused(command("evaluate", run, "--data", tmp_path / "empty.txt"), capsys, "empty")
