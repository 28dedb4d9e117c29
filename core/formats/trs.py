"""Riscure's trace sets: a header of tags, then for each trace a title, some data and the samples."""

import io
import json
import math
import struct
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import MasklabError
from ..fileio.byte_range import reading, whole_file
from ..fileio.strided import Strided
from .base import Contents, Format, RowsToWrite
from .column_names import role_of
from .traceset import embedded_meta

MAX_HEADER_BYTES = 16 << 20
#: Lengths and offsets within a trace's data are 16-bit numbers, which Inspector takes as signed.
MAX_DATA_BYTES = 32_767

_TRACES, _SAMPLES, _CODING, _DATA, _TITLE, _DESCRIPTION = 0x41, 0x42, 0x43, 0x44, 0x45, 0x47
_Y_SCALE, _VERSION, _END, _PARAMETERS = 0x4C, 0x4F, 0x5F, 0x77
#: The tags of the offset and the length of each field, in files without named parameters.
_FIELDS = {"INPUT": (0x6B, 0x6E), "OUTPUT": (0x6C, 0x6F), "KEY": (0x6D, 0x70)}
#: The codes for the types of samples, and then for those of named parameters.
_BYTE, _SHORT, _INT, _FLOAT = 0x01, 0x02, 0x04, 0x14
_CODINGS = {_BYTE: "i1", _SHORT: "<i2", _INT: "<i4", _FLOAT: "<f4"}
_TYPES = {**_CODINGS, _BYTE: "u1", 0x08: "<i8", 0x18: "<f8", 0x20: "S1", 0x31: "u1"}
_NAMES = {"inputs": "INPUT", "outputs": "OUTPUT", "keys": "KEY", "groups": "GROUP", "nonces": "NONCE"}
_MARK = b"masklab "


def _take(file: io.BytesIO, count: int) -> bytes:
    data = file.read(min(count, MAX_HEADER_BYTES))
    if len(data) < count:
        raise ValueError(f"its header does not end within the file, or within {MAX_HEADER_BYTES >> 20} MB")
    return data


def _tags(header: io.BytesIO) -> dict[int, bytes]:
    """Every tag gives its length, so unknown ones do no harm."""
    tags: dict[int, bytes] = {}
    for _ in range(4096):
        tag, length = _take(header, 2)
        if length & 0x80:  # the other bits then count the bytes of the length
            length = int.from_bytes(_take(header, length & 0x7F), "little")
        tags[tag] = _take(header, length)
        if tag == _END:
            return tags
    raise ValueError("it has no TRS header")


def _parameters(definitions: bytes) -> dict[str, tuple[int, int, np.dtype[Any]]]:
    """The offset, length and type of each named part of a trace's data."""
    file, found = io.BytesIO(definitions or b"\0\0"), {}
    for _ in range(*struct.unpack("<H", _take(file, 2))):
        name = _take(file, *struct.unpack("<H", _take(file, 2))).decode(errors="replace")
        kind, length, offset = struct.unpack("<BHH", _take(file, 5))
        if kind in _TYPES and name != "LEGACY_DATA":
            found[name.replace("/", "_")] = offset, length, np.dtype(_TYPES[kind])
    return found


def _read(path: Path, part: str | None) -> Contents:
    span = whole_file(path)
    header = io.BytesIO(span.head(MAX_HEADER_BYTES))
    with reading(path, ValueError):
        tags = _tags(header)
        fields = _parameters(tags.get(_PARAMETERS, b""))

    def number(tag: int) -> int:
        return int.from_bytes(tags.get(tag, b"")[:8], "little")

    if not {_TRACES, _SAMPLES, _CODING} <= tags.keys():
        raise MasklabError(f"{path} is no TRS file: its header lacks the counts of traces and samples")
    if number(_CODING) not in _CODINGS:
        raise MasklabError(f"{path} has the unknown sample coding {number(_CODING):#04x}")
    count, samples, title, data = map(number, (_TRACES, _SAMPLES, _TITLE, _DATA))
    dtype, start = np.dtype(_CODINGS[number(_CODING)]), header.tell()
    pitch = title + data + samples * dtype.itemsize
    if span.size - start != count * pitch:
        fault = "is truncated" if span.size - start < count * pitch else "is damaged or was never closed"
        raise MasklabError(
            f"{path} {fault}: its {count:,} traces of {samples:,} samples need {count * pitch:,} bytes, "
            f"but it holds {span.size - start:,}"
        )
    contents = Contents({"traces": Strided(span, start + title + data, (count, samples), dtype, pitch=pitch)})
    byte = np.dtype(np.uint8)
    if not any(map(role_of, fields)):
        fields |= {name: (number(at), number(n), byte) for name, (at, n) in _FIELDS.items() if number(n)}
    if not fields and data in (8, 16, 32, 48):
        fields = {
            name: (at, min(data, 16), byte) for name, at in zip(_FIELDS, range(0, data, 16), strict=False)
        }
        contents.notes.append(
            f"The {data} bytes of data with each trace have no names, and are taken as "
            f"{', '.join(fields).lower()}. To choose, write for example --inputs {path.name}:data[0:8]."
        )
    if data and (not fields or (part or "").partition("[")[0] == "data"):
        fields["data"] = 0, data, byte
    for name, (offset, length, kind) in fields.items():
        if offset + length * kind.itemsize > data:
            raise MasklabError(
                f"{path} is damaged: its {name} lies outside the {data} bytes of a trace's data"
            )
        contents.arrays.setdefault(
            name, Strided(span, start + title + offset, (count, length), kind, pitch=pitch)
        )
    if tags.get(_DESCRIPTION, b"").startswith(_MARK + b"{"):
        contents.meta = embedded_meta(tags[_DESCRIPTION].removeprefix(_MARK).decode("latin-1"), path)
    elif len(tags.get(_Y_SCALE, b"")) == 4:
        (scale,) = struct.unpack("<f", tags[_Y_SCALE])
        if math.isfinite(scale) and scale not in (0, 1):
            contents.meta = {"adc": {"scale": scale, "offset": 0.0}}
    return contents


