"""Welch's t-test of any order in one pass, after Schneider and Moradi (CHES 2015)."""

from dataclasses import dataclass, field
from math import comb

import numpy as np

from ...core.arrays import Array, Floats
from ...core.errors import MasklabError
from ...core.parsing import whole_number
from ...core.simd import vector_path
from ...core.traces.source import CELLS
from .._kernels import BEST_PATH, add_power_sums, add_tallies
from .base import CERTAIN, ROUNDING, TwoClassTest, kernel_rows

MAX_ORDER = 4
#: So many samples are worked on at once, to keep temporary arrays small.
_CHUNK = 1 << 12
_TOO_LARGE = "the samples are too large for a test of this order; scale them down"
_COLUMN_TYPES = {np.dtype(np.uint8), np.dtype(np.int16), np.dtype(np.float64)}


def shifted(sums: Floats, distance: Floats) -> Floats:
    """Sums of (x + distance)^k from sums of x^k, where k indexes the last axis but one."""
    result = sums.copy()
    power = np.ones_like(distance)
    for step in range(1, sums.shape[-2]):
        power = power * distance
        for k in range(step, sums.shape[-2]):
            result[..., k, :] += comb(k, step) * power * sums[..., k - step, :]
    return result


def _combined(first: Floats, second: Floats) -> Floats:
    """Two sets of totals [..., pivot and sums, sample] as one, about the first's pivot if it has one."""
    pivot = np.where(first[..., 1, :] > 0, first[..., 0, :], second[..., 0, :])
    sums = first[..., 1:, :] + shifted(second[..., 1:, :], second[..., 0, :] - pivot)
    return np.concatenate([pivot[..., None, :], sums], axis=-2)


def _statistic(totals: Floats, order: int) -> tuple[Floats, Floats]:
    """The tested moment of each class, and the variance of one trace's contribution to it."""
    raw = totals[..., 1:, :] / np.maximum(totals[..., 1:2, :], 1)
    mean = raw[..., 1, :]
    if order == 1:
        return totals[..., 0, :] - totals[..., :1, 0, :] + mean, np.maximum(raw[..., 2, :] - mean**2, 0)
    m = np.moveaxis(shifted(raw, -mean), -2, 0)  # m[k] is the kth central moment
    if order == 2:
        variance = m[4] - m[2] ** 2
        return m[2], np.where(variance > ROUNDING * m[4], variance, 0)
    varies = m[2] > ROUNDING * raw[..., 2, :]
    scale = varies / np.sqrt(np.where(varies, m[2], 1))
    power = np.ones_like(scale)
    for k in range(1, len(m)):
        power = power * scale
        m[k] *= power
    # The usual variance ignores that the mean and deviation are estimated too. That is cautious for
    # bell-shaped data but rash for a sample with two or three values, so take the larger of the two.
    d = order
    by_mean = d * m[d - 1]
    by_square = d * m[d] / 2
    exact = m[2 * d] - m[d] ** 2 + by_mean**2 + by_square**2 * (m[4] - 1)
    exact += 2 * (by_mean * by_square * m[3] - by_mean * m[d + 1] - by_square * (m[d + 2] - m[d]))
    variance = np.maximum(m[2 * d] - m[d] ** 2, exact)
    return m[d], np.where(variance > ROUNDING * m[2 * d], variance, 0)


def welch(moment: Floats, variance: Floats, counts: Floats, rounding: float = ROUNDING) -> Floats:
    """t from arrays [..., class, sample]. Samples where a class has under two traces get 0."""
    difference = moment[..., 0, :] - moment[..., 1, :]
    error = np.sqrt((variance / np.maximum(counts - 1, 1)).sum(axis=-2))
    if not (np.isfinite(difference).all() and np.isfinite(error).all()):
        raise MasklabError(_TOO_LARGE)
    differs = np.abs(difference) > rounding * np.abs(moment).max(axis=-2)
    t = np.where(
        error > 0, difference / np.where(error > 0, error, 1), CERTAIN * np.sign(difference) * differs
    )
    return np.where(counts.min(axis=-2) >= 2, np.clip(t, -CERTAIN, CERTAIN), 0)


def _welch(totals: Floats, order: int) -> Floats:
    """t for totals [..., class, field, sample]."""
    if not np.isfinite(totals).all():
        raise MasklabError(_TOO_LARGE)
    return welch(*_statistic(totals, order), totals[..., 1, :], ROUNDING if order > 1 else 0)


@dataclass(frozen=True, eq=False)
class TTestResult:
    """Welch's t at each sample, for class 0 minus class 1.

    Attributes:
        order: The order of the test.
        traces: The number of traces, [half, class].
        t: On all traces, [sample]. Classes that are constant but differ give 1,000,000, with a sign.
        halves: t on each half of the traces alone, [half, sample].
        fewest: The fewest traces of any class in either half, [sample]. It falls where traces end early.
        varies: False where all traces have one value, [sample].
    """

    order: int
    traces: Array
    t: Floats = field(repr=False)
    halves: Floats = field(repr=False)
    fewest: Array = field(repr=False)
    varies: Array = field(repr=False)


