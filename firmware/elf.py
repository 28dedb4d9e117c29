"""What the simulator needs from an ELF file: contents, symbols, marks and source lines."""

import io
import posixpath
import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import pairwise
from typing import Any

from elftools.elf.elffile import ELFFile

from ..core.errors import MasklabError

#: Headers of one-line helpers. A line in them says less than the line that used the helper.
_HELPERS = ("masklab/firmware/src/ciphers/gates.h", "masklab/firmware/src/ciphers/bits.h")

_MACHINES = {("EM_ARM", 32): "thumb", ("EM_RISCV", 32): "rv32", ("EM_AARCH64", 64): "aarch64"}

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


@contextmanager
def _reading() -> Iterator[None]:
    """The reader fails on a damaged file in every way that Python has."""
    try:
        yield
    except MasklabError:
        raise
    except Exception:
        raise MasklabError("it is no ELF file, or it is damaged or truncated") from None


class Elf:
    """A linked firmware image. Its structure is checked at once, and its debug information never."""

    def __init__(self, data: bytes) -> None:
        with _reading():
            self._file: Any = ELFFile(io.BytesIO(data))
            architecture = _MACHINES.get((self._file["e_machine"], self._file.elfclass))
            if not architecture or not self._file.little_endian:
                raise MasklabError(
                    f"it is for {self._file.get_machine_arch()}, not for a Cortex-M, an RV32 or an AArch64"
                )
            self.architecture, self.entry = architecture, int(self._file["e_entry"])
            if self._file["e_type"] != "ET_EXEC":
                raise MasklabError("it is not linked")
            self._segments: list[tuple[int, range]] = [
                (segment["p_paddr"], range(segment["p_offset"], segment["p_offset"] + segment["p_filesz"]))
                for segment in self._file.iter_segments("PT_LOAD")
                if segment["p_filesz"]
            ]
            self._sections = {
                section.name: range(section["sh_offset"], section["sh_offset"] + section["sh_size"])
                for section in self._file.iter_sections()
                if section["sh_type"] != "SHT_NOBITS"
            }
            spans = [*(span for _, span in self._segments), *self._sections.values()]
            if not self._segments or max(span.stop for span in spans) > len(data):
                raise ValueError
            self._data = data
            self._symbols = self._read_symbols()

    def section(self, name: str) -> range:
        """Where a section lies in the file. It is empty if there is none."""
        return self._sections.get(name, range(0))

    def _content(self, span: range) -> bytes:
        return self._data[span.start : span.stop]

    @property
    def loaded(self) -> list[range]:
        """The addresses that are programmed."""
        return [range(address, address + len(span)) for address, span in self._segments]

    def file_offset(self, address: int) -> int:
        return next(
            span[address - start] for start, span in self._segments if 0 <= address - start < len(span)
        )

    @property
    def is_narrow(self) -> bool:
        """Whether the compiler says that it is for an ARMv6-M."""
        with suppress(Exception):
            for part in self._file.get_section_by_name(".ARM.attributes").iter_subsections():
                for attributes in part.iter_subsubsections():
                    for attribute in attributes.iter_attributes("TAG_CPU_ARCH"):
                        return attribute.value in (11, 12)
        return False

    def _read_symbols(self) -> list[tuple[bytes, range]]:
        names, found = self._content(self.section(".strtab")), []
        table = self._content(self.section(".symtab"))
        if self._file.elfclass == 32:
            rows = list(struct.iter_unpack("<IIIBxH", table))
        else:
            rows = [(row[0], *row[3:], *row[1:3]) for row in struct.iter_unpack("<IBxHQQ", table)]
        for offset, value, size, info, section in rows:
            if section:
                start = value & ~1 if info & 15 == 2 else value  # a function's address has the Thumb bit
                found.append((names[offset : names.index(0, offset)], range(start, start + size)))
        return found

    @property
    def extents(self) -> set[range]:
        """The addresses of each function and each table."""
        return {addresses for _, addresses in self._symbols if addresses}

    def function_at(self, address: int) -> str | None:
        return next((_text(name) for name, addresses in self._symbols if address in addresses), None)

    def variables_in(self, addresses: range, exactly: bool = False) -> list[str]:
        """The names of what lies there. Unless `exactly`, a label without a size reaches to the next."""
        named = [
            (at, _text(name)) for name, at in self._symbols if name and not name.startswith((b"$", b".L"))
        ]
        names = [name for at, name in named if at and at.start < addresses.stop and addresses.start < at.stop]
        before = [(at.start, name) for at, name in named if at.start <= addresses.start]
        if before and not (names or exactly):
            names = [max(before, key=lambda label: (label[0], not label[1].startswith("masklab_")))[1]]
        # Compilers add a function's name or a number to that of a static variable in it.
        return [re.sub(r"^masklab_target\.|\.\d+$", "", name) for name in names]

    @cached_property
    def symbols(self) -> dict[str, range]:
        """The addresses of each defined symbol whose name starts with `masklab_`."""
        return {_text(name): at for name, at in self._symbols if name.startswith(b"masklab_")}

    @cached_property
    def marks(self) -> list[tuple[int, int]]:
        """The address and kind of each mark, as masklab.h defines them."""
        table = self._content(self.section(".masklab_marks"))
        return [(at & ~1, kind) for at, kind in struct.iter_unpack("<II", table[: len(table) & ~7])]

    @cached_property
    def compiler_version(self) -> str:
        comments = _text(self._content(self.section(".comment"))).split("\0")
        return next((comment for comment in comments if "GCC" in comment or "clang" in comment), "")

    def flash(self, region: range) -> bytes:
        """What is programmed into `region`, from its start to the last byte used."""
        image = bytearray()
        for address, span in self._segments:
            if address in region:
                start, data = address - region.start, self._content(span)
                image += b"\xff" * (start - len(image))
                image[start : start + len(data)] = data
        return bytes(image + b"\xff" * (-len(image) % 4))

    @cached_property
    def _lines(self) -> list[tuple[int, int, _Unit, Place]]:
        """Address ranges with their lines, sorted. Debug information that cannot be read gives none."""
        with suppress(MasklabError), _reading():
            return self._read_lines() if self.section(".debug_line") else []
        return []

    def _read_lines(self) -> list[tuple[int, int, _Unit, Place]]:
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
