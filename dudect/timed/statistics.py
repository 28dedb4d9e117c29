"""dudect's tests: Welch's t on all durations, on those under each of 100 percentiles, and at order 2."""

import math
from dataclasses import dataclass

import numpy as np

from ...analysis.accumulators.ttest import welch
from ...core.arrays import Array, Floats
from ...core.verdict import Verdict
from ..runs import TimedRun

#: dudect's threshold for a leak.
THRESHOLD = 10.0
#: A |t| between this and the threshold is too large for noise, and leaves the check inconclusive.
DOUBT = 7.0
#: A test counts once each class has this many durations in it.
FEWEST = 100
#: If more calls than this share take no tick, the clock is too coarse.
_MOST_ZEROS = 0.1
#: Where dudect crops the durations.
_QUANTILES = 1 - 2.0 ** (-np.arange(1, 101) / 10)
#: Counting is quicker than sorting, for durations that lie this close to the shortest.
_NEAR = 1 << 15


@dataclass(frozen=True)
class Test:
    """One t-test. If it is cropped, it takes only the durations below `limit`."""

    name: str
    t: float
    measurements: int
    limit: int | None = None


class Durations:
    """How often each duration occurred in each class. Every test follows from that, in any batching.

    So the percentiles are those of all the durations, where dudect takes them from its first batch.
    """

    def __init__(self) -> None:
        self.values: Array = np.zeros(0, np.int64)
        self.counts: Array = np.zeros((2, 0), np.int64)

    def __len__(self) -> int:
        return int(self.counts.sum())

    def update(self, records: Array) -> None:
        """Count more measurements. Each record is twice a duration, plus its class."""
        if not len(records):
            return
        lowest = int(records.min())
        shifted = records - lowest
        far, far_counts = np.unique(shifted[shifted >= _NEAR], return_counts=True)
        near = np.bincount(np.minimum(shifted, _NEAR, out=shifted))[:_NEAR]
        distinct = np.concatenate([np.flatnonzero(near), far]) + lowest
        values = np.union1d(self.values, distinct >> 1)
        counts = np.zeros((2, len(values)), np.int64)
        counts[:, np.searchsorted(values, self.values)] = self.counts
        counts[distinct & 1, np.searchsorted(values, distinct >> 1)] += np.append(near[near > 0], far_counts)
        self.values, self.counts = values, counts

    def _quantiles(self, counts: Array, fractions: Floats | float) -> Array:
        return np.asarray(np.searchsorted(counts.cumsum(), np.floor(fractions * counts.sum()), "right"))

    def tests(self) -> list[Test]:
        """The tests that have enough durations."""
        if self.counts.sum(axis=1).min() < FEWEST:
            return []
        pooled = self.counts.sum(axis=0)
        x = (self.values - self.values[self._quantiles(pooled, 0.5)]).astype(np.float64)
        # Column 0 of what follows is the uncropped test. Each other one takes the durations before its end.
        ends, crops = np.unique(self._quantiles(pooled, _QUANTILES), return_index=True)
        ends, crops = np.append(len(x), ends[ends > 0]), crops[ends > 0]
        sums = [np.cumsum(self.counts * x**k, axis=1)[:, ends - 1] for k in range(3)]
        n, mean = sums[0], sums[1] / np.maximum(sums[0], 1)
        t = welch(mean, np.maximum(sums[2] / np.maximum(n, 1) - mean**2, 0), n, rounding=0)

        # The second-order test compares the classes' variances.
        squares = (x - mean[:, :1]) ** 2
        variance, fourth = (
            (self.counts * power).sum(axis=1)[:, None] / n[:, :1] for power in (squares, squares**2)
        )
        spread = np.where(fourth > variance**2 * (1 + 1e-9), fourth - variance**2, 0)
        second = welch(variance, spread, n[:, :1], rounding=1e-9)[0]

        tests = [Test("uncropped", float(t[0]), len(self)), Test("second order", float(second), len(self))]
        for at in np.flatnonzero(n[:, 1:].min(axis=0) >= FEWEST).tolist():
            name, limit = f"fastest {100 * _QUANTILES[crops[at]]:.3g}%", int(self.values[ends[at + 1]])
            tests.append(Test(name, float(t[at + 1]), int(n[:, at + 1].sum()), limit))
        return tests

    def strongest(self) -> Test:
        """The test with the largest |t|."""
        return max(self.tests(), key=lambda test: abs(test.t), default=Test("uncropped", 0.0, len(self)))

    def _doubt(self, t: float, enough: int) -> str | None:
        """Why a |t| below the threshold is not a pass, or None if it is one."""
        sizes = self.counts.sum(axis=1)
        if len(self) and self.counts[:, self.values == 0].sum() > _MOST_ZEROS * len(self):
            return "the clock is too coarse, since many calls took no tick; time more work in each call"
        if sizes.min() < enough:
            return (
                f"the classes have {sizes[0]:,} and {sizes[1]:,} measurements, "
                f"and a pass needs {enough:,} in each"
            )
        if t > DOUBT:
            return f"|t| = {t:.1f} is more than chance gives, but under {THRESHOLD:g}; measure for longer"
        return None

    def judge(self, plan: str, operation: str, classes: tuple[str, str], enough: int) -> TimedRun:
        """The verdict of these durations. A pass needs `enough` of them in each class."""
        test = self.strongest()
        sizes = self.counts.sum(axis=1)
        t = abs(test.t)
        tau = t / math.sqrt(max(test.measurements, 1))
        reason = None if t > THRESHOLD else self._doubt(t, enough)
        return TimedRun(
            plan=plan,
            operation=operation,
            leak=Verdict.decide(has_findings=t > THRESHOLD, has_doubts=bool(reason)).leak,
            reason=reason,
            measurements=len(self),
            test=test.name,
            max_t=t,
            test_measurements=test.measurements,
            tau=tau,
            needed=math.ceil((5 / tau) ** 2) if tau > 1e-9 else None,
            smallest_effect=THRESHOLD * math.sqrt((1 / sizes).sum()) if sizes.all() else None,
            classes=classes,
            medians=tuple(int(self.values[self._quantiles(c, 0.5)]) for c in self.counts)
            if sizes.all()
            else (),
            durations=self.values,
            counts=self.counts,
            limit=test.limit,
        )
