"""From a measured sample to the instruction that made it, and to the effect that it likely shows."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...core.activity import activity
from ...core.arrays import Array, Bytes, Floats
from ...core.leakage.effects import Effect
from ...core.leakage.model import LeakageModel
from ...core.leakage.response import Response
from ...core.traces.source import Origin
from ..emulator.markers import load_program
from .alignment import Alignment, align, without_jitter
from .calls import Settings, Twin
from .columns import Columns
from .start import begins_at_trigger

#: No sample past so many cycles is located.
MAX_CYCLES = 40_000
#: Where nothing pins the cycle model down, it may be this far out.
_MODEL_ERROR = 0.05
#: Without a fitted chip, effects may show so many cycles from where the model has them.
_UNFITTED_LAGS = 1
#: An effect is named if it follows the sample, or differs between the classes, by so many standard errors.
_CLEAR = 4.5
#: Further effects of the instruction are named if they give this share of what the likeliest does.
_ALSO = 0.5
_REACH_CYCLES = 4
_JITTER_CYCLES = 4


class Evidence(NamedTuple):
    """Some measured traces, [trace, sample], with a twin that has made their calls.

    They begin `first_sample` samples after the trigger, unless that is only a guess.
    """

    twin: Twin
    traces: Array
    first_sample: int
    is_guess: bool = False


class _Clock(NamedTuple):
    """For each modelled cycle: its first sample after the trigger, and by how many cycles that may be out."""

    starts: Array
    errors: Array


class Locator:
    """Explains the samples of one capture, which are counted from the trigger.

    `twin` has made calls like the capture's, whose classes are `groups`. `known` has traces whose data the
    simulator can repeat, if there are any. They align the code with the chip. Without them there is only the
    cycle model, stretched to the length of the `trigger` if that was measured.
    """

    def __init__(
        self,
        twin: Twin,
        chip: LeakageModel,
        rate: int,
        *,
        groups: Bytes | None,
        known: Evidence | None,
        trigger: int | None = None,
    ) -> None:
        self._twin, self._groups, self._known, self._trigger = twin, groups, known, trigger
        self._rate = rate
        processor = twin.image.platform.processor
        self._settings = Settings(chip.effects, chip.rules, chip.timing or processor.timing)
        self._response = chip.response or Response.plain(chip.effects)
        self._least_error = 1 if chip.response else 1 + _UNFITTED_LAGS
        self._cycles = min(twin.common_cycles(self._settings.timing), MAX_CYCLES)

    def _columns_of(self, twin: Twin, calls: int | None = None) -> Columns:
        return Columns.of(twin.counts(self._settings, self._cycles, calls), self._settings.effects)

    @cached_property
    def _columns(self) -> Columns:
        return self._columns_of(self._twin)

    @cached_property
    def _measured(self) -> Floats:
        """The known traces, centred, [sample, trace]."""
        assert self._known
        traces = without_jitter(self._known.traces, _JITTER_CYCLES * self._rate).T
        return np.asarray(traces - traces.mean(axis=1, keepdims=True))

    @cached_property
    def alignment(self) -> Alignment | None:
        if not self._known or not self._cycles:
            return None
        twin, _, first, is_guess = self._known
        with activity("Aligning the traces with the code"):
            columns = self._columns if twin is self._twin else self._columns_of(twin)
            return align(columns, self._response, self._measured, self._rate, first // self._rate, is_guess)

    def begins_at_trigger(self, traces: Array) -> bool:
        """For traces whose data are unknown, [trace, sample]."""
        return bool(self._cycles) and begins_at_trigger(self._columns, self._response, traces, self._rate)

    @cached_property
    def _clock(self) -> _Clock:
        rate, cycles, response = self._rate, np.arange(self._cycles), self._response
        scale = rate / response.samples_per_cycle
        if self.alignment and self._known:
            found = self.alignment
            starts = found.peaks(self._cycles) + self._known.first_sample - round(response.peak * scale)
            # An effect that comes late can make a landmark of a cycle past the last.
            landmarks = np.minimum(found.landmarks, self._cycles - 1)
            # Between two landmarks, the chip may have gained or lost its cycles anywhere.
            offsets = starts[landmarks] // rate - landmarks
            later = np.clip(np.searchsorted(landmarks, cycles), 0, len(offsets) - 1)
            earlier = np.clip(np.searchsorted(landmarks, cycles, side="right") - 1, 0, len(offsets) - 1)
            beyond = np.maximum(np.maximum(landmarks[0] - cycles, cycles - landmarks[-1]), 0)
            errors = np.abs(offsets[later] - offsets[earlier]) + np.ceil(_MODEL_ERROR * beyond)
            return _Clock(starts, (self._least_error + errors).astype(int))
        delay = round(response.delay * scale)
        if self._trigger:
            modelled = int(self._twin.lengths(self._settings.timing).max())
            stretch, excess = self._trigger / rate / modelled, abs(self._trigger // rate - modelled)
            errors = np.minimum(excess, np.ceil(2 * _MODEL_ERROR * np.minimum(cycles, modelled - cycles)))
            return _Clock(
                np.rint(cycles * stretch).astype(int) * rate + delay,
                (self._least_error + 1 + errors).astype(int),
            )
        return _Clock(
            cycles * rate + delay, (self._least_error + 1 + np.ceil(_MODEL_ERROR * cycles)).astype(int)
        )

    @cached_property
    def _path(self) -> Any:
        return self._twin.path(self._settings, self._cycles)

    @cached_property
    def _shifts(self) -> Floats | None:
        """By how many bits the classes differ in each column, where they clearly do."""
        if self._groups is None or min(np.bincount(self._groups, minlength=2)) < 2:
            return None
        fixed, random = (self._columns.counts[:, self._groups == group] for group in (0, 1))
        shifts = fixed.mean(axis=1) - random.mean(axis=1)
        errors = np.sqrt(sum(group.var(axis=1) / group.shape[1] for group in (fixed, random)))
        return np.where(np.abs(shifts) > _CLEAR * errors, np.abs(shifts), 0)

    def _sizes(self, near: Array, sample: int) -> Floats:
        """How much of the leak at a sample each of these columns could make, for a weight of 1."""
        if self._shifts is not None:
            return self._shifts[near]
        if not self._known or self._known.twin is not self._twin:
            return np.zeros(len(near))
        at = sample - self._known.first_sample
        if not 0 <= at < len(self._measured):
            return np.zeros(len(near))
        counts, measured = self._columns.select(near).centred(), self._measured[at]
        products = counts @ measured / max(float(np.linalg.norm(measured)), 1e-30)
        sizes = np.abs(products) * np.sqrt(len(measured))
        return np.where(sizes > _CLEAR * np.linalg.norm(counts, axis=1), sizes, 0)

    def _likeliest(self, sample: int, cycle: int) -> tuple[int, list[Effect]] | None:
        """The cycle whose effects would put the most into this sample, and those effects."""
        columns, (starts, errors), response = self._columns, self._clock, self._response
        slack = int(errors[cycle]) - 1
        near = np.flatnonzero(np.abs(columns.cycles - cycle) <= slack + _REACH_CYCLES)
        sizes = self._sizes(near, sample)
        shifts = response.samples_per_cycle * np.arange(-slack, slack + 1)
        shares: dict[int, dict[Effect, float]] = {}
        for column, size in zip(near[sizes > 0].tolist(), sizes[sizes > 0].tolist(), strict=True):
            own, effect = int(columns.cycles[column]), columns.effects[columns.places[column]]
            lag = (sample - int(starts[own])) * response.samples_per_cycle // self._rate
            # Of two cycles that would do as well, the nearer one wins.
            weight = (np.abs(response.kernel(effect.name, lag + shifts)) / (1 + 0.01 * np.abs(shifts))).max()
            by_effect = shares.setdefault(own, {})
            by_effect[effect] = size * float(weight)
        best = max(shares, key=lambda own: sum(shares[own].values()), default=None)
        if best is None or not (most := max(shares[best].values())):
            return None
        strongest = sorted(shares[best], key=shares[best].__getitem__, reverse=True)
        return best, [effect for effect in strongest if shares[best][effect] >= _ALSO * most]

    def explain(self, sample: int) -> Origin | None:
        """None where the code's path is not the same in all calls, or the trigger has ended."""
        if not self._cycles:
            return None
        starts, errors = self._clock
        peak = round(self._response.peak * self._rate / self._response.samples_per_cycle)
        cycle = max(int(np.searchsorted(starts, sample - peak, side="right")) - 1, 0)
        if sample > starts[-1] + _REACH_CYCLES * self._rate:
            return None
        uncertainty = int(errors[cycle])
        cycle, effects = self._likeliest(sample, cycle) or (cycle, [])
        image, path = self._twin.image, self._path
        program = load_program(image, self._settings.rules)
        writers: Mapping[Effect, int] = dict(
            zip(self._settings.effects, path.writers[cycle].tolist(), strict=False)
        )
        return Origin(
            program.instruction(int(path.addresses[cycle])),
            image.round_after(int(path.rounds[cycle])) or None,
            previous={
                effect: program.instruction(writers[effect])
                for effect in effects
                if writers.get(effect) and effect.has_earlier_instruction
            },
            uncertainty=uncertainty,
            likely=tuple(effects),
            rings=True,
        )

    def round_starts(self) -> list[tuple[int, int]]:
        marks = self._path.rounds.astype(np.int64) if self._cycles else np.zeros(0, np.int64)
        return [
            (int(self._clock.starts[at]), self._twin.image.round_after(int(marks[at])))
            for at in np.flatnonzero(np.diff(marks, prepend=0))
        ]
