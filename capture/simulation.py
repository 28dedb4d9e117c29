"""The traces of masklab's own harness, whose calls the lock-step engine makes without the serial line."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ..core.source import Batch
from .lockstep import LockStep
from .operation import check_outputs
from .rows import DRAWN_ROWS, Rows, Schedule
from .simulated import Simulated

if TYPE_CHECKING:
    from .simulator import Simulator

#: What a call leaves in memory affects the next. So each lane makes one call unrecorded, then these.
CHAIN = 16


class Simulation(Simulated):
    """With L lanes, rows r, r + L, r + 2L... of a block form one chain."""

    def __init__(self, bench: "Simulator", schedule: Schedule, count: int, check_all: bool) -> None:
        super().__init__(bench, schedule, count, check_all)
        self.stride = CHAIN * self._lanes
        self.meta["bench"].update(lanes=self._lanes, chain=CHAIN)

    def _first_calls(self, block: int = 0) -> LockStep:
        """An engine with a block's unrecorded calls. Idle ones are kept, since each has decoded the code."""
        idle: list[LockStep] = vars(self._local).setdefault("idle", [])
        bench, operation = self._bench, self._schedule.operation
        engine = (
            idle.pop()
            if idle
            else LockStep(bench.image, bench._snapshot(operation), operation, self._lanes, bench.rules)
        )
        engine.engine.reset()
        engine.load(self._schedule.draw(block, self._lanes, warm_up=True).calls)
        return engine

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        drawn = None
        for block in range(start // self.stride, -(-stop // self.stride)):
            if drawn is None or block * self.stride % DRAWN_ROWS == 0:
                drawn = self._schedule.draw(block * self.stride // DRAWN_ROWS)
            engine = self._first_calls(block)
            engine.run()
            for first in range(block * self.stride, min((block + 1) * self.stride, stop), self._lanes):
                rows = drawn[first % DRAWN_ROWS : first % DRAWN_ROWS + self._lanes]
                engine.load(rows.calls)
                if first + self._lanes <= start:
                    engine.run()
                else:
                    kept = slice(max(start - first, 0), stop - first)
                    yield replace(self._call(engine, rows, first).select(kept), start=max(first, start))
            self._seen.update(engine.engine.take_seen())
            vars(self._local).setdefault("idle", []).append(engine)

    def _call(self, engine: LockStep, rows: Rows, first: int) -> Batch:
        """One recorded call in every lane."""
        traces, lengths = self._record(engine, rows.noise_keys)
        outputs = engine.outputs()
        if self._check_all or first == 0:
            check_outputs(self._bench.image, self._schedule.operation, rows.calls.values, outputs)
        return rows.batch(first, traces, lengths, outputs)
