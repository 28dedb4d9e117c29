"""Exit statuses, text, tables and progress bars. Only results go to standard output."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

import click

from .failures import printable as printable

_PIPE_WIDTH = 200
LOG_SECONDS = 60.0


def exit_status(leak: bool | None) -> int:
    """The status for a result's `leak`."""
    from ..core.verdict import Verdict

    return Verdict(leak).exit_status


def say(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line))


def print_json(content: Mapping[str, Any]) -> None:
    click.echo(json.dumps(content, indent=2, allow_nan=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[int] = ()) -> None:
    """`right` lists the columns of numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(Text(heading), justify="right" if index in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH, force_jupyter=False)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


class _Pace:
    """The rate since the first report, so that neither a set-up nor resumed work counts."""

    def __init__(self, gauge: Callable[[], str]) -> None:
        self._gauge = gauge
        self._first: tuple[float, int] | None = None

    def describe(self, done: int, total: int) -> str:
        started, before = self._first = self._first or (time.monotonic(), done)
        parts, seconds = [f"{done:,}/{total:,}"], time.monotonic() - started
        if done > before and seconds > 0:
            rate = (done - before) / seconds
            parts += [
                f"{rate:,.{int(rate < 10)}f}/s",
                f"{timedelta(seconds=round((total - done) / rate))} left",
            ]
        return "  ".join([*parts, self._gauge()]).rstrip()


@contextmanager
def progress_bar(
    label: str, gauge: Callable[[], str] = str, logged: bool = False
) -> Iterator[Callable[[int, int], None]]:
    """Yields a callback that takes the work done and the total. `gauge` gives more text to show.

    Only a terminal shows the bar. Work that is `logged` writes a line a minute anywhere else.
    """
    pace = _Pace(gauge)
    if not sys.stderr.isatty():
        due = time.monotonic() + LOG_SECONDS

        def log(done: int, total: int) -> None:
            nonlocal due
            text = pace.describe(done, total)
            if logged and time.monotonic() >= due:
                click.echo(f"{label}: {text}", err=True)
                due = time.monotonic() + LOG_SECONDS

        yield log
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn(label, markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(
            task, completed=done, total=total, description=pace.describe(done, total)
        )


@contextmanager
def step_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a callback for work in named steps. Each step gets a bar in place of the last one's."""
    with ExitStack() as shown:
        bars: dict[str, Callable[[int, int], None]] = {}

        def report(step: str, done: int, total: int) -> None:
            if step not in bars:
                shown.close()
                bars.clear()
                bars[step] = shown.enter_context(progress_bar(step, logged=True))
            bars[step](done, total)

        yield report
