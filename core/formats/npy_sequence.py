"""The .npy format. Several arrays may have been saved into one file, of which NumPy loads only the first."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import MasklabError
from ..fileio.byte_range import ByteRange, whole_file
from ..fileio.strided import Strided
from ..traces.stored import Stacked, Table
from .base import Contents, Format, RowsToWrite
from .npy import NpyFile, NpyWriter

MAX_ARRAYS = 100_000
_MAGIC = b"\x93NUMPY"
_HEADERS_AT_ONCE = 4096


@dataclass(frozen=True)
class _Run:
    """`count` arrays like `first`, back to back."""

    first: NpyFile
    count: int

    @property
    def pitch(self) -> int:
        return self.first.end - self.first.start

    def tables(self) -> list[dict[str, Table]]:
        """Its rows, by field. A vector or a single number is one row, as when each trace is saved alone."""
        first = self.first
        if len(first.shape) < 2 and not first.dtype.fields:
            shape = (self.count, *first.shape)
            return [{"": Strided(first.span, first.offset, shape, first.dtype, pitch=self.pitch)}]
        return [NpyFile(first.span, first.start + n * self.pitch).arrays() for n in range(self.count)]


def _run_from(first: NpyFile) -> _Run:
    """Equal headers are compared as bytes, since there may be one for every trace."""
    run, byte = _Run(first, 1), np.dtype(np.uint8)
    most = (first.span.size - first.start) // run.pitch
    if most == 1:
        return run
    headers = Strided(first.span, first.start, (most, first.offset - first.start), byte, pitch=run.pitch)
    header = headers[0:1]
    while run.count < most:
        alike = (headers[run.count : min(2 * run.count, run.count + _HEADERS_AT_ONCE)] == header).all(axis=1)
        if not alike.all():
            return replace(run, count=run.count + int(alike.argmin()))
        run = replace(run, count=run.count + len(alike))
    return run


def _runs(span: ByteRange) -> list[_Run]:
    runs, at, matrices = list[_Run](), 0, 0
    while True:
        run = _run_from(NpyFile(span, at))
        runs.append(run)
        at += run.count * run.pitch
        matrices += run.count if len(run.first.shape) > 1 or run.first.dtype.fields else 1
        if matrices > MAX_ARRAYS:
            raise MasklabError(f"{span.name} holds over {MAX_ARRAYS:,} arrays; save its rows as one")
        left = span.size - at
        if not left:
            return runs
        if _MAGIC.startswith(span.read(at, min(left, len(_MAGIC))).tobytes()):
            continue
        if left < math.prod(run.first.shape[1:]) * run.first.dtype.itemsize:
            return runs
        raise MasklabError(
            f"{span.name} holds {left:,} bytes after its array of shape {run.first.shape}, "
            "so its header may count too few rows; save it again"
        )


def read_arrays(span: ByteRange, name: str = "") -> Contents:
    """Arrays of one type and row length are joined. Several such kinds are named as `savez` would."""
    runs = _runs(span)
    count = sum(run.count for run in runs)
    if count == 1:
        return Contents(runs[0].first.arrays(name))
    kinds: dict[object, list[dict[str, Table]]] = {}
    for run in runs:
        for fields in run.tables():
            form = tuple((field, table.dtype.kind, table.shape[1:]) for field, table in fields.items())
            kinds.setdefault(form, []).append(fields)
    contents = Contents({})
    for number, parts in enumerate(kinds.values()):
        kind = f"arr_{number}" if len(kinds) > 1 else ""
        for field in parts[0]:
            tables = [part[field] for part in parts]
            if not tables[0].shape or tables[0].dtype.kind not in "biuf":
                continue
            joined = Stacked([(table, table.shape[0]) for table in tables])
            contents.arrays["/".join(filter(None, (name, kind, field)))] = joined
    contents.notes.append(f"{span.name} holds {count:,} arrays. Those that are alike are read as one.")
    return contents


def _write(rows: RowsToWrite, path: Path) -> list[str]:
    writer = NpyWriter(path, rows.first.traces)
    with writer.file:
        for batch in rows.batches:
            writer.append(batch.traces)
    return []


NPY = Format(
    "npy", (".npy",), lambda path, _: read_arrays(whole_file(path)), _write, holds=(), holds_meta=False
)
