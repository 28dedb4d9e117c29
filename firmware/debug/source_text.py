"""The text of source lines, and the C macros that they use."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePath

from ...core.errors import MasklabError
from ...core.fileio.text import read_text
from ...core.quoted_paths import unquoted
from .source_lines import Place

#: The package's C and assembly.
SOURCE_FOLDER = Path(__file__).resolve().parents[1] / "src"
_MOST_SOURCE_BYTES = 16 << 20
#: Debug information can name any file on this computer, so only these are read.
_SOURCE_SUFFIXES = (".c", ".h", ".S", ".s", ".i", ".inc", ".cc", ".cpp", ".hpp")
#: A line marker of the preprocessor's. The flag 3 is for a system header.
_MARKER = re.compile(r'# (\d+) "(.*)"([ \d]*)')
_DEFINITION = re.compile(r"#define (\w+)\(")
#: The start of a statement such as `AND(c, a, b);` or `c = AND(a, b);`.
_USE = re.compile(r"(?:return |[^=(;]+= ?)?(\w+) ?\(")


class SourceTexts:
    """The lines of source files. `generated` has the text of each file that masklab wrote, by its name."""

    def __init__(self, generated: Mapping[str, str]) -> None:
        self._generated = generated
        self._files: dict[str, list[str]] = {}

    def _read(self, file: str) -> list[str]:
        if PurePath(file).suffix not in _SOURCE_SUFFIXES:
            return []
        if file.startswith("masklab/firmware/generated/"):
            return self._generated.get(PurePath(file).name, "").split("\n")
        own = file.removeprefix("masklab/firmware/src/")
        path = Path(file) if own == file else SOURCE_FOLDER / own
        try:
            return read_text(path, _MOST_SOURCE_BYTES).split("\n") if path.is_file() else []
        except (OSError, MasklabError):
            return []

    def line(self, file: str, number: int) -> str:
        """A line and any that continue it, with single spaces. It is empty if it cannot be read."""
        if file not in self._files:
            self._files[file] = self._read(file)
        lines, words = self._files[file], list[str]()
        while 0 < number <= len(lines):
            text = lines[number - 1].rstrip()
            words += text.removesuffix("\\").split()
            if not text.endswith("\\"):
                break
            number += 1
        return " ".join(words)


def _definitions(preprocessed: str) -> Iterator[tuple[str, Place]]:
    file, number, is_users = "", 0, False
    for line in preprocessed.split("\n"):
        number += 1
        if marker := _MARKER.fullmatch(line):
            name = unquoted(os.fsdecode(marker[2].encode("latin-1")))
            file, number = posixpath.normpath(name), int(marker[1]) - 1
            is_users = "3" not in marker[3] and not file.startswith("<") and not file.endswith("/masklab.h")
        elif is_users and (definition := _DEFINITION.match(line)):
            yield definition[1], (file, number)


def macros_in(preprocessed: Iterable[str]) -> dict[str, Place]:
    """Where each of the user's macros with parameters is defined, if that is in one place.

    `preprocessed` are C files after the preprocessor, with their definitions kept, as Latin-1.
    """
    places: dict[str, set[Place]] = {}
    for text in preprocessed:
        for name, place in _definitions(text):
            places.setdefault(name, set()).add(place)
    return {name: min(found) for name, found in places.items() if len(found) == 1}


def macro_used_by(line: str) -> str | None:
    """The name in a line that does nothing but call it, and perhaps assign or return its value."""
    if not (use := _USE.match(line)):
        return None
    depth = 1
    for at in range(use.end(), len(line)):
        depth += {"(": 1, ")": -1}.get(line[at], 0)
        if not depth:
            return use[1] if re.fullmatch(r" ?;? ?(//.*|/\*.*)?", line[at + 1 :]) else None
    return use[1]  # its arguments go on in the next line
