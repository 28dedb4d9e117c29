"""The t-test on lascar's `TTestEngine`, under the same verdict as our own."""

import numpy as np

from ...core.arrays import Array, Floats
from ...core.errors import MasklabError
from ...core.traces.source import Batch
from ..accumulators.base import CERTAIN
from ..passes.lascar_bridge import Driven, import_lascar
from .evidence import Evidence
from .two_classes import Univariate

_MOST_HELD_BYTES = 256 << 20
#: A sample to the power of the order may have so many digits, so that its square still fits float64.
_MOST_DIGITS = 140


class _Engine:
    """One of lascar's t-tests.

    Above order 1 it fails on a batch that lacks a class. So traces wait until both classes have come, and
    one of each class is always kept back for the last batch.
    """

    def __init__(self, order: int) -> None:
        engine = import_lascar().TTestEngine("t", lambda value: value[0], order)
        engine.jit = False  # compiling takes longer than it saves
        self._driven = Driven(engine)
        self._order = order
        self.counts = np.zeros(2, np.int64)
        self._held: list[tuple[Array, Array]] = []

    def update(self, traces: Array, classes: Array) -> None:
        self.counts += np.bincount(classes, minlength=2)
        if self._order == 1:
            self._feed(traces, classes)
            return
        self._held.append((traces, classes))
        classes = np.concatenate([part for _, part in self._held])
        if np.bincount(classes, minlength=2).min() >= 2:
            traces = np.concatenate([part for part, _ in self._held])
            kept = np.zeros(len(classes), bool)
            kept[np.unique(classes, return_index=True)[1]] = True
            self._feed(traces[~kept], classes[~kept])
            self._held = [(traces[kept], classes[kept])]
        elif sum(part.nbytes for part, _ in self._held) > _MOST_HELD_BYTES:
            raise MasklabError(
                'above order 1, `engine="lascar"` needs the classes mixed, and these come in blocks'
            )

    def _feed(self, traces: Array, classes: Array) -> None:
        if len(traces):
            self._driven.update(traces, classes[:, None])

    def t(self, samples: int) -> Floats:
        if self.counts.min() < 2:
            return np.zeros(samples)
        if self._held:
            self._feed(*map(np.concatenate, zip(*self._held, strict=True)))
            self._held = []
        return np.clip(self._driven.result()[:samples], -CERTAIN, CERTAIN)


class _Engines:
    """One for each half of the traces, and one for all."""

    def __init__(self, order: int) -> None:
        self.engines = [_Engine(order) for _ in range(3)]

    def merge(self, other: "_Engines") -> None:
        raise MasklabError("lascar's engines cannot be merged")


class LascarUnivariate(Univariate):
    """The t-test of each sample, as lascar computes it."""

    takes_ragged = merges = False

    def start(self) -> _Engines:
        return _Engines(self.order)

    def add(self, sums: _Engines, batch: Batch, halves: Array, lengths: Array) -> None:  # type: ignore[override]
        if np.abs(batch.traces.astype(np.float64)).max() > 10 ** (_MOST_DIGITS / self.order):
            raise MasklabError("the samples are too large for lascar, which would report 0; scale them down")
        classes = self.classes(batch)
        for engine, rows in zip(sums.engines, (halves == 0, halves == 1, halves >= 0), strict=True):
            engine.update(batch.traces[rows], classes[rows])

    def evidence(self, sums: _Engines, reached: int) -> Evidence:  # type: ignore[override]
        traces = np.stack([engine.counts for engine in sums.engines[:2]])
        if not traces.sum(axis=0).all():
            raise MasklabError(
                f"class {traces.sum(axis=0).argmin()} is empty; the test needs traces of both classes"
            )
        t = np.stack([engine.t(reached) for engine in sums.engines])
        return Evidence(t[2], t[:2], fewest=traces.min(), varies=np.asarray(t.any(axis=0)), traces=traces)

    def lower_orders(self, sums: object) -> list[Evidence]:
        return []
