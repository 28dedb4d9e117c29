"""One test on one source: the pass, and the evidence at each checkpoint."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from ...core.arrays import Array, Floats
from ...core.errors import MasklabError
from ...core.traces.metadata import visits_per_sample
from ...core.traces.source import Batch, TalliedBatch, Tallying, TraceSource
from ..accumulators.base import checked_traces, feed, half_of
from ..accumulators.ttest import TTest
from ..findings import Flag
from ..health.faults import Fault
from ..health.screen import Log, Screen
from ..passes.streaming import Streamer, checkpoints
from ..results import Checkpoint, Run
from ..thresholds import FEWEST_TRACES
from .evidence import Evidence, LeakageTest, groups_of

#: Picks columns, given the number of tests that share the false alarms.
Selection = Callable[[Evidence, int], Array]
_AVERAGED_TRACES = 256
#: The lengths of so many batches are added at once, which is cheaper.
_LENGTH_BATCHES = 32
#: Checkpoints over this many columns in all cost next to nothing. A long run has a few in any case.
_FREE_COLUMNS, _LONG_RUN, _FEW_CHECKPOINTS, _MOST_CHECKPOINTS = 300_000, 2048, 3, 11


def _class_sizes(batch: Batch) -> tuple[int, int]:
    random = len(batch) if batch.groups is None else int(np.count_nonzero(batch.groups))
    return len(batch) - random, random


def _mean_of(batch: Batch) -> Floats:
    if isinstance(batch, TalliedBatch):
        return np.asarray(batch.tallies[:, :, 0].sum(axis=1) / len(batch))
    return np.asarray(batch.traces[:_AVERAGED_TRACES].mean(axis=0, dtype=np.float64))


def _cells_of(traces: range, groups: Array) -> Array:
    return np.asarray(2 * half_of(np.arange(traces.start, traces.stop)) + groups, np.uint8)


class _Pass:
    """A test's sums, the t-test of the trace lengths, and the health check's log."""

    def __init__(
        self, test: LeakageTest, width: int, recorded: int, is_by_address: bool, screen: Screen | None
    ) -> None:
        self._test = test
        #: The values that the source gives for each sample: one for each effect, or their sum.
        self._width = width
        #: Such a trace has every sample, however many cycles it takes.
        self._is_by_address = is_by_address
        self._to_the_end = test.samples.stop == recorded and not is_by_address
        self.sums = test.start()
        self._lengths = TTest()
        #: How many of the tested samples the shortest and the longest trace have.
        self.shortest, self.longest = len(test.samples), 0
        self.cut_short = 0
        self.traces = 0
        self._waiting: list[tuple[Array, Array]] = []
        self._screen = screen
        self.log = Log()
        #: The mean of the first batch, for the plot.
        self.mean: Floats | None = None
        #: The traces of each class that came, and that passed the screen.
        self.offered, self._taken = np.zeros(2, np.int64), np.zeros(2, np.int64)
        #: Other tests give no sign, so an offset between the classes is sought by a t-test beside them.
        self.means = TTest() if screen and test.by_group and test.name != "t" else None

    def add(self, batch: Batch) -> None:
        first, stop = self._test.samples.start, self._test.samples.stop
        halves = half_of(np.arange(batch.start, batch.start + len(batch)))
        tested = np.s_[:, first * self._width : stop * self._width]
        checked_traces(batch.traces[tested], batch.start)
        self.offered += _class_sizes(batch)
        if self._screen:
            batch, kept = self._screen.apply(batch, self.log)
            halves = halves[kept]
        self._taken += _class_sizes(batch)
        batch = replace(batch, traces=batch.traces[tested])
        if not self._test.by_group and batch.groups is not None:
            rows = np.flatnonzero(batch.groups)  # the fixed class would swamp its own values
            batch, halves = batch.select(rows), halves[rows]
        if not len(batch):
            return
        lengths = np.full(len(batch), stop) if batch.lengths is None else batch.lengths
        within = np.clip(lengths, stop if self._is_by_address else first, stop) - first
        self._test.add(self.sums, batch, halves, within)
        if self.mean is None:
            self.mean = _mean_of(batch)
        if self.means:
            feed(self.means, batch.traces, 2 * halves + groups_of(batch), within)
        if self._test.by_group:
            self._waiting.append((lengths, 2 * halves + groups_of(batch)))
            if len(self._waiting) == _LENGTH_BATCHES:
                self._flush()
        self.shortest = min(self.shortest, int(within.min()))
        self.longest = max(self.longest, int(within.max()))
        if self._to_the_end:
            self.cut_short += int((lengths > stop).sum())
        self.traces += len(batch)

    def _flush(self) -> None:
        """Add the lengths that are waiting."""
        if self._waiting:
            lengths, cells = map(np.concatenate, zip(*self._waiting, strict=True))
            feed(self._lengths, lengths[:, None], cells, np.ones(len(cells), int))
            self._waiting.clear()

    def merge(self, other: "_Pass") -> None:
        other._flush()
        self.sums.merge(other.sums)
        self._lengths.merge(other._lengths)
        self.log.merge(other.log)
        self.mean = other.mean if self.mean is None else self.mean
        if self.means and other.means:
            self.means.merge(other.means)
        self.offered += other.offered
        self._taken += other._taken
        self.shortest = min(self.shortest, other.shortest)
        self.longest = max(self.longest, other.longest)
        self.cut_short += other.cut_short
        self.traces += other.traces

    @property
    def has_left_out(self) -> bool:
        return bool(self._taken.sum() < self.offered.sum())

    def lost_a_class(self) -> bool:
        """Whether the screen has left too few traces to make two classes of."""
        if self._test.by_group:
            return bool(self.offered.all() and not self._taken.all())
        return bool(self.traces < min(FEWEST_TRACES, self.offered[1]))

    def evidence(self) -> tuple[Evidence, Evidence | None]:
        """That of the samples, and that of the lengths."""
        if not self.traces:
            raise MasklabError("class 1 (random), which a test on an intermediate uses, is empty")
        if not (self.shortest or self._test.takes_ragged):
            raise MasklabError(
                f"some traces end before sample {self._test.samples.start}; start `samples=` earlier"
            )
        self._flush()
        values = self._test.evidence(self.sums, self.shortest)
        return values, Evidence.of(self._lengths.result()) if self._test.by_group else None


@dataclass(frozen=True)
class Measured:
    """What one pass of a test over one source found."""

    source: TraceSource
    test: LeakageTest
    #: The samples that were tested, and how many of them every trace reaches.
    samples: range
    reached: int
    #: The evidence of the samples, of the traces' lengths, and of the samples at each lower order.
    values: Evidence
    lengths: Evidence | None
    lower_orders: list[Evidence]
    traces: int
    #: The traces that ran past the record, and whether some ran past the tested samples within it.
    cut_short: int
    ragged: bool
    history: list[Checkpoint]
    #: Whether there was a fixed class, which a test on an intermediate does not use.
    skipped_fixed_class: bool = False
    #: The traces that the source promised and did not give.
    missing: int = 0
    #: The first-order test of the two classes, if it was made.
    means: Evidence | None = None
    #: For each sample, how much more the random class varies, if the test does not look at that.
    variance_scores: Floats | None = None
    #: The mean of the first traces, with a column for each effect.
    mean: Floats | None = None
    log: Log = field(default_factory=Log)
    health: tuple[Fault, ...] = ()
    notes: tuple[str, ...] = ()
    #: The normal score with which the traces that were left out depend on the class, if that is a leak.
    imbalance: float | None = None
    #: Why the traces that were kept could not be tested. With the others, perhaps they can.
    failure: MasklabError | None = None

    @property
    def orders(self) -> list[Evidence]:
        """That of the samples at each order, ending with the one asked."""
        return [*self.lower_orders, self.values]

    @property
    def evidence(self) -> list[Evidence]:
        """All that counts towards the verdict."""
        return _present(self.values, self.lengths)

    @property
    def tests(self) -> int:
        return sum(len(evidence.t) for evidence in self.evidence)

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """The sample, counted within the range, of each test, and which of that sample's tests it is."""
        return self.test.places(self.values.columns, self.reached)

    @cached_property
    def shown_at(self) -> Array:
        """The same samples, each moved by the lag of its effect, as far as the range allows."""
        samples, kinds = self.places
        if not self.source.effects or visits_per_sample(self.source):
            return samples
        lags = np.array([effect.lag for effect in self.source.effects])
        return np.asarray(np.clip(samples + lags[kinds], 0, len(self.samples) - 1))

    def describe(self) -> Run:
        meta = self.source.meta
        return Run(
            plan=meta.get("plan"),
            fixed=meta.get("fixed"),
            seed=meta.get("seed"),
            traces=len(self.source),
            max_t=self.values.max_t,
        )

    def flags(self, tests: int, select: Selection = Evidence.flagged) -> Iterator[Flag]:
        """Every flagged effect or, where a sample has other kinds of test, its strongest."""
        effects = self.source.effects
        chosen = np.flatnonzero(select(self.values, tests))
        if not effects:
            chosen = chosen[np.argsort(-np.abs(self.values.t[chosen]), kind="stable")]
            chosen = chosen[np.unique(self.places[0][chosen], return_index=True)[1]]
        first = self.samples.start
        samples, kinds = (place[chosen].tolist() for place in self.places)
        shown = self.shown_at[chosen].tolist()
        for sample, at, which, t in zip(samples, shown, kinds, self.values.t[chosen].tolist(), strict=True):
            yield Flag(
                source=self.source,
                sample=first + at,
                cycle=first + sample,
                traces=self.traces,
                freedom=self.values.freedom,
                order=self.test.order,
                is_noise_free=bool(effects),
                t=t,
                effects=(effects[which],) if which < len(effects) else (),
                label=self.test.label(which),
                partner=first + which if self.test.name == "bivariate" else None,
            )


