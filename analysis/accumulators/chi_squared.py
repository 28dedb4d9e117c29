"""Pearson's chi-squared test of two classes' histograms, after Moradi, Richter, Schneider and Standaert."""

from dataclasses import dataclass, field

import numpy as np

from ...core.arrays import Array, Floats
from .base import TwoClassTest
from .p_values import chi_squared_log_p

BINS = 128
#: Neighbouring bins are merged until each class expects this many traces in each.
_EXPECTED = 5
#: No bin is narrower than 2 to the minus this, as a fraction of the sample's size.
_FINEST = 40
_BLOCK_SAMPLES = 128


def _exponents(lowest: Floats, highest: Floats) -> Array:
    """The least e for which the range lies in BINS bins of width 2^e, on a grid through zero."""
    size = np.maximum(np.maximum(np.abs(lowest), np.abs(highest)), 1e-200)
    wide = np.frexp(np.maximum(highest / BINS - lowest / BINS, 1e-300))[1] - 1
    exponents = np.maximum(wide, np.frexp(size)[1] - _FINEST)
    while (over := _bin(highest, exponents) - _bin(lowest, exponents) >= BINS).any():
        exponents += over
    return np.asarray(exponents)


def _bin(values: Array, exponents: Array) -> Array:
    return np.asarray(np.floor(values * np.ldexp(1.0, -exponents)), np.int64)


def _statistic(counts: Array) -> tuple[Floats, Array]:
    """Chi-squared and its degrees of freedom, for histograms [class, sample, bin]."""
    sizes = counts.sum(axis=2)
    left = total = sizes.sum(axis=0)
    fraction = sizes[0] / np.maximum(total, 1)
    needed = _EXPECTED * total / np.maximum(sizes.min(axis=0), 1e-9)
    statistic, merged, gathered = np.zeros(len(total)), np.zeros(len(total), np.int64), np.zeros_like(sizes)
    for column in np.moveaxis(counts, 2, 0):
        gathered += column
        size, left = gathered.sum(axis=0), left - column.sum(axis=0)
        full = (size >= np.maximum(needed, 1)) & ((left >= needed) | (left == 0))
        variance = np.where(full, size * fraction * (1 - fraction), np.inf)
        statistic += (gathered[0] - size * fraction) ** 2 / variance
        merged += full
        gathered *= ~full
    return statistic, np.maximum(merged - 1, 0)


@dataclass(frozen=True, eq=False)
class ChiSquaredResult:
    """The chi-squared test at each sample.

    Attributes:
        traces: The number of traces, [half, class].
        statistic: Chi-squared on all traces, [sample].
        freedom: Its degrees of freedom, [sample]. With none, as for a constant sample, p is 1.
        log_p: The natural logarithm of p, [sample].
        halves: `log_p` on each half of the traces alone, [half, sample].
        fewest: The fewest traces of any class in either half, [sample].
    """

    traces: Array
    statistic: Floats = field(repr=False)
    freedom: Array = field(repr=False)
    log_p: Floats = field(repr=False)
    halves: Floats = field(repr=False)
    fewest: Array = field(repr=False)


class ChiSquared(TwoClassTest):
    """Pearson's chi-squared test of two classes' histograms, at each sample.

        chi^2 = sum over classes and bins of (observed - expected)^2 / expected

    The expected count is what the bin would hold if the classes had one distribution. Neighbouring bins
    are merged until each class expects five traces in each, and the degrees of freedom are the merged
    bins less one. See Moradi, Richter, Schneider and Standaert.

    Each sample has 128 bins, whose width is the least power of two that covers its range. They widen as
    traces arrive, and end the same however the traces were batched.

    >>> groups = np.arange(40) % 2
    >>> test = ChiSquared()
    >>> test.update(groups[:, None], groups)
    >>> test.result().statistic
    array([40.])
    """

    def _allocate(self, samples: int) -> None:
        self._counts = np.zeros((4, samples, BINS), np.int64)
        self._lowest, self._highest = np.full(samples, np.inf), np.full(samples, -np.inf)
        #: Bin 0 is number `_first` of the grid whose width is 2 to the `_exponents`.
        self._first, self._exponents = np.zeros(samples, np.int64), np.zeros(samples, np.int32)

    def _cover(self, lowest: Floats, highest: Floats) -> None:
        """Widen and move the bins so that they cover this range too."""
        self._lowest, self._highest = np.minimum(self._lowest, lowest), np.maximum(self._highest, highest)
        lowest, highest = (np.where(np.isfinite(end), end, 0) for end in (self._lowest, self._highest))
        exponents = _exponents(lowest, highest)
        first = _bin(lowest, exponents)
        moved = np.flatnonzero((exponents != self._exponents) | (first != self._first))
        before = self._counts[:, moved], self._first[moved], self._exponents[moved]
        self._first, self._exponents, self._counts[:, moved] = first, exponents, 0
        self._pour(moved, *before)

    def _pour(self, samples: Array, counts: Array, first: Array, exponents: Array) -> None:
        """Add histograms of these samples whose bins are no wider than ours."""
        cell, at, old = np.nonzero(counts)
        sample = samples[at]
        widening = np.minimum(self._exponents[sample] - exponents[at], 63)  # the longest shift of an int64
        new = ((first[at] + old) >> widening) - self._first[sample]
        np.add.at(self._counts, (cell, sample, new), counts[cell, at, old])

    def _add(self, traces: Array, cells: Array, lengths: Array) -> None:
        real = np.arange(self._samples) < lengths[:, None] if lengths.min() < self._samples else None
        if real is None:
            self._cover(traces.min(axis=0), traces.max(axis=0))
        else:
            self._cover(
                np.where(real, traces, np.inf).min(axis=0), np.where(real, traces, -np.inf).max(axis=0)
            )
            traces = np.where(real, traces, 0)
        for at in range(0, self._samples, _BLOCK_SAMPLES):
            part = slice(at, at + _BLOCK_SAMPLES)
            counts = self._counts[:, part]
            places = _bin(traces[:, part], self._exponents[part])
            places += BINS * np.arange(counts.shape[1]) - self._first[part]
            places += counts[0].size * cells[:, None].astype(np.int64)
            places = places.ravel("K") if real is None else places[real[:, part]]
            counts += np.bincount(places, minlength=counts.size).reshape(counts.shape)

    def _merge(self, other: "ChiSquared") -> None:
        self._cover(other._lowest, other._highest)
        self._pour(np.arange(self._samples), other._counts, other._first, other._exponents)

    def result(self) -> ChiSquaredResult:
        """The test on the traces so far.

        Returns:
            The statistic and its p-value for each sample.

        Raises:
            MasklabError: If a class is empty.
        """
        self._require_both_classes()
        apart = self._counts.reshape(2, 2, -1, BINS)
        statistic, freedom = _statistic(apart.sum(axis=0))
        halves = np.stack([chi_squared_log_p(*_statistic(half)) for half in apart])
        log_p, fewest = chi_squared_log_p(statistic, freedom), self._counts.sum(axis=2).min(axis=0)
        return ChiSquaredResult(
            traces=self._traces.copy(),
            statistic=statistic,
            freedom=freedom,
            log_p=log_p,
            halves=halves,
            fewest=fewest,
        )
