"""Thresholds for many t-tests at once, and what a pass is worth."""

import math

import numpy as np
from scipy import special

from ..core.arrays import Array, Floats

#: The threshold on |t| of the TVLA standard.
CUSTOMARY = 4.5
#: No pooled threshold is lower, even for a single test.
LEAST_POOLED = 4.4
#: The probability of any false alarm, for each of the two rules: `two_halves` and `pooled`.
ALPHA = 1e-5
#: An effect "would have shown" if it is found with this probability.
POWER = 0.95
#: With fewer traces of a class in a half, a sample that takes few values can differ by chance alone.
FEWEST_TRACES = 8
#: Beyond this threshold, the normal tail nears the least float64.
_HIGHEST = 30.0
#: For very few traces these keep the F distribution within what SciPy can invert.
_LEAST_QUANTILE, _HIGHEST_F = 1e-12, 1e4


def _per_test(tests: int) -> float:
    """Sidak's level for each of that many tests."""
    return -math.expm1(math.log1p(-ALPHA) / max(tests, 1))


def _student(tail: float, traces: Array) -> Floats:
    """The upper quantile of Student's t-distribution.

    Its degrees of freedom are counted cautiously, as the `traces` of the smaller class less one.
    """
    counts, where = np.unique(traces, return_inverse=True)
    return np.asarray(-special.stdtrit(np.maximum(counts - 1, 1), tail)[where]).reshape(np.shape(traces))


def two_halves(tests: int, fewest: Array) -> Floats:
    """The threshold that both halves must exceed with one sign, for a leak.

    With no leak that has the probability 2 * tail^2. `fewest` is the size of the smallest class in a half.
    """
    return np.maximum(CUSTOMARY, _student(math.sqrt(_per_test(tests) / 2), fewest))


def pooled(tests: int, fewest: Array) -> Floats:
    """The threshold for all traces together, above which a test cannot pass."""
    return _student(_per_test(tests) / 2, 2 * fewest)


def _noncentrality(threshold: float, freedom: int) -> float:
    """How far a chi-squared statistic must be moved for both halves to show it with 95 % probability."""
    if freedom <= 1:
        return float((threshold + special.ndtri(math.sqrt(POWER))) ** 2)
    critical = special.chdtri(freedom, 2 * special.ndtr(-min(threshold, _HIGHEST)))
    return float(special.chndtrinc(critical, freedom, 1 - math.sqrt(POWER)))


def smallest_effect(threshold: float, traces: Array, freedom: int = 1) -> float:
    """The difference, in standard deviations, that both halves would show with 95 % probability."""
    return math.sqrt(_noncentrality(threshold, freedom) * (1 / np.maximum(traces, 1)).sum(axis=1).max())


def smallest_snr(threshold: float, spare: int, freedom: int) -> float:
    """The SNR that both halves, of `spare` more traces than classes, would show with 95 % probability."""
    freedom, spare = max(freedom, 1), max(spare, 1)
    quantile = special.betaincinv(spare / 2, freedom / 2, 2 * special.ndtr(-min(threshold, _HIGHEST)))
    critical = min((1 / max(quantile, _LEAST_QUANTILE) - 1) * spare / freedom, _HIGHEST_F)
    return float(special.ncfdtrinc(freedom, spare, 1 - math.sqrt(POWER), critical) / (spare + freedom + 1))
