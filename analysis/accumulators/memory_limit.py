"""Refusing a test whose sums would not fit, before it starts."""

from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from ...core.errors import MasklabError

#: Where versions 2 and 1 of Linux's control groups give a container's limit.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def allowance() -> int:
    """Half of the machine's memory, or of the container's."""
    total = psutil.virtual_memory().total
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            total = min(total, int(Path(limit).read_text()))
    return total // 2


def require_room(what: str, samples: range, cost: Callable[[int], int]) -> None:
    """Refuse `what` if it needs too much memory. `cost` gives the bytes that so many samples need."""
    room = allowance()
    if cost(len(samples)) > room:
        most = bisect_right(range(1, len(samples)), room, key=cost)
        raise MasklabError(
            f"{what} of {len(samples):,} samples needs {cost(len(samples)) / 1e9:,.1f} GB, "
            f"and the limit is half the memory, {room / 1e9:,.1f} GB; "
            f'`samples="{samples.start}:{samples.start + most}"` would fit'
        )
