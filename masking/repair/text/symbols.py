"""The operands whose values only the linker knows."""

import re
from collections.abc import Sequence

from .lines import Line, LineKind

_WORD_DIRECTIVES = (".word", ".long", ".4byte")
_RELOCATION = re.compile(r"[=%]|:\w+:")
_LABEL_AND_OFFSET = re.compile(r"([\w.$]+)\s*(?:\+\s*(\d+))?")


class Symbols:
    """The labels of one file, and the literal pools at them."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines = lines
        self._labels = {line.label: number for number, line in enumerate(lines) if line.label}

    def has_symbol(self, line: Line) -> bool:
        """Whether an instruction's operands may change when code moves."""
        named = (name for name in line.names if not name.isdigit())
        return bool(_RELOCATION.search(line.operands)) or any(name in self._labels for name in named)

    def literals(self, operand: str, count: int) -> list[str] | None:
        """The text of the words at an `operand` such as `=7` or `.L4+8`, if that is plain."""
        if operand.startswith("="):
            return [operand[1:].strip()]
        found = _LABEL_AND_OFFSET.fullmatch(operand)
        if not found or found[1] not in self._labels:
            return None
        first, odd_bytes = divmod(int(found[2] or 0), 4)
        words: list[str] = []
        for number in range(self._labels[found[1]], len(self._lines)):
            line = self._lines[number]
            if line.mnemonic in _WORD_DIRECTIVES:
                words += (word.strip() for word in line.operands.split(","))
            elif line.kind in (LineKind.DIRECTIVE, LineKind.INSTRUCTION):
                break
            if len(words) >= first + count:
                chosen = words[first : first + count]
                is_relative = any(re.search(r"(?<![\w$])\.(?![\w$])|\b\d+[fb]\b", word) for word in chosen)
                return None if odd_bytes or is_relative else chosen
        return None
