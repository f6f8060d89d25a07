import json

import jax
import numpy as np
import pytest

import gated_jax
from gated_jax import data, recipes
from gated_jax.data.stories import errands
from gated_jax.memory import memn2n
from gated_jax.recipes.memn2n import Memn2nRecipe
from gated_jax.recipes.qrn import QrnRecipe
from tests.helpers import KEY, assert_close, assert_refused, command, metrics

STORIES = errands(np.random.default_rng(0), 300)
TYPED = "Mary went to the garden.\nJohn moved to the office.\nWhere is John?\nWhere is Mary?\n"


@pytest.fixture(scope="module")
def answerer(tmp_path_factory):
    """Trained before `no_report` takes effect."""
    folder = tmp_path_factory.mktemp("stories")
    (folder / "stories.txt").write_text(STORIES)
    assert command("train", "memn2n", "--data", folder / "stories.txt", "--out", folder / "run", "--steps", 3000) == 0
    return folder / "run"


def test_a_network_answers_a_typed_story(answerer, tmp_path):
    assert metrics(answerer)["test_error"] < 5 and metrics(answerer)["test_questions"] == 120
    assert "Attention 1" in (answerer / "report.html").read_text()
    (tmp_path / "story.txt").write_text(TYPED)
    assert command("predict", answerer, "--data", tmp_path / "story.txt", "--out", tmp_path / "answers") == 0
    assert (tmp_path / "answers").read_text() == "office\ngarden\n"


def test_ask_names_unknown_words_and_shows_the_attention(answerer, capsys):
    assert command("ask", answerer, "Mary [bold]galloped to the garden. Where is Mary?") == 0
    out, err = capsys.readouterr()
    assert "bold, galloped" in err and "where is mary? garden" in out and "Hop 3" in out


def test_an_answer_that_was_never_seen_counts_as_an_error(answerer, tmp_path):
    (tmp_path / "test.txt").write_text("Mary went to the garden.\nWhere is Mary? garden\nWhere is Mary? moon")
    assert gated_jax.load(answerer).evaluate(tmp_path / "test.txt")["test_error"] == 50


def test_attention_has_no_softmax_in_the_linear_start_alone():
    rest, _ = Memn2nRecipe.builtin(None)
    recipe = Memn2nRecipe.prepare(recipes.Memn2n(), rest)
    plan = recipe.plan(recipe.encode(rest))
    model, batch = plan.init(KEY), jax.tree.map(lambda rows: rows[:9], plan.data)
    for learner, linear in ((plan.before[0].learner, True), (plan.learner, False)):
        found = jax.jit(learner.step)(KEY, learner.init(model), batch)[1]["loss"]
        assert_close(found, memn2n.loss(KEY, model, batch, linear=linear, gaps=0.1)[0])


def test_whole_stories_are_held_out():
    train, test = ({question.story for question in part["questions"]} for part in QrnRecipe.builtin(None))
    assert (len(train), len(test), train & test) == (900, 100, set())


def test_bad_stories_are_refused(answerer, tmp_path, capsys):
    def train(text, *options):
        (tmp_path / "a.txt").write_text(text)
        return command("train", "memn2n", "--data", tmp_path / "a.txt", "--out", answerer, *options)

    assert_refused(train(TYPED), capsys, "has no answer")
    assert_refused(train("Mary left. Who left? Mary"), capsys, "one story")
    assert_refused(train(STORIES, "--tasks", 1), capsys, "folder or archive")
    assert_refused(train(STORIES.replace("Mary went", "Mary moved")), capsys, "another run")
    assert_refused(command("sample", answerer), capsys, "does not generate")


@pytest.mark.slow
def test_a_folder_of_tasks_trains_one_model_and_is_scored_on_its_test_files(tmp_path, capsys):
    for task in (1, 2, 7):
        for split, count in (("train", 250), ("test", task)):
            (tmp_path / f"qa{task}_name_{split}.txt").write_text(errands(np.random.default_rng(count), count))
    options = "--tasks", 1, 7, "--network", "qrn", "--hops", 1, "--steps", 100, "--out", tmp_path / "run"
    assert command("train", "memn2n", "--data", tmp_path, *options) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["test_questions"], figures["training_set"]) == (32, "1k")
    assert figures["test_error"] == pytest.approx((figures["test_error_task_1"] + 7 * figures["test_error_task_7"]) / 8)
    assert gated_jax.load(tmp_path / "run").evaluate(tmp_path).items() <= figures.items()
    assert gated_jax.load(tmp_path / "run").kind == "qrn" and command("ask", tmp_path / "run", TYPED) == 0
    assert len(data.babi("test", size=None, path=tmp_path)) == 3


@pytest.mark.slow
def test_a_machine_learns_from_a_file_in_any_units_and_writes_a_report(tmp_path, rng, capsys):
    bits, run = rng.integers(2, size=(200, 5, 2)), tmp_path / "run"
    np.savez(
        tmp_path / "delay.npz", x=bits * [1e-4, 255], y=np.roll(bits, 1, 1), mask=np.tile(np.arange(5) > 0, (200, 1))
    )
    options = "--hidden", 16, "--slots", 4, "--width", 3, "--steps", 400, "--learning-rate", 0.03
    assert command("train", "ntm", "--data", tmp_path / "delay.npz", "--out", run, *options) == 0
    assert metrics(run)["test_bit_error"] == 0 and "step by step" in (run / "report.html").read_text()
    assert command("predict", run, "--data", tmp_path / "delay.npz", "--out", tmp_path / "y.npz") == 0
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["y"][:, 1:], bits[:, :-1])
    np.savez(tmp_path / "bad.npz", x=bits, y=3 * bits)
    capsys.readouterr()
    assert_refused(command("evaluate", run, "--data", tmp_path / "bad.npz"), capsys, "0 and 1")
