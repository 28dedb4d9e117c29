"""Traces summed by the value of some small variables. The SNR and any correlation with them follow."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, Floats
from ...core.errors import MasklabError
from ...core.parsing import whole_number
from ...core.simd import vector_path
from .._kernels import BEST_PATH, CLASS_TILE, add_class_sums, standardise
from .._kernels import walsh as walsh_in_place
from .base import ROUNDING, aligned_zeros, checked_traces, kernel_rows, require_width

TILE = CLASS_TILE
MAX_CLASSES = 1 << 16
#: So many 16-bit differences fit an int32.
_MOST_ROWS = 1 << 15
#: Adding to the sums moves them all through the cache, so small batches wait until there is this much.
_ENOUGH_ROWS, _ENOUGH_BYTES = 4096, 40 << 20


def walsh(tiles: Array) -> Array:
    """The Walsh-Hadamard transform of a float32 [..., class, TILE] array, in place."""
    walsh_in_place(tiles, tiles.shape[-2], vector_path(BEST_PATH))
    return tiles


class _Waiting(NamedTuple):
    """Room for small batches, until there are enough to add."""

    traces: Array
    values: Array


class ClassSums:
    """The count and the sum of the traces for each value of each variable, and the sum of their squares.

    Sums are about the first trace. Those of 8- and 16-bit samples are exact: they gather in int32 and move
    to float64 before they could overflow.
    """

    def __init__(self, classes: int = 256) -> None:
        self.classes = whole_number(classes, "the number of classes", 2, MAX_CLASSES)
        self._samples = self._held = 0
        self._counts = np.zeros((0, self.classes), np.int64)
        #: Both are indexed [tile, variable, class, TILE], and either may be absent.
        self._narrow: Array | None = None
        self._wide: Array | None = None
        self._waiting: _Waiting | None = None

    def update(self, traces: Array, values: Array) -> None:
        """Add a batch of traces.

        Args:
            traces: Real numbers, [trace, sample].
            values: Whole numbers below `classes`, [trace, variable], or [trace] for one variable.

        Raises:
            MasklabError: If the shapes do not match, a value is out of range, or a sample is NaN or infinite.
        """
        traces = checked_traces(traces, int(self._counts[:1].sum()) + self._held)
        values = self._checked_values(np.asarray(values), len(traces))
        if not len(traces):
            return
        if not self._samples:
            self._start(kernel_rows(traces[:1]), values.shape[1])
        self._require_shape(traces.shape[1], values.shape[1])
        enough = min(_ENOUGH_ROWS, _ENOUGH_BYTES // traces[0].nbytes)
        if 2 * len(traces) > enough:
            for at in range(0, len(traces), _MOST_ROWS):
                self._add(kernel_rows(traces[at : at + _MOST_ROWS]), values[at : at + _MOST_ROWS])
            return
        if self._waiting and (
            self._held + len(traces) > enough or self._waiting.traces.dtype != traces.dtype
        ):
            self._flush(keep=self._waiting.traces.dtype == traces.dtype)
        self._waiting = self._waiting or _Waiting(
            np.empty((enough, self._samples), traces.dtype),
            np.empty((enough, values.shape[1]), np.uint16),
        )
        rows = slice(self._held, self._held + len(traces))
        self._waiting.traces[rows] = traces
        self._waiting.values[rows] = values
        self._held = rows.stop

    def merge(self, other: "ClassSums") -> None:
        """Add all that another accumulator has seen.

        Args:
            other: One of the same kind, with as many classes, variables and samples.

        Raises:
            MasklabError: If it is not.
        """
        if type(other) is not type(self) or other.classes != self.classes:
            raise MasklabError("only accumulators of one kind, with as many classes, can be merged")
        other._flush()
        if not other._samples:
            return
        if not self._samples:
            self._start(other._pivot[None, : other._samples].astype(other._type), len(other._counts))
        self._require_shape(other._samples, len(other._counts))
        self._flush()
        sums = self._room(other._counts, other._type == self._type and other._wide is None)
        for index, (tile, squares) in enumerate(_moved(other, self._pivot)):
            self._squares[index * TILE : (index + 1) * TILE] += squares
            np.add(sums[index], tile, out=sums[index], casting="unsafe")

    def __getstate__(self) -> dict[str, Any]:
        self._flush()
        return self.__dict__

    def _checked_values(self, values: Array, rows: int) -> Array:
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or len(values) != rows or not values.shape[1]:
            raise MasklabError(f"the values have the shape {values.shape}, but there are {rows:,} traces")
        if values.dtype.kind not in "biu" or (rows and not 0 <= values.min() <= values.max() < self.classes):
            raise MasklabError(f"the values must be whole numbers from 0 to {self.classes - 1}")
        return np.ascontiguousarray(values, np.uint16)

    def _require_shape(self, samples: int, variables: int) -> None:
        require_width(samples, self._samples)
        if variables != len(self._counts):
            raise MasklabError(
                f"these traces have {variables} variables, but earlier ones had {len(self._counts)}"
            )

    def _start(self, first: Array, variables: int) -> None:
        self._samples, self._type = first.shape[1], first.dtype
        self._pivot = np.pad(first[0].astype(np.float64), (0, -self._samples % TILE))
        self._squares = np.zeros_like(self._pivot)
        self._counts = np.zeros((variables, self.classes), np.int64)
        self._narrow_counts = self._counts.copy()

    def _room(self, counts: Array, exact: bool) -> Array:
        """Count more traces, and return the sums that can take them."""
        shape = len(self._pivot) // TILE, *self._counts.shape, TILE
        narrow = exact and self._type.kind != "f" and counts.max() <= _MOST_ROWS
        spill = narrow and (self._narrow_counts + counts).max() > _MOST_ROWS
        self._counts += counts
        if spill or not narrow:
            self._wide = aligned_zeros(shape, np.float64) if self._wide is None else self._wide
            if not narrow:
                return self._wide
            assert self._narrow is not None
            self._wide += self._narrow
            self._narrow[:], self._narrow_counts[:] = 0, 0
        self._narrow = aligned_zeros(shape, np.int32) if self._narrow is None else self._narrow
        self._narrow_counts += counts
        return self._narrow

    def _add(self, traces: Array, values: Array) -> None:
        counts = np.stack([np.bincount(column, minlength=self.classes) for column in values.T])
        if traces.dtype.kind != "f" and traces.dtype != self._type:
            traces = traces.astype(np.float64)
        sums, path = self._room(counts, traces.dtype == self._type), vector_path(BEST_PATH)
        add_class_sums(sums, self._squares, self._pivot, traces, values, path)

    def _flush(self, keep: bool = False) -> None:
        if self._waiting and self._held:
            self._add(kernel_rows(self._waiting.traces[: self._held]), self._waiting.values[: self._held])
        self._held = 0
        if not keep:
            self._waiting = None

    def _tile(self, index: int) -> Array:
        first, *others = (sums[index] for sums in (self._wide, self._narrow) if sums is not None)
        return np.asarray(first + others[0] if others else first)


def counts_of(sums: ClassSums) -> Array:
    """The traces seen, indexed [variable, class]."""
    sums._flush()
    if not sums._samples:
        raise MasklabError("there are no traces yet")
    return sums._counts


def samples_of(sums: ClassSums) -> int:
    return sums._samples


def tiles_of(sums: ClassSums) -> Iterator[tuple[Array, Floats]]:
    """Tile by tile, the sums [variable, class, TILE] and the squares [TILE], both about the first trace."""
    counts_of(sums)
    if not np.isfinite(sums._squares).all():
        raise MasklabError("the samples are too large to square; scale them down")
    for index, squares in enumerate(sums._squares.reshape(-1, TILE)):
        yield sums._tile(index), squares


def _moved(sums: ClassSums, pivot: Floats) -> Iterator[tuple[Floats, Floats]]:
    """`tiles_of`, about another pivot."""
    counts = counts_of(sums)
    for (tile, squares), shift in zip(tiles_of(sums), (sums._pivot - pivot).reshape(-1, TILE), strict=True):
        squares = squares + shift * (2 * tile[0].sum(axis=0, dtype=np.float64) + counts[0].sum() * shift)
        yield tile + counts[:, :, None] * shift, squares


def tiles_together(first: ClassSums, second: ClassSums) -> Iterator[list[tuple[Floats, Floats]]]:
    """`tiles_of` the first, the second, and both as one."""
    for one, other in zip(tiles_of(first), _moved(second, first._pivot), strict=True):
        yield [one, other, (one[0] + other[0], one[1] + other[1])]


def spread_of(total: Floats, squares: Floats, count: int) -> Floats:
    """The sum of squares about the mean, which is 0 for a constant sample."""
    spread = squares - total**2 / max(count, 1)
    return np.where(spread > ROUNDING * squares, spread, 0)


def spectra(sums: ClassSums) -> Iterator[Array]:
    """Tile by tile, the covariance [variable, parity, TILE] of each parity of the value, as +1 or -1, with
    each standardised sample. Each tile overwrites the last."""
    counts = counts_of(sums)
    count, path = int(counts[0].sum()), vector_path(BEST_PATH)
    result = aligned_zeros((*counts.shape, TILE), np.float32)
    for tile, squares in tiles_of(sums):
        total = tile[0].sum(axis=0, dtype=np.float64)
        spread = spread_of(total, squares, count)
        scale = (spread > 0) / np.sqrt(count * np.where(spread > 0, spread, 1))
        standardise(result, tile, counts, np.stack([total / count, scale]), path)
        yield walsh(result)
