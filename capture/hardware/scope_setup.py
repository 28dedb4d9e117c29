"""Choosing where the scope looks, for how long and with what gain, from the first few calls."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.traces.stored import MAX_SAMPLES
from .._engine import LANE_STEP
from ..emulator.markers import CodeMarker, load_program, window_marks
from ..engine.serial_session import SerialSession
from ..inputs.schedule import Rows, Schedule
from ..simpleserial.framing import LinkError
from .alignment_check import find_shifts
from .connection import Connection, FaultCounts
from .scope_specs import DEFAULT_GAIN_DB

FIRST_TRACES, MOST_SEGMENTS = 16, 64
_PROBE_SAMPLES, _LEAST_SAMPLES, _GAIN_ROUNDS = 120, 12, 6
#: The share of the converter's range that the first traces should reach, and what is accepted.
_AIM, _ACCEPTED = 0.7, (0.5, 0.85)
#: The cycle model is this close to the chips.
_MODEL_ERROR = 0.03


@dataclass(frozen=True)
class Setup:
    """All in the scope's samples. A trace is `windows` captures of `samples` each, from `offset`.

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
        return np.asarray(np.maximum(triggers - self.offset - self.tail, 1), np.int32)


def _modelled_span(schedule: Schedule, rows: Rows) -> tuple[float, float, int]:
    """Where the model puts the window, as shares of the trigger, and the trigger's modelled cycles."""
    image, operation = schedule.image, schedule.operation
    session = SerialSession(image)
    pulses = session.call(operation, rows.calls[:2])[0][1:]  # the first call after a reset may do more
    cycles = int(session.replay(pulses, LANE_STEP).run()[0])
    path, marks = session.replay(pulses, LANE_STEP).follow(0, 1, cycles), load_program(image).marks
    opening, _, first, last = window_marks(image, operation)

    def passes(mark: CodeMarker) -> Array:
        return np.flatnonzero(np.isin(path.addresses, [at for at, kinds in marks.items() if kinds & mark]))

    if first:
        inside = np.flatnonzero((path.rounds >= first) & (path.rounds <= last))
        return (
            inside[0] / cycles * (1 - _MODEL_ERROR),
            min((inside[-1] + 1) / cycles * (1 + _MODEL_ERROR), 1),
            cycles,
        )
    begins, ends = passes(CodeMarker.BEGIN), passes(CodeMarker.END)
    if opening != CodeMarker.BEGIN or not len(begins):
        return 0, 1, cycles
    return begins[0] / cycles, ends[-1] / cycles if len(ends) and ends[-1] > begins[-1] else 1, cycles


