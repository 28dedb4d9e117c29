"""Accumulating chunks of traces on Dask workers. Dask gives a dead worker's chunks to the others."""

import logging
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, TypeAlias

from ...core.activity import activity
from ...core.errors import MasklabError, install_extra
from ...core.traces.read_ahead import choose_jobs
from ...core.traces.source import TraceSource

#: None, "local", a scheduler's address, or a `distributed.Client`.
Scheduler: TypeAlias = Any

_CONNECT_SECONDS, _WORKER_SECONDS = 10, 60
#: Several tasks for each thread even out the load, and make a lost one cheap.
_TASKS_PER_THREAD = 2


def _same(source: TraceSource) -> TraceSource:
    return source


def _accumulate(source: TraceSource, make: Callable[[], Any], start: int, stop: int) -> Any:
    accumulator = make()
    for batch in source.batches(start, stop):
        accumulator.add(batch)
    return accumulator


class Cluster:
    """A connection to a Dask cluster, which closes only what it opened."""

    def __init__(self, scheduler: Scheduler, jobs: int | None) -> None:
        try:
            import distributed
        except ImportError:
            raise MasklabError(f"`scheduler=` needs Dask; {install_extra('cluster')}") from None
        self._dask: Any = distributed
        self._sent: tuple[TraceSource | None, Any] = None, None
        with ExitStack() as opened, activity("Connecting to the Dask cluster"):
            self._client = self._connect(scheduler, jobs, opened)
            self._require_workers()
            self._opened = opened.pop_all()

    def _connect(self, scheduler: Scheduler, jobs: int | None, opened: ExitStack) -> Any:
        if isinstance(scheduler, self._dask.Client):
            return scheduler
        if not isinstance(scheduler, str) or not scheduler.strip():
            raise MasklabError("the scheduler must be local, an address such as tcp://host:8786, or a Client")
        address = scheduler.strip()
        if address.lower() == "local":
            cluster = self._dask.LocalCluster(
                n_workers=choose_jobs(jobs, 0),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            )
            address = opened.enter_context(cluster).scheduler_address
        try:
            client = self._dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise MasklabError(f"no Dask scheduler answers at {address}: {error}") from None
        opened.callback(client.close)
        return client

    def _require_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except (TimeoutError, self._dask.TimeoutError):
            raise MasklabError(f"the Dask cluster has had no worker for {_WORKER_SECONDS} seconds") from None

    def close(self) -> None:
        self._opened.close()

    @property
    def tasks(self) -> int:
        return _TASKS_PER_THREAD * max(sum(self._client.nthreads().values()), 1)

    def map(self, source: TraceSource, make: Callable[[], Any], chunks: Sequence[range]) -> Iterator[Any]:
        """The accumulator of each chunk, in order."""
        submit = self._client.submit
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if self._sent[0] is not source:  # as a task's result, unlike scattered data, it survives a death
                self._sent = source, submit(_same, source, pure=False)
            futures = deque(
                submit(_accumulate, self._sent[1], make, rows.start, rows.stop, pure=False) for rows in chunks
            )
        while futures:
            yield self._result(futures.popleft())

    def _result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=_CONNECT_SECONDS)
            except (TimeoutError, self._dask.TimeoutError):
                self._require_workers()
            except self._dask.KilledWorker:
                raise MasklabError(
                    "the same rows killed several Dask workers; give them more memory, or narrow `samples=`"
                ) from None
