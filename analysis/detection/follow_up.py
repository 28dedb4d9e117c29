"""What a test that has found nothing goes on to: short further captures, if the bench is still at hand."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...core.errors import MasklabError
from ...core.traces.source import TraceSource
from ..health.faults import Fault
from ..passes.streaming import Streamer
from .blind_value import blind_value_test
from .doubts import doubt_about
from .evidence import LeakageTest
from .examined import examine
from .runs import Measured, judge

#: Each is judged as one of this many, so that together they raise no more false alarms than one run does.
_FAMILY = 256
_FOLLOWS_DATA = (
    "the random class seems to follow its data, but the two halves do not confirm it; "
    "take more traces, or another fixed value"
)

#: The test for a source, or None if its traces end before the samples that were asked for.
MakeTest = Callable[[TraceSource], LeakageTest | None]
#: Whether a baseline holds all that is high in some runs, judged as that many tests.
IsKnown = Callable[[Sequence[Measured], int], bool]


@dataclass
class FollowUps:
    """What the follow-up captures of one test showed."""

    is_known: IsKnown
    #: Those that leak only as the baseline says, each with its number of tests.
    known: list[tuple[Measured, int]] = field(default_factory=list)
    #: How many were tested.
    count: int = 0
    #: The one that leaked, and the number of tests that it was judged by.
    leaked: Measured | None = None
    tests: int = 0
    #: Of those on other paths through the code, the one with the fewest traces.
    smallest: Measured | None = None
    #: Why they cannot be called clean, each as a clause, and the faults of the first capture in doubt.
    doubts: list[str] = field(default_factory=list)
    health: list[Fault] = field(default_factory=list)

    def take(self, run: Measured) -> None:
        """Take in one more follow-up."""
        self.count += 1
        tests = _FAMILY * run.tests
        is_smallest = self.smallest is None or run.traces < self.smallest.traces
        if run.source.meta.get("is_other_path") and is_smallest:
            self.smallest = run
        if is_known := self.is_known([run], tests):
            self.known.append((run, tests))
        if not is_known and (run.imbalance or judge(run.evidence, tests)):
            self.leaked, self.tests = run, tests
        elif doubt := doubt_about([run], tests, is_known):
            self.doubts.append(f"in a follow-up capture, {doubt}")
            self.health = self.health or [fault.found_in("a follow-up capture") for fault in run.health]

    def cut_short(self, error: MasklabError) -> None:
        self.doubts.append(f"a follow-up capture was cut short: {str(error).removesuffix('.')}")


def _distinct(runs: Sequence[Measured]) -> Iterator[TraceSource]:
    """The sources to follow up. Runs that differ only in their fixed value would be followed up alike."""
    seen = set()
    for run in runs:
        setup = {name: run.source.meta.get(name) for name in ("plan", "firmware", "window", "operation")}
        if (key := json.dumps(setup, sort_keys=True, default=str)) not in seen:
            seen.add(key)
            yield run.source


def _test_each(source: TraceSource, test_for: MakeTest, streamer: Streamer, found: FollowUps) -> None:
    """Test the follow-ups until one leaks. After a capture that fails, the next may still find a leak."""
    for further in source.follow_ups():
        try:
            if source.effects:
                further = further.by_effect() or further
            if test := test_for(further):
                found.take(examine(further, test, streamer))
        except MasklabError as error:
            found.cut_short(error)
        if found.leaked:
            return


def _test_on_data(runs: Sequence[Measured], streamer: Streamer, found: FollowUps) -> None:
    """Where no more can be captured, see what the random class alone shows."""
    for run in runs:
        if not (test := blind_value_test(run)):
            continue
        on_data = examine(run.source, test, streamer)
        tests = _FAMILY * on_data.tests
        if on_data.values.flagged(tests).any():
            found.leaked, found.tests = on_data, tests
            return
        if on_data.values.doubtful(tests):
            found.doubts.append(_FOLLOWS_DATA)


def follow_up(
    runs: Sequence[Measured], test_for: MakeTest, streamer: Streamer, is_known: IsKnown
) -> FollowUps:
    """Capture and test what the runs may have been blind to: other fixed values, and other paths."""
    found = FollowUps(is_known)
    for source in _distinct(runs):
        try:
            _test_each(source, test_for, streamer, found)
            if found.leaked:
                return replace(found, doubts=[], health=[])
        except MasklabError as error:  # the bench could not start the next one
            found.cut_short(error)
    if not found.count:
        _test_on_data(runs, streamer, found)
        if found.leaked:
            return replace(found, doubts=[], health=[])
    gaps = [gap for source in _distinct(runs) for gap in source.gaps()]
    return replace(found, doubts=[*gaps, *found.doubts])
