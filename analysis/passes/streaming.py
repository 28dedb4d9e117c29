"""Passes over a source, cut into chunks for threads or for a cluster.

Threads run in parallel because the engine and the kernels release the interpreter lock.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from ...core.errors import MasklabError
from ...core.integers import ceil_div, round_up
from ...core.traces.read_ahead import SHORTEST_CHUNK, choose_jobs
from ...core.traces.source import Batch, Progress, TraceSource
from .dask_cluster import Cluster, Scheduler

_FIRST_CHECKPOINT = 32
#: The simulator makes up to so many traces at once.
_SIMULATED_AT_ONCE = 512


class Accumulator(Protocol):
    """Statistics that take batches, and that can take in others of their kind."""

    def add(self, batch: Batch) -> None: ...

    def merge(self, other: Any) -> None: ...


A = TypeVar("A", bound=Accumulator)


def require_source(traces: object) -> TraceSource:
    if not isinstance(traces, TraceSource):
        raise MasklabError(
            f"expected traces from capture.record or core.open_traces, not {type(traces).__name__}"
        )
    return traces


def _granule(source: TraceSource) -> int:
    """Every chunk but the last is a multiple of this many traces."""
    return round_up(SHORTEST_CHUNK, source.stride)


def checkpoints(source: TraceSource, earlier: int) -> list[int]:
    """All the traces, after up to `earlier` counts that roughly halve and are cheap to stop at."""
    granule, halved = _granule(source), (len(source) >> step for step in range(1, earlier + 1))
    counts = {
        count - count % granule or round(count / _SIMULATED_AT_ONCE) * _SIMULATED_AT_ONCE or count
        for count in halved
        if count >= _FIRST_CHECKPOINT
    }
    return sorted({*counts, len(source)})


def _chunks(source: TraceSource, rows: range, parts: int) -> list[range]:
    """The range cut into at most `parts` chunks."""
    granule = _granule(source)
    size = granule * ceil_div(len(rows), granule * parts)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


class Streamer:
    """Makes passes, and reports them as one stretch of progress. Close it if it has a scheduler."""

    def __init__(
        self, jobs: int | None, progress: Progress | None, expected: int, scheduler: Scheduler = None
    ) -> None:
        choose_jobs(jobs, 0)  # refuses a wrong number before any work
        self._jobs = jobs
        self._cluster = None if scheduler is None else Cluster(scheduler, jobs)
        self._progress = progress
        self._done = 0
        self._expected = expected
        self._lock = threading.Lock()

    def __enter__(self) -> Streamer:
        return self

    def __exit__(self, *_: object) -> None:
        if self._cluster:
            self._cluster.close()

    def advance(self, rows: int) -> None:
        if self._progress:
            with self._lock:
                self._done += rows
                self._progress(self._done, max(self._expected, self._done))

    def reduce(self, source: TraceSource, make: Callable[[], A], job_bytes: int = 0) -> A:
        """Feed each chunk of traces to an accumulator of its own, and merge them in order."""
        self._expected = max(self._expected, self._done + len(source))
        return self._extend(make(), source, range(len(source)), make, job_bytes)

    def scan(
        self, source: TraceSource, make: Callable[[], A], counts: Sequence[int], job_bytes: int = 0
    ) -> Iterator[A]:
        """One pass that yields the one growing accumulator after each of the rising `counts` of traces."""
        self._expected = max(self._expected, self._done + counts[-1])
        total, done = make(), 0
        # A simulation makes a whole stride at once, so the counts within the first use the same one.
        early = [count for count in counts if count <= _granule(source)]
        for batch in source.batches(0, max(early, default=0)):
            while len(batch):
                part = batch.select(slice(early[0] - done))
                total.add(part)
                self.advance(len(part))
                done += len(part)
                batch = replace(batch.select(slice(len(part), None)), start=done)
                if done == early[0]:
                    del early[0]
                    yield total
        for count in counts:
            if count > done:
                yield self._extend(total, source, range(done, count), make, job_bytes)
                done = count

    def _extend(self, total: A, source: TraceSource, rows: range, make: Callable[[], A], job_bytes: int) -> A:
        if self._cluster:
            chunks = _chunks(source, rows, self._cluster.tasks)
            for chunk, part in zip(chunks, self._cluster.map(source, make, chunks), strict=True):
                total.merge(part)
                self.advance(len(chunk))
            return total
        stop = threading.Event()

        def work(chunk: range) -> A:
            accumulator = total if chunk.start == rows.start else make()
            for batch in source.batches(chunk.start, chunk.stop):
                if stop.is_set():
                    break
                accumulator.add(batch)
                self.advance(len(batch))
            return accumulator

        chunks = _chunks(source, rows, choose_jobs(self._jobs, job_bytes))
        if len(chunks) == 1:
            return work(rows)
        with ThreadPoolExecutor(len(chunks)) as pool:
            try:
                futures = [pool.submit(work, chunk) for chunk in chunks]
                wait(futures, return_when=FIRST_EXCEPTION)
            finally:
                stop.set()
        for other in [future.result() for future in futures][1:]:
            total.merge(other)
        return total