class Calibration:
    """Works on some rows that are never stored. `notes` says what a reader of the traces should know."""

    def __init__(self, connection: Connection, schedule: Schedule) -> None:
        self._connection, self._instrument, self._schedule = connection, connection.instrument, schedule
        self._model, self._rows = connection.instrument.model, schedule.draw(0, FIRST_TRACES, warm_up=True)
        self.notes: list[str] = []
        self.aligned = True

    def _shoot(self, offset: int, samples: int, count: int = FIRST_TRACES) -> tuple[Array, Array]:
        return self._connection.shoot(
            self._schedule.operation, self._rows[:count], offset, samples, 1, FaultCounts()
        )[:2]

    def measure_trigger(self) -> Array:
        """Also sets how long a call may take, so that a silent target is soon noticed."""
        self._instrument.patience = self._instrument.FIRST_PATIENCE
        self._shoot(0, _PROBE_SAMPLES, 1)
        started = time.monotonic()
        triggers = self._shoot(0, _PROBE_SAMPLES)[1]
        each = (time.monotonic() - started) / FIRST_TRACES
        self._instrument.patience = round(self._instrument.LEAST_PATIENCE + 4 * each, 2)
        return triggers

    def choose(self, gain_db: float | None) -> Setup:
        setup = self._choose_window(self.measure_trigger())
        return self.check(self._choose_gain(setup, gain_db), try_segments=True)

    def _choose_window(self, triggers: Array) -> Setup:
        image, model, per_cycle = self._schedule.image, self._model, self._model.samples_per_cycle
        opening, _, first_round, _ = window_marks(image, self._schedule.operation)
        longest, start, end = int(triggers.max()), 0.0, 1.0
        if first_round or opening == CodeMarker.BEGIN:
            start, end, _ = _modelled_span(self._schedule, self._rows)
            self.notes.append("The window's place within the trigger comes from the cycle model.")
        elif not longest and model.is_nano:
            longest = _modelled_span(self._schedule, self._rows)[2]
            self.notes.append("The Nano cannot measure this firmware's trigger, so its length is modelled.")
        if longest <= 0:
            raise MasklabError("the scope gives no length for the trigger; update its firmware")
        offset, stop = int(start * longest), math.ceil(end * longest)
        varies = triggers.min() and np.ptp(triggers) > per_cycle
        total = max(
            stop - offset + (max(longest // 4, 32 * per_cycle) if varies else 2 * per_cycle), _LEAST_SAMPLES
        )
        buffer = self._instrument.buffer
        if model.is_nano and stop <= buffer:
            total = min(total, buffer - offset)
        elif model.is_nano:
            raise MasklabError(
                f"the window ends {stop:,} cycles after the trigger, and the Nano records only the first "
                f"{buffer:,}; choose an earlier --window, such as rounds:1-3, or a shorter message"
            )
        if total > MAX_SAMPLES - buffer:
            raise MasklabError(f"the window has {total:,} samples, and the limit is {MAX_SAMPLES - buffer:,}")
        windows = -(-total // buffer)
        if windows > 1:
            self.notes.append(
                f"Each trace joins {windows} captures of one call, since the buffer is too short."
            )
        return Setup(offset, -(-total // windows), windows, longest - stop, longest)

    def _reach(self, setup: Setup) -> float:
        """The share of the converter's range that some traces reach, or 1 if they clip."""
        half, reach = 1 << self._model.bits - 1, 0.0
        for window in range(setup.windows):
            codes = self._shoot(setup.offset + window * setup.samples, setup.samples, FIRST_TRACES // 2)[0]
            reach = max(reach, (half - int(codes.min())) / half, (int(codes.max()) + 1 - half) / half)
        return reach

    def _choose_gain(self, setup: Setup, given: float | None) -> Setup:
        instrument = self._instrument
        if self._model.is_nano:
            for _ in range(_GAIN_ROUNDS):
                if self._reach(setup) < 1:
                    break
                instrument.redraw_clock_phase()
                self._connection.persist(self._connection.restart)
            return setup
        gain = DEFAULT_GAIN_DB if given is None else given
        for _ in range(_GAIN_ROUNDS if given is None else 0):
            instrument.set_gain(gain)
            reach = self._reach(setup)
            step = -9 if reach >= 1 else min(20 * math.log10(_AIM / reach), 12)
            better = round(float(np.clip(gain + step, *self._model.gains)), 1)
            if _ACCEPTED[0] <= reach <= _ACCEPTED[1] or better == gain:
                break
            gain = better
        return replace(setup, gain_db=gain)

    def check(self, setup: Setup, try_segments: bool = False) -> Setup:
        """Apply the gain, and see whether the first traces line up, and whether segments give the same."""
        if setup.gain_db is not None:
            self._instrument.set_gain(setup.gain_db)
        codes, triggers = self._shoot(setup.offset, setup.samples)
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
        calls = self._rows.calls[: min(self._model.segment_buffer // setup.samples, 4)]
        for _ in range(2):
            try:
                shots = self._connection.shoot_segments(
                    self._schedule.operation, calls, setup.offset, setup.samples
                )
            except LinkError:
                self._connection.persist(self._connection.restart)
                continue
            slack = self._model.samples_per_cycle + np.ptp(singles)
            alike = np.abs(shots.triggers - singles[: len(shots.triggers)]).max() <= slack
            return bool(alike) and not (self.aligned and find_shifts(shots.codes[:, : len(mean)], mean).any())
        return False
