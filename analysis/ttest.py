"""Welch's t-test of any order in one pass, after Schneider and Moradi (CHES 2015)."""

from dataclasses import dataclass, field
from math import comb

import numpy as np

from ..core.arrays import Array, Floats
from ..core.errors import MasklabError
from ..core.source import require_finite
from ..core.values import whole_number
from ..core.vector import vector_path
from . import _kernels

MAX_ORDER = 3
#: The t of two classes that are each constant, but differ. It is finite so that JSON can hold it.
CERTAIN = 1e6
_CHUNK = 1 << 14
_ROUNDING = 1e-12
_KERNEL_TYPES = {np.dtype(np.uint8), np.dtype(np.int16), np.dtype(np.float64)}


def half_of(rows: Array) -> Array:
    """Which half each row's index falls in: the top bit of SplitMix64, so fixed for ever."""
    x = (rows.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x >> np.uint64(63), np.uint8)


def _shifted(sums: Floats, distance: Floats) -> Floats:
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
    sums = first[..., 1:, :] + _shifted(second[..., 1:, :], second[..., 0, :] - pivot)
    return np.concatenate([pivot[..., None, :], sums], axis=-2)


def _statistic(totals: Floats, order: int) -> tuple[Floats, Floats]:
    """The tested moment of each class, and the variance of one trace's contribution to it."""
    raw = totals[..., 1:, :] / np.maximum(totals[..., 1:2, :], 1)
    mean = raw[..., 1, :]
    m = np.moveaxis(_shifted(raw, -mean), -2, 0)
    if order == 1:
        return totals[..., 0, :] - totals[..., :1, 0, :] + mean, np.maximum(m[2], 0)
    if order == 2:
        variance = m[4] - m[2] ** 2
        return m[2], np.where(variance > _ROUNDING * m[4], variance, 0)
    deviation = np.sqrt(np.where(m[2] > 0, m[2], np.inf))
    skew, m4, m5, m6 = (m[k] / deviation**k for k in (3, 4, 5, 6))
    # The usual variance ignores that the mean and deviation are estimated too. That is cautious for
    # bell-shaped data but rash for a sample with two or three values, so take the larger of the two.
    exact = m6 - 6 * m4 + 9 - 3 * skew * m5 + skew**2 * (9 * m4 + 35) / 4
    return skew, np.where(m[2] > 0, np.maximum(m6 - skew**2, exact), 0)


def _welch(totals: Floats, order: int) -> Floats:
    """t for totals [..., class, field, sample]. Samples where a class has under two traces get 0."""
    counts = totals[..., 1, :]
    moment, variance = _statistic(totals, order)
    difference = moment[..., 0, :] - moment[..., 1, :]
    error = np.sqrt((variance / np.maximum(counts - 1, 1)).sum(axis=-2))
    if not (np.isfinite(difference).all() and np.isfinite(totals).all()):
        raise MasklabError(f"the samples are too large for a test of order {order}; scale them down")
    differs = np.abs(difference) > (_ROUNDING * np.abs(moment).max(axis=-2) if order > 1 else 0)
    t = np.where(
        error > 0, difference / np.where(error > 0, error, 1), CERTAIN * np.sign(difference) * differs
    )
    return np.where(counts.min(axis=-2) >= 2, np.clip(t, -CERTAIN, CERTAIN), 0)


@dataclass(frozen=True, eq=False)
class TTestResult:
    """Class 0 minus class 1, for each sample."""

    order: int
    #: The traces of each class in each half, indexed [half, class].
    traces: Array
    t: Floats = field(repr=False)
    #: t on each half of the rows alone, indexed [half, sample].
    halves: Floats = field(repr=False)
    #: The fewest traces that any class has in either half, which can fall where traces end early.
    fewest: Array = field(repr=False)
    #: False where all traces have one value.
    varies: Array = field(repr=False)


