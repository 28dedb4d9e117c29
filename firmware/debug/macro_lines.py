"""Noting the line of each instruction in an assembler's macro, where debug information gives only its use."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...core.quoted_paths import quoted
from .source_lines import MACRO_SECTION

_LINE_MARKER = re.compile(r'#\s*(\d+)\s+"(.*)"')
_FIRST_WORD = re.compile(r"\s*(?:[\w.$\\@]+:\s*)*([\w.\\]+)")
_DEFINITION = re.compile(r"^\s*\.macro\s+([\w.]+)", re.MULTILINE | re.IGNORECASE)
_INCLUDE = re.compile(r'\s*\.include\s+"([^"]+)"')
#: A local label that nobody is likely to use.
_LABEL = 987_654
_DEEPEST_INCLUDE = 8


def marked(path: Path, text: str) -> str:
    """The text of a file, with the marker by which the assembler knows its name."""
    return f'# 1 "{quoted(path.as_posix())}"\n{text}'


def _numbered(text: str, folders: list[Path], depth: int = 0) -> Iterator[tuple[str, int, str]]:
    """Each line with its file and number. What `.include` names is taken in, between markers."""
    file, number = "", 0
    for line in text.split("\n"):
        number += 1
        included = _INCLUDE.match(line)
        paths = [folder / included[1] for folder in folders] if included and depth < _DEEPEST_INCLUDE else []
        if path := next(filter(Path.is_file, paths), None):
            yield from _numbered(marked(path, path.read_text("latin-1")), folders, depth + 1)
            yield file, number, f'# {number + 1} "{file}"'
            continue
        yield file, number, line
        if marker := _LINE_MARKER.match(line):
            file, number = marker[2], int(marker[1]) - 1


def with_macro_lines(text: str, folders: list[Path]) -> str | None:
    """Preprocessed assembly in which each instruction of a macro records its line, or None if none does.

    No line moves, and the code stays the same. `folders` are searched for `.include`.
    """
    lines = list(_numbered(text, folders))
    macros = {name.lower() for _, _, line in lines for name in _DEFINITION.findall(line)}
    result, depth, is_in_comment, has_changed = [], 0, False, False
    for file, number, line in lines:
        first = None if is_in_comment else _FIRST_WORD.match(line)
        word = first[1].lower() if first else ""
        depth += {".macro": 1, ".endm": -1}.get(word, 0)
        is_instruction = word[:1].isalpha() and word not in macros and not re.match(r"\s*[\w.]+\s*[=:]", line)
        if depth > 0 and is_instruction:
            entry = f'.4byte {_LABEL}b, {number}; .asciz "{file}"'
            result.append(
                f'{_LABEL}: .pushsection {MACRO_SECTION}, "", %progbits; {entry}; .popsection; {line}'
            )
            has_changed = True
        else:
            result.append(line)
        if "/*" in line or "*/" in line:
            is_in_comment = line.rfind("/*") > line.rfind("*/")
    return "\n".join(result) if has_changed else None
