"""Simulated traces as a lazy source: nothing is stored, and any trace can be made again."""

import copy
import threading
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...core.activity import activity
from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.leakage.effects import Effect
from ...core.leakage.model import MODELS, LeakageModel
from ...core.symbolic.execution import EMPTY_WINDOW
from ...core.traces.source import CONTROL_TRACES, CodeLocation, Origin, TraceSource
from .. import follow_ups
from .._engine import LANE_STEP, MAX_LANES, SEEN_ADDRESS, SEEN_BRANCH
from ..emulator.markers import load_program
from ..engine.runner import EngineRunner, SampleOrigins
from ..follow_ups import Pair
from ..inputs.schedule import Schedule
from .by_address import AddressLayout
from .device import SimulatedDevice
from .public_values import has_public_values

#: The longest window that can be recorded cycle by cycle, and the longest that can be tested by address.
MAX_CYCLES, MAX_POOLED_CYCLES = 1_000_000, 20_000_000
#: A window of more cycles times effects than the first figure is pooled into about the second.
MAX_COLUMNS, _POOLED_COLUMNS = 1_500_000, 600_000
#: A window of more cycles than this gets fewer trial calls.
_LONG_CYCLES = 100_000
#: The lanes for a window that can only be pooled.
_POOLED_LANES = 128
#: So many traces that leave the known paths are followed, to give their instructions samples of their own.
_MOST_FURTHER_PATHS, _MOST_FURTHER_LONG_PATHS = 24, 3
_BATCH_BYTES = 96 << 20
#: A summed sample takes this many bytes, and a sample of one effect takes one.
_SUM_BYTES = 2
#: Where calls differ in length, traces get room for a quarter more cycles, and at least this many.
_LEAST_SPARE_CYCLES = 32
_BY_ADDRESS = "Each sample is one visit to one instruction, since the traces differ in length."
_POOLED = "The window is long, so each sample adds up to {} visits to one instruction."

T = TypeVar("T", bound="SimulatedTraces")


class Shared(NamedTuple):
    """What a follow-up takes over from the capture that it follows. `local` holds its idle runners."""

    device: SimulatedDevice
    schedule: Schedule
    check_all: bool
    lanes: int
    is_long: bool
    local: threading.local
    meta: Mapping[str, Any]


class _Longest(NamedTuple):
    """The longest trace of one run of the engine."""

    cycles: int
    lane: int


def _require_at_most(limit: int, cycles: int) -> None:
    if cycles > limit:
        cure = "narrow it" + (", or test it effect by effect" if limit == MAX_CYCLES else "")
        raise MasklabError(f"the window is {cycles:,} cycles long and the limit is {limit:,}; {cure}")


