"""Choosing where the scope looks, for how long and with what gain, from the first few calls."""

import math
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...core.activity import activity
from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.formats.model_file import chip_model
from ...core.integers import ceil_div
from ...core.isa.timing import Timing
from ...core.leakage.effects import VALUE
from ...core.symbolic.execution import EMPTY_WINDOW
from ...core.traces.stored import MAX_SAMPLES
from ...firmware import Image
from .._engine import LANE_STEP
from ..emulator.markers import CodeMarker, load_program, window_marks
from ..engine.harness_runner import HarnessRunner
from ..engine.serial_session import SerialSession
from ..inputs.schedule import Rows, Schedule
from ..simpleserial.framing import LinkError
from ..simulator.bench import Simulator
from ..twin.scale import DEFAULT_GAIN_DB
from .alignment_check import find_shifts
from .connection import Captures, Connection, FaultCounts

#: The traces from which the settings are chosen.
FIRST_TRACES = 16
MOST_SEGMENTS = 64
#: The traces that test whether segments work.
_TRIAL_SEGMENTS = 4
#: The samples of a capture that only measures the trigger, and of the shortest trace.
_PROBE_SAMPLES = 120
_LEAST_SAMPLES = 12
#: The cycles that a trace has to spare. If calls differ in length, it gets a quarter more, or at least this.
SPARE_CYCLES = 2
_LEAST_SPARE_CYCLES_IF_VARYING = 32
#: A call may take this many times as long as the first ones did, plus `Scope.LEAST_PATIENCE`.
_PATIENCE_FACTOR = 4
#: The fraction of the converter's range that the first traces should reach, and what is accepted.
_BEST_REACH = 0.7
_LEAST_REACH, _MOST_REACH = 0.5, 0.85
#: How often the gain is adjusted, its step in dB when traces clip, and its largest step upwards.
_GAIN_ROUNDS = 6
_CLIPPED_STEP_DB, _LARGEST_STEP_DB = -9, 12
#: The cycle model is this close to the chips.
_MODEL_ERROR = 0.03


@dataclass(frozen=True)
class Setup:
    """The scope's settings for one capture. Lengths are in the scope's samples.

    A trace joins `windows` captures of `samples` each, from `offset`.
    `tail` is the part of the trigger that follows the window. `trigger` is its longest length at first.
    """

    offset: int
    samples: int
    windows: int
    tail: int
    trigger: int
    gain_db: float | None = None
    segments: int = 1

    def lengths(self, triggers: Array) -> Array:
        """The length of each trace's window, from that of its trigger."""
        return np.asarray(np.maximum(triggers - self.offset - self.tail, 1), np.int32)


class _ModelledSpan(NamedTuple):
    """Where the cycle model puts the window, as fractions of the trigger, and the trigger's length."""

    start: float
    end: float
    trigger_cycles: int


def _timing_of(image: Image) -> Timing:
    """The stalls of the board's own chip, where they have been fitted."""
    platform = image.platform
    return (platform.fitted_chip and chip_model(platform.fitted_chip).timing) or platform.processor.timing


def _span_of_functions(schedule: Schedule, rows: Rows, addresses: Array) -> _ModelledSpan:
    """From the window's first instruction to its last, among the `addresses` of a whole trigger pulse."""
    device = Simulator(schedule.image).device
    runner = HarnessRunner(schedule.image, device.snapshot(schedule.operation), schedule.operation, LANE_STEP)
    runner.use_timing(_timing_of(schedule.image))
    runner.load(rows.calls[1:].first_repeated(LANE_STEP))
    cycles = len(addresses)
    window = runner.follow(lane=0, effects=(VALUE,), cycles=2 * cycles).addresses
    if not len(window):
        raise MasklabError(EMPTY_WINDOW)
    firsts, lasts = (np.flatnonzero(addresses == address) for address in (window[0], window[-1]))
    start = firsts[0] / cycles * (1 - _MODEL_ERROR) if len(firsts) else 0
    end = min((lasts[-1] + 1) / cycles * (1 + _MODEL_ERROR), 1) if len(lasts) else 1
    return _ModelledSpan(start, end, cycles)


