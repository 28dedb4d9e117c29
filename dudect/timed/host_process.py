"""Running a harness: reading its reports, and noticing when it crashes or hangs."""

import os
import selectors
import signal
import struct
import subprocess
import tempfile
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from enum import IntEnum
from pathlib import Path

from ...core.errors import MasklabError

#: A harness that reports nothing for this long is taken to hang.
HANG_SECONDS = 10.0
#: A report begins with its kind and its size.
_HEAD = struct.Struct("=II")
#: The largest report, and the size of the pipe.
_MOST_BYTES = 1 << 20
#: How much of what the harness last printed is kept for an error message.
_KEPT_BYTES = 4096
#: After a read of fewer bytes than this, the listener sleeps a little to let the pipe fill.
_BUSY_BYTES = 1 << 19
_NAP_SECONDS = 0.004


class Report(IntEnum):
    """The kinds of report that a harness sends, as numbered in dudect.h."""

    TEST = 0
    BATCH = 1
    DURATIONS = 2
    BATCH_END = 3
    OUTPUT = 4


def reports(program: Path, name: str, request: bytes, seed: int) -> Generator[tuple[int, bytes], None, None]:
    """Each report's kind and bytes, until the harness ends. Closing this stops it and its children."""
    with ExitStack() as stack:
        reading, writing = os.pipe()
        stack.callback(os.close, reading)
        with suppress(ImportError, OSError):  # only Linux can widen a pipe
            from fcntl import F_SETPIPE_SZ, fcntl

            fcntl(reading, F_SETPIPE_SZ, _MOST_BYTES)
        given = stack.enter_context(tempfile.TemporaryFile())
        given.write(request)
        given.seek(0)
        try:
            child = subprocess.Popen(
                [program],
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[writing],
                env={**os.environ, "DUDECT_PIPE": str(writing), "DUDECT_SEED": str(seed)},
                start_new_session=True,
            )
        except OSError as error:
            raise MasklabError(f"cannot run {name}: {error.strerror}") from None
        finally:
            os.close(writing)
        stack.enter_context(child)
        stack.callback(_kill, child)
        yield from _Listener(child, reading, name).listen()


def _kill(child: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)


class _Listener:
    """The reader of a running harness's reports and of what it prints."""

    def __init__(self, child: subprocess.Popen[bytes], pipe: int, name: str) -> None:
        self._child, self._pipe, self._name = child, pipe, name
        self._printed, self._waiting = b"", b""
        self._in_batch = self._measured = False

    def listen(self) -> Iterator[tuple[int, bytes]]:
        assert self._child.stdout
        deadline = time.monotonic() + HANG_SECONDS
        with selectors.DefaultSelector() as selector:
            for descriptor in (self._pipe, self._child.stdout.fileno()):
                selector.register(descriptor, selectors.EVENT_READ)
            while (ready := selector.select(0.05)) or self._child.poll() is None:
                heard = 0
                for key, _ in ready:
                    if not (data := os.read(key.fd, _MOST_BYTES)):
                        selector.unregister(key.fd)
                    elif key.fd != self._pipe:
                        self._printed = (self._printed + data)[-_KEPT_BYTES:]
                    else:
                        heard = len(data)
                        for kind, content in self._split(data):
                            yield kind, content
                            if kind == Report.DURATIONS:
                                deadline = time.monotonic() + HANG_SECONDS
                if 0 < heard < _BUSY_BYTES:  # waking for each report would cost more than the measurements
                    time.sleep(_NAP_SECONDS)
                if time.monotonic() > deadline:
                    doing = "in a batch" if self._in_batch else "outside dudect_main"
                    raise self._failure(
                        f"seems to hang {doing}: it measured nothing for {HANG_SECONDS:g} seconds"
                    )
        self._require_clean_end(self._child.returncode)

    def _split(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """The reports that are now whole. The rest waits for more data."""
        data = self._waiting + data
        at = 0
        while len(data) - at >= _HEAD.size:
            kind, size = _HEAD.unpack_from(data, at)
            if kind > Report.OUTPUT or size > _MOST_BYTES or (kind == Report.DURATIONS and size % 8):
                raise self._failure(
                    "damaged its own reports; does it write out of bounds, or measure in two threads?"
                )
            if len(data) - at < _HEAD.size + size:
                break
            at += _HEAD.size + size
            self._in_batch = kind in (Report.BATCH, Report.DURATIONS)
            self._measured |= kind == Report.DURATIONS
            yield kind, data[at - size : at]
        self._waiting = data[at:]

    def _require_clean_end(self, status: int) -> None:
        """Any status is clean after a whole batch, since a harness often returns dudect's state."""
        if status < 0:
            raise self._failure(f"crashed: {(signal.strsignal(-status) or f'signal {-status}').lower()}")
        if self._in_batch:
            raise self._failure(f"ended in the middle of a batch, with status {status}")
        if not self._measured:
            raise self._failure(f"ended with status {status} before any measurement by masklab's dudect.h")

    def _failure(self, what: str) -> MasklabError:
        printed = self._printed.decode(errors="replace").strip()
        last = f" (it last printed: {printed.splitlines()[-1][:200]})" if printed else ""
        return MasklabError(f"{self._name} {what}{last}", details=printed)
