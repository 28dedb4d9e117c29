"""The traces of an attack, less those that the health check leaves out. It rides on the first pass."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Generic

from ...core.traces.source import Batch, TraceSource, View
from ..health.answers import Claim
from ..health.examination import Examination, needs_examination
from ..health.faults import Fault
from ..health.screen import Log, Screen, Status
from ..passes.streaming import A, Streamer

#: Picks from a batch what an attack uses.
Pick = Callable[[Batch], Batch]


class _Logged(Generic[A]):
    """An accumulator that gets only the traces which pass the screen."""

    def __init__(self, screen: Screen, pick: Pick, make: Callable[[], A]) -> None:
        self._screen, self._pick, self.sums, self.log = screen, pick, make(), Log()

    def add(self, batch: Batch) -> None:
        if len(kept := self._pick(self._screen.apply(batch, self.log)[0])):
            self.sums.add(kept)

    def merge(self, other: "_Logged[A]") -> None:
        self.sums.merge(other.sums)
        self.log.merge(other.log)


class _Nothing:
    def add(self, batch: Batch) -> None: ...

    def merge(self, other: Any) -> None: ...


def _everything(batch: Batch) -> Batch:
    return batch


class Screened(View):
    """The traces that pass the health check. They keep their indexes, so batches may be short or empty."""

    def __init__(self, source: TraceSource, samples: range, claim: Claim) -> None:
        super().__init__(source)
        self.examination = Examination(source, samples, claim) if needs_examination(source) else None
        self.screen = self.examination.screen if self.examination else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"examination": None}

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        for batch in self._source.batches(start, stop):
            yield self.screen.apply(batch)[0] if self.screen else batch

    @property
    def is_pending(self) -> bool:
        return self.examination is not None and not self.examination.is_settled

    def first_pass(self, streamer: Streamer, pick: Pick, make: Callable[[], A], job_bytes: int) -> A | None:
        """The accumulator after a pass that is logged, or None if that pass took in the wrong rows."""
        assert self.examination
        logged = partial(_Logged, self.examination.screen, pick, make)
        done = streamer.reduce(self._source, logged, job_bytes)
        is_void, self.screen = self.examination.review(done.log), self.examination.screen
        return None if is_void else done.sums

    def settle(self, streamer: Streamer) -> None:
        """Make the check in a pass of its own, for work that never reads all rows at once."""
        while self.is_pending:
            self.first_pass(streamer, _everything, _Nothing, 0)

    def subtract_levels(self) -> bool:
        """Do so from now on, if they wander. Returns whether they do."""
        if not (self.examination and self.examination.wandering):
            return False
        self.examination.keep(self.examination.history.rows(Status.JUMPED))
        self.screen = replace(self.examination.screen, levelled=True)
        return True

    def faults(self, has_finding: bool) -> list[Fault]:
        if not (self.examination and self.screen):
            return []
        faults = self.examination.faults(has_finding)
        if (wandering := self.examination.wandering) and wandering.blocking:
            faults.append(replace(wandering, blocking=not self.screen.levelled))
        return faults
