"""The lock-step engine, set up to run a firmware's measured calls."""

from enum import IntFlag
from functools import lru_cache
from typing import Any

import numpy as np

from ..core.arrays import Array, Bytes
from ..firmware import Image
from . import _engine
from .board import INSTRUCTION_LIMIT, Snapshot
from .lanes import Lanes
from .operation import Calls, Operation
from .program import Program

_BUFFERS = ("key", "input", "output", "random", "nonce", "ad")


class Mark(IntFlag):
    """Places in the code where a window can open or close."""

    ROUND = _engine.MARK_ROUND
    BEGIN = 2
    END = 4
    KEY_SCHEDULE = 8
    OPERATION = 16
    RETURN = 32
    PUBLIC = _engine.MARK_PUBLIC  # no window: the instruction's result is no secret


_MARK_KINDS = {1: Mark.BEGIN, 2: Mark.END, 3: Mark.ROUND, 4: Mark.PUBLIC}  # as in masklab.h
_MARK_SYMBOLS = {
    "masklab_key_schedule": Mark.KEY_SCHEDULE,
    "masklab_target": Mark.OPERATION,
    "masklab_inverse": Mark.OPERATION,
    "masklab_returned": Mark.RETURN,
}


def load_program(image: Image, rules: str | None = None) -> Program:
    return _load_program(image, rules or image.platform.processor.default_rules)


@lru_cache(maxsize=16)
def _load_program(image: Image, rules: str) -> Program:
    region = image.platform.flash
    flash = image.flash.ljust(len(region), b"\xff")
    return Program(region.start, flash, marks_of(image), image.parsed.locate, image.platform.processor, rules)


def marks_of(image: Image) -> dict[int, int]:
    """The bits of `Mark` at each address that has any."""
    elf, marks = image.parsed, dict[int, int]()
    for address, kind in elf.marks:
        mark = _MARK_KINDS.get(kind, Mark(0))  # of a BEGIN and an END at one address, the last decides
        undone = Mark.BEGIN | Mark.END if mark in (Mark.BEGIN, Mark.END) else Mark(0)
        marks[address] = marks.get(address, 0) & ~undone.value | mark.value
    for name, mark in _MARK_SYMBOLS.items():
        if name in elf.symbols:
            address = elf.symbols[name].start & ~1
            marks[address] = marks.get(address, 0) | mark.value
    return marks


def guards_of(image: Image) -> list[range]:
    """The gaps around the buffers and above the measured stack, which no code may touch."""

    def address(name: str) -> int:
        return image.parsed.symbols[f"masklab_{name}"].start

    above_stack = image.platform.ram.stop if image.platform.emulated else address("stack_guard_end")
    buffers = sorted((image.buffer(name) for name in _BUFFERS), key=lambda buffer: buffer.start)
    starts = [address("buffers_start"), *(buffer.stop for buffer in buffers), address("stack_top")]
    stops = [*(buffer.start for buffer in buffers), address("buffers_end"), above_stack]
    return [range(start, stop) for start, stop in zip(starts, stops, strict=True) if start < stop]


def window_marks(image: Image, operation: Operation) -> tuple[int, int, int, int]:
    """The marks that open and close the recording, then its first and last round."""
    window = operation.window
    if window.rounds:
        return (0, Mark.RETURN, *window.rounds)
    if window.span != "cipher":
        return Mark.KEY_SCHEDULE | (Mark.OPERATION if window.span == "all" else 0), Mark.RETURN, 0, 0
    begins = any(
        _MARK_KINDS.get(kind) == Mark.BEGIN and at in image.platform.flash for at, kind in image.parsed.marks
    )
    return Mark.BEGIN if begins else Mark.OPERATION, Mark.END | Mark.RETURN, 0, 0


class LockStep(Lanes):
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
            for name in _BUFFERS
            if name in _BUFFERS[:4] or self._image.layout.tag
        }
        name = min(
            buffers,
            key=lambda name: min(abs(address - buffers[name].start), abs(address - buffers[name].stop)),
        )
        offset, size = address - buffers[name].start, len(buffers[name])
        if offset < 0:
            return f"before the start of the {name} buffer"
        return f"past the end of the {name} buffer (byte {offset} of {size}; see --{name}-bytes and --shares)"
