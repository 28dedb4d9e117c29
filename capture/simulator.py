"""The simulated bench: a board model that speaks SimpleSerial, and the engine that makes its traces."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ..core.arrays import Array, Bytes
from ..core.errors import MasklabError
from ..core.leakage import DEFAULT_MODEL, DEFAULT_NOISE, MODEL_REVISION, MODELS
from ..core.source import TraceSource
from ..core.values import choose
from ..firmware import Image
from . import _engine
from .bench import Bench, RunResult
from .board import Board, Snapshot
from .coverage import Coverage, cover
from .devices import device_of
from .emulation import Emulator, fill_blocks
from .lockstep import LockStep, load_program
from .operation import Calls, Operation, check_outputs
from .rows import Schedule
from .serial_simulation import SerialSimulation, Session
from .simulation import Simulation
from .target import Target, baud_rate

MAX_NOISE = 2000


class Simulator(Bench):
    """A bench that needs no hardware. `noise` is a standard deviation in ADC codes.

    `rules` picks a side where the sources disagree on what an instruction puts on the operand latches.
    An `aarch64` image is only emulated: it can be run and checked for constant time, and gives no traces.

    >>> from masklab import firmware
    >>> with Simulator(firmware.build("gift64")) as bench:
    ...     bench.run(key=bytes(16), input=bytes(8)).output.hex()
    'f62bc3ef34f775ac'
    """

    def __init__(
        self,
        image: Image,
        *,
        model: str = DEFAULT_MODEL,
        noise: float = DEFAULT_NOISE,
        rules: str | None = None,
    ) -> None:
        super().__init__(image)
        if not (math.isfinite(noise) and 0 <= noise <= MAX_NOISE):
            raise MasklabError(f"the noise must be from 0 to {MAX_NOISE} ADC codes, not {noise}")
        self.model, self.noise = choose(model, MODELS, "leakage model"), float(noise)
        self.rules = ""
        if rules or not image.platform.emulated:
            processor = image.platform.processor
            what = f"set of operand rules for the {processor.title}"
            self.rules = choose(rules or processor.default_rules, processor.rules, what)
        self._snapshots: dict[Operation, Snapshot] = {}
        self._coverages: dict[Operation, Coverage] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_coverages": {}}

    def close(self) -> None:
        """There is nothing to release, so lazy traces stay readable afterwards."""

    def __repr__(self) -> str:
        if self.image.platform.emulated:
            return f"<emulated {self.image.platform.name} running {self.image.title}>"
        return f"<simulated {self.image.platform.name} running {self.image.title}, model {self.model}>"

    # The rest serves the other modules of this package.

    def _source(
        self, schedule: Schedule, count: int, check_all: bool, earlier: Mapping[str, Any] | None = None
    ) -> TraceSource:
        self.image.platform.require_model()
        return (SerialSimulation if self.image.stock else Simulation)(self, schedule, count, check_all)

    def _coverage(self, operation: Operation) -> Coverage | None:
        if self.image.variant or self.image.stock:
            return None
        if operation not in self._coverages:
            self._coverages[operation] = cover(device_of(self, operation))
        return self._coverages[operation]

    @property
    def _weights(self) -> bytes:
        return bytes(effect.weight for effect in MODELS[self.model])

    def _describe(self) -> dict[str, Any]:
        weights = {effect.name: effect.weight for effect in MODELS[self.model]}
        return {
            "kind": "simulator",
            "model": self.model,
            "rules": self.rules,
            "revision": MODEL_REVISION,
            "weights": weights,
            "noise": self.noise,
        }

    def _boot(self, seed: int = 0) -> Board:
        return Board(self.image.platform, load_program(self.image), baud_rate(self.image), seed)

    def _target(self, board: Board) -> Target:
        assert self.image.protocol
        return Target(board, self.image.layout, self.image.protocol)

    def _snapshot(self, operation: Operation) -> Snapshot:
        """The state in which a fresh board begins its first call, but for the data."""
        if operation not in self._snapshots:
            board, taken = self._boot(), list[Snapshot]()
            board.watch(self.image.parsed.symbols["masklab_execute"].start, taken.append, halt=True)
            target = self._target(board)
            target.command("S", bytes(16))
            with suppress(MasklabError):  # the halted board cannot acknowledge
                target.execute(operation)
            if not taken:
                raise MasklabError(f"{self.image.title} did not start the operation")
            self._snapshots[operation] = taken[0]
        return self._snapshots[operation]

    def _call(self, operation: Operation, calls: Calls) -> RunResult:
        if self.image.platform.emulated:
            done = Emulator(self.image).execute(operation, fill_blocks(self.image, calls))
            return RunResult(done.outputs[0].tobytes() if done.accepted else None, None, done.instructions)
        if not self.image.stock:
            return self._rehearse(operation, calls)
        session = Session(self)
        pulses, outputs = session.call(operation, calls[:1])
        return RunResult(outputs.tobytes(), int(session.replay(pulses, _engine.LANE_STEP).run()[0]))

    def _rehearse(self, operation: Operation, calls: Calls) -> RunResult:
        """Make one call in both engines, which must agree. Lock-step goes first, as it knows the bounds."""
        engine = LockStep(self.image, self._snapshot(operation), operation, _engine.LANE_STEP)

        def spread(rows: dict[str, Bytes]) -> dict[str, Bytes]:
            return {name: np.repeat(data[:1], engine.lanes, axis=0) for name, data in rows.items()}

        engine.load(
            Calls(spread(calls.values), spread(calls.masks), np.repeat(calls.seeds[:1], engine.lanes, axis=0))
        )
        cycles = int(engine.run()[0])
        board = self._boot()
        target = self._target(board)
        target.send(calls)
        accepted = target.execute(operation)
        output = target.receive(operation.output_bytes(self.image.layout))
        if not board.chip.trigger_pulses:
            raise MasklabError(f"the simulated scope saw no trigger: {board.chip.trigger_fault()}")
        if fault := board.chip.setup_fault():
            raise MasklabError(f"the firmware sets the board up wrongly: {fault}")
        outputs: Array = engine.outputs()[:1]
        if output != outputs.tobytes():
            raise MasklabError(
                f"the board gave {output.hex()} but the lock-step engine {outputs.tobytes().hex()}; "
                "does the code read memory that it never wrote?"
            )
        check_outputs(self.image, operation, calls[:1].values, outputs)
        return RunResult(output if accepted else None, cycles)
