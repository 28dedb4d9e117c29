"""The lock-step engine, set up to run a firmware's measured calls."""

from typing import Any

import numpy as np

from ...core.arrays import Array, Bytes
from ...firmware import Image
from ..emulator.board import INSTRUCTION_LIMIT, Snapshot
from ..emulator.markers import BUFFER_NAMES, guards_of, load_program, window_marks
from ..inputs.calls import Calls, Operation
from .runner import EngineRunner


class HarnessRunner(EngineRunner):
    """Lanes that all start from one snapshot of the board, taken as it enters `masklab_execute`."""

    def __init__(
        self,
        image: Image,
        snapshot: Snapshot,
        operation: Operation,
        lanes: int,
        rules: str | None = None,
        step_limit: int = INSTRUCTION_LIMIT,
    ) -> None:
        self._image, self._operation, self._symbols = image, operation, image.parsed.symbols
        self._registers = np.array(snapshot.words(0), np.uint32)
        self._stop, self._window = snapshot.registers[14] & ~1, window_marks(image, operation)
        program, stack_limit = load_program(image, rules), self._address("bss_end")
        super().__init__(image.platform, program, lanes, snapshot.ram, self._guard(), stack_limit, step_limit)

    def _address(self, name: str) -> int:
        return self._symbols[f"masklab_{name}"].start

    def _guard(self) -> bytes:
        ram = self._image.platform.ram
        guard = np.zeros(len(ram), np.uint8)
        for gap in guards_of(self._image):
            guard[gap.start - ram.start : gap.stop - ram.start] = 1
        return guard.tobytes()

    def load(self, calls: Calls) -> None:
        """Give each lane its call, as the serial commands and the generator would."""
        layout = self._image.layout
        for name in calls.values:
            for index, share in enumerate(calls.shares(name)):
                self.engine.write(self._image.buffer(name).start + index * getattr(layout, name), share)
        if self._operation.masks_off:
            self.engine.write(
                self._image.buffer("random").start, np.zeros((self.lanes, layout.random), np.uint8)
            )
        elif layout.random:
            self.engine.expand(self._image.buffer("random").start, layout.random, calls.seeds)

    def _start(self, lengths: Array, **recording: Any) -> tuple[int, int, int] | None:
        return self.engine.run(self._registers, self._stop, self._window, lengths, **recording)

    def read(self, name: str, count: int, offset: int = 0) -> Bytes:
        rows = np.empty((self.lanes, count), np.uint8)
        self.engine.read(self._image.buffer(name).start + offset, rows)
        return rows

    def outputs(self) -> Bytes:
        layout = self._image.layout
        count = self._operation.output_bytes(layout)
        first = self.read("output", count)
        return first if layout.shares == 1 else first ^ self.read("output", count, layout.output)

    def _explain(self, fault: str, where: str, address: int) -> str:
        if fault.startswith("GUARD"):
            verb = "writes" if fault.endswith("WRITE") else "reads"
            return f"the code {verb} {self._overrun(address)}: {where}"
        stack = min(self._address("stack_top"), int(self._registers[13])) - self._address("bss_end")
        return super()._explain(fault, where, address) + f" of {stack:,} bytes" * (fault == "STACK_OVERFLOW")

    def _overrun(self, address: int) -> str:
        if address >= self._address("stack_top"):
            return "past the top of its stack"
        buffers = {
            name: self._image.buffer(name)
            for name in BUFFER_NAMES
            if name in BUFFER_NAMES[:4] or self._image.layout.tag
        }
        name = min(
            buffers,
            key=lambda name: min(abs(address - buffers[name].start), abs(address - buffers[name].stop)),
        )
        offset, size = address - buffers[name].start, len(buffers[name])
        if offset < 0:
            return f"before the start of the {name} buffer"
        return f"past the end of the {name} buffer (byte {offset} of {size}; see --{name}-bytes and --shares)"
