"""`Response`: how one chip, its supply and its scope turn counts of bits into samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array, Floats
from .effects import Effect


@dataclass(frozen=True)
class Response:
    """A trace is a sum of copies of `impulse`: one for each bit that an effect counts, at each of its lags.

    Attributes:
        samples_per_cycle: The samples in a cycle of the chip.
        taps: For each effect's name, its weight in ADC codes for each bit, by the lag in samples.
        impulse: The samples that one code gives, with the supply's filter. The largest is 1 or -1.
        delay: The sample at which the first cycle after the trigger begins.
        noise_carry: The correlation of the noise between neighbouring samples.
        scale: One ADC code, in the units of the traces that were fitted.
        bounds: For each effect that was not seen, the most that its weight can be.
        firmware: The hash of the firmware that was fitted.
        stalls: In that firmware, the cycles that the chip took beyond its timing, by the modelled cycle.
    """

    samples_per_cycle: int
    taps: Mapping[str, Mapping[int, float]]
    impulse: tuple[float, ...] = field(default=(1.0,), repr=False)
    delay: int = 0
    noise_carry: float = 0.0
    scale: float = 1.0
    bounds: Mapping[str, float] = field(default_factory=dict)
    firmware: str = ""
    stalls: Mapping[int, int] = field(default_factory=dict, repr=False)

    @classmethod
    def plain(cls, effects: Sequence[Effect]) -> "Response":
        """That of a model which is not fitted: one sample for each cycle, and no filter."""
        return cls(1, {effect.name: {effect.lag: float(effect.weight)} for effect in effects})

    @property
    def weights(self) -> dict[str, float]:
        return {name: sum(taps.values()) for name, taps in self.taps.items()}

    @property
    def peak(self) -> int:
        """The samples from an impulse's start to its largest value."""
        return int(np.abs(self.impulse).argmax())

    def kernel(self, name: str, lags: Array) -> Floats:
        """What one bit of an effect adds to the samples that lie so far from the start of its cycle."""
        total = np.zeros(np.shape(lags))
        for lag, weight in self.taps.get(name, {}).items():
            at = lags - lag
            total += weight * np.where(
                (at >= 0) & (at < len(self.impulse)), np.take(self.impulse, at, mode="clip"), 0
            )
        return total

    def trace(self, counts: Array, effects: Sequence[Effect], starts: Array, samples: int) -> Array:
        """The samples without noise, [sample, trace].

        `counts` is indexed [cycle, effect, trace], and `starts` has the sample at which each cycle begins.
        """
        lags = sorted({lag for taps in self.taps.values() for lag in taps})
        weights = np.array(
            [[self.taps.get(effect.name, {}).get(lag, 0) for effect in effects] for lag in lags], np.float32
        ).reshape(len(lags), len(effects))
        before = len(self.impulse)  # what came just before the first sample still rings in it
        near = (starts > -before - max(lags, default=0)) & (starts < samples - min(lags, default=0))
        charges, starts = weights @ counts[near].astype(np.float32), starts[near] + before
        current = np.zeros((before + samples, counts.shape[2]), np.float32)
        is_distinct = bool((np.diff(starts) > 0).all())
        for place, lag in enumerate(lags):
            inside = (starts + lag >= 0) & (starts + lag < len(current))
            if is_distinct:
                current[starts[inside] + lag] += charges[inside, place]
            else:
                np.add.at(current, starts[inside] + lag, charges[inside, place])
        if len(self.impulse) == 1:
            return np.asarray(current[before:] * np.float32(self.impulse[0]))
        from scipy.signal import oaconvolve

        impulse = np.array(self.impulse, np.float32)[:, None]
        return np.asarray(oaconvolve(current, impulse, axes=0)[before : before + samples], np.float32)

    def noise(self, random: np.random.Generator, samples: int, deviation: float) -> Floats:
        """The noise of one trace."""
        from scipy.signal import lfilter

        carry, white = self.noise_carry, random.standard_normal(samples)
        white[1:] *= np.sqrt(1 - carry**2)
        return np.asarray(deviation * lfilter([1.0], [1.0, -carry], white))
