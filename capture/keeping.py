"""Captures on their way into a trace set, and back out of it."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..core.source import Batch, TraceSource, View


class Annotated(View):
    """A capture on its way to a trace set, with `gaps` added to what it says of itself."""

    def __init__(self, source: TraceSource, gaps: list[str]) -> None:
        self._source, self._gaps, self.samples, self.stride = source, gaps, source.samples, source.stride

    @property
    def meta(self) -> Mapping[str, Any]:  # type: ignore[override]
        return {**self._source.meta, "gaps": self._gaps}

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        return self._source.batches(start, stop)


class Kept(View):
    """A board's traces, read from where they were stored. It can follow them up while its bench is open."""

    def __init__(self, stored: TraceSource, captured: TraceSource) -> None:
        super().__init__(stored)
        self._captured: TraceSource | None = captured

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_captured": None}

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        return self._source.batches(start, stop)

    def follow_ups(self) -> Iterator[TraceSource]:
        return (self._captured or self._source).follow_ups()

    def gaps(self) -> list[str]:
        return (self._captured or self._source).gaps()
