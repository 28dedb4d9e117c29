"""The lock-step engine, set up to repeat pulses of the trigger that the board has run.

It needs no symbol and no harness, so it makes the traces of any firmware.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.isa.instruction import PC
from ...firmware.platforms import Platform
from .._engine import FAULTS, LANE_STEP
from ..emulator.board import INSTRUCTION_LIMIT, Pulse, Sequel
from ..emulator.markers import WindowMarks
from ..emulator.program import Program
from .runner import EngineRunner

#: An address to stop at that no code has, since a replay ends with its last access instead.
_NOWHERE = 0xFFFF_FFFE
_ENDLESS = FAULTS.split().index("ENDLESS")


class ReplayRunner(EngineRunner):
    """A runner whose traces go from the store that raises the trigger through the one that lowers it."""

    def __init__(
        self,
        platform: Platform,
        program: Program,
        first: Pulse,
        lanes: int = LANE_STEP,
        step_limit: int = INSTRUCTION_LIMIT,
    ) -> None:
        ram = platform.ram
        super().__init__(
            platform,
            program,
            lanes,
            ram=first.start.ram,
            guard=bytes(len(ram)),
            stack_limit=ram.start,
            step_limit=step_limit,
        )
        self._stop = _NOWHERE
        self._ram_start = ram.start
        self._first_ram = np.frombuffer(first.start.ram, np.uint32)
        self.load([first])

    def load(self, pulses: Sequence[Pulse]) -> None:
        """Give each lane its pulse. Spare lanes repeat the last. Each run needs a load before it."""
        pulse_of_lane = np.minimum(np.arange(self.lanes), len(pulses) - 1)
        starts = [pulse.start for pulse in pulses]
        states = [
            start.words(start.status | self._program.if_then_state(start.registers[PC])) for start in starts
        ]
        self._registers = np.array(states, np.uint32)[pulse_of_lane]

        # A column for each pulse: the number of its accesses, and then what each one read.
        replay = np.zeros((1 + max(len(pulse.accesses) for pulse in pulses), len(pulses)), np.uint32)
        for column, pulse in zip(replay.T, pulses, strict=True):
            column[: 1 + len(pulse.accesses)] = len(pulse.accesses), *pulse.accesses
        self._replay = np.ascontiguousarray(replay[:, pulse_of_lane])

        # Write only the runs of words that differ from the first RAM. `changed` has a False at each end,
        # so its edges come in pairs: the start and the stop of a run.
        self.engine.reset()
        rams = [np.frombuffer(start.ram, np.uint32) for start in starts]
        changed = np.zeros(len(self._first_ram) + 2, bool)
        for ram in rams:
            changed[1:-1] |= ram != self._first_ram
        for first, stop in np.flatnonzero(changed[1:] != changed[:-1]).reshape(-1, 2).tolist():
            words = np.array([ram[first:stop] for ram in rams])[pulse_of_lane]
            self.engine.write(self._ram_start + 4 * first, words.view(np.uint8))

    def _start(self, lengths: Array, **recording: Any) -> tuple[int, int, int] | None:
        return self.engine.run(
            self._registers,
            self._stop,
            WindowMarks(opening=0, closing=0),
            lengths,
            replay=self._replay,
            **recording,
        )


class SequelRunner(ReplayRunner):
    """A runner that goes on past the end of a pulse, as a scope's record does, for so many `instructions`."""

    def __init__(self, platform: Platform, program: Program, first: Pulse, instructions: int) -> None:
        super().__init__(platform, program, first, step_limit=instructions)
        self.instructions = instructions

    def load_with_sequel(self, pulse: Pulse, sequel: Sequel) -> None:
        accesses = [*pulse.accesses, *sequel.accesses]
        if not sequel.ends_waiting:
            accesses.append(0)  # one that never comes, so that the last real one does not end the replay
        self._stop = _NOWHERE if sequel.idle_at is None else sequel.idle_at
        self.load([Pulse(pulse.start, accesses)])

    def _start(self, lengths: Array, **recording: Any) -> tuple[int, int, int] | None:
        """Running out of instructions is no fault here. It leaves the lengths at -1."""
        fault = super()._start(lengths, **recording)
        return None if fault and fault[0] == _ENDLESS else fault
