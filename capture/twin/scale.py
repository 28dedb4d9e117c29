"""What stored traces say of their units and their clock."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.formats.model_file import MAX_SAMPLES_PER_CYCLE
from ...core.traces.metadata import section_of

#: A model's weights are in the codes of a converter with this range, at a ChipWhisperer's default gain in dB.
FULL_SCALE, DEFAULT_GAIN_DB = 4096, 25.0
#: Traces in other units are scaled so that their standard deviation between traces is this many codes.
_USUAL_DEVIATION = 32


def stated_rate(meta: Mapping[str, Any]) -> int | None:
    """The samples in a cycle, if the traces say so and it is a whole number."""
    rate = meta.get("samples_per_cycle")
    return (
        int(rate) if isinstance(rate, int | float) and rate in range(1, MAX_SAMPLES_PER_CYCLE + 1) else None
    )


def code_size(meta: Mapping[str, Any], traces: Array) -> float:
    """One of a model's ADC codes, in the units of these traces."""
    bench, adc = section_of(meta, "bench"), section_of(meta, "adc")
    if bench.get("kind") == "simulator":
        return float(bench.get("scale", 1))
    if bench.get("kind") == "chipwhisperer" and bench.get("scope") != "ideal":
        gain = section_of(bench, "setup").get("gain_db")
        amplified = 1 if gain is None else 10 ** ((gain - DEFAULT_GAIN_DB) / 20)
        return float(amplified * 2 ** adc.get("bits", 12) / FULL_SCALE)
    if traces.dtype.kind != "f" or bench.get("kind") == "chipwhisperer":
        return 1.0
    # The chipwhisperer package scales a converter's range to -0.5 to 0.5.
    if np.abs(traces).max() <= 0.5 and traces.std(axis=0).mean() > 0.1 / FULL_SCALE:
        return 1 / FULL_SCALE
    return float(traces.std(axis=0).mean()) / _USUAL_DEVIATION or 1.0
