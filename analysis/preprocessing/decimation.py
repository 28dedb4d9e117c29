"""Cropping and decimation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ...core.parsing import parse_samples, whole_number
from ...core.traces.metadata import resampled
from ...core.traces.source import Batch, Origin, TraceSource
from ..passes.streaming import require_source
from .base import Step


class Resampled(Step):
    """Sample i is the mean of the `factor` samples from span[i * factor]."""

    def __init__(self, source: TraceSource, span: range, factor: int) -> None:
        super().__init__(source)
        self._span = span
        self._factor = factor
        self.samples = len(span) // factor
        self.meta = resampled(self.meta, span.start, factor)
        for name in ("samples_per_cycle", "sample_rate"):
            if isinstance(rate := self.meta.get(name), int | float) and factor > 1:
                self.meta = {**self.meta, name: rate / factor}
        if factor > 1:
            self._record("decimate", f"Decimated: each sample is the mean of {factor}.", factor=factor)
        elif span.start:
            note = f"Cropped: sample 0 was sample {span.start}."
            self._record("crop", note, samples=f"{span.start}:{span.stop}")

    @property
    def can_hide_leaks(self) -> bool:
        return self._factor > 1

    def _runs(self, traces: Array) -> Array:
        """Indexed [trace, new sample, old sample]."""
        first = self._span.start
        return traces[:, first : first + self.samples * self._factor].reshape(len(traces), -1, self._factor)

    def change(self, batch: Batch) -> Batch:
        runs, lengths = self._runs(batch.traces), batch.lengths
        traces = runs[:, :, 0]
        if self._factor > 1:
            traces = runs.mean(axis=2, dtype=np.float64).astype(np.promote_types(runs.dtype, np.float32))
        if lengths is not None:  # a trace is cut short only if the record cut it, and the end is kept
            most = None if self._span.stop == self._source.samples else len(self._span)
            lengths = np.clip(lengths - self._span.start, 0, most) // self._factor
        return replace(batch, traces=traces, lengths=lengths)

    def move_alike(self, batch: Batch, recorded: Array) -> Array:
        """Of each run, the sample that lies farthest out, which is the likeliest to be clipped."""
        runs = self._runs(recorded)
        farthest = np.abs(runs - recorded.mean(axis=1)[:, None, None]).argmax(axis=2, keepdims=True)
        return np.take_along_axis(runs, farthest, axis=2)[:, :, 0]

    def samples_before(self, samples: range) -> range:
        return self._span[samples.start * self._factor : samples.stop * self._factor]

    def follow_ups(self) -> Iterator[TraceSource]:
        to_the_end = self._span.stop == self._source.samples
        for source in self._source.follow_ups():
            span = range(source.samples)[self._span.start : None if to_the_end else self._span.stop]
            if len(span) >= self._factor:
                yield Resampled(source, span, self._factor)

    def explain(self, sample: int) -> Origin | None:
        return self._source.explain(self._span.start + sample) if self._factor == 1 else None

    def round_starts(self) -> list[tuple[int, int]]:
        starts = self._source.round_starts()
        return [
            ((at - self._span.start) // self._factor, number) for at, number in starts if at in self._span
        ]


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
    return Resampled(traces, parse_samples(samples, require_source(traces).samples), 1)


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
    return Resampled(traces, range(samples), whole_number(factor, "the factor of decimation", 1, samples))


def before_decimation(source: TraceSource, samples: range) -> tuple[TraceSource, range]:
    """The source and the samples behind those of traces that were last cropped or decimated."""
    while isinstance(source, Resampled):
        samples = source.samples_before(samples)
        source = source._source
    return source, samples
