"""Progress bars, on standard error."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

import click

LOG_SECONDS = 60.0


class _Pace:
    """The rate since the first report, so that neither a set-up nor resumed work counts."""

    def __init__(self, gauge: Callable[[], str]) -> None:
        self._gauge = gauge
        self._first: tuple[float, int] | None = None

    def describe(self, done: int, total: int) -> str:
        started, before = self._first = self._first or (time.monotonic(), done)
        parts = [f"{done:,}/{total:,}"]
        seconds = time.monotonic() - started
        if done > before and seconds > 0:
            rate = (done - before) / seconds
            parts += [
                f"{rate:,.1f}/s" if rate < 10 else f"{rate:,.0f}/s",
                f"{timedelta(seconds=round((total - done) / rate))} left",
            ]
        return "  ".join([*parts, self._gauge()]).rstrip()


@contextmanager
def progress_bar(
    label: str, gauge: Callable[[], str] = str, logged: bool = False
) -> Iterator[Callable[[int, int], None]]:
    """Yields a callback that takes the work done and the total. `gauge` gives more text to show.

    Only a terminal shows the bar. Anywhere else the work is announced if it is slow, and if it is `logged`
    it also writes a line a minute.
    """
    from ..core.activity import activity

    pace = _Pace(gauge)
    if not sys.stderr.isatty():
        due = time.monotonic() + LOG_SECONDS

        def log(done: int, total: int) -> None:
            nonlocal due
            text = pace.describe(done, total)
            if logged and time.monotonic() >= due:
                click.echo(f"{label}: {text}", err=True)
                due = time.monotonic() + LOG_SECONDS

        with activity(label):
            yield log
        return
    logging.getLogger(__name__).info("%s", label)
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
