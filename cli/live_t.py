"""The t-value that a long capture shows as it goes."""

import time

import numpy as np

from ..analysis import TTest
from ..core.errors import MasklabError
from ..core.traces.source import Batch

_REFRESH_SECONDS = 1.0
#: The capture gets at least so many times as long as working out the t-value took.
_WORK_PER_REFRESH = 20


class LiveT:
    """The largest first-order |t| so far. It is a gauge and no verdict, which needs `masklab tvla`."""

    def __init__(self) -> None:
        self._test = TTest()
        self._text = ""
        self._due = 0.0

    def watch(self, batch: Batch) -> None:
        if batch.groups is not None:
            self._test.update(batch.traces, batch.groups, start=batch.start, lengths=batch.lengths)

    def largest(self) -> float | None:
        """None until both classes have traces."""
        try:
            return float(np.abs(self._test.result().t).max())
        except MasklabError:
            return None

    def text(self) -> str:
        if (now := time.monotonic()) >= self._due:
            largest = self.largest()
            self._text = "" if largest is None else f"max |t| {largest:,.1f}"
            self._due = now + max(_REFRESH_SECONDS, _WORK_PER_REFRESH * (time.monotonic() - now))
        return self._text
