"""The two classes of a test: from two sets of traces, from two arrays in a file, or from a fixed value."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import MasklabError
from ..parsing import parse_hex
from ..traces.source import FirstRows, TraceSource
from ..traces.stored import Stacked, StoredTraces, Table
from .base import Contents
from .column_names import listing, role_of

#: The names of the fixed and the random class's arrays, and whether their traces were taken alternately,
#: as cwtvla takes them.
_PAIRS = (
    ("group1", "group2", True),
    ("fixed", "random", False),
    ("fixed_traces", "random_traces", False),
    ("traces_fixed", "traces_random", False),
)
_ORDER_UNKNOWN = "Their order of capture is unknown, so the fixed class is taken to have come first."
_SCANNED_ROWS = 4096
_FEWEST_ROWS, _GLANCED_ROWS, _GLANCED_VALUES = 24, 512, 1 << 22
#: The correlation from which two classes have the same shape.
_SAME_SHAPE = 0.8


class _Alternating:
    """Two tables of one shape, with a row from each in turn."""

    def __init__(self, even: Table, odd: Table) -> None:
        self._tables = even, odd
        self.shape, self.dtype = (2 * even.shape[0], *even.shape[1:]), np.result_type(even.dtype, odd.dtype)
        self.block_rows = 2 * getattr(even, "block_rows", 1)

    def __getitem__(self, rows: slice, /) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        pairs = np.stack([table[start // 2 : (stop + 1) // 2] for table in self._tables], axis=1)
        return pairs.reshape(-1, *self.shape[1:])[start % 2 :][: stop - start]


class _Groups:
    """The classes of `fixed` traces and then `random` ones, or of both in turn."""

    def __init__(self, fixed: int, random: int, alternate: bool = False) -> None:
        self.fixed, self.alternate = fixed, alternate
        self.shape, self.dtype = (fixed + random,), np.dtype(np.uint8)

    def __getitem__(self, rows: slice, /) -> Array:
        numbers = np.arange(*rows.indices(self.shape[0]))
        return np.asarray(numbers % 2 if self.alternate else numbers >= self.fixed, np.uint8)


def _share_a_shape_down_the_rows(fixed: Table, random: Table) -> bool:
    """What the code does is the same in both classes, and it should vary along a row, not from row to row."""
    if not fixed.shape[0] == random.shape[0] >= _FEWEST_ROWS or fixed.shape[1] < 2:
        return False
    if any(getattr(table, "sequential", False) for table in (fixed, random)):
        return False
    count = min(fixed.shape[0], _GLANCED_ROWS, max(_GLANCED_VALUES // fixed.shape[1], _FEWEST_ROWS))
    start = (fixed.shape[0] - count) // 2
    with np.errstate(all="ignore"):
        glances = [table[start : start + count].astype(np.float64) for table in (fixed, random)]
        levels = [glance.mean(axis=1) for glance in glances]
        along_a_row = max(glance.mean(axis=0).std() for glance in glances)
        return bool(levels[0].std() > 2 * along_a_row and np.corrcoef(*levels)[0, 1] > _SAME_SHAPE)


def _require_alike(fixed: Table, random: Table, names: tuple[str, str]) -> None:
    if fixed.shape[1:] != random.shape[1:]:
        hint = "; they look transposed" if fixed.shape[0] == random.shape[0] > 1 else ""
        raise MasklabError(
            f"{names[0]} has {fixed.shape[1]:,} samples a trace, but {names[1]} has {random.shape[1]:,}{hint}"
        )
    if _share_a_shape_down_the_rows(fixed, random):
        raise MasklabError(
            f"{names[0]} and {names[1]} look transposed: both have the same shape down their "
            f"{fixed.shape[0]:,} rows, and hardly any along a row. Save each trace as one row"
        )


def with_classes_joined(contents: Contents, path: Path, part: str | None) -> Contents:
    """If the named `part` of a file holds an array for each class, those as one, with their classes."""
    part = (part or "").strip("/")
    inside = [name for name in contents.arrays if not part or name.startswith(f"{part}/")]
    matrices = {name.lower(): name for name in inside if len(contents.arrays[name].shape) == 2}
    pairs = [
        (name, matrices[other], alternate)
        for lower, name in matrices.items()
        for fixed, random, alternate in _PAIRS
        if lower.rpartition("/")[2] == fixed and (other := lower.removesuffix(fixed) + random) in matrices
    ]
    named = [name for name in matrices.values() if role_of(name) == "traces"]
    if not pairs or any("/" not in name for name in named):
        return contents
    if len(pairs) + len(named) > 1:
        places = (
            name.rpartition("/")[0].removesuffix("/traces") for name in [*(p[0] for p in pairs), *named]
        )
        raise MasklabError(f"{path} holds several sets of traces: {listing(places)}; name one as {path}:NAME")
    ((first, second, alternate),) = pairs
    fixed, random = contents.arrays[first], contents.arrays[second]
    _require_alike(fixed, random, (f"{path}:{first}", second))
    alternate = alternate and fixed.shape == random.shape
    traces = _Alternating(fixed, random) if alternate else Stacked([(t, t.shape[0]) for t in (fixed, random)])
    group = "".join(first.rpartition("/")[:2])
    arrays: dict[str, Table] = {
        f"{group}traces": traces,
        f"{group}groups": _Groups(fixed.shape[0], random.shape[0], alternate),
    }
    order = "Their traces are taken to alternate, as cwtvla captures them." if alternate else _ORDER_UNKNOWN
    note = f"The fixed class is {first}, and the random one {second}. {order}"
    return replace(contents, arrays=arrays, notes=[*contents.notes, note])


def _common_meta(fixed: Mapping[str, Any], random: Mapping[str, Any]) -> dict[str, Any]:
    """What holds for both, and the remarks on either."""
    meta = {name: value for name, value in fixed.items() if random.get(name) == value}
    for name in ("count", "plan", "seed", "fixed"):
        meta.pop(name, None)
    for name in ("notes", "gaps"):
        if listed := [*(fixed.get(name) or ()), *(random.get(name) or ())]:
            meta[name] = list(dict.fromkeys(map(str, listed)))
    return meta


def join_classes(fixed: StoredTraces, random: StoredTraces) -> StoredTraces:
    """One set, with the columns that both have."""
    names = fixed.names["traces"], random.names["traces"]
    for source, name in zip((fixed, random), names, strict=True):
        if "groups" in source.tables:
            raise MasklabError(f"{name} has classes of its own; test it alone")
        if len(source) == 1:
            raise MasklabError(
                f"{name} is one waveform, and a class needs many; name a folder with a file for each trace"
            )
    _require_alike(fixed.tables["traces"], random.tables["traces"], names)
    if ("lengths" in fixed.tables) != ("lengths" in random.tables):
        raise MasklabError(f"only one of {' and '.join(names)} records how long each trace is")
    tables: dict[str, Table] = {
        column: Stacked([(table, len(fixed)), (random.tables[column], len(random))])
        for column, table in fixed.tables.items()
        if column in random.tables and random.tables[column].shape[1:] == table.shape[1:]
    }
    tables["groups"] = _Groups(len(fixed), len(random))
    titles = {column: f"the {column} of {' and '.join(names)}" for column in tables}
    joined = StoredTraces(tables, titles, _common_meta(fixed.meta, random.meta))
    joined.note(f"The fixed class is {names[0]}, and the random one {names[1]}. {_ORDER_UNKNOWN}")
    return joined


class _From:
    """A table from one of its rows on."""

    def __init__(self, table: Table, first: int) -> None:
        self._table, self._first = table, first
        self.shape, self.dtype = (table.shape[0] - first, *table.shape[1:]), table.dtype

    def __getitem__(self, rows: slice, /) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        return self._table[self._first + start : self._first + stop]


def first_traces(source: TraceSource, count: int) -> TraceSource:
    """The first `count` traces. If one class follows the other, each gives its share."""
    groups = source.tables.get("groups") if isinstance(source, StoredTraces) else None
    if not isinstance(groups, _Groups) or groups.alternate or count >= len(source):
        return FirstRows(source, count)
    assert isinstance(source, StoredTraces)
    fixed = count * groups.fixed // len(source)
    tables: dict[str, Table] = {
        column: Stacked([(table, fixed), (_From(table, groups.fixed), count - fixed)])
        if table.shape[0] == len(source)
        else table
        for column, table in source.tables.items()
    }
    return StoredTraces(tables, source.names, source.meta)


class _GroupsByValue:
    """Class 0 for the traces that have the fixed value in one column."""

    def __init__(self, source: StoredTraces, column: str, fixed: bytes) -> None:
        self._source, self.column, self._fixed = source, column, fixed
        self.shape, self.dtype = (len(source),), np.dtype(np.uint8)

    def __getitem__(self, rows: slice, /) -> Array:
        values = self._source.column(self.column, slice(*rows.indices(self.shape[0])))
        return np.asarray((values != np.frombuffer(self._fixed, np.uint8)).any(axis=1), np.uint8)

    def has_both_classes(self) -> bool:
        seen: set[int] = set()
        for start in range(0, self.shape[0], _SCANNED_ROWS):
            seen.update(np.unique(self[start : start + _SCANNED_ROWS]).tolist())
            if len(seen) == 2:
                return True
        return False


def sort_by_value(source: StoredTraces, fixed: str | bytes) -> None:
    """Give the traces classes by their inputs or, if the `fixed` value divides only those, by their keys."""
    columns = [column for column in ("inputs", "keys") if column in source.tables]
    if not columns:
        raise MasklabError(
            "the traces have no inputs or keys to compare with the fixed value; give `inputs=` or `groups=`"
        )
    value = parse_hex(fixed, "the fixed input")
    fitting = [column for column in columns if source.tables[column].shape[1] == len(value)]
    if not fitting:
        parse_hex(fixed, f"the fixed {columns[0].removesuffix('s')}", source.tables[columns[0]].shape[1])
    choices = [_GroupsByValue(source, column, value) for column in fitting]
    groups = choices[0]
    if len(choices) > 1 and not groups.has_both_classes() and choices[1].has_both_classes():
        groups = choices[1]
    source.add("groups", groups, "the classes")
    if groups.column == "keys":
        source.meta = {**source.meta, "plan": "fixed-vs-random-key"}
        source.note("The fixed class is that of the traces whose key is the fixed value.")
