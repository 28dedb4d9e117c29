"""Static alignment: one shift for each trace."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from ...core.arrays import Array, Floats
from ...core.parsing import parse_samples, whole_number
from ...core.traces.source import Batch, Origin, TraceSource
from ..passes.streaming import require_source
from .base import Step, blocks_of, first_traces, mean_of_present, require_same_length

#: So many of the first traces are tried as the most typical.
_CANDIDATES = 8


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


class _Aligned(Step):
    def __init__(
        self, source: TraceSource, like: TraceSource, samples: str | slice | None, max_shift: int | None
    ) -> None:
        super().__init__(source)
        require_same_length(source, like)
        span = parse_samples(samples, self.samples)
        reach = (
            self.samples // 4
            if max_shift is None
            else whole_number(max_shift, "the largest shift", 0, self.samples // 2)
        )
        first = first_traces(like)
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
        reference = mean_of_present(moved, first.traces.mean())
        self._matcher = _Matcher(reference, span, reach)
        self._filler = np.rint(reference) if first.traces.dtype.kind in "iu" else reference
        first = first if like is source else source.read(0, min(len(source), len(first)))
        shifts = self._matcher.match(first.traces)[0]
        self._ragged = bool(shifts.any())
        if isinstance(bench := self.meta.get("bench"), dict) and "aligned" in bench:
            self.meta = {**self.meta, "bench": {**bench, "aligned": None}}
        note = (
            f"Aligned: the first {len(first)} traces were late by {shifts.min()} to {shifts.max()} samples. "
            "Alignment hides a delay that depends on the data."
        )
        self._record("align", note, samples=f"{span.start}:{span.stop}", max_shift=reach)

    def _shifts(self, batch: Batch) -> Array:
        return np.concatenate([self._matcher.match(block.traces)[0] for block in blocks_of(batch)])

    def move_alike(self, batch: Batch, recorded: Array) -> Array:
        return _moved(recorded, self._shifts(batch), batch.lengths, recorded)

    def change(self, batch: Batch) -> Batch:
        return replace(batch, traces=_moved(batch.traces, self._shifts(batch), batch.lengths, self._filler))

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
