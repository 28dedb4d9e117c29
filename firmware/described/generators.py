"""Supplying the random generators that a description names.

Each name becomes a weak alias of a routine in the harness. A definition in the user's C is made weak too,
so that the compiler does not look into it and the linker drops it. In other files, its first instruction is
changed into a jump to that routine. That reaches every use only if it was not inlined, so it is refused
unless that is known.
"""

import re
import struct
from collections.abc import Callable, Mapping
from dataclasses import replace

from ...core.errors import MasklabError
from ..elf import Elf
from ..function import Function
from ..image import Image

_WORD = "masklab_random_word"
_BY_LENGTH = {"uint32": "masklab_random_fill32", "uint64": "masklab_random_fill64"}
_LOCAL = re.compile(r"\b(static|(__)?(always_|gnu_)?inline(__)?)\b")
#: The largest distance of a RISC-V JAL, and the register that a longer jump may use.
_JAL_REACH, _T1 = 1 << 20, 6


def _length_type(name: str, c_text: str) -> str:
    """SUPERCOP's `randombytes` takes an unsigned long long, and most others a size_t."""
    declared = re.search(rf"\b{re.escape(name)}\s*\([^(),]*\*[^(),]*,([^(),]*)\)", c_text)
    return "uint64" if declared and re.search(r"long\s+long|64", declared[1]) else "uint32"


def made_global(c_text: str, name: str) -> str:
    """C after the preprocessor, in which a static or inline function of that name is an ordinary one."""
    for use in reversed(list(re.finditer(rf"\b{re.escape(name)}\s*\(", c_text))):
        start = max(c_text.rfind(ending, 0, use.start()) for ending in ";{}") + 1
        lines = c_text[start : use.start()].split("\n")
        head = "\n".join(line if line.startswith("#") else _LOCAL.sub("", line) for line in lines)
        c_text = c_text[:start] + head + c_text[use.start() :]
    return c_text


def aliases_of(function: Function, c_text: Callable[[], str]) -> dict[str, str]:
    """The routine for each generator. `c_text` gives the user's C files, after the preprocessor."""
    aliases = dict.fromkeys(function.word_generators, _WORD)
    given = function.byte_generator if isinstance(function.byte_generator, Mapping) else {}
    for name in function.byte_generators:
        length = given.get(name) or _length_type(name, c_text())
        if length not in _BY_LENGTH:
            raise MasklabError(
                f'the type of the length of {name} must be "uint32" or "uint64", not {length!r}'
            )
        aliases[name] = _BY_LENGTH[length]
    return aliases


def length_types(aliases: Mapping[str, str]) -> dict[str, str]:
    """The type of the length that each of the generators of bytes takes."""
    return {
        name: length
        for name, routine in aliases.items()
        for length in _BY_LENGTH
        if _BY_LENGTH[length] == routine
    }


def replaced_code(image: Image) -> set[int]:
    """The addresses in the user's own generators that may hold the jump to the harness's."""
    function, elf = image.function, image.parsed
    names = [*function.word_generators, *function.byte_generators] if function else []
    entries = (at for name in names for at in elf.entries_of(name))
    is_armv6m = image.platform.processor.is_armv6m
    return {
        at for entry in entries for at in range(entry, entry + len(_thumb_jump(entry, entry, is_armv6m, 0)))
    }


def _thumb_jump(at: int, to: int, is_armv6m: bool, register: int) -> bytes:
    if is_armv6m:  # ldr register, [pc]; bx register; and the address, on a word's boundary
        padding = at % 4
        load, jump = 0x4800 | (register << 8) | (padding // 2), 0x4700 | (register << 3)
        return struct.pack("<HH", load, jump) + bytes(padding) + struct.pack("<I", to | 1)
    offset = (to - at - 4) >> 1  # B.W
    sign, first, second = ((offset >> bit) & 1 for bit in (23, 22, 21))
    low = 0x9000 | ((first ^ sign ^ 1) << 13) | ((second ^ sign ^ 1) << 11) | (offset & 0x7FF)
    return struct.pack("<HH", 0xF000 | (sign << 10) | ((offset >> 11) & 0x3FF), low)


def _rv32_jump(at: int, to: int) -> bytes:
    offset = to - at
    if -_JAL_REACH <= offset < _JAL_REACH:
        fields = ((offset >> 20) & 1, 31), ((offset >> 1) & 0x3FF, 21), ((offset >> 11) & 1, 20)
        return struct.pack("<I", sum(value << shift for value, shift in fields) | (offset & 0xFF000) | 0x6F)
    upper = (offset + 0x800) & 0xFFFF_F000  # AUIPC and JALR
    return struct.pack("<II", upper | (_T1 << 7) | 0x17, ((offset & 0xFFF) << 20) | (_T1 << 15) | 0x67)


def _patched(data: bytes, address: int, code: bytes) -> bytes:
    elf = Elf(data)
    if not any(address in span for span in elf.loaded):
        return data
    offset = elf.file_offset(address)
    return data[:offset] + code + data[offset + len(code) :]


def _require_suitable(elf: Elf, name: str, routine: str) -> None:
    """Refuse a generator whose prototype is not the routine's, if that is known."""
    if (prototype := elf.prototype(name)) is None:
        return
    types = [(parameter.type.kind, parameter.type.size) for parameter in prototype.parameters]
    if routine == _WORD:
        if types or (prototype.result.kind, prototype.result.size) != ("integer", 4):
            raise MasklabError(
                f"a `word_generator` is like uint32_t rng32(void), not {prototype.declaring(name)}"
            )
    elif [kind for kind, _ in types] != ["pointer", "integer"]:
        raise MasklabError(
            f"a `byte_generator` is like randombytes(buffer, length), not {prototype.declaring(name)}"
        )
    elif _BY_LENGTH[length := "uint64" if types[1][1] == 8 else "uint32"] != routine:
        raise MasklabError(
            f'the length of {name} is a {length}; write byte_generator={{"{name}": "{length}"}}'
        )


def _require_only_calls(elf: Elf, name: str) -> None:
    """Refuse a generator of which the compiler has made copies."""
    if elf.is_inlined(name) or elf.has_changed_copy(name):
        raise MasklabError(
            f"the compiler has inlined or specialised the generator {name}, so it cannot be replaced; "
            "give its C file in place of the compiled one, or compile it apart from its callers"
        )


def redirect(image: Image, aliases: Mapping[str, str]) -> Image:
    """The image, in which each of the user's own generators jumps to the harness's."""
    elf, processor = image.parsed, image.platform.processor
    own, linked = image.elf, image.linked
    for name, routine in aliases.items():
        _require_suitable(elf, name, routine)
        _require_only_calls(elf, name)
        to = elf.entries_of(routine)[0]
        for at in (entry for entry in elf.entries_of(name) if entry != to):
            if processor.architecture == "rv32":
                code = _rv32_jump(at, to)
            else:
                code = _thumb_jump(at, to, processor.is_armv6m, register=0 if routine == _WORD else 3)
            if 0 < elf.size_at(at) < len(code):
                raise MasklabError(f"your {name} is too short to be replaced; leave its definition out")
            own = _patched(own, at, code)
            linked = linked and _patched(linked, at, code)
    return replace(image, elf=own, linked=linked)
