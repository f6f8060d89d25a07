import dataclasses
import functools
import json
import math
import os

import jax
import pytest

from experiments import NAMES, RACES, common, datasets, records, scoreboard
from experiments.__main__ import main
from experiments.benchmarks import table


def measured(record):
    cells = (cells for rows in record["tables"].values() for cells in rows.values())
    return [value for each in cells for column, value in each.items() if not column.startswith("Published")]


def test_with_no_name_the_command_lists_every_experiment(capsys):
    main([])
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(NAMES)


def test_the_docs_show_the_kept_records():
    for path, text in (scoreboard.pages() | {table.PAGE: table.page()}).items():
        assert path.read_text("utf-8") == text


@pytest.mark.parametrize("name", NAMES)
def test_each_experiment_has_a_record_of_its_present_settings_on_test_data(name):
    record, script = records.kept(name), records.script(name)
    assert getattr(script.Settings(), "validate", True)
    presets = map(records.on_test_data, (script.Settings(), getattr(script, "FULL", script.Settings())))
    assert record["settings"] in [json.loads(json.dumps(dataclasses.asdict(each))) for each in presets]
    assert all((records.PICTURES / picture).is_file() for picture in record["pictures"])
    assert all(isinstance(value, int | float | dict | None) for value in measured(record))


def test_seeds_are_pooled_and_quotations_are_not():
    tables = [
        {"row": {"one": one, "many": [one, 10], "lost": lost, "Published": 7}} for one, lost in ((1, 0), (3, math.inf))
    ]
    one, many = {"mean": 2, "least": 1, "most": 3}, {"mean": 6, "least": 1, "most": 10}
    assert records.pooled(tables) == {"row": {"one": one, "many": many, "lost": None, "Published": 7}}


def test_a_record_goes_stale_with_its_code_and_not_with_its_comments(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "ROOT", tmp_path)
    (path := tmp_path / "model.py").write_text('"""Old."""\nrate = 0.1\n')
    record = {"code": {"model.py": records.checksum(path)}}
    path.write_text('"""New."""\n\nrate = 0.1  # why\n"""And more."""\n')
    assert records.changed_sources(record) == []
    path.write_text("rate = 0.2\n")
    assert records.changed_sources(record) == ["model.py"]


@pytest.fixture
def less_work(monkeypatch):
    """Fewer digits, and an RBM that tries one mixture and anneals briefly: no `QUICK` setting reaches these."""

    def mnist(*, validate):
        return tuple((images[:1000], labels[:1000]) for images, labels in whole(validate=validate))

    whole = datasets.mnist
    monkeypatch.setattr(datasets, "mnist", mnist)
    monkeypatch.setattr(common, "default_rbm", functools.partial(common.default_rbm, components=1, temperatures=100))


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_quick_run_records_its_figures(name, tmp_path, capsys, no_report, less_work):
    if getattr(records.script(name), "NEEDS_DATA", False) and "GATED_JAX_DATA" not in os.environ:
        pytest.skip("it would download its data")
    pytest.importorskip(getattr(records.script(name), "NEEDS_PACKAGE", "jax"))
    jax.clear_caches()  # see `forget_programs`
    main([name, "--quick", "--out", str(tmp_path)])
    record = json.loads((tmp_path / f"{name}.json").read_text("utf-8"))
    found = measured(record)
    # A short run may never reach its peer's result, or find an encoder's codes, and then has no time to give.
    assert any(found) and (None not in found or name in (*RACES, "encoders"))
    assert f"experiments/{name}.py" in record["code"] or f"experiments/{name}/__init__.py" in record["code"]
    assert record["settings"] == json.loads(json.dumps(dataclasses.asdict(records.script(name).QUICK)))
    assert "Recorded" in capsys.readouterr().out
