import functools
import gc

import grain
import jax
import jax.extend
import numpy as np
import pytest

from gated_jax import data, training
from gated_jax.training import checksum as checksums
from gated_jax.training import stepping
from tests.helpers import assert_close, assert_same, normal
from tests.training.toy import BATCHES, DATA, KEYS, LEARNER, POPULATION, fit


@pytest.fixture
def mapped(tmp_path):
    for index, array in enumerate(DATA):
        np.save(tmp_path / f"{index}.npy", array.astype(float))
    return tuple(np.load(tmp_path / f"{index}.npy", mmap_mode="r") for index in range(2))


def counting():
    """The toy learner, and the shapes that its step has been traced with."""

    def step(key, state, batch):
        shapes.append(batch[0].shape)
        return LEARNER.step(key, state, batch)

    shapes = []
    return LEARNER._replace(step=step), shapes


@pytest.mark.parametrize(
    "options", [{}, {"key": KEYS, "params": POPULATION}, {"key": KEYS, "params": POPULATION, "same_batches": True}]
)
def test_arrays_on_disk_give_the_batches_of_arrays_in_memory(mapped, options):
    options = options | {"steps": 70, "log_every": 60}
    assert_close(fit(mapped, **options).params, fit(**options).params, 1e-6)


def test_a_run_moves_between_memory_and_disk(mapped, tmp_path, monkeypatch):
    fit(steps=4, directory=tmp_path / "run")
    monkeypatch.setattr(checksums, "_BYTES_AT_ONCE", 50)
    assert_close(fit(mapped, directory=tmp_path / "run").params, fit().params, 1e-6)


def test_an_array_far_larger_than_memory_is_never_read_whole(tmp_path):
    rows = 2 * 10**9
    x = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(rows, 30))  # 240 GB that take no room
    seen = training.Learner(training.State, lambda key, state, batch: (state, {"loss": batch.size + batch.sum()}))
    assert fit(x, learner=seen, batch_size=8).history[-1]["loss"] == 240


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_regrouped_rows_keep_their_order_and_compile_once(tmp_path, monkeypatch, backend):
    def uneven():
        for _ in range(4):
            yield from BATCHES

    learner, shapes = counting()
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    for steps in (4, 11):
        result = fit(uneven(), learner=learner, batch_size=7, steps=steps, directory=tmp_path)
    even = [tuple(array[np.arange(7 * i, 7 * i + 7) % 20] for array in DATA) for i in range(11)]
    assert_same(result.params, fit(even, steps=11).params)
    assert shapes == [(7, 3)]


def test_mixed_lengths_compile_once_when_padded():
    sequences = [normal(length, length, 3) for length in (2, 5, 1, 4)]
    x, mask = data.padded(sequences)
    assert x.shape == (4, 5, 3) and not x[~mask].any()
    assert_same([row[real] for row, real in zip(x, mask, strict=True)], sequences)
    learner, shapes = counting()
    fit([(x := data.padded([each], length=6)[0], x[..., :2]) for each in sequences], learner=learner)
    assert shapes == [(1, 6, 3)]
    with pytest.raises(ValueError, match="has 5 steps"):
        data.padded(sequences, length=4)


def test_a_loader_may_reuse_its_buffer_and_is_not_read_past_a_callback():
    def loader():
        buffer = np.zeros(2)
        while True:
            read.append(1)
            buffer += 1
            yield buffer

    read, at_callback = [], []
    seen = training.Learner(training.State, lambda key, state, batch: (state, {"loss": batch[0]}))
    result = fit(loader(), learner=seen, steps=70, log_every=60, callbacks=[lambda *_: at_callback.append(len(read))])
    assert [record["loss"] for record in result.history] == [30.5, 65.5]
    assert at_callback == [60, 70]


def test_batches_on_the_device_and_from_grain_train_alike():
    rows = grain.MapDataset.source(list(zip(*DATA, strict=True))).batch(8)
    assert_same(fit(rows.to_iter_dataset()).params, fit(BATCHES).params)
    assert_same(fit(jax.device_put(BATCHES)).params, fit(BATCHES).params)


@pytest.mark.slow
def test_the_programs_of_old_learners_are_let_go(monkeypatch):
    monkeypatch.setattr(stepping, "_compiled", functools.lru_cache(1)(stepping._compiled.__wrapped__))
    counts = []
    for _ in range(4):
        fit(learner=counting()[0], steps=1)
        gc.collect()
        counts.append(len(jax.extend.backend.get_backend().live_executables()))
    assert counts[3] - counts[1] <= 2  # each learner's tiny `init` is kept for longer


def test_an_rbg_key_gives_the_same_batches_however_the_run_is_cut_up(mapped, tmp_path):
    key = jax.random.key(3, impl="rbg")
    unbroken = fit(key=key, log_every=7).params
    fit(key=key, steps=4, directory=tmp_path / "run")
    assert_same(fit(key=key, directory=tmp_path / "run").params, unbroken)
    assert_close(fit(mapped, key=key).params, unbroken, 1e-6)
    keys = jax.random.split(key, 3)
    alone = fit(key=keys[2], params=training.member(POPULATION, 2)).params
    assert_close(training.member(fit(key=keys, params=POPULATION).params, 2), alone)
