"""A function in an ELF file that is already linked. The harness is linked into the memory beside it."""

from dataclasses import dataclass, replace
from pathlib import Path

from ...core.errors import MasklabError
from ...core.integers import round_up
from ..elf import Elf
from ..function import Function
from ..platforms import Platform, get_platform

_HARNESS_FLASH = 24 << 10
_HARNESS_RAM = 640 << 10
#: The most that its code, or its data, may be spread over.
_WIDEST_SPAN = 8 << 20
#: The vectors' alignment, which also suits any variable.
_ALIGNMENT = 256
#: Where the simulated chips have peripherals.
_TAKEN = {"thumb": range(0x4000_0000, 1 << 32), "rv32": range(0x1000_0000, 0x1004_0000)}


@dataclass(frozen=True)
class LinkedElf:
    """The user's file, and the platform that has both it and the harness in its memory."""

    data: bytes
    platform: Platform
    #: The address of each function that is called, and of RISC-V's global pointer.
    addresses: dict[str, int]
    #: C that gives its variables their first values, since its own start-up code never runs.
    start_up: str


def _span(sections: list[tuple[int, bytes]]) -> range:
    start = min(address for address, _ in sections)
    return range(start & -4, round_up(max(address + len(content) for address, content in sections), 4))


def _overlap(a: range, b: range) -> bool:
    return a.start < b.stop and b.start < a.stop


def _default_platform(elf: Elf) -> Platform:
    if elf.architecture == "thumb":
        return get_platform("cortex-m0" if elf.is_armv6m else "cortex-m4")
    return get_platform(elf.architecture)


def _platform_around(elf: Elf, base: Platform) -> Platform:
    """The harness's code goes after the file's if there is room, and otherwise before it."""
    variables = elf.contents(writable=True)
    code = _span(elf.contents(writable=False))
    data = _span(variables) if variables else range(base.ram.start, base.ram.start)
    if max(len(code), len(data)) > _WIDEST_SPAN:
        raise MasklabError(f"its code or its variables are spread over more than {_WIDEST_SPAN >> 20} MB")
    harness_ram = round_up(data.stop, _ALIGNMENT)
    ram = range(data.start, harness_ram + _HARNESS_RAM)
    room = round_up(_HARNESS_FLASH + sum(len(content.rstrip(b"\0")) for _, content in variables), _ALIGNMENT)
    for origin in (round_up(code.stop, _ALIGNMENT), (code.start & -_ALIGNMENT) - room):
        flash = range(min(origin, code.start), max(origin + room, code.stop))
        is_free = not any(_overlap(part, _TAKEN[base.architecture]) for part in (flash, ram))
        if origin >= 0 and is_free and not _overlap(flash, ram) and max(flash.stop, ram.stop) < 1 << 32:
            return replace(base, flash=flash, ram=ram, entry=origin, harness_ram=harness_ram, programmer=None)
    raise MasklabError(
        f"there is no room for its code at {code.start:#010x} and its variables at {data.start:#010x}"
    )


def _start_up(elf: Elf) -> str:
    lines = [
        "#include <string.h>",
        "__attribute__((constructor)) static void masklab_first_values(void)",
        "{",
    ]
    for number, (address, content) in enumerate(elf.contents(writable=True)):
        lines.append(f"    memset((void *){address:#x}, 0, {len(content)});")
        if values := content.rstrip(b"\0"):
            lines.append(
                f"    static const unsigned char values{number}[] = {{{','.join(map(str, values))}}};"
            )
            lines.append(f"    memcpy((void *){address:#x}, values{number}, sizeof values{number});")
    return "\n".join([*lines, "}", ""])


def _require_generator(elf: Elf, name: str) -> None:
    if not (entries := elf.entries_of(name)):
        raise MasklabError(f"it has no generator {name}; that may be misspelt, or inlined")
    if not all(map(elf.places, entries)):
        raise MasklabError(f"it has no debug information to show whether {name} is inlined; build it with -g")


def open_linked(path: Path, data: bytes, function: Function, platform: str | None) -> LinkedElf:
    """Check that the file holds the function. A named `platform` gives the processor, but not the memory."""
    try:
        elf = Elf(data)
        base = get_platform(platform) if platform else _default_platform(elf)
        base.require_model()
        if base.architecture != elf.architecture:
            raise MasklabError(f"it is {elf.architecture} code, which {base.name} cannot run")
        addresses = {}
        for call in function.calls:
            entries = elf.entries_of(call.symbol)
            if elf.address_of(call.symbol) is None or not entries:
                raise MasklabError(
                    f"it has no function {call.symbol}; it may be stripped, or have inlined it"
                )
            if len(elf.addresses_of(call.symbol)) > 1:
                raise MasklabError(f"it has several functions called {call.symbol}")
            addresses[call.symbol] = entries[0]
        for name in (*function.word_generators, *function.byte_generators):
            _require_generator(elf, name)
        addresses["__global_pointer$"] = elf.address_of("__global_pointer$") or 0
        return LinkedElf(data, _platform_around(elf, base), addresses, _start_up(elf))
    except MasklabError as error:
        raise MasklabError(f"cannot use {path}: {error}") from None
