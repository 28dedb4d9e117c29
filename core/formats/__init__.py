"""Opening traces, whatever their format."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ..arrays import Array
from ..errors import MasklabError
from ..source import TraceSource
from ..stored import StoredTraces, Table
from ..values import parse_hex
from .cwp import open_project
from .npy import NpyFile
from .traceset import TraceSet

Loose: TypeAlias = str | os.PathLike[str] | Array


def _open_array(path: Path) -> StoredTraces:
    return StoredTraces({"traces": NpyFile(path)}, {"traces": str(path)}, {})


READERS: dict[str, Callable[[Path], StoredTraces]] = {".cwp": open_project, ".npy": _open_array}


def _open(path: Path) -> StoredTraces:
    if not path.exists():
        raise MasklabError(f"{path} does not exist")
    if path.is_dir():
        return TraceSet(path)
    if path.name == "meta.json":
        return TraceSet(path.parent)
    if path.suffix.lower() not in READERS:
        raise MasklabError(
            f"cannot read traces from {path}: give a trace set's folder, or a {' or '.join(READERS)} file"
        )
    return READERS[path.suffix.lower()](path)


def _groups_by_input(source: StoredTraces, fixed: str | bytes) -> Array:
    if "inputs" not in source.tables:
        raise MasklabError(
            "the traces have no inputs to compare with the fixed one; give --inputs or --groups"
        )
    wanted = np.frombuffer(parse_hex(fixed, "the fixed input", source.tables["inputs"].shape[1]), np.uint8)
    chunks = (slice(start, min(start + 65536, len(source))) for start in range(0, len(source), 65536))
    return np.concatenate([(source.column("inputs", rows) != wanted).any(axis=1) for rows in chunks])


def open_traces(
    traces: Loose,
    *,
    inputs: Loose | None = None,
    outputs: Loose | None = None,
    groups: Loose | None = None,
    nonces: Loose | None = None,
    ad: Loose | None = None,
    fixed: str | bytes | None = None,
) -> TraceSource:
    """Open a trace set, a ChipWhisperer .cwp project, a .npy file or an array with one row per trace.

    The other arguments are arrays or .npy files that add to the source's own data, or replace it.
    In place of `groups`, `fixed` puts the traces with that input in class 0 and the rest in class 1.

    >>> len(open_traces(np.zeros((6, 100)), groups=np.arange(6) % 2))
    6
    """
    if isinstance(traces, str | os.PathLike):
        source = _open(Path(traces).expanduser())
    else:
        source = StoredTraces({"traces": np.asarray(traces)}, {"traces": "the array of traces"}, {})
    extras = {"inputs": inputs, "outputs": outputs, "groups": groups, "nonces": nonces, "ad": ad}
    for column, given in extras.items():
        if isinstance(given, str | os.PathLike):
            table: Table = NpyFile(Path(given).expanduser())
            source.add(column, table, str(given))
        elif given is not None:
            source.add(column, np.asarray(given), f"the array of {column}")
    if fixed is not None:
        if groups is not None:
            raise MasklabError("give the classes either by --groups or by --fixed, not both")
        source.add("groups", _groups_by_input(source, fixed), "the classes")
    return source
