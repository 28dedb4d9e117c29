"""A folder with a file for each trace, or for each run of segments. The files are read in natural order."""

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..arrays import Array
from ..errors import MasklabError
from ..fileio.byte_range import reading
from ..text import counted
from ..traces.source import require_finite
from ..traces.stored import Table
from .column_names import listing, role_of
from .file_order import VARYING, FileOrder
from .scopes import PAYLOAD_ENDING
from .waveforms import choose_channel

#: Gives the tables in one file, by their columns, and its `meta`.
OpenFile: TypeAlias = Callable[[Path], tuple[Mapping[str, Table], Mapping[str, Any]]]
MAX_FILES = 2_000_000
#: A scope that saves each channel apart says which in the name, as in C1Trace00007.trc or tek0007CH2.isf.
_CHANNEL = re.compile(r"(?<![a-z])(?:chan(?:nel)?[ _]?|ch|c)[1-8](?=[^0-9a-f]|$)|^c[1-8](?=[a-z]{3})", re.I)
#: What systems and people leave beside traces.
_CLUTTER = (".png", ".jpg", ".bmp", ".pdf", ".md", ".ini", ".db", ".log", ".json", ".py", ".ipynb", ".set")


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def _natural_key(name: str) -> str:
    """Sorts trace_9 before trace_10: each number is written after its length."""
    return re.sub(r"0*([0-9]+)", lambda number: f"{len(number[1]):03}{number[1]}", name.lower())


def _series(names: Sequence[str]) -> dict[str, list[str]]:
    """The names by their form, in which a star stands for whatever varies."""
    found = defaultdict(list)
    for name in names:
        found[re.sub(r"\*+", "*", VARYING.sub("*", _CHANNEL.sub("*", name))).lower()].append(name)
    return found


def _without_other_files(folder: Path, names: list[str], is_read: Callable[[str], bool]) -> list[str]:
    """The one series of traces among a folder's files."""
    series = {
        form: members
        for form, members in _series([name for name in names if is_read(name)]).items()
        if not members[0].lower().endswith(_CLUTTER) and role_of(Path(form).stem) in (None, "traces")
    }
    if not series:
        raise MasklabError(
            f"{folder} is not a trace set, since it has no meta.json, and it holds no files of traces. "
            "For raw binary, give `dtype=`"
        )
    form = max(series, key=lambda form: len(series[form]))
    # A lone file of another type is a note or a setting. One of the same type may be a trace.
    rivals = [other for other in series if len(series[other]) > 1 or Path(other).suffix == Path(form).suffix]
    if len(series[form]) == 1:
        rivals = list(series)
    if len(rivals) > 1:
        examples = listing(series[rival][0] for rival in rivals)
        raise MasklabError(
            f"{folder} is ambiguous: it holds files named in several ways, such as {examples}. "
            "Name one file, or pick the traces with a pattern in quotes, such as "
            f"'{folder / VARYING.sub('*', series[form][0])}'"
        )
    return series[form]


def _of_one_channel(folder: Path, names: list[str], channel: str | None) -> tuple[list[str], bool]:
    """The files of the wanted channel, and whether it was their names that told."""
    by_channel = defaultdict(list)
    for name in names:
        mark = _CHANNEL.search(VARYING.sub(lambda run: run[0] if len(run[0]) < 16 else "_", name))
        by_channel[re.sub("CHAN[A-Z _]*", "CH", mark[0].upper()) if mark else ""].append(name)
    if "" in by_channel or (len(by_channel) == 1 and channel is None):
        return names, False
    return by_channel[choose_channel(sorted(by_channel), channel, folder)], True


def _order_notes(folder: Path, names: list[str]) -> list[str]:
    """A file that is lost or doubled puts every later trace beside the wrong data."""
    for earlier, later in pairwise(names):
        if _natural_key(earlier) == _natural_key(later):
            raise MasklabError(f"{earlier} and {later} in {folder} have the same number; keep only one")
    first, last = (VARYING.findall(name) for name in (names[0], names[-1]))
    changed = [(a, b) for a, b in zip(first, last, strict=False) if a != b]
    if len(changed) == 1 and all(text.isdigit() and len(text) < 9 for text in changed[0]):
        missing = int(changed[0][1]) - int(changed[0][0]) + 1 - len(names)
        if missing > 0:
            return [
                f"The files' numbers leave out {counted(missing, 'trace')}. So must any data beside them."
            ]
    return []


