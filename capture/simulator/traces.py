"""Simulated traces as a lazy source: nothing is stored, and any rows can be made again."""

import copy
import threading
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.leakage import MODELS, VALUE
from ...core.traces.source import CONTROL_TRACES, CodeLocation, Origin, TraceSource
from .. import follow_ups
from .._engine import LANE_STEP, MAX_LANES, SEEN_ADDRESS, SEEN_BRANCH
from ..emulator.markers import load_program
from ..engine.runner import EngineRunner, SampleOrigins
from ..follow_ups import Pair
from ..inputs.schedule import Schedule
from .device import SimulatedDevice

MAX_CYCLES = 1_000_000
#: The longest window, in cycles times effects, that can be tested effect by effect.
MAX_COLUMNS = 1_500_000
_BATCH_BYTES = 32 << 20


def _too_long(cycles: int) -> str:
    return f"the window is {cycles:,} cycles long and the limit is {MAX_CYCLES:,}; narrow it"


class SimulatedTraces(TraceSource):
    """`count` traces of one plan. Unless `check_all`, only the first batch's outputs are checked."""

    _MOST_LANES = MAX_LANES

    def __init__(self, device: SimulatedDevice, schedule: Schedule, count: int, check_all: bool) -> None:
        self._device, self._schedule, self._count = device, schedule, count
        self._check_all, self._local = check_all, threading.local()
        self._seen: dict[int, int] = {}
        cycles = device.call(schedule.operation, schedule.draw(0, 1, warm_up=True).calls).cycles
        if cycles > MAX_CYCLES:
            raise MasklabError(_too_long(cycles))
        # Long windows get fewer lanes, to keep a batch small.
        self._lanes, trace_bytes = self._MOST_LANES, cycles * max(len(device.weights), 2)
        while self._lanes > LANE_STEP and self._lanes * trace_bytes > _BATCH_BYTES:
            self._lanes //= 2
        self._measure()
        if not self.samples:
            raise MasklabError(
                "the window is empty: no instruction runs between MASKLAB_BEGIN and MASKLAB_END"
            )
        self.meta = {
            **schedule.describe(),
            "adc": {"scale": 1.0, "offset": 0.0, "bits": 16},
            "samples_per_cycle": 1,
            "bench": device.describe(),
        }

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<{len(self):,} simulated traces of {self.samples:,} samples from {self._device.image.title}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_local": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _local=threading.local())

    @abstractmethod
    def _probe(self) -> Iterator[EngineRunner]:
        """Engines that are ready to make calls like the recorded ones, the same every time.

        Each must have run before the next is asked for.
        """

    @abstractmethod
    def _following_up(self, pair: Pair) -> "SimulatedTraces":
        """A source of that pair's traces."""

    def _begin_like(self, first: "SimulatedTraces", pair: Pair) -> None:
        """Set a follow-up of `first` up. It shares that one's idle engines."""
        self._device, self._schedule, self._local = first._device, first._schedule, first._local
        self._count, self._check_all = pair.traces, first._check_all
        self._pair, self._lanes, self._seen = pair, first._lanes, {}
        self.stride, self.meta = self._lanes, {**first.meta, **pair.describe()}
        self._measure()

    def _measure(self) -> None:
        """Size the traces from the first calls, with room to spare if their lengths differ."""
        #: For each engine of the probe, its longest trace and the lane that has it.
        self._longest: list[tuple[int, int]] = []
        for engine in self._probe():
            lengths = engine.run()
            self._longest.append((int(lengths.max()), int(lengths.argmax())))
            self._seen.update(engine.engine.take_seen())
        self.samples = max(self._longest)[0]
        if any(seen & ~SEEN_ADDRESS for seen in self._seen.values()):
            self.samples = min(self.samples + max(self.samples // 4, 32), MAX_CYCLES)
        if self.samples > MAX_CYCLES:
            raise MasklabError(_too_long(self.samples))

    def _record(self, engine: EngineRunner, noise_keys: Array) -> tuple[Array, Array]:
        samples, lengths = engine.record(self._device.weights, self.samples, by_effect=bool(self.effects))
        if not self.effects:
            engine.add_noise(samples, noise_keys, self._device.noise)
            if lengths.min() < self.samples:
                samples[np.arange(self.samples)[:, None] >= lengths] = 0
        return samples.T, lengths

    @cached_property
    def _paths(self) -> list[SampleOrigins]:
        """Where the samples come from, in the longest trace of each engine of the probe."""
        pairs = zip(self._probe(), self._longest, strict=True)
        return [engine.follow(lane, len(self._device.weights), self.samples) for engine, (_, lane) in pairs]

    @property
    def _path(self) -> SampleOrigins:
        return max(self._paths, key=lambda path: len(path.addresses))

    def _path_at(self, sample: int) -> SampleOrigins:
        return self._path

    def explain(self, sample: int) -> Origin | None:
        path, program = self._path_at(sample), load_program(self._device.image, self._device.rules)
        if not 0 <= sample < len(path.addresses):
            return None
        writers = zip(MODELS[self._device.model], path.writers[sample].tolist(), strict=False)
        previous = {effect: program.instruction(at) for effect, at in writers if at and effect != VALUE}
        instruction = program.instruction(int(path.addresses[sample]))
        return Origin(instruction, self._device.image.round_after(int(path.rounds[sample])) or None, previous)

    def round_starts(self) -> list[tuple[int, int]]:
        marks = self._path.rounds.astype(np.int64)
        return [
            (int(at), self._device.image.round_after(int(marks[at])))
            for at in np.flatnonzero(np.diff(marks, prepend=0))
        ]

    def divergences(self) -> list[CodeLocation]:
        program = load_program(self._device.image, self._device.rules)
        return [program.instruction(at) for at, seen in sorted(self._seen.items()) if seen & ~SEEN_ADDRESS]

    def by_effect(self) -> "SimulatedTraces":
        view = copy.copy(self)
        view.effects = MODELS[self._device.model]
        if self.samples * len(view.effects) > MAX_COLUMNS:
            raise MasklabError(
                f"the window is {self.samples:,} cycles long, "
                f"and {self._device.model} can be tested effect by effect "
                f"on {MAX_COLUMNS // len(view.effects):,}; narrow it, or use --summed"
            )
        return view

    def follow_ups(self) -> Iterator[TraceSource]:
        for pair in follow_ups.pairs(self._device, self._schedule, len(self)):
            source = self._following_up(pair)
            if source.samples:  # a path may have no window
                yield source

    def gaps(self) -> list[str]:
        parted = [address for address, seen in self._seen.items() if seen & SEEN_BRANCH]
        return follow_ups.gaps(self._device, self._schedule, parted)

    def gaps_when_stored(self) -> list[str]:
        return follow_ups.gaps_when_stored(self._device, self._schedule, len(self))

    def control(self) -> "SimulatedTraces | None":
        if (unmasked := self._schedule.without_masks()) is None:
            return None
        image = self._device.image
        device = SimulatedDevice(image, "pipeline", image.platform.processor.default_rules, noise=0)
        control = type(self)(device, unmasked, CONTROL_TRACES, False)
        return control.by_effect() if control.samples * len(MODELS[device.model]) <= MAX_COLUMNS else control
