"""An image as the engine loads it: its code, the markers in it, and the guards around its buffers."""

from collections.abc import Iterator, Sequence
from enum import IntFlag
from functools import lru_cache
from typing import NamedTuple

from ...core.marks import MarkKind
from ...firmware import Image
from ...firmware.described.call_shim import ENTRY, RETURNED, SETUP
from .._engine import MARK_FUNCTION, MARK_PUBLIC, MARK_ROUND, MARK_SETUP, MARK_SETUP_END
from ..inputs.calls import Operation
from .buffers import gaps_around_buffers
from .program import Program


class CodeMarker(IntFlag):
    """Places in the code where a window can open or close."""

    ROUND = MARK_ROUND
    BEGIN = 2
    END = 4
    KEY_SCHEDULE = 8
    OPERATION = 16
    RETURN = 32
    PUBLIC = MARK_PUBLIC  # no window: the instruction's result is no secret
    FUNCTION = MARK_FUNCTION  # the window is open until this call returns
    SETUP = MARK_SETUP  # no window opens from here to SETUP_END
    SETUP_END = MARK_SETUP_END


class WindowMarks(NamedTuple):
    """The bits of `CodeMarker` that open and close the recording, and its rounds, which are 0 if unset."""

    opening: int
    closing: int
    first_round: int = 0
    last_round: int = 0


_MARK_KINDS = {kind.value: CodeMarker[kind.name] for kind in MarkKind}
_MARK_SYMBOLS = {
    "masklab_key_schedule": CodeMarker.KEY_SCHEDULE,
    "masklab_target": CodeMarker.OPERATION,
    "masklab_inverse": CodeMarker.OPERATION,
    "masklab_returned": CodeMarker.RETURN,
}


def load_program(image: Image, rules: str | None = None, functions: tuple[str, ...] = ()) -> Program:
    """The image's flash, decoded under those operand rules. Calls of `functions` are marked.

    Recent programs are cached.
    """
    return _load_program(image, rules or image.platform.processor.default_rules, functions)


@lru_cache(maxsize=16)
def _load_program(image: Image, rules: str, functions: tuple[str, ...]) -> Program:
    region = image.platform.flash
    flash = image.flash.ljust(len(region), b"\xff")
    return Program(
        region.start,
        flash,
        marks_of(image, functions),
        locate=image.locate,
        processor=image.platform.processor,
        rules=rules,
    )


def _routine_marks(image: Image, functions: Sequence[str]) -> Iterator[tuple[int, CodeMarker]]:
    """The marks that come from symbols, and not from the source."""
    elf = image.parsed
    for name, mark in _MARK_SYMBOLS.items():
        if name in elf.symbols and not (image.function and mark != CodeMarker.RETURN):
            yield elf.symbols[name].start, mark
    if image.function:
        if image.function.setup:  # it may run the same code as the measured call
            yield elf.symbols[SETUP].start, CodeMarker.SETUP
            yield elf.symbols[ENTRY].start, CodeMarker.SETUP_END
        yield image.measured_address, CodeMarker.OPERATION
        yield elf.symbols[RETURNED].start, CodeMarker.RETURN
    for name in functions:
        for entry in elf.entries_of(name):
            yield entry, CodeMarker.FUNCTION


def marks_of(image: Image, functions: Sequence[str] = ()) -> dict[int, int]:
    """The bits of `CodeMarker` at each address that has any. `functions` are those of the window."""
    elf = image.parsed
    marks: dict[int, int] = {}
    for address, kind in elf.marks:
        mark = _MARK_KINDS.get(kind, CodeMarker(0))
        earlier = marks.get(address, 0)
        if mark in (CodeMarker.BEGIN, CodeMarker.END):  # of both at one address, the last decides
            earlier &= ~(CodeMarker.BEGIN | CodeMarker.END).value
        marks[address] = earlier | mark.value
    for address, mark in _routine_marks(image, functions):
        marks[address & ~1] = marks.get(address & ~1, 0) | mark.value
    return marks


def guards_of(image: Image) -> list[range]:
    """The gaps around the buffers and above the measured stack, which no code may touch."""
    symbols = image.parsed.symbols
    end = image.platform.ram.stop if image.platform.is_aarch64 else symbols["masklab_stack_guard_end"].start
    above_stack = range(symbols["masklab_stack_top"].start, end)
    return [gap for gap in (*gaps_around_buffers(image), above_stack) if gap]


def window_marks(image: Image, operation: Operation) -> WindowMarks:
    """Where an operation's window opens and closes."""
    window = operation.window
    if window.functions:
        return WindowMarks(0, CodeMarker.RETURN)
    if window.rounds:
        return WindowMarks(0, CodeMarker.RETURN, *window.rounds)
    if window.span == "all":
        return WindowMarks(CodeMarker.KEY_SCHEDULE | CodeMarker.OPERATION, CodeMarker.RETURN)
    if window.span == "key-schedule":
        return WindowMarks(CodeMarker.KEY_SCHEDULE, CodeMarker.RETURN)
    has_begin = any(
        _MARK_KINDS.get(kind) == CodeMarker.BEGIN and at in image.platform.flash
        for at, kind in image.parsed.marks
    )
    opening = CodeMarker.BEGIN if has_begin else CodeMarker.OPERATION
    return WindowMarks(opening, CodeMarker.END | CodeMarker.RETURN)