def _modelled_span(schedule: Schedule, rows: Rows) -> _ModelledSpan:
    image = schedule.image
    session = SerialSession(image, timing=_timing_of(image))
    pulses, _ = session.call(schedule.operation, rows.calls[:2])
    pulses = pulses[1:]  # the first call after a reset may do more
    cycles = int(session.replay(pulses, LANE_STEP).run()[0])
    path = session.replay(pulses, LANE_STEP).follow(lane=0, effects=(VALUE,), cycles=cycles)
    window = window_marks(image, schedule.operation)

    if window.first_round:
        inside = np.flatnonzero((path.rounds >= window.first_round) & (path.rounds <= window.last_round))
        start = inside[0] / cycles * (1 - _MODEL_ERROR)
        end = min((inside[-1] + 1) / cycles * (1 + _MODEL_ERROR), 1)
        return _ModelledSpan(start, end, cycles)

    if schedule.operation.window.functions:
        return _span_of_functions(schedule, rows, path.addresses)

    def cycles_at(mark: CodeMarker) -> Array:
        addresses = [at for at, kinds in load_program(image).marks.items() if kinds & mark]
        return np.flatnonzero(np.isin(path.addresses, addresses))

    begins, ends = cycles_at(CodeMarker.BEGIN), cycles_at(CodeMarker.END)
    if window.opening != CodeMarker.BEGIN or not len(begins):
        return _ModelledSpan(0, 1, cycles)
    end = ends[-1] / cycles if len(ends) and ends[-1] > begins[-1] else 1
    return _ModelledSpan(begins[0] / cycles, end, cycles)


