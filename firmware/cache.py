"""The per-user cache of builds, keyed by content. Anything in it may be deleted at any time."""

import hashlib
import os
import sys
from pathlib import Path

from ..core.errors import MasklabError


def cache_folder() -> Path:
    """`MASKLAB_CACHE` if that is set, otherwise the system's usual place."""
    if chosen := os.environ.get("MASKLAB_CACHE"):
        folder = Path(chosen).expanduser()
    elif sys.platform == "win32":
        folder = Path(os.environ.get("LOCALAPPDATA") or Path.home()) / "masklab" / "cache"
    elif sys.platform == "darwin":
        folder = Path.home() / "Library" / "Caches" / "masklab"
    else:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "masklab"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(0, "it is read-only")
    except OSError as error:
        raise MasklabError(
            f"cannot use the build cache {folder}: {error.strerror}; set MASKLAB_CACHE to another folder"
        ) from None
    return folder.absolute()


def content_key(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        digest.update(len(data).to_bytes(8, "little") + data)
    return digest.hexdigest()[:32]
