"""The per-user cache of builds, keyed by content. Anything in it may be deleted at any time."""

import hashlib
import os
from pathlib import Path

import platformdirs

from ..core.errors import MasklabError


def cache_folder() -> Path:
    """The cache's folder, created if need be: `MASKLAB_CACHE`, or else the system's usual place."""
    if chosen := os.environ.get("MASKLAB_CACHE"):
        folder = Path(chosen).expanduser()
    else:
        folder = platformdirs.user_cache_path("masklab", appauthor=False)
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
    """A hash of the parts, fit for a file's name. Their lengths count, so no two lists run together."""
    digest = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        digest.update(len(data).to_bytes(8, "little") + data)
    return digest.hexdigest()[:32]