class Calibration:
    """Chooses a `Setup` from traces that are never stored. `notes` says what their reader should know."""

    def __init__(self, connection: Connection, schedule: Schedule) -> None:
        self._connection = connection
        self._scope = connection.instrument
        self._model = self._scope.model
        self._schedule = schedule
        self._rows = schedule.draw(0, FIRST_TRACES, warm_up=True)
        self.notes: list[str] = []
        self.aligned = True

    def _shoot(self, offset: int, samples: int, count: int = FIRST_TRACES) -> Captures:
        return self._connection.shoot(
            self._schedule.operation, self._rows[:count], offset, samples, segments=1, tally=FaultCounts()
        )

    def measure_trigger(self) -> Array:
        """The trigger's length in each first call, in samples.

        This also sets how long a call may take, so that a silent target is soon noticed.
        """
        self._scope.patience = self._scope.FIRST_PATIENCE
        self._shoot(0, _PROBE_SAMPLES, 1)
        started = time.monotonic()
        triggers = self._shoot(0, _PROBE_SAMPLES).triggers
        each = (time.monotonic() - started) / FIRST_TRACES
        self._scope.patience = round(self._scope.LEAST_PATIENCE + _PATIENCE_FACTOR * each, 2)
        return triggers

    def choose(self, gain_db: float | None) -> Setup:
        """The settings for a new capture. Without `gain_db`, the gain is chosen too."""
        with activity("Choosing the scope's window and gain"):
            setup = self._choose_window(self.measure_trigger())
            return self.check(self._choose_gain(setup, gain_db), try_segments=True)

    def _choose_window(self, triggers: Array) -> Setup:
        model = self._model
        per_cycle = model.samples_per_cycle
        window = window_marks(self._schedule.image, self._schedule.operation)
        longest = int(triggers.max())
        start, end = 0.0, 1.0
        has_functions = bool(self._schedule.operation.window.functions)
        if window.first_round or window.opening == CodeMarker.BEGIN or has_functions:
            start, end, _ = _modelled_span(self._schedule, self._rows)
            self.notes.append("The window's place within the trigger comes from the cycle model.")
            if has_functions:
                self.notes.append("A scope also records what runs between the window's calls.")
        elif not longest and model.is_nano:
            longest = _modelled_span(self._schedule, self._rows).trigger_cycles
            self.notes.append("The Nano cannot measure this firmware's trigger, so its length is modelled.")
        if longest <= 0:
            raise MasklabError("the scope gives no length for the trigger; update its firmware")
        offset, stop = int(start * longest), math.ceil(end * longest)
        varies = triggers.min() and np.ptp(triggers) > per_cycle
        if varies:
            spare = max(longest // 4, _LEAST_SPARE_CYCLES_IF_VARYING * per_cycle)
        else:
            spare = SPARE_CYCLES * per_cycle
        total = max(stop - offset + spare, _LEAST_SAMPLES)
        buffer = self._scope.buffer
        if model.is_nano and stop <= buffer:
            total = min(total, buffer - offset)
        elif model.is_nano:
            raise MasklabError(
                f"the window ends {stop:,} cycles after the trigger, and the Nano records only the first "
                f"{buffer:,}; choose an earlier `window=`, such as rounds:1-3, or a shorter message"
            )
        if total > MAX_SAMPLES - buffer:
            raise MasklabError(f"the window has {total:,} samples, and the limit is {MAX_SAMPLES - buffer:,}")
        windows = ceil_div(total, buffer)
        if windows > 1:
            self.notes.append(
                f"Each trace joins {windows} captures of one call, since the buffer is too short."
            )
        return Setup(
            offset=offset,
            samples=ceil_div(total, windows),
            windows=windows,
            tail=longest - stop,
            trigger=longest,
        )

    def _reach(self, setup: Setup) -> float:
        """The fraction of the converter's range that some traces reach, or 1 if they clip."""
        half = 1 << (self._model.bits - 1)
        reach = 0.0
        for window in range(setup.windows):
            codes = self._shoot(setup.offset + window * setup.samples, setup.samples, FIRST_TRACES // 2).codes
            reach = max(reach, (half - int(codes.min())) / half, (int(codes.max()) + 1 - half) / half)
        return reach

    def _choose_gain(self, setup: Setup, given: float | None) -> Setup:
        if self._model.is_nano:
            for _ in range(_GAIN_ROUNDS):
                if self._reach(setup) < 1:
                    break
                self._scope.redraw_clock_phase()
                self._connection.persist(self._connection.restart)
            return setup
        if given is not None:
            return replace(setup, gain_db=given)
        gain = DEFAULT_GAIN_DB
        for _ in range(_GAIN_ROUNDS):
            self._scope.set_gain(gain)
            reach = self._reach(setup)
            step = (
                _CLIPPED_STEP_DB
                if reach >= 1
                else min(20 * math.log10(_BEST_REACH / reach), _LARGEST_STEP_DB)
            )
            better = round(float(np.clip(gain + step, *self._model.gains)), 1)
            if _LEAST_REACH <= reach <= _MOST_REACH or better == gain:
                break
            gain = better
        return replace(setup, gain_db=gain)

    def check(self, setup: Setup, try_segments: bool = False) -> Setup:
        """Apply the gain, and see whether the first traces line up, and whether segments give the same."""
        if setup.gain_db is not None:
            self._scope.set_gain(setup.gain_db)
        codes, triggers, _ = self._shoot(setup.offset, setup.samples)
        shortest = int(setup.lengths(triggers).min()) if triggers.all() else setup.samples
        codes = codes[:, : max(shortest, _LEAST_SAMPLES)]
        if not np.ptp(codes):
            self.notes.append("The first traces are flat. Check the measuring cable.")
        if (shifts := find_shifts(codes)).any():
            problem = (
                f"{np.count_nonzero(shifts)} of the first {len(codes)} traces are shifted, "
                f"by up to {np.abs(shifts).max()} samples"
            )
            if self._schedule.image.variant:  # built-in code takes the same cycles every time
                raise MasklabError(
                    f"{problem}; check the clock and trigger wiring, and plug the scope in again"
                )
            self.aligned = False
            self.notes.append(f"{problem}.")
        segments = min(self._model.segment_buffer // setup.samples, MOST_SEGMENTS)
        if try_segments and setup.windows == 1 and segments > 1:
            if self._segments_agree(setup, codes.mean(axis=0), triggers):
                return replace(setup, segments=segments)
            self.notes.append("Segments did not give the same traces as single captures, so none were used.")
        return setup

    def _segments_agree(self, setup: Setup, mean: Array, singles: Array) -> bool:
        """Whether segmented captures match the `mean` trace and the trigger lengths of single ones."""
        calls = self._rows.calls[: min(self._model.segment_buffer // setup.samples, _TRIAL_SEGMENTS)]
        for _ in range(2):
            try:
                captures = self._connection.shoot_segments(
                    self._schedule.operation, calls, setup.offset, setup.samples
                )
            except LinkError:
                self._connection.persist(self._connection.restart)
                continue
            slack = self._model.samples_per_cycle + np.ptp(singles)
            alike = np.abs(captures.triggers - singles[: len(captures.triggers)]).max() <= slack
            return bool(alike) and not (
                self.aligned and find_shifts(captures.codes[:, : len(mean)], mean).any()
            )
        return False
