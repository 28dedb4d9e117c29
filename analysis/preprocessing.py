"""Alignment, cropping and decimation. Each is a source that changes another's traces as they are read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy

from ..core.arrays import Array, Floats
from ..core.errors import MasklabError
from ..core.parsing import parse_samples, whole_number
from ..core.traces.metadata import resampled
from ..core.traces.source import Batch, Origin, TraceSource, View
from .passes.streaming import require_source

#: The reference is made from this many first traces, or fewer if they are very long.
_REFERENCE_TRACES, _REFERENCE_VALUES = 64, 4 << 20
#: So many of them are tried as the most typical.
_CANDIDATES = 8
_BLOCK_VALUES = 1 << 19


class _Processed(View):
    def __init__(self, source: TraceSource) -> None:
        super().__init__(require_source(source))
        if self.effects:
            raise MasklabError("only summed traces can be aligned, cropped or decimated")

    def _note(self, note: str) -> None:
        self.meta = {**self.meta, "notes": [*(self.meta.get("notes") or ()), note]}


class _Resampled(_Processed):
    """Sample i is the mean of the `factor` samples from span[i * factor]."""

    def __init__(self, source: TraceSource, span: range, factor: int) -> None:
        super().__init__(source)
        self._span = span
        self._factor = factor
        self.samples = len(span) // factor
        self.meta = resampled(self.meta, span.start, factor)
        if isinstance(rate := self.meta.get("samples_per_cycle"), int | float) and factor > 1:
            self.meta = {**self.meta, "samples_per_cycle": rate / factor}
        if factor > 1:
            self._note(f"Decimated: each sample is the mean of {factor}.")
        elif span.start:
            self._note(f"Cropped: sample 0 was sample {span.start}.")

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        first, factor = self._span.start, self._factor
        for batch in self._source.batches(start, stop):
            traces, lengths = batch.traces[:, first : first + self.samples * factor], batch.lengths
            if factor > 1:
                exact = np.promote_types(traces.dtype, np.float32)
                traces = traces.reshape(len(batch), -1, factor).mean(axis=2, dtype=np.float64).astype(exact)
            if lengths is not None:  # a trace is cut short only if the record cut it, and the end is kept
                most = None if self._span.stop == self._source.samples else len(self._span)
                lengths = np.clip(lengths - first, 0, most) // factor
            yield replace(batch, traces=traces, lengths=lengths)

    def follow_ups(self) -> Iterator[TraceSource]:
        to_the_end = self._span.stop == self._source.samples
        for source in self._source.follow_ups():
            span = range(source.samples)[self._span.start : None if to_the_end else self._span.stop]
            if len(span) >= self._factor:
                yield _Resampled(source, span, self._factor)

    def explain(self, sample: int) -> Origin | None:
        return self._source.explain(self._span.start + sample) if self._factor == 1 else None

    def round_starts(self) -> list[tuple[int, int]]:
        starts = self._source.round_starts()
        return [
            ((at - self._span.start) // self._factor, number) for at, number in starts if at in self._span
        ]


def as_recorded(source: TraceSource, samples: range) -> tuple[TraceSource, range]:
    """The source and the samples behind those of traces that were cropped or decimated."""
    while isinstance(source, _Resampled):
        samples = source._span[samples.start * source._factor : samples.stop * source._factor]
        source = source._source
    return source, samples


def crop(traces: TraceSource, samples: str | slice) -> TraceSource:
    """Keep only a range of samples.

    Args:
        traces: Any source.
        samples: The range, such as `"100:2000"`.

    Returns:
        A source whose samples are numbered from 0 again.

    Raises:
        MasklabError: If the range is empty, or outside the traces.
    """
    return _Resampled(traces, parse_samples(samples, require_source(traces).samples), 1)


def decimate(traces: TraceSource, factor: int) -> TraceSource:
    """Replace each run of consecutive samples by its mean.

    Args:
        traces: Any source.
        factor: The samples in a run. Those left over at the end are dropped.

    Returns:
        A source of floats.

    Raises:
        MasklabError: If the factor is not from 1 to the number of samples.
    """
    samples = require_source(traces).samples
    return _Resampled(traces, range(samples), whole_number(factor, "the factor of decimation", 1, samples))


class _Matcher:
    """Finds each trace's shift against the samples `span` of a reference, by normalised correlation."""

    def __init__(self, reference: Floats, span: range, reach: int) -> None:
        self._shifts = np.arange(-reach, reach + 1)
        self._shifts = self._shifts[np.argsort(np.abs(self._shifts), kind="stable")]  # ties stay put
        self._part = slice(max(span.start - reach, 0), min(span.stop + reach, len(reference)))
        width, pattern = self._part.stop - self._part.start, reference[span.start : span.stop]
        self._size = scipy.fft.next_fast_len(width + reach + 1, real=True)
        pattern = pattern - pattern.mean()
        self._spectrum = scipy.fft.rfft(pattern, self._size).conj()
        # Where the pattern starts in the part at each shift, and how much of it lies within.
        self._starts = span.start - self._part.start + self._shifts
        self._first, self._stop = (np.clip(self._starts + end, 0, width) for end in (0, len(span)))
        self._count = np.maximum(self._stop - self._first, 1)
        ends = [np.clip(end - self._starts, 0, len(span)) for end in (self._first, self._stop)]
        self._sum, self._spread = self._window_moments(pattern[None], *ends)

    def _window_moments(self, rows: Floats, first: Array, stop: Array) -> tuple[Floats, Floats]:
        running = (np.pad(np.cumsum(power, axis=1), ((0, 0), (1, 0))) for power in (rows, rows**2))
        total, squares = (sums[:, stop] - sums[:, first] for sums in running)
        return total, np.maximum(squares - total**2 / self._count, 0)

    def match(self, traces: Array) -> tuple[Array, Floats]:
        """By how many samples each trace is late, and how well it then fits."""
        rows = traces[:, self._part].astype(np.float64)
        rows -= rows.mean(axis=1, keepdims=True)
        products = scipy.fft.irfft(scipy.fft.rfft(rows, self._size) * self._spectrum, self._size)[
            :, self._starts
        ]
        total, spread = self._window_moments(rows, self._first, self._stop)
        scale = np.sqrt(spread * self._spread)
        r = (products - total * self._sum / self._count) / np.where(scale > 0, scale, np.inf)
        # Of two shifts that fit as well, as with a loop, the one that compares more samples wins.
        fit = np.round(r * np.sqrt(self._count / self._count.max()), 9)
        return self._shifts[fit.argmax(axis=1)], fit.max(axis=1)


