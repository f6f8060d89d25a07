import subprocess
import sys
from pathlib import Path

from importlinter.cli import lint_imports

import gated_jax

ROOT = Path(__file__).parents[1]
FRESH_IMPORT = """
import sys
import gated_jax, gated_jax.cli
assert not {"jax", "pandas"} & set(sys.modules)
import jax
before = dict(jax.config.values)
from gated_jax import gating, noise, relational, training, units
assert not {"orbax.checkpoint", "matplotlib", "sklearn"} & set(sys.modules)
assert before.items() <= jax.config.values.items()
"""


def test_imports_point_one_way():
    assert lint_imports(config_filename=str(ROOT / ".importlinter"), no_cache=True) == 0


def test_importing_loads_nothing_heavy_and_changes_no_jax_setting():
    result = subprocess.run([sys.executable, "-c", FRESH_IMPORT], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_lazy_names_resolve():
    assert all(getattr(gated_jax, name).__name__.endswith(name) for name in dir(gated_jax))
    assert not hasattr(gated_jax, "missing")
