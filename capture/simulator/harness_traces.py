"""The traces of masklab's own harness, whose calls the lock-step engine makes without the serial line."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...core.integers import ceil_div
from ...core.traces.source import Batch
from ..engine.harness_runner import HarnessRunner
from ..engine.runner import SampleOrigins
from ..follow_ups import Pair, gaps_when_stored
from ..inputs.calls import check_outputs
from ..inputs.schedule import DRAWN_ROWS, Rows, Schedule
from .device import SimulatedDevice
from .traces import Shared, SimulatedTraces

#: What a call leaves in memory affects the next. So each lane makes one call unrecorded, then these.
CHAIN = 16


class HarnessTraces(SimulatedTraces):
    """The simulated traces of code in masklab's harness.

    Traces are made in blocks of `CHAIN` calls in each lane. So with L lanes, the traces r, r + L, r + 2L...
    of a block come from consecutive calls, which are called a chain.
    """

    def __init__(self, device: SimulatedDevice, schedule: Schedule, count: int, check_all: bool) -> None:
        super().__init__(device, schedule, count, check_all)
        self.stride = CHAIN * self._lanes
        self.meta["bench"].update(lanes=self._lanes, chain=CHAIN)

    def _take_runner(self) -> HarnessRunner:
        """A runner in the board's state after its start-up. Idle ones are reused, having decoded the code."""
        idle: list[HarnessRunner] = vars(self._local).setdefault("idle", [])
        if idle:
            runner = idle.pop()
        else:
            device = self._device
            operation = self._schedule.operation
            runner = HarnessRunner(
                device.image, device.snapshot(operation), operation, self._lanes, rules=device.rules
            )
        runner.engine.reset()
        return runner

    def _release(self, runner: HarnessRunner) -> None:
        vars(self._local).setdefault("idle", []).append(runner)

    def _warmed_up(self, block: int) -> HarnessRunner:
        """A runner that has made a block's unrecorded calls."""
        runner = self._take_runner()
        runner.load(self._schedule.draw(block, self._lanes, warm_up=True).calls)
        runner.run()
        return runner

    @cached_property
    def _trial_rows(self) -> list[Rows]:
        """Built-in code does the same in every call. A user's is tried at each place in a chain."""
        places = 1 if self._device.image.variant else CHAIN
        return [self._schedule.draw(place, self._lanes, warm_up=True) for place in range(places)]

    def _trial_runs(self) -> Iterator[HarnessRunner]:
        runner = self._warmed_up(0)
        runner.engine.take_seen()
        for rows in self._trial_rows:
            runner.load(rows.calls)
            yield runner
        self._release(runner)

    @cached_property
    def _contrasts(self) -> list[tuple[SampleOrigins, Array]]:
        """Each path that a chain takes, with its classes' difference at each sample, in standard errors."""
        by_path: dict[bytes, tuple[SampleOrigins, list[Array], list[Array]]] = {}
        for runner, rows, path in zip(self._trial_runs(), self._trial_rows, self._paths, strict=True):
            _, traces, groups = by_path.setdefault(path.addresses.tobytes(), (path, [], []))
            traces.append(runner.record(self._device.weights, self.samples)[0])
            groups.append(np.arange(len(rows)) % 2 if rows.groups is None else rows.groups)
        contrasts = []
        for path, traces, groups in by_path.values():
            samples = np.hstack(traces)
            is_random = np.concatenate(groups) == 1
            fixed, random = samples[:, ~is_random], samples[:, is_random]
            # Adding 1 to each variance keeps the error above zero where a sample is constant.
            error = np.sqrt(sum((group.var(axis=1) + 1) / group.shape[1] for group in (fixed, random)))
            contrasts.append((path, np.abs(fixed.mean(axis=1) - random.mean(axis=1)) / error))
        return contrasts

    @cached_property
    def _is_mixed(self) -> bool:
        """Whether kept state sends the calls of a chain down different paths."""
        return len({path.addresses.tobytes() for path in self._paths}) > 1

    def _path_at(self, sample: int) -> SampleOrigins:
        """Where calls take different paths, a sample is named after the one on which it tells most."""
        if not self._is_mixed or not 0 <= sample < self.samples:
            return self.longest_path
        reaching = [(path, contrast) for path, contrast in self._contrasts if sample < len(path.addresses)]
        if not reaching:
            return self.longest_path
        path, _ = max(reaching, key=lambda candidate: candidate[1][sample])
        return path

    def gaps_when_stored(self) -> list[str]:
        return gaps_when_stored(self._device, self._schedule, 1 + CHAIN)

    def _following_up(self, pair: Pair) -> "HarnessFollowUp":
        return HarnessFollowUp(self._shared(), pair)

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        drawn = None
        for block in range(start // self.stride, ceil_div(stop, self.stride)):
            if drawn is None or block * self.stride % DRAWN_ROWS == 0:
                drawn = self._schedule.draw(block * self.stride // DRAWN_ROWS)
            runner = self._warmed_up(block)
            for first in range(block * self.stride, min((block + 1) * self.stride, stop), self._lanes):
                rows = drawn[first % DRAWN_ROWS : first % DRAWN_ROWS + self._lanes]
                runner.load(rows.calls)
                if first + self._lanes <= start:
                    runner.run()
                else:
                    kept = slice(max(start - first, 0), stop - first)
                    yield replace(self._call(runner, rows, first).select(kept), start=max(first, start))
            self._seen.update(runner.engine.take_seen())
            self._release(runner)

    def _call(self, runner: HarnessRunner, rows: Rows, first: int) -> Batch:
        """One recorded call in every lane."""
        traces, lengths = self._record(runner, rows.noise_keys)
        outputs = runner.outputs()
        if self._check_all or first == 0:
            check_outputs(self._device.image, self._schedule.operation, rows.calls.values, outputs)
        return rows.batch(first, traces, lengths, outputs)


class HarnessFollowUp(HarnessTraces):
    """A follow-up. Each lane is a board of its own, which makes the pair's calls from its start-up."""

    def __init__(self, shared: Shared, pair: Pair) -> None:
        self._begin_follow_up(shared, pair)

    def _ready(self, first: int) -> tuple[HarnessRunner, Rows]:
        """A runner that is about to make the recorded calls of the traces from `first`."""
        runner = self._take_runner()
        for number, rows in enumerate(self._pair.draw(first, self._lanes), 1):
            runner.load(rows.calls)
            if number < self._pair.calls:
                runner.run()
        runner.engine.take_seen()
        return runner, rows

    def _trial_runs(self) -> Iterator[HarnessRunner]:
        runner = self._ready(0)[0]
        yield runner
        self._release(runner)

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        for first in range(start - start % self._lanes, stop, self._lanes):
            runner, rows = self._ready(first)
            batch = self._call(runner, rows, first).select(slice(max(start - first, 0), stop - first))
            self._seen.update(runner.engine.take_seen())
            self._release(runner)
            yield replace(batch, start=max(first, start))
