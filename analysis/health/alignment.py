"""Whether whole traces line up.

Jitter smears a leak over many samples, and adds the trace's own shape as noise.
"""

import numpy as np
import scipy

from ...core.arrays import Array
from .pilot import Pilot

#: Added to a divisor that may be zero.
_TINY = 1e-20
#: So many traces are compared, on up to so many samples.
_COMPARED_TRACES, _WINDOW_SAMPLES = 24, 2048
_FEWEST_TRACES, _FEWEST_SAMPLES = 8, 24
#: So many traces must be out of step with the others. Each is, by chance, about once in 2,000 times.
_FEWEST_MOVED = 3
#: How well a shifted trace must fit, in standard errors. Unshifted, it must fit under this share as well,
#: since code that loops fits itself a round later too.
_CLEAR_FIT, _UNSHIFTED_FIT = 5.0, 0.4
#: The shift must also remove this share of what the two traces differ by beyond noise.
_EXCESS_REMOVED = 0.6
#: A smooth shape fits too broadly for that test. A shift must then remove this share of the difference from
#: the mean trace, if that has a shape: an energy of at least the second share of the difference.
_REMOVED_FROM_MEAN, _MEAN_SHAPE = 0.5, 0.4
#: If not, it must remove this share of the difference from one trace. Smooth noise can do that too,
#: but it leaves no such share of all traces alike.
_REMOVED_FROM_TRACE, _ALIKE_SHARE = 0.75, 0.9
#: The mean's slope is of use if two halves of the traces share this much of it, over so many samples.
_SLOPE_SHARED, _SLOPE_SAMPLES = 0.5, 8
#: The slope is also tried in so many wrong places, to see what noise alone does.
_DECOYS = 12
#: A scope that samples on its own clock scatters by less than this, and no shift by whole samples helps.
_JITTER_SAMPLES = 0.7


def _busiest_window(recorded: Array) -> Array:
    """The samples that vary most, which under jitter are those with the most shape. Levels are removed."""
    traces = (recorded - recorded[:, :1].astype(np.promote_types(recorded.dtype, np.float32))).astype(
        np.float32
    )
    traces /= np.abs(traces).max() or 1
    if traces.shape[1] > _WINDOW_SAMPLES:
        running = np.cumsum((traces - traces.mean(axis=1, keepdims=True)).var(axis=0), dtype=np.float64)
        start = int((running[_WINDOW_SAMPLES:] - running[:-_WINDOW_SAMPLES]).argmax())
        traces = traces[:, start : start + _WINDOW_SAMPLES]
    return np.asarray(traces - traces.mean(axis=1, keepdims=True))


def _whitened(traces: Array) -> Array:
    """Spectra in which every frequency counts alike, so that no clock or coloured noise stands out."""
    spectra = scipy.fft.rfft(np.diff(traces, prepend=traces[:, :1]))
    power = np.square(np.abs(spectra)).mean(axis=0)
    return np.asarray(spectra / np.sqrt(power + _TINY))


def _correlate(spectra: Array, references: Array, width: int) -> Array:
    """The product of each trace with its reference at every circular shift."""
    return np.asarray(scipy.fft.irfft(spectra * references.conj(), width))


class _Comparison:
    """Some traces against references, which `mixture` makes of them: one line of weights for each trace."""

    def __init__(self, traces: Array, mixture: Array) -> None:
        self._traces, self._mixture = traces, mixture
        spectra = scipy.fft.rfft(traces)
        products = _correlate(spectra, mixture @ spectra, traces.shape[1])
        #: The squared difference from the reference, and what each shift takes off it.
        self.mismatch = np.square(traces - mixture @ traces).sum(axis=1)
        self.gains = 2 * (products - products[:, :1])

    def sharp_shifts(self, white: Array, noise: float) -> Array:
        """Each trace's shift as its fine detail shows it, or 0.

        `white` holds the whitened spectra, and `noise` is what two aligned traces would differ by.
        """
        references = self._mixture @ white
        width = self._traces.shape[1]
        error = np.sqrt(2 * np.square(np.abs(white * references)).sum(axis=1, keepdims=True)) / width
        fits = _correlate(white, references, width) / (error + _TINY)
        best, fit = fits.argmax(axis=1), fits.max(axis=1)
        is_clear = (fit > _CLEAR_FIT) & (fits[:, 0] < _UNSHIFTED_FIT * fit)
        excess = np.maximum(self.mismatch - noise, 0)
        helps = self.gains[np.arange(len(best)), best] > _EXCESS_REMOVED * excess
        return np.where(is_clear & helps, best, 0)

    def broad_shifts(self, share: float) -> Array:
        """Each trace's best shift if it removes that share of the mismatch, or 0."""
        helps = self.gains.max(axis=1) > share * np.maximum(self.mismatch, np.median(self.mismatch)) + _TINY
        return np.where(helps, self.gains.argmax(axis=1), 0)


