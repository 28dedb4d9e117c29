"""NumPy's .npy files, read by rows and written by appending. Nothing is ever unpickled."""

import math
import os
import struct
import tokenize
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from ..arrays import Array
from ..errors import MasklabError

_HEADER_BYTES = 128


class PickledArray(MasklabError):
    """The file holds Python objects."""


class NpyFile:
    """An array on disk. Slicing copies just those rows, so memory stays flat over any file."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        try:
            with path.open("rb") as file, warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about headers written by Python 2
                major, _ = npy_format.read_magic(file)
                shape, self._fortran, dtype = (
                    npy_format.read_array_header_1_0(file)
                    if major == 1
                    else npy_format.read_array_header_2_0(file)
                )
                self._offset, size = file.tell(), os.fstat(file.fileno()).st_size
        except OSError as error:
            raise MasklabError(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, TypeError, SyntaxError, OverflowError, tokenize.TokenError):
            raise MasklabError(
                f"{path} is not a NumPy .npy file, or its header is damaged or truncated"
            ) from None
        self.shape: tuple[int, ...] = shape
        self.dtype: np.dtype[Any] = dtype
        if dtype.hasobject:
            raise PickledArray(f"{path} holds pickled objects, which are never loaded; save it as numbers")
        if min(shape, default=0) < 0:
            raise MasklabError(f"{path} has a damaged header: its shape is {shape}")
        needed = math.prod(shape) * dtype.itemsize
        if size - self._offset < needed:
            raise MasklabError(
                f"{path} is truncated: its shape {shape} needs {needed:,} bytes, "
                f"but it holds {size - self._offset:,}; copy it again"
            )

    def map(self) -> Array:
        """The whole array, memory-mapped and read-only."""
        if not math.prod(self.shape):
            return np.empty(self.shape, self.dtype)
        return np.memmap(self.path, self.dtype, "r", self._offset, self.shape, "F" if self._fortran else "C")

    def __getitem__(self, rows: slice, /) -> Array:
        return np.array(self.map()[rows], order="C")


class NpyWriter:
    """A .npy file that grows by rows and is valid after every append. It keeps its first `count` rows."""

    def __init__(self, path: Path, like: Array, count: int = 0) -> None:
        self._dtype, self._row, self._count = like.dtype.newbyteorder("<"), like.shape[1:], count
        if count:
            old = NpyFile(path)
            if (old.dtype, old.shape[1:], old._offset, old._fortran) != (
                self._dtype,
                self._row,
                _HEADER_BYTES,
                False,
            ):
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
        text = repr(fields).ljust(_HEADER_BYTES - 11) + "\n"
        self.file.seek(0)
        self._write(npy_format.magic(1, 0) + struct.pack("<H", len(text)) + text.encode())
