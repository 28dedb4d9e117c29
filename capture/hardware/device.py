"""A real chip, behind a scope that is open."""

from functools import cached_property
from typing import Any

import numpy as np

from ...core.errors import MasklabError
from ...firmware import Image
from .._engine import MAX_LANES
from ..bench import BenchDevice, RunResult
from ..engine.harness_runner import HarnessRunner
from ..inputs.calls import Calls, Operation, find_wrong_outputs
from ..inputs.schedule import Schedule
from ..simpleserial.framing import LinkError
from ..simulator.bench import Simulator
from ..simulator.device import SimulatedDevice
from ..symbolic.coverage import Coverage
from .connection import Connection

#: A single call keeps no trace, so the scope records as little as it can.
_RUN_SAMPLES = 120


class PhysicalDevice(BenchDevice):
    """A real target that runs `image`.

    `gain` is the user's choice in dB, or None to suit the first traces. If a `SimulatedScope` stands in for
    the hardware, `simulated` is the device behind it.
    """

    is_physical = True
    most_calls_for_a_trace = 8

    def __init__(
        self, image: Image, connection: Connection, gain: float | None, simulated: SimulatedDevice | None
    ) -> None:
        self.image = image
        self.gain = gain
        self.is_open = True
        self.is_simulated = simulated is not None
        self._connection = connection
        self._simulated = simulated

    def close(self) -> None:
        self.is_open = False

    def __repr__(self) -> str:
        scope = f"ChipWhisperer {self._connection.instrument.model.name}" if self.is_open else "closed bench"
        return f"<{scope} with a {self.image.platform.name} running {self.image.title}>"

    @property
    def connection(self) -> Connection:
        if not self.is_open:
            raise MasklabError("the bench is closed; read a board's traces inside its `with` block")
        return self._connection

    def call(self, operation: Operation, calls: Calls) -> RunResult:
        connection = self.connection
        scope = connection.instrument
        calls = calls[:1]
        scope.patience = scope.FIRST_PATIENCE

        def attempt() -> RunResult:
            scope.aim(0, _RUN_SAMPLES)
            accepted, output, trigger = connection.call(operation, calls)
            outputs = np.frombuffer(output, np.uint8)[None]
            for message in find_wrong_outputs(self.image, operation, calls.values, outputs).values():
                raise LinkError("wrong output", message)
            cycles = round(trigger / scope.model.samples_per_cycle)
            return RunResult(output if accepted else None, cycles)

        return connection.persist(attempt)

    @cached_property
    def _twin(self) -> SimulatedDevice:
        """A simulated chip with the same image, on which its paths are found."""
        return Simulator(self.image).device

    def coverage(self, operation: Operation) -> Coverage | None:
        return self._twin.coverage(operation)

    def random_words(self, schedule: Schedule) -> list[int]:
        """The fewest and the most words that a call draws from a generator, as the simulated chip counts."""
        if self.image.variant or self.image.external:
            return [0, 0]
        runner = HarnessRunner(
            self.image, self._twin.snapshot(schedule.operation), schedule.operation, MAX_LANES
        )
        runner.load(schedule.draw(0, MAX_LANES, warm_up=True).calls)
        runner.run()
        return [int(runner.random_words().min()), int(runner.random_words().max())]

    def describe(self) -> dict[str, Any]:
        scope = self.connection.instrument
        simulated = self._simulated.describe() if self._simulated else {}
        return {
            **simulated,
            "kind": "chipwhisperer",
            "scope": scope.model.name,
            "serial_number": scope.serial_number,
            "clock_hz": round(scope.clock_hz, -3),
        }
