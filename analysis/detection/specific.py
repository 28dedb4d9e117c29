"""The tests on all cells of an intermediate at once: a t-test on each bit, and each cell's SNR."""

from itertools import accumulate

import numpy as np

from ...core.arrays import Array, Floats
from ...core.errors import MasklabError
from ...core.traces.source import Batch, TraceSource
from .. import thresholds
from ..accumulators.class_sums import ClassSums, counts_of, tiles_together
from ..accumulators.memory_limit import require_room
from ..accumulators.p_values import normal_score, snr_log_p
from ..accumulators.snr import ratio
from ..accumulators.ttest import shifted, t_values
from .evidence import Evidence, LeakageTest
from .intermediates import Labeller

_CONSTANT = (
    "the intermediate or label is the same in every trace; a capture needs the plan random, "
    'and for an AEAD `vary="nonce"`'
)


class _BitSums:
    """Sums of powers [half, all traces and then those with each bit set, power, sample], about one trace."""

    def __init__(self) -> None:
        self.pivot: Floats | None = None
        self.sums: Floats = np.zeros(0)

    def merge(self, other: "_BitSums") -> None:
        if self.pivot is None:
            self.pivot, self.sums = other.pivot, other.sums
        elif other.pivot is not None:
            for ours, theirs in zip(self.sums, other.sums, strict=True):
                ours += shifted(theirs, other.pivot - self.pivot)


class _OnIntermediate(LeakageTest):
    """A test with one column for each of `names`, at each sample."""

    by_group = False
    checkpoint_traces = 100_000

    def __init__(self, source: TraceSource, samples: range, labeller: Labeller, names: list[str]) -> None:
        super().__init__(source, samples)
        self._labeller = labeller
        self._names = names
        self.width = len(names)
        require_room(
            f"a test of {self.width} parts", samples, lambda count: count * self.job_bytes // len(samples)
        )

    def label(self, which: int) -> str:
        return self._names[which]


class Bits(_OnIntermediate):
    """A t-test on each bit of an intermediate. The sums of all bits are one matrix product for each power."""

    name = "t"

    def __init__(self, source: TraceSource, samples: range, labeller: Labeller, order: int) -> None:
        self.order = order
        self.phrase = f"at order {order}"
        super().__init__(source, samples, labeller, labeller.questions())

    @property
    def job_bytes(self) -> int:
        return 64 * (self.order + 2) * self.columns

    def start(self) -> _BitSums:
        return _BitSums()

    def add(self, sums: _BitSums, batch: Batch, halves: Array, lengths: Array) -> None:
        if sums.pivot is None:
            sums.pivot = batch.traces[0].astype(np.float64)
            sums.sums = np.zeros((2, 1 + self.width, 1 + 2 * self.order, len(self.samples)))
        bits = np.column_stack([np.ones(len(batch)), self._labeller.answers(batch)])
        for half, totals in enumerate(sums.sums):
            chosen = bits[halves == half].T
            values = batch.traces[halves == half] - sums.pivot
            totals[:, 0] += chosen.sum(axis=1, keepdims=True)
            with np.errstate(all="ignore"):  # overflow is caught by value
                for k, power in enumerate(accumulate([values] * 2 * self.order, np.multiply), 1):
                    totals[:, k] += chosen @ power

    def evidence(self, sums: _BitSums, reached: int) -> Evidence:
        assert sums.pivot is not None
        # Indexed [half, the bit's value, pivot and sums, sample], as `t_values` takes them.
        totals = np.empty((2, 2, 2 + 2 * self.order, reached))
        results = []
        totals[:, :, 0] = sums.pivot[:reached]
        for bit in range(1, 1 + self.width):
            ones, every = sums.sums[:, bit, :, :reached], sums.sums[:, 0, :, :reached]
            totals[:, 0, 1:], totals[:, 1, 1:] = every - ones, ones
            results.append(t_values(totals, self.order, totals[:, :, 1, 0].astype(np.int64)))
        tested = [result.traces for result in results if result.traces.sum(axis=0).all()]
        if not tested:
            raise MasklabError(_CONSTANT)
        t, halves, fewest, varies = (
            np.stack([getattr(result, name) for result in results], axis=-1)
            for name in ("t", "halves", "fewest", "varies")
        )
        varies &= [result.traces.sum(axis=0).all() for result in results]
        return Evidence(
            t.ravel(),
            halves.reshape(2, -1),
            fewest=fewest.ravel(),
            varies=varies.ravel(),
            traces=min(tested, key=np.min),
        )


class CellSums:
    """For each half of the traces, the sums for each value of each cell."""

    def __init__(self, classes: int) -> None:
        self.halves = ClassSums(classes), ClassSums(classes)

    def merge(self, other: "CellSums") -> None:
        for ours, theirs in zip(self.halves, other.halves, strict=True):
            ours.merge(theirs)

    def add(self, traces: Array, values: Array, halves: Array) -> None:
        for half, part in enumerate(self.halves):
            part.update(traces[halves == half], values[halves == half])

    def evidence(self, reached: int) -> Evidence:
        """Fisher's F-test of each cell's SNR, at the first `reached` samples."""
        # Here and below, entries 0 and 1 are the halves, and entry 2 is all traces.
        counts = [counts_of(half) for half in self.halves]
        counts.append(counts[0] + counts[1])
        if not (changes := np.count_nonzero(counts[2], axis=1) > 1).any():
            raise MasklabError(_CONSTANT)
        parts = [
            [ratio(*tile, n) for tile, n in zip(tiles, counts, strict=True)]
            for tiles in tiles_together(*self.halves)
        ]
        snr = np.concatenate(parts, axis=2)[:, :, :reached]
        scores = np.stack(
            [normal_score(snr_log_p(*pair)).T.ravel() for pair in zip(snr, counts, strict=True)]
        )
        # The traces beyond one for each class are those that tell the noise.
        spare = np.array([[n[0].sum() - np.count_nonzero(n, axis=1).max()] for n in counts[:2]])
        varies = (snr[2] > 0) & changes[:, None]
        evidence = Evidence(scores[2], scores[:2], fewest=spare.min(), varies=varies.T.ravel(), traces=spare)
        evidence.statistic = snr[2].T.ravel()
        evidence.freedom = int(np.count_nonzero(counts[2], axis=1).max()) - 1
        return evidence


class Cells(_OnIntermediate):
    """The SNR of each cell of an intermediate, judged by Fisher's F-test."""

    name = "snr"
    phrase = "by the SNR"
    unit = "SNR"

    def __init__(self, source: TraceSource, samples: range, labeller: Labeller) -> None:
        self._classes = 2 if labeller.is_binary else labeller.classes
        names = labeller.questions() if labeller.is_binary else labeller.cell_names()
        super().__init__(source, samples, labeller, names)

    @property
    def job_bytes(self) -> int:
        return (16 * self._classes + 200) * self.columns

    def start(self) -> CellSums:
        return CellSums(self._classes)

    def add(self, sums: CellSums, batch: Batch, halves: Array, lengths: Array) -> None:
        values = self._labeller.answers(batch) if self._labeller.is_binary else self._labeller.values(batch)
        sums.add(batch.traces, values, halves)

    def evidence(self, sums: CellSums, reached: int) -> Evidence:
        return sums.evidence(reached)

    def smallest_effect(self, threshold: float, evidence: Evidence) -> float:
        return thresholds.smallest_snr(threshold, int(evidence.traces.min()), evidence.freedom)
