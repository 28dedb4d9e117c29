"""ChipWhisperer projects up to version 6: a .cwp file that lists segments of .npy files, or its zip."""

import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import datetime
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np

from ..errors import MasklabError
from ..fileio.byte_range import ByteRange, reading, whole_file
from ..fileio.text import read_text
from ..fileio.zip_members import members
from ..traces.source import Batch
from ..traces.stored import Stacked, Table
from .base import Contents, Format, RowsToWrite
from .npy import NpyFile, NpyWriter, PickledArray
from .npz import read_members

#: Finds a file by its path from the .cwp file's folder.
_Find: TypeAlias = Callable[[str], ByteRange | None]
#: Its arrays by column, and how many of their rows are in use.
_Segment: TypeAlias = tuple[dict[str, NpyFile], int]

SEGMENT_ROWS = 10_000
MAX_TEXT_BYTES = 4 << 20
_FILES = {"inputs": "textin", "outputs": "textout", "keys": "keylist"}
_BOOLEANS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


def _section(span: ByteRange, wanted: str) -> dict[str, str]:
    """One section's settings, with lower-case names. configparser cannot read the nested sections."""
    settings: dict[str, str] = {}
    path, found, inside = span.name, False, False
    for line in map(str.strip, read_text(span, MAX_TEXT_BYTES).split("\n")):
        if line.startswith("["):
            inside = line.partition("]")[0].strip("[ \t").lower() == wanted.lower()
            found |= inside
        elif inside and (match := re.match(r"""(\w[\w ]*)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^#]*))""", line)):
            name, value = match.group(1).strip().lower(), "".join(filter(None, match.groups()[1:])).strip()
            if settings.setdefault(name, value) != value:
                raise MasklabError(f"{path} sets {name} twice, to different values; remove one")
    if not found:
        raise MasklabError(f"{path} has no [{wanted}] section, so it is no ChipWhisperer project file")
    return settings


def _segment(project: ByteRange, find: _Find, name: str) -> _Segment:
    def require(name: str) -> ByteRange:
        if span := find(name):
            return span
        raise MasklabError(f"cannot read {name}, which {project.name} needs: there is no such file")

    config = require(name)
    settings = _section(config, "Trace Config")
    if not re.fullmatch(r"[0-9]{1,12}", settings.get("numtraces", "")):
        raise MasklabError(f"{config.name} gives no whole number for numTraces")
    count = int(settings["numtraces"])
    prefix = posixpath.join(posixpath.dirname(name), settings.get("prefix", ""))
    if not count:
        return {}, 0
    if "\0" in prefix:
        raise MasklabError(f"{config.name} is damaged: its prefix is no file name")
    files = {"traces": NpyFile(require(f"{prefix}traces.npy"))}
    for column, suffix in _FILES.items():
        try:
            if (span := find(f"{prefix}{suffix}.npy")) and (file := NpyFile(span)).shape[1:] != (0,):
                files[column] = file
        except PickledArray:
            continue  # how ChipWhisperer stores a field that was None
    for file in files.values():
        if not file.shape or file.shape[0] < count:
            raise MasklabError(
                f"{file.span.name} has the shape {file.shape}, but {config.name} counts {count} traces"
            )
    return files, count


def _without_repeats(segments: list[_Segment], path: str) -> list[_Segment]:
    """A segment may be listed twice, also under another spelling of its path or by a second .cfg file."""
    distinct: dict[tuple[Path, int], _Segment] = {}
    for files, count in segments:
        span = files["traces"].span
        if distinct.setdefault((span.path.resolve(), span.offset), (files, count))[1] != count:
            raise MasklabError(f"{path} lists {span.name} twice, with different counts; disable one")
    return list(distinct.values())


def _read(project: ByteRange, find: _Find) -> Contents:
    """The enabled segments, without the spare rows that ChipWhisperer leaves after each."""
    path, settings = project.name, _section(project, "Trace Management")
    numbers = {
        m.group(2) for name in settings if (m := re.fullmatch(r"(tracefile|enabled)([0-9]{1,9})", name))
    }
    segments, disabled = [], 0
    for number in sorted(numbers, key=int):
        enabled = _BOOLEANS.get(settings.get(f"enabled{number}", "true").lower())
        name = settings.get(f"tracefile{number}", "").replace("\\", "/")
        if enabled is None:
            raise MasklabError(f"{path}: enabled{number} must be True or False")
        if not enabled:
            disabled += 1
        elif not name or "\0" in name:
            raise MasklabError(f"{path} names no file for tracefile{number}")
        elif (segment := _segment(project, find, name))[1]:
            segments.append(segment)
    if not segments:
        raise MasklabError(f"{path} has no enabled segment with traces in it")
    tables: dict[str, Table] = {}
    notes = [f"Disabled segments skipped: {disabled}."] if disabled else []
    listed, segments = len(segments), _without_repeats(segments, path)
    if len(segments) < listed:
        notes.append(f"Segments listed again, and read only once: {listed - len(segments)}.")
    for column in ("traces", *_FILES):
        if all(column in files for files, _ in segments):
            if len({files[column].shape[1:] for files, _ in segments}) > 1:
                raise MasklabError(f"the segments of {path} hold {column} of different lengths; disable some")
            if any(files[column].dtype.kind not in "biuf" for files, _ in segments):
                raise MasklabError(f"the {column} of {path} are not numbers")
            tables[column] = Stacked([(files[column], count) for files, count in segments])
        elif any(column in files for files, _ in segments):
            notes.append(f"The {column} are left out, since only some segments have them.")
    return Contents(tables, notes)


