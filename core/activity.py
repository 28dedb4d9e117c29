"""Saying what masklab is doing, so that slow work is never silent.

Each activity is logged at the level INFO, under the logger `masklab`. The command line also shows the
current one whenever work takes a while.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

_log = logging.getLogger("masklab")
#: What is under way in any thread, with the latest last.
_under_way: list[str] = []


@contextmanager
def activity(description: str) -> Iterator[None]:
    """Mark work that may take seconds. `description` reads like "Compiling gift64 masked with gcc"."""
    _log.info("%s", description)
    _under_way.append(description)
    started = time.monotonic()
    try:
        yield
    finally:
        _under_way.remove(description)
        _log.debug("%s took %.2f s", description, time.monotonic() - started)


def current_activity() -> str | None:
    """The description of the latest activity that has not ended."""
    return next(reversed(_under_way.copy()), None)  # a copy, since another thread may end one meanwhile
