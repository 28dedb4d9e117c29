"""The traces of masklab's own harness, whose calls the lock-step engine makes without the serial line."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...core.activity import activity
from ...core.arrays import Array
from ...core.integers import ceil_div
from ...core.traces.source import Batch, Tallying
from ..engine.harness_runner import HarnessRunner
from ..engine.runner import EngineRunner, SampleOrigins
from ..follow_ups import Pair, gaps_when_stored, misalignment
from ..inputs.calls import check_outputs
from ..inputs.schedule import Rows, Schedule
from .device import SimulatedDevice
from .public_values import Link, PublicBitFinder, PublicBits, has_public_values, published_by_fixed_class
from .tallying import Tallier
from .traces import Shared, SimulatedTraces

#: What a call leaves in memory affects the next. So each lane makes one call unrecorded, then these.
CHAIN = 16


class HarnessTraces(SimulatedTraces):
    """The simulated traces of code in masklab's harness.

    Traces are made in blocks of `CHAIN` calls in each lane. So with L lanes, the traces r, r + L, r + 2L...
    of a block come from consecutive calls, which are called a chain.
    """

    #: Set if public values are left out: for each call of a chain, the words that it publishes.
    _held: Sequence[Array] = ()
    _tallying: Tallying | None = None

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
            runner.use_timing(device.timing)
        runner.reset(self._held)
        return runner

    def _release(self, runner: HarnessRunner) -> None:
        vars(self._local).setdefault("idle", []).append(runner)

    def _warmed_up(self, block: int) -> HarnessRunner:
        """A runner that has made a block's unrecorded calls."""
        runner = self._take_runner()
        runner.load(self._schedule.draw(block, self._lanes, warm_up=True).calls)
        runner.run()
        return runner

    def _trial_rows(self) -> Iterator[Rows]:
        """Built-in code does the same in every call. A user's, if short, is tried all along a chain."""
        places = 1 if self._device.image.variant or self._is_long else CHAIN
        return (self._schedule.draw(place, self._lanes, warm_up=True) for place in range(places))

    def _trial_runs(self) -> Iterator[HarnessRunner]:
        runner = self._warmed_up(0)
        runner.engine.take_seen()
        for rows in self._trial_rows():
            runner.load(rows.calls)
            yield runner
        self._release(runner)

    @cached_property
    def _contrasts(self) -> list[tuple[SampleOrigins, Array]]:
        """Each path that a chain takes, with its classes' difference at each sample, in standard errors."""
        by_path: dict[bytes, tuple[SampleOrigins, list[Array], list[Array]]] = {}
        for runner, rows, path in zip(self._trial_runs(), self._trial_rows(), self._paths, strict=True):
            _, traces, groups = by_path.setdefault(path.addresses.tobytes(), (path, [], []))
            traces.append(runner.record(self._device.effects, self.samples)[0])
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
        misaligned = misalignment(self._random_words) if self._schedule.plan.has_classes else []
        return [*gaps_when_stored(self._device, self._schedule, 1 + CHAIN), *misaligned]

    def _chain(self, number: int) -> list[Link]:
        """Calls like those of one chain in each lane."""
        draws = (
            self._schedule.draw(number * (1 + CHAIN) + place, self._lanes, warm_up=True)
            for place in range(1 + CHAIN)
        )
        return [Link(rows, is_recorded=place > 0) for place, rows in enumerate(draws)]

    def without_public_values(self) -> "HarnessTraces":
        if self._held or not has_public_values(self._device.image):
            return self
        runner, chain = self._take_runner(), self._chain(0)
        for rows, _ in chain:  # held values make the outputs wrong, so these are the ones that are checked
            runner.load(rows.calls)
            runner.run()
            check_outputs(self._device.image, self._schedule.operation, rows.calls.values, runner.outputs())
        runner.reset()
        view = self._view()
        view._held = published_by_fixed_class(runner, chain)
        view._seen = {}
        self._release(runner)
        view._measure()
        view.meta = {**self.meta, "public_values_left_out": True}
        return view

    def _view(self) -> "HarnessTraces":
        view = super()._view()
        for cached in ("_paths", "_contrasts", "_is_mixed", "_public_bits"):
            vars(view).pop(cached, None)
        return view

    @cached_property
    def _public_bits(self) -> PublicBits:
        runner = self._take_runner()

        def restarted() -> HarnessRunner:
            runner.reset(self._held)
            return runner

        def record(runner: HarnessRunner, **probe: Array) -> Array:
            return self._without_noise(runner, True, **probe)[0]

        with activity("Finding where the public values are"):
            bits = PublicBitFinder(
                self._schedule, self._chain, restarted, record, self.samples, self._device.effects
            ).find()
        self._release(runner)
        return bits

    def _signal(self, runner: EngineRunner) -> tuple[Array, Array]:
        if not self._held or not len((public := self._public_bits).samples):
            return super()._signal(runner)
        probe = public.probe(self.samples, runner.lanes)
        samples, lengths = self._without_noise(runner, bool(self.effects), **probe)
        weights = public.weights(probe["words"])
        if self.effects:
            samples.reshape(self.samples, -1, runner.lanes)[public.samples] -= weights
        else:
            for at, effect in enumerate(self._device.effects):
                rows = np.clip(public.samples + effect.lag, 0, self.samples - 1)
                np.subtract.at(samples, rows, effect.weight * weights[:, at].astype(np.int16))
        return samples, lengths

    def _words(self, runner: EngineRunner) -> tuple[Array, Array]:
        words, lengths = super()._words(runner)
        if self._held:
            public = self._public_bits
            _, probed, masked = np.intersect1d(self._probed, public.samples, return_indices=True)
            words[probed] &= ~public.masks[masked, :, None]
        return words, lengths

    def _following_up(self, pair: Pair) -> "HarnessFollowUp":
        return HarnessFollowUp(self._shared(), pair)

    def _tallied(self, tallying: Tallying) -> "HarnessTraces":
        if not self.effects or self._layout or self._probed or self._held:
            return self
        view = copy.copy(self)
        view._tallying = tallying
        return view

    def _loaded_runs(self, start: int, stop: int) -> Iterator[tuple[HarnessRunner, Rows, int]]:
        """Runners that are about to make those traces, with their data and their first index."""
        drawn, drawn_rows = None, self._schedule.drawn_rows
        for block in range(start // self.stride, ceil_div(stop, self.stride)):
            runner = self._warmed_up(block)
            for first in range(block * self.stride, min((block + 1) * self.stride, stop), self._lanes):
                if drawn is None or first % drawn_rows == 0:
                    drawn = self._schedule.draw(first // drawn_rows)
                rows = drawn[first % drawn_rows : first % drawn_rows + self._lanes]
                runner.load(rows.calls)
                if first + self._lanes <= start:
                    runner.run()
                else:
                    yield runner, rows, first
            self._seen.update(runner.engine.take_seen())
            self._release(runner)

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        tallier = self._tallying and Tallier(self._tallying, self.effects, self.samples)
        for runner, rows, first in self._loaded_runs(start, stop):
            traces = range(max(first, start), min(first + self._lanes, stop))
            lanes = slice(traces.start - first, traces.stop - first)
            if tallier and rows.groups is not None and tallier.takes(traces):
                tallier.run(runner, lanes, traces, rows.groups)
                self._check(runner, rows, first)
                yield from tallier.flush() if tallier.is_due else ()
                continue
            yield from tallier.flush() if tallier else ()
            samples, lengths = self._record(runner, rows.noise_keys)
            self._check(runner, rows, first)
            batch = rows.batch(first, samples, lengths, runner.outputs())
            yield replace(batch.select(lanes), start=traces.start)
        yield from tallier.flush() if tallier else ()

    def _check(self, runner: HarnessRunner, rows: Rows, first: int) -> None:
        if (self._check_all or first == 0) and not any(map(len, self._held)):
            check_outputs(self._device.image, self._schedule.operation, rows.calls.values, runner.outputs())


class HarnessFollowUp(HarnessTraces):
    """A follow-up. Each lane is a board of its own, which makes the pair's calls from its start-up."""

    def __init__(self, shared: Shared, pair: Pair) -> None:
        self._begin_follow_up(shared, pair)

    def _chain(self, number: int) -> list[Link]:
        calls = enumerate(self._pair.draw(number * self._lanes, self._lanes), 1)
        return [Link(rows, is_recorded=call == self._pair.calls) for call, rows in calls]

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

    def _loaded_runs(self, start: int, stop: int) -> Iterator[tuple[HarnessRunner, Rows, int]]:
        for first in range(start - start % self._lanes, stop, self._lanes):
            runner, rows = self._ready(first)
            yield runner, rows, first
            self._seen.update(runner.engine.take_seen())
            self._release(runner)
