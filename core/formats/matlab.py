"""MATLAB's .mat files. Version 7.3 is HDF5. Versions 5 to 7 are parsed here, since SciPy cannot stream."""

import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from ..errors import MasklabError
from ..fileio.byte_range import MAX_RATIO, ByteRange, Packed, reading, whole_file
from ..fileio.strided import MAX_WHOLE_BYTES, Strided
from ..integers import round_up
from .base import Contents, Format
from .hdf5 import MAX_DATASETS, read_datasets
from .waveforms import of_channels

#: For each scope's export, the variable that holds the interval of the samples, and the names of the
#: channels.
_EXPORTS = {"Tinterval": "[A-H]", "sampleInterval": "data"}
_VERSION_4_HEADER_BYTES = 20
_HEADER_BYTES, _VARIABLE_HEADER_BYTES = 128, 1024
#: Two types of element, and an array's flag.
_MATRIX, _COMPRESSED = 14, 15
_COMPLEX = 0x800
_NUMERIC_CLASSES = range(6, 16)
_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}


def _element(data: bytes, at: int, order: str) -> tuple[int, int, int, int]:
    """An element's type, the offset and size of its data, and the offset of the next element."""
    kind, size = struct.unpack_from(f"{order}II", data, at)
    if kind >> 16:  # up to four bytes share their tag's eight
        return kind & 0xFFFF, at + 4, kind >> 16, at + 8
    return kind, at + 8, size, at + 8 + round_up(size, 8)


def _variable(span: ByteRange, head: bytes, order: str) -> tuple[str, Strided | None]:
    """A variable's name and, if it is a real matrix, its values in the type that they are stored in."""
    _, start, _, after = _element(head, 8, order)
    (flags,) = struct.unpack_from(f"{order}I", head, start)
    if flags & 0xFF > max(_NUMERIC_CLASSES):
        return "an object", None
    _, start, size, after = _element(head, after, order)
    shape = struct.unpack_from(f"{order}{size // 4}I", head, start)
    _, start, size, after = _element(head, after, order)
    name = head[start : start + size].decode("latin-1")
    if flags & 0xFF not in _NUMERIC_CLASSES or flags & _COMPLEX or not name:
        return name, None
    kind, start, size, _ = _element(head, after, order)
    dtype = np.dtype(order + _TYPES.get(kind, "u1"))
    if kind not in _TYPES or size != math.prod(shape) * dtype.itemsize or start + size > span.size:
        raise ValueError(f"{name} does not hold the numbers that its shape {shape} needs")
    return name, Strided(span, start, shape, dtype, fortran=True)


def _read_version_5(whole: ByteRange, order: str) -> Contents:
    contents, at, others = Contents({}), _HEADER_BYTES, []
    for _ in range(MAX_DATASETS):
        if at == whole.size:
            break
        kind, size = struct.unpack(f"{order}II", whole.read(at, min(8, whole.size - at)).tobytes())
        if at + 8 + size > whole.size or kind not in (_MATRIX, _COMPRESSED):
            raise ValueError(f"there is no whole variable at byte {at:,}")
        span = ByteRange(whole.name, whole.path, at, 8 + size)
        head = span.head(_VARIABLE_HEADER_BYTES)
        if kind == _COMPRESSED:
            head = zlib.decompressobj().decompress(span.head(1 << 16)[8:], _VARIABLE_HEADER_BYTES)
            inflated = min(8 + struct.unpack_from(f"{order}II", head)[1], size * MAX_RATIO)
            span = Packed(
                whole.name,
                whole.path,
                offset=at + 8,
                size=inflated,
                packed=size,
                window=zlib.MAX_WBITS,
                crc=None,
            )
        name, table = _variable(span, head, order)
        if name in contents.arrays:
            raise MasklabError(f"{whole.name} holds {name} twice; save it once, with all its rows")
        if table is not None:
            contents.arrays[name] = table
        elif name:
            others.append(name)
        at += 8 + size
    else:
        raise MasklabError(
            f"{whole.name} has {MAX_DATASETS:,} variables or more; store the traces as rows of one"
        )
    if others and not contents.arrays:
        raise MasklabError(
            f"{whole.name} holds no real matrix, only {', '.join(others[:12])}; "
            "save the traces as a variable of their own, not in a struct or a cell array"
        )
    if others:
        contents.notes.append(f"Not real matrices, and so not read: {', '.join(others[:12])}.")
    return contents


def _read_version_4(path: Path, size: int) -> Contents:
    """PicoScope still writes it."""
    import scipy.io

    if size > MAX_WHOLE_BYTES:
        raise MasklabError(
            f"{path} is of version 4, whose limit is {MAX_WHOLE_BYTES >> 20} MB; save it with -v7.3"
        )
    with reading(path, Exception):
        variables = scipy.io.loadmat(path)
    return Contents(
        {name: a for name, a in variables.items() if isinstance(a, np.ndarray) and a.dtype.kind in "iuf"}
    )


def _as_export(contents: Contents) -> Contents:
    """The channels, if PicoScope or a Tektronix scope wrote the variables."""
    for interval, channel in _EXPORTS.items():
        vectors = {
            name: t for name, t in contents.arrays.items() if re.fullmatch(channel, name) and 1 in t.shape
        }
        if vectors and interval in contents.arrays and contents.arrays[interval].shape == (1, 1):
            rows = {name: table[: table.shape[0]].reshape(1, -1) for name, table in vectors.items()}
            return of_channels(rows, float(contents.arrays[interval][0:1][0, 0]))
    return contents


def _variables(path: Path) -> Contents:
    whole = whole_file(path)
    version = whole.head(_HEADER_BYTES)[_HEADER_BYTES - 4 :]
    if version in (b"\0\2IM", b"\2\0MI"):
        return read_datasets(path, matlab=True)
    if version not in (b"\0\1IM", b"\1\0MI"):
        if 0 in whole.head(4) and whole.size > _VERSION_4_HEADER_BYTES:  # later versions start with text
            return _read_version_4(path, whole.size)
        raise MasklabError(f"{path} is no MATLAB file of version 4 to 7.3; save it with -v7 or -v7.3")
    with reading(path, (ValueError, struct.error, zlib.error)):
        return _read_version_5(whole, "<" if version.endswith(b"IM") else ">")


MATLAB = Format("matlab", (".mat",), lambda path, _: _as_export(_variables(path)))