def _read_folder(path: Path, _: str | None) -> Contents:
    def find(name: str) -> ByteRange | None:
        with reading(path.parent / name):
            return whole_file(path.parent / name) if (path.parent / name).exists() else None

    return _read(whole_file(path), find)


def _read_zip(path: Path, _: str | None) -> Contents:
    files = members(path)
    projects = [name for name in files if name.lower().endswith(".cwp")]
    if not projects and (loose := read_members(files, path)).arrays:
        return loose
    if len(projects) != 1:
        raise MasklabError(f"{path} holds {len(projects)} ChipWhisperer projects, not one; unzip it first")
    folder = posixpath.dirname(projects[0])
    return _read(files[projects[0]], lambda name: files.get(posixpath.normpath(posixpath.join(folder, name))))


def _pieces(rows: RowsToWrite) -> Iterator[tuple[int, Batch]]:
    """The batches, cut where segments end, each with its segment's number."""
    for batch in rows.batches:
        at = 0
        while at < len(batch):
            number, used = divmod(batch.start + at, SEGMENT_ROWS)
            yield number, batch.select(slice(at, at + SEGMENT_ROWS - used))
            at += SEGMENT_ROWS - used


def _write_segment(batches: Iterator[Batch], folder: Path, prefix: str, date: datetime) -> None:
    """ChipWhisperer wants every file, so a column that is absent has rows of no bytes."""
    with ExitStack() as stack:
        writers, count = dict[str, NpyWriter](), 0
        for batch in batches:
            columns, absent = batch.columns(), np.empty((len(batch), 0), np.uint8)
            arrays = {"traces": batch.traces, **{s: columns.get(c, absent) for c, s in _FILES.items()}}
            if not writers:
                np.save(folder / f"{prefix}knownkey.npy", arrays["keylist"][0])
            for suffix, array in arrays.items():
                if suffix not in writers:
                    writers[suffix] = NpyWriter(folder / f"{prefix}{suffix}.npy", array)
                    stack.enter_context(writers[suffix].file)
                writers[suffix].append(array)
            count += len(batch)
    lines = ["[Trace Config]", "format = native", f"numTraces = {count}"]
    lines += [
        f"numPoints = {batch.traces.shape[1]}",
        f"date = {date:%Y-%m-%d %H:%M:%S}",
        f"prefix = {prefix}",
    ]
    lines += [f"{name} = unknown" for name in ("targetHW", "targetSW", "scopeName")]
    lines += [f"scope{name} = 0" for name in ("SampleRate", "YUnits", "XUnits")]
    (folder / f"config_{prefix}.cfg").write_text("\n".join([*lines, 'notes = ""', ""]), "utf-8")


def _write_project(rows: RowsToWrite, path: Path, flush: Callable[[], None] = lambda: None) -> list[str]:
    """`flush` is called whenever the files so far are whole."""
    if re.search(r"""[#\\]|^[\s'"]""", path.stem) or not path.stem.isprintable():
        raise MasklabError(f"a ChipWhisperer project cannot be called {path.stem!r}; choose a plainer name")
    data, date, lines = path.with_name(f"{path.stem}_data"), datetime.now(), ["[Trace Management]"]
    for name in ("analysis", "glitchresults", "traces"):
        (data / name).mkdir(parents=True)
    for number, pieces in groupby(_pieces(rows), lambda piece: piece[0]):
        prefix = f"{date:%Y.%m.%d-%H.%M.%S}_{number}"
        _write_segment((batch for _, batch in pieces), data / "traces", prefix, date)
        lines += [f"tracefile{number} = {data.name}/traces/config_{prefix}.cfg", f"enabled{number} = True"]
        flush()
    lines += ["[ChipWhisperer]", "[[General Settings]]", "Project Name = Untitled"]
    lines += ["Project File Version = 1.00", "Project Author = Unknown", "Program Name = ChipWhisperer"]
    path.write_text("\n".join([*lines, 'Program Version = ""', ""]), "utf-8")
    flush()
    return []


def _write_zip(rows: RowsToWrite, path: Path) -> list[str]:
    with zipfile.ZipFile(path, "x") as archive, TemporaryDirectory(dir=path.parent) as folder:

        def flush() -> None:
            for file in sorted(file for file in Path(folder).rglob("*") if file.is_file()):
                archive.write(file, file.relative_to(folder))
                file.unlink()

        name = path.stem if path.stem.endswith(".cwp") else f"{path.stem}.cwp"
        return _write_project(rows, Path(folder, name), flush)


_LIMITS: dict[str, Any] = {"holds": tuple(_FILES), "holds_meta": False}
CWP = Format("cwp", (".cwp",), _read_folder, _write_project, beside=("_data",), **_LIMITS)
CWP_ZIP = Format("cwp-zip", (".zip",), _read_zip, _write_zip, **_LIMITS)
