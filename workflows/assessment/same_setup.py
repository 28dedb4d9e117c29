"""Whether a positive control comes from the set-up that it is meant to vouch for."""

import numpy as np

from ...core import Batch, TraceSource
from ...core.traces.metadata import setting

#: What a bench records of itself, and the words for each.
_SETTINGS = {
    "kind": "kind of bench",
    "model": "leakage model",
    "rules": "operand rules",
    "noise": "noise",
    "scope": "scope",
    "serial_number": "scope's serial number",
    "clock_hz": "clock",
}
_GLANCED_TRACES = 128
#: Other code or another gain may change a typical sample's deviation by up to this factor.
_LARGEST_RATIO = 4.0


def _typical_deviation(batch: Batch) -> float:
    """The median over the samples, within the larger class."""
    if batch.groups is not None:
        batch = batch.select(batch.groups == np.bincount(batch.groups).argmax())
    reached = None if batch.lengths is None else int(batch.lengths.min())
    return float(np.median(batch.traces[:, :reached].std(axis=0, dtype=np.float64)))


def setup_difference(tested: TraceSource, control: TraceSource) -> str | None:
    """The first sign that the two were not measured alike, as a clause about the control."""
    if tested.meta.get("bench") and control.meta.get("bench"):
        for name, words in _SETTINGS.items():
            ours, theirs = setting(tested, "bench", name), setting(control, "bench", name)
            if ours != theirs:
                return f"it differs in the {words} ({theirs}, not {ours})"
        return None
    if tested.only_once or control.only_once:
        return None
    deviation, control_deviation = (
        _typical_deviation(source.read(0, min(len(source), _GLANCED_TRACES))) for source in (tested, control)
    )
    if max(deviation, control_deviation) > _LARGEST_RATIO * min(deviation, control_deviation):
        return (
            f"its samples typically vary by {control_deviation:.3g}, and the tested ones by {deviation:.3g}"
        )
    return None
