"""Taking out what a compiler or a preprocessor adds, and what no longer holds once instructions move."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from ....core.marks import MarkKind
from ....core.quoted_paths import unquoted
from .lines import Line, LineKind, Place

_FILE = re.compile(r'(\d+)\s+(?:"([^"]*)"\s+)?"([^"]*)"')
#: Line 0 is code that the compiler has merged. It keeps the place before it.
_LOCATION = re.compile(r"(\d+)\s+([1-9]\d{0,8})")
_SECTIONS = (".section", ".text", ".data", ".bss")
_THUMB = re.compile(r"\.(thumb|code\s+16)", re.IGNORECASE)
#: Attributes that only one of the two assemblers takes. The command line says the same.
_UNPORTABLE = re.compile(r"\.(addrsig.*|attribute\s+(5|arch)\b.*|eabi_attribute\s+(67|50|52|74|76)\b.*)")
_ROUND_MARK = re.compile(rf"\.4byte\s+(\.Lmasklab_mark\d+)\s*,\s*{MarkKind.ROUND.value}")


def _without_debug_information(lines: Sequence[Line], is_compiled: bool) -> Iterator[Line]:
    """A compiler's `.loc` becomes the place of the instructions after it."""
    files: dict[str, str] = {}
    place: Place | None = None
    is_debug = False
    for line in lines:
        if line.mnemonic in _SECTIONS:
            is_debug = line.operands.startswith(".debug")
        if line.mnemonic == ".file":
            if named := _FILE.match(line.operands):
                files[named[1]] = str(PurePosixPath(unquoted(named[2] or ""), unquoted(named[3])))
        elif line.mnemonic == ".loc":
            if (found := _LOCATION.match(line.operands)) and found[1] in files:
                place = files[found[1]], int(found[2])
        elif not (
            is_debug or _UNPORTABLE.fullmatch(line.code) or (is_compiled and line.mnemonic[:5] == ".cfi_")
        ):
            yield replace(line, place=place) if place else line


def _without_repeats(lines: Sequence[Line]) -> Iterator[Line]:
    """gcc says again that the code is Thumb around each piece of inline assembly."""
    is_thumb = False
    for line in lines:
        if not (is_thumb and _THUMB.fullmatch(line.code)):
            yield line
        is_thumb |= bool(_THUMB.fullmatch(line.code))


def tidy(lines: Sequence[Line], file: str, is_compiled: bool) -> list[Line]:
    """The lines of `file`, without debug information, and without the comments of its headers."""
    kept = [line for line in lines if line.code or (line.place[0] == file and not is_compiled)]
    kept = list(_without_repeats(list(_without_debug_information(kept, is_compiled))))
    if any(line.mnemonic == ".loc" for line in lines):  # most of a compiler's labels are for a debugger
        used = {name for line in kept for name in line.names}
        kept = [
            line for line in kept if not (line.label and line.label[:2] == ".L" and line.label not in used)
        ]
    return list(map(_laid_out, kept)) if is_compiled else kept


def _laid_out(line: Line) -> Line:
    code = re.sub(r"^(\S+)\s+", lambda word: f"{word[1]:<7} ", line.code)
    return replace(line, code=code, comment="", indent="" if line.kind == LineKind.LABEL else "    ")


def without_round_marks(lines: Sequence[Line]) -> list[Line]:
    """A mark is a label and three directives. No instruction may move past one."""
    dropped = set[int]()
    for number, line in enumerate(lines):
        if _ROUND_MARK.fullmatch(line.code):
            dropped.update(range(number - 2, number + 2))
    return [line for number, line in enumerate(lines) if number not in dropped]
