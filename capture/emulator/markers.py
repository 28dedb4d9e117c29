"""An image as the engine loads it: its code, the markers in it, and the guards around its buffers."""

from enum import IntFlag
from functools import lru_cache

from ...firmware import Image
from .._engine import MARK_PUBLIC, MARK_ROUND
from ..inputs.calls import Operation
from .program import Program

BUFFER_NAMES = ("key", "input", "output", "random", "nonce", "ad")


class CodeMarker(IntFlag):
    """Places in the code where a window can open or close."""

    ROUND = MARK_ROUND
    BEGIN = 2
    END = 4
    KEY_SCHEDULE = 8
    OPERATION = 16
    RETURN = 32
    PUBLIC = MARK_PUBLIC  # no window: the instruction's result is no secret


_MARK_KINDS = {
    1: CodeMarker.BEGIN,
    2: CodeMarker.END,
    3: CodeMarker.ROUND,
    4: CodeMarker.PUBLIC,
}  # as in masklab.h
_MARK_SYMBOLS = {
    "masklab_key_schedule": CodeMarker.KEY_SCHEDULE,
    "masklab_target": CodeMarker.OPERATION,
    "masklab_inverse": CodeMarker.OPERATION,
    "masklab_returned": CodeMarker.RETURN,
}


def load_program(image: Image, rules: str | None = None) -> Program:
    return _load_program(image, rules or image.platform.processor.default_rules)


@lru_cache(maxsize=16)
def _load_program(image: Image, rules: str) -> Program:
    region = image.platform.flash
    flash = image.flash.ljust(len(region), b"\xff")
    return Program(region.start, flash, marks_of(image), image.parsed.locate, image.platform.processor, rules)


def marks_of(image: Image) -> dict[int, int]:
    """The bits of `CodeMarker` at each address that has any."""
    elf, marks = image.parsed, dict[int, int]()
    for address, kind in elf.marks:
        mark = _MARK_KINDS.get(kind, CodeMarker(0))  # of a BEGIN and an END at one address, the last decides
        undone = (
            CodeMarker.BEGIN | CodeMarker.END if mark in (CodeMarker.BEGIN, CodeMarker.END) else CodeMarker(0)
        )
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

    above_stack = image.platform.ram.stop if image.platform.is_aarch64 else address("stack_guard_end")
    buffers = sorted((image.buffer(name) for name in BUFFER_NAMES), key=lambda buffer: buffer.start)
    starts = [address("buffers_start"), *(buffer.stop for buffer in buffers), address("stack_top")]
    stops = [*(buffer.start for buffer in buffers), address("buffers_end"), above_stack]
    return [range(start, stop) for start, stop in zip(starts, stops, strict=True) if start < stop]


def window_marks(image: Image, operation: Operation) -> tuple[int, int, int, int]:
    """The marks that open and close the recording, then its first and last round."""
    window = operation.window
    if window.rounds:
        return (0, CodeMarker.RETURN, *window.rounds)
    if window.span != "cipher":
        return (
            CodeMarker.KEY_SCHEDULE | (CodeMarker.OPERATION if window.span == "all" else 0),
            CodeMarker.RETURN,
            0,
            0,
        )
    begins = any(
        _MARK_KINDS.get(kind) == CodeMarker.BEGIN and at in image.platform.flash
        for at, kind in image.parsed.marks
    )
    return CodeMarker.BEGIN if begins else CodeMarker.OPERATION, CodeMarker.END | CodeMarker.RETURN, 0, 0
