"""What a format is: a reader that finds named arrays in a file, and perhaps a writer."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..traces.source import COLUMNS, Batch
from ..traces.stored import Table


@dataclass
class Contents:
    """A file's arrays under its own names, with `/` after the names of groups. A lone array has none.

    Where they `are_channels`, each is one of a scope's, indexed [segment, sample]. `titles` says what the
    file calls any array that is known here by its role.
    """

    arrays: dict[str, Table]
    notes: list[str] = field(default_factory=list)
    meta: dict[str, Any] = field(default_factory=dict)
    are_channels: bool = False
    titles: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RowsToWrite:
    """What a writer is given: `count` rows that are all like `first`, in batches that come once."""

    count: int
    first: Batch
    batches: Iterator[Batch]
    meta: Mapping[str, Any]
    layout: str | None


@dataclass(frozen=True)
class Format:
    """An entry of the catalogue.

    `read` is given the part that the user named after a colon, if any. `write` is given a path in a scratch
    folder, and returns what the user should know. `beside` lists what it adds to the path's stem to name
    further files. `claims` recognises a file whatever its suffix. `layouts` gives the default first, and
    `holds` the columns that can be written.
    """

    name: str
    suffixes: tuple[str, ...]
    read: Callable[[Path, str | None], Contents]
    write: Callable[[RowsToWrite, Path], list[str]] | None = None
    claims: Callable[[Path], bool] | None = None
    beside: tuple[str, ...] = ()
    layouts: tuple[str, ...] = ()
    holds: tuple[str, ...] = COLUMNS
    holds_meta: bool = True
