"""Which preprocessing cures traces that do not line up. Each is tried on a few of them."""

from dataclasses import replace

import numpy as np
import scipy

from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.traces.stored import StoredTraces
from ..preprocessing.steps import Preprocessing
from .alignment import find_misalignment
from .faults import Fault, first_rows
from .pilot import Pilot

_TRIED_TRACES, _TRIED_SAMPLES, _FEWEST_SAMPLES = 12, 6000, 64
#: The simplest first.
_CURES = {
    "--align": Preprocessing(align=True),
    "--clock auto": Preprocessing(clock="auto"),
    "--clock auto --align": Preprocessing(clock="auto", align=True),
    "--elastic": Preprocessing(elastic=True),
    "--align --elastic": Preprocessing(align=True, elastic=True),
}
#: A cure is preferred to a simpler one if that leaves this many times as much variance.
_CLEARLY_BETTER = 2.0
#: What looks like an unsteady level is jitter if a cure leaves less than this share of the variance.
_CURED_SHARE = 0.1
#: Tones are reported once they have the first share of the noise, and from the second they are a doubt.
_NOTABLE_TONE, _HARMFUL_TONE = 0.5, 0.75
#: A wave of up to so many periods in a trace is too slow to be told as a tone.
_MOST_TONES, _SLOW_BINS = 8, 6
#: Each is sought in a spectrum of at least so many samples, and lies within so many bins of its peak.
_SPECTRUM_SAMPLES, _TONE_BINS = 256, 3
_SPECTRUM_TRACES = 48
#: Its amplitude varies by less than this share along a trace.
_STEADY_TONE = 0.12


def _spread_over(pilot: Pilot, samples: range, count: int) -> Pilot:
    chosen = pilot.select(np.unique(np.linspace(0, len(pilot.rows) - 1, count).astype(int)))
    traces = chosen.batch.traces[:, samples.start : samples.stop][:, :_TRIED_SAMPLES].astype(np.float64)
    return Pilot(chosen.rows, replace(chosen.batch, traces=traces - traces.mean(axis=1, keepdims=True)))


def _cleaned(traces: Array, steps: Preprocessing) -> Array:
    return steps.apply(StoredTraces({"traces": traces}, {"traces": "the pilot"}, {})).read().traces


def best_cure(pilot: Pilot, samples: range) -> tuple[str, float]:
    """The options that line those samples up best, and the share of their variance that is then left."""
    traces = _spread_over(pilot, samples, _TRIED_TRACES).batch.traces
    before, left = float(traces.var(axis=0).mean()), {"--align": 1.0}
    for options, steps in _CURES.items() if before and len(samples) >= _FEWEST_SAMPLES else ():
        try:
            left[options] = float(_cleaned(traces, steps).var(axis=0).mean()) / before
        except MasklabError:  # the traces show no clock
            continue
    return next(pair for pair in left.items() if pair[1] <= _CLEARLY_BETTER * min(left.values()))


def misaligned(rows: Array, cure: str) -> Fault:
    text = f"The traces are not aligned, which hides leaks. Try {cure}, or trigger closer to the operation."
    return Fault("misaligned", text, first_rows(rows), blocking=True)


def as_jitter(faults: list[Fault], pilot: Pilot, samples: range) -> list[Fault]:
    """A clock that wanders makes each sample's level wander too."""
    if not any(fault.kind == "level" for fault in faults):
        return faults
    cure, left = best_cure(pilot, samples)
    return (
        [misaligned(np.array(faults[0].rows), cure)] if "--clock" in cure and left < _CURED_SHARE else faults
    )


def _tones(traces: Array, steady: Array, varying: Array) -> list[tuple[int, str, float]]:
    """The bin, the band and the share of the noise of each strong tone out of step with the trigger."""
    size, left, found = traces.shape[1], varying.copy(), []
    left[: _SLOW_BINS + 1] = left[-3 * _TONE_BINS :] = 0
    for _ in range(_MOST_TONES):
        peak = int(left.argmax())
        tone = slice(max(peak - _TONE_BINS, 0), peak + _TONE_BINS + 1)
        share = float(left[tone].sum() / varying.sum())
        if share < _NOTABLE_TONE / _MOST_TONES or steady[tone].sum() > varying[tone].sum():
            break
        left[tone], width = 0, max(2 * _TONE_BINS, peak / 10)
        band = f"{(peak - width) / size:.3g}:{min((peak + width) / size, 0.499):.3g}"
        alone = _cleaned(traces - traces.mean(axis=0), Preprocessing(pass_band=band))
        amplitudes = np.abs(scipy.signal.hilbert(alone))[:, size // 8 : -size // 8]
        if np.median(amplitudes.std(axis=1) / amplitudes.mean(axis=1)) <= _STEADY_TONE:
            found.append((peak, band, share))
    return found


def find_interference(pilot: Pilot, samples: range) -> list[Fault]:
    """The fault, if most of the noise is a few tones or a slow wave, and is not in step with the trigger.

    The clock of misaligned traces is such a tone too, but the code changes its amplitude, and without it
    they are still misaligned.
    """
    if len(samples) < _SPECTRUM_SAMPLES or len(pilot.rows) < _TRIED_TRACES:
        return []
    chosen = _spread_over(pilot, samples, _SPECTRUM_TRACES)
    traces = chosen.batch.traces
    size = traces.shape[1]
    spectra = np.fft.rfft(traces * np.hanning(size))
    steady, varying = np.abs(spectra.mean(axis=0)) ** 2, spectra.var(axis=0)
    if not varying.any():
        return []
    tones, slow = _tones(traces, steady, varying), varying[: _SLOW_BINS + 1].sum()
    causes = [f"a tone at {peak / size:.3g} of the sample rate" for peak, _, _ in tones]
    options, share = [f"--stop-band {band}" for _, band, _ in tones], sum(tone[2] for tone in tones)
    cure = Preprocessing(stop_band=tuple(band for _, band, _ in tones))
    # Where the code itself changes as slowly, so may its leaks.
    if slow > max(steady[: _SLOW_BINS + 1].sum(), varying.sum() * _NOTABLE_TONE / _MOST_TONES):
        cure, share = replace(cure, pass_band=f"{2 * _SLOW_BINS / size:.3g}:"), share + slow / varying.sum()
        causes.append("a slow wave, such as mains hum,")
        options.append(f"--pass-band {cure.pass_band}")
    if share < _NOTABLE_TONE:
        return []
    without = Pilot(chosen.rows, replace(chosen.batch, traces=_cleaned(traces, cure)))
    if len(find_misalignment(without, range(size))):
        return []
    text = (
        f"{' and '.join(causes).capitalize()} make{'s' * (len(causes) == 1)} {share:.0%} of the noise, which "
        f"drowns leaks. Try {' '.join(options)}, or shield the probe."
    )
    return [Fault("interference", text, blocking=share >= _HARMFUL_TONE)]
