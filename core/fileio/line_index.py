"""The lines of a text file of any size, found again by number."""

import codecs
import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from ..errors import MasklabError
from .byte_range import ByteRange, reading, whole_file
from .text import detect, plain_lines

MAX_LINE_BYTES = 64 << 20
#: A file is read in blocks, which grow from the first size to the second to keep the index this short.
_BLOCK_BYTES = 256 << 10
_MAX_BLOCK_BYTES = 8 << 20
_MAX_BLOCKS = 2048
#: So much of a file's start decides its encoding.
_SAMPLE_BYTES = 64 << 10
#: A line with nothing but these is blank.
_FILLER = ' \t\xa0\f,;|"\0'
#: A spreadsheet's #DIV/0! or #N/A is no comment, but a trace with a fault.
_COMMENT = re.compile(r"\s*#(?![^\s,;]{2,12}[!?]\s*([,;\t]|$)|N/[AV]|NV\b|#+[,;\t])")

#: A line's number, from 1, and its text.
Line: TypeAlias = tuple[int, str]


def _encoding_of(span: ByteRange) -> str:
    """A codec that can start at any line of the file."""
    sample = span.head(_SAMPLE_BYTES)
    while len(sample) < span.size and not sample[-2:].isascii():  # do not cut a character in two
        sample = sample[:-2]
    encoding = detect(sample, span.name).encoding
    if encoding == "utf_16":  # later blocks have no mark to give their byte order
        return "utf_16_be" if sample.startswith(codecs.BOM_UTF16_BE) else "utf_16_le"
    return encoding


class Lines:
    """The lines that are neither blank nor `#` comments. `scan` must have run before they are sliced."""

    def __init__(self, path: Path) -> None:
        self._span = whole_file(path)
        self.name = self._span.name
        self._encoding = _encoding_of(self._span)
        self._block = max(_BLOCK_BYTES, min(self._span.size // _MAX_BLOCKS, _MAX_BLOCK_BYTES) // 2 * 2)
        #: For each block: the lines kept before it, its offset, and the number of its first line.
        self._index: list[tuple[int, int, int]] = []
        self.count = 0

    def _end(self, data: bytes) -> int:
        """The length of the whole lines at the start of `data`."""
        for mark in (character.encode(self._encoding) for character in "\n\r"):
            at = data.rfind(mark, 0, len(data) - len(mark))  # a last CR may be half of a CRLF
            while at > 0 and at % len(mark):
                at = data.rfind(mark, 0, at + 1)
            if at >= 0:
                end, feed = at + len(mark), "\n".encode(self._encoding)
                is_crlf = mark != feed and data.startswith(feed, end)
                return end + len(feed) if is_crlf else end
        return 0

    def _blocks(
        self, offset: int, number: int, comments: bool = False
    ) -> Iterator[tuple[int, int, list[Line]]]:
        """From a line's offset and number on: each block's offset, its first line's number, and its lines."""
        with reading(self.name), self._span.path.open("rb") as file:
            size = self._block
            while offset < self._span.size:
                file.seek(offset)
                data = file.read(size)
                if not data:
                    raise MasklabError(f"{self.name} has changed since it was opened")
                end = len(data) if len(data) < size else self._end(data)
                if not end:
                    if size >= MAX_LINE_BYTES:
                        raise MasklabError(
                            f"line {number:,} of {self.name} is past the limit of {MAX_LINE_BYTES >> 20} MB"
                        )
                    size = min(2 * size, MAX_LINE_BYTES)
                    continue
                texts = plain_lines(data[:end].decode(self._encoding, errors="replace")).split("\n")
                kept = [(n, text) for n, text in enumerate(texts, number) if text.lstrip(_FILLER)]
                if not comments:
                    kept = [line for line in kept if not _COMMENT.match(line[1])]
                yield offset, number, kept
                offset, number = offset + end, number + len(texts) - 1

    def head(self, count: int) -> list[Line]:
        """Up to `count` of the first lines, or fewer if they are long."""
        found: list[Line] = []
        for offset, _, lines in self._blocks(0, 1):
            found += lines
            if len(found) >= count or (offset > 1 << 20 and len(found) > 2):
                break
        if not found:
            raise MasklabError(f"{self.name} is empty")
        return found[:count]

    def before(self, first: int) -> list[str]:
        """The last few lines before number `first`, comments included."""
        found: deque[str] = deque(maxlen=16)
        for _, number, lines in self._blocks(0, 1, comments=True):
            if number >= first:
                break
            found += (text for n, text in lines if n < first)
        return list(found)

    def scan(self, first: int) -> Iterator[list[Line]]:
        """Count and index the lines from number `first` on, and yield them a block at a time."""
        self._first = first
        for offset, number, lines in self._blocks(0, 1):
            if kept := [line for line in lines if line[0] >= first]:
                self._index.append((self.count, offset, number))
                self.count += len(kept)
                yield kept

    def index(self, first: int) -> None:
        """Scan, where the lines are not wanted yet."""
        for _ in self.scan(first):
            pass

    def between(self, start: int, stop: int) -> Iterator[list[Line]]:
        """Those of the scanned lines, a block at a time."""
        if start >= stop:
            return
        row, offset, number = self._index[bisect_right(self._index, start, key=lambda entry: entry[0]) - 1]
        for _, _, lines in self._blocks(offset, number):
            lines = [line for line in lines if line[0] >= self._first]
            if wanted := lines[max(start - row, 0) : stop - row]:
                yield wanted
            if (row := row + len(lines)) >= stop:
                return
        raise MasklabError(f"{self.name} has changed since it was opened")
