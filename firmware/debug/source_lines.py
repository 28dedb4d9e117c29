"""From an address to its source line, by an ELF file's debug information."""

import posixpath
import re
import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from ...core.quoted_paths import unquoted

#: The section in which a build notes the line of each instruction in an assembler's macro. An entry is an
#: address, a line and a file's name, which ends in a zero.
MACRO_SECTION = ".debug_masklab_macros"
_MACRO_ENTRY = re.compile(rb"(.{8})([^\0]*)\0", re.DOTALL)
#: clang's assembler leaves a line marker's escapes in the path. These are two of a letter in UTF-8.
_OCTAL_LETTER = re.compile(r"\\3[0-7]{2}\\2[0-7]{2}")
OWN_FILES = "masklab/firmware/"
#: Headers of one-line helpers. A line in them says less than the line that used the helper.
_HELPERS = ("masklab/firmware/src/ciphers/gates.h", "masklab/firmware/src/ciphers/bits.h")
_HEADER = "include/masklab.h"

#: A source file and a line in it.
Place = tuple[str, int]


class Located(NamedTuple):
    """What is known of the source of an instruction. The fields are those of a `CodeLocation`."""

    file: str | None = None
    line: int | None = None
    call_sites: tuple[Place, ...] = ()
    function: str | None = None
    source: str | None = None


def text_of(value: bytes) -> str:
    text = value.decode(errors="replace")
    return unquoted(text) if _OCTAL_LETTER.search(text) else text.replace("\\", "/")


def _is_helper(file: str) -> bool:
    return file in _HELPERS or file.endswith(_HEADER)


class _Unit:
    """One compilation unit's file names and, on demand, its inlined calls."""

    def __init__(self, dwarf: Any, unit: Any, program: Any) -> None:
        self._dwarf = dwarf
        self._unit = unit
        top = unit.get_top_DIE().attributes
        self._base = top["DW_AT_low_pc"].value if "DW_AT_low_pc" in top else 0
        home = text_of(top["DW_AT_comp_dir"].value) if "DW_AT_comp_dir" in top else ""
        folders = [text_of(folder) for folder in program["include_directory"]]
        first = 0
        if program["version"] < 5:  # files count from 1, and folder 0 is not listed
            first = 1
            folders.insert(0, home)
        self.files = {}
        for number, entry in enumerate(program["file_entry"], first):
            path = posixpath.join(folders[entry.dir_index], text_of(entry.name))
            if not re.match(r"masklab/firmware/|[A-Za-z]:/", path):
                path = posixpath.join(home, path)
            self.files[number] = posixpath.normpath(path)

    def _ranges(self, attributes: Any) -> Iterator[range]:
        if "DW_AT_high_pc" in attributes:
            low, high = attributes["DW_AT_low_pc"].value, attributes["DW_AT_high_pc"]
            is_address = high.form.startswith("DW_FORM_addr")  # otherwise it is a length
            yield range(low, high.value if is_address else low + high.value)
        elif "DW_AT_ranges" in attributes:
            base = self._base
            for entry in self._dwarf.range_lists().get_range_list_at_offset(
                attributes["DW_AT_ranges"].value, self._unit
            ):
                if hasattr(entry, "base_address"):
                    base = entry.base_address
                else:
                    offset = 0 if entry.is_absolute else base
                    yield range(offset + entry.begin_offset, offset + entry.end_offset)

    @cached_property
    def _inlined(self) -> list[Any]:
        """The entry of each inlined call. Outer calls come first."""
        return [die for die in self._unit.iter_DIEs() if die.tag == "DW_TAG_inlined_subroutine"]

    @cached_property
    def callers(self) -> dict[int, list[Place]]:
        """For each address in an inlined function, the lines that call it, the outermost first."""
        callers: dict[int, list[Place]] = {}
        for attributes in (die.attributes for die in self._inlined):
            if "DW_AT_call_line" in attributes and attributes["DW_AT_call_line"].value:
                place = self.files[attributes["DW_AT_call_file"].value], attributes["DW_AT_call_line"].value
                for span in self._ranges(attributes):
                    for address in span[::2]:
                        callers.setdefault(address, []).append(place)
        return callers

    def copies_of(self, name: str) -> Iterator[range]:
        """The addresses at which a function is inlined."""
        for die in self._inlined:
            origin = die.get_DIE_from_attribute("DW_AT_abstract_origin").attributes.get("DW_AT_name")
            if origin and origin.value == name.encode():
                yield from filter(None, self._ranges(die.attributes))


class _LineRange(NamedTuple):
    """The addresses from `start` up to `stop` hold the code of one source line."""

    start: int
    stop: int
    unit: _Unit
    place: Place


def _read_lines(dwarf: Any) -> list[_LineRange]:
    lines = []
    for compilation in dwarf.iter_CUs():
        program = dwarf.line_program_for_CU(compilation)
        if program is None:
            continue
        unit = _Unit(dwarf, compilation, program)
        states = [entry.state for entry in program.get_entries() if entry.state]
        line = 0
        begins_sequence, is_discarded = True, False
        for state, following in pairwise(states):
            # The linker puts the lines of discarded code at address 0, where some chips have flash.
            is_discarded = state.address == 0 if begins_sequence else is_discarded
            begins_sequence = state.end_sequence
            if state.line:  # line 0 is code that the compiler merged: keep the line before it
                file, line = unit.files.get(state.file, ""), state.line
            if line and not (state.end_sequence or is_discarded) and state.address < following.address:
                lines.append(_LineRange(state.address, following.address, unit, (file, line)))
    return sorted(lines, key=lambda entry: entry.start)


class SourceLines:
    """The lines of one ELF file. `dwarf` is pyelftools' reader, and `macros` is its `MACRO_SECTION`."""

    def __init__(self, dwarf: Any, macros: bytes) -> None:
        self._lines = _read_lines(dwarf) if dwarf else []
        self._in_macros: dict[int, Place] = {}
        for numbers, file in _MACRO_ENTRY.findall(macros):
            address, line = struct.unpack("<II", numbers)
            self._in_macros[address & ~1] = posixpath.normpath(text_of(file)), line

    def places(self, address: int) -> list[Place]:
        """The line of an instruction and then, in the user's macro or inlined function, each use's."""
        index = bisect_right(self._lines, address, key=lambda entry: entry.start) - 1
        if index < 0 or address >= self._lines[index].stop:
            return []
        _, _, unit, place = self._lines[index]
        if address in self._in_macros:
            return list(dict.fromkeys([self._in_macros[address], place]))
        if place[0].startswith(OWN_FILES) and not _is_helper(place[0]):
            return [place]
        chain = [place, *reversed(unit.callers.get(address, ()))]
        chain = [each for each in chain if not _is_helper(each[0])] or [place]
        return chain[:1] if chain[0][0].startswith(OWN_FILES) else chain

    def first_addresses(self) -> dict[Place, int]:
        """Where the code of each line begins."""
        return {line.place: line.start for line in reversed(self._lines)}

    def is_inlined(self, name: str, holds_code: Callable[[int], bool]) -> bool:
        """Whether a copy of that function lies inside another, at an address that `holds_code`."""
        units = {line.unit for line in self._lines}
        return any(holds_code(span.start) for unit in units for span in unit.copies_of(name))
