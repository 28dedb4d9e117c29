"""Opening traces, whatever their format."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ..activity import activity
from ..arrays import Array
from ..errors import MasklabError
from ..fileio.byte_range import reading, whole_file
from ..parsing import parse_hex
from ..text import printable
from ..traces.source import TraceSource
from ..traces.stored import Stacked, StoredTraces, Table
from .base import Contents
from .column_names import assemble, pick
from .csv_traces import CSV, has_several_columns
from .hex_lines import read_byte_lines
from .npy_sequence import NPY
from .registry import recognise, suffixes
from .suspicions import note_missing_keys, refuse_waveform
from .traceset import TraceSet

Loose: TypeAlias = str | os.PathLike[str] | Array


def _locate(given: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """A file, and the part of it that is named after a colon."""
    text = os.path.expanduser(os.fspath(given))
    if os.path.exists(text):
        return Path(text), None
    for at in (at for at, character in enumerate(text) if character == ":" and at > 1):
        if os.path.exists(text[:at]):
            return Path(text[:at]), text[at + 1 :].replace("\\", "/")
    raise MasklabError(f"{text} does not exist")


def _open(given: str | os.PathLike[str], replaced: Collection[str]) -> StoredTraces:
    path, part = _locate(given)
    with reading(path):
        if entry := recognise(path):
            return assemble(entry.read(path, part), path, part, replaced)
    if part is None and (path.is_dir() or path.name == "meta.json"):
        return TraceSet(path if path.is_dir() else path.parent)
    raise MasklabError(f"cannot read traces from {given}: give a trace set's folder, or one of {suffixes()}")


def _open_column(given: str | os.PathLike[str], column: str) -> Table:
    path, part = _locate(given)
    with reading(path):
        entry = recognise(path)
        if entry is None and path.is_dir():
            stored = TraceSet(path)
            tables: dict[str, Table] = {n: Stacked([(t, len(stored))]) for n, t in stored.tables.items()}
            return pick(Contents(tables), path, part, column)
        if entry is None and whole_file(path).head(6) == b"\x93NUMPY":
            entry = NPY
        if entry in (None, CSV) and not has_several_columns(path):
            return pick(Contents({column: read_byte_lines(path, column)}), path, part, column)
        return pick((entry or CSV).read(path, part), path, part, column)


class _GroupsByInput:
    """Class 0 for the traces whose input is the fixed one."""

    def __init__(self, source: StoredTraces, fixed: str | bytes) -> None:
        if "inputs" not in source.tables:
            raise MasklabError(
                "the traces have no inputs to compare with the fixed one; give `inputs=` or `groups=`"
            )
        self._source, self.shape, self.dtype = source, (len(source),), np.dtype(np.uint8)
        self._fixed = parse_hex(fixed, "the fixed input", source.tables["inputs"].shape[1])

    def __getitem__(self, rows: slice, /) -> Array:
        inputs = self._source.column("inputs", slice(*rows.indices(self.shape[0])))
        return np.asarray((inputs != np.frombuffer(self._fixed, np.uint8)).any(axis=1), np.uint8)


def open_traces(
    traces: Loose,
    *,
    inputs: Loose | None = None,
    outputs: Loose | None = None,
    keys: Loose | None = None,
    groups: Loose | None = None,
    nonces: Loose | None = None,
    ad: Loose | None = None,
    fixed: str | bytes | None = None,
) -> TraceSource:
    """Open a trace set, a file in any format that masklab reads, or an array.

    The data that go with the traces are arrays, files of arrays, or text files of hex lines. They add to
    the source's own data, or replace it. `FILE:NAME` names one array or group in a file that has several.

    Args:
        traces: A path, or an array [trace, sample].
        inputs: The bytes that went in, [trace, byte].
        outputs: The bytes that came out, [trace, byte].
        keys: The keys, [trace, byte].
        groups: The class of each trace: 0 for fixed and 1 for random.
        nonces: An AEAD's nonces, [trace, byte].
        ad: An AEAD's associated data, [trace, byte].
        fixed: In place of `groups`: the traces with this input are class 0, and the rest class 1.

    Returns:
        A source that reads the files as it is used, so they may be larger than memory.

    Raises:
        MasklabError: If a file is missing, damaged or ambiguous, or the arrays do not match.

    >>> len(open_traces(np.zeros((6, 100)), groups=np.arange(6) % 2))
    6
    """
    offered = {
        "inputs": inputs,
        "outputs": outputs,
        "keys": keys,
        "groups": groups,
        "nonces": nonces,
        "ad": ad,
    }
    extras = {column: given for column, given in offered.items() if given is not None}
    if fixed is not None and groups is not None:
        raise MasklabError("give the classes either by `groups=` or by `fixed=`, not both")
    if isinstance(traces, str | os.PathLike):
        replaced = list(extras) if fixed is None else [*extras, "groups"]
        with activity(f"Opening {printable(str(traces))}"):
            source = _open(traces, replaced)
    else:
        source = StoredTraces({"traces": np.asarray(traces)}, {"traces": "the array of traces"}, {})
    for column, given in extras.items():
        if isinstance(given, str | os.PathLike):
            source.add(column, _open_column(given, column), str(given))
        else:
            source.add(column, np.asarray(given), f"the array of {column}")
    if fixed is not None:
        source.add("groups", _GroupsByInput(source, fixed), "the classes")
    if isinstance(traces, str | os.PathLike) and not isinstance(source, TraceSet):
        refuse_waveform(source)
    note_missing_keys(source)
    if source.ends_in_zeros():
        source.note(
            f"The last of {len(source):,} traces was all zeros, like a spare row; -n leaves such rows out."
        )
    return source
