"""Small text files, however an editor saved them."""

import codecs
from pathlib import Path

from ..errors import MasklabError


def read_text(path: Path, limit: int) -> str:
    """Decode UTF-8 or UTF-16, with or without a mark, or else Windows-1252, and end lines with LF."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise MasklabError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limit:
        raise MasklabError(f"{path} is larger than the limit of {limit:,} bytes for such a file")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    elif 0 in data[:2]:
        text = data.decode("utf-16-be" if data[0] == 0 else "utf-16-le", errors="replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
