"""One pass over a source, shared among threads. The engine and the kernels release the interpreter lock."""

import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, Protocol, TypeVar

from ..core.errors import MasklabError
from ..core.parallel import choose_jobs
from ..core.source import Batch, Progress, TraceSource

_SHORTEST_SHARE = 1024


class Accumulator(Protocol):
    def add(self, batch: Batch) -> None: ...

    def merge(self, other: Any) -> None: ...


A = TypeVar("A", bound=Accumulator)


def require_source(traces: object) -> TraceSource:
    if not isinstance(traces, TraceSource):
        raise MasklabError(
            f"expected traces from capture.record or core.open_traces, not {type(traces).__name__}"
        )
    return traces


class Streamer:
    """Makes passes, and reports them as one stretch of progress."""

    def __init__(self, jobs: int | None, progress: Progress | None, expected: int) -> None:
        self._jobs = jobs
        self._progress, self._done, self._expected = progress, 0, expected
        self._lock = threading.Lock()

    def _advance(self, rows: int) -> None:
        if self._progress:
            with self._lock:
                self._done += rows
                self._progress(self._done, self._expected)

    def _ranges(self, source: TraceSource, job_bytes: int) -> list[range]:
        jobs = choose_jobs(self._jobs, job_bytes)
        stride = source.stride * -(-_SHORTEST_SHARE // source.stride)
        share = stride * -(-len(source) // (stride * jobs))
        return [range(start, min(start + share, len(source))) for start in range(0, len(source), share)]

    def reduce(self, source: TraceSource, make: Callable[[], A], job_bytes: int = 0) -> A:
        """Feed each range of rows to an accumulator of its own, and merge them in order."""
        self._expected = max(self._expected, self._done + len(source))
        stop = threading.Event()

        def work(rows: range) -> A:
            accumulator = make()
            for batch in source.batches(rows.start, rows.stop):
                if stop.is_set():
                    break
                accumulator.add(batch)
                self._advance(len(batch))
            return accumulator

        ranges = self._ranges(source, job_bytes)
        if len(ranges) == 1:
            return work(ranges[0])
        with ThreadPoolExecutor(len(ranges)) as pool:
            try:
                futures = [pool.submit(work, rows) for rows in ranges]
                wait(futures, return_when=FIRST_EXCEPTION)
            finally:
                stop.set()
        first, *others = (future.result() for future in futures)
        for other in others:
            first.merge(other)
        return first
