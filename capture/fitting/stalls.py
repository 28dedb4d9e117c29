"""Fitting the cycle model: which stalls explain the offsets that aligning by data finds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ...core.isa.timing import Timing
from ..twin.alignment import Alignment
from ..twin.calls import Settings, Twin

_STALLS = (
    "taken_branch",
    "register_branch",
    "loaded_branch",
    "unaligned_target",
    "interlock",
    "load_use",
    "first_load",
    "literal",
)
_MOST_STEPS = 24
#: A rule is changed only if that explains so many cycles which would otherwise be departures from the rules.
_LEAST_EXPLAINED = 2.5


def _neighbours(timing: Timing) -> Iterator[Timing]:
    for name in _STALLS:
        for change in (-1, 1):
            if (cycles := getattr(timing, name) + change) >= 0:
                yield replace(timing, **{name: cycles})
    # Every branch may be one slower, but for one kind.
    for name in ("register_branch", "loaded_branch"):
        if getattr(timing, name):
            yield replace(timing, taken_branch=timing.taken_branch + 1, **{name: getattr(timing, name) - 1})


def best_timing(twin: Twin, settings: Settings, alignment: Alignment) -> Timing:
    """The stalls under which the alignment needs the fewest departures. It changes one rule at a time."""
    scores = alignment.scores
    cycles = int(scores.cycles[-1]) + 1
    # Stalls add only idle cycles, so the k-th cycle in which anything happens is the same under all of them.
    busy = np.flatnonzero(twin.path(settings, cycles).leaks)
    numbers = np.maximum(np.searchsorted(busy, scores.cycles, side="right") - 1, 0)

    def total(timing: Timing) -> float:
        moved = np.flatnonzero(twin.path(settings._replace(timing=timing), 4 * cycles).leaks)
        if len(moved) < len(busy):
            return -np.inf
        later: Array = moved[numbers] - busy[numbers]
        return scores.best_offsets(np.diff(later, prepend=later[0]))[0]

    timing, best = settings.timing, total(settings.timing)
    for _ in range(_MOST_STEPS):
        score, better = max(
            ((total(other), other) for other in _neighbours(timing)), key=lambda pair: pair[0]
        )
        if score < best + _LEAST_EXPLAINED * scores.price:
            break
        timing, best = better, score
    return timing
