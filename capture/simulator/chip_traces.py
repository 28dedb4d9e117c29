"""Simulated traces as a fitted chip would give them: several samples to a cycle, filtered and noisy."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...core.integers import ceil_div
from ...core.leakage.effects import Effect
from ...core.leakage.model import LeakageModel
from ...core.traces.source import Batch, Origin, TraceSource, View
from ..inputs.seeds import Stream, generator
from .traces import SimulatedTraces

#: A trace has at least so many cycles before the window's first, and after its last.
_SPARE_CYCLES, _TAIL_CYCLES = 2, 4
#: An effect shows where it gives this share of its strongest sample.
_SHOWING = 0.3


class ChipTraces(View):
    """The counts of a simulation, put through a model's response. Its samples are in ADC codes."""

    def __init__(self, source: SimulatedTraces, model: LeakageModel) -> None:
        assert model.response
        super().__init__(source)
        self._simulated = source
        self._model, self._response = model, model.response
        self._rate = model.response.samples_per_cycle
        lags = [0, *(lag for taps in model.response.taps.values() for lag in taps)]
        #: Room for the effects that show earliest and latest.
        self._spare = max(_SPARE_CYCLES, ceil_div(-min(lags), self._rate))
        self._tail = max(_TAIL_CYCLES, ceil_div(max(lags) + model.response.peak, self._rate))
        self._uncertainty = max(ceil_div(max(map(abs, lags)), self._rate), 1)
        self.samples = (self._spare + source.samples + self._tail) * self._rate
        bench = {**source.meta["bench"], "spare_cycles": self._spare, "delay": model.response.delay}
        adc = {"scale": 1.0, "offset": 0.0, "bits": 32}
        self.meta = {**source.meta, "adc": adc, "samples_per_cycle": self._rate, "bench": bench}

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        source, response = self._simulated.by_cycle(), self._response
        starts = (self._spare + np.arange(source.samples)) * self._rate
        for batch in source.batches(start, stop):
            counts = batch.traces.T.reshape(source.samples, len(source.effects), len(batch))
            traces = np.ascontiguousarray(response.trace(counts, source.effects, starts, self.samples).T)
            for row, trace in enumerate(traces if self._model.noise else (), batch.start):
                random = np.random.Generator(generator(self.meta["seed"], Stream.CHIP_NOISE, row))
                trace += response.noise(random, self.samples, self._model.noise)
            assert batch.lengths is not None
            yield replace(
                batch, traces=traces, lengths=(self._spare + batch.lengths + self._tail) * self._rate
            )

    def explain(self, sample: int) -> Origin | None:
        cycle = (sample - self._response.peak) // self._rate - self._spare
        origin = self._source.explain(min(max(cycle, 0), self._source.samples - 1))
        rings = len(self._response.impulse) > 1
        return origin and Origin(origin.instruction, origin.round, uncertainty=self._uncertainty, rings=rings)

    def samples_showing(self, cycle: int, effect: Effect) -> list[int]:
        lags = np.arange(-self._spare * self._rate, (self._tail + 1) * self._rate)
        kernel = np.abs(self._response.kernel(effect.name, lags))
        showing = lags[kernel > _SHOWING * kernel.max()]
        return [(self._spare + cycle) * self._rate + int(lag) for lag in showing]

    def round_starts(self) -> list[tuple[int, int]]:
        return [((self._spare + cycle) * self._rate, number) for cycle, number in self._source.round_starts()]

    def by_effect(self) -> TraceSource:
        return self._simulated.by_effect()

    def without_public_values(self) -> "ChipTraces":
        return ChipTraces(self._simulated.without_public_values(), self._model)

    def control(self) -> "ChipTraces | None":
        unmasked = self._simulated.without_masks(self._model)
        return None if unmasked is None else ChipTraces(unmasked, replace(self._model, noise=0))

    def follow_ups(self) -> Iterator[TraceSource]:
        return (ChipTraces(source, self._model) for source in self._simulated.follow_ups())
