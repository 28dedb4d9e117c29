"""A level that jumps or wanders in only part of the trace.

It adds to the variance of those samples, and so drowns what leaks there. Subtracting the level of the whole
trace does not remove it. It shows in either of two ways:

- It changes slowly, so traces taken one after another agree far better than the whole set does.
- It takes two values in any order, and a stretch of neighbouring samples takes them together.
"""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from ...core.arrays import Array, Floats
from ..thresholds import ALPHA
from .baseline import FEWEST_ROWS, Baseline, classes_of
from .faults import Fault, first_rows
from .pilot import Pilot

#: A slow change drowns leaks once it multiplies a sample's variance by this, which halves its t.
_DROWNING_FACTOR = 4.0
#: The noise is measured within bursts of so many traces that were taken one after another.
_BURST_TRACES = 3
#: A gap of so many times the usual one, between two traces of the pilot, ends a burst.
_LONG_GAP = 4
#: Two values must explain all but one part in so many of the variance. For normal noise the best two leave
#: one part in 2.8, and for a hum one in 5.3. Fewer traces than the second figure must be explained better.
_TWO_VALUES_FACTOR, _STEADY_TRACES = 8.0, 48
#: They are sought in every fourth sample, and four of those in a row must share them. One bit of the data
#: can give a few samples two values as well.
_STRIDE, _SHARED_BY = 4, 4
#: Two samples move together if each varies so many times as much as what they do not share.
_LINKED_FACTOR = 2.0
#: Each sample of the stretch follows its level at least this well, as a share of those that do most.
_LEAST_SLOPE = 0.6
#: Changes under this share of the typical noise are put down to rounding.
_FINEST_STEP = 1e-3


def _deviations(traces: Array, noise: float) -> Array:
    """Each value less the mean of its sample, in units of the noise."""
    exact = np.subtract(traces, traces[0], dtype=np.promote_types(traces.dtype, np.float32))
    exact /= noise
    exact -= exact.mean(axis=0)
    return np.asarray(exact, np.float32)


def _less_class_means(deviations: Array, pilot: Pilot) -> Array:
    groups = pilot.batch.groups
    if groups is None or len(classes_of(pilot.batch)) == 1:
        return deviations
    members = np.array([groups == 0, groups == 1], np.float32)
    means = members @ deviations / members.sum(axis=1, keepdims=True)
    own_means = means[groups]
    return np.asarray(np.subtract(deviations, own_means, out=own_means))


