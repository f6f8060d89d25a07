import os

import pytest

from gated_jax import _cache


@pytest.fixture
def chosen(tmp_path, monkeypatch):
    options = {}
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    monkeypatch.setattr(_cache, "_set", options.__setitem__)
    monkeypatch.setattr(_cache.platformdirs, "user_cache_path", lambda name: tmp_path / name)
    (tmp_path / "gated_jax/compiled").mkdir(0o755, parents=True)
    return options


def test_the_cache_is_private_and_loses_its_oldest_programs(tmp_path, chosen, monkeypatch):
    folder = tmp_path / "gated_jax/compiled"
    for age in range(4):
        (folder / str(age)).write_bytes(bytes(100))
        os.utime(folder / str(age), (1000 - age, 1000 - age))
    monkeypatch.setattr(_cache, "_MOST_BYTES", 250)
    _cache.keep_compiled_programs()
    assert (chosen["jax_compilation_cache_dir"], folder.stat().st_mode & 0o777) == (str(folder), 0o700)
    assert sorted(path.name for path in folder.iterdir()) == ["0", "1"]


@pytest.mark.parametrize("name", ["gated_jax", "gated_jax/compiled"])
def test_a_cache_that_anyone_could_have_written_is_not_used(tmp_path, chosen, name):
    (tmp_path / name).chmod(0o777)
    _cache.keep_compiled_programs()
    assert "jax_compilation_cache_dir" not in chosen
