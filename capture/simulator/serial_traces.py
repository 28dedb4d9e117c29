"""The traces of external SimpleSerial firmware. Every call goes through the simulated board's UART.

One board makes all the calls in order, so a generator of the firmware's own runs on as it would on a chip.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...core.arrays import Bytes
from ...core.traces.source import Batch
from ..emulator.board import Pulse
from ..engine.replay_runner import ReplayRunner
from ..engine.serial_session import SerialSession
from ..follow_ups import Pair
from ..inputs.schedule import Rows, Schedule
from .device import SimulatedDevice
from .traces import Shared, SimulatedTraces
from .trigger_gaps import trigger_gaps

#: The traces that size the others: of a plan, and of a follow-up.
_TRIAL_CALLS, _TRIAL_PAIRS = 32, 8


class SerialTraces(SimulatedTraces):
    """The simulated traces of external firmware. They are cheap only in order, so one job makes them all."""

    _MOST_LANES = 128

    def __init__(self, device: SimulatedDevice, schedule: Schedule, count: int, check_all: bool) -> None:
        super().__init__(device, schedule, count, check_all)
        self.stride = count

    def _start(self, calls: int) -> tuple[SerialSession, list[Pulse]]:
        """A fresh board that has made so many warm-up calls, and their pulses."""
        schedule = self._schedule
        session = SerialSession(
            self._device.image, self._device.rules, schedule.plan.seed, self._device.timing
        )
        return session, session.call(schedule.operation, schedule.draw(0, calls, warm_up=True).calls)[0]

    def _trial_runs(self) -> Iterator[ReplayRunner]:
        session, pulses = self._start(1 + _TRIAL_CALLS)
        yield session.replay(pulses[1:], self._lanes)  # the first call after a reset is never recorded

    @cached_property
    def _trigger_gaps(self) -> list[str]:
        return trigger_gaps(self._schedule, self._device.effects, self._device.rules)

    def gaps(self) -> list[str]:
        return [*super().gaps(), *self._trigger_gaps]

    def gaps_when_stored(self) -> list[str]:
        return [*super().gaps_when_stored(), *self._trigger_gaps]

    def _following_up(self, pair: Pair) -> "SerialFollowUp":
        return SerialFollowUp(self._shared(), pair)

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        session: SerialSession | None = vars(self._local).pop("session", None)
        if session is None or session.traces_made > start:
            session = self._start(1)[0]
        operation = self._schedule.operation
        for _, rows in self._schedule.pieces(session.traces_made, start, self._lanes):
            session.call(operation, rows.calls)
        for first, rows in self._schedule.pieces(start, stop, self._lanes):
            pulses, outputs = session.call(operation, rows.calls)
            yield self._replayed(session, pulses, rows, first=first, outputs=outputs)
        session.traces_made = stop
        self._local.session = session

    def _replayed(
        self, session: SerialSession, pulses: list[Pulse], rows: Rows, *, first: int, outputs: Bytes
    ) -> Batch:
        """The traces of calls that the board has made, from replaying their pulses in the engine."""
        runner = session.replay(pulses, self._lanes)
        traces, lengths = self._record(runner, np.resize(rows.noise_keys, self._lanes))
        self._seen.update(runner.engine.take_seen())
        return rows.batch(first, traces[: len(rows)], lengths[: len(rows)], outputs)


class SerialFollowUp(SerialTraces):
    """A follow-up, on one board. Whatever is read, it starts from the reset."""

    def __init__(self, shared: Shared, pair: Pair) -> None:
        self._begin_follow_up(shared, pair)
        self.stride = self._count

    def _make_calls(self, session: SerialSession, first: int, count: int) -> tuple[list[Pulse], Rows, Bytes]:
        """The recorded calls of `count` traces from `first`, each straight after its earlier ones."""
        calls = list(self._pair.draw(first, self._lanes))
        pulses, outputs = [], []
        for row in range(count):
            for rows in calls:
                last_pulses, last_outputs = session.call(self._schedule.operation, rows.calls[row : row + 1])
            pulses += last_pulses
            outputs.append(last_outputs)
        return pulses, calls[-1][:count], np.concatenate(outputs)

    def _trial_runs(self) -> Iterator[ReplayRunner]:
        session = self._start(1)[0]
        yield session.replay(self._make_calls(session, 0, _TRIAL_PAIRS)[0], self._lanes)

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        session = self._start(1)[0]
        for first in range(0, stop, self._lanes):
            pulses, rows, outputs = self._make_calls(session, first, min(self._lanes, stop - first))
            if first + len(rows) > start:
                batch = self._replayed(session, pulses, rows, first=first, outputs=outputs)
                yield replace(batch.select(slice(max(start - first, 0), None)), start=max(first, start))
