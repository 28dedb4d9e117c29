"""A source over arrays that are already there, in memory or in files."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from .arrays import Array
from .errors import MasklabError
from .source import BATCH_BYTES, Batch, TraceSource, require_finite

MAX_SAMPLES = 2_000_000


class Table(Protocol):
    """Rows that can be sliced: a NumPy array, or a file that reads like one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


class Stacked:
    """The first rows of several tables, one after another."""

    def __init__(self, parts: Sequence[tuple[Table, int]]) -> None:
        self._parts = parts
        self.shape = (sum(count for _, count in parts), *parts[0][0].shape[1:])
        self.dtype = np.result_type(*(table.dtype for table, _ in parts))

    def __getitem__(self, rows: slice, /) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        pieces = []
        for table, count in self._parts:
            pieces.append(table[min(max(start, 0), count) : min(max(stop, 0), count)])
            start, stop = start - count, stop - count
        return np.concatenate(pieces)


class StoredTraces(TraceSource):
    """Traces and accompanying tables, checked against each other. Values are checked as they are read."""

    def __init__(
        self,
        tables: Mapping[str, Table],
        names: Mapping[str, str],
        meta: Mapping[str, Any],
        count: int | None = None,
    ) -> None:
        """`names` says what to call each table in messages. With `count`, later rows are ignored."""
        self.tables, self.names, self.meta = dict(tables), dict(names), meta
        traces, name = tables["traces"], names["traces"]
        if len(traces.shape) != 2 or traces.dtype.kind not in "iuf":
            raise MasklabError(
                f"{name} must hold real numbers, one row per trace, "
                f"but has the shape {traces.shape} and type {traces.dtype}"
            )
        self._count, self.samples = traces.shape[0] if count is None else count, traces.shape[1]
        if not self._count or not self.samples:
            raise MasklabError(f"{name} holds no traces")
        for column in tables:
            self._check_shape(column, exact=count is None)
        if self.samples > MAX_SAMPLES:
            raise MasklabError(f"{name} has {self.samples:,} samples a trace; the limit is {MAX_SAMPLES:,}")

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<{len(self):,} traces of {self.samples:,} samples from {self.names['traces']}>"

    def add(self, column: str, table: Table, name: str) -> None:
        """Add a table with exactly one row per trace, or replace the source's own."""
        self.tables[column], self.names[column] = table, name
        self._check_shape(column, exact=True)

    def _check_shape(self, column: str, exact: bool) -> None:
        shape, name = self.tables[column].shape, self.names[column]
        if column in ("groups", "lengths"):
            if not shape or shape[1:] not in ((), (1,)):
                raise MasklabError(f"{name} must hold one number per trace, but has the shape {shape}")
        elif len(shape) != 2:
            raise MasklabError(f"{name} must hold one row of bytes per trace, but has the shape {shape}")
        if self.tables[column].dtype.kind not in "biuf":
            raise MasklabError(f"{name} must hold numbers, not {self.tables[column].dtype}")
        if shape[0] < self._count or (exact and shape[0] != self._count):
            transposed = shape[0] == self.samples or shape[1:] == (self._count,)
            hint = "one of them looks transposed" if transposed else "they must match, one row per trace"
            raise MasklabError(f"{name} has {shape[0]:,} rows but there are {self._count:,} traces; {hint}")

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        step = min(max(BATCH_BYTES // (8 * self.samples), 1), 8192)
        for first in range(start, stop, step):
            rows = slice(first, min(first + step, stop))
            traces = self.tables["traces"][rows]
            traces = traces.astype(traces.dtype.newbyteorder("="), copy=False)
            require_finite(traces, first, self.names["traces"])
            columns = {column: self.column(column, rows) for column in self.tables if column != "traces"}
            yield Batch(first, traces, **columns)

    def column(self, column: str, rows: slice) -> Array:
        """Some rows of an accompanying table, in the type that a `Batch` holds."""
        values = self.tables[column][rows]
        highest, dtype = {"groups": (1, np.uint8), "lengths": (2**31 - 1, np.int32)}.get(
            column, (255, np.uint8)
        )
        wrong = ~((values >= 0) & (values <= highest))
        if values.dtype.kind == "f":
            wrong |= values != np.floor(values)
        if wrong.any():
            where = tuple(np.argwhere(wrong)[0])
            allowed = (
                "0 (fixed) or 1 (random)" if column == "groups" else f"whole numbers from 0 to {highest}"
            )
            raise MasklabError(
                f"{self.names[column]} holds {values[where]} in row {rows.start + where[0]}; "
                f"{column} must be {allowed}"
            )
        values = np.ascontiguousarray(values, dtype)
        return values.reshape(-1) if column in ("groups", "lengths") else values
