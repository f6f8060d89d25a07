import collections
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gated_jax import units
from gated_jax.errors import RunError
from gated_jax.training import checkpoints
from gated_jax.training.folder import locked
from gated_jax.training.structure import as_json, describe
from tests.helpers import KEY, assert_same, normal, random_gate
from tests.training.toy import fit, steps_of

TREE = {"w": normal(0, 3, 2)}


def saved(directory, tree=TREE, step=1):
    checkpoints.save(directory, step, {"tree": tree}, {})
    return checkpoints.latest(directory)


def test_awkward_leaves_survive(tmp_path):
    tree = {
        "empty": np.zeros((0, 3), np.float32),
        "keys": [KEY, jax.random.key(1, impl="rbg")],
        "half": normal(0, 3).astype(jnp.bfloat16),
        "odd/name.": {2: np.array(True), 10: np.int32(-4), 11: None, 12: ()},
        "more than ten": tuple(np.arange(12, dtype=np.float32)),
    }
    checkpoint = saved(tmp_path, tree)
    for found in (checkpoint.restore("tree", tree), checkpoint.rebuild("tree")):
        assert_same(found, tree)
        assert [leaf.dtype for leaf in jax.tree.leaves(found)] == [leaf.dtype for leaf in jax.tree.leaves(tree)]


@pytest.mark.parametrize("name", ["run", "lr[0.1]/a[b]", "é %20#?*{a,b}'\":"])
def test_relative_paths_with_odd_characters_work(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert_same(saved(Path(name)).restore("tree", TREE), TREE)
    assert [path.name for path in tmp_path.iterdir()] == [Path(name).parts[0]]


def test_a_saved_step_is_never_replaced_or_silently_kept(tmp_path):
    saved(tmp_path)
    with pytest.raises(RunError, match="there already"):
        saved(tmp_path, {"w": -TREE["w"]})
    assert_same(checkpoints.latest(tmp_path).restore("tree", TREE), TREE)


def test_a_backslash_is_refused_before_training(tmp_path):
    with pytest.raises(RunError, match="backslash"):
        fit(directory=tmp_path / "a\\b")
    assert not list(tmp_path.iterdir())


def test_another_form_is_refused_though_its_arrays_would_fit(tmp_path):
    checkpoint = saved(tmp_path, random_gate(units=units.Gaussian()))
    others = {
        '"Gaussian" and is now "Bernoulli"': random_gate(units=units.Bernoulli()),
        "variance was 1.0 and is now 2.0": random_gate(units=units.Gaussian(variance=2.0)),
        '"Factored" and is now "Rotational"': random_gate("rotational", units=units.Gaussian()),
        "outward.0 was null": random_gate(units=units.Gaussian(), tied=False),
    }
    for message, other in others.items():
        with pytest.raises(RunError, match=message):
            checkpoint.restore("tree", other)


def test_the_order_of_an_ordered_dict_is_part_of_its_form():
    entries = [("a", np.float32(1)), ("b", np.float32(2))]
    assert describe(collections.OrderedDict(entries)) != describe(collections.OrderedDict(entries[::-1]))


def test_arrays_in_a_spec_keep_every_entry():
    assert as_json({"rates": np.arange(2000), "depth": np.int64(2)}) == {"rates": list(range(2000)), "depth": 2}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    directory = tmp_path_factory.mktemp("original")
    fit(directory=directory, steps=12, save_seconds=0.0)
    return directory


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def test_the_newest_three_are_kept(run):
    assert {path.name for path in (run / "checkpoints").iterdir()} == {"6", "9", "12"}


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:5])])
@pytest.mark.parametrize("pattern", ["spec/spec.json", "arrays/params_0/0", "arrays/params_0/.zarray"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(run, pattern, damage):
    damage(run / "checkpoints/12" / pattern)
    with pytest.warns(UserWarning, match="checkpoint 12 .* is damaged: going back to 9"):
        assert checkpoints.latest(run).step == 9


def test_a_damaged_or_half_written_step_is_saved_again(run):
    (run / "checkpoints/12/arrays/params_0/0").unlink()
    shutil.copytree(run / "checkpoints/12", run / "checkpoints/12.orbax-checkpoint-tmp")
    with pytest.warns(UserWarning, match="damaged"):
        resumed = fit(directory=run, steps=12)
    assert steps_of(resumed) == [3, 6, 9, 12]
    assert_same(checkpoints.latest(run).rebuild("params"), fit(steps=12).params)
    assert len(list(run.glob("checkpoints/damaged-*/12"))) == 1


def test_a_run_with_no_whole_checkpoint_is_not_started_over(run):
    for path in run.glob("checkpoints/*/spec/spec.json"):
        path.unlink()
    with pytest.raises(RunError, match=r"every checkpoint .* is damaged"):
        fit(directory=run, steps=15)
    assert len((run / "history.jsonl").read_text().splitlines()) == 4


def test_a_newer_format_is_refused_and_not_taken_for_damage(run):
    path = run / "checkpoints/12/spec/spec.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": checkpoints.FORMAT + 1}))
    with pytest.raises(RunError, match="upgrade"):
        fit(directory=run, steps=15)
    assert path.exists()


def test_a_failed_save_is_an_error_and_deletes_nothing(run, monkeypatch):
    def full(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr("orbax.checkpoint.Checkpointer.save", full)
    with pytest.raises(RunError, match=r"could not save step 15.*No space"):
        fit(directory=run, steps=15)
    assert {path.name for path in (run / "checkpoints").iterdir()} == {"6", "9", "12"}


def test_a_second_writer_is_refused_until_the_first_is_done(run):
    with ThreadPoolExecutor(1) as other:
        with locked(run), pytest.raises(RunError, match="another process"):
            other.submit(fit, directory=run, steps=12).result()
        assert other.submit(fit, directory=run, steps=12).result().step == 12
