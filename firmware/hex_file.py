"""Firmware in an Intel HEX file. It is wrapped in an ELF file that has its bytes, and no symbols."""

import io
import struct
from pathlib import Path

from intelhex import IntelHex, IntelHexError

from ..core.errors import MasklabError
from ..core.fileio.text import detect, plain_lines
from .platforms import get_platform

_HEADER, _SEGMENT = struct.Struct("<16sHHIIIIIHHHHHH"), struct.Struct("<8I")
#: A little-endian file of 32 bits, that is an executable. Then a segment that is loaded, and is code.
_IDENTITY, _EXECUTABLE, _LOADED, _READ_AND_EXECUTE = b"\x7fELF\x01\x01\x01", 2, 1, 5
_MACHINES = {"thumb": 40, "rv32": 243}
_MOST_SEGMENTS = 1000
_LAST_RECORD = ":00000001FF"
#: A Cortex-M's first word is the top of its stack, in its RAM.
_ARM_STACKS = range(0x2000_0000, 0x2010_0001)


def _segments(path: Path, data: bytes) -> list[tuple[int, bytes]]:
    records = plain_lines(str(detect(data, str(path)))).upper().split()
    try:
        memory = IntelHex(io.StringIO("\n".join(records)))
    except (IntelHexError, ValueError) as error:
        raise MasklabError(f"{path} is no Intel HEX file, or it is damaged: {error}") from None
    spans = memory.segments()
    if not 0 < len(spans) <= _MOST_SEGMENTS or spans[-1][1] > 1 << 32:
        raise MasklabError(f"{path} holds no code, or holds it in over {_MOST_SEGMENTS:,} pieces")
    if records[-1] != _LAST_RECORD:
        raise MasklabError(f"{path} is truncated: it has no last record; copy it again")
    return [(start, memory.gets(start, stop - start)) for start, stop in spans]


def elf_from_hex(path: Path, data: bytes, platform: str | None) -> bytes:
    """Unless a platform is named, the code is taken for Arm's if it begins with a table of vectors."""
    segments = _segments(path, data)
    architecture = "thumb" if int.from_bytes(segments[0][1][:4], "little") in _ARM_STACKS else "rv32"
    if platform is not None:
        get_platform(platform).require_model()
        architecture = get_platform(platform).architecture
    offset = _HEADER.size + len(segments) * _SEGMENT.size
    table = b""
    for address, content in segments:
        table += _SEGMENT.pack(
            _LOADED, offset, address, address, len(content), len(content), _READ_AND_EXECUTE, 1
        )
        offset += len(content)
    sizes = _HEADER.size, _SEGMENT.size, len(segments), 0, 0, 0
    header = _HEADER.pack(_IDENTITY, _EXECUTABLE, _MACHINES[architecture], 1, 0, _HEADER.size, 0, 0, *sizes)
    return header + table + b"".join(content for _, content in segments)
