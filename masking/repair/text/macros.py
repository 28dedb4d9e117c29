"""Expanding an assembler's macros, repeats and conditions, so that each instruction has a line of its own.

The assembler does the expanding. It is given a copy in which every statement also records its own text.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ....core.errors import MasklabError
from .lines import Line, LineKind, read_lines

SECTION = ".masklab_expansion"
#: Far more than fits in any flash.
MAX_LINES = 1_000_000
_OPENING, _CLOSING = (".macro", ".rept", ".irp", ".irpc"), (".endm", ".endr")
_STRUCTURE = re.compile(r"\.(macro|endm|exitm|purgem|rept|irpc?|endr|if\w*|else|elseif|endif|(no)?altmacro)")
_DEEPEST_INCLUDE = 8
#: It stands for a quote inside a record.
_QUOTE = "`"


def with_includes(
    lines: Sequence[Line], folders: Sequence[Path], architecture: str, depth: int = 0
) -> list[Line]:
    """The lines, with those of each file that `.include` names."""
    result = []
    for line in lines:
        paths = (
            [folder / line.operands.strip('"') for folder in folders] if line.mnemonic == ".include" else []
        )
        path = next(filter(Path.is_file, paths), None)
        if path is None or depth == _DEEPEST_INCLUDE:
            result.append(line)
        else:
            included = read_lines(path.read_bytes(), path.as_posix(), architecture)
            result += [line.as_comment(), *with_includes(included, folders, architecture, depth + 1)]
    return result


def _record(number: int, code: str = "") -> str:
    text = code.replace('"', _QUOTE)
    return f'.pushsection {SECTION}, "", %progbits; .asciz "{number} {text}"; .popsection'


def _recording(lines: Sequence[Line]) -> Iterator[str]:
    """A record comes from each line outside a macro, and from each statement that a macro gives."""
    depth = 0
    for number, line in enumerate(lines):
        is_structure = _STRUCTURE.fullmatch(line.mnemonic)
        if not depth:
            yield _record(number)
        elif line.code and not is_structure:
            has_parameters = "\\" in line.code and not re.match(r"\.(asci[iz]|string)", line.mnemonic)
            yield _record(number, line.code if has_parameters else "")
        depth += (line.mnemonic in _OPENING) - (line.mnemonic in _CLOSING)
        yield line.code


def _definition_at(lines: Sequence[Line], start: int) -> Iterator[Line]:
    depth = 0
    for line in lines[start:]:
        yield line
        depth += (line.mnemonic == ".macro") - (line.mnemonic == ".endm")
        if not depth:
            return


def expand(lines: Sequence[Line], section_of: Callable[[bytes, str], bytes]) -> list[Line]:
    """The lines that the assembler really assembles. Macros and their uses stay, as comments.

    `section_of(text, name)` assembles a text, and gives one section of the object.
    """
    if not any(_STRUCTURE.fullmatch(line.mnemonic) for line in lines):
        return list(lines)
    macros = {re.split(r"[\s,]", line.operands)[0].lower() for line in lines if line.mnemonic == ".macro"}
    text = "".join(f"{line}\n" for line in _recording(lines)).encode(errors="surrogateescape")
    records = section_of(text, SECTION).decode(errors="surrogateescape").split("\0")[:-1]
    if len(records) > MAX_LINES:
        raise MasklabError(f"its macros give over {MAX_LINES:,} lines, which is too many to repair")
    expanded: list[Line] = []
    for record in records:
        number, _, code = record.partition(" ")
        line = lines[int(number)]
        if code:
            line = replace(line, code=code.replace(_QUOTE, '"').strip())
        if line.mnemonic == ".macro":
            expanded += (each.as_comment() for each in _definition_at(lines, int(number)))
        elif _STRUCTURE.fullmatch(line.mnemonic) or (line.kind != LineKind.LABEL and line.mnemonic in macros):
            expanded.append(line.as_comment())
        else:
            expanded.append(line)
    return expanded
