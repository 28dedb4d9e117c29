"""What the simulator needs from an ELF file: contents, symbols, marks and source lines."""

import io
import posixpath
import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

from elftools.elf.elffile import ELFFile

#: Headers of one-line helpers. A line in them says less than the line that used the helper.
_HELPERS = ("masklab/firmware/src/ciphers/gates.h", "masklab/firmware/src/ciphers/bits.h")

Place = tuple[str, int]


def _text(value: bytes) -> str:
    return value.decode(errors="replace").replace("\\", "/")


class _Unit:
    """One compilation unit's file names and, on demand, its inlined calls."""

    def __init__(self, dwarf: Any, unit: Any, program: Any) -> None:
        self._dwarf, self._unit = dwarf, unit
        top = unit.get_top_DIE().attributes
        self._base = top["DW_AT_low_pc"].value if "DW_AT_low_pc" in top else 0
        home = _text(top["DW_AT_comp_dir"].value) if "DW_AT_comp_dir" in top else ""
        first = 0 if program["version"] >= 5 else 1  # what files and folders count from
        folders = [home] * first + [_text(folder) for folder in program["include_directory"]]
        self.files = {}
        for number, entry in enumerate(program["file_entry"], first):
            path = posixpath.join(folders[entry.dir_index], _text(entry.name))
            if not re.match(r"masklab/firmware/|[A-Za-z]:/", path):
                path = posixpath.join(home, path)
            self.files[number] = posixpath.normpath(path)

    def _ranges(self, attributes: Any) -> Iterator[range]:
        if "DW_AT_high_pc" in attributes:
            low, high = attributes["DW_AT_low_pc"].value, attributes["DW_AT_high_pc"]
            yield range(low, high.value + (0 if high.form.startswith("DW_FORM_addr") else low))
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
    def callers(self) -> dict[int, Place]:
        """For each address inlined from a helper, the innermost calling line that is not in one."""
        callers = {}
        for die in self._unit.iter_DIEs():  # outer calls come first
            if die.tag == "DW_TAG_inlined_subroutine" and "DW_AT_call_line" in die.attributes:
                place = (
                    self.files[die.attributes["DW_AT_call_file"].value],
                    die.attributes["DW_AT_call_line"].value,
                )
                if place[0] not in _HELPERS and place[1]:
                    for span in self._ranges(die.attributes):
                        callers.update(dict.fromkeys(span[::2], place))
        return callers


class Elf:
    """A linked firmware image."""

    def __init__(self, data: bytes) -> None:
        self._file: Any = ELFFile(io.BytesIO(data))

    @cached_property
    def _symbols(self) -> list[tuple[bytes, range]]:
        table, found = self._file.get_section_by_name(".symtab"), []
        names = table.stringtable.data()
        for offset, value, size, info, _, section in struct.iter_unpack("<IIIBBH", table.data()):
            if section:
                start = value & ~1 if info & 15 == 2 else value  # a function's address has the Thumb bit
                found.append((names[offset : names.index(0, offset)], range(start, start + size)))
        return found

    @property
    def extents(self) -> set[range]:
        """The addresses of each function and each table."""
        return {addresses for _, addresses in self._symbols if addresses}

    @cached_property
    def symbols(self) -> dict[str, range]:
        """The addresses of each defined symbol whose name starts with `masklab_`."""
        return {name.decode(): at for name, at in self._symbols if name.startswith(b"masklab_")}

    @cached_property
    def marks(self) -> list[tuple[int, int]]:
        """The address and kind of each mark, as masklab.h defines them."""
        section = self._file.get_section_by_name(".masklab_marks")
        return [(at & ~1, kind) for at, kind in struct.iter_unpack("<II", section.data())] if section else []

    @cached_property
    def compiler_version(self) -> str:
        section = self._file.get_section_by_name(".comment")
        comments = section.data().decode(errors="replace").split("\0") if section else []
        return next((comment for comment in comments if "GCC" in comment or "clang" in comment), "")

    def flash(self, region: range) -> bytes:
        """What is programmed into `region`, from its start to the last byte used."""
        image = bytearray()
        for segment in self._file.iter_segments("PT_LOAD"):
            if segment["p_filesz"] and segment["p_paddr"] in region:
                start, data = segment["p_paddr"] - region.start, segment.data()
                image += b"\xff" * (start - len(image))
                image[start : start + len(data)] = data
        return bytes(image + b"\xff" * (-len(image) % 4))

    @cached_property
    def _lines(self) -> list[tuple[int, int, _Unit, Place]]:
        """Address ranges with their lines, sorted."""
        if not self._file.has_dwarf_info():
            return []
        dwarf, lines = self._file.get_dwarf_info(), []
        for compilation in dwarf.iter_CUs():
            program = dwarf.line_program_for_CU(compilation)
            if program is None:
                continue
            unit = _Unit(dwarf, compilation, program)
            states = [entry.state for entry in program.get_entries() if entry.state]
            line = 0
            for state, following in pairwise(states):
                if state.line:  # line 0 is code that the compiler merged: keep the line before it
                    file, line = unit.files.get(state.file, ""), state.line
                if line and not state.end_sequence and state.address < following.address:
                    lines.append((state.address, following.address, unit, (file, line)))
        return sorted(lines, key=lambda entry: entry[0])

    def locate(self, address: int) -> Place | None:
        """The source line of the instruction at `address`."""
        index = bisect_right(self._lines, address, key=lambda entry: entry[0]) - 1
        if index < 0 or address >= self._lines[index][1]:
            return None
        _, _, unit, place = self._lines[index]
        return unit.callers.get(address, place) if place[0] in _HELPERS else place
