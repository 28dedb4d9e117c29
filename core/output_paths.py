"""Output files and folders, which are never overwritten."""

import os
from collections.abc import Mapping
from pathlib import Path

from .errors import MasklabError


def require_new(file: str | os.PathLike[str], *suffixes: str) -> Path:
    """Refuse a file's path unless it is free, can be written, and has one of the `suffixes`."""
    path = Path(file).expanduser()
    if path.suffix.lower() not in suffixes:
        raise MasklabError(f"the file's name must end in {suffixes[0]}, unlike {path}")
    if os.path.lexists(path):
        raise MasklabError(f"{path} already exists, and nothing is ever overwritten; choose a new name")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise MasklabError(f"cannot write {path}: the folder {path.parent} does not exist, or is read-only")
    return path


def require_empty(folder: str | os.PathLike[str]) -> Path:
    """Refuse a path that already holds anything. Nothing is created."""
    path = Path(folder).expanduser()
    if path.is_dir():
        if any(path.iterdir()):
            raise MasklabError(f"the output folder {path} already holds data; choose a new or empty folder")
    elif os.path.lexists(path):
        raise MasklabError(f"{path} already exists and is not a folder; choose a new or empty folder")
    return path


def create_empty(folder: str | os.PathLike[str]) -> Path:
    """Create the folder, or accept it if it is empty."""
    path = require_empty(folder)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MasklabError(f"cannot create the output folder {path}: {error.strerror}") from None
    return path


def write_files(folder: str | os.PathLike[str], files: Mapping[str, bytes]) -> list[Path]:
    """Write files, by name, into a new or empty folder."""
    path = create_empty(folder)
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return [path / name for name in files]
