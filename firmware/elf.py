"""Reading an ELF file: its contents, symbols, marks and source lines."""

import io
import posixpath
import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

from ..core.errors import MasklabError
from ..core.integers import round_up
from .architectures import ARCHITECTURES

#: Headers of one-line helpers. A line in them says less than the line that used the helper.
_HELPERS = ("masklab/firmware/src/ciphers/gates.h", "masklab/firmware/src/ciphers/bits.h")

_MACHINES = {(each.elf_machine, each.elf_bits): name for name, each in ARCHITECTURES.items()}
#: The values of the build attribute Tag_CPU_arch for ARMv6-M and ARMv6S-M.
_ARMV6M_TAGS = (11, 12)
#: The lowest bit of a function's address says that it is Thumb code.
_THUMB_BIT = 1
#: An entry of the section .masklab_marks: an address and a kind.
_MARK = struct.Struct("<II")
#: What flash holds where nothing is programmed.
_ERASED = b"\xff"

#: A source file and a line in it.
Place = tuple[str, int]


class _Symbol(NamedTuple):
    name: str
    addresses: range


def _text(value: bytes) -> str:
    return value.decode(errors="replace").replace("\\", "/")


class _Unit:
    """One compilation unit's file names and, on demand, its inlined calls."""

    def __init__(self, dwarf: Any, unit: Any, program: Any) -> None:
        self._dwarf = dwarf
        self._unit = unit
        top = unit.get_top_DIE().attributes
        self._base = top["DW_AT_low_pc"].value if "DW_AT_low_pc" in top else 0
        home = _text(top["DW_AT_comp_dir"].value) if "DW_AT_comp_dir" in top else ""
        folders = [_text(folder) for folder in program["include_directory"]]
        first = 0
        if program["version"] < 5:  # files count from 1, and folder 0 is not listed
            first = 1
            folders.insert(0, home)
        self.files = {}
        for number, entry in enumerate(program["file_entry"], first):
            path = posixpath.join(folders[entry.dir_index], _text(entry.name))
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


class _LineRange(NamedTuple):
    """The addresses from `start` up to `stop` hold the code of one source line."""

    start: int
    stop: int
    unit: _Unit
    place: Place


@contextmanager
def _reading() -> Iterator[None]:
    """Turn any failure into one message. On a damaged file, pyelftools fails in every way that Python has."""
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
            self.architecture = architecture
            self.entry = int(self._file["e_entry"])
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
        """Where the byte that is programmed at `address` lies in the file."""
        return next(
            span[address - start] for start, span in self._segments if 0 <= address - start < len(span)
        )

    @property
    def is_armv6m(self) -> bool:
        """Whether the compiler says that it is for an ARMv6-M."""
        with suppress(Exception):
            for part in self._file.get_section_by_name(".ARM.attributes").iter_subsections():
                for attributes in part.iter_subsubsections():
                    for attribute in attributes.iter_attributes("TAG_CPU_ARCH"):
                        return attribute.value in _ARMV6M_TAGS
        return False

    def _read_symbols(self) -> list[_Symbol]:
        """The defined symbols. A stripped file has none."""
        if not self.section(".symtab"):
            return []
        table = self._file.get_section_by_name(".symtab")
        if table["sh_entsize"] != self._file.structs.Elf_Sym.sizeof():
            raise ValueError("the symbols have the wrong size")
        symbols = []
        for symbol in table.iter_symbols():
            if symbol["st_shndx"] == "SHN_UNDEF":
                continue
            if symbol["st_name"] >= len(self.section(".strtab")):
                raise ValueError("a symbol's name is outside the table of names")
            start = symbol["st_value"]
            if symbol["st_info"]["type"] == "STT_FUNC":
                start &= ~_THUMB_BIT
            symbols.append(_Symbol(symbol.name, range(start, start + symbol["st_size"])))
        return symbols

    @property
    def extents(self) -> set[range]:
        """The addresses of each function and each table."""
        return {addresses for _, addresses in self._symbols if addresses}

    def function_at(self, address: int) -> str | None:
        """The name of the function or table that holds `address`."""
        return next((name for name, addresses in self._symbols if address in addresses), None)

    def variables_in(self, addresses: range, exactly: bool = False) -> list[str]:
        """The names of what lies there. Unless `exactly`, a label without a size reaches to the next."""
        # Names that start with $ or .L are the assembler's own.
        named = [(name, span) for name, span in self._symbols if name and not name.startswith(("$", ".L"))]
        names = [
            name
            for name, span in named
            if span and span.start < addresses.stop and addresses.start < span.stop
        ]
        earlier = [(span.start, name) for name, span in named if span.start <= addresses.start]
        if earlier and not names and not exactly:
            # The nearest label. Of several at one address, the user's says more than the harness's.
            _, nearest = max(earlier, key=lambda label: (label[0], not label[1].startswith("masklab_")))
            names = [nearest]
        # Compilers add a function's name or a number to that of a static variable in it.
        return [re.sub(r"^masklab_target\.|\.\d+$", "", name) for name in names]

    @cached_property
    def symbols(self) -> dict[str, range]:
        """The addresses of each defined symbol whose name starts with `masklab_`."""
        return {name: addresses for name, addresses in self._symbols if name.startswith("masklab_")}

    @cached_property
    def marks(self) -> list[tuple[int, int]]:
        """The address and kind of each mark, as masklab.h defines them."""
        table = self._content(self.section(".masklab_marks"))
        whole_entries = table[: len(table) - len(table) % _MARK.size]
        return [(address & ~_THUMB_BIT, kind) for address, kind in _MARK.iter_unpack(whole_entries)]

    @cached_property
    def compiler_version(self) -> str:
        comments = _text(self._content(self.section(".comment"))).split("\0")
        return next((comment for comment in comments if "GCC" in comment or "clang" in comment), "")

    def flash(self, region: range) -> bytes:
        """What is programmed into `region`, from its start to the last byte used."""
        image = bytearray()
        for address, span in self._segments:
            if address in region:
                start = address - region.start
                image = image.ljust(start, _ERASED)
                image[start : start + len(span)] = self._content(span)
        return bytes(image.ljust(round_up(len(image), 4), _ERASED))

    @cached_property
    def _lines(self) -> list[_LineRange]:
        """Address ranges with their lines, sorted. Debug information that cannot be read gives none."""
        with suppress(MasklabError), _reading():
            return self._read_lines() if self.section(".debug_line") else []
        return []

    def _read_lines(self) -> list[_LineRange]:
        dwarf = self._file.get_dwarf_info()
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

    def locate(self, address: int) -> Place | None:
        """The source line of the instruction at `address`."""
        index = bisect_right(self._lines, address, key=lambda entry: entry.start) - 1
        if index < 0 or address >= self._lines[index].stop:
            return None
        _, _, unit, place = self._lines[index]
        return unit.callers.get(address, place) if place[0] in _HELPERS else place
