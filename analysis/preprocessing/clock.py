"""Resampling to the device's own clock, which is recovered from each trace (after O'Flynn and Chen, 2015).

The clock leaves a line in the spectrum. The phase of the band about that line counts the cycles as they
pass, however they wander, and the trace is read again at even steps of that count.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import scipy

from ...core.arrays import Array, Floats
from ...core.errors import MasklabError
from ...core.traces.source import Batch, Origin, TraceSource
from ..passes.streaming import require_source
from .base import (
    MISFIT,
    Step,
    blocks_of,
    deviation_from,
    first_traces,
    mean_of_present,
    noisy_copies,
    require_same_length,
)
from .frequencies import Frequency, describe, per_sample

#: A trace's clock may lie this fraction from the typical one.
_SPREAD = 0.1
#: The band reaches one of these fractions of the frequency to either side. A wide one follows quick changes,
#: and a narrow one is not misled where the code weakens the line.
_BANDS = (0.3, 0.15, 0.07, 0.03)
#: The phase is unsure within this many samples of either end, times the width of the band.
_EDGE = 0.75
#: The phase leaves open which cycle is the first, so these are tried against the reference.
_SLIPS = (0, -1, 1, -2, 2)
#: A trace must hold so many cycles, each of at least so many samples.
_FEWEST_CYCLES, _FEWEST_SAMPLES = 16, 2.5
#: A clock's line stands this many times above the median power from half to one and a half times its
#: frequency.
_PROMINENCE = 4.0
#: The strongest line is a harmonic if a line at up to this fraction of its frequency has this share of its
#: power.
_HIGHEST_HARMONIC, _FUNDAMENTAL_SHARE = 4, 0.1


class _Spectrum:
    """The mean power of some traces, by frequency in cycles a sample."""

    def __init__(self, traces: Array) -> None:
        self._frequencies, power = scipy.signal.welch(
            traces.astype(float), nperseg=min(traces.shape[1], 2048)
        )
        self._power = power.mean(axis=0)
        self._lowest = _FEWEST_CYCLES / min(traces.shape[1], 4096)

    def _between(self, low: float, high: float) -> Array:
        return np.asarray((self._frequencies >= low) & (self._frequencies <= high))

    def line(self, low: float, high: float) -> tuple[float, float] | None:
        """The frequency and the power of the strongest line in that range, if there is one."""
        peaks = scipy.signal.find_peaks(self._power)[0]
        peaks = peaks[self._between(max(low, self._lowest), min(high, 1 / _FEWEST_SAMPLES))[peaks]]
        # A wandering clock smears each line in proportion to its frequency, which flatters the code's loops.
        for peak in peaks[np.argsort(-(self._power * self._frequencies)[peaks])]:
            frequency = float(self._frequencies[peak])
            around = self._power[self._between(frequency / 2, frequency * 1.5)]
            if self._power[peak] > _PROMINENCE * np.median(around):
                return frequency, float(self._power[peak])
        return None

    def clock(self, near: float | None) -> float:
        found = self.line(0, 1) if near is None else self.line(near * (1 - _SPREAD), near * (1 + _SPREAD))
        if found is None:
            raise MasklabError(
                f"the traces show no clock{' near that frequency' if near else ''}: it needs a line in their "
                f"spectrum, {_FEWEST_CYCLES} cycles in a trace, and {_FEWEST_SAMPLES} samples in a cycle"
            )
        frequency, power = found
        for harmonic in range(_HIGHEST_HARMONIC, 1, -1) if near is None else ():
            lower = self.line(0.97 * frequency / harmonic, 1.03 * frequency / harmonic)
            if lower and lower[1] > _FUNDAMENTAL_SHARE * power:
                return frequency / harmonic
        return frequency


def _read_at(traces: Array, times: Floats, order: int, filler: Array) -> Array:
    """By a spline of that `order`. Order 0 takes the nearest sample. A time that is NaN gets the filler."""
    kind = np.promote_types(traces.dtype, np.float32)
    rows = [
        scipy.ndimage.map_coordinates(trace, [np.nan_to_num(at)], kind, order, mode="mirror")
        for trace, at in zip(traces.astype(kind, copy=False), times, strict=True)
    ]
    return np.where(np.isnan(times), filler, rows).astype(kind)


@dataclass(frozen=True, eq=False)
class _Clock:
    """Finds when each cycle of a trace comes. The `reference` has the phase `start` at its first sample."""

    frequency: float
    band: float
    start: float = 0.0
    reference: Floats = field(default_factory=lambda: np.zeros(0))
    deviation: float = 0.0

    @property
    def per_cycle(self) -> int:
        return round(1 / self.frequency)

    def unsure_samples(self, samples: int) -> int:
        """At either end of a trace of so many."""
        return min(int(_EDGE / (self.band * self.frequency)), samples // 8)

    def phases(self, traces: Array) -> Floats:
        """At each sample, counted in cycles."""
        samples, width = traces.shape[1], self.band * self.frequency
        size = scipy.fft.next_fast_len(samples + int(4 / width))  # so that the ends do not meet
        centred = (traces - traces.mean(axis=1, keepdims=True, dtype=np.float64)).astype(np.float32)
        spectra, frequencies = scipy.fft.rfft(centred, size), scipy.fft.rfftfreq(size).astype(np.float32)
        power = scipy.ndimage.uniform_filter1d(np.square(np.abs(spectra)), max(int(width * size / 2), 1))
        own = frequencies[(power * (np.abs(frequencies / self.frequency - 1) <= _SPREAD)).argmax(axis=1)]
        distance = np.minimum(np.abs(frequencies - own[:, None]) / np.float32(width), 1)
        analytic = scipy.fft.ifft(spectra * (1 - distance**2) ** 2, size)
        steps = np.angle(analytic[:, 1:samples] * analytic[:, : samples - 1].conj()).astype(np.float64)
        forwards = np.maximum(steps, self.frequency / 100)  # even where the line fades
        phases = np.column_stack([np.angle(analytic[:, 0]), forwards]).cumsum(axis=1) / (2 * np.pi)
        # The band's filter sees past the ends, so there the clock is taken to run on as it does further in.
        edge = self.unsure_samples(samples)
        for side in (phases, phases[:, ::-1]):
            slopes = (side[:, 3 * edge] - side[:, edge]) / (2 * edge)
            side[:, :edge] = side[:, edge, None] - np.outer(slopes, np.arange(edge, 0, -1))
        return np.asarray(phases)

    def _times_in(self, trace: Array, phases: Floats) -> Floats:
        size, margin = len(self.reference), max(_SLIPS) * self.per_cycle
        wanted = (
            self.start + np.round(phases[0] - self.start) + np.arange(-margin, size + margin) / self.per_cycle
        )
        times = np.interp(wanted, phases, np.arange(len(phases)), left=np.nan, right=np.nan)
        values = np.nan_to_num(np.interp(times, np.arange(len(trace)), trace - trace.mean()))
        pattern = self.reference - self.reference.mean()
        firsts = [margin + slip * self.per_cycle for slip in _SLIPS]
        first = max(firsts, key=lambda first: values[first : first + size] @ pattern)
        return np.asarray(times[first : first + size])

    def times(self, batch: Batch) -> Floats:
        """Where each new sample lies among the old ones, or NaN if the trace does not reach it."""
        pairs = (zip(block.traces, self.phases(block.traces), strict=True) for block in blocks_of(batch))
        times = np.array([self._times_in(*pair) for pair in chain.from_iterable(pairs)])
        return (
            times if batch.lengths is None else np.where(times <= batch.lengths[:, None] - 1, times, np.nan)
        )

    def fitted(self, first: Batch) -> tuple[float, "_Clock"]:
        """With the mean of those traces as the reference, and how far a typical one then lies from it."""
        phases = self.phases(first.traces)
        start = float(np.angle(np.exp(2j * np.pi * phases[:, 0]).mean()) / (2 * np.pi))
        cycles = (phases[:, -1] - phases[:, 0]).max()
        clock = replace(self, start=start, reference=np.zeros(int(cycles * self.per_cycle) + 1))
        for training in (first.select(slice(1)), first, first):
            resampled = _read_at(training.traces, clock.times(training), 1, np.array(np.nan))
            clock = replace(clock, reference=mean_of_present(resampled, first.traces.mean()))
        clock = replace(clock, deviation=deviation_from(clock.reference, resampled))
        return float(np.nanmean(np.abs(resampled - clock.reference))), clock


class _Clocked(Step):
    def __init__(self, source: TraceSource, like: TraceSource, near: float | None) -> None:
        super().__init__(source)
        require_same_length(source, like)
        first = first_traces(like)
        frequency = _Spectrum(first.traces).clock(near)
        _, self._clock = min(
            (_Clock(frequency, band).fitted(first) for band in _BANDS), key=lambda fit: fit[0]
        )
        self.samples, per_cycle = len(self._clock.reference), self._clock.per_cycle
        note = (
            f"Resampled to {per_cycle} samples in each cycle of a clock recovered at "
            f"{describe(frequency, self.meta)}. That hides a clock whose speed depends on the data."
        )
        self._record("clock", note, frequency=frequency, samples_per_cycle=per_cycle)
        kept = {name: value for name, value in self.meta.items() if name != "sample_rate"}
        self.meta = {**kept, "samples_per_cycle": per_cycle}

    def change(self, batch: Batch) -> Batch:
        times, lengths = self._clock.times(batch), None
        if batch.lengths is not None:  # a trace that the record cut short stays so
            reached = self.samples - np.isfinite(times[:, ::-1]).argmax(axis=1)
            lengths = np.where(batch.lengths > self._source.samples, self.samples + 1, reached).astype(
                np.int32
            )
        filler = noisy_copies(self._clock.reference, self._clock.deviation, batch)
        traces, size = _read_at(batch.traces, times, 3, filler), self._source.samples
        # What fits badly where the phase is unsure would pass for a spike.
        is_unsure = np.minimum(times, size - times) < 2 * self._clock.unsure_samples(size)
        left = traces - self._clock.reference
        is_misfit = np.abs(left - left.mean(axis=1, keepdims=True)) > MISFIT * self._clock.deviation
        traces = np.where(is_unsure & is_misfit, filler, traces).astype(traces.dtype)
        return replace(batch, traces=traces, lengths=lengths)

    def move_alike(self, batch: Batch, recorded: Array) -> Array:
        filler = recorded[:, np.arange(self.samples) % recorded.shape[1]]
        return _read_at(recorded, self._clock.times(batch), 0, filler)

    def samples_before(self, samples: range) -> range:
        scale = self._source.samples / self.samples
        return range(
            int(samples.start * scale), min(int(np.ceil(samples.stop * scale)), self._source.samples)
        )

    def follow_ups(self) -> Iterator[TraceSource]:
        return (_Clocked(source, source, self._clock.frequency) for source in self._source.follow_ups())

    def explain(self, sample: int) -> Origin | None:
        return None

    def round_starts(self) -> list[tuple[int, int]]:
        scale = self.samples / self._source.samples
        return [(round(sample * scale), number) for sample, number in self._source.round_starts()]


def resample_to_clock(
    traces: TraceSource,
    frequency: Frequency = "auto",
    *,
    sample_rate: Frequency | None = None,
    like: TraceSource | None = None,
) -> TraceSource:
    """Resample each trace so that every cycle of the device's clock has the same number of samples.

    It cures a clock that wanders, or that differs from trace to trace, by up to about a tenth.

    Args:
        traces: Any source.
        frequency: The clock, roughly: in Hz, or in cycles a sample. With `"auto"` it is the strongest line in
            the spectrum, or the fundamental of that line.
        sample_rate: The samples in a second, for a frequency in Hz, if the traces do not say it.
        like: Take the clock and the length from these traces instead, so that two sets line up.

    Returns:
        A source of floats, with about as many samples as before. The mean trace, with noise, fills what a
        trace lacks.

    Raises:
        MasklabError: If the traces show no such clock.

    >>> from masklab.core import open_traces
    >>> waves = open_traces(np.sin(np.outer([0.098, 0.1, 0.102], np.arange(1000)) * 2 * np.pi))
    >>> bool(resample_to_clock(waves).read().traces[:, 100:900].std(axis=0).max() < 0.01)
    True
    """
    is_sought = str(frequency).strip().lower() == "auto"
    near = None if is_sought else per_sample(frequency, require_source(traces).meta, sample_rate)
    return _Clocked(traces, require_source(traces if like is None else like), near)