def _present(*evidence: Evidence | None) -> list[Evidence]:
    return [entry for entry in evidence if entry]


def judge(evidence: list[Evidence], tests: int) -> bool | None:
    """Leak, no leak, or None if the numbers alone leave a doubt."""
    if any(entry.flagged(tests).any() for entry in evidence):
        return True
    few = min(entry.traces.min() for entry in evidence) < FEWEST_TRACES
    return None if few or any(entry.doubtful(tests) for entry in evidence) else False


def _without_traces(source: TraceSource, test: LeakageTest, sums: _Pass) -> Measured:
    """Nothing can be tested if the traces left out were all of a class."""
    return Measured(
        source=source,
        test=test,
        samples=test.samples,
        reached=len(test.samples),
        values=Evidence.empty(),
        lengths=None,
        lower_orders=[],
        traces=sums.traces,
        cut_short=0,
        ragged=False,
        history=[],
        log=sums.log,
    )


def _earlier_checkpoints(source: TraceSource, test: LeakageTest) -> int:
    """How many verdicts before the last one cost little beside the pass itself."""
    count = _FREE_COLUMNS // test.columns + len(source) // test.checkpoint_traces
    if len(source) > _LONG_RUN:
        count = max(count, _FEW_CHECKPOINTS)
    return min(count, _MOST_CHECKPOINTS)


