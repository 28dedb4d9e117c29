"""Which of a file's arrays are the traces, the inputs and so on, going by their names."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from ..arrays import Array
from ..errors import MasklabError
from ..traces.stored import StoredTraces, Table, as_row
from .base import Contents

_NAMES = {
    "traces": "trace leakage sample wave waveform power powertrace",
    "inputs": "input plaintext plain textin pt",
    "outputs": "output ciphertext textout ct",
    "keys": "key keylist",
    "groups": "group",
    "nonces": "nonce",
    "ad": "ad associateddata",
    "lengths": "lengths",
    "labels": "label",
}
_ROLES = {
    name + ending: column
    for column, names in _NAMES.items()
    for name in names.split()
    for ending in ("", "s", "array", "sarray")
}
_MOST_LISTED = 12
#: What other tools call the columns.
COMMON_NAMES = {"inputs": "plaintext", "outputs": "ciphertext", "keys": "key", "nonces": "nonce"}


def role_of(name: str) -> str | None:
    """The column that an array's name suggests, such as `inputs` for `Plaintext_Array`."""
    return _ROLES.get(re.sub(r"[\W_]", "", name.rpartition("/")[2].lower()))


def as_decryptions(contents: Contents, part: str | None) -> Contents:
    """A decryption's inputs are what a file calls ciphertexts. masklab's own files name them by their use."""
    if part in contents.arrays or "operation" in contents.meta:
        return contents
    arrays = {}
    for name, table in contents.arrays.items():
        group, slash, last = name.rpartition("/")
        if match := re.match(r"(plain|pt)|cipher|ct", contents.titles.get(name, last).lower()):
            name = group + slash + ("outputs" if match[1] else "inputs") if role_of(name) else name
        arrays[name] = table
    return replace(contents, arrays=arrays)


def listing(names: Iterable[str]) -> str:
    listed = [name[:60] or "one array" for name in names]
    if len(listed) > _MOST_LISTED:
        listed[_MOST_LISTED:] = ["…"]
    return ", ".join(listed) or "no arrays of numbers"


def _title(path: Path, name: str) -> str:
    return f"{path}:{name}" if name else str(path)


def _numeric(table: Table) -> bool:
    return table.dtype.kind in "biuf"


def _choose(contents: Contents, path: Path, part: str | None, column: str) -> str:
    """The array that `part` names, or else the only one that can be `column`."""
    arrays, part = contents.arrays, (part or "").strip("/")
    if part in arrays:
        return part
    inside = [name for name in arrays if not part or name.startswith(f"{part}/")]
    if not inside and part:
        raise MasklabError(f"{path} has no array or group {part}; it holds {listing(arrays)}")
    found = [name for name in inside if role_of(name) == column]
    if column == "traces":  # not a count that is called `samples`, nor one of MATLAB's vectors
        matrices = [n for n in inside if len(arrays[n].shape) == 2 and min(arrays[n].shape) > 1]
        counts = all(max(arrays[name].shape, default=1) == 1 for name in found)
        others = [name for name in matrices if counts and not role_of(name)]
        found = [name for name in found if name in matrices] or others or found
    if not found and len(inside) == 1 and not role_of(inside[0]):
        found = inside
    if len(found) != 1:
        cure = f"; name one as {path}:NAME" if inside else ""
        raise MasklabError(
            f"cannot tell which are the {column} in {path}, which holds {listing(inside)}{cure}"
        )
    return found[0]


class _Columns:
    """Some of the bytes in each row of a table."""

    def __init__(self, table: Table, start: int, stop: int) -> None:
        self._table, self._columns = table, slice(start, stop)
        self.shape, self.dtype = (table.shape[0], stop - start), table.dtype

    def __getitem__(self, rows: slice, /) -> Array:
        return self._table[rows][:, self._columns]


def pick(contents: Contents, path: Path, part: str | None, column: str) -> Table:
    """One accompanying array. `part` may end in a range of bytes, as in `data[0:8]`."""
    match = re.fullmatch(r"(.*)\[([0-9]{1,9}):([0-9]{1,9})\]", part or "")
    table = contents.arrays[_choose(contents, path, match.group(1) if match else part, column)]
    if not match:
        return table
    start, stop = int(match.group(2)), int(match.group(3))
    if len(table.shape) != 2 or not start < stop <= table.shape[1]:
        raise MasklabError(f"{path}:{part} is empty or outside the array, whose shape is {table.shape}")
    return _Columns(table, start, stop)


def assemble(contents: Contents, path: Path, part: str | None, replaced: Collection[str]) -> StoredTraces:
    """The traces, with the arrays of their group, except for the columns that the user has `replaced`."""
    chosen, unread = {"traces": _choose(contents, path, part, "traces")}, []
    if len(contents.arrays[chosen["traces"]].shape) == 1:  # one trace, so each vector beside it is one row
        contents = replace(contents, arrays={name: as_row(table) for name, table in contents.arrays.items()})
    group = "".join(chosen["traces"].rpartition("/")[:2])
    for name, table in contents.arrays.items():
        column = role_of(name)
        if name == chosen["traces"] or 0 in table.shape[1:] or column in replaced:
            continue
        is_scalar = max(table.shape, default=1) == 1
        has_one_for_each_trace = table.shape[:1] == contents.arrays[chosen["traces"]].shape[:1]
        lone = is_scalar and not has_one_for_each_trace
        if column in (None, "traces", "labels") or lone or not name.startswith(group) or not _numeric(table):
            unread.append(name)
        elif column in chosen:
            raise MasklabError(
                f"both {chosen[column]} and {name} in {path} may be the {column}; "
                f'choose with `{column}="{path}:NAME"`'
            )
        else:
            chosen[column] = name
    source = StoredTraces(
        {column: contents.arrays[name] for column, name in chosen.items()},
        {column: _title(path, name) for column, name in chosen.items()},
        contents.meta,
    )
    for note in contents.notes:
        source.note(note)
    if unread:
        source.note(f"Not recognised in {path.name}: {listing(unread)}.")
    return source
