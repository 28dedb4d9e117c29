"""Runs of bytes in a file, plain or deflated, that any thread or process can read at any offset."""

import os
import threading
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Bytes
from ..errors import MasklabError

#: The most that is inflated in one step.
_PIECE = 1 << 20
#: The inflater's state is kept once in so many bytes.
_MARK_BYTES = 16 << 20
#: For the checksum's sake, a read of stored data first passes over up to this much that lies before it.
_CATCH_UP_BYTES = 256 << 20
#: Deflate cannot shrink anything by more than this.
MAX_RATIO = 1032


@contextmanager
def reading(name: object, damage: type[Exception] | tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Turn the system's errors, and those by which a parser reports `damage`, into messages."""
    try:
        yield
    except (MasklabError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise MasklabError(f"cannot read {name}: {os.strerror(error.errno)}") from None
        if isinstance(error, damage):
            raise MasklabError(f"{name} is damaged or truncated: {str(error)[:200]}") from None
        raise


def stamp(path: Path) -> tuple[int, ...]:
    """The process and the file's identity, size and time, which a cache of the file must find unchanged."""
    status = path.stat()
    return os.getpid(), status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class ByteRange:
    """`size` bytes from `offset` in a file. `name` is for messages."""

    name: str
    path: Path
    offset: int
    size: int

    @property
    def sequential(self) -> bool:
        """Whether reaching an offset means passing all before it."""
        return False

    def read(self, start: int, count: int) -> Bytes:
        """The bytes, mapped for as long as the result lives."""
        if not count:
            return np.empty(0, np.uint8)
        with reading(self.name, ValueError):
            return np.memmap(self.path, np.uint8, "r", self.offset + start, (count,))

    def read_soon(self, start: int, count: int) -> None:
        """Ask the system to fetch these bytes from the disk meanwhile, where it takes such advice."""
        if hasattr(os, "posix_fadvise") and not self.sequential and start < self.size:
            with reading(self.name), self.path.open("rb") as file:
                os.posix_fadvise(file.fileno(), self.offset + start, count, os.POSIX_FADV_WILLNEED)

    def head(self, count: int) -> bytes:
        return self.read(0, min(count, self.size)).tobytes()


def whole_file(path: Path) -> ByteRange:
    with reading(path):
        if path.exists() and not path.is_file():
            raise MasklabError(f"cannot read {path}: it is not a plain file")
        return ByteRange(str(path), path.absolute(), 0, path.stat().st_size)


@dataclass
class _Cursor:
    """A place in packed data: the bytes given out and taken in so far, their checksum, and zlib's state."""

    position: int
    consumed: int
    crc: int
    inflater: Any

    def copy(self) -> "_Cursor":
        return replace(self, inflater=self.inflater and self.inflater.copy())


@dataclass
class _Cursors:
    """Places to go on from: some at even steps, and the ends of the latest reads."""

    marks: dict[int, _Cursor]
    recent: deque[_Cursor] = field(default_factory=lambda: deque(maxlen=16))
    lock: threading.Lock = field(default_factory=threading.Lock)
    checked: bool = False


@lru_cache(maxsize=32)
def _cursors(span: "Packed", _: tuple[int, ...]) -> _Cursors:
    inflater = None if span.window is None else zlib.decompressobj(span.window)
    return _Cursors({0: _Cursor(0, 0, 0, inflater)})


@dataclass(frozen=True)
class Packed(ByteRange):
    """A span that takes `packed` bytes of its file. `window` is zlib's, or None if it is merely stored.

    Each process keeps copies of the inflater's state, so no order of reading inflates much twice.
    """

    packed: int
    window: int | None
    crc: int | None

    @property
    def sequential(self) -> bool:
        return self.window is not None

    def read(self, start: int, count: int) -> Bytes:
        with reading(self.name, zlib.error), self.path.open("rb") as file:
            known = _cursors(self, stamp(self.path))
            with known.lock:
                places = (c for c in (*known.marks.values(), *known.recent) if c.position <= start)
                cursor = max(places, key=lambda c: c.position).copy()
            if not self.sequential and (known.checked or start - cursor.position > _CATCH_UP_BYTES):
                return super().read(start, count)

            def advance(stop: int) -> Iterator[bytes]:
                while cursor.position < stop:
                    yield self._step(file, cursor, min(stop - cursor.position, _PIECE))
                    with known.lock:
                        if (mark := cursor.position // _MARK_BYTES) not in known.marks:
                            known.marks[mark] = cursor.copy()

            for _ in advance(start):
                pass
            data = bytearray()
            for piece in advance(start + count):
                data += piece
            with known.lock:
                known.recent.append(cursor.copy())
            if not known.checked and self.size - cursor.position < _MARK_BYTES:  # spare rows go unread
                for _ in advance(self.size):
                    pass
                self._check_end(file, cursor)
                known.checked = True
            return np.frombuffer(data, np.uint8)

    def _step(self, file: Any, cursor: _Cursor, most: int, last: bool = False) -> bytes:
        file.seek(self.offset + cursor.consumed)
        given = file.read(min(most if cursor.inflater is None else 1 << 16, self.packed - cursor.consumed))
        data: bytes = cursor.inflater.decompress(given, most) if cursor.inflater else given
        used = len(given) - (len(cursor.inflater.unconsumed_tail) if cursor.inflater else 0)
        if not data and not last and (not used or (cursor.inflater and cursor.inflater.eof)):
            raise MasklabError(f"{self.name} is truncated: its data end early; copy it again")
        cursor.position += len(data)
        cursor.consumed += used
        cursor.crc = zlib.crc32(data, cursor.crc)
        return data

    def _check_end(self, file: Any, cursor: _Cursor) -> None:
        if self.crc is None:  # a zlib stream ends with a checksum of its own
            self._step(file, cursor, 64, last=True)
            is_intact = cursor.inflater.eof
        else:
            is_intact = cursor.crc == self.crc
        if not is_intact:
            raise MasklabError(f"{self.name} is damaged: its checksum is wrong; copy it again")
