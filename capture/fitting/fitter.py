"""The steps of a fit: align, regress, and choose among timings, operand rules and further effects."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...core.activity import activity
from ...core.arrays import Array
from ...core.formats.model_file import MAX_LATCHES
from ...core.isa.timing import Timing
from ...core.leakage.effects import INFERRED, Effect
from ...core.leakage.meetings import MEETINGS, STORED_VALUE, WIRE_VALUES
from ...core.leakage.model import LeakageModel
from ...core.leakage.response import Response
from ..twin.alignment import ALIGNING_TRACES, Alignment, align
from ..twin.calls import Settings, Twin, pipeline_of
from ..twin.columns import Columns
from . import regression
from .moments import Moments
from .regression import Solution
from .stalls import best_timing

#: The most cycles after the trigger in which the traces are looked for.
MAX_CYCLES = 40_000
#: The modelled cycles reach this far past the traces' end, since the chip may be faster than the model.
_SPARE = 1.25
_ROUNDS = 3
#: Other rules, or a further effect, must add this share to what the model explains.
_TELLING_RULES, _TELLING_EFFECT = 0.003, 0.01
_MOST_ADDED = 4


@dataclass(frozen=True)
class Attempt:
    """A model in the making, with its alignment and the sums that it was fitted to."""

    settings: Settings
    columns: Columns
    alignment: Alignment
    #: The sample at which each modelled cycle begins.
    starts: Array
    moments: Moments
    solution: Solution

    @property
    def explained(self) -> float:
        return self.solution.explained(self.moments)

    @property
    def response(self) -> Response:
        taps = self.solution.taps(self.columns.names)
        return Response(self.alignment.rate, taps, tuple(self.solution.impulse.tolist()))


def _by_cycle(response: Response) -> Mapping[str, Mapping[int, float]]:
    taps: dict[str, dict[int, float]] = {name: {} for name in response.taps}
    for name, weights in response.taps.items():
        for lag, weight in weights.items():
            cycles = round(lag / response.samples_per_cycle)
            taps[name][cycles] = taps[name].get(cycles, 0) + weight
    return taps


class Fitter:
    """Fits to `traces`, [sample, trace], which are those of the twin's first calls.

    They are thought to begin `first_sample` samples after the trigger.
    """

    def __init__(self, twin: Twin, traces: Array, first_sample: int) -> None:
        self._twin = twin
        self._first_sample = first_sample
        self._traces = traces
        few = traces[:, :ALIGNING_TRACES]
        self._few = few - few.mean(axis=1, keepdims=True)

    def _columns(self, settings: Settings, cycles: int, calls: int) -> Columns:
        return Columns.of(self._twin.counts(settings, cycles, calls), settings.effects)

    def _aligned(
        self, settings: Settings, response: Response, rate: int, start: int, anywhere: bool = False
    ) -> tuple[Columns, Alignment | None]:
        cycles = min(self._twin.common_cycles(settings.timing), MAX_CYCLES)
        if not anywhere:
            cycles = min(cycles, max(start + int(_SPARE * len(self._few) / rate) + 100, 100))
        columns = self._columns(settings, max(cycles, 1), self._few.shape[1])
        return columns, align(columns, response, self._few, rate, start, anywhere)

    def find(self, guess: LeakageModel, rate: int, anywhere: bool) -> Attempt | None:
        """The best model that starts from a guess, or None if the traces do not follow that."""
        twin = self._twin
        processor = twin.image.platform.processor
        timing = guess.timing or processor.timing
        settings = Settings((*pipeline_of(twin.image), STORED_VALUE), None, timing)
        response = guess.response or Response.plain(guess.effects)
        start, best = self._first_sample // rate, None
        for number in range(_ROUNDS):
            columns, alignment = self._aligned(settings, response, rate, start, anywhere and not number)
            if alignment is None:
                break
            start = -int(alignment.offsets[0])
            if (timing := best_timing(twin, settings, alignment)) != settings.timing:
                start = self._moved(start, settings, timing)
                settings = settings._replace(timing=timing)
                columns, alignment = self._aligned(settings, response, rate, start)
                if alignment is None:
                    break
            # A cycle is taken to begin half a cycle before its peak, so the impulse has all of its rise.
            starts = alignment.peaks(int(columns.cycles[-1]) + 1) - rate // 2
            moments = Moments.of(columns, starts, self._few, rate)
            solution = regression.regress(moments, columns.names, _by_cycle(response))
            attempt = Attempt(settings, columns, alignment, starts, moments, solution)
            if not len(solution.weights) or (best and attempt.explained <= best.explained):
                break
            best, response = attempt, attempt.response
        return best

    def _moved(self, cycle: int, settings: Settings, timing: Timing) -> int:
        """About where a modelled cycle lies under another timing."""
        before, after = (int(self._twin.lengths(each)[0]) for each in (settings.timing, timing))
        return cycle * after // before

    def _again(self, attempt: Attempt, settings: Settings) -> Attempt:
        """With the same alignment and impulse, under other rules or with other effects."""
        columns = self._columns(settings, len(attempt.starts), self._few.shape[1])
        moments = Moments.of(columns, attempt.starts, self._few, attempt.alignment.rate)
        solution = regression.with_impulse(moments, attempt.solution.impulse)
        return replace(attempt, settings=settings, columns=columns, moments=moments, solution=solution)

    def choose_rules(self, attempt: Attempt) -> tuple[Attempt, bool]:
        """The operand rules that fit best, and whether the traces tell them from all others."""
        default, *others = self._twin.image.platform.processor.rules
        with activity("Trying the operand rules"):
            attempts = [replace(attempt, settings=attempt.settings._replace(rules=default))]
            attempts += [self._again(attempt, attempt.settings._replace(rules=rules)) for rules in others]
        best = max(attempts, key=lambda each: each.explained)
        level = [each for each in attempts if each.explained > best.explained * (1 - _TELLING_RULES)]
        return level[0], len(level) == 1

    def _candidates(self, attempt: Attempt) -> Iterator[tuple[Effect, ...]]:
        """Effects that the model lacks, in groups that the engine can follow at once."""
        core = self._twin.image.platform.processor.core
        had = set(attempt.columns.names)
        wanted = [each for each in (*INFERRED, *MEETINGS) if core in each.cores and each.name not in had]
        names = list(dict.fromkeys(each.name for each in wanted))
        size = MAX_LATCHES - 2  # the three read ports share a name
        for first in range(0, len(names), size):
            yield tuple(each for each in wanted if each.name in names[first : first + size])

    def _with(self, attempt: Attempt, effects: tuple[Effect, ...]) -> Attempt:
        return self._again(attempt, attempt.settings._replace(effects=attempt.settings.effects + effects))

    def _gains(self, attempt: Attempt, candidates: Columns) -> dict[str, float]:
        """The share of the variance that each of some further effects would add."""
        both = attempt.columns.joined(candidates)
        new = range(len(attempt.columns.names), len(both.names))
        moments = Moments.of(both, attempt.starts, self._few, attempt.alignment.rate)
        gains = regression.gains(attempt.solution, moments, new).tolist()
        return {both.names[at]: gain for at, gain in zip(new, gains, strict=True)}

    def add_meetings(self, attempt: Attempt) -> tuple[Attempt, dict[Effect, float]]:
        """Add the effects that the chip shows and the model lacks, each with the variance that it explains.

        A meeting must explain what neither of its words does alone.
        """
        added: dict[Effect, float] = {}
        with activity("Looking for effects that the model lacks"):
            groups = [
                self._columns(
                    attempt.settings._replace(effects=group), len(attempt.starts), self._few.shape[1]
                )
                for group in self._candidates(attempt)
            ]
            for _ in range(_MOST_ADDED):
                control = self._with(attempt, WIRE_VALUES)
                gains = {name: gain for group in groups for name, gain in self._gains(control, group).items()}
                name = max(gains, key=gains.__getitem__)
                effects = tuple(each for group in groups for each in group.effects if each.name == name)
                latches = sum(bool(each.holds) for each in (*attempt.settings.effects, *effects))
                if gains[name] < _TELLING_EFFECT * control.explained or latches > MAX_LATCHES:
                    break
                added[effects[0]] = gains[name]
                attempt = self._with(attempt, effects)
        return attempt, added

    def finish(self, attempt: Attempt, parts: int) -> tuple[Attempt, list[Moments]]:
        """Fit the weights and the impulse to all traces. Also returns the sums of so many parts of them."""
        count, rate = self._traces.shape[1], attempt.alignment.rate
        with activity("Fitting the weights and the filter"):
            columns = self._columns(attempt.settings, len(attempt.starts), count)
            each = [
                Moments.of(columns.select(calls=calls), attempt.starts, self._traces[:, calls], rate)
                for calls in np.array_split(np.arange(count), parts)
            ]
            moments = Moments.sum(each)
            solution = regression.regress(moments, columns.names, _by_cycle(attempt.response))
        return replace(attempt, columns=columns, moments=moments, solution=solution), each
