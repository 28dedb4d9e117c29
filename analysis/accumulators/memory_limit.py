"""Refusing a test whose sums would not fit, before it starts."""

import os
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ...core.errors import MasklabError

_ASSUMED_BYTES = 8 << 30
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def allowance() -> int:
    """Half of the machine's memory, or of the container's."""
    total = _ASSUMED_BYTES
    with suppress(AttributeError, OSError, ValueError):
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            total = min(total, int(Path(limit).read_text()))
    return total // 2


def require_room(what: str, samples: range, cost: Callable[[int], int]) -> None:
    """`cost` gives the bytes that so many samples need."""
    room = allowance()
    if cost(len(samples)) > room:
        most = bisect_right(range(1, len(samples)), room, key=cost)
        raise MasklabError(
            f"{what} of {len(samples):,} samples needs {cost(len(samples)) / 1e9:,.1f} GB, "
            f"and the limit is half the memory, {room / 1e9:,.1f} GB; "
            f"--samples {samples.start}:{samples.start + most} would fit"
        )
