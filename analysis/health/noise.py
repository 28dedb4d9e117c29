"""Traces that are far noisier than the rest, but so many that they count as usual and are not left out."""

import math

import numpy as np

from .baseline import FEWEST_ROWS, Baseline
from .faults import Fault, first_rows
from .pilot import Pilot

#: Each kind of trace is at least this share of the pilot, and so many traces.
_LEAST_SHARE, _LEAST_TRACES = 0.05, 3
#: Their energies differ by the first factor, with nothing in a gap of the second between them. Where
#: there is no gap, the quietest and the loudest must differ by the third.
_APART, _GAP, _FAR_APART = 4.0, 2.0, 100.0
#: The energy of fewer samples scatters too much to tell.
_FEWEST_SAMPLES = 24


def find_noisier(pilot: Pilot, baseline: Baseline) -> list[Fault]:
    """The fault, if the energies of the pilot's traces fall into a quiet kind and a loud one."""
    if not baseline.has_levels or len(pilot.rows) < FEWEST_ROWS or len(baseline.watched) < _FEWEST_SAMPLES:
        return []
    energies = baseline.vitals(pilot.batch.traces).energies.astype(np.float64)
    logs = np.log(np.maximum(energies, np.finfo(np.float32).tiny))
    least = max(int(_LEAST_SHARE * len(logs)), _LEAST_TRACES)
    inner = np.sort(logs)[least - 1 : len(logs) - least + 1]
    widest = int(np.diff(inner).argmax())
    loud = logs > inner[widest]
    if not loud.any():
        return []
    ratio = math.exp(np.median(logs[loud]) - np.median(logs[~loud]))
    has_gap = inner[widest + 1] - inner[widest] > math.log(_GAP) and ratio > _APART
    if not has_gap and inner[-1] - inner[0] < math.log(_FAR_APART):
        return []
    text = (
        f"About {loud.mean():.0%} of the traces are {math.sqrt(ratio):.2g} times as noisy as the rest, which "
        "drowns leaks. Check the probe, the trigger and the gain, and capture again."
    )
    return [Fault("wild", text, first_rows(pilot.rows[loud]), blocking=True)]
