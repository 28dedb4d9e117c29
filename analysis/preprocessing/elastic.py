"""Elastic alignment: each part of a trace gets a shift of its own, for delays within the operation.

The shifts are the cheapest path, by Viterbi's algorithm. A sample costs its squared difference from the
reference, and each change of shift costs a fixed amount. Dynamic time warping would charge for every sample
of a delay, and so smear a long one over its neighbours. Here a delay is skipped whole.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy

from ...core.arrays import Array, Floats
from ...core.parsing import whole_number
from ...core.traces.source import Batch, Origin, TraceSource
from ..passes.streaming import require_source
from .base import (
    MISFIT,
    Step,
    deviation_from,
    first_traces,
    mean_of_present,
    noisy_copies,
    require_same_length,
)

#: The shift may change once in so many samples.
_BLOCK = 4
#: The path is settled this many samples at a time, with a look at so many more. So memory stays flat.
_STRETCH, _LOOK_AHEAD = 8192, 1024
_DEFAULT_REACH, _MOST_REACH = 512, 8192
#: So many costs are kept at once, which suits a processor's cache.
_STATES = 1 << 15
#: A change of shift costs this share of the signal's variance, and so many times the noise's. That is more
#: than the luckiest wrong shift can gain from noise, so the path does not bend to a leak either.
_CHANGE_IN_SIGNAL, _CHANGE_IN_NOISE = 0.5, 16.0
#: A change by this many samples costs double, so that in a loop the nearest round wins.
_FAR = 64
#: Among so many samples about a change, any misfit is left out.
_SEAM = 33
_TRAINING_TRACES, _CANDIDATES, _ROUNDS = 32, 3, 2


@dataclass(frozen=True, eq=False)
class _Warper:
    """Finds where each sample of a reference lies in a trace. `noise` is the variance about the reference."""

    reference: Floats
    noise: float
    reach: int

    def _path(self, windows: Array, reference: Array, is_continued: bool) -> Array:
        """The shifts, [trace, sample]. `windows` overhang `reference` at both ends. NaN is no sample."""
        count, states, signal = len(windows), 2 * self.reach + 1, float(self.reference.var())
        change = np.float32(_CHANGE_IN_SIGNAL * signal + _CHANGE_IN_NOISE * self.noise)
        # A spike costs no more than the first, and a sample beyond the trace's end costs a little over noise.
        most, missing = np.float32(2 * signal + 10 * self.noise), np.float32(0.1 * signal + 2 * self.noise)
        distances = np.abs(np.arange(-states + 1, states, dtype=np.float32))
        by_origin = np.lib.stride_tricks.sliding_window_view(change * (1 + distances / _FAR), states)[::-1]
        costs = np.tile(by_origin[self.reach] / (1 if is_continued else _FAR), (count, 1))
        costs[:, self.reach] = 0
        ceilings = np.where(np.isnan(windows), missing, most)
        history, squares = [], np.empty_like(costs)
        for start in range(0, len(reference), _BLOCK):
            best = costs.argmin(axis=1)
            costs -= costs[np.arange(count), best, None]
            by_change = by_origin[best]
            history.append((best, costs > by_change))
            np.minimum(costs, by_change, out=costs)
            for at in range(start, min(start + _BLOCK, len(reference))):
                np.square(np.subtract(windows[:, at : at + states], reference[at], out=squares), out=squares)
                costs += np.fmin(squares, ceilings[:, at : at + states], out=squares)
        state, path = costs.argmin(axis=1), []
        for best, changed in reversed(history):
            path.append(state)
            state = np.where(changed[np.arange(count), state], best, state)
        return np.repeat(np.array(path[::-1]).T - self.reach, _BLOCK, axis=1)[:, : len(reference)]

    def _places_in(self, batch: Batch) -> Array:
        size, ends = len(self.reference), _ends(batch)
        levels = batch.traces.mean(axis=1, keepdims=True, where=np.arange(size) < ends, dtype=np.float64)
        traces = (batch.traces - levels).astype(np.float32)
        reference = (self.reference - self.reference.mean()).astype(np.float32)
        places, shifts = np.empty(traces.shape, np.intp), np.zeros((len(batch), 1), np.intp)
        for start in range(0, size, _STRETCH):
            stop, seen = min(start + _STRETCH, size), min(start + _STRETCH + _LOOK_AHEAD, size)
            columns = np.arange(start - self.reach, seen + self.reach) + shifts
            windows = np.take_along_axis(traces, columns.clip(0, size - 1), axis=1)
            windows[(columns < 0) | (columns >= ends)] = np.nan
            path = shifts + self._path(windows, reference[start:seen], start > 0)[:, : stop - start]
            places[:, start:stop], shifts = np.arange(start, stop) + path, path[:, -1:]
        is_missing = (places < 0) | (places >= ends)
        # Where the shift changes, a few samples of the delay are left over, which would pass for spikes.
        seams = scipy.ndimage.maximum_filter1d(np.diff(places, prepend=places[:, :1] - 1) != 1, _SEAM)
        misfit = np.square(np.take_along_axis(traces, places.clip(0, size - 1), axis=1) - reference)
        return np.where(is_missing | (seams & (misfit > MISFIT**2 * self.noise)), -1, places)

    def places(self, batch: Batch) -> Array:
        """For each trace and sample of the reference, the trace's own sample, or -1 if there is none."""
        step = max(_STATES // (2 * self.reach + 1), 1)
        return np.concatenate(
            [self._places_in(batch.select(slice(at, at + step))) for at in range(0, len(batch), step)]
        )

    def refined(self, batch: Batch) -> "_Warper":
        """With the mean of those traces, once they are aligned, as the reference."""
        moved = _taken(batch.traces.astype(float), self.places(batch), np.array(np.nan))
        reference = mean_of_present(moved, self.reference)
        return _Warper(reference, deviation_from(reference, moved) ** 2, self.reach)


def _ends(batch: Batch) -> Array:
    size = batch.traces.shape[1]
    return np.full((len(batch), 1), size) if batch.lengths is None else batch.lengths.clip(1, size)[:, None]


def _taken(traces: Array, places: Array, filler: Array) -> Array:
    values = np.take_along_axis(traces, places.clip(0), axis=1)
    return np.where(places < 0, filler, values).astype(traces.dtype)


def _learn(first: Batch, reach: int) -> _Warper:
    """Start from whichever of a few traces leaves the least noise. A dud leaves more."""
    first = first.select(slice(_TRAINING_TRACES))
    few = first.select(slice(2 * _CANDIDATES + 2))
    starts = [trace.astype(float) for trace in first.traces[:_CANDIDATES]]
    trials = [_Warper(trace, float(trace.var()) / _CHANGE_IN_NOISE, reach).refined(few) for trace in starts]
    warper = min(trials, key=lambda trial: trial.noise)
    for _ in range(_ROUNDS):
        warper = warper.refined(first)
    return warper


class _Elastic(Step):
    def __init__(self, source: TraceSource, like: TraceSource, max_shift: int | None) -> None:
        super().__init__(source)
        require_same_length(source, like)
        reach = min(self.samples // 4, _DEFAULT_REACH)
        if max_shift is not None:
            reach = whole_number(max_shift, "the largest shift", 0, min(self.samples // 2, _MOST_REACH))
        first = first_traces(like)
        self._warper = _learn(first, reach)
        if isinstance(bench := self.meta.get("bench"), dict) and "aligned" in bench:
            self.meta = {**self.meta, "bench": {**bench, "aligned": None}}
        note = "Aligned part by part, which leaves out the delays, even any that depend on the data."
        self._record("elastic", note, max_shift=reach)

    def move_alike(self, batch: Batch, recorded: Array) -> Array:
        return _taken(recorded, self._warper.places(batch), recorded)

    def change(self, batch: Batch) -> Batch:
        filler = noisy_copies(self._warper.reference, self._warper.noise**0.5, batch)
        if batch.traces.dtype.kind != "f":
            limits = np.iinfo(batch.traces.dtype)
            filler = np.rint(filler).clip(limits.min, limits.max)
        return replace(batch, traces=_taken(batch.traces, self._warper.places(batch), filler))

    def follow_ups(self) -> Iterator[TraceSource]:
        return (_Elastic(source, source, None) for source in self._source.follow_ups())

    def explain(self, sample: int) -> Origin | None:
        return None


def align_elastically(
    traces: TraceSource, *, max_shift: int | None = None, like: TraceSource | None = None
) -> TraceSource:
    """Give each part of each trace its own shift against a reference, to undo random delays.

    The reference is the mean of the first traces, once they are aligned. Samples are moved, and never mixed.

    Args:
        traces: Any source.
        max_shift: How far the shift may move within 8,192 samples. By default it is 512, or a quarter of a
            shorter trace. The time taken grows with it.
        like: Make the reference from these traces instead, so that two sets line up.

    Returns:
        A source of the same shape. The reference, with noise like theirs, fills what a trace lacks.

    Raises:
        MasklabError: If the shift is too large, or `like` has another length.

    >>> from masklab.core import open_traces
    >>> shape = np.random.default_rng(0).normal(size=400)
    >>> delayed = np.insert(shape, 200, np.zeros(20))[:400]
    >>> aligned = align_elastically(open_traces(np.array([shape, shape, delayed]))).read().traces
    >>> np.allclose(aligned[2, :380], shape[:380])
    True
    """
    return _Elastic(traces, require_source(traces if like is None else like), max_shift)
