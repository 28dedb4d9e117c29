"""A capture that was stored only so that it can be read again."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..core.formats.traceset import TraceSet
from ..core.traces.source import Batch, Origin, TraceSource, View


class Kept(View):
    """A board's traces, read from where they were stored. It can follow them up while its bench is open."""

    def __init__(self, stored: TraceSource, captured: TraceSource) -> None:
        super().__init__(stored)
        self._captured: TraceSource | None = captured

    @property
    def path(self) -> Path:
        """The folder of the stored set."""
        assert isinstance(self._source, TraceSet)
        return self._source.path

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_captured": None}

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        return self._source.batches(start, stop)

    def explain(self, sample: int) -> Origin | None:
        return (self._captured or self._source).explain(sample)

    def follow_ups(self) -> Iterator[TraceSource]:
        return (self._captured or self._source).follow_ups()

    def gaps(self) -> list[str]:
        return (self._captured or self._source).gaps()
