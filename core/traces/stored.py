"""A source over arrays that are already there, in memory or in files."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, Protocol

import numpy as np

from ..arrays import Array
from ..errors import MasklabError
from .source import BATCH_BYTES, COLUMNS, Batch, TraceSource, require_finite

MAX_SAMPLES = 2_000_000
MAX_COLUMN_BYTES = 65_536
#: The most that is read at once from a file whose rows are not stored one after another.
BLOCK_BYTES = 64 << 20
_MOST_BATCH_TRACES = 8192
_KEY_BYTES = range(8, 65)
#: The highest value and the type of the columns that do not hold bytes.
_NUMBER_COLUMNS = {"groups": (1, np.uint8), "lengths": (2**31 - 1, np.int32)}


class Table(Protocol):
    """Rows that can be sliced: a NumPy array, or a file that reads like one.

    A table may also have `block_rows`, the number of rows that are best read together, and `sequential`,
    which is true if reaching a row means passing all before it.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


class Stacked:
    """The first rows of several tables, one after another."""

    def __init__(self, parts: Sequence[tuple[Table, int]]) -> None:
        self._tables = [table for table, _ in parts]
        self._starts = [0, *accumulate(count for _, count in parts)]
        self.shape = (self._starts[-1], *parts[0][0].shape[1:])
        self.dtype = np.result_type(*{table.dtype for table in self._tables})
        self.sequential = any(getattr(table, "sequential", False) for table in self._tables)
        self.block_rows = max(getattr(table, "block_rows", 1) for table in self._tables)

    def __getitem__(self, rows: slice, /) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        out = np.empty((max(stop - start, 0), *self.shape[1:]), self.dtype)
        at = start
        while at < stop:
            part = bisect_right(self._starts, at) - 1
            first, end = self._starts[part], min(self._starts[part + 1], stop)
            out[at - start : end - start] = self._tables[part][at - first : end - first]
            at = end
        return out


class _Flat:
    """A table of one row, which is how MATLAB keeps a vector, as one number per trace."""

    def __init__(self, table: Table) -> None:
        self._table, self.shape, self.dtype = table, table.shape[1:], table.dtype

    def __reduce__(self) -> tuple[type, tuple[Table]]:
        return _Flat, (self._table,)

    @cached_property
    def _row(self) -> Array:
        return self._table[0:1].reshape(-1)

    def __getitem__(self, rows: slice, /) -> Array:
        return self._row[rows].copy()


class _Reshaped:
    """A vector as one row, or as one column."""

    def __init__(self, vector: Table, shape: tuple[int, int]) -> None:
        self._vector, self.shape, self.dtype = vector, shape, vector.dtype

    def __getitem__(self, rows: slice, /) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        width = self.shape[1]
        return self._vector[start * width : stop * width].reshape(-1, width)


def as_row(table: Table) -> Table:
    """A vector as a table of one row. Any other table stays as it is."""
    return _Reshaped(table, (1, table.shape[0])) if len(table.shape) == 1 else table


