"""What every leakage test delivers: scores on the scale of t, on all traces and on each half."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np

from ...core.arrays import Array, Floats
from ...core.errors import MasklabError
from ...core.traces.source import Batch, TraceSource
from .. import thresholds
from ..accumulators.ttest import TTestResult


class Evidence:
    """The scores that a verdict needs. A column is one test, and only those that vary are kept.

    `t`, `fewest` and `varies` have an entry for each column, and `halves` is indexed [half, column].
    `fewest` is the size of the smallest class in either half.
    """

    def __init__(self, t: Floats, halves: Floats, fewest: Array, varies: Array, traces: Array) -> None:
        self.columns = np.flatnonzero(varies).astype(np.int32)
        self.t = t[self.columns]
        self._fewest = np.broadcast_to(fewest, t.shape)[self.columns].astype(np.uint32)
        halves = halves.take(self.columns, axis=1)
        agreed = (halves[0] * halves[1] > 0) & (self._fewest >= thresholds.FEWEST_TRACES)
        self._weaker_half = np.where(agreed, np.abs(halves).min(axis=0), 0).astype(np.float32)
        #: The traces behind the weakest test, indexed [half, class].
        self.traces = traces
        #: For the SNR, its value in each column.
        self.statistic: Floats | None = None
        #: For a test that is no t-test, its most degrees of freedom.
        self.freedom = 0

    @classmethod
    def of(cls, result: TTestResult) -> "Evidence":
        return cls(result.t, result.halves, fewest=result.fewest, varies=result.varies, traces=result.traces)

    @classmethod
    def empty(cls) -> "Evidence":
        """That of a test with no traces to compare."""
        return cls(
            t=np.zeros(0),
            halves=np.zeros((2, 0)),
            fewest=np.zeros(0),
            varies=np.zeros(0, bool),
            traces=np.zeros((2, 2), np.int64),
        )

    @property
    def max_t(self) -> float:
        return float(np.abs(self.t).max(initial=0))

    def flagged(self, tests: int) -> Array:
        """Which columns leak: both halves exceed the threshold for that many tests, with one sign."""
        flagged = self._weaker_half > thresholds.CUSTOMARY
        flagged[flagged] = self._weaker_half[flagged] > thresholds.two_halves(tests, self._fewest[flagged])
        return flagged

    def withhold(self, tests: Array) -> None:
        """These are never flagged, since something other than the data can explain them."""
        self._weaker_half[tests] = 0

    def high(self, tests: int) -> Array:
        """Which columns exceed the threshold for all traces together."""
        high = np.abs(self.t) > thresholds.LEAST_POOLED
        high[high] = np.abs(self.t[high]) > thresholds.pooled(tests, self._fewest[high])
        return np.asarray(high)

    def doubtful(self, tests: int) -> bool:
        """Whether any column is `high`, which rules out a pass."""
        return bool(self.high(tests).any())


class Sums(Protocol):
    """The statistics that a test accumulates."""

    def merge(self, other: Any) -> None: ...


class LeakageTest(ABC):
    """One kind of test on a range of samples, with `width` columns to each sample. It pickles."""

    #: For `TvlaResult.test`, and for sentences such as "Leak at order 2".
    name: str
    phrase: str
    order = 1
    width = 1
    #: What the size of an effect is measured in.
    unit = "d"
    #: Whether the test needs no model of the code, and so has a control, and compares the traces' lengths.
    by_group = True
    #: Whether a sample counts even if some traces end before it.
    takes_ragged = False
    #: Whether it can take a `TalliedBatch`.
    takes_tallies = False
    #: Whether its sums merge, so that threads and workers can share the traces.
    merges = True
    #: Working out its evidence costs about as much as adding this many traces.
    checkpoint_traces = 5000

    def __init__(self, source: TraceSource, samples: range) -> None:
        self.samples = samples

    @property
    def columns(self) -> int:
        return len(self.samples) * self.width

    @property
    @abstractmethod
    def job_bytes(self) -> int:
        """The memory that one job's sums need."""

    @abstractmethod
    def start(self) -> Sums: ...

    @abstractmethod
    def add(self, sums: Any, batch: Batch, halves: Array, lengths: Array) -> None:
        """Add a batch. `batch.traces` holds only the range, and `lengths` count from its start."""

    @abstractmethod
    def evidence(self, sums: Any, reached: int) -> Evidence:
        """The scores so far. `reached` is the number of samples that every trace has."""

    def lower_orders(self, sums: Any) -> list[Evidence]:
        """The scores at each order below its own, from order 1, if the same sums give them."""
        return []

    def variance_scores(self, sums: Any) -> Floats | None:
        """For a test that compares only the classes' means, how much more the random one varies."""
        return None

    def places(self, columns: Array, reached: int) -> tuple[Array, Array]:
        """Each column's sample, counted within the range, and which of that sample's tests it is."""
        return np.divmod(columns, self.width)

    def label(self, which: int) -> str | None:
        """What one of a sample's tests asks, if they are not effects."""
        return None

    def smallest_effect(self, threshold: float, evidence: Evidence) -> float:
        return thresholds.smallest_effect(threshold, evidence.traces, evidence.freedom)


def groups_of(batch: Batch) -> Array:
    if batch.groups is None:
        raise MasklabError(
            'these traces have no classes; capture with `plan="fixed-vs-random"`, '
            "or open them with `groups=` or `fixed=`"
        )
    return batch.groups
