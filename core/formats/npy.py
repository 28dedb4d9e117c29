"""NumPy's .npy files, read by rows and written by appending. Nothing is ever unpickled."""

import io
import math
import os
import struct
import tokenize
import warnings
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from ..arrays import Array
from ..errors import MasklabError
from ..fileio.byte_range import ByteRange, whole_file
from ..fileio.strided import Strided
from ..traces.stored import Table

#: The size of the headers that are written, and of the largest that is read.
_HEADER_BYTES = 128
_MAX_HEADER_BYTES = 1 << 14
#: The magic string, the version and the length come before a header's text.
_PREFIX_BYTES = 10


class PickledArray(MasklabError):
    """The file holds Python objects."""


class NpyFile(Strided):
    """An array on disk, in a file of its own or in a zip. With its header, it lies from `start` to `end`."""

    def __init__(self, place: Path | ByteRange, start: int = 0) -> None:
        span = whole_file(place) if isinstance(place, Path) else place
        header = io.BytesIO(span.read(start, min(_MAX_HEADER_BYTES, span.size - start)).tobytes())
        name = f"the array at byte {start:,} of {span.name}" if start else span.name
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about headers written by Python 2
                major, _ = npy_format.read_magic(header)
                shape, fortran, dtype = (
                    npy_format.read_array_header_1_0(header)
                    if major == 1
                    else npy_format.read_array_header_2_0(header)
                )
        except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError, tokenize.TokenError):
            raise MasklabError(
                f"{name} is not a NumPy .npy file, or its header is damaged or truncated"
            ) from None
        if dtype.hasobject:
            raise PickledArray(f"{name} holds pickled objects, which are never loaded; save it as numbers")
        if min(shape, default=0) < 0:
            raise MasklabError(f"{name} has a damaged header: its shape is {shape}")
        offset = start + header.tell()
        needed, held = math.prod(shape) * dtype.itemsize, span.size - offset
        if held < needed:
            raise MasklabError(
                f"{name} is truncated: its shape {shape} needs {needed:,} bytes, "
                f"but it holds {held:,}; copy it again"
            )
        super().__init__(span, offset, shape, dtype, fortran)
        self.start: int = start
        self.end: int = offset + needed

    def map(self) -> Array:
        """The whole array, memory-mapped and read-only."""
        if not math.prod(self.shape):
            return np.empty(self.shape, self.dtype)
        offset = self.span.offset + self.offset
        return np.memmap(self.span.path, self.dtype, "r", offset, self.shape, "F" if self.fortran else "C")

    def arrays(self, name: str = "") -> dict[str, Table]:
        """The array under that name or, if its rows are records, their fields."""
        if not self.dtype.fields or len(self.shape) != 1:
            return {name: self}
        return {
            f"{name}/{field}".lstrip("/"): Strided(
                self.span, self.offset + at, self.shape + kind.shape, kind.base, pitch=self.dtype.itemsize
            )
            for field, (kind, at, *_) in self.dtype.fields.items()
        }


class NpyWriter:
    """A .npy file that grows by rows and is valid after every append. It keeps its first `count` rows."""

    def __init__(self, path: Path, like: Array, count: int = 0) -> None:
        self._dtype, self._row, self._count = like.dtype.newbyteorder("<"), like.shape[1:], count
        if count:
            old = NpyFile(path)
            same_rows = old.dtype == self._dtype and old.shape[1:] == self._row
            if not same_rows or old.offset != _HEADER_BYTES or old.fortran:
                raise MasklabError(f"cannot add to {path}: its rows are not like the new ones")
        self.file = path.open("r+b" if count else "xb", buffering=0)
        self._write_header()
        self.file.truncate(_HEADER_BYTES + count * math.prod(self._row) * self._dtype.itemsize)

    def append(self, rows: Array) -> None:
        self.file.seek(0, os.SEEK_END)
        self._write(np.ascontiguousarray(rows, self._dtype).tobytes())
        self._count += len(rows)
        self._write_header()

    def _write(self, data: bytes) -> None:
        """Nothing is buffered, so a full disk shows at once, and never again on closing."""
        rest = memoryview(data)
        while rest:
            rest = rest[self.file.write(rest) :]

    def _write_header(self) -> None:
        """Its size is constant, so an append takes the same time however long the file is."""
        fields = {"descr": self._dtype.str, "fortran_order": False, "shape": (self._count, *self._row)}
        text = repr(fields).ljust(_HEADER_BYTES - _PREFIX_BYTES - 1) + "\n"
        self.file.seek(0)
        self._write(npy_format.magic(1, 0) + struct.pack("<H", len(text)) + text.encode())
