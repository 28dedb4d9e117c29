"""The simulated chip: a board model that computes outputs, and the leakage model of its traces."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...core.activity import activity
from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.formats.model_file import chip_model
from ...core.isa.timing import Timing
from ...core.leakage.effects import Effect
from ...core.leakage.model import MODEL_REVISION, LeakageModel
from ...firmware import Image
from .._engine import LANE_STEP
from ..bench import BenchDevice, RunResult
from ..emulator.aarch64_calls import Aarch64Emulator, fill_blocks
from ..emulator.board import Board, Snapshot
from ..emulator.random_stream import PORT_VARIABLE, RandomStream
from ..engine.harness_runner import HarnessRunner
from ..engine.serial_session import SerialSession, boot
from ..inputs.calls import Calls, Operation, check_outputs
from ..simpleserial.client import HarnessClient, harness_client
from ..symbolic.coverage import Coverage
from ..symbolic.long_calls import cover_any_length

_SHOWN_BYTES = 64


class SimulatedDevice(BenchDevice):
    """A simulated chip that runs one image under one leakage model. `Simulator` has checked the arguments."""

    def __init__(self, image: Image, model: LeakageModel) -> None:
        self.image = image
        self.model = model
        self.rules = model.rules or ""
        self.noise = model.noise
        self._snapshots: dict[Operation, Snapshot] = {}
        self._coverages: dict[Operation, Coverage] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_coverages": {}}

    def coverage(self, operation: Operation) -> Coverage | None:
        if self.image.variant or self.image.external:
            return None
        if operation not in self._coverages:
            with activity(f"Finding the paths of {self.image.title}"):
                self._coverages[operation] = cover_any_length(self.image, self.snapshot(operation), operation)
        return self._coverages[operation]

    @property
    def effects(self) -> tuple[Effect, ...]:
        return self.model.effects

    @property
    def timing(self) -> Timing:
        return self.model.timing or self.image.platform.processor.timing

    @property
    def chip(self) -> LeakageModel:
        """The fitted chip that says how many traces a leak takes."""
        return self.model if self.model.response else chip_model(self.image.platform.nearest_chip)

    def describe(self) -> dict[str, Any]:
        return {
            "kind": "simulator",
            "model": self.model.name,
            "rules": self.rules,
            "revision": MODEL_REVISION,
            "weights": self.model.weights,
            "noise": self.noise,
        }

    def boot(self, seed: int = 0) -> Board:
        """A fresh board that has started the image. `seed` is for the chip's random generator."""
        board = boot(self.image, seed)
        if variable := self.image.parsed.symbols.get(PORT_VARIABLE):
            board.open_random_port(variable.start)
        return board

    def client(self, board: Board) -> HarnessClient:
        """The host's end of the serial line to masklab's own harness."""
        assert self.image.protocol
        return harness_client(board, self.image, self.image.protocol)

    def snapshot(self, operation: Operation) -> Snapshot:
        """The state in which a fresh board begins its first call, but for the data."""
        if operation not in self._snapshots:
            board = self.boot()
            taken: list[Snapshot] = []
            board.watch(self.image.parsed.symbols["masklab_execute"].start, taken.append, halt=True)
            client = self.client(board)
            client.command("S", bytes(16))  # masked code does not run without a seed
            with suppress(MasklabError):  # the halted board cannot acknowledge
                client.execute(operation)
            if not taken:
                raise MasklabError(f"{self.image.title} did not start the operation")
            self._snapshots[operation] = taken[0]
        return self._snapshots[operation]

    def call(self, operation: Operation, calls: Calls) -> RunResult:
        if self.image.platform.is_aarch64:
            call = Aarch64Emulator(self.image).execute(operation, fill_blocks(self.image, calls))
            output = call.outputs[0].tobytes() if call.accepted else None
            return RunResult(output, cycles=None, instructions=call.instructions)
        if not self.image.external:
            return self.cross_check(operation, calls)
        session = SerialSession(self.image, self.rules, timing=self.timing)
        pulses, outputs = session.call(operation, calls[:1])
        return RunResult(outputs.tobytes(), int(session.replay(pulses, LANE_STEP).run()[0]))

    def answers(self, operation: Operation, calls: Calls) -> Iterator[tuple[bool, bytes]]:
        """Make the calls in turn on one board. Each gives whether a tag was accepted, and its output."""
        board = self.boot()
        client = self.client(board)
        for row, key in enumerate(calls.stream_keys.tolist()):
            client.send(calls[row : row + 1])
            board.chip.random_word = RandomStream(key, operation.masks_off).next_word
            yield client.execute(operation), client.receive(operation.output_bytes(self.image.layout))

    def cross_check(self, operation: Operation, calls: Calls) -> RunResult:
        """Make the first call in the lock-step engine and on the board model, which must agree.

        The engine goes first, since it knows the bounds of the buffers and so explains a fault better.
        """
        runner = HarnessRunner(self.image, self.snapshot(operation), operation, LANE_STEP)
        runner.use_timing(self.timing)
        runner.load(calls.first_repeated(runner.lanes))
        cycles = int(runner.run()[0])
        board = self.boot()
        client = self.client(board)
        client.send(calls)
        board.chip.random_word = RandomStream(int(calls.stream_keys[0]), operation.masks_off).next_word
        accepted = client.execute(operation)
        output = client.receive(operation.output_bytes(self.image.layout))
        if not board.chip.trigger_pulses:
            raise MasklabError(f"the simulated scope saw no trigger: {board.chip.trigger_fault()}")
        if fault := board.chip.setup_fault():
            raise MasklabError(f"the firmware sets the board up wrongly: {fault}")
        outputs: Array = runner.outputs()[:1]
        if output != outputs.tobytes():
            raise MasklabError(
                f"the board gave {output[:_SHOWN_BYTES].hex()} "
                f"but the lock-step engine {outputs[0, :_SHOWN_BYTES].tobytes().hex()}; "
                "does the code read memory that it never wrote?"
            )
        check_outputs(self.image, operation, calls[:1].values, outputs)
        return RunResult(output if accepted else None, cycles, random_words=int(runner.random_words()[0]))
