import jax
import numpy as np
import pytest
from jaxtyping import install_import_hook

jax.config.update("jax_default_matmul_precision", "highest")  # a GPU would round products to TF32


@pytest.hookimpl(trylast=True)
def pytest_configure():
    """Enforces the package's annotations. As for a type checker, an int will do for a float."""
    install_import_hook("gated_jax", "beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True, scope="module")
def forget_programs():
    """Each compiled program keeps some memory maps, and a process that runs out of those crashes."""
    yield
    jax.clear_caches()
