"""Refusing samples whose size the arithmetic cannot hold, which would be taken for faults of the capture."""

import numpy as np

from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.integers import ceil_div

#: The health check works in float32, which spans 1e-38 to 1e38, and needs room for sums and outliers.
_SMALLEST_CHANGE, _LARGEST_CHANGE = 1e-30, 1e30
#: Tests work in float64, which rounds whole numbers beyond this.
_LARGEST_EXACT = 2**53
#: That rounding is harmless if the samples change by so many times as much.
_HARMLESS_ROUNDING = 64
#: About so many traces, and so many samples of each, tell the size of all.
_LOOKED_AT = 64


def require_usable_magnitude(traces: Array) -> None:
    """Judge by the typical change from one trace to the next, which a few wild traces do not move."""
    if traces.dtype.kind != "f" and traces.dtype.itemsize < np.dtype(np.int64).itemsize:
        return
    values = traces[:: ceil_div(len(traces), _LOOKED_AT), :: ceil_div(traces.shape[1], _LOOKED_AT)]
    if values.dtype.kind == "f":
        values = values.astype(np.promote_types(values.dtype, np.float64))
    with np.errstate(over="ignore", invalid="ignore"):
        changes = np.maximum(values[1:], values[:-1]) - np.minimum(values[1:], values[:-1])
    changes = np.sort(changes[np.isfinite(changes) & (changes > 0)])
    if not len(changes):
        return
    change = float(changes[len(changes) // 2])
    if change > _LARGEST_CHANGE:
        raise MasklabError(f"the samples are too large: they vary by about {change:.0e}; scale them down")
    if change < _SMALLEST_CHANGE:
        raise MasklabError(f"the samples are too small: they vary by about {change:.0e}; scale them up")
    if values.dtype.kind != "f":
        size = float(np.median(np.abs(values.astype(np.float64))))
        if size > _LARGEST_EXACT and change < _HARMLESS_ROUNDING * np.spacing(size):
            raise MasklabError(
                f"the samples lie near {size:.1e} and vary by only about {change:.0f}, which floating point "
                "would round away; subtract their offset"
            )
