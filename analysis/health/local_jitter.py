"""Jitter in only part of the trace, as after a random delay. The rest lines up, so no one shift fits.

Jitter turns the trace's shape into variance, so it is sought in the windows that vary most. In a short
window some shift always fits by luck. So each trace's shift against the next trace is chosen on one half of
the window, and judged on the other half, where only a true shift still helps.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from ...core.arrays import Array, Floats
from .baseline import Baseline
from .cures import best_cure
from .faults import Fault, first_rows
from .moving_pulse import find_moving_pulse
from .pilot import Pilot

_FEWEST_TRACES, _MOST_TRACES = 12, 96
#: The samples in half a window, at each scale. Shifts reach a whole window either way.
_HALF_WIDTHS = (16, 64, 256)
_WINDOWS_PER_SCALE = 3
#: A window is tried if its variance is this many times that of the quietest.
_LOUD_FACTOR = 1.5
#: The shifts must close this share of the gap between the traces' correlation and 1, and their gain must be
#: so many standard errors.
_GAP_CLOSED, _CLEAR_GAIN = 0.4, 4.5
#: Samples whose energy is under this share of all those in reach are flat, but for rounding.
_FLAT_SHARE = 1e-6


def _moving_mean(values: Floats, width: int) -> Floats:
    """The mean of the `width` values about each, with the ends mirrored."""
    sums = np.cumsum(np.pad(values, (width // 2 + 1, width // 2 - 1), mode="symmetric"))
    return np.asarray((sums[width:] - sums[:-width]) / width)


def _correlations(traces: Array, start: int, width: int) -> Floats:
    """Pearson's r of `width` samples of each trace with the next trace, indexed [pair, shift].

    The middle column is for no shift. Beyond its ends, a trace counts as zeros.
    """
    reach = 2 * width
    first, stop = start - reach, start + width + reach
    padding = (max(-first, 0), max(stop - traces.shape[1], 0))
    searched = np.pad(traces[1:, max(first, 0) : stop], ((0, 0), padding))
    patterns = traces[:-1, start : start + width]
    patterns = patterns - patterns.mean(axis=1, keepdims=True)

    size = searched.shape[1]
    products = scipy.fft.irfft(scipy.fft.rfft(searched) * scipy.fft.rfft(patterns, size).conj(), size)[
        :, : 2 * reach + 1
    ]
    from_zero = np.pad(searched, ((0, 0), (1, 0))).astype(np.float64)
    sums, squares = np.cumsum(from_zero, axis=1), np.cumsum(from_zero**2, axis=1)
    energies = squares[:, width:] - squares[:, :-width] - (sums[:, width:] - sums[:, :-width]) ** 2 / width
    energies = np.maximum(energies, _FLAT_SHARE * squares[:, -1:])
    scale = np.sqrt(energies * np.square(patterns).sum(axis=1, keepdims=True))
    return np.asarray(products / np.where(scale > 0, scale, np.inf))


def _is_jittered(traces: Array, middle: int, half_width: int) -> bool:
    left = _correlations(traces, middle - half_width, half_width)
    right = _correlations(traces, middle, half_width)
    pairs, no_shift = np.arange(len(left)), left.shape[1] // 2
    unshifted = (left[:, no_shift] + right[:, no_shift]) / 2
    shifted = (left[pairs, right.argmax(axis=1)] + right[pairs, left.argmax(axis=1)]) / 2
    gains = shifted - unshifted
    is_clear = gains.mean() > _CLEAR_GAIN * gains.std() / math.sqrt(len(gains))
    return bool(is_clear and gains.mean() > _GAP_CLOSED * (1 - unshifted.mean()))


def _loud_windows(variances: Floats, tested: range, quietest: float) -> Iterator[tuple[int, int]]:
    """The middle and the half width of the windows that vary most, among those about the tested samples."""
    for half_width in _HALF_WIDTHS:
        last = len(variances) - half_width
        if last < half_width:
            return
        first, final = np.clip([tested.start + half_width, tested.stop - half_width], half_width, last)
        if first > final:  # the tested samples are fewer than a window
            if half_width > _HALF_WIDTHS[0]:
                return
            first = final = (first + final) // 2
        loudness = _moving_mean(variances, 2 * half_width)[first : final + 1]
        for _ in range(_WINDOWS_PER_SCALE):
            loudest = int(loudness.argmax())
            if loudness[loudest] <= _LOUD_FACTOR * quietest:
                break
            yield int(first) + loudest, half_width
            loudness[max(loudest - half_width, 0) : loudest + half_width] = 0


def _extent(loudness: Floats, middle: int, quietest: float) -> range:
    """The samples about `middle` that are nearer to its loudness than to the quietest."""
    quiet = np.flatnonzero(loudness < (loudness[middle] + quietest) / 2)
    return range(quiet[quiet < middle].max(initial=-1) + 1, quiet[quiet > middle].min(initial=len(loudness)))


def _jittered_window(traces: Array, variances: Floats, tested: range) -> range | None:
    narrowest = 2 * _HALF_WIDTHS[0]
    if len(variances) < narrowest:
        return None
    loudness = _moving_mean(variances, narrowest)
    quietest = float(loudness.min())
    for middle, half_width in _loud_windows(variances, tested, quietest):
        if _is_jittered(traces, middle, half_width):
            return _extent(loudness, middle, quietest)
    return None


def find_local_jitter(pilot: Pilot, samples: range, baseline: Baseline) -> list[Fault]:
    """The fault, if the traces are out of step in some part of the tested `samples`."""
    count, offset = len(pilot.rows), baseline.samples.start
    if count < _FEWEST_TRACES or not baseline.noise:
        return []
    chosen = np.linspace(0, count - 1, min(count, _MOST_TRACES)).astype(int)
    traces = baseline.part(pilot.batch.traces)[chosen]
    traces = traces - traces.mean(axis=1, keepdims=True, dtype=np.promote_types(traces.dtype, np.float32))
    traces /= baseline.noise
    traces = traces.astype(np.float32, copy=False)

    deviations = traces - traces.mean(axis=0)
    variances = np.einsum("ij,ij->j", deviations, deviations).astype(np.float64) / len(traces)
    tested = range(samples.start - offset, samples.stop - offset)
    extent = _jittered_window(traces, variances, tested) or find_moving_pulse(traces, variances, tested)
    if extent is None:
        return []
    distances = np.square(deviations[:, extent.start : extent.stop]).sum(axis=1)
    cure = best_cure(pilot, baseline.samples)[0]
    cure = cure if "--clock" in cure else "--elastic"  # the rest lines up, so no one shift can do
    text = (
        f"The traces are not aligned from about sample {offset + extent[0]} to {offset + extent[-1]}, "
        f"which hides leaks there. Try {cure}, or test that part alone with --samples and --align."
    )
    moved = pilot.rows[chosen[distances >= distances.mean()]]
    return [Fault("misaligned", text, first_rows(moved), blocking=True)]
