"""Simulated traces as a fitted chip would give them: several samples to a cycle, filtered and noisy."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...core.leakage.effects import Effect
from ...core.leakage.model import LeakageModel
from ...core.traces.source import Batch, Origin, TraceSource, View
from ..inputs.seeds import Stream, generator
from .traces import SimulatedTraces

#: The cycles of a trace before the window's first, and after its last, for effects that show early or late.
SPARE_CYCLES, _TAIL_CYCLES = 2, 4
#: An effect shows where it gives this share of its strongest sample.
_SHOWING = 0.3
_REACH_CYCLES = 8


class ChipTraces(View):
    """The counts of a simulation, put through a model's response. Its samples are in ADC codes."""

    def __init__(self, source: SimulatedTraces, model: LeakageModel) -> None:
        assert model.response
        super().__init__(source)
        self._simulated = source
        self._model, self._response = model, model.response
        self._rate = model.response.samples_per_cycle
        self.samples = (SPARE_CYCLES + source.samples + _TAIL_CYCLES) * self._rate
        bench = {**source.meta["bench"], "spare_cycles": SPARE_CYCLES}
        adc = {"scale": 1.0, "offset": 0.0, "bits": 32}
        self.meta = {**source.meta, "adc": adc, "samples_per_cycle": self._rate, "bench": bench}

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        source, response = self._simulated.by_cycle(), self._response
        starts = (SPARE_CYCLES + np.arange(source.samples)) * self._rate
        for batch in source.batches(start, stop):
            counts = batch.traces.T.reshape(source.samples, len(source.effects), len(batch))
            traces = np.ascontiguousarray(response.trace(counts, source.effects, starts, self.samples).T)
            for row, trace in enumerate(traces if self._model.noise else (), batch.start):
                random = np.random.Generator(generator(self.meta["seed"], Stream.CHIP_NOISE, row))
                trace += response.noise(random, self.samples, self._model.noise)
            assert batch.lengths is not None
            yield replace(
                batch, traces=traces, lengths=(SPARE_CYCLES + batch.lengths + _TAIL_CYCLES) * self._rate
            )

    def explain(self, sample: int) -> Origin | None:
        cycle = (sample - self._response.peak) // self._rate - SPARE_CYCLES
        origin = self._source.explain(min(max(cycle, 0), self._source.samples - 1))
        rings = len(self._response.impulse) > 1
        return origin and Origin(origin.instruction, origin.round, uncertainty=SPARE_CYCLES, rings=rings)

    def samples_showing(self, cycle: int, effect: Effect) -> list[int]:
        lags = np.arange(-SPARE_CYCLES * self._rate, _REACH_CYCLES * self._rate)
        kernel = np.abs(self._response.kernel(effect.name, lags))
        showing = lags[kernel > _SHOWING * kernel.max()]
        return [(SPARE_CYCLES + cycle) * self._rate + int(lag) for lag in showing]

    def round_starts(self) -> list[tuple[int, int]]:
        return [
            ((SPARE_CYCLES + cycle) * self._rate, number) for cycle, number in self._source.round_starts()
        ]

    def by_effect(self) -> TraceSource:
        return self._simulated.by_effect()

    def without_public_values(self) -> "ChipTraces":
        return ChipTraces(self._simulated.without_public_values(), self._model)

    def control(self) -> "ChipTraces | None":
        unmasked = self._simulated.without_masks(self._model)
        return None if unmasked is None else ChipTraces(unmasked, replace(self._model, noise=0))

    def follow_ups(self) -> Iterator[TraceSource]:
        return (ChipTraces(source, self._model) for source in self._simulated.follow_ups())
