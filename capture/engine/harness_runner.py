"""The lock-step engine, set up to run a firmware's measured calls."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...core.arguments import Argument
from ...core.arrays import Array, Bytes
from ...core.isa.instruction import LR, SP
from ...core.shares import Xor
from ...firmware import Image
from ..emulator.board import INSTRUCTION_LIMIT, Snapshot
from ..emulator.buffers import describe_overrun, share_addresses
from ..emulator.markers import guards_of, load_program, window_marks
from ..inputs.calls import Calls, Operation
from .runner import EngineRunner


class HarnessRunner(EngineRunner):
    """A runner whose lanes all start from one snapshot of the board, as it enters `masklab_execute`."""

    def __init__(
        self,
        image: Image,
        snapshot: Snapshot,
        operation: Operation,
        lanes: int,
        rules: str | None = None,
        step_limit: int = INSTRUCTION_LIMIT,
    ) -> None:
        self._image = image
        self._operation = operation
        self._registers = np.array(snapshot.words(0), np.uint32)
        self._stop = snapshot.registers[LR] & ~1  # the return address, without the Thumb bit
        self._window = window_marks(image, operation)
        self._held: Iterator[Array] = iter(())
        super().__init__(
            image.platform,
            load_program(image, rules, operation.window.functions),
            lanes,
            ram=snapshot.ram,
            guard=self._guard(),
            stack_limit=self._address("bss_end"),
            step_limit=step_limit,
        )

    def _address(self, name: str) -> int:
        return self._image.parsed.symbols[f"masklab_{name}"].start

    def _guard(self) -> bytes:
        ram = self._image.platform.ram
        guard = np.zeros(len(ram), np.uint8)
        for gap in guards_of(self._image):
            guard[gap.start - ram.start : gap.stop - ram.start] = 1
        return guard.tobytes()

    def reset(self, held: Sequence[Array] = ()) -> None:
        """Return to the snapshot. For each later call, `held` replaces the words that it publishes."""
        self.engine.reset()
        self._held = iter(held)

    def load(self, calls: Calls) -> None:
        """Give each lane its call, as the serial commands and the generator would."""
        image, masks_off = self._image, self._operation.masks_off
        for name in calls.values:
            for address, piece in zip(share_addresses(image, name)[0], calls.shares(name), strict=True):
                self.engine.write(address, piece)
        if masks_off:
            self.engine.write(image.random_bytes.start, np.zeros((self.lanes, image.layout.random), np.uint8))
        elif image.layout.random:
            self.engine.expand(image.random_bytes.start, image.layout.random, calls.seeds)
        self.engine.seed(calls.stream_keys, masks_off)

    def _start(self, lengths: Array, **recording: Any) -> tuple[int, int, int] | None:
        if (held := next(self._held, None)) is not None:
            recording["held"] = held
        return self.engine.run(self._registers, self._stop, self._window, lengths, **recording)

    def read(self, name: str, count: int, offset: int = 0) -> Bytes:
        """`count` bytes of a buffer, [lane, byte]."""
        rows = np.empty((self.lanes, count), np.uint8)
        self.engine.read(self._image.buffer(name).start + offset, rows)
        return rows

    def outputs(self) -> Bytes:
        """The results with their shares joined, back to back, [lane, byte]."""
        layout = self._image.layout

        def read_piece(result: Argument, piece: int) -> Bytes:
            return self.read(result.name, result.piece_bytes, piece * result.piece_bytes)

        if layout.tag:  # an AEAD fills only the start of its buffer
            count = self._operation.output_bytes(layout)
            pieces = [self.read("output", count, share * layout.output) for share in range(layout.shares)]
            return Xor(layout.shares).joined(pieces, pieces[0].dtype, count)
        return layout.signature.joined_results(read_piece, self.lanes)

    def _explain(self, fault: str, where: str, address: int) -> str:
        if fault.startswith("GUARD"):
            verb = "writes" if fault.endswith("WRITE") else "reads"
            return f"the code {verb} {self._overrun(address)}: {where}"
        message = super()._explain(fault, where, address)
        if fault == "STACK_OVERFLOW":
            stack_bytes = min(self._address("stack_top"), int(self._registers[SP])) - self._address("bss_end")
            return f"{message} of {stack_bytes:,} bytes"
        return message

    def _overrun(self, address: int) -> str:
        if address >= self._address("stack_top"):
            return "past the top of its stack"
        return describe_overrun(self._image, address)