def _tag(tag: int, value: bytes) -> bytes:
    length = bytes([len(value)]) if len(value) < 0x80 else struct.pack("<BI", 0x84, len(value))
    return bytes([tag]) + length + value


def _coding(dtype: np.dtype[Any]) -> int:
    """The narrowest coding that holds the type or, failing that, the widest of its kind."""
    if dtype.kind == "f":
        return _FLOAT
    return next((coding for coding in (_BYTE, _SHORT) if np.can_cast(dtype, _CODINGS[coding])), _INT)


def _header(rows: RowsToWrite, coding: int, columns: dict[str, Array]) -> bytes:
    definitions, offset = struct.pack("<H", len(columns)), 0
    if sum(array[:1].nbytes for array in columns.values()) > MAX_DATA_BYTES or rows.count >= 2**31:
        raise MasklabError(
            f"a TRS file holds under 2^31 traces, each with up to {MAX_DATA_BYTES:,} bytes of data"
        )
    for column, array in columns.items():
        name = _NAMES.get(column, column.upper()).encode()
        kind = _INT if column == "lengths" else _BYTE
        definitions += struct.pack(f"<H{len(name)}sBHH", len(name), name, kind, array[0].size, offset)
        offset += array[0].size * np.dtype(_TYPES[kind]).itemsize
    tags = {
        _TRACES: struct.pack("<i", rows.count),
        _SAMPLES: struct.pack("<i", rows.first.traces.shape[1]),
        _CODING: bytes([coding]),
        _DATA: struct.pack("<H", offset),
        _TITLE: b"\0",
        _VERSION: b"\2",
        _PARAMETERS: definitions,
    }
    if rows.meta:
        tags[_DESCRIPTION] = _MARK + json.dumps(dict(rows.meta)).encode()
    adc = rows.meta.get("adc")
    if isinstance(adc, dict) and isinstance(adc.get("scale"), float) and abs(adc["scale"]) < 1e38:
        tags[_Y_SCALE] = struct.pack("<f", adc["scale"])
    return b"".join(_tag(tag, value) for tag, value in (*tags.items(), (_END, b"")))


def _write(rows: RowsToWrite, path: Path) -> list[str]:
    given = rows.first.traces.dtype
    coding, rounded = _coding(given), False
    dtype = np.dtype(_CODINGS[coding])
    with path.open("xb") as file:
        file.write(_header(rows, coding, {n: a for n, a in rows.first.columns().items() if a.size}))
        for batch in rows.batches:
            with np.errstate(over="ignore", under="ignore"):
                samples = batch.traces.astype(dtype)
            if not np.can_cast(given, dtype) and not np.array_equal(samples, batch.traces):
                if dtype.kind != "f" or not np.isfinite(samples).all():
                    raise MasklabError(f"some samples do not fit TRS's {dtype.name}; choose another format")
                rounded = True
            parts = [a.astype("<i4" if name == "lengths" else "u1") for name, a in batch.columns().items()]
            records = [
                np.ascontiguousarray(a).reshape(len(a), a[0].size).view("u1") for a in (*parts, samples)
            ]
            file.write(np.hstack(records).tobytes())
    if given == dtype:
        return []
    outcome = "rounded to" if rounded else "stored, all unchanged, as"
    return [f"TRS has no {given.name}, so the samples are {outcome} {dtype.name}."]


TRS = Format("trs", (".trs",), _read, _write)
