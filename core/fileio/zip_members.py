"""The members of a zip file, read in place."""

import contextlib
import posixpath
import struct
import zipfile
import zlib
from pathlib import Path

from ..errors import MasklabError
from .byte_range import MAX_RATIO, ByteRange, Packed, reading, whole_file

_WINDOWS = {zipfile.ZIP_STORED: None, zipfile.ZIP_DEFLATED: -zlib.MAX_WBITS}
#: Bits of a member's flags.
_ENCRYPTED, _UTF8 = 0x1, 0x800
_MEMBER = b"PK\3\4"


def _name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & _UTF8:
        with contextlib.suppress(UnicodeError):  # many tools write UTF-8 without saying so
            name = name.encode("cp437").decode()
    return posixpath.normpath(name.replace("\\", "/"))


def members(path: Path) -> dict[str, ByteRange]:
    """The files in a zip, by their paths in it."""
    whole, found = whole_file(path), dict[str, ByteRange]()
    with reading(path, Exception), path.open("rb") as file, zipfile.ZipFile(file) as archive:
        file.seek(0)
        if file.read(len(_MEMBER)) == _MEMBER and all(entry.header_offset for entry in archive.infolist()):
            raise MasklabError(f"{path} holds several zips, one after another; save its arrays in one call")
        for entry in archive.infolist():
            name = _name(entry)
            if entry.is_dir() or name.startswith("__MACOSX/"):
                continue
            if name in found:
                raise MasklabError(f"{path} holds {name} twice; save it once, with all its rows")
            if entry.flag_bits & _ENCRYPTED or entry.compress_type not in _WINDOWS:
                raise MasklabError(f"{path} is encrypted, or compressed by more than deflate; unzip it first")
            file.seek(entry.header_offset)
            magic, name_bytes, extra_bytes = struct.unpack("<4s22xHH", file.read(30))
            offset, window = file.tell() + name_bytes + extra_bytes, _WINDOWS[entry.compress_type]
            most = entry.compress_size * (1 if window is None else MAX_RATIO)
            if magic != _MEMBER or offset + entry.compress_size > whole.size or entry.file_size > most:
                raise MasklabError(f"{path} is damaged or truncated: it does not hold all of {name}")
            found[name] = Packed(
                name=f"{name} in {path}",
                path=whole.path,
                offset=offset,
                size=entry.file_size,
                packed=entry.compress_size,
                window=window,
                crc=entry.CRC,
            )
    return found
