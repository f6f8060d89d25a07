"""A progress bar for terminals and notebooks. It stays silent when the output goes to a file."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from gated_jax.training.history import Record

_REDRAW_SECONDS = 0.2


@contextlib.contextmanager
def progress_bar(start: int, steps: int, *, show: bool) -> Iterator[Callable[[Record], None]]:
    """Yields a function that moves the bar to a record."""
    console = Console(stderr=True)
    if not (show and (console.is_terminal or console.is_jupyter)):
        yield lambda record: None
        return
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    bar = Progress(*columns, TextColumn("{task.description}", markup=False), console=console, auto_refresh=False)
    task = bar.add_task("compiling", total=steps, completed=start)
    latest: dict[str, str] = {}
    drawn = 0.0

    with _notebook_display(bar) if console.is_jupyter else _terminal_display(bar) as redraw:

        def update(record: Record) -> None:
            nonlocal drawn
            latest.update({name: _shown(value) for name, value in record.items() if name != "step"})
            bar.update(task, completed=record["step"], description="  ".join(map(" ".join, latest.items())))
            if time.monotonic() - drawn > _REDRAW_SECONDS:
                drawn = time.monotonic()
                redraw()

        try:
            yield update
        finally:
            redraw()


@contextlib.contextmanager
def _terminal_display(bar: Progress) -> Iterator[Callable[[], None]]:
    with bar:
        yield bar.refresh


@contextlib.contextmanager
def _notebook_display(bar: Progress) -> Iterator[Callable[[], None]]:
    """Updates one output in place with a table, which renders as HTML. Rich's live display would need ipywidgets."""
    from IPython.display import display

    handle = display(bar.make_tasks_table(bar.tasks), display_id=True)
    yield lambda: handle.update(bar.make_tasks_table(bar.tasks))


def _shown(value: float | list | None) -> str:
    """A number, or a population's range."""
    numbers = [number for number in (value if isinstance(value, list) else [value]) if number is not None]
    return "..".join(dict.fromkeys(f"{bound(numbers):.4g}" for bound in (min, max))) if numbers else "-"
