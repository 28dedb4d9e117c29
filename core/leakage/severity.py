"""How many traces a fitted chip would take to show a leak. docs/models.md has the method and its limits."""

import math
from collections.abc import Mapping

from .effects import MEASURED, Effect, Signal
from .model import LeakageModel

#: The t at which a test is taken to show a leak.
_SHOWN = 4.5
#: The variance of the bits that flip between two random words.
WORD_VARIANCE = 8.0
#: No figure is lower or higher than these.
_FEWEST, _MOST = 10, 10**15
#: Counts from this one on are written with an exponent.
_MANY = 10**10
#: In a usual cycle of masked code, these signals carry random words.
_BUSY = frozenset({Signal.VALUE, Signal.WRITTEN, Signal.OPERAND_A, Signal.OPERAND_B, Signal.RESULT})
_YARDSTICK = next(effect for effect in MEASURED if Signal.OPERAND_B in effect.holds)


def _peak(chip: LeakageModel, name: str) -> float:
    taps = chip.response.taps.get(name, {}) if chip.response else {0: chip.weights.get(name, 0)}
    return max(map(abs, taps.values()), default=0.0)


def _strength(chip: LeakageModel, effect: Effect) -> float:
    """The codes that one bit adds to a sample. An effect that was not seen is taken at its bound."""
    bound = chip.response.bounds.get(effect.name) if chip.response else None
    as_guessed = (
        max(effect.weight, 1) * (_peak(chip, _YARDSTICK.name) or _YARDSTICK.weight) / _YARDSTICK.weight
    )
    return _peak(chip, effect.name) or bound or as_guessed


def _variance(chip: LeakageModel) -> float:
    """That of one sample: the noise, and the other random words that the cycle handles."""
    busy = {effect.name for effect in chip.effects if effect.shows and effect.shows <= _BUSY}
    return chip.noise**2 + WORD_VARIANCE * sum(_peak(chip, name) ** 2 for name in busy)


def rounded_traces(count: float) -> int:
    """To two digits, since it is an estimate."""
    return int(float(f"{min(max(count, _FEWEST), _MOST):.2g}"))


def traces_for(chip: LeakageModel, shifts: Mapping[Effect, float]) -> int:
    """The traces in a fixed-vs-random test, if each effect's mean count in one cycle differs by so much."""
    signal = sum(_strength(chip, effect) * abs(shift) for effect, shift in shifts.items())
    return rounded_traces(4 * _SHOWN**2 * _variance(chip) / signal**2 if signal else math.inf)


def traces_from_t(t: float, traces: int) -> float:
    """The traces at which a test would just show what gave `t` in so many."""
    return traces * (_SHOWN / t) ** 2 if t else math.inf


def dilution(chip: LeakageModel, effect: Effect) -> float:
    """How many times the variance of one effect's own count the chip's sample has."""
    return max(_variance(chip) / (WORD_VARIANCE * _strength(chip, effect) ** 2), 1.0)


def severity_in_words(bits: int | None, traces_needed: int) -> str:
    """Such as `32 bits leak, which about 400 traces would show on a chip`."""
    traces = f"{traces_needed:,}" if traces_needed < _MANY else f"{traces_needed:.0e}".replace("e+", "e")
    if bits is None:
        return f"about {traces} traces would show it"
    leaking = "1 bit leaks" if bits == 1 else f"{bits} bits leak"
    return f"{leaking}, which about {traces} traces would show on a chip"
