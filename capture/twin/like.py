"""Simulated traces of the very inputs that stored traces had."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.leakage.response import Response
from ...core.traces.metadata import resampling, section_of
from ...core.traces.source import Batch, TraceSource
from ..inputs.seeds import Stream, generator
from ..simulator.device import SimulatedDevice
from ..simulator.traces import MAX_CYCLES
from .calls import Settings, Twin, operation_of, values_of
from .scale import code_size, stated_rate

_ROWS = 128
#: So many cycles past the last sample can still show in it.
_EARLY_CYCLES = 8


class LikeTraces(TraceSource):
    """A simulation of each trace of `like`, in order. With a fitted model it has the same samples and units.

    One board makes all the calls, so each finds in memory what the one before it left.
    """

    def __init__(
        self, device: SimulatedDevice, like: TraceSource, key: bytes | str | None, seed: int
    ) -> None:
        self._device, self._like, self._key, self._seed = device, like, key, seed
        self._operation = operation_of(device.image, like.meta)
        self._settings = Settings(device.effects, device.rules, device.timing)
        self.stride = len(like)
        first = like.read(0, min(len(like), _ROWS))
        twin = self._twin()
        twin.call(values_of(first, device.image, self._operation, key), first.outputs)
        self._scale = 1.0
        if response := device.model.response:
            self._response, self.samples = response, like.samples
            start = self._follow_the_chip(twin, response, first)
        else:
            window = twin.window(device.timing)
            self._response, self.samples, start = Response.plain(device.effects), len(window), window.start
            self._starts = np.arange(window.stop) - start
        if len(self._starts) > MAX_CYCLES:
            raise MasklabError(
                f"the traces end {len(self._starts):,} cycles in, and the limit is {MAX_CYCLES:,}"
            )
        kept = ("cipher", "plan", "fixed", "window", "masks_off", "operation", "arguments")
        self.meta = {
            "cipher": device.image.cipher,
            **{name: like.meta[name] for name in kept if like.meta.get(name) is not None},
            "seed": seed,
            "firmware": device.image.describe(),
            "samples_per_cycle": self._response.samples_per_cycle,
            "bench": {**device.describe(), "first_sample": start, "scale": self._scale},
            "gaps": ["these traces repeat the inputs of others, and have no follow-ups", *like.gaps()],
        }

    def _twin(self) -> Twin:
        return Twin(self._device.image, self._operation, self._seed)

    def _follow_the_chip(self, twin: Twin, response: Response, first: Batch) -> int:
        """Place each cycle among the samples of `like`. Returns the first, counted from the trigger."""
        meta, rate, image = self._like.meta, response.samples_per_cycle, self._device.image
        if stated_rate(meta) not in (None, rate):
            raise MasklabError(
                f"the traces have {stated_rate(meta)} samples in a cycle, and the model "
                f"{self._device.model.name} has {rate}; fit a model to traces like these"
            )
        is_scoped = bool(section_of(meta, "bench"))
        self._scale = code_size(meta, first.traces) if is_scoped else response.scale
        start = twin.first_sample(meta, rate, self._device.timing)
        start = resampling(meta)[0] if start is None else start
        extra = np.zeros(int(twin.lengths(self._device.timing).max()), int)
        if response.firmware == image.sha256:
            for cycle, cycles in response.stalls.items():
                extra[cycle : cycle + 1] = cycles
        starts = (np.arange(len(extra)) + np.cumsum(extra)) * rate + response.delay - start
        self._starts = starts[: max(int(np.searchsorted(starts, self.samples + _EARLY_CYCLES * rate)), 1)]
        return start

    def __len__(self) -> int:
        return len(self._like)

    def _predicted(self, twin: Twin, first_row: int) -> Array:
        effects, noise = self._settings.effects, self._device.noise
        (counts,) = twin.counts(self._settings, len(self._starts))
        traces = np.ascontiguousarray(self._response.trace(counts, effects, self._starts, self.samples).T)
        for row, trace in enumerate(traces if noise else (), first_row):
            random = np.random.Generator(generator(self._seed, Stream.CHIP_NOISE, row))
            trace += self._response.noise(random, self.samples, noise)
        return np.asarray(traces * np.float32(self._scale))

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        twin, image = self._twin(), self._device.image
        for stored in self._like.batches(0, stop):
            for at in range(0, len(stored), _ROWS):
                part, first_row = stored.select(slice(at, at + _ROWS)), stored.start + at
                values = values_of(part, image, self._operation, self._key)
                outputs = twin.call(values, part.outputs)
                if first_row + len(part) <= start:
                    continue
                if not image.function:
                    part = replace(part, keys=values["key"], outputs=outputs)
                batch = replace(part, traces=self._predicted(twin, first_row), lengths=None)
                yield replace(
                    batch.select(slice(max(start - first_row, 0), None)), start=max(first_row, start)
                )


def explained_variance(measured: TraceSource, simulated: TraceSource) -> float | None:
    """The share of the variance between measured traces that their simulation explains, over all samples."""
    sums = np.zeros((2, 2, measured.samples))  # of the traces and the errors, and of their squares
    first = measured.read(0, 1).traces.astype(np.float64)
    for batch in measured.batches():
        traces = batch.traces - first
        errors = traces - simulated.read(batch.start, batch.start + len(batch)).traces
        sums += [[part.sum(axis=0), np.square(part).sum(axis=0)] for part in (traces, errors)]
    total, left = (sums[:, 1] - sums[:, 0] ** 2 / len(measured)).sum(axis=1)
    return float(1 - left / total) if total > 0 else None
