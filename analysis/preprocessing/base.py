"""What all steps share: their record in `meta`, and the way back to the traces as they were recorded."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.traces.source import Batch, TraceSource, View
from ..passes.streaming import require_source

#: A reference is made from this many first traces, or fewer if they are very long.
_REFERENCE_TRACES, _REFERENCE_VALUES = 64, 4 << 20
#: A step works on about so many samples at once.
BLOCK_VALUES = 1 << 19
#: A sample that lies so many deviations from the reference is a misfit.
MISFIT = 5.0
#: The median of |x| for a standard normal x.
_MEDIAN_OF_NORMAL = 0.6745


def first_traces(source: TraceSource) -> Batch:
    return source.read(0, min(len(source), _REFERENCE_TRACES, max(_REFERENCE_VALUES // source.samples, 3)))


def as_floats(traces: Array) -> Array:
    """A copy, in the narrowest floats that hold every value."""
    return traces.astype(np.promote_types(traces.dtype, np.float32))


def blocks_of(batch: Batch) -> Iterator[Batch]:
    step = max(BLOCK_VALUES // batch.traces.shape[1], 1)
    return (batch.select(slice(at, at + step)) for at in range(0, len(batch), step))


def mean_of_present(traces: Array, otherwise: Array | float) -> Array:
    """Each sample's mean, where NaN stands for a trace that lacks it."""
    present = np.count_nonzero(~np.isnan(traces), axis=0)
    return np.where(present, np.nansum(traces, axis=0, dtype=np.float64) / np.maximum(present, 1), otherwise)


def deviation_from(reference: Array, traces: Array) -> float:
    """That of the noise, from the median, so that samples which fit badly do not count. NaN is no sample."""
    left = traces - reference
    left -= np.nan_to_num(left).mean(axis=1, keepdims=True)
    return float(np.nanmedian(np.abs(left))) / _MEDIAN_OF_NORMAL if np.isfinite(left).any() else 0.0


def noisy_copies(reference: Array, deviation: float, batch: Batch) -> Array:
    """A stand-in for each trace, to fill its gaps. Without noise, gaps that many share would look clipped."""
    seeds = range(batch.start, batch.start + len(batch))
    noise = [np.random.default_rng(seed).standard_normal(len(reference), np.float32) for seed in seeds]
    return np.asarray(reference + deviation * np.array(noise))


def require_same_length(source: TraceSource, like: TraceSource) -> None:
    if like.samples != source.samples:
        raise MasklabError(
            f"traces of {source.samples:,} samples cannot be aligned with ones of {like.samples:,}"
        )


class Step(View):
    """One step of preprocessing."""

    @property
    def can_hide_leaks(self) -> bool:
        """Whether it changes the samples that it keeps."""
        return True

    def __init__(self, source: TraceSource) -> None:
        super().__init__(require_source(source))
        if self.effects:
            raise MasklabError("only summed traces can be aligned, filtered, cropped or decimated")

    def _record(self, step: str, note: str, **settings: Any) -> None:
        """Every result repeats the note, and lists the step."""
        self.meta = {
            **self.meta,
            "notes": [*(self.meta.get("notes") or ()), note],
            "preprocessing": [*(self.meta.get("preprocessing") or ()), {"step": step, **settings}],
        }

    @abstractmethod
    def change(self, batch: Batch) -> Batch:
        """The step itself."""

    def move_alike(self, batch: Batch, recorded: Array) -> Array:
        """The `recorded` values of the traces in `batch`, each put where this step puts its sample.

        Gaps are filled with any recorded values, since a constant would look clipped.
        """
        return recorded

    def samples_before(self, samples: range) -> range:
        """Where those samples lie in the source."""
        return samples

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        return map(self.change, self._source.batches(start, stop))


def steps_of(source: TraceSource) -> list[Step]:
    """Those that made a source, the last first."""
    steps = []
    while isinstance(source, Step) or (isinstance(source, View) and source.keeps_batches):
        if isinstance(source, Step):
            steps.append(source)
        source = source._source
    return steps


def as_recorded(source: TraceSource, samples: range) -> tuple[TraceSource, range]:
    """The source and the samples behind those of preprocessed traces."""
    for step in steps_of(source):
        source, samples = step._source, step.samples_before(samples)
    return source, samples


class Unmixed(View):
    """Preprocessed traces whose samples are moved but not mixed, so that clipping still shows."""

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        steps = steps_of(self._source)
        for batch in steps[-1]._source.batches(start, stop):
            recorded = batch.traces
            for step in reversed(steps):
                recorded, batch = step.move_alike(batch, recorded), step.change(batch)
            yield replace(batch, traces=recorded)
