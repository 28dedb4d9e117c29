"""Short further captures, for a test that has found nothing in traces whose bench is still at hand."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ...core.source import TraceSource
from ..streaming import Streamer
from .evidence import Probe
from .runs import Measured, judge, measure

#: Each is judged as one of this many, so that together they raise no more false alarms than one run does.
_FAMILY = 256

#: The test for a source, or None if its traces end before the samples that were asked for.
ProbeFor = Callable[[TraceSource], Probe | None]


class FollowUp(NamedTuple):
    """The capture that leaked, with the number of tests that it was judged by, or else any doubt."""

    leaked: Measured | None = None
    tests: int = 0
    doubt: str | None = None


def _distinct(runs: Sequence[Measured]) -> Iterator[TraceSource]:
    """Runs that differ only in their fixed value would be followed up alike."""
    seen = set()
    for run in runs:
        setup = {name: run.source.meta.get(name) for name in ("plan", "firmware", "window", "operation")}
        if (key := json.dumps(setup, sort_keys=True, default=str)) not in seen:
            seen.add(key)
            yield run.source


def follow_up(runs: Sequence[Measured], probe_for: ProbeFor, streamer: Streamer) -> FollowUp:
    doubt = None
    for source in _distinct(runs):
        for further in source.follow_ups():
            further = (further.by_effect() or further) if source.effects else further
            if (probe := probe_for(further)) is None:
                continue
            run = measure(further, probe, streamer)
            if leak := judge(run.evidence, _FAMILY * run.tests):
                return FollowUp(run, _FAMILY * run.tests)
            if leak is None:
                doubt = "a follow-up capture passes the threshold, but not in both halves; take more traces"
        doubt = next(iter(source.gaps()), doubt)
    return FollowUp(doubt=doubt)