class TTest:
    """Accumulates t = (m0 - m1) / sqrt(v0/n0 + v1/n1), with variances over n - 1 as in SciPy.

    Order 1 compares means, order 2 variances and order 3 skewness. It pickles, and its result does
    not depend on batching, beyond rounding.

    >>> test = TTest(order=1)
    >>> test.update(np.array([[1], [2], [5], [6]]), np.array([0, 0, 1, 1]))
    >>> test.result().t.round(2)
    array([-5.66])
    """

    def __init__(self, order: int = 1) -> None:
        self.order = whole_number(order, "the order", 1, MAX_ORDER)
        self._totals = np.zeros((2, 2, 2 * self.order + 2, 0))  # [half, class, pivot and sums, sample]
        self._traces = np.zeros((2, 2), np.int64)
        self._next_row = 0

    def update(
        self, traces: Array, groups: Array, *, start: int | None = None, lengths: Array | None = None
    ) -> None:
        """Add traces, one to a row, with their classes, 0 or 1.

        `start` is the index of the first row, which picks the halves. By default it follows the last
        batch. With `lengths`, only that many samples of each trace count.
        """
        traces, groups = np.asarray(traces), np.asarray(groups)
        if traces.ndim != 2 or traces.dtype.kind not in "iuf" or not traces.shape[1]:
            raise MasklabError(
                f"traces must be real numbers, a trace to a row, not {traces.dtype} {traces.shape}"
            )
        for name, column in (("groups", groups), ("lengths", lengths)):
            if column is not None and np.shape(column) != traces.shape[:1]:
                raise MasklabError(
                    f"{name} has the shape {np.shape(column)}, but there are {len(traces):,} traces"
                )
        if not ((groups == 0) | (groups == 1)).all():
            raise MasklabError("groups must be 0 (fixed) or 1 (random)")
        if lengths is not None and np.min(lengths, initial=0) < 0:
            raise MasklabError("lengths cannot be negative")
        start = self._next_row if start is None else start
        require_finite(traces, start)
        self._fit(traces.shape[1])
        if not len(traces):
            return
        cells = 2 * half_of(np.arange(start, start + len(traces))) + groups.astype(np.uint8)
        self._add(
            traces, cells, np.full(len(traces), traces.shape[1]) if lengths is None else np.asarray(lengths)
        )
        self._traces += np.bincount(cells, minlength=4).reshape(2, 2)
        self._next_row = start + len(traces)

    def _fit(self, samples: int) -> None:
        if not self._totals.shape[-1]:
            self._totals = np.zeros((*self._totals.shape[:-1], samples))
        elif samples != self._totals.shape[-1]:
            raise MasklabError(
                f"these traces have {samples:,} samples, but earlier ones had {self._totals.shape[-1]:,}"
            )

    def _add(self, traces: Array, cells: Array, lengths: Array) -> None:
        if traces.dtype not in _KERNEL_TYPES:
            traces = traces.astype(np.int16 if traces.itemsize == 1 else np.float64)
        path, powers, shortest = vector_path(_kernels.BEST_PATH), 2 * self.order, int(lengths.min())
        by_columns = traces.strides[0] == traces.itemsize and traces.strides[1] > 0 and traces.flags.aligned
        if by_columns and min(lengths.max(), traces.shape[1]) <= shortest:
            _kernels.add_power_sums(self._totals, powers, traces[:, :shortest], cells, path)
        else:
            rows = np.require(traces, requirements=["C", "A"])
            _kernels.add_power_sums(self._totals, powers, rows, cells, path, lengths.astype(np.int64))

    def merge(self, other: "TTest") -> None:
        """Add all that another accumulator of the same order has seen."""
        if other.order != self.order:
            raise MasklabError(f"cannot merge a test of order {other.order} into one of order {self.order}")
        if samples := other._totals.shape[-1]:
            self._fit(samples)
        with np.errstate(all="ignore"):
            for at in range(0, samples, _CHUNK):
                part = np.s_[..., at : at + _CHUNK]
                self._totals[part] = _combined(self._totals[part], other._totals[part])
        self._traces += other._traces
        self._next_row = max(self._next_row, other._next_row)

    def result(self) -> TTestResult:
        for group, name in enumerate(("fixed", "random")):
            if not self._traces[:, group].any():
                raise MasklabError(f"class {group} ({name}) is empty; a t-test needs traces of both classes")
        samples = self._totals.shape[-1]
        t, halves, varies = np.empty(samples), np.empty((2, samples)), np.empty(samples, bool)
        with np.errstate(all="ignore"):  # overflow is caught by value
            for at in range(0, samples, _CHUNK):
                part = np.s_[..., at : at + _CHUNK]
                pooled = _combined(*self._totals[part])
                t[part], halves[part] = _welch(pooled, self.order), _welch(self._totals[part], self.order)
                varies[part] = pooled[:, 3].any(axis=0) | (t[part] != 0)
        fewest = self._totals[:, :, 1].min(axis=(0, 1)).astype(np.int64)
        return TTestResult(self.order, self._traces.copy(), t, halves, fewest, varies)
