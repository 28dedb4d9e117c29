"""Steps that leave each sample in its place: removing each trace's offset, and filtering by frequency."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.traces.source import Batch, TraceSource
from ..passes.streaming import require_source
from .base import Step, as_floats, blocks_of
from .frequencies import Frequency, describe, per_sample

_ORDER = 4


def _is_present(batch: Batch) -> Array | bool:
    """Which samples are no padding."""
    if batch.lengths is None:
        return True
    return np.asarray(np.arange(batch.traces.shape[1]) < np.maximum(batch.lengths, 1)[:, None])


class _Centred(Step):
    def __init__(self, source: TraceSource) -> None:
        super().__init__(source)
        self._record("remove_offset", "Each trace's mean was subtracted.")

    def change(self, batch: Batch) -> Batch:
        traces = as_floats(batch.traces)
        traces -= traces.mean(axis=1, keepdims=True, dtype=np.float64, where=_is_present(batch))
        return replace(batch, traces=traces)

    def follow_ups(self) -> Iterator[TraceSource]:
        return map(_Centred, self._source.follow_ups())


def remove_offset(traces: TraceSource) -> TraceSource:
    """Subtract from each trace its own mean, for a DC level that wanders.

    Args:
        traces: Any source.

    Returns:
        A source of floats.

    Raises:
        MasklabError: If the traces are effect by effect.

    >>> from masklab.core import open_traces
    >>> remove_offset(open_traces(np.array([[1, 3], [11, 13]]))).read().traces.tolist()
    [[-1.0, 1.0], [-1.0, 1.0]]
    """
    return _Centred(traces)


class _Filtered(Step):
    """The edges are in cycles a sample. None is an open end."""

    def __init__(self, source: TraceSource, low: float | None, high: float | None, stop: bool) -> None:
        super().__init__(source)
        self._band = low, high, stop
        if low and high:
            kind = "bandstop" if stop else "bandpass"
        else:
            kind = "lowpass" if (low is None) != stop else "highpass"
        edges = [low, high] if low and high else low or high
        self._sections = scipy.signal.butter(_ORDER, edges, kind, fs=1, output="sos")
        ends = " to ".join(describe(edge, self.meta) for edge in (low or 0, high or 0.5))
        note = f"Filtered: the band from {ends} was {'removed' if stop else 'kept'}."
        self._record("stop_band" if stop else "pass_band", note, low=low or 0, high=high or 0.5)

    def _filtered(self, batch: Batch) -> Array:
        traces = batch.traces.astype(np.float64)
        if batch.lengths is not None:  # the step down to the padding would ring back into the trace
            last = traces[np.arange(len(traces)), np.clip(batch.lengths, 1, self.samples) - 1]
            traces = np.where(_is_present(batch), traces, last[:, None])
        # Mirrored ends keep the noise there as low as elsewhere.
        filtered = scipy.signal.sosfiltfilt(self._sections, traces, padtype="even", padlen=self._padding)
        return np.asarray(filtered, np.promote_types(batch.traces.dtype, np.float32))

    @property
    def _padding(self) -> int:
        """About as long as the filter rings."""
        low, high, _ = self._band
        narrowest = min(width for width in (low, high, low and high and high - low) if width)
        return min(int(_ORDER / narrowest), self.samples - 1)

    def change(self, batch: Batch) -> Batch:
        return replace(batch, traces=np.concatenate([self._filtered(block) for block in blocks_of(batch)]))

    def follow_ups(self) -> Iterator[TraceSource]:
        return (_Filtered(source, *self._band) for source in self._source.follow_ups())


def band_filter(
    traces: TraceSource,
    band: str | tuple[Frequency | None, Frequency | None],
    *,
    stop: bool = False,
    sample_rate: Frequency | None = None,
) -> TraceSource:
    """Keep one band of frequencies, or remove it.

    The filter is Butterworth's, of order 4. It runs forwards and then backwards, so that nothing is delayed.

    Args:
        traces: Any source.
        band: Its edges, as `"1MHz:20MHz"` or as a pair. A number under 0.5 with no unit is in cycles a
            sample. With the first left out it starts at 0, and with the second it has no upper end.
        stop: Whether to remove the band, and keep the rest.
        sample_rate: The samples in a second, for edges in Hz, if the traces do not say it.

    Returns:
        A source of floats.

    Raises:
        MasklabError: If the band is empty, reaches half the sample rate, or is in Hz with no rate known.

    >>> from masklab.core import open_traces
    >>> hum = open_traces(np.sin(np.arange(1000) * 2 * np.pi / 10)[None])
    >>> bool(abs(band_filter(hum, ":0.02").read().traces[0, 200:800]).max() < 1e-3)
    True
    """
    edges = re.split(r"\s*:\s*", band.strip()) if isinstance(band, str) else list(band)
    if len(edges) != 2:
        raise MasklabError(f"a band is written LOW:HIGH, such as 1MHz:20MHz or :0.1, not {band!r}")
    meta = require_source(traces).meta
    low, high = (
        None if edge in ("", None, "0", 0) else per_sample(edge, meta, sample_rate) for edge in edges
    )
    if not (low or high) or (low and high and low >= high) or edges[1] in ("0", 0):
        raise MasklabError(f"the band {band!r} is empty, or has no edge; write it as LOW:HIGH")
    return _Filtered(traces, low, high, stop)
