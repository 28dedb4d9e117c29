"""Whether traces of masked code begin at the trigger. Their data are unknown, so only the variance tells."""

import numpy as np

from ...core.arrays import Array, Floats
from ...core.leakage.response import Response
from .columns import Columns

#: So many cycles are compared, of so many calls. Over more, the cycle model's error would blur the pattern.
_CYCLES, _CALLS = 200, 64
#: The best match must have this correlation, and lie within so many cycles of the trigger.
_LEAST_CORRELATION, _REACH = 0.5, 8


def _deviation_by_cycle(traces: Array, rate: int) -> Floats:
    """From traces that are indexed [sample, trace]."""
    return np.asarray(traces[: len(traces) // rate * rate].std(axis=1).reshape(-1, rate).max(axis=1), float)


def begins_at_trigger(columns: Columns, response: Response, traces: Array, rate: int) -> bool:
    """Whether the traces, [trace, sample], vary more like the model's first cycles than like any others."""
    measured = _deviation_by_cycle(traces[:, : _CYCLES * rate].T, rate)
    own_rate, cycles = response.samples_per_cycle, int(columns.cycles.max(initial=0)) + _REACH + _CYCLES
    starts = own_rate * (_REACH + np.arange(cycles))
    predicted = columns.select(calls=slice(_CALLS)).predicted(response, starts, own_rate * (_REACH + cycles))
    if len(measured) < 2 or not len(columns.cycles):
        return False
    stretches = np.lib.stride_tricks.sliding_window_view(
        _deviation_by_cycle(predicted, own_rate), len(measured)
    )
    stretches, measured = stretches - stretches.mean(axis=1, keepdims=True), measured - measured.mean()
    sizes = np.linalg.norm(stretches, axis=1) * np.linalg.norm(measured)
    correlations = stretches @ measured / np.maximum(sizes, 1e-30)
    return bool(correlations.argmax() <= 2 * _REACH and correlations.max() >= _LEAST_CORRELATION)
