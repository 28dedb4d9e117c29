"""Summing each effect's bits inside the engine, for a test that needs no single trace.

Most effects are zero in most cycles, so writing them out and reading them back would be most of the work.
"""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array
from ...core.leakage.effects import Effect
from ...core.traces.source import CELLS, TalliedBatch, Tallying
from ..engine.runner import EngineRunner, wiring_of

#: A batch ends after so many traces, long before a sum of squares could pass 32 bits.
_MOST_TRACES = 1 << 14


class Tallier:
    """Gathers the runs of an engine into batches."""

    def __init__(self, tallying: Tallying, effects: tuple[Effect, ...], cycles: int) -> None:
        self._tallying, self._effects, self._cycles = tallying, effects, cycles
        self._tallies = np.zeros(0)
        self._traces = range(0)
        self._lengths: list[Array] = []
        self._groups: list[Array] = []

    def takes(self, traces: range) -> bool:
        """Whether those traces all belong to one batch."""
        return not any(traces.start < stop < traces.stop for stop in self._tallying.stops)

    def run(self, runner: EngineRunner, lanes: slice, traces: range, groups: Array) -> None:
        """Make the loaded calls, of which those in `lanes` are the traces that come next."""
        if not self._traces:
            self._tallies = np.zeros((self._cycles * len(self._effects), CELLS, 2), np.uint32)
        self._traces = range(self._traces.start if self._traces else traces.start, traces.stop)
        cells = np.full(runner.lanes, CELLS, np.uint8)
        cells[lanes] = self._tallying.cells_of(traces, groups[lanes])
        recording = {"wiring": wiring_of(self._effects), "capacity": self._cycles}
        self._lengths.append(runner.run(**recording, tallies=self._tallies, cells=cells)[lanes])
        self._groups.append(groups[lanes])

    @property
    def is_due(self) -> bool:
        return self._traces.stop in self._tallying.stops or len(self._traces) >= _MOST_TRACES

    def flush(self) -> Iterator[TalliedBatch]:
        """The batch of the runs so far, if there are any."""
        if self._traces:
            blank = np.broadcast_to(np.uint8(0), (len(self._traces), len(self._tallies)))
            lengths, groups = np.concatenate(self._lengths), np.concatenate(self._groups)
            yield TalliedBatch(self._traces.start, blank, lengths, groups=groups, tallies=self._tallies)
        self._traces, self._lengths, self._groups = range(0), [], []
