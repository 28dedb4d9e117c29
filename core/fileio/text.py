"""Text files, however an editor saved them."""

import json
from pathlib import Path

import charset_normalizer

from ..errors import MasklabError
from .byte_range import ByteRange, whole_file

#: Tables of numbers look like noise beside prose, so no candidate is rejected for that. The least noisy wins.
_NOISE_THRESHOLD = 10.0
#: DOS ended a text file with this character.
_END_OF_FILE = "\x1a"


def detect(data: bytes, name: str) -> charset_normalizer.CharsetMatch:
    """The encoding of some text. `str` of the result is the text itself. `name` is for messages."""
    # Editors and spreadsheets save Unicode or Windows-1252. More candidates make short files be misread.
    candidates = [json.detect_encoding(data).removesuffix("-sig"), "cp1252"]
    match = charset_normalizer.from_bytes(
        data, cp_isolation=candidates, threshold=_NOISE_THRESHOLD, preemptive_behaviour=False
    ).best()
    if match is None:
        raise MasklabError(f"{name} is not text, or is damaged; save it as UTF-8")
    return match


def plain_lines(text: str) -> str:
    """The text with LF at the end of each line, and without byte-order marks."""
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").removesuffix(_END_OF_FILE)


def read_text(place: Path | ByteRange, limit: int) -> str:
    """The text of a whole file of at most `limit` bytes, with LF at the end of each line."""
    span = whole_file(place) if isinstance(place, Path) else place
    if span.size > limit:
        raise MasklabError(f"{span.name} is larger than the limit of {limit:,} bytes for such a file")
    return plain_lines(str(detect(span.head(limit), span.name)))
