"""Text files, however an editor saved them."""

import codecs
from pathlib import Path

from ..errors import MasklabError
from .byte_range import ByteRange, whole_file


def encoding_of(start: bytes) -> str:
    """UTF-16, with or without a mark, or else UTF-8."""
    if start.startswith(codecs.BOM_UTF16_BE) or start[:1] == b"\0":
        return "utf-16-be"
    return "utf-16-le" if start.startswith(codecs.BOM_UTF16_LE) or start[1:2] == b"\0" else "utf-8"


def decode(data: bytes, encoding: str) -> str:
    """What is not UTF-8 after all is Windows-1252. Lines end with LF."""
    try:
        text = data.decode(encoding, errors="strict" if encoding == "utf-8" else "replace")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def read_text(place: Path | ByteRange, limit: int) -> str:
    span = whole_file(place) if isinstance(place, Path) else place
    if span.size > limit:
        raise MasklabError(f"{span.name} is larger than the limit of {limit:,} bytes for such a file")
    data = span.head(limit)
    return decode(data, encoding_of(data))
