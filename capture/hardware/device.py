"""A real chip, behind a scope that is open."""

from functools import cached_property
from typing import Any

import numpy as np

from ...core.errors import MasklabError
from ...firmware import Image
from ..bench import BenchDevice, RunResult
from ..inputs.calls import Calls, Operation, find_wrong_outputs
from ..simpleserial.framing import LinkError
from ..simulator.bench import Simulator
from ..symbolic.coverage import Coverage
from .connection import Connection
from .simulated_scope import SimulatedScope

#: A single call keeps no trace, so the scope records as little as it can.
_RUN_SAMPLES = 120


class PhysicalDevice(BenchDevice):
    """A target that runs `image`. `gain` is the user's choice in dB, or None to suit the first traces."""

    is_physical = True
    most_calls_for_a_trace = 8

    def __init__(self, image: Image, connection: Connection, scope: Any, gain: float | None) -> None:
        self.image, self.gain, self._connection, self._scope = image, gain, connection, scope
        self.is_open = True
        #: Whether a `SimulatedScope` stands in for the real one.
        self.is_simulated = isinstance(scope, SimulatedScope)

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
        connection, calls = self.connection, calls[:1]
        connection.instrument.patience = connection.instrument.FIRST_PATIENCE

        def attempt() -> RunResult:
            connection.instrument.aim(0, _RUN_SAMPLES)
            accepted, output, trigger = connection.call(operation, calls)
            outputs = np.frombuffer(output, np.uint8)[None]
            for message in find_wrong_outputs(self.image, operation, calls.values, outputs).values():
                raise LinkError("wrong output", message)
            cycles = round(trigger / connection.instrument.model.samples_per_cycle)
            return RunResult(output if accepted else None, cycles)

        return connection.persist(attempt)

    @cached_property
    def _model(self) -> Simulator:
        return Simulator(self.image)

    def coverage(self, operation: Operation) -> Coverage | None:
        return self._model.device.coverage(operation)

    def describe(self) -> dict[str, Any]:
        instrument = self.connection.instrument
        scope = {"scope": instrument.model.name, "serial_number": instrument.serial_number}
        simulated = self._scope.simulator.device.describe() if self.is_simulated else {}
        return {**simulated, "kind": "chipwhisperer", **scope, "clock_hz": round(instrument.clock_hz, -3)}
