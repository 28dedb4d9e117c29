"""ChipWhisperer projects up to version 6: a .cwp file that lists segments of .npy files."""

import re
from pathlib import Path

from ..errors import MasklabError
from ..stored import Stacked, StoredTraces, Table
from .npy import NpyFile, PickledArray
from .text import read_text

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


def _section(path: Path, wanted: str) -> dict[str, str]:
    """One section's settings, with lower-case names. configparser cannot read the nested sections."""
    settings: dict[str, str] = {}
    found = inside = False
    for line in map(str.strip, read_text(path, MAX_TEXT_BYTES).split("\n")):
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


def _segment(config: Path) -> tuple[dict[str, Table], int]:
    """One segment's arrays and how many of their rows are in use."""
    settings = _section(config, "Trace Config")
    if not re.fullmatch(r"[0-9]{1,12}", settings.get("numtraces", "")):
        raise MasklabError(f"{config} gives no whole number for numTraces")
    count, prefix = int(settings["numtraces"]), settings.get("prefix", "")
    if not count:
        return {}, 0
    if "\0" in prefix:
        raise MasklabError(f"{config} is damaged: its prefix is no file name")
    files = {"traces": NpyFile(config.parent / f"{prefix}traces.npy")}
    for column, suffix in _FILES.items():
        path = config.parent / f"{prefix}{suffix}.npy"
        try:
            if path.exists():
                files[column] = NpyFile(path)
        except PickledArray:
            continue  # how ChipWhisperer stores a field that was None
    for file in files.values():
        if not file.shape or file.shape[0] < count:
            raise MasklabError(
                f"{file.path} has the shape {file.shape}, but {config.name} counts {count} traces"
            )
    return dict(files), count


def open_project(path: Path) -> StoredTraces:
    """Open the enabled segments, without the spare rows that ChipWhisperer leaves after each."""
    settings = _section(path, "Trace Management")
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
        elif (segment := _segment(path.parent / name))[1]:
            segments.append(segment)
    if not segments:
        raise MasklabError(f"{path} has no enabled segment with traces in it")
    tables: dict[str, Table] = {}
    for column in ("traces", *_FILES):
        if all(column in files for files, _ in segments):
            if len({files[column].shape[1:] for files, _ in segments}) > 1:
                raise MasklabError(f"the segments of {path} hold {column} of different lengths; disable some")
            if any(files[column].dtype.kind not in "biuf" for files, _ in segments):
                raise MasklabError(f"the {column} of {path} are not numbers")
            tables[column] = Stacked([(files[column], count) for files, count in segments])
    notes = [f"Disabled segments skipped: {disabled}."] if disabled else []
    return StoredTraces(tables, {column: f"the {column} of {path}" for column in tables}, {"notes": notes})
