"""Arrays that lie in a span of bytes, by rows or by columns."""

import math
import threading
from typing import Any, Literal

import numpy as np

from ..arrays import Array
from ..errors import MasklabError
from ..traces.stored import BLOCK_BYTES
from .byte_range import ByteRange

#: A compressed array in column order has no rows to stream, so it is held whole.
MAX_WHOLE_BYTES = 256 << 20
_MAP_BYTES = 32 << 20
_STRETCH_BYTES, _STRETCHES_AHEAD = 2 << 20, 8
_INFLATING = threading.Lock()


class Strided:
    """An array in a file. Slicing copies just the rows asked for, so memory stays flat over any file.

    `pitch` is the distance between rows where other data lie between them.
    """

    def __init__(
        self,
        span: ByteRange,
        offset: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        fortran: bool = False,
        pitch: int | None = None,
    ) -> None:
        self.span, self.offset, self.shape, self.dtype = span, offset, shape, dtype
        self.fortran = fortran and sum(length > 1 for length in shape) > 1
        self._width = math.prod(shape[1:])
        self._pitch = pitch or self._width * dtype.itemsize
        self._whole: Array | None = None
        self.sequential = span.sequential
        self.block_rows = BLOCK_BYTES // max(self._pitch, 1) if self.fortran and not self.sequential else 1

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_whole": None}

    def __getitem__(self, rows: slice, /) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        count, item = max(stop - start, 0), self.dtype.itemsize
        order: Literal["C", "F"] = "F" if self.fortran else "C"
        out = np.empty((count, self._width), self.dtype, order)
        if out.nbytes and not self.fortran:
            self._read_ahead(start * self._pitch, stop * self._pitch)
            self._gather(out, self.offset + start * self._pitch, self._pitch)
        elif out.nbytes and self.sequential:
            out[:] = self._inflated()[start:stop]
        elif out.nbytes:
            self._gather(out.T, self.offset + start * item, self.shape[0] * item)
        return out.reshape((count, *self.shape[1:]), order=order)

    def _read_ahead(self, first: int, stop: int) -> None:
        """As a read enters a stretch of the array, a later one is fetched. Disk and analysis then overlap."""
        for stretch in range(first // _STRETCH_BYTES + 1, stop // _STRETCH_BYTES + 1):
            self.span.read_soon(self.offset + (stretch + _STRETCHES_AHEAD) * _STRETCH_BYTES, _STRETCH_BYTES)

    def _gather(self, out: Array, offset: int, pitch: int) -> None:
        """Fill each row of `out` from a run of bytes, with little of the file mapped at a time."""
        step, item = max(_MAP_BYTES // pitch, 1), self.dtype.itemsize
        for first in range(0, len(out), step):
            part = out[first : first + step]
            data = self.span.read(offset + first * pitch, (len(part) - 1) * pitch + part.shape[1] * item)
            part[:] = np.ndarray(part.shape, self.dtype, data, strides=(pitch, item))

    def _inflated(self) -> Array:
        size = self.shape[0] * self._pitch
        if size > MAX_WHOLE_BYTES:
            raise MasklabError(
                f"{self.span.name} is compressed column by column and holds {size >> 20:,} MB; the limit is "
                f"{MAX_WHOLE_BYTES >> 20} MB. Save it without compression, or from MATLAB with -v7.3"
            )
        with _INFLATING:
            if self._whole is None:
                self._whole = self.span.read(self.offset, size).view(self.dtype).reshape(self._width, -1).T
            return self._whole