def _sum_of_squares(values: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", values, values))


def _burst_starts(rows: Array) -> Array:
    """Where each burst starts among the pilot's traces, whose numbers in the set are `rows`."""
    gaps = np.diff(rows)
    pieces = [0, *(np.flatnonzero(gaps > _LONG_GAP * np.median(gaps)) + 1), len(rows)]
    return np.concatenate([np.arange(start, stop, _BURST_TRACES) for start, stop in pairwise(pieces)])


def _changes_slowly(deviations: Array, rows: Array, least_variance: float) -> Array:
    """For each sample, whether it varies far more between bursts than within them, by Fisher's F-test."""
    count, width = deviations.shape
    starts = _burst_starts(rows)
    sizes = np.diff(starts, append=count)
    between_freedom, within_freedom = len(starts) - 1, count - len(starts)
    # A product with this matrix gives each burst's mean, times the root of its size.
    bursts = np.zeros((len(starts), count), np.float32)
    bursts[np.repeat(np.arange(len(starts)), sizes), np.arange(count)] = np.repeat(sizes**-0.5, sizes)
    total, between = _sum_of_squares(deviations), _sum_of_squares(bursts @ deviations)
    noise = np.maximum((total - between) / within_freedom, least_variance)
    critical = special.fdtri(between_freedom, within_freedom, 1 - ALPHA / width)
    is_significant = between / between_freedom > critical * noise
    return np.asarray(is_significant & (total / (count - 1) > _DROWNING_FACTOR * noise))


def _left_by_two_values(deviations: Array) -> Floats:
    """For each sample, the sum of squares that remains after the best split into low and high values."""
    count = len(deviations)
    low_counts = np.arange(1, count)[:, None]
    low_sums = np.cumsum(np.sort(deviations, axis=0), axis=0, dtype=np.float64)[:-1]
    # The deviations sum to zero, so the high ones sum to minus the low ones.
    explained = low_sums**2 * count / (low_counts * (count - low_counts))
    return np.asarray(_sum_of_squares(deviations) - explained.max(axis=0))


def _takes_two_values(deviations: Array, within_classes: Array, least_variance: float) -> Array:
    """For each sample, whether it lies in a stretch that moves as one between two distant values."""
    count, width = deviations.shape
    in_stretch, links = np.zeros(width, bool), _SHARED_BY - 1
    chosen = within_classes[:, ::_STRIDE]
    if chosen.shape[1] < _SHARED_BY:
        return in_stretch
    # Entry i tells whether the chosen samples i and i + 1 move together.
    unshared = np.maximum(_sum_of_squares(np.diff(chosen, axis=1)) / 2, least_variance * count)
    is_linked = _sum_of_squares(chosen)[:-1] > _LINKED_FACTOR * unshared
    firsts = np.flatnonzero(sliding_window_view(is_linked, links).sum(axis=1) >= links - 1)  # one may be loud

    # The means of small classes differ by luck, so subtracting them would blur two values into four.
    # Each stretch's level leaves out its highest and lowest sample instead, since one of them may leak.
    stretches = np.array([deviations[:, firsts * _STRIDE + place] for place in range(links * _STRIDE + 1)])
    levels = (stretches.sum(axis=0) - stretches.max(axis=0) - stretches.min(axis=0)) / (len(stretches) - 2)
    levels -= levels.mean(axis=0)
    factor = _TWO_VALUES_FACTOR * max(_STEADY_TRACES / count, 1)
    for index in np.flatnonzero(_sum_of_squares(levels) > factor * _left_by_two_values(levels)):
        stretch = slice(firsts[index] * _STRIDE, (firsts[index] + links) * _STRIDE + 1)
        level = levels[:, index]
        slopes = np.sort(level @ deviations[:, stretch])
        # A level moves all its samples alike, but for one that leaks. A bit of the data has a shape.
        in_stretch[stretch] |= slopes[1] > _LEAST_SLOPE * slopes[-2]
    return in_stretch


def _unsteady(deviations: Array, pilot: Pilot, least_variance: float) -> Array:
    """For each sample, whether its level changes in either way. A gap between the classes does not count."""
    within_classes = _less_class_means(deviations, pilot)
    is_unsteady = _changes_slowly(within_classes, pilot.rows, least_variance)
    if (two_valued := _takes_two_values(deviations, within_classes, least_variance)).any():
        is_unsteady |= two_valued & (2 * _sum_of_squares(within_classes) > _sum_of_squares(deviations))
    return is_unsteady


def find_local_levels(pilot: Pilot, samples: range, baseline: Baseline, is_levelled: bool) -> list[Fault]:
    """The fault, if a changing level drowns any of the tested `samples`.

    `pilot` holds only traces that were kept. With `is_levelled`, the level of the whole trace is dealt
    with elsewhere, so a sample counts only if subtracting that does not steady it.
    """
    if not baseline.noise or len(pilot.rows) < FEWEST_ROWS:
        return []
    traces = baseline.part(pilot.batch.traces)
    # A sample that moves by one code of the converter has up to this variance.
    least_variance = (max(baseline.texture.step / baseline.noise, _FINEST_STEP) / 2) ** 2
    deviations = _deviations(traces, baseline.noise)
    is_drowned = _unsteady(deviations, pilot, least_variance)
    if is_levelled and is_drowned.any():
        levels = baseline.vitals(pilot.batch.traces).levels
        levelled = deviations - _deviations(levels[:, None], baseline.noise)
        is_drowned &= _unsteady(levelled, pilot, least_variance)

    drowned = baseline.samples.start + np.flatnonzero(is_drowned)
    drowned = drowned[(drowned >= samples.start) & (drowned < samples.stop)]
    if not len(drowned):
        return []
    where = f"sample {drowned[0]}" if len(drowned) == 1 else f"samples {drowned[0]} to {drowned[-1]}"
    text = (
        f"The level of {where} jumps or wanders from trace to trace, which drowns what leaks there. "
        "Steady the probe and the supply and capture again, or test each steady part of the set alone."
    )
    course = deviations[:, drowned - baseline.samples.start]
    steps = np.abs(np.diff(course, axis=0)).mean(axis=1)
    return [Fault("level", text, first_rows(pilot.rows[1:][steps > steps.max() / 2]), blocking=True)]
