"""Firmware in an Intel HEX file. It is wrapped in an ELF file that has its bytes, and no symbols."""

import re
import struct
from pathlib import Path

from ...core.errors import MasklabError
from ...core.fileio.text import detect, plain_lines
from ..platforms import get_platform

_HEADER, _SEGMENT = struct.Struct("<16sHHIIIIIHHHHHH"), struct.Struct("<8I")
#: A little-endian file of 32 bits, that is an executable. Then a segment that is loaded, and is code.
_IDENTITY, _EXECUTABLE, _LOADED, _READ_AND_EXECUTE = b"\x7fELF\x01\x01\x01", 2, 1, 5
_MACHINES = {"thumb": 40, "rv32": 243}
_MOST_SEGMENTS = 1000
#: The kinds of record. Two set the base of the addresses that follow, and two name an entry point.
_DATA, _END, _SEGMENT_BASE, _LINEAR_BASE, _ENTRY_POINTS = 0, 1, 2, 4, (3, 5)
#: A record is a length, an offset and a kind, then so many bytes, and a checksum.
_RECORD = struct.Struct(">BHB")
#: A Cortex-M's first word is the top of its stack, in its RAM.
_ARM_STACKS = range(0x2000_0000, 0x2010_0001)


def _parse_record(text: str) -> tuple[int, int, bytes]:
    """The kind, offset and bytes of one record."""
    if not re.fullmatch(r":([0-9A-Fa-f]{2}){5,}", text):
        raise ValueError("is no record")
    record = bytes.fromhex(text[1:])
    length, offset, kind = _RECORD.unpack_from(record)
    payload = record[_RECORD.size : -1]
    if length != len(payload) or sum(record) % 256:
        raise ValueError("has the wrong length or checksum")
    is_base = kind in (_SEGMENT_BASE, _LINEAR_BASE) and length == 2
    if not is_base and kind not in (_DATA, _END, *_ENTRY_POINTS):
        raise ValueError("is of an unknown kind")
    return kind, offset, payload


def _pieces(path: Path, data: bytes) -> list[tuple[int, bytes]]:
    """The address and bytes of each record of data."""
    pieces: list[tuple[int, bytes]] = []
    base = 0
    records = plain_lines(str(detect(data, str(path)))).split()
    for number, text in enumerate(records, 1):
        try:
            kind, offset, payload = _parse_record(text)
            if kind == _END and number < len(records):
                raise ValueError("ends the file, but more follow")
        except ValueError as error:
            raise MasklabError(
                f"{path} is no Intel HEX file, or it is damaged: record {number} {error}"
            ) from None
        if kind == _END:
            return pieces
        if kind in (_SEGMENT_BASE, _LINEAR_BASE):
            base = int.from_bytes(payload, "big") << (4 if kind == _SEGMENT_BASE else 16)
        elif kind == _DATA and payload:
            pieces.append((base + offset, payload))
    raise MasklabError(f"{path} is truncated: it has no last record; copy it again")


def _segments(path: Path, data: bytes) -> list[tuple[int, bytearray]]:
    """The address and content of each run of adjacent bytes."""
    segments: list[tuple[int, bytearray]] = []
    end = -1
    for address, payload in sorted(_pieces(path, data)):
        if address < end:
            raise MasklabError(f"{path} is damaged: it gives the address {address:#010x} twice")
        if address > end:
            segments.append((address, bytearray()))
        segments[-1][1].extend(payload)
        end = address + len(payload)
    if not 0 < len(segments) <= _MOST_SEGMENTS or end > 1 << 32:
        raise MasklabError(f"{path} holds no code, or holds it in over {_MOST_SEGMENTS:,} pieces")
    return segments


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