class SimulatedTraces(TraceSource):
    """The simulated traces of one plan. Unless `check_all`, only the first batch's outputs are checked."""

    _MOST_LANES = MAX_LANES
    #: Set if the samples belong to addresses, and not to cycles.
    _layout: AddressLayout | None = None
    #: If there are any, a trace is the words behind these samples.
    _probed: Sequence[int] = ()

    def __init__(self, device: SimulatedDevice, schedule: Schedule, count: int, check_all: bool) -> None:
        self._device = device
        self._schedule = schedule
        self._count = count
        self._check_all = check_all
        self.chip = device.chip
        self._local = threading.local()
        #: For each instruction that treated traces differently, the engine's SEEN_ bits that say how.
        self._seen: dict[int, int] = {}
        with activity(f"Sizing the traces of {device.image.title}"):
            self._lanes = self._choose_lanes()
            self._measure()
        if not self.samples:
            raise MasklabError(EMPTY_WINDOW)
        self.meta = self._plain_meta = {
            **schedule.describe(),
            "adc": {"scale": 1.0, "offset": 0.0, "bits": 16},
            "samples_per_cycle": 1,
            "bench": device.describe(),
            **({"random_words": self._random_words} if any(self._random_words) else {}),
            **({"has_public_values": True} if has_public_values(device.image) else {}),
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
            is_long=self._is_long,
            local=self._local,
            meta=self._plain_meta,
        )

    def _begin_follow_up(self, shared: Shared, pair: Pair) -> None:
        """Initialise a follow-up, in place of `__init__`."""
        self._device = shared.device
        self.chip = shared.device.chip
        self._schedule = shared.schedule
        self._check_all = shared.check_all
        self._is_long = shared.is_long
        self._lanes = shared.lanes
        self._local = shared.local
        self._pair = pair
        self._count = pair.traces
        self._seen = {}
        self.stride = self._lanes
        self.meta = self._plain_meta = {**shared.meta, **pair.describe()}
        self._measure()

    def _choose_lanes(self) -> int:
        """How many traces the engine makes at once. Long windows get fewer, to keep a batch small."""
        first_call = self._schedule.draw(0, 1, warm_up=True).calls
        cycles = self._device.call(self._schedule.operation, first_call).cycles
        _require_at_most(MAX_POOLED_CYCLES, cycles)
        self._is_long = cycles > _LONG_CYCLES
        lanes = min(self._MOST_LANES, self._schedule.drawn_rows)
        if cycles > MAX_CYCLES:
            return min(lanes, _POOLED_LANES)
        trace_bytes = cycles * max(len(self._device.effects), _SUM_BYTES)
        while lanes > LANE_STEP and lanes * trace_bytes > _BATCH_BYTES:
            lanes //= 2
        return lanes

    def _measure(self) -> None:
        """Size the traces from the first calls, with room to spare if their lengths differ."""
        self._longest: list[_Longest] = []
        drawn = []
        for runner in self._trial_runs():
            lengths = runner.run()
            drawn.append(runner.random_words())
            self._longest.append(_Longest(int(lengths.max()), int(lengths.argmax())))
            self._seen.update(runner.engine.take_seen())
        #: The fewest and the most that a call draws.
        self._random_words = [int(np.min(drawn)), int(np.max(drawn))]
        self._diverges = any(seen & ~SEEN_ADDRESS for seen in self._seen.values())
        self.samples = longest = max(self._longest).cycles
        # A word may be rejected too seldom for the trials.
        if longest and (self._diverges or any(self._random_words)):
            spare = max(longest // 4, _LEAST_SPARE_CYCLES) if self._diverges else _LEAST_SPARE_CYCLES
            self.samples = max(min(longest + spare, MAX_CYCLES), longest)

    def _without_noise(self, runner: EngineRunner, by_effect: bool, **probe: Array) -> tuple[Array, Array]:
        """Run the loaded calls. Returns the samples, [sample or sample and effect, lane], and the lengths."""
        if self._layout:
            return self._layout.record(runner, self.effects, **probe)
        _require_at_most(MAX_CYCLES, self.samples)
        return runner.record(self._device.effects, self.samples, by_effect, **probe)

    def _signal(self, runner: EngineRunner) -> tuple[Array, Array]:
        """The same, as this source gives them."""
        return self._without_noise(runner, bool(self.effects))

    def _words(self, runner: EngineRunner) -> tuple[Array, Array]:
        """Run the loaded calls. Returns the probed words, [sample, effect, lane], and the lengths."""
        slots = np.full(self.samples, -1, np.int32)
        slots[list(self._probed)] = np.arange(len(self._probed))
        words = np.zeros((len(self._probed), len(self.effects), runner.lanes), np.uint32)
        return words, self._without_noise(runner, True, slots=slots, words=words)[1]

    def _record(self, runner: EngineRunner, noise_keys: Array) -> tuple[Array, Array]:
        """Run the loaded calls. Returns the traces, [lane, sample], and their lengths."""
        if self._probed:
            words, lengths = self._words(runner)
            return words.reshape(-1, runner.lanes).T, lengths
        samples, lengths = self._signal(runner)
        if not self.effects:
            runner.add_noise(samples, noise_keys, self._device.noise)
            if lengths.min() < self.samples:
                samples[np.arange(self.samples)[:, None] >= lengths] = 0
        return samples.T, lengths

    @cached_property
    def _paths(self) -> list[SampleOrigins]:
        """Where the samples come from, in the longest trace of each trial run."""
        runs = zip(self._trial_runs(), self._longest, strict=True)
        effects = self._device.effects
        return [runner.follow(longest.lane, effects, max(longest.cycles, 1)) for runner, longest in runs]

    @property
    def longest_path(self) -> SampleOrigins:
        """Where the samples of the longest trial trace come from."""
        return max(self._paths, key=lambda path: len(path.addresses))

    def _path_at(self, sample: int) -> SampleOrigins:
        return self.longest_path

    def explain(self, sample: int) -> Origin | None:
        path = self._layout.origins if self._layout else self._path_at(sample)
        program = load_program(self._device.image, self._device.rules)
        if not 0 <= sample < len(path.addresses):
            return None
        writers = zip(self._device.effects, path.writers[sample].tolist(), strict=False)
        previous = {
            effect: program.instruction(at) for effect, at in writers if at and effect.has_earlier_instruction
        }
        instruction = program.instruction(int(path.addresses[sample]))
        return Origin(instruction, self._device.image.round_after(int(path.rounds[sample])) or None, previous)

    def round_starts(self) -> list[tuple[int, int]]:
        marks = (self._layout.origins if self._layout else self.longest_path).rounds.astype(np.int64)
        return [
            (int(at), self._device.image.round_after(int(marks[at])))
            for at in np.flatnonzero(np.diff(marks, prepend=0))
        ]

    def divergences(self) -> list[CodeLocation]:
        program = load_program(self._device.image, self._device.rules)
        return [program.instruction(at) for at, seen in sorted(self._seen.items()) if seen & ~SEEN_ADDRESS]

    @property
    def is_simulation(self) -> bool:
        return True

    def _view(self: T) -> T:
        """A copy that may be changed."""
        return copy.copy(self)

    def by_cycle(self) -> "SimulatedTraces":
        """The same traces with each effect alone, and with a sample for each cycle whatever the code does."""
        view = self._view()
        view.effects = self._device.effects
        return view

    def samples_showing(self, cycle: int, effect: Effect) -> list[int]:
        return [cycle if self._layout else min(max(cycle + effect.lag, 0), self.samples - 1)]

    def exposed_words(self, samples: Sequence[int]) -> "SimulatedTraces | None":
        if not self.effects:
            return None
        view = copy.copy(self)
        view._probed = samples
        return view

    def without_public_values(self) -> "SimulatedTraces":
        return self

    def by_effect(self) -> "SimulatedTraces":
        if self.effects:
            return self
        view = self.by_cycle()
        if self._diverges or self.samples * len(view.effects) > MAX_COLUMNS:
            with activity(f"Finding the instructions that {self._device.image.title} runs"):
                layout = view._layout = view._lay_out()
            view.samples = layout.samples
            note = _POOLED.format(layout.pooled_visits) if layout.pooled_visits > 1 else _BY_ADDRESS
            notes = [*self.meta.get("notes", ()), note]
            view.meta = {**self.meta, "visits_per_sample": layout.pooled_visits, "notes": notes}
        return view

    def _lay_out(self) -> AddressLayout:
        """Give samples to the instructions of the longest trial traces, and of any that go elsewhere."""
        longest = max(self._longest).cycles
        is_pooled = longest * len(self.effects) > MAX_COLUMNS
        most = (_POOLED_COLUMNS if is_pooled else MAX_COLUMNS) // len(self.effects)
        paths = sorted(self._paths, key=lambda path: -len(path.addresses))
        vars(self).pop("_paths")  # they can be large, and the layout has what is needed of them
        further = _MOST_FURTHER_LONG_PATHS if self._is_long else _MOST_FURTHER_PATHS
        while True:
            layout = AddressLayout(paths, self._device.image.platform.flash, most)
            if not further or (path := self._stray_path(layout, longest)) is None:
                return layout
            paths.append(path)
            further -= 1

    def _stray_path(self, layout: AddressLayout, cycles: int) -> SampleOrigins | None:
        """The path of a trial trace that runs an instruction with no sample of its own."""
        effects = self.effects
        strays = [
            layout.record(runner, effects)[0][-len(effects) :].any(axis=0) for runner in self._trial_runs()
        ]
        for runner, lanes in zip(self._trial_runs(), strays, strict=True):
            if lanes.any():
                return runner.follow(int(lanes.argmax()), effects, cycles)
            runner.run()
        return None

    def follow_ups(self) -> Iterator["SimulatedTraces"]:
        for pair in follow_ups.pairs(self._device, self._schedule, len(self)):
            source = self._following_up(pair)
            if source.samples:  # a path may have no window
                yield source.without_public_values() if self.meta.get("public_values_left_out") else source

    def gaps(self) -> list[str]:
        diverged = [address for address, seen in self._seen.items() if seen & SEEN_BRANCH]
        misaligned = [] if self._layout else follow_ups.misalignment(self._random_words)
        return [*follow_ups.gaps(self._device, self._schedule, diverged), *misaligned]

    def gaps_when_stored(self) -> list[str]:
        return follow_ups.gaps_when_stored(self._device, self._schedule, len(self))

    def control(self) -> "SimulatedTraces | None":
        model = MODELS["pipeline"].on(self._device.image.platform.processor)
        unmasked = self.without_masks(replace(model, timing=self._device.timing))
        return unmasked and unmasked.by_effect()

    def without_masks(self, model: LeakageModel) -> "SimulatedTraces | None":
        """The traces of the positive control under a model, if the code runs with its masks off."""
        if (unmasked := self._schedule.without_masks()) is None:
            return None
        try:
            return type(self)(
                SimulatedDevice(self._device.image, model), unmasked, CONTROL_TRACES, check_all=False
            )
        except MasklabError:
            if not any(self._random_words):
                raise
            return None  # such as code that rejects a random word of zero, and so never ends
