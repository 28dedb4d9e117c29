"""How many threads to use, and reading a source with several."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ..integers import round_up
from ..parsing import whole_number
from .source import Batch, TraceSource

MAX_JOBS = 256
#: Unless the caller chooses the number of jobs, their data together stay within this.
MEMORY_BUDGET = 224 << 20
#: It does not pay to give a thread fewer traces than this at a time.
SHORTEST_CHUNK = 1024
#: What a job needs besides its own data.
_BASE_BYTES = 16 << 20


def choose_jobs(jobs: int | None, job_bytes: int) -> int:
    """The caller's choice or, by default, one job for each core, as far as memory allows."""
    if jobs is not None:
        return whole_number(jobs, "`jobs=`", 1, MAX_JOBS)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(min(cores, MEMORY_BUDGET // (job_bytes + _BASE_BYTES)), 1)


def read_ahead(source: TraceSource, jobs: int | None, first: int = 0) -> Iterator[Batch]:
    """The batches from trace `first`, while other threads make as many further strides as fit the budget."""
    stride = round_up(SHORTEST_CHUNK, source.stride)
    size = 2 * stride * source.samples
    workers = min(choose_jobs(jobs, size), MEMORY_BUDGET // size - 1)
    alone = workers <= 1 or stride >= len(source)
    return source.batches(first) if alone else _threaded(source, stride, workers, first)


def _threaded(source: TraceSource, stride: int, workers: int, first: int) -> Iterator[Batch]:
    def make(start: int) -> list[Batch]:
        batches = source.batches(max(start, first), min(start + stride, len(source)))
        return [replace(batch, traces=np.ascontiguousarray(batch.traces)) for batch in batches]

    with ThreadPoolExecutor(workers) as pool:
        coming: deque[Future[list[Batch]]] = deque()
        for start in range(first - first % stride, len(source), stride):
            coming.append(pool.submit(make, start))
            if len(coming) > workers:
                yield from coming.popleft().result()
        while coming:
            yield from coming.popleft().result()
