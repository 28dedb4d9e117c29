"""Spikes that the bounds let through: at a quiet sample, or where the pilot took them for the usual spread.

They weaken or drown a leak at that sample. Yet a sample that seldom depends on the data looks the same, so
their traces are left out only where that brings a leak to light.
"""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, Floats
from .baseline import FEWEST_ROWS, Baseline, classes_of, floored
from .excursions import Excursions
from .faults import Fault, first_rows
from .history import MOST_LEFT_OUT
from .pilot import Pilot

#: A spike lies so many interquartile ranges beyond the quartiles: for normal noise, seven deviations out.
_SPIKE_RANGES = 5.0
#: For that, no range counts as less than this share of the typical one.
_QUIETEST = 0.5
#: Spikes drown leaks once their root mean square over all traces is so many ranges, and as many typical ones.
_DROWNING_RANGES = 1.5
#: They weaken the test once it is so many of the sample's own ranges, which adds a quarter to its variance.
_WEAKENING_RANGES = 0.37
#: The interquartile range of normal noise, in standard deviations.
_RANGE_DEVIATIONS = 1.35


@dataclass(frozen=True, eq=False)
class Spikes:
    """The spikes in a set, and how to test without them."""

    #: The pilot's traces that have them, and the baseline with bounds that shut them out elsewhere.
    rows: Array
    strict: Baseline
    #: If they drown leaks, the doubt that they leave until a pass is made without them.
    fault: Fault | None
    #: Whether they are known to weaken the test at some sample, over the whole set.
    weaken: bool


def _quartiles(values: Array) -> Floats:
    quarter = len(values) // 4
    return np.sort(values, axis=0)[[quarter, -1 - quarter]]


def _worst_few(is_spike: Array, sizes: Floats) -> Array:
    """The columns with the largest spikes, for as long as those lie in few traces."""
    order = np.argsort(-sizes)
    chosen = np.zeros(len(sizes), bool)
    chosen[order] = np.logical_or.accumulate(is_spike[:, order], axis=1).mean(axis=0) <= MOST_LEFT_OUT
    return chosen


def _describe(sample: int, rows: Array) -> Fault:
    text = (
        f"Sample {sample} has spikes that drown what leaks there. "
        "Find their source and capture again, or delete those traces."
    )
    return Fault("wild", text, first_rows(rows), blocking=True)


def find_spikes(pilot: Pilot, typical: Array, baseline: Baseline) -> Spikes | None:
    """The spikes, if there are any.

    `pilot` holds only traces that were kept, and its `typical` ones stand for the whole set.
    """
    if pilot.batch.lengths is not None:
        usual = baseline.has_usual_length(pilot.batch.lengths)
        pilot, typical = pilot.select(usual), typical[usual]
    if not baseline.texture.is_noisy or typical.sum() < FEWEST_ROWS or not np.isfinite(baseline.low).all():
        return None
    batch, step = pilot.batch, baseline.texture.step
    levelled = baseline.part(batch.traces) - baseline.vitals(batch.traces).levels[:, None]
    classes = classes_of(batch.select(typical))
    lower, upper = np.stack([_quartiles(levelled[typical][rows]) for rows in classes], axis=1)
    own_ranges = (upper - lower).max(axis=0).astype(np.float64)
    ranges = floored(own_ranges, step)
    reach = _SPIKE_RANGES * np.maximum(own_ranges, max(_QUIETEST * ranges.min(), step))
    # Each trace is held against its own class, or the gap that a strong leak makes would hide a spike.
    own = batch.groups if batch.groups is not None and len(classes) > 1 else np.zeros(len(batch), int)
    tallest = np.zeros(len(reach))
    for index in range(len(classes)):
        members = levelled[own == index]
        beyond = np.maximum(members.max(axis=0) - upper[index], lower[index] - members.min(axis=0))
        tallest = np.maximum(tallest, beyond)
    if not len(columns := np.flatnonzero(tallest > reach)):
        return None
    values = levelled[:, columns]
    heights = np.maximum(values - upper[:, columns][own], lower[:, columns][own] - values)
    is_spike = heights > reach[columns]
    sizes = np.sqrt(np.square(heights * is_spike, dtype=np.float64).mean(axis=0))
    harm = sizes / ranges[columns]
    chosen = (harm >= _DROWNING_RANGES) | _worst_few(is_spike, sizes / reach[columns])
    low, high = baseline.low.copy(), baseline.high.copy()
    tightened = columns[chosen]
    low[tightened] = (lower.min(axis=0) - reach)[tightened]
    high[tightened] = (upper.max(axis=0) + reach)[tightened]
    fault = None
    worst = int(harm.argmax())
    if harm[worst] >= _DROWNING_RANGES:
        fault = _describe(baseline.samples[int(columns[worst])], pilot.rows[is_spike[:, worst]])
    # One spike in the pilot says little of how many the whole set has.
    weakened = (sizes >= _WEAKENING_RANGES * own_ranges[columns]) & (is_spike.sum(axis=0) > 1)
    rows = np.sort(pilot.rows[is_spike[:, chosen].any(axis=1)])
    return Spikes(rows, baseline.bounded_by(low, high), fault, weaken=bool(weakened.any()))


def with_rare_spikes(
    known: Spikes | None, excursions: Excursions, traces: int, baseline: Baseline
) -> Spikes | None:
    """The `known` spikes of the pilot, and those that a pass over all `traces` met at quiet samples."""
    columns = np.array(list(excursions.squares), int)
    sizes = np.sqrt(np.array(list(excursions.squares.values())) / traces)
    own_ranges = _RANGE_DEVIATIONS * baseline.deviations[columns]
    weakened = columns[sizes >= _WEAKENING_RANGES * own_ranges]
    if not len(weakened):
        return known
    known = known or Spikes(np.zeros(0, int), baseline, fault=None, weaken=False)
    low, high = known.strict.low.copy(), known.strict.high.copy()
    low[weakened], high[weakened] = known.strict.inner_bounds[:, weakened]
    fault = known.fault
    harm = sizes / own_ranges
    if not fault and harm.max() >= _DROWNING_RANGES:
        worst = int(columns[harm.argmax()])
        fault = _describe(baseline.samples[worst], np.array([excursions.first_rows[worst]]))
    return Spikes(known.rows, baseline.bounded_by(low, high), fault, weaken=True)