def _out_of_step(traces: Array) -> Array:
    """The traces that clearly fit the others better when shifted.

    The mean is the better reference if few traces moved, and one trace if so many did that it is a blur.
    """
    count, width = traces.shape
    white = _whitened(traces)
    noise = width * float(np.median(traces.var(axis=0)))
    identity = np.eye(count, dtype=np.float32)
    with_mean = _Comparison(traces, (1 - identity) / (count - 1))
    with_first = _Comparison(traces, identity[:1])
    estimates = [with_mean.sharp_shifts(white, noise), with_first.sharp_shifts(white, 2 * noise)]

    left_after_shift = with_first.mismatch - with_first.gains.max(axis=1)
    is_alike = left_after_shift < 2 * (1 - _REMOVED_FROM_TRACE) * np.square(traces).sum(axis=1)
    if np.square(traces.mean(axis=0)).sum() > _MEAN_SHAPE * np.median(with_mean.mismatch):
        estimates.append(with_mean.broad_shifts(_REMOVED_FROM_MEAN))
    elif is_alike.mean() >= _ALIKE_SHARE:
        estimates.append(with_first.broad_shifts(_REMOVED_FROM_TRACE))
    # The commonest shift is that of the reference itself.
    return max((np.flatnonzero(shifts != np.bincount(shifts).argmax()) for shifts in estimates), key=len)


def _delays(traces: Array) -> Array | None:
    """Each trace's delay as the slope of the mean trace tells it, if they scatter by most of a sample.

    This sees a jitter that is too small, or a shape that is too weak, for any one trace to show it.
    """
    even, odd = (np.gradient(half.mean(axis=0)) for half in (traces[::2], traces[1::2]))
    slope = (even + odd) / 2
    shared = float(even @ odd)
    energy = float(slope @ slope)
    if shared <= _SLOPE_SHARED * energy or energy**2 < _SLOPE_SAMPLES * float(np.sum(slope**4)):
        return None
    # The same slope, put where it does not belong, shows what noise alone does.
    places = np.linspace(0, len(slope), _DECOYS + 1, endpoint=False).astype(int) + np.arange(_DECOYS + 1)
    delays = traces @ np.stack([np.roll(slope, place) for place in places], axis=1) / energy
    variance = delays[:, 0].var()
    noise = np.quantile(delays[:, 1:].var(axis=0), 0.25)
    is_significant = variance > noise * (1 + _CLEAR_FIT * np.sqrt(2 / len(traces))) ** 2
    if not is_significant or variance - noise < _JITTER_SAMPLES**2:
        return None
    return np.asarray(delays[:, 0] - np.median(delays[:, 0]))


def find_misalignment(pilot: Pilot, samples: range) -> Array:
    """The rows of the pilot's traces in which those samples fit the others clearly better when shifted."""
    if len(samples) < _FEWEST_SAMPLES or len(pilot.rows) < _FEWEST_TRACES:
        return pilot.rows[:0]
    traces = _busiest_window(pilot.batch.traces[:, samples.start : samples.stop])
    chosen = np.unique(np.linspace(0, len(traces) - 1, _COMPARED_TRACES).astype(int))
    moved = chosen[_out_of_step(traces[chosen])]
    if len(moved) < _FEWEST_MOVED:
        if (delays := _delays(traces)) is None:
            return pilot.rows[:0]
        moved = np.flatnonzero(np.abs(delays) > delays.std())
    return np.asarray(pilot.rows[moved])