def list_files(
    place: Path, is_read: Callable[[str], bool], channel: str | None = None
) -> tuple[Path, list[str], bool, list[str]]:
    """A folder's files of traces in order, or those that the pattern in the last part of `place` matches.

    Returns the folder, the names, whether they chose the channel, and notes.
    """
    folder, pattern = (place, None) if place.is_dir() else (place.parent, place.name)
    with reading(folder), os.scandir(folder) as entries:
        names = [entry.name for entry in entries if not entry.name.startswith(".") and not entry.is_dir()]
    if len(names) > MAX_FILES:
        raise MasklabError(f"{folder} holds {len(names):,} files; the limit is {MAX_FILES:,}")
    if pattern and not (names := fnmatch.filter(names, pattern)):
        raise MasklabError(f"no file matches {place}")
    # A payload stands for its header file, so that one which has lost the other is reported.
    names = sorted(
        {re.sub(f"{re.escape(PAYLOAD_ENDING)}$", ".bin", name) for name in names}, key=_natural_key
    )
    chosen = names if pattern else _without_other_files(folder, names, is_read)
    skipped = sorted(set(names).difference(chosen))
    chosen, by_name = _of_one_channel(folder, chosen, channel)
    if not pattern:
        FileOrder(folder, chosen).refuse_channels()
    notes = [f"Read {counted(len(chosen), 'file')}, from {chosen[0]} to {chosen[-1]}."]
    if skipped:
        notes.append(f"Not taken as traces in {folder.absolute().name}: {listing(skipped)}.")
    return folder, chosen, by_name, notes + _order_notes(folder, chosen)


class Files:
    """Files that are alike, as one set of tables. Each is opened only while it is read."""

    def __init__(self, folder: Path, names: list[str], open_file: OpenFile) -> None:
        self._folder, self._names, self._open = folder.absolute(), names, open_file
        self.order = FileOrder(folder, names)
        first, self.meta = open_file(self._folder / names[0])
        self.forms = {column: (table.shape[1:], table.dtype) for column, table in first.items()}
        self._starts = np.concatenate([[0], np.cumsum(self._counts())])
        self.count = int(self._starts[-1])

    def _tables(self, index: int) -> Mapping[str, Table]:
        """One file's tables, checked against the first's."""
        path, first = self._folder / self._names[index], self._names[0]
        tables, meta = self._open(path)
        if tables.keys() != self.forms.keys():
            raise MasklabError(f"{path} holds {', '.join(tables)}, but {first} holds {', '.join(self.forms)}")
        for column, (shape, dtype) in self.forms.items():
            table = tables[column]
            if table.shape[1:] != shape:
                unit = "samples" if column == "traces" else f"bytes of {column}"
                raise MasklabError(
                    f"{path} has {np.prod(table.shape[1:], dtype=int):,} {unit} a trace, but {first} has "
                    f"{np.prod(shape, dtype=int):,}: it is truncated, or of another capture. "
                    "All must have one length"
                )
            if table.dtype != dtype:
                raise MasklabError(f"{path} holds {column} as {table.dtype}, but {first} as {dtype}")
        rates = [float(each.get("sample_rate") or 0) for each in (meta, self.meta)]
        if all(rates) and abs(rates[0] / rates[1] - 1) > 0.01:
            raise MasklabError(f"{path} has {rates[0]:g} samples a second, but {first} has {rates[1]:g}")
        return tables

    def _rows_in(self, index: int) -> int:
        return next(iter(self._tables(index).values())).shape[0]

    def _counts(self) -> Array:
        """The traces in each file. Only files of unlike sizes are opened, and reading checks the rest."""
        with reading(f"a file in {self._folder}"):
            sizes = np.array([os.stat(os.path.join(self._folder, name)).st_size for name in self._names])
        if all(self._rows_in(int(index)) == 1 for index in (sizes.argmin(), sizes.argmax())):
            return np.ones(len(sizes), int)
        _, examples, kinds = np.unique(sizes, return_index=True, return_inverse=True)
        return np.asarray(np.array([self._rows_in(index) for index in examples.tolist()])[kinds])

    def read(self, start: int, stop: int) -> dict[str, Array]:
        out = {name: np.empty((stop - start, *shape), dtype) for name, (shape, dtype) in self.forms.items()}
        first, end = np.searchsorted(self._starts, [start, stop - 1], side="right").tolist()
        for index in range(first - 1, end):
            begins, ends = self._starts[index : index + 2].tolist()
            low, high = max(start, begins), min(stop, ends)
            for column, table in self._tables(index).items():
                path = self._folder / self._names[index]
                if table.shape[0] != ends - begins:
                    raise MasklabError(f"{path} has {table.shape[0]:,} traces, unlike the files of its size")
                out[column][low - start : high - start] = rows = table[low - begins : high - begins]
                if column == "traces":
                    require_finite(rows, low - begins, str(path))
        return out

    def tables(self) -> dict[str, Table]:
        return {column: _Column(self, column) for column in self.forms}


@lru_cache(maxsize=2)
def _read_together(files: Files, start: int, stop: int) -> dict[str, Array]:
    """A batch asks for the same rows of each column in turn, and so each file is opened only once."""
    return files.read(start, stop)


class _Column:
    def __init__(self, files: Files, column: str) -> None:
        self._files, self._column, self.file_order = files, column, files.order
        shape, self.dtype = files.forms[column]
        self.shape = (files.count, *shape)

    def __getitem__(self, rows: slice, /) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        return _read_together(self._files, start, max(stop, start))[self._column]
