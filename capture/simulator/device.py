"""The simulated chip: a board model that computes outputs, and the leakage model of its traces."""

from contextlib import suppress
from typing import Any

import numpy as np

from ...core.arrays import Array, Bytes
from ...core.errors import MasklabError
from ...core.leakage import MODEL_REVISION, MODELS
from ...firmware import Image
from .._engine import LANE_STEP
from ..bench import BenchDevice, RunResult
from ..emulator.aarch64_calls import Aarch64Emulator, fill_blocks
from ..emulator.board import Board, Snapshot
from ..engine.harness_runner import HarnessRunner
from ..engine.serial_session import SerialSession, boot
from ..inputs.calls import Calls, Operation, check_outputs
from ..simpleserial.client import HarnessClient
from ..symbolic.coverage import Coverage, cover
from ..symbolic.harness import device_of


class SimulatedDevice(BenchDevice):
    """One image under one leakage model. `Simulator` has checked the arguments."""

    def __init__(self, image: Image, model: str, rules: str, noise: float) -> None:
        self.image, self.model, self.rules, self.noise = image, model, rules, noise
        self._snapshots: dict[Operation, Snapshot] = {}
        self._coverages: dict[Operation, Coverage] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_coverages": {}}

    def coverage(self, operation: Operation) -> Coverage | None:
        if self.image.variant or self.image.external:
            return None
        if operation not in self._coverages:
            self._coverages[operation] = cover(device_of(self.image, self.snapshot(operation), operation))
        return self._coverages[operation]

    @property
    def weights(self) -> bytes:
        """Of each effect of the model, in the engine's order."""
        return bytes(effect.weight for effect in MODELS[self.model])

    def describe(self) -> dict[str, Any]:
        weights = {effect.name: effect.weight for effect in MODELS[self.model]}
        return {
            "kind": "simulator",
            "model": self.model,
            "rules": self.rules,
            "revision": MODEL_REVISION,
            "weights": weights,
            "noise": self.noise,
        }

    def boot(self, seed: int = 0) -> Board:
        return boot(self.image, seed)

    def client(self, board: Board) -> HarnessClient:
        """The host's end of the serial line to masklab's own harness."""
        assert self.image.protocol
        return HarnessClient(board, self.image.layout, self.image.protocol)

    def snapshot(self, operation: Operation) -> Snapshot:
        """The state in which a fresh board begins its first call, but for the data."""
        if operation not in self._snapshots:
            board, taken = self.boot(), list[Snapshot]()
            board.watch(self.image.parsed.symbols["masklab_execute"].start, taken.append, halt=True)
            target = self.client(board)
            target.command("S", bytes(16))
            with suppress(MasklabError):  # the halted board cannot acknowledge
                target.execute(operation)
            if not taken:
                raise MasklabError(f"{self.image.title} did not start the operation")
            self._snapshots[operation] = taken[0]
        return self._snapshots[operation]

    def call(self, operation: Operation, calls: Calls) -> RunResult:
        if self.image.platform.is_aarch64:
            done = Aarch64Emulator(self.image).execute(operation, fill_blocks(self.image, calls))
            return RunResult(done.outputs[0].tobytes() if done.accepted else None, None, done.instructions)
        if not self.image.external:
            return self.cross_check(operation, calls)
        session = SerialSession(self.image, self.rules)
        pulses, outputs = session.call(operation, calls[:1])
        return RunResult(outputs.tobytes(), int(session.replay(pulses, LANE_STEP).run()[0]))

    def cross_check(self, operation: Operation, calls: Calls) -> RunResult:
        """Make one call in both engines, which must agree. Lock-step goes first, as it knows the bounds."""
        engine = HarnessRunner(self.image, self.snapshot(operation), operation, LANE_STEP)

        def spread(rows: dict[str, Bytes]) -> dict[str, Bytes]:
            return {name: np.repeat(data[:1], engine.lanes, axis=0) for name, data in rows.items()}

        engine.load(
            Calls(spread(calls.values), spread(calls.masks), np.repeat(calls.seeds[:1], engine.lanes, axis=0))
        )
        cycles = int(engine.run()[0])
        board = self.boot()
        target = self.client(board)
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