def measure(
    source: TraceSource, test: LeakageTest, streamer: Streamer, runs: int = 0, screen: Screen | None = None
) -> Measured:
    """Make one pass of a test over a source.

    With `runs`, the number of sources that share the verdict, it keeps a history of checkpoints.
    A `screen` picks the traces.
    """
    counts = checkpoints(source, _earlier_checkpoints(source, test) if runs and test.merges else 0)
    make = partial(
        _Pass, test, len(source.effects) or 1, source.samples, bool(visits_per_sample(source)), screen
    )
    history = []
    read = source._tallied(Tallying(_cells_of, counts)) if test.takes_tallies and not screen else source
    for count, sums in zip(counts, streamer.scan(read, make, counts, test.job_bytes), strict=True):
        try:
            values, lengths = sums.evidence()
        except MasklabError as error:  # such as a class that has no trace yet
            if count < len(source):
                continue
            if sums.lost_a_class():
                return _without_traces(source, test, sums)
            if sums.has_left_out:
                return replace(_without_traces(source, test, sums), failure=error)
            raise
        evidence = _present(values, lengths)
        tests = runs * sum(len(entry.t) for entry in evidence)
        history.append(Checkpoint(count, values.max_t, judge(evidence, tests)))
    tested = sums.longest if test.takes_ragged else sums.shortest
    lower_orders = test.lower_orders(sums.sums) if runs or screen else []
    means = None
    if sums.means:
        means = Evidence.of(sums.means.result())
    elif test.by_group and len(lower_orders) == test.order - 1:
        means = [*lower_orders, values][0]
    return Measured(
        source=source,
        test=test,
        samples=test.samples[:tested],
        reached=sums.shortest,
        values=values,
        lengths=lengths,
        lower_orders=lower_orders,
        traces=sums.traces,
        cut_short=sums.cut_short,
        ragged=tested < sums.longest,
        history=history,
        skipped_fixed_class=not test.by_group and bool(sums.offered[0]),
        missing=len(source) - int(sums.offered.sum()),
        means=means,
        mean=sums.mean,
        variance_scores=None if source.is_simulation else test.variance_scores(sums.sums),
        log=sums.log,
    )
