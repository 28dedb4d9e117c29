"""Which effects each signal reaches, for the code that follows a program under a model."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from .effects import Effect, Signal


class Tap(NamedTuple):
    """An effect that a signal reaches, with its place in the model. It may count the word, or latch it."""

    place: int
    effect: Effect
    shows: bool
    holds: bool


@cache
def taps_of(effects: Sequence[Effect]) -> dict[Signal, tuple[Tap, ...]]:
    """The taps on every signal."""
    return {
        signal: tuple(
            Tap(index, effect, signal in effect.shows, signal in effect.holds)
            for index, effect in enumerate(effects)
            if signal in effect.shows | effect.holds
        )
        for signal in Signal
    }
