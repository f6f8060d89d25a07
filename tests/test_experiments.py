import dataclasses
import json
import math
import os

import jax
import pytest

from experiments import NAMES, records
from experiments.__main__ import main
from experiments.benchmarks import table


def test_with_no_name_the_command_lists_every_experiment(capsys):
    main([])
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(NAMES)


def test_the_docs_show_the_kept_records():
    assert records.PAGE.read_text("utf-8") == records.page()
    assert table.PAGE.read_text("utf-8") == table.page()


@pytest.mark.parametrize("name", NAMES)
def test_each_experiment_has_a_record_of_its_present_settings(name):
    record = json.loads((records.RESULTS / f"{name}.json").read_text("utf-8"))
    presets = records.script(name).Settings(), getattr(records.script(name), "FULL", records.script(name).Settings())
    assert record["settings"] in [json.loads(json.dumps(dataclasses.asdict(each))) for each in presets]
    assert all((records.RESULTS / picture).is_file() for picture in record["pictures"])


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_quick_run_records_its_figures(name, tmp_path, capsys):
    if getattr(records.script(name), "NEEDS_DATA", False) and "GATED_JAX_DATA" not in os.environ:
        pytest.skip("it would download its data")
    pytest.importorskip(getattr(records.script(name), "NEEDS_PACKAGE", "jax"))
    jax.clear_caches()  # see `forget_programs`
    main([name, "--quick", "--out", str(tmp_path)])
    record = json.loads((tmp_path / f"{name}.json").read_text("utf-8"))
    measured = [row["measured"] for row in record["figures"]]
    assert measured and all(
        "nan" not in value if isinstance(value, str) else math.isfinite(value) for value in measured
    )
    assert record["settings"] == json.loads(json.dumps(dataclasses.asdict(records.script(name).QUICK)))
    assert "Measured" in capsys.readouterr().out
