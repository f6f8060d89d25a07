import functools
import sys
import types

import pytest
from rich.console import Console

from gated_jax.training import progress
from tests.training.toy import KEYS, POPULATION, fit


def use_console(monkeypatch, **options):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "Console", functools.partial(Console, width=120, **options))


def test_a_terminal_shows_the_step_and_a_populations_range(monkeypatch, capsys):
    use_console(monkeypatch, force_terminal=True)
    losses = fit(key=KEYS, params=POPULATION).history[-1]["loss"]
    out, err = capsys.readouterr()
    assert not out
    assert "7/7" in err
    assert f"loss {min(losses):.4g}..{max(losses):.4g}" in err


@pytest.mark.parametrize(("terminal", "show"), [(False, True), (True, False)])
def test_silent_in_a_file_or_on_request(monkeypatch, capsys, terminal, show):
    use_console(monkeypatch, force_terminal=terminal)
    fit(progress=show)
    assert capsys.readouterr() == ("", "")


def test_a_notebook_gets_html_in_one_output_up_to_the_last_step(monkeypatch):
    def render(shown):  # as IPython does; an object without this method would appear as its `repr`
        frames.append(shown._repr_mimebundle_(include=(), exclude=())["text/html"])

    def display(shown, *, display_id):
        assert not frames
        render(shown)
        return types.SimpleNamespace(update=render)

    def stop(record, params):
        if record["step"] == 6:
            raise StopIteration

    frames = []
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=display))
    use_console(monkeypatch, force_jupyter=True)
    result = fit(callbacks=[stop])
    assert "0/7" in frames[0]
    assert "6/7" in frames[-1]
    assert f"loss {result.history[-1]['loss']:.4g}" in frames[-1]
