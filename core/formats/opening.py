"""From the name of a file, a folder or a pattern to its traces, or to a column of data beside them."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import MasklabError
from ..fileio.byte_range import reading, whole_file
from ..parsing import parse_count, whole_number
from ..traces.stored import Stacked, StoredTraces, Table, as_row
from .base import Contents
from .classes import with_classes_joined
from .column_names import as_decryptions, assemble, pick
from .csv_traces import CSV, has_several_columns, read_table
from .folder import Files, is_pattern, list_files
from .hex_lines import read_byte_lines
from .npy_sequence import NPY
from .raw import read_raw, sample_type
from .registry import by_suffix, recognise, suffixes
from .traceset import TraceSet
from .waveforms import choose_channel, untitled_waveform

_MOST_HEADER_BYTES = 1 << 30
#: The files that a capture makes before its meta.json.
_OF_A_TRACE_SET = ("meta.json", "writer.lock")


@dataclass(frozen=True)
class Reading:
    """What the user says of how to read a file. `open_traces` tells what each field means."""

    channel: str | None = None
    dtype: np.dtype[Any] | None = None
    trace_samples: int | None = None
    header_bytes: int = 0
    decrypt: bool = False

    @classmethod
    def of(
        cls,
        channel: str | int | None,
        dtype: str | None,
        trace_samples: int | str | None,
        header_bytes: int,
        decrypt: bool,
    ) -> "Reading":
        if dtype is None and (trace_samples is not None or header_bytes):
            raise MasklabError("raw binary needs its type of sample too, such as `dtype=int16`")
        return cls(
            None if channel is None else str(channel),
            None if dtype is None else sample_type(dtype),
            None if trace_samples is None else parse_count(trace_samples, "the samples in a trace"),
            whole_number(header_bytes, "the size of the header", 0, _MOST_HEADER_BYTES),
            bool(decrypt),
        )

    @property
    def says_layout(self) -> bool:
        return self.channel is not None or self.dtype is not None


def locate(given: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """A file, a folder or a pattern, and the part of each file that is named after a colon."""
    text = os.path.expanduser(os.fspath(given))
    colons = [at for at, character in enumerate(text) if character == ":" and at > 1]
    for at in (len(text), *colons):
        if os.path.exists(text[:at]):
            return Path(text[:at]), text[at + 1 :].replace("\\", "/") if at < len(text) else None
    path, _, part = text.rpartition(":") if colons and "/" not in text[colons[-1] :] else (text, "", "")
    if is_pattern(Path(path).name) and Path(path).parent.is_dir():
        return Path(path), part or None
    raise MasklabError(f"{text} does not exist")


def _contents(path: Path, part: str | None, how: Reading, has_data: bool, is_in_folder: bool) -> Contents:
    """With `has_data` for each row, a narrow table is many short traces and no waveform."""
    if how.dtype is not None:
        if how.trace_samples is None and not is_in_folder:
            raise MasklabError(f"{path} does not say how long each trace is; give `trace_samples=`")
        return read_raw(path, how.dtype, how.trace_samples, how.header_bytes)
    if not (entry := recognise(path)):
        raise MasklabError(
            f"cannot read traces from {path}: give a trace set's folder, or one of {suffixes()}. "
            "For raw binary, give `dtype=` and `trace_samples=`"
        )
    contents = with_classes_joined(entry.read(path, part), path, part)
    if len(contents.arrays) == 1 and not contents.are_channels and (how.channel or not has_data):
        (table,) = contents.arrays.values()
        is_export = entry is CSV or is_in_folder
        return untitled_waveform(table, path, how.channel is not None, is_export) or contents
    return contents


def _open_file(
    path: Path, part: str | None, how: Reading, replaced: Collection[str], is_in_folder: bool = False
) -> StoredTraces:
    with reading(path):
        contents = _contents(path, part, how, bool(replaced) and not is_in_folder, is_in_folder)
        if contents.are_channels:
            name = choose_channel(contents.arrays, how.channel or part, path)
            contents, part = replace(contents, arrays={"": contents.arrays[name]}), None
        elif how.channel is not None:
            raise MasklabError(f"`channel=` does not apply: {path} has no channels")
        return assemble(as_decryptions(contents, part) if how.decrypt else contents, path, part, replaced)


class _Widened:
    """Text is read in the narrowest type that fits, which may differ from file to file."""

    def __init__(self, table: Table) -> None:
        self._table, self.shape, self.dtype = table, table.shape, np.dtype(np.float64)

    def __getitem__(self, rows: slice, /) -> Array:
        return self._table[rows].astype(np.float64)


def _tables_in(
    part: str | None, how: Reading, replaced: Collection[str], path: Path
) -> tuple[Mapping[str, Table], Mapping[str, Any]]:
    source = _open_file(path, part, how, replaced, is_in_folder=True)
    tables: dict[str, Table] = {name: Stacked([(t, len(source))]) for name, t in source.tables.items()}
    if how.dtype is None and by_suffix(path) is CSV:
        tables["traces"] = _Widened(tables["traces"])
    return tables, source.meta


def _open_folder(place: Path, part: str | None, how: Reading, replaced: Collection[str]) -> StoredTraces:
    def is_read(name: str) -> bool:
        return how.dtype is not None or bool(by_suffix(Path(name))) or Path(name).suffix[1:].isdigit()

    folder, names, chose_channel, notes = list_files(place, is_read, how.channel)
    how = replace(how, channel=None) if chose_channel else how
    files = Files(folder, names, partial(_tables_in, part, how, tuple(replaced)))
    meta = {name: value for name, value in files.meta.items() if name in ("sample_rate", "notes")}
    source = StoredTraces(files.tables(), dict.fromkeys(files.forms, str(place)), meta)
    for note in notes:
        source.note(note)
    return source


def _is_trace_set(path: Path) -> bool:
    return path.name == "meta.json" or any((path / name).exists() for name in _OF_A_TRACE_SET)


def open_stored(given: str | os.PathLike[str], how: Reading, replaced: Collection[str]) -> StoredTraces:
    """The traces with their own data, except for the columns that the user has `replaced`."""
    path, part = locate(given)
    with reading(path):
        if part is None and _is_trace_set(path):
            if how.says_layout:
                raise MasklabError(f"{path} is a trace set, which has no channels and states its own layout")
            return TraceSet(path if path.is_dir() else path.parent)
        if not path.exists() or (path.is_dir() and not recognise(path)):
            return _open_folder(path, part, how, replaced)
    return _open_file(path, part, how, replaced)


def _column_in(path: Path, part: str | None, column: str, decrypt: bool = False) -> Table:
    with reading(path):
        entry = recognise(path)
        if entry is None and path.is_dir():
            stored = TraceSet(path)
            tables: dict[str, Table] = {n: Stacked([(t, len(stored))]) for n, t in stored.tables.items()}
            return pick(Contents(tables), path, part, column)
        if path.is_file() and whole_file(path).head(6) == b"\x93NUMPY":
            entry = NPY
        if entry in (None, CSV) and not has_several_columns(path):
            return pick(Contents({column: read_byte_lines(path, column)}), path, part, column)
        if entry in (None, CSV) and column == "labels":
            return pick(read_table(path, [column]), path, part, column)
        contents = (entry or CSV).read(path, part)
        return pick(as_decryptions(contents, part) if decrypt else contents, path, part, column)


def _rows_of_data(part: str | None, column: str, path: Path) -> tuple[Mapping[str, Table], Mapping[str, Any]]:
    table = _column_in(path, part, column)
    return {column: as_row(table)}, {}


def open_column(given: str | os.PathLike[str], column: str, decrypt: bool) -> Table:
    """The data of one kind that a file holds, or that the files hold which a pattern matches."""
    path, part = locate(given)
    if path.exists():
        return _column_in(path, part, column, decrypt)
    folder, names, _, _ = list_files(path, bool)
    return Files(folder, names, partial(_rows_of_data, part, column)).tables()[column]
