"""One test on one source: the pass, and the evidence at each checkpoint."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.source import Batch, TraceSource
from ..accumulator import checked_traces, feed, half_of
from ..findings import Flag
from ..results import Checkpoint, Run
from ..streaming import Streamer, checkpoints
from ..thresholds import FEWEST_TRACES
from ..ttest import TTest
from .evidence import Evidence, Probe, groups_of

_LENGTH_BATCHES = 32
#: Checkpoints over this many columns in all cost next to nothing. A long run has a few in any case.
_FREE_COLUMNS, _LONG_RUN, _FEW_CHECKPOINTS, _MOST_CHECKPOINTS = 300_000, 2048, 3, 11


class _Pass:
    """A probe's sums, and the t-test of the trace lengths."""

    def __init__(self, probe: Probe, width: int, recorded: int) -> None:
        self._probe, self._width, self._to_the_end = probe, width, probe.samples.stop == recorded
        self.sums, self._lengths = probe.start(), TTest()
        self.shortest, self.longest, self.cut_short, self.traces = len(probe.samples), 0, 0, 0
        self._waiting: list[tuple[Array, Array]] = []

    def add(self, batch: Batch) -> None:
        first, stop = self._probe.samples.start, self._probe.samples.stop
        halves = half_of(np.arange(batch.start, batch.start + len(batch)))
        columns = checked_traces(batch.traces[:, first * self._width : stop * self._width], batch.start)
        batch = replace(batch, traces=columns)
        if not self._probe.by_group and batch.groups is not None:
            rows = np.flatnonzero(batch.groups)  # the fixed class would swamp its own values
            batch, halves = batch.select(rows), halves[rows]
            if not len(batch):
                return
        lengths = np.full(len(batch), stop) if batch.lengths is None else batch.lengths
        within = np.clip(lengths, first, stop) - first
        self._probe.add(self.sums, batch, halves, within)
        if self._probe.by_group:
            self._waiting.append((lengths, 2 * halves + groups_of(batch)))
            if len(self._waiting) == _LENGTH_BATCHES:
                self._flush()
        self.shortest, self.longest = (
            min(self.shortest, int(within.min())),
            max(self.longest, int(within.max())),
        )
        self.cut_short += int((lengths > stop).sum()) * self._to_the_end
        self.traces += len(batch)

    def _flush(self) -> None:
        """One call for many batches is cheaper."""
        if self._waiting:
            lengths, cells = map(np.concatenate, zip(*self._waiting, strict=True))
            feed(self._lengths, lengths[:, None], cells, np.ones(len(cells), int))
            self._waiting.clear()

    def merge(self, other: "_Pass") -> None:
        other._flush()
        self.sums.merge(other.sums)
        self._lengths.merge(other._lengths)
        self.shortest, self.longest = min(self.shortest, other.shortest), max(self.longest, other.longest)
        self.cut_short, self.traces = self.cut_short + other.cut_short, self.traces + other.traces

    def evidence(self) -> tuple[Evidence, Evidence | None]:
        """That of the samples, and that of the lengths."""
        if not self.traces:
            raise MasklabError("class 1 (random), which a test on an intermediate uses, is empty")
        if not (self.shortest or self._probe.takes_ragged):
            raise MasklabError(
                f"some traces end before sample {self._probe.samples.start}; start --samples earlier"
            )
        self._flush()
        values = self._probe.evidence(self.sums, self.shortest)
        return values, Evidence.of(self._lengths.result()) if self._probe.by_group else None


@dataclass(frozen=True)
class Measured:
    source: TraceSource
    probe: Probe
    #: The samples that were tested, and how many of them every trace reaches.
    samples: range
    reached: int
    values: Evidence
    lengths: Evidence | None
    lower_orders: list[Evidence]
    traces: int
    #: The traces that ran past the record, and whether some ran past the tested samples within it.
    cut_short: int
    ragged: bool
    history: list[Checkpoint]

    @property
    def evidence(self) -> list[Evidence]:
        return _present(self.values, self.lengths)

    @property
    def tests(self) -> int:
        return sum(len(evidence.t) for evidence in self.evidence)

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """The sample, counted within the range, of each test, and which of that sample's tests it is."""
        return self.probe.places(self.values.columns, self.reached)

    def describe(self) -> Run:
        meta = self.source.meta
        return Run(meta.get("plan"), meta.get("fixed"), meta.get("seed"), len(self.source), self.values.max_t)

    def flags(self, tests: int) -> Iterator[Flag]:
        """Every flagged effect or, where a sample has other kinds of test, its strongest."""
        effects, chosen = self.source.effects, np.flatnonzero(self.values.flagged(tests))
        if not effects:
            chosen = chosen[np.argsort(-np.abs(self.values.t[chosen]), kind="stable")]
            chosen = chosen[np.unique(self.places[0][chosen], return_index=True)[1]]
        first, paired = self.samples.start, self.probe.name == "bivariate"
        for sample, which, t in zip(
            *(a[chosen].tolist() for a in (*self.places, self.values.t)), strict=True
        ):
            label, partner = self.probe.label(which), first + which if paired else None
            yield Flag(self.source, first + sample, t, effects[which : which + 1], label, partner)


def _present(*evidence: Evidence | None) -> list[Evidence]:
    return [entry for entry in evidence if entry]


def judge(evidence: list[Evidence], tests: int) -> bool | None:
    """Leak, no leak, or None if the numbers alone leave a doubt."""
    if any(entry.flagged(tests).any() for entry in evidence):
        return True
    few = min(entry.traces.min() for entry in evidence) < FEWEST_TRACES
    return None if few or any(entry.doubtful(tests) for entry in evidence) else False


def measure(source: TraceSource, probe: Probe, streamer: Streamer, runs: int = 0) -> Measured:
    """With `runs`, the number that share the verdict, it keeps a history."""
    earlier = _FREE_COLUMNS // probe.columns + len(source) // probe.checkpoint_traces
    earlier = min(max(earlier, _FEW_CHECKPOINTS * (len(source) > _LONG_RUN)), _MOST_CHECKPOINTS)
    counts = checkpoints(source, earlier if runs and probe.merges else 0)
    make, history = partial(_Pass, probe, len(source.effects) or 1, source.samples), []
    for count, sums in zip(counts, streamer.scan(source, make, counts, probe.job_bytes), strict=True):
        try:
            values, lengths = sums.evidence()
        except MasklabError:  # such as a class that has no trace yet
            if count < len(source):
                continue
            raise
        evidence = _present(values, lengths)
        history.append(
            Checkpoint(count, values.max_t, judge(evidence, runs * sum(len(e.t) for e in evidence)))
        )
    tested = sums.longest if probe.takes_ragged else sums.shortest
    return Measured(
        source=source,
        probe=probe,
        samples=probe.samples[:tested],
        reached=sums.shortest,
        values=values,
        lengths=lengths,
        lower_orders=probe.lower_orders(sums.sums) if runs else [],
        traces=sums.traces,
        cut_short=sums.cut_short,
        ragged=tested < sums.longest,
        history=history,
    )