class _Repeated:
    """One row for every trace."""

    def __init__(self, row: Array, count: int) -> None:
        self._row, self.shape, self.dtype = row, (count, row.shape[1]), row.dtype

    def __getitem__(self, rows: slice, /) -> Array:
        return np.repeat(self._row, len(range(*rows.indices(self.shape[0]))), axis=0)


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
        self._count = traces.shape[0] if count is None else count
        self.samples = traces.shape[1]
        if not self._count or not self.samples:
            raise MasklabError(f"{name} holds no traces")
        if self.samples > MAX_SAMPLES:
            raise MasklabError(
                f"{name} has {self.samples:,} samples a trace; the limit is {MAX_SAMPLES:,}. "
                "Is it transposed?"
            )
        for column in tables:
            self._check_shape(column, exact=count is None)

    def __len__(self) -> int:
        return self._count

    @property
    def seek_rows(self) -> int:
        traces = self.tables["traces"]
        return len(self) if getattr(traces, "sequential", False) else getattr(traces, "block_rows", 1)

    def __repr__(self) -> str:
        return f"<{len(self):,} traces of {self.samples:,} samples from {self.names['traces']}>"

    def add(self, column: str, table: Table, name: str) -> None:
        """Add a table with exactly one row per trace, or replace the source's own."""
        self.tables[column], self.names[column] = table, name
        self._check_shape(column, exact=True)

    def note(self, text: str) -> None:
        """Add to what every result says about these traces."""
        notes = self.meta.get("notes") or []
        self.meta = {**self.meta, "notes": notes if text in notes else [*notes, text]}

    def ends_in_zeros(self) -> bool:
        """Whether the last trace looks spare, as far as a glance can tell."""
        traces = self.tables["traces"]
        if getattr(traces, "sequential", False) or "bench" in self.meta:
            return False
        return self._is_spare(self._count - 1) and bool(traces[0:1].any())

    def _is_spare(self, start: int) -> bool:
        """Whether the traces from row `start` on are all zero, as in an array made larger than needed."""
        traces, step = self.tables["traces"], self._step()
        return not any(
            traces[at : min(at + step, self._count)].any() for at in range(start, self._count, step)
        )

    def _with_a_row_each(self, column: str) -> Table:
        """Vectors come as rows or as columns, and one key may stand for all."""
        table = self.tables[column]
        is_row_vector = table.shape[:-1] == (1,) and self._count != 1
        if is_row_vector and (column in _NUMBER_COLUMNS or (column == "labels" and table.shape[1] > 1)):
            table = _Flat(table)
        if column == "labels" and len(table.shape) == 1:
            return _Reshaped(table, (table.shape[0], 1))
        is_one_key = column == "keys" and (is_row_vector or len(table.shape) == 1)
        if is_one_key and table.shape[-1] in _KEY_BYTES:
            return _Repeated(as_row(table)[0:1], self._count)
        return table

    def _check_shape(self, column: str, exact: bool) -> None:
        if exact:
            self.tables[column] = self._with_a_row_each(column)
        shape, name = self.tables[column].shape, self.names[column]
        if column in _NUMBER_COLUMNS:
            if not shape or shape[1:] not in ((), (1,)):
                raise MasklabError(f"{name} must hold one number per trace, but has the shape {shape}")
        elif len(shape) != 2:
            raise MasklabError(f"{name} must hold one row of bytes per trace, but has the shape {shape}")
        if self.tables[column].dtype.kind not in "biuf":
            raise MasklabError(f"{name} must hold numbers, not {self.tables[column].dtype}")
        transposed = shape[0] == self.samples or shape[1:] == (self._count,)
        if (
            exact
            and 0 < shape[0] < self._count
            and self._is_spare(shape[0])
            and self.tables["traces"][:1].any()
        ):
            self.note(f"Spare rows of zeros skipped: {self._count - shape[0]:,}.")
            self._count = shape[0]
        if shape[0] < self._count or (
            exact and shape[0] not in (self._count, self.tables["traces"].shape[0])
        ):
            hint = "one of them looks transposed" if transposed else "they must match, one row per trace"
            raise MasklabError(f"{name} has {shape[0]:,} rows but there are {self._count:,} traces; {hint}")
        if column != "traces" and shape[1:] > (MAX_COLUMN_BYTES,):
            raise MasklabError(f"{name} has {shape[1]:,} bytes a trace; the limit is {MAX_COLUMN_BYTES:,}")

    def _step(self) -> int:
        """The number of traces in a batch."""
        widest = max(table.shape[1] for table in self.tables.values() if len(table.shape) == 2)
        return min(max(BATCH_BYTES // (8 * widest), 1), _MOST_BATCH_TRACES)

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        table, step = self.tables["traces"], self._step()
        most = max(BLOCK_BYTES // (self.samples * table.dtype.itemsize), 1)
        best = min(getattr(table, "block_rows", 1), most)
        span = best * max(step // best, 1)
        while start < stop:
            end = min(start + span - start % best, stop)
            block = table[start:end]
            for first in range(start, end, step):
                rows = slice(first, min(first + step, end))
                traces = block[first - start : rows.stop - start]
                traces = traces.astype(traces.dtype.newbyteorder("="), "C", copy=span > step)
                require_finite(traces, first, self.names["traces"])
                columns = {column: self.column(column, rows) for column in self.tables if column != "traces"}
                yield Batch.of(first, traces, columns)
            start = end
            del block

    def column(self, column: str, rows: slice) -> Array:
        """Some rows of an accompanying table, in the type that a `Batch` holds."""
        values = self.tables[column][rows]
        is_labels = column == "labels" and column not in (self.meta.get("arguments") or ())
        if column not in COLUMNS and not is_labels:  # an argument, which keeps its type
            return np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
        highest, dtype = _NUMBER_COLUMNS.get(column, (255, np.uint8))
        if values.dtype == np.int8 and highest == 255:  # bytes, as Java keeps them
            values = values.view(np.uint8)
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
        return values.reshape(-1) if column in _NUMBER_COLUMNS else values
