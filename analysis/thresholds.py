"""Thresholds for many t-tests at once, and what a pass is worth."""

import math

import numpy as np
from scipy import special

from ..core.arrays import Array, Floats

CUSTOMARY = 4.5
#: The chance, for each of the two rules, that data with no leak trips it anywhere.
ALPHA = 1e-5
POWER = 0.95
#: With fewer traces of a class in a half, a sample that takes few values can differ by chance alone.
FEWEST_TRACES = 8


def _per_test(tests: int) -> float:
    """Sidak's level for each of that many tests."""
    return -math.expm1(math.log1p(-ALPHA) / max(tests, 1))


def _student(tail: float, traces: Array) -> Floats:
    """Student's upper quantile, on the cautious count of degrees of freedom: the smaller class less one."""
    counts, where = np.unique(traces, return_inverse=True)
    return np.asarray(-special.stdtrit(np.maximum(counts - 1, 1), tail)[where]).reshape(np.shape(traces))


def two_halves(tests: int, fewest: Array) -> Floats:
    """The threshold that both halves must pass with one sign, which by chance happens at 2 * tail^2."""
    return np.maximum(CUSTOMARY, _student(math.sqrt(_per_test(tests) / 2), fewest))


def pooled(tests: int, fewest: Array) -> Floats:
    """The threshold for all traces together."""
    return _student(_per_test(tests) / 2, 2 * fewest)


def smallest_effect(threshold: float, traces: Array) -> float:
    """The difference, in standard deviations, that both halves would show with 95 % probability."""
    spread = np.sqrt((1 / np.maximum(traces, 1)).sum(axis=1)).max()
    return float((threshold + special.ndtri(math.sqrt(POWER))) * spread)