def _moved(traces: Array, shifts: Array, lengths: Array | None, filler: Array) -> Array:
    """The traces moved earlier by their shifts. Where one has no sample, `filler`'s stands in."""
    result, size = np.empty(traces.shape, traces.dtype), traces.shape[1]
    result[:] = filler
    ends = np.full(len(traces), size) if lengths is None else np.minimum(lengths, size)
    for moved, trace, shift, end in zip(result, traces, shifts.tolist(), ends.tolist(), strict=True):
        first, stop = max(shift, 0), min(end, size + shift)
        if first < stop:
            moved[first - shift : stop - shift] = trace[first:stop]
    return result


class _Aligned(_Processed):
    def __init__(
        self, source: TraceSource, like: TraceSource, samples: str | slice | None, max_shift: int | None
    ) -> None:
        super().__init__(source)
        if like.samples != self.samples:
            raise MasklabError(
                f"traces of {self.samples:,} samples cannot be aligned with ones of {like.samples:,}"
            )
        span = parse_samples(samples, self.samples)
        reach = (
            self.samples // 4
            if max_shift is None
            else whole_number(max_shift, "the largest shift", 0, self.samples // 2)
        )
        first = like.read(0, min(len(like), _REFERENCE_TRACES, max(_REFERENCE_VALUES // self.samples, 3)))
        # The trace that the others fit best is moved to their median, and their mean there is the reference.
        trials = [
            _Matcher(trace.astype(float), span, reach).match(first.traces)
            for trace in first.traces[:_CANDIDATES]
        ]
        best = int(np.argmax([np.median(fit) for _, fit in trials]))
        shifts = trials[best][0]
        if samples is None:
            shifts = shifts - int(np.median(shifts))
        moved = _moved(first.traces.astype(float), shifts, first.lengths, np.array(np.nan))
        present = np.count_nonzero(~np.isnan(moved), axis=0)
        reference = np.where(present, np.nansum(moved, axis=0) / np.maximum(present, 1), first.traces.mean())
        self._matcher = _Matcher(reference, span, reach)
        self._filler = np.rint(reference) if first.traces.dtype.kind in "iu" else reference
        first = first if like is source else source.read(0, min(len(source), len(first)))
        shifts = self._matcher.match(first.traces)[0]
        self._ragged = bool(shifts.any())
        if isinstance(bench := self.meta.get("bench"), dict) and "aligned" in bench:
            self.meta = {**self.meta, "bench": {**bench, "aligned": None}}
        self._note(
            f"Aligned: the first {len(first)} traces were late by {shifts.min()} to {shifts.max()} samples. "
            "Alignment hides a delay that depends on the data."
        )

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        step = max(_BLOCK_VALUES // self.samples, 1)
        for batch in self._source.batches(start, stop):
            parts = (batch.traces[at : at + step] for at in range(0, len(batch), step))
            shifts = np.concatenate([self._matcher.match(part)[0] for part in parts])
            yield replace(batch, traces=_moved(batch.traces, shifts, batch.lengths, self._filler))

    def follow_ups(self) -> Iterator[TraceSource]:
        return (_Aligned(source, source, None, None) for source in self._source.follow_ups())

    def explain(self, sample: int) -> Origin | None:
        return None if self._ragged else self._source.explain(sample)


def align(
    traces: TraceSource,
    *,
    samples: str | slice | None = None,
    max_shift: int | None = None,
    like: TraceSource | None = None,
) -> TraceSource:
    """Move each trace by the whole number of samples at which it best fits a reference.

    The reference is the mean of the first traces, once they are aligned with the most typical of them.
    Alignment hides a delay that depends on the data.

    Args:
        traces: Any source.
        samples: The range of the reference that is compared. By default all of it is.
        max_shift: The largest shift, by default a quarter of the trace.
        like: Make the reference from these traces instead, so that two sets line up.

    Returns:
        A source of the same shape. The reference fills the gaps that shifts leave.

    Raises:
        MasklabError: If the range or the shift is too large, or `like` has another length.

    >>> from masklab.core import open_traces
    >>> pulses = open_traces(np.eye(20)[[9, 10, 11]])
    >>> align(pulses).read().traces.argmax(axis=1).tolist()
    [10, 10, 10]
    """
    return _Aligned(traces, require_source(traces if like is None else like), samples, max_shift)


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """The steps to take before an analysis of `samples`: first alignment, and then decimation."""

    samples: str | None = None
    align: bool = False
    max_shift: int | None = None
    decimate: int | None = None

    def __post_init__(self) -> None:
        if self.max_shift is not None and not self.align:
            raise MasklabError("`max_shift=` goes with `align=True`")

    def apply(self, source: TraceSource, like: TraceSource | None = None) -> TraceSource:
        """The traces after these steps. With `like`, they are aligned to that source's reference."""
        if self.align:
            source = align(source, samples=self.samples, max_shift=self.max_shift, like=like)
        if self.decimate is not None:
            source = decimate(crop(source, self.samples or ":"), self.decimate)
        return source

    @property
    def samples_left(self) -> str | None:
        """The range that is still to be picked after `apply`. Decimation has picked it already."""
        return self.samples if self.decimate is None else None
