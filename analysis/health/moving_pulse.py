"""Jitter in a stretch too short to split in two, as when one pulse comes early or late.

A few neighbouring samples vary far more than others. If data made them vary, traces would differ there in
height. Under jitter they hold the same values in other places, so one trace, rotated, gives the next.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy
from scipy import special

from ...core.arrays import Array, Floats

#: So many of the loudest samples are tried, if their variance is this many times the typical one.
_PEAKS, _LOUD_FACTOR = 6, 2.0
#: A stretch reaches at most so far from its peak, across quiet gaps of up to so many samples.
_REACH, _LONGEST_GAP = 48, 4
#: It ends where the variance has fallen to one of these shares of the way from typical to the peak's.
_END_SHARES = (0.4, 0.1, 0.02)
_NARROWEST = 3
#: Rotation must remove this share of what traces differ by beyond noise, by so many standard errors. For a
#: ringing pulse of random height and sign, half a period's rotation removes 1 - (1 - 2 / pi) = 0.64.
_REMOVED_SHARE, _CLEAR_MARGIN = 0.7, 3.0
#: The probability that some pair of a stretch's samples seems by luck to oppose each other.
_LUCKY_OPPOSITION = 1e-3


def _stretch_about(peak: int, is_loud: Array) -> range:
    """The run of loud samples about the peak, with its short gaps."""
    first = max(peak - _REACH, 0)
    loud = first + np.flatnonzero(is_loud[first : peak + _REACH + 1])
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > _LONGEST_GAP + 1) + 1)
    run = next(run for run in runs if run[-1] >= peak)
    return range(run[0], run[-1] + 1)


def _loud_stretches(variances: Floats, tested: range, typical: float) -> Iterator[range]:
    untried = np.zeros(len(variances))
    untried[tested.start : tested.stop] = variances[tested.start : tested.stop]
    for _ in range(_PEAKS):
        peak = int(untried.argmax())
        if untried[peak] <= _LOUD_FACTOR * typical:
            return
        ends = [typical + share * (variances[peak] - typical) for share in _END_SHARES]
        stretches = [_stretch_about(peak, variances > end) for end in ends]
        yield from dict.fromkeys(stretch for stretch in stretches if len(stretch) >= _NARROWEST)
        untried[stretches[0].start : stretches[0].stop] = 0


def _are_rotations(values: Array, noise_variance: float) -> bool:
    """Whether each trace's values are, but for noise, those of the next in a rotated order."""
    width = values.shape[1]
    spectra = scipy.fft.rfft(values)
    products = scipy.fft.irfft(spectra[1:] * spectra[:-1].conj(), width)
    removed = 2 * (products.max(axis=1) - products[:, 0])
    excess = np.square(values[1:] - values[:-1]).sum(axis=1) - 2 * width * noise_variance
    margins = removed - _REMOVED_SHARE * excess
    is_loud = excess.mean() > 2 * width * noise_variance * (_LOUD_FACTOR - 1)
    return bool(is_loud and margins.mean() > _CLEAR_MARGIN * margins.std() / math.sqrt(len(margins)))


def _trade_places(values: Array) -> bool:
    """Whether samples gain as others lose, all round or in one pair. Independent data does neither."""
    covariances = np.cov(values, rowvar=False)
    deviations = np.sqrt(covariances.diagonal())
    count, width = values.shape
    # By Fisher's transformation, the correlation that the least of so many independent pairs seldom has.
    least = math.tanh(special.ndtri(_LUCKY_OPPOSITION / math.comb(width, 2)) / math.sqrt(count - 3))
    opposed = covariances < least * np.outer(deviations, deviations)
    return bool(covariances.sum() < covariances.trace() or opposed.any())


def find_moving_pulse(traces: Array, variances: Floats, tested: range) -> range | None:
    """The stretch among the `tested` samples in which the traces are out of step, if any."""
    typical = float(np.median(variances))
    for stretch in _loud_stretches(variances, tested, typical):
        values = traces[:, stretch.start : stretch.stop]
        if not _trade_places(values):  # among a few independent samples, some rotation fits by luck
            continue
        # The pulse may move over a background that stays.
        for pulses in (values, values - np.median(values, axis=0)):
            if _are_rotations(pulses, typical):
                return stretch
    return None
