"""Zarr groups, as a folder or a zip, such as ChipWhisperer 7's. A `len` counts the rows in use."""

import math
import operator
import posixpath
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import MasklabError, install_extra
from ..fileio.byte_range import reading, stamp
from ..integers import ceil_div
from .base import Contents, Format
from .column_names import role_of
from .hdf5 import MAX_BAND_BYTES, MAX_CHUNK_BYTES

_MARKERS = ("zarr.json", ".zgroup")
#: A chunk's file is named by its place in the grid, as 3.0, 3/0 or c/3/0.
_CHUNK_NAME = re.compile(r"(c[./])?[0-9]+([./][0-9]+)*")
#: Projects may leave these unset, and Zarr then stores nothing for them.
_OPTIONAL = ("keys", "outputs")


def _marker(path: Path) -> str | None:
    """The file that describes the outermost group."""
    if path.is_dir():
        return next((name for name in _MARKERS if (path / name).is_file()), None)
    if path.suffix.lower() not in (".zip", ".cwp", ".zarr", "") or not zipfile.is_zipfile(path):
        return None
    with reading(path, Exception), zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if posixpath.basename(name) in _MARKERS]
    return min(names, key=lambda name: name.count("/"), default=None)


def _open(path: Path) -> Any:
    marker = _marker(path)
    if marker is None:
        raise MasklabError(f"{path} is no Zarr project: it has no zarr.json, or is a damaged zip")
    try:
        import zarr
    except ImportError:
        raise MasklabError(f"{path} is a Zarr project; to read it, {install_extra('zarr')}") from None
    if marker.endswith("zarr.json") and zarr.__version__.startswith("2."):
        raise MasklabError(f"{path} needs version 3 of the zarr package, and that needs Python 3.11")
    store = str(path) if path.is_dir() else zarr.storage.ZipStore(str(path), mode="r")
    return zarr.open_group(store, mode="r", path=posixpath.dirname(marker))


@lru_cache(maxsize=4)
def _open_zip(path: Path, _: tuple[int, ...]) -> Any:
    """A zip lists every chunk, so a process opens it once and not for each batch."""
    return _open(path)


def _group(path: Path) -> Any:
    return _open(path) if path.is_dir() else _open_zip(path, stamp(path))


class _Rows:
    """The first `count` rows of an array. With a `fault`, reading them is an error."""

    def __init__(self, path: Path, name: str, array: Any, count: int, fault: str | None) -> None:
        self._path, self._name, self._fault = path.absolute(), name, fault
        self.shape: tuple[int, ...] = (count, *array.shape[1:])
        self.dtype: np.dtype[Any] = np.dtype(array.dtype)
        self.block_rows: int = array.chunks[0]
        band = min(array.chunks[0], count) * math.prod(self.shape[1:]) * self.dtype.itemsize
        if math.prod(array.chunks) * self.dtype.itemsize > MAX_CHUNK_BYTES or band > MAX_BAND_BYTES:
            raise MasklabError(
                f"{name} in {path} has chunks of {array.chunks}. The limits are {MAX_CHUNK_BYTES >> 20} MB "
                f"for a chunk and {MAX_BAND_BYTES >> 20:,} MB for the rows that it spans"
            )

    def __getitem__(self, rows: slice, /) -> Array:
        if self._fault:
            raise MasklabError(self._fault)
        with reading(f"{self._name} in {self._path}", Exception):
            return np.asarray(_group(self._path)[self._name][slice(*rows.indices(self.shape[0]))])


def _files_of(path: Path, name: str) -> list[str]:
    """The files of one array, by their paths within it."""
    if path.is_dir():
        return [
            file.relative_to(path / name).as_posix() for file in (path / name).rglob("*") if file.is_file()
        ]
    folder = posixpath.join(posixpath.dirname(_marker(path) or ""), name, "")
    with zipfile.ZipFile(path) as archive:
        return [file.removeprefix(folder) for file in archive.namelist() if file.startswith(folder)]


def _first_gap(path: Path, name: str, array: Any, count: int) -> tuple[int | None, int, int]:
    """The first row in use that lacks a chunk, if any does, and how many chunks are held and needed."""
    chunk = getattr(array, "shards", None) or array.chunks
    grid = [ceil_div(length, step) for length, step in zip((count, *array.shape[1:]), chunk, strict=True)]
    names = filter(_CHUNK_NAME.fullmatch, _files_of(path, name))
    places = {tuple(map(int, re.findall("[0-9]+", file))) for file in names}
    in_use = [place for place in places if len(place) == len(grid) and all(map(operator.lt, place, grid))]
    in_band = Counter(place[0] for place in in_use)
    gaps = (band * chunk[0] for band in range(grid[0]) if in_band[band] < math.prod(grid[1:]))
    return next(gaps, None), len(in_use), math.prod(grid)


def _add_array(contents: Contents, path: Path, name: str, array: Any, count: int) -> None:
    """Zarr gives zeros for a chunk that is lost, and by default stores no chunk that is all zeros."""
    gap, held, needed = _first_gap(path, name, array, count)
    fault = None
    if gap is not None:
        if role_of(name) in _OPTIONAL:
            before = np.asarray(array[max(gap - array.chunks[0], 0) : gap])
            if not held or (gap and not before.reshape(len(before), -1).any(axis=1).all()):
                contents.notes.append(f"The {name} are left out, since some or all rows have none.")
                return
        fault = (
            f"{path} is incomplete: its {count:,} rows of {name} need {needed:,} chunks, but it holds "
            f"{held:,}, and the first gap is at row {gap:,}. Copy it again or, if those rows are truly "
            "zeros, save it with write_empty_chunks"
        )
    contents.arrays[name] = _Rows(path, name, array, count, fault)


def _require_plain(path: Path, name: str, array: Any) -> None:
    """An array can name pickle as a codec, even for numbers."""
    codecs = array.metadata.to_dict() if hasattr(array, "metadata") else vars(array)["_meta"]
    if "pickle" in repr([codecs.get(key) for key in ("codecs", "compressor", "filters")]).lower():
        raise MasklabError(
            f"{name} in {path} holds pickled objects, which are never loaded; save it as numbers"
        )


def _arrays(group: Any, prefix: str = "") -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each array at any depth, with its path and its group's attributes."""
    attributes = dict(group.attrs)
    for name in sorted(group.array_keys()):
        yield prefix + name, group[name], attributes
    for name in sorted(group.group_keys()):
        yield from _arrays(group[name], f"{prefix}{name}/")


def _read(path: Path, _: str | None) -> Contents:
    contents = Contents({})
    with reading(path, Exception):
        for name, array, attributes in _arrays(_group(path.absolute())):
            record = attributes.get(name)
            if not array.shape or (isinstance(record, dict) and not record.get("exists", True)):
                continue
            if np.dtype(array.dtype).kind not in "biuf":
                contents.notes.append(f"Not numbers, and so not read: {name}.")
                continue
            _require_plain(path, name, array)
            count = attributes.get("len", array.shape[0])
            if type(count) is not int or not 0 <= count <= array.shape[0]:
                raise MasklabError(
                    f"{path} gives {count!r} as its len, but {name} has {array.shape[0]:,} rows"
                )
            _add_array(contents, path, name, array, count)
    return contents


ZARR = Format("zarr", (".zarr",), _read, claims=lambda path: _marker(path) is not None)