def t_values(totals: Floats, order: int, traces: Array) -> TTestResult:
    """The test on totals [half, class, field, sample]. Field 0 is a pivot, and field 1 + k the sum of the
    kth powers about it."""
    samples = totals.shape[-1]
    t, halves, varies = np.zeros(samples), np.zeros((2, samples)), np.zeros(samples, bool)
    # Most samples of a simulated trace are constant, since few effects act in any one cycle.
    pivots_differ = (totals[:, :, 0] != totals[0, 0, 0]).any(axis=(0, 1))
    changing = np.flatnonzero(pivots_differ | (totals[:, :, 2:4] != 0).any(axis=(0, 1, 2)))
    with np.errstate(all="ignore"):  # overflow is caught by value
        for at in range(0, len(changing), _CHUNK):
            part = np.s_[..., changing[at : at + _CHUNK]]
            apart = totals[:, :, : 2 * order + 2].take(part[-1], axis=-1)
            pooled = _combined(*apart)
            t[part], halves[part] = _welch(pooled, order), _welch(apart, order)
            varies[part] = pooled[:, 3].any(axis=0) | (t[part] != 0)
    fewest = totals[:, :, 1].min(axis=(0, 1)).astype(np.int64)
    return TTestResult(order=order, traces=traces.copy(), t=t, halves=halves, fewest=fewest, varies=varies)


class TTest(TwoClassTest):
    """Welch's t-test of two classes at each sample, at any order up to 4, in one pass.

        t = (m0 - m1) / sqrt(v0 / n0 + v1 / n1)

    Class i has ni traces. At order 1, mi and vi are the mean and the variance of the sample x, with the
    variance over n - 1 as in SciPy. At order 2 they are those of (x - mean)^2, and at orders d = 3 and 4
    those of ((x - mean) / deviation)^d. So the orders compare means, variances, skewness and kurtosis.
    See Schneider and Moradi (CHES 2015).

    At orders 3 and 4, vi is raised where estimating the mean and the deviation adds to the error. The
    accumulator pickles, and its result does not depend on batching, beyond rounding.

    Args:
        order: The highest order that will be asked for.

    >>> test = TTest(order=1)
    >>> test.update(np.array([[1], [2], [5], [6]]), np.array([0, 0, 1, 1]))
    >>> test.result().t.round(2)
    array([-5.66])
    """

    def __init__(self, order: int = 1) -> None:
        super().__init__()
        self.order = whole_number(order, "the order", 1, MAX_ORDER)

    def _allocate(self, samples: int) -> None:
        self._totals = np.zeros((2, 2, 2 * self.order + 2, samples))

    def _add(self, traces: Array, cells: Array, lengths: Array) -> None:
        path = vector_path(BEST_PATH)
        powers = 2 * self.order  # the variance of the dth power needs the 2dth
        shortest = int(lengths.min())
        by_columns = traces.strides[0] == traces.itemsize and traces.strides[1] > 0 and traces.flags.aligned
        is_even = 0 < min(lengths.max(), self._samples) <= shortest
        if by_columns and traces.dtype in _COLUMN_TYPES and is_even:
            add_power_sums(self._totals, powers, traces[:, :shortest], cells, path)
        else:
            add_power_sums(self._totals, powers, kernel_rows(traces), cells, path, lengths.astype(np.int64))

    def merge(self, other: "TTest") -> None:
        """Add all that another accumulator has seen.

        Args:
            other: One of the same kind, with the same order and as many samples.

        Raises:
            MasklabError: If it is not.
        """
        if isinstance(other, TTest) and other.order != self.order:
            raise MasklabError(f"cannot merge a test of order {other.order} into one of order {self.order}")
        super().merge(other)

    def _merge(self, other: "TTest") -> None:
        for at in range(0, self._samples, _CHUNK):
            part = np.s_[..., at : at + _CHUNK]
            self._totals[part] = _combined(self._totals[part], other._totals[part])

    def result(self, order: int | None = None) -> TTestResult:
        """The test on the traces so far.

        Args:
            order: The accumulator's own by default, or any lower one.

        Returns:
            t for each sample.

        Raises:
            MasklabError: If a class is empty, or the samples' powers overflow.
        """
        self._require_both_classes()
        order = self.order if order is None else whole_number(order, "the order", 1, self.order)
        return t_values(self._totals, order, self._traces)


def feed_tallies(test: TTest, tallies: Array, cells: Array, lengths: Array) -> None:
    """Add traces to a first-order test by their sums and sums of squares alone, [sample, cell, 2]."""
    samples = len(tallies)
    test._fit(samples)
    sizes = np.bincount(cells, minlength=CELLS)
    counts = np.repeat(sizes.astype(np.uint32)[:, None], samples, axis=1)
    if lengths.min() < samples:
        for cell, row in enumerate(counts):
            row -= np.bincount(lengths[cells == cell], minlength=samples)[:samples].cumsum(dtype=np.uint32)
    add_tallies(test._totals, tallies, counts)
    test._traces += sizes.reshape(2, 2)


def variance_scores(test: TTest) -> Floats:
    """By how many standard errors each sample varies more in class 1, if the noise is normal."""
    totals = _combined(*test._totals[:, :, :4])
    counts = np.maximum(totals[:, 1], 2)
    variances = _statistic(totals, 1)[1] * counts / (counts - 1)
    with np.errstate(all="ignore"):  # a class may be constant
        scores = np.log(variances[1] / variances[0]) / np.sqrt((2 / (counts - 1)).sum(axis=0))
    return np.asarray(np.nan_to_num(scores, nan=0, posinf=CERTAIN, neginf=-CERTAIN))
