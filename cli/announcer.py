"""A line on standard error whenever slow work would otherwise be silent.

This imports only the standard library, since loading the rest can itself be slow.
"""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .failures import printable

#: The time between two looks at what is under way. Quicker work is never announced.
_PATIENCE_SECONDS = 1.5


def _current_activity() -> str | None:
    """Until masklab's own modules are loaded, there is none."""
    current = getattr(sys.modules.get("masklab.core.activity"), "current_activity", None)
    return current() if current else None


def _announce(finished: threading.Event) -> None:
    if hasattr(signal, "pthread_sigmask"):  # one that came to this thread would not wake the main one
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    announced = None
    while not finished.wait(_PATIENCE_SECONDS):
        # Between activities the time goes to loading libraries, which is worth one line at most.
        description = _current_activity() or announced or "Working"
        if description != announced and not logging.getLogger("masklab").handlers:  # -v says it already
            print(f"{printable(description)}...", file=sys.stderr, flush=True)
            announced = description


@contextmanager
def announcing_slow_work() -> Iterator[None]:
    """Meanwhile, name each activity that is still under way when a look is due."""
    finished = threading.Event()
    watcher = threading.Thread(target=_announce, args=(finished,), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
