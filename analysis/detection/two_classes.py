"""The tests of two classes: the fixed and the random one, or those that one bit of an intermediate makes."""

from typing import Any

import numpy as np

from ...core.arrays import Array, Floats
from ...core.traces.source import Batch, TalliedBatch, TraceSource
from ..accumulators.base import TwoClassTest, feed
from ..accumulators.bivariate import PAIR_BYTES, BivariateTTest
from ..accumulators.chi_squared import BINS, ChiSquared
from ..accumulators.memory_limit import require_room
from ..accumulators.p_values import normal_score
from ..accumulators.ttest import TTest, feed_tallies, variance_scores
from .evidence import Evidence, LeakageTest, groups_of
from .intermediates import Labeller


class TwoClasses(LeakageTest):
    """A test of the traces' own classes or, with `split`, of those that its one question makes."""

    def __init__(self, source: TraceSource, samples: range, split: Labeller | None = None) -> None:
        super().__init__(source, samples)
        self._split = split
        self.by_group = split is None

    def classes(self, batch: Batch) -> Array:
        return groups_of(batch) if self._split is None else self._split.answers(batch)[:, 0]

    def add(self, sums: TwoClassTest, batch: Batch, halves: Array, lengths: Array) -> None:
        feed(sums, batch.traces, 2 * halves + self.classes(batch), lengths * self.width)

    def label(self, which: int) -> str | None:
        return self._split.questions()[0] if self._split else None


class Univariate(TwoClasses):
    """Welch's t-test of each sample alone."""

    name = "t"
    takes_ragged = True

    def __init__(
        self, source: TraceSource, samples: range, split: Labeller | None = None, order: int = 1
    ) -> None:
        super().__init__(source, samples, split)
        self.order = order
        self.width = len(source.effects) or 1
        self.phrase = f"at order {order}"
        self.takes_tallies = order == 1 and split is None and len(samples) == source.samples

    def add(self, sums: Any, batch: Batch, halves: Array, lengths: Array) -> None:
        if isinstance(batch, TalliedBatch):
            feed_tallies(sums, batch.tallies, 2 * halves + groups_of(batch), lengths * self.width)
        else:
            super().add(sums, batch, halves, lengths)

    @property
    def job_bytes(self) -> int:
        return 64 * (self.order + 3) * self.columns

    def start(self) -> Any:
        return TTest(self.order)

    def evidence(self, sums: TTest, reached: int) -> Evidence:
        return Evidence.of(sums.result())

    def lower_orders(self, sums: TTest) -> list[Evidence]:
        return [Evidence.of(sums.result(order)) for order in range(1, self.order)]

    def variance_scores(self, sums: Any) -> Floats | None:
        is_blind = self.by_group and self.order == 1 and isinstance(sums, TTest)
        return variance_scores(sums) if is_blind else None


class Pairs(TwoClasses):
    """The bivariate t-test. A sample's tests are its pairs with itself and with each later sample."""

    name = "bivariate"
    phrase = "in pairs of samples"
    order = 2

    def __init__(self, source: TraceSource, samples: range, split: Labeller | None = None) -> None:
        super().__init__(source, samples, split)
        require_room("a bivariate test", samples, lambda count: PAIR_BYTES * count**2)

    @property
    def columns(self) -> int:
        return 2 * len(self.samples) ** 2

    @property
    def job_bytes(self) -> int:
        return PAIR_BYTES * len(self.samples) ** 2

    def start(self) -> BivariateTTest:
        return BivariateTTest()

    def evidence(self, sums: BivariateTTest, reached: int) -> Evidence:
        result = sums.result()
        return Evidence(
            result.t, result.halves, fewest=result.traces.min(), varies=result.varies, traces=result.traces
        )

    def places(self, columns: Array, reached: int) -> tuple[Array, Array]:
        earlier, later = np.triu_indices(reached)
        return earlier[columns], later[columns]


class Histograms(TwoClasses):
    """The chi-squared test of each sample's two histograms."""

    name = "chi-squared"
    phrase = "by the chi-squared test"
    takes_ragged = True

    def __init__(self, source: TraceSource, samples: range, split: Labeller | None = None) -> None:
        super().__init__(source, samples, split)
        require_room("a chi-squared test", samples, lambda count: count * self.job_bytes // len(samples))

    @property
    def columns(self) -> int:
        return 16 * len(self.samples)

    @property
    def job_bytes(self) -> int:
        return 100 * BINS * len(self.samples)

    def start(self) -> ChiSquared:
        return ChiSquared()

    def evidence(self, sums: ChiSquared, reached: int) -> Evidence:
        result = sums.result()
        scores = normal_score(result.log_p), normal_score(result.halves)
        evidence = Evidence(*scores, fewest=result.fewest, varies=result.freedom > 0, traces=result.traces)
        evidence.freedom = int(result.freedom.max())
        return evidence
