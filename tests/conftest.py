import os
import pkgutil
import tempfile

import jax
import numpy as np
import pytest
from jaxtyping import install_import_hook

import gated_jax
from gated_jax import _cache

jax.config.update("jax_default_matmul_precision", "highest")  # a GPU would round products to TF32


@pytest.hookimpl(trylast=True)
def pytest_configure():
    """Enforces the package's annotations. As for a type checker, an int will do for a float."""
    modules = {f"gated_jax.{module.name}" for module in pkgutil.iter_modules(gated_jax.__path__)}
    checker = "beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))"
    install_import_hook([*modules - {"gated_jax.estimators"}], checker)  # scikit-learn wants those to accept anything


def pytest_sessionstart(session):
    """Tests spend most of their time compiling, so they get the laziest compiler, and the slow ones share programs."""
    flags = ["--xla_cpu_use_fusion_emitters=false"] if jax.__version_info__ < (0, 11) else []
    flags += ["--xla_backend_optimization_level=0", "--xla_gpu_autotune_level=0"]
    os.environ.setdefault("XLA_FLAGS", " ".join(flags))
    if session.config.option.markexpr != "not slow" and "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        session.config.add_cleanup((folder := tempfile.TemporaryDirectory()).cleanup)
        _cache._set("jax_compilation_cache_dir", folder.name)
        _cache._set("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def no_report(monkeypatch):
    """For tests that read a run's metrics alone. Each recipe's own tests draw its report."""
    monkeypatch.setattr("gated_jax.recipes.driver._report", lambda *_: "")


@pytest.fixture(autouse=True, scope="module")
def forget_programs():
    """Each compiled program keeps some memory maps, and a process that runs out of those crashes."""
    yield
    jax.clear_caches()
