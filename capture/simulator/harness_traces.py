"""The traces of masklab's own harness, whose calls the lock-step engine makes without the serial line."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...core.traces.source import Batch
from ..engine.harness_runner import HarnessRunner
from ..engine.runner import SampleOrigins
from ..follow_ups import Pair, gaps_when_stored
from ..inputs.calls import check_outputs
from ..inputs.schedule import DRAWN_ROWS, Rows, Schedule
from .device import SimulatedDevice
from .traces import SimulatedTraces

#: What a call leaves in memory affects the next. So each lane makes one call unrecorded, then these.
CHAIN = 16


class HarnessTraces(SimulatedTraces):
    """With L lanes, rows r, r + L, r + 2L... of a block form one chain."""

    def __init__(self, device: SimulatedDevice, schedule: Schedule, count: int, check_all: bool) -> None:
        super().__init__(device, schedule, count, check_all)
        self.stride = CHAIN * self._lanes
        self.meta["bench"].update(lanes=self._lanes, chain=CHAIN)

    def _engine(self) -> HarnessRunner:
        """One as the board is after its start-up. Idle ones are kept, since each has decoded the code."""
        idle: list[HarnessRunner] = vars(self._local).setdefault("idle", [])
        device, operation = self._device, self._schedule.operation
        engine = (
            idle.pop()
            if idle
            else HarnessRunner(device.image, device.snapshot(operation), operation, self._lanes, device.rules)
        )
        engine.engine.reset()
        return engine

    def _release(self, engine: HarnessRunner) -> None:
        vars(self._local).setdefault("idle", []).append(engine)

    def _warmed_up(self, block: int) -> HarnessRunner:
        """An engine that has made a block's unrecorded calls."""
        engine = self._engine()
        engine.load(self._schedule.draw(block, self._lanes, warm_up=True).calls)
        engine.run()
        return engine

    @cached_property
    def _probed_rows(self) -> list[Rows]:
        """Built-in code does the same in every call. A user's is tried at each place in a chain."""
        places = 1 if self._device.image.variant else CHAIN
        return [self._schedule.draw(place, self._lanes, warm_up=True) for place in range(places)]

    def _probe(self) -> Iterator[HarnessRunner]:
        engine = self._warmed_up(0)
        engine.engine.take_seen()
        for rows in self._probed_rows:
            engine.load(rows.calls)
            yield engine
        self._release(engine)

    @cached_property
    def _contrasts(self) -> list[tuple[SampleOrigins, Array]]:
        """Each path that a chain takes, with its classes' difference at each sample, in standard errors."""
        ways: dict[bytes, tuple[SampleOrigins, list[Array], list[Array]]] = {}
        for engine, rows, path in zip(self._probe(), self._probed_rows, self._paths, strict=True):
            _, traces, groups = ways.setdefault(path.addresses.tobytes(), (path, [], []))
            traces.append(engine.record(self._device.weights, self.samples)[0])
            groups.append(np.arange(len(rows)) % 2 if rows.groups is None else rows.groups)
        contrasts = []
        for path, traces, groups in ways.values():
            samples, is_random = np.hstack(traces), np.concatenate(groups) == 1
            classes = samples[:, ~is_random], samples[:, is_random]
            error = np.sqrt(sum((one.var(axis=1) + 1) / one.shape[1] for one in classes))
            contrasts.append((path, np.abs(classes[0].mean(axis=1) - classes[1].mean(axis=1)) / error))
        return contrasts

    @cached_property
    def _is_mixed(self) -> bool:
        """Whether kept state sends the calls of a chain different ways."""
        return len({path.addresses.tobytes() for path in self._paths}) > 1

    def _path_at(self, sample: int) -> SampleOrigins:
        """Where calls take different paths, a sample is named after the one on which it tells most."""
        if not self._is_mixed or not 0 <= sample < self.samples:
            return self._path
        reaching = [pair for pair in self._contrasts if sample < len(pair[0].addresses)]
        return max(reaching, key=lambda pair: pair[1][sample], default=(self._path,))[0]

    def gaps_when_stored(self) -> list[str]:
        return gaps_when_stored(self._device, self._schedule, 1 + CHAIN)

    def _following_up(self, pair: Pair) -> "HarnessFollowUp":
        return HarnessFollowUp(self, pair)

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        drawn = None
        for block in range(start // self.stride, -(-stop // self.stride)):
            if drawn is None or block * self.stride % DRAWN_ROWS == 0:
                drawn = self._schedule.draw(block * self.stride // DRAWN_ROWS)
            engine = self._warmed_up(block)
            for first in range(block * self.stride, min((block + 1) * self.stride, stop), self._lanes):
                rows = drawn[first % DRAWN_ROWS : first % DRAWN_ROWS + self._lanes]
                engine.load(rows.calls)
                if first + self._lanes <= start:
                    engine.run()
                else:
                    kept = slice(max(start - first, 0), stop - first)
                    yield replace(self._call(engine, rows, first).select(kept), start=max(first, start))
            self._seen.update(engine.engine.take_seen())
            self._release(engine)

    def _call(self, engine: HarnessRunner, rows: Rows, first: int) -> Batch:
        """One recorded call in every lane."""
        traces, lengths = self._record(engine, rows.noise_keys)
        outputs = engine.outputs()
        if self._check_all or first == 0:
            check_outputs(self._device.image, self._schedule.operation, rows.calls.values, outputs)
        return rows.batch(first, traces, lengths, outputs)


class HarnessFollowUp(HarnessTraces):
    """A follow-up. Each lane is a board of its own, which makes the pair's calls from its start-up."""

    def __init__(self, first: HarnessTraces, pair: Pair) -> None:
        self._begin_like(first, pair)

    def _ready(self, first: int) -> tuple[HarnessRunner, Rows]:
        """An engine that is about to make the recorded calls of the rows from `first`."""
        engine = self._engine()
        for number, rows in enumerate(self._pair.draw(first, self._lanes), 1):
            engine.load(rows.calls)
            if number < self._pair.calls:
                engine.run()
        engine.engine.take_seen()
        return engine, rows

    def _probe(self) -> Iterator[HarnessRunner]:
        engine = self._ready(0)[0]
        yield engine
        self._release(engine)

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        for first in range(start - start % self._lanes, stop, self._lanes):
            engine, rows = self._ready(first)
            batch = self._call(engine, rows, first).select(slice(max(start - first, 0), stop - first))
            self._seen.update(engine.engine.take_seen())
            self._release(engine)
            yield replace(batch, start=max(first, start))
