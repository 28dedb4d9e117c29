"""Simulated traces as a lazy source: nothing is stored, and any trace can be made again."""

import copy
import threading
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...core.activity import activity
from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.leakage import MODELS, VALUE
from ...core.symbolic.execution import EMPTY_WINDOW
from ...core.traces.source import CONTROL_TRACES, CodeLocation, Origin, TraceSource
from .. import follow_ups
from .._engine import LANE_STEP, MAX_LANES, SEEN_ADDRESS, SEEN_BRANCH
from ..emulator.markers import load_program
from ..engine.runner import EngineRunner, SampleOrigins
from ..follow_ups import Pair
from ..inputs.schedule import Schedule
from .device import SimulatedDevice

#: The longest window that can be recorded.
MAX_CYCLES = 1_000_000
#: The longest window, in cycles times effects, that can be tested effect by effect.
MAX_COLUMNS = 1_500_000
_BATCH_BYTES = 32 << 20
#: A summed sample takes this many bytes, and a sample of one effect takes one.
_SUM_BYTES = 2
#: Where calls differ in length, traces get room for a quarter more cycles, and at least this many.
_LEAST_SPARE_CYCLES = 32


class Shared(NamedTuple):
    """What a follow-up takes over from the capture that it follows. `local` holds its idle runners."""

    device: SimulatedDevice
    schedule: Schedule
    check_all: bool
    lanes: int
    local: threading.local
    meta: Mapping[str, Any]


class _Longest(NamedTuple):
    """The longest trace of one run of the engine."""

    cycles: int
    lane: int


def _too_long(cycles: int) -> str:
    return f"the window is {cycles:,} cycles long and the limit is {MAX_CYCLES:,}; narrow it"


class SimulatedTraces(TraceSource):
    """The simulated traces of one plan. Unless `check_all`, only the first batch's outputs are checked."""

    _MOST_LANES = MAX_LANES

    def __init__(self, device: SimulatedDevice, schedule: Schedule, count: int, check_all: bool) -> None:
        self._device = device
        self._schedule = schedule
        self._count = count
        self._check_all = check_all
        self._local = threading.local()
        #: For each instruction that treated traces differently, the engine's SEEN_ bits that say how.
        self._seen: dict[int, int] = {}
        with activity(f"Sizing the traces of {device.image.title}"):
            self._lanes = self._choose_lanes()
            self._measure()
        if not self.samples:
            raise MasklabError(EMPTY_WINDOW)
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
    def _trial_runs(self) -> Iterator[EngineRunner]:
        """Runners that are ready to make calls like the recorded ones, the same every time.

        Each must have run before the next is asked for.
        """

    @abstractmethod
    def _following_up(self, pair: Pair) -> "SimulatedTraces":
        """A source of that pair's traces."""

    def _shared(self) -> Shared:
        return Shared(
            device=self._device,
            schedule=self._schedule,
            check_all=self._check_all,
            lanes=self._lanes,
            local=self._local,
            meta=self.meta,
        )

    def _begin_follow_up(self, shared: Shared, pair: Pair) -> None:
        """Initialise a follow-up, in place of `__init__`."""
        self._device = shared.device
        self._schedule = shared.schedule
        self._check_all = shared.check_all
        self._lanes = shared.lanes
        self._local = shared.local
        self._pair = pair
        self._count = pair.traces
        self._seen = {}
        self.stride = self._lanes
        self.meta = {**shared.meta, **pair.describe()}
        self._measure()

    def _choose_lanes(self) -> int:
        """How many traces the engine makes at once. Long windows get fewer, to keep a batch small."""
        first_call = self._schedule.draw(0, 1, warm_up=True).calls
        cycles = self._device.call(self._schedule.operation, first_call).cycles
        if cycles > MAX_CYCLES:
            raise MasklabError(_too_long(cycles))
        trace_bytes = cycles * max(len(self._device.weights), _SUM_BYTES)
        lanes = self._MOST_LANES
        while lanes > LANE_STEP and lanes * trace_bytes > _BATCH_BYTES:
            lanes //= 2
        return lanes

    def _measure(self) -> None:
        """Size the traces from the first calls, with room to spare if their lengths differ."""
        self._longest: list[_Longest] = []
        for runner in self._trial_runs():
            lengths = runner.run()
            self._longest.append(_Longest(int(lengths.max()), int(lengths.argmax())))
            self._seen.update(runner.engine.take_seen())
        self.samples = max(self._longest).cycles
        if any(seen & ~SEEN_ADDRESS for seen in self._seen.values()):
            self.samples = min(self.samples + max(self.samples // 4, _LEAST_SPARE_CYCLES), MAX_CYCLES)
        if self.samples > MAX_CYCLES:
            raise MasklabError(_too_long(self.samples))

    def _record(self, runner: EngineRunner, noise_keys: Array) -> tuple[Array, Array]:
        """Run the loaded calls. Returns the traces, [lane, sample], and their lengths."""
        samples, lengths = runner.record(self._device.weights, self.samples, by_effect=bool(self.effects))
        if not self.effects:
            runner.add_noise(samples, noise_keys, self._device.noise)
            if lengths.min() < self.samples:
                samples[np.arange(self.samples)[:, None] >= lengths] = 0
        return samples.T, lengths

    @cached_property
    def _paths(self) -> list[SampleOrigins]:
        """Where the samples come from, in the longest trace of each trial run."""
        runs = zip(self._trial_runs(), self._longest, strict=True)
        return [
            runner.follow(longest.lane, len(self._device.weights), self.samples) for runner, longest in runs
        ]

    @property
    def longest_path(self) -> SampleOrigins:
        """Where the samples of the longest trial trace come from."""
        return max(self._paths, key=lambda path: len(path.addresses))

    def _path_at(self, sample: int) -> SampleOrigins:
        return self.longest_path

    def explain(self, sample: int) -> Origin | None:
        path = self._path_at(sample)
        program = load_program(self._device.image, self._device.rules)
        if not 0 <= sample < len(path.addresses):
            return None
        writers = zip(MODELS[self._device.model], path.writers[sample].tolist(), strict=False)
        previous = {effect: program.instruction(at) for effect, at in writers if at and effect != VALUE}
        instruction = program.instruction(int(path.addresses[sample]))
        return Origin(instruction, self._device.image.round_after(int(path.rounds[sample])) or None, previous)

    def round_starts(self) -> list[tuple[int, int]]:
        marks = self.longest_path.rounds.astype(np.int64)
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
                f"on {MAX_COLUMNS // len(view.effects):,}; narrow it, or use `summed=True`"
            )
        return view

    def follow_ups(self) -> Iterator[TraceSource]:
        for pair in follow_ups.pairs(self._device, self._schedule, len(self)):
            source = self._following_up(pair)
            if source.samples:  # a path may have no window
                yield source

    def gaps(self) -> list[str]:
        diverged = [address for address, seen in self._seen.items() if seen & SEEN_BRANCH]
        return follow_ups.gaps(self._device, self._schedule, diverged)

    def gaps_when_stored(self) -> list[str]:
        return follow_ups.gaps_when_stored(self._device, self._schedule, len(self))

    def control(self) -> "SimulatedTraces | None":
        if (unmasked := self._schedule.without_masks()) is None:
            return None
        image = self._device.image
        device = SimulatedDevice(image, "pipeline", image.platform.processor.default_rules, noise=0)
        control = type(self)(device, unmasked, CONTROL_TRACES, check_all=False)
        if control.samples * len(MODELS[device.model]) > MAX_COLUMNS:
            return control
        return control.by_effect()
