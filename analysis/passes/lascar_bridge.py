"""Traces as lascar containers, and lascar's engines behind our own interfaces."""

import importlib
import logging
import sys
from contextlib import nullcontext
from typing import Any

import numpy as np

from ...core.activity import activity
from ...core.arrays import Array, Floats
from ...core.errors import MasklabError, install_extra
from ...core.parsing import choose
from ...core.traces.source import Batch, TraceSource
from .dask_cluster import Scheduler
from .streaming import require_source

#: The columns under the names that lascar's examples give them.
_FIELDS = {
    "inputs": "plaintext",
    "outputs": "ciphertext",
    "keys": "key",
    "groups": "group",
    "nonces": "nonce",
}


def import_lascar() -> Any:
    """The lascar module.

    Importing lascar makes NumPy prompt on standard input at a division by zero. That is undone here.
    """
    modes, handler, fresh = np.geterr(), np.geterrcall(), "lascar" not in sys.modules
    try:
        with activity("Loading lascar") if fresh else nullcontext():
            lascar = importlib.import_module("lascar")
    except ImportError as error:
        raise MasklabError(f"lascar cannot be imported ({error}); {install_extra('lascar')}") from None
    finally:
        np.seterr(**modes)
        np.seterrcall(handler)
    if fresh:
        logging.getLogger("lascar").setLevel(logging.WARNING)
    return lascar


def uses_lascar(engine: str, scheduler: Scheduler, jobs: int | None) -> bool:
    if choose(engine, ("masklab", "lascar"), "engine") == "masklab":
        return False
    if scheduler is not None or jobs not in (None, 1):
        raise MasklabError("lascar's engines cannot be merged, so they take neither `scheduler=` nor `jobs=`")
    import_lascar()
    return True


def _values(batch: Batch) -> Array:
    columns = {_FIELDS.get(name, name): column for name, column in batch.columns().items()}
    columns["row"] = np.arange(batch.start, batch.start + len(batch))
    values = np.empty(
        len(batch), [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
    )
    for name, column in columns.items():
        values[name] = column
    return values


def to_lascar(traces: TraceSource) -> Any:
    """A lascar container that reads the traces as it goes.

    Leakages are float64, since lascar squares them in their own type. Each value has the field `row`, and
    those of `plaintext`, `ciphertext`, `key`, `group`, `nonce`, `ad` and `lengths` that the traces hold.

    Args:
        traces: Any source.

    Returns:
        A `lascar.AbstractContainer`.

    Raises:
        MasklabError: If lascar is not installed.
    """
    source, lascar = require_source(traces), import_lascar()

    def generate_trace_batch(_: Any, start: int, stop: int) -> Any:
        batch = source.read(start, stop)
        return lascar.TraceBatchContainer(np.array(batch.traces, np.float64, order="C"), _values(batch))

    def generate_trace(container: Any, row: int) -> Any:
        batch = generate_trace_batch(container, row, row + 1)
        return lascar.Trace(batch.leakages[0], batch.values[0])

    methods = {"generate_trace": generate_trace, "generate_trace_batch": generate_trace_batch}
    return type("MasklabContainer", (lascar.AbstractContainer,), methods)(len(source))


class Driven:
    """An engine in a session of its own, fed batch by batch on this thread, so that no error is lost.

    lascar sums raw powers, so samples are taken about the first trace.
    """

    def __init__(self, engine: Any) -> None:
        self._lascar, self._engine = import_lascar(), engine
        self._engines: list[Any] = []

    def update(self, traces: Array, values: Array) -> None:
        if not self._engines:
            self._pivot = traces[0].astype(np.float64)
        batch = self._lascar.TraceBatchContainer(np.ascontiguousarray(traces - self._pivot), values)
        with np.errstate(all="ignore"):
            if not self._engines:
                session = self._lascar.Session(batch, engine=self._engine, progressbar=False)
                self._engines = list(session.engines.values())
                for engine in self._engines:
                    engine.initialize(session)
            for engine in self._engines:
                engine.update(batch)

    def result(self) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(self._engine.finalize())


class LascarMoments:
    """Correlation of predictions with samples on lascar's `CpaEngine`.

    The engine would call a selection function for each trace and guess, and cast its results to uint32.
    Here the values are the predictions themselves, as floats, and reach the engine's sums unchanged.
    """

    def __init__(self) -> None:
        self._driven: Driven | None = None

    def update(self, traces: Array, predictions: Array) -> None:
        if self._driven is None:
            engine = import_lascar().CpaEngine("cpa", None, range(predictions.shape[1]), jit=False)
            engine._mapfunction = lambda _, values: values
            self._driven, self._pivot = Driven(engine), predictions[0].astype(np.float64)
        self._driven.update(traces, predictions - self._pivot)

    def result(self) -> Floats:
        assert self._driven
        r = self._driven.result()
        return np.where(np.abs(r) <= 1 + 1e-6, r, 0)  # a constant prediction divides by zero
