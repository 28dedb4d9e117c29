"""What the accumulators share: checks of their input, and the split of two classes into halves."""

import math
import mmap
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.traces.source import require_finite

#: The t of two classes that are each constant, but differ. It is finite so that JSON can hold it.
CERTAIN = 1e6
#: The fraction of a sum that is put down to rounding.
ROUNDING = 1e-12
_KERNEL_TYPES = {np.dtype(code) for code in "BbHhfd"}


def half_of(rows: Array) -> Array:
    """Which half each trace's index falls in: the top bit of SplitMix64, so fixed for ever."""
    x = (rows.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x >> np.uint64(63), np.uint8)


def checked_traces(traces: Array, first_row: int) -> Array:
    traces = np.asarray(traces)
    if traces.ndim != 2 or traces.dtype.kind not in "iuf" or not traces.shape[1]:
        raise MasklabError(
            f"traces must be real numbers, a trace to a row, not {traces.dtype} {traces.shape}"
        )
    require_finite(traces, first_row)
    return traces


def require_width(samples: int, earlier: int) -> None:
    if earlier and samples != earlier:
        raise MasklabError(f"these traces have {samples:,} samples, but earlier ones had {earlier:,}")


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a page, and on Linux get huge ones, which `np.zeros` may not."""
    count = math.prod(shape)
    size = max(count * np.dtype(dtype).itemsize, 1)
    try:
        room = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except (OSError, OverflowError):
        raise MemoryError from None
    with suppress(AttributeError, OSError):
        room.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(room, dtype, count).reshape(shape)


def kernel_rows(traces: Array) -> Array:
    """The traces in a type that the kernels take, each one contiguous. They are copied only if need be."""
    dtype = traces.dtype.newbyteorder("=")
    dtype = np.dtype(dtype.char if dtype in _KERNEL_TYPES else "d")
    if (
        traces.dtype == dtype
        and traces.flags.aligned
        and traces.strides[0] >= traces.strides[1] == dtype.itemsize
    ):
        return traces.view(dtype)
    return np.array(traces, dtype, order="C")


class TwoClassTest(ABC):
    """A test of two classes, on all traces and on each half of them.

    It keeps statistics for each of four cells. Cell 2 * half + class is one class in one half.
    """

    def __init__(self) -> None:
        self._samples = self._next_row = 0
        self._traces = np.zeros((2, 2), np.int64)

    def update(
        self, traces: Array, groups: Array, *, start: int | None = None, lengths: Array | None = None
    ) -> None:
        """Add a batch of traces.

        Args:
            traces: Real numbers, [trace, sample].
            groups: The class of each trace, 0 or 1.
            start: The index of the first trace, which picks the halves. By default it follows the last batch.
            lengths: How many samples of each trace count. By default all do.

        Raises:
            MasklabError: If the shapes do not match, a class is not 0 or 1, or a sample is NaN or infinite.
        """
        start = self._next_row if start is None else start
        traces, groups = checked_traces(traces, start), np.asarray(groups)
        for name, column in (("groups", groups), ("lengths", lengths)):
            if column is not None and np.shape(column) != traces.shape[:1]:
                raise MasklabError(
                    f"{name} has the shape {np.shape(column)}, but there are {len(traces):,} traces"
                )
        if not ((groups == 0) | (groups == 1)).all():
            raise MasklabError("groups must be 0 (fixed) or 1 (random)")
        if lengths is not None and np.min(lengths, initial=0) < 0:
            raise MasklabError("lengths cannot be negative")
        cells = 2 * half_of(np.arange(start, start + len(traces))) + groups.astype(np.uint8)
        feed(self, traces, cells, np.full(len(traces), traces.shape[1]) if lengths is None else lengths)
        if len(traces):
            self._next_row = start + len(traces)

    def merge(self, other: Any) -> None:
        """Add all that another accumulator has seen.

        Args:
            other: One of the same kind, with as many samples.

        Raises:
            MasklabError: If it is not.
        """
        if type(other) is not type(self):
            raise MasklabError(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        if other._samples:
            self._fit(other._samples)
            with np.errstate(all="ignore"):  # overflow is caught by value
                self._merge(other)
        self._traces += other._traces
        self._next_row = max(self._next_row, other._next_row)

    def _fit(self, samples: int) -> None:
        require_width(samples, self._samples)
        if not self._samples:
            self._allocate(samples)
            self._samples = samples

    def _require_both_classes(self) -> None:
        for group, name in enumerate(("fixed", "random")):
            if not self._traces[:, group].any():
                raise MasklabError(f"class {group} ({name}) is empty; the test needs traces of both classes")

    @abstractmethod
    def _allocate(self, samples: int) -> None: ...

    @abstractmethod
    def _add(self, traces: Array, cells: Array, lengths: Array) -> None: ...

    @abstractmethod
    def _merge(self, other: Any) -> None: ...


def feed(test: TwoClassTest, traces: Array, cells: Array, lengths: Array) -> None:
    """Add checked traces whose cells are known, so that their indexes need not be consecutive."""
    test._fit(traces.shape[1])
    if len(traces):
        test._add(traces, cells, np.asarray(lengths))
        test._traces += np.bincount(cells, minlength=4).reshape(2, 2)
