"""Reading an ELF file: its contents, symbols, marks and source lines."""

import difflib
import io
import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from ..core.errors import MasklabError
from ..core.integers import round_up
from .architectures import ARCHITECTURES
from .debug.calls import called_addresses
from .debug.prototypes import Prototype, find_prototype
from .debug.source_lines import MACRO_SECTION, OWN_FILES, Located, Place, SourceLines, text_of

_MACHINES = {(each.elf_machine, each.elf_bits): name for name, each in ARCHITECTURES.items()}
#: The values of the build attribute Tag_CPU_arch for ARMv6-M and ARMv6S-M.
_ARMV6M_TAGS = (11, 12)
#: The lowest bit of a function's address says that it is Thumb code.
_THUMB_BIT = 1
#: An entry of the section .masklab_marks: an address and a kind.
_MARK = struct.Struct("<II")
#: What flash holds where nothing is programmed.
_ERASED = b"\xff"
_LARGEST_SECTION = 64 << 20


class _Symbol(NamedTuple):
    name: str
    addresses: range
    is_code: bool
    is_global: bool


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
    """A linked firmware image. Its structure is checked at once, and its debug information never.

    `linked` is a second ELF file, whose code lies beside it in flash.
    """

    def __init__(self, data: bytes, linked: bytes = b"") -> None:
        self._linked = Elf(linked) if linked else None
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
            self._sections = {
                section.name: range(section["sh_offset"], section["sh_offset"] + section["sh_size"])
                for section in self._file.iter_sections()
                if section["sh_type"] != "SHT_NOBITS"
            }
            self._segments = list(self._read_segments())
            spans = [*(span for _, span in self._segments), *self._sections.values()]
            if not self._segments or max(span.stop for span in spans) > len(data):
                raise ValueError
            self._data = data
            self._symbols = self._read_symbols()
        if self._linked:
            self._symbols += (each for each in self._linked._symbols if not each.name.startswith("masklab_"))

    def _read_segments(self) -> Iterator[tuple[int, range]]:
        """The address of each stretch that is programmed, and its place in the file."""
        first_section = min((span.start for span in self._sections.values() if span), default=0)
        for segment in self._file.iter_segments("PT_LOAD"):
            start, stop = segment["p_offset"], segment["p_offset"] + segment["p_filesz"]
            # Where there is room before the code, a linker puts the file's own headers in the segment.
            headers = first_section if start == 0 else 0
            if span := range(start + headers, stop):
                yield segment["p_paddr"] + headers, span

    def contents(self, writable: bool) -> list[tuple[int, bytes]]:
        """The address and the first content of each section in memory that is writable, or that is not."""
        with _reading():
            return [
                (section["sh_addr"], section.data())
                for section in self._file.iter_sections()
                if section["sh_flags"] & SH_FLAGS.SHF_ALLOC
                and bool(section["sh_flags"] & SH_FLAGS.SHF_WRITE) == writable
                and section["sh_type"] in ("SHT_PROGBITS", "SHT_NOBITS")
                and 0 < section["sh_size"] <= _LARGEST_SECTION
            ]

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
    def names_processor(self) -> bool:
        return self._file.get_section_by_name(".ARM.attributes") is not None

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
        sections = enumerate(self._file.iter_sections())
        executable = {number for number, section in sections if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR}
        symbols = []
        for symbol in table.iter_symbols():
            if symbol["st_shndx"] == "SHN_UNDEF":
                continue
            if symbol["st_name"] >= len(self.section(".strtab")):
                raise ValueError("a symbol's name is outside the table of names")
            start = symbol["st_value"]
            if symbol["st_info"]["type"] == "STT_FUNC":
                start &= ~_THUMB_BIT
            is_code = symbol["st_shndx"] in executable and symbol["st_info"]["type"] in (
                "STT_FUNC",
                "STT_NOTYPE",
            )
            is_global = symbol["st_info"]["bind"] != "STB_LOCAL"
            symbols.append(_Symbol(symbol.name, range(start, start + symbol["st_size"]), is_code, is_global))
        return symbols

    @property
    def extents(self) -> set[range]:
        """The addresses of each function and each table."""
        return {symbol.addresses for symbol in self._symbols if symbol.addresses}

    def function_at(self, address: int) -> str | None:
        """The name of the function or table that holds `address`."""
        return next((symbol.name for symbol in self._symbols if address in symbol.addresses), None)

    def size_at(self, address: int) -> int:
        """The size of the function that starts there, or 0 if that is not known."""
        return max(
            (len(each.addresses) for each in self._symbols if each.addresses.start == address), default=0
        )

    @cached_property
    def _called(self) -> set[int]:
        called = self._linked._called.copy() if self._linked else set()
        for address, span in self._segments:
            called |= called_addresses(self.architecture, address, self._content(span))
        return called

    @cached_property
    def _routines(self) -> list[_Symbol]:
        """Functions, and the labels in assembly that are global or are called, by address."""
        named = (each for each in self._symbols if each.is_code and not each.name.startswith(("$", ".L")))
        routines = (
            each for each in named if each.addresses or each.is_global or each.addresses.start in self._called
        )
        return sorted(routines, key=lambda each: (each.addresses.start, len(each.addresses), each.name))

    def routine_at(self, address: int) -> str | None:
        """The name of the function that an instruction belongs to, without what a compiler adds to a copy."""
        index = bisect_right(self._routines, address, key=lambda each: each.addresses.start) - 1
        if index < 0:
            return None
        name, addresses, _, _ = self._routines[index]
        return name.partition(".")[0] if not addresses or address in addresses else None

    def variables_in(self, addresses: range, exactly: bool = False) -> list[str]:
        """The names of what lies there. Unless `exactly`, a label without a size reaches to the next."""
        # Names that start with $ or .L are the assembler's own.
        named = [
            (name, span) for name, span, _, _ in self._symbols if name and not name.startswith(("$", ".L"))
        ]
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
        return {name: addresses for name, addresses, _, _ in self._symbols if name.startswith("masklab_")}

    @cached_property
    def marks(self) -> list[tuple[int, int]]:
        """The address and kind of each mark, as masklab.h defines them."""
        table = self._content(self.section(".masklab_marks"))
        whole_entries = table[: len(table) - len(table) % _MARK.size]
        own = [(address & ~_THUMB_BIT, kind) for address, kind in _MARK.iter_unpack(whole_entries)]
        return own + self._linked.marks if self._linked else own

    @cached_property
    def compiler_version(self) -> str:
        comments = text_of(self._content(self.section(".comment"))).split("\0")
        return next((comment for comment in comments if "GCC" in comment or "clang" in comment), "")

    def flash(self, region: range) -> bytes:
        """What is programmed into `region`, from its start to the last byte used."""
        image = bytearray()
        parts = [(address, self._content(span)) for address, span in self._segments]
        for address, content in parts + (self._linked.contents(writable=False) if self._linked else []):
            if address in region:
                start = address - region.start
                image = image.ljust(start, _ERASED)
                image[start : start + len(content)] = content
        return bytes(image.ljust(round_up(len(image), 4), _ERASED))

    @cached_property
    def _dwarf(self) -> Any:
        return self._file.get_dwarf_info()

    @cached_property
    def _lines(self) -> SourceLines:
        """Debug information that cannot be read gives no lines."""
        macros = self._content(self.section(MACRO_SECTION))
        with suppress(MasklabError), _reading():
            return SourceLines(self._dwarf if self.section(".debug_line") else None, macros)
        return SourceLines(None, b"")

    def places(self, address: int) -> list[Place]:
        """The source line of an instruction and then, in a macro or an inlined function, that of its use."""
        with suppress(MasklabError), _reading():
            if places := self._lines.places(address):
                return places
        return self._linked.places(address) if self._linked else []

    @cached_property
    def line_addresses(self) -> dict[Place, int]:
        """Where the code of each source line begins, unless the linker has dropped it."""
        return {place: at for place, at in self._lines.first_addresses().items() if self._holds_code(at)}

    def locate(self, address: int) -> Located:
        """The function and the source line of the instruction at `address`, without that line's text."""
        function = self.routine_at(address)
        if not (places := self.places(address)):
            return Located(function=function)
        return Located(*places[0], tuple(places[1:]), function)

    def prototype(self, name: str) -> Prototype | None:
        """That of a C function, if the debug information has it."""
        with suppress(MasklabError), _reading():
            if self.section(".debug_info") and (found := find_prototype(self._dwarf, name)):
                return found
        return self._linked.prototype(name) if self._linked else None

    def entries_of(self, name: str) -> list[int]:
        """The address of each function or label of that name, globals first, and of a compiler's copies."""
        copies = re.compile(rf"{re.escape(name)}(\.(constprop|isra|part|lto_priv|llvm|specialized)\.\d+)*")
        found = [symbol for symbol in self._symbols if symbol.is_code and copies.fullmatch(symbol.name)]
        found.sort(key=lambda symbol: (symbol.name != name, not symbol.is_global))
        return list(dict.fromkeys(symbol.addresses.start & ~_THUMB_BIT for symbol in found))

    def has_changed_copy(self, name: str) -> bool:
        """Whether the compiler has made a copy of that function, which may take other parameters."""
        return any(each.is_code and each.name.startswith(f"{name}.") for each in self._symbols)

    def addresses_of(self, name: str) -> set[int]:
        """Those of all the symbols of that name. Several files may each have a static one."""
        return {symbol.addresses.start for symbol in self._symbols if symbol.name == name}

    @property
    def users_functions(self) -> list[str]:
        """The names of the functions that masklab has not added, in order."""
        if self._linked:
            return self._linked.users_functions
        places = ((name, self.places(addresses.start)) for name, addresses, _, _ in self._routines)
        names = {name.partition(".")[0] for name, at in places if not (at and at[0][0].startswith(OWN_FILES))}
        return sorted(name for name in names if not name.startswith("masklab_"))

    @property
    def used_names(self) -> list[str]:
        """The names of its functions, and of the symbols that it lacks."""
        with _reading():
            symbols = (
                each for table in self._file.iter_sections("SHT_SYMTAB") for each in table.iter_symbols()
            )
            lacking = [each.name for each in symbols if each["st_shndx"] == "SHN_UNDEF" and each.name]
        return [*(each.name for each in self._routines), *lacking]

    def address_of(self, name: str) -> int | None:
        return next((symbol.addresses.start for symbol in self._symbols if symbol.name == name), None)

    def is_inlined(self, name: str) -> bool:
        """Whether the debug information shows a copy of that function inside another."""
        with suppress(MasklabError), _reading():
            if name.encode() in self._data and self._lines.is_inlined(name, self._holds_code):
                return True
        return bool(self._linked and self._linked.is_inlined(name))

    def _holds_code(self, address: int) -> bool:
        return address > 1 and any(address in span for span in self.loaded)  # what a link drops gets 0 or 1

    def require_every_call_of(self, name: str) -> None:
        """Refuse a function that has no entry, or whose code also runs where it is not called."""
        if self.is_inlined(name):
            raise MasklabError(
                f"the compiler has inlined {name}, so not all its uses are calls; "
                'add `cflags="-fno-inline"`, or mark it __attribute__((noinline))'
            )
        if not self.entries_of(name):
            known = (symbol.name for symbol in self._symbols if symbol.is_code)
            hint = "".join(f" (did you mean {near}?)" for near in difflib.get_close_matches(name, known, n=1))
            raise MasklabError(f"the code has no function {name}{hint}, or nothing calls it")
