"""Preprocessing can remove a leak along with a fault. So before a pass, the traces are tested as recorded."""

from collections.abc import Callable, Sequence

from ...core.errors import MasklabError
from ...core.traces.source import TraceSource
from ..passes.streaming import Streamer
from ..preprocessing.base import as_recorded, steps_of
from .evidence import LeakageTest
from .examined import examine
from .runs import Measured
from .two_classes import Univariate


def leak_before_cleaning(
    runs: Sequence[Measured], make_test: Callable[[TraceSource, range], LeakageTest], streamer: Streamer
) -> str | None:
    """A doubt, as a clause, if the same test finds a leak in the traces as they were recorded."""
    for run in runs:
        if run.source.only_once or not any(step.can_hide_leaks for step in steps_of(run.source)):
            continue
        source, samples = as_recorded(run.source, run.test.samples)
        try:
            test = make_test(source, samples)
        except MasklabError:  # it needs too much memory without decimation, so the plain test stands in
            if not run.test.by_group:
                continue
            test = Univariate(source, samples)
        recorded = examine(source, test, streamer)
        if flag := max(recorded.flags(recorded.tests), key=lambda flag: abs(flag.t), default=None):
            return (
                f"the traces as recorded leak at sample {flag.sample}, and preprocessing hid that; "
                "test them without it"
            )
    return None
