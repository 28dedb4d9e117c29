"""Laying out a function within ARMv6-M's short reaches, to its constants and back to its loops' starts."""

import re
from collections.abc import Sequence

from ..interface import line

#: In bytes, each with a margin: 1,020 to a pool, 256 back for a conditional branch, and 2,048 for any.
_POOL_REACH = 980
_CONDITIONAL_REACH = 240
_BRANCH_REACH = 2030
_INSTRUCTION = re.compile(r" +([a-z]\w*) +([^@]*)")


class _Layout:
    """Collects a function's lines, and keeps count of their bytes."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._at = 0
        #: The address of the first load from the pool that is still to be placed.
        self._first_use = 0
        self._labels: dict[str, int] = {}
        self._constants: set[str] = set()

    def add(self, text: str) -> None:
        after_mark = self.lines and "MARK(PUBLIC)" in self.lines[-1]  # that mark is on the next instruction
        pool_end = self._at + 4 * len(self._constants)
        if self._constants and pool_end > self._first_use + _POOL_REACH and not after_mark:
            self._append(line("b", "9f"))
            self.end_pool()
            self._append("9:")
        match = re.fullmatch(r" +bne +(\d)b", text)
        distance = self._at - self._labels[f"{match.group(1)}:"] if match else 0
        if not match or distance < _CONDITIONAL_REACH:
            self._append(text)
            return
        target = f"{match.group(1)}b"
        if distance < _BRANCH_REACH:
            jump = [line("b", target)]
        else:
            jump = [line("ldr", "r7", f"={target}"), line("mov", "pc", "r7")]
        for part in (line("beq", "8f"), *jump, "8:"):
            self._append(part)

    def _append(self, text: str) -> None:
        self.lines.append(text)
        if text.endswith(":"):
            self._labels[text] = self._at
        elif match := _INSTRUCTION.match(text):
            if constant := match.group(2).partition("=")[2].strip():
                if not self._constants:
                    self._first_use = self._at
                self._constants.add(constant)
            self._at += 4 if match.group(1) == "bl" else 2

    def end_pool(self) -> None:
        if self._constants:
            self.lines.append("    .ltorg")
            self._at += 2 + 4 * len(self._constants)
            self._constants.clear()


def lay_out(body: Sequence[str]) -> list[str]:
    """A function's lines, with pools for the constants and long forms of its loops' branches."""
    layout = _Layout()
    for text in body:
        layout.add(text)
    layout.end_pool()
    return layout.lines
