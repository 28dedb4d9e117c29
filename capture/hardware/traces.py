"""Traces from a board, as a source that captures its rows as they are read."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...core.errors import MasklabError
from ...core.traces.source import CONTROL_TRACES, Batch, TraceSource
from .. import follow_ups
from ..follow_ups import Pair
from ..inputs.schedule import Rows, Schedule
from .connection import Captures, FaultCounts, class_of
from .device import PhysicalDevice
from .scope_setup import MOST_SEGMENTS, Calibration, Setup

#: About a second's work, and the most that an interrupted capture loses.
BATCH_ROWS = MOST_SEGMENTS


class HardwareTraces(TraceSource):
    """Unlike other sources, it gives each row once, in order, and only while its bench is open.

    With `like`, it has that one's window and gain. With `earlier`, it continues a stored set.
    """

    def __init__(
        self,
        device: PhysicalDevice,
        schedule: Schedule,
        count: int,
        earlier: Mapping[str, Any] | None = None,
        like: Setup | None = None,
    ) -> None:
        self._device, self._schedule, self._count, self.stride = device, schedule, count, count
        self._next, self._tally, self._notes = 0, FaultCounts(), list[str]()
        calibration = Calibration(device.connection, schedule)
        if earlier:
            self._setup = self._continue(calibration, earlier)
        else:
            self._setup = like or calibration.choose(device.gain)
            self._aligned, self._notes = calibration.aligned, calibration.notes
        self.samples = self._setup.windows * self._setup.samples
        self.meta = self._describe()

    def _continue(self, calibration: Calibration, earlier: Mapping[str, Any]) -> Setup:
        try:
            stored = earlier["bench"]
            setup = Setup(**{k: v if k == "gain_db" else int(v) for k, v in stored["setup"].items()})
            self._tally, self._notes = FaultCounts.read(earlier["tally"]), list(earlier["notes"])
        except (KeyError, TypeError, ValueError, AttributeError):
            raise MasklabError("cannot resume: the set's meta.json lacks the scope's settings") from None
        if self._device.gain not in (None, setup.gain_db):
            raise MasklabError(
                f"cannot resume with --gain {self._device.gain:g}: the set has {setup.gain_db:g}"
            )
        trigger = int(calibration.measure_trigger().max())
        moved = abs(trigger - setup.trigger) > self._device.connection.instrument.model.samples_per_cycle
        if moved and self._schedule.image.variant:  # built-in code takes the same cycles every time
            raise MasklabError(
                f"cannot resume: the trigger now lasts {trigger:,} samples and did last {setup.trigger:,}; "
                "is it the same target?"
            )
        calibration.check(setup)
        self._aligned = bool(stored.get("aligned")) and calibration.aligned
        return setup

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<{len(self):,} traces of {self.samples:,} samples, to come from {self._device!r}>"

    def __reduce__(self) -> Any:
        raise MasklabError("traces that are still to come from a board cannot be pickled; record them first")

    @cached_property
    def _constant_meta(self) -> dict[str, Any]:
        model, masks = (
            self._device.connection.instrument.model,
            "system" if self._schedule.secret_masks else "seed",
        )
        return {
            **self._schedule.describe(),
            "adc": {"scale": 2.0**-model.bits, "offset": -0.5, "bits": model.bits},
            "samples_per_cycle": model.samples_per_cycle,
            "masks": masks,
            "bench": {**self._device.describe(), "setup": asdict(self._setup), "aligned": self._aligned},
            "notes": self._notes,
        }

    def _describe(self) -> dict[str, Any]:
        return {**self._constant_meta, "tally": self._tally.to_dict()}

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        if start < self._next:
            raise MasklabError("a board gives each trace only once; store them with capture.record")
        if self._setup.gain_db is not None:  # another capture on this bench may have changed it
            self._device.connection.instrument.set_gain(self._setup.gain_db)
        size = BATCH_ROWS - BATCH_ROWS % self._setup.segments
        for first, rows in self._schedule.pieces(start, stop, size):
            batch = self._capture(first, rows)
            self._next, self.meta = first + len(rows), self._describe()
            yield batch

    def _shoot(self, rows: Rows, offset: int) -> Captures:
        connection, setup = self._device.connection, self._setup
        return connection.shoot(
            self._schedule.operation, rows, offset, setup.samples, setup.segments, self._tally
        )

    def _capture(self, first: int, rows: Rows) -> Batch:
        connection, setup = self._device.connection, self._setup
        offsets = range(setup.offset, setup.offset + self.samples, setup.samples)
        windows = [self._shoot(rows, offset) for offset in offsets]
        traces = np.hstack([shots.codes for shots in windows])
        triggers = np.max([shots.triggers for shots in windows], axis=0)
        lengths = setup.lengths(np.where(triggers > 0, triggers, setup.trigger))
        highest = (1 << connection.instrument.model.bits) - 1
        for row in np.flatnonzero((traces.min(axis=1) <= 0) | (traces.max(axis=1) >= highest)).tolist():
            within = traces[row, : lengths[row]]
            self._tally.clipped[class_of(rows, row)] += bool(within.min() <= 0 or within.max() >= highest)
        return rows.batch(first, traces, lengths, windows[0].outputs)

    def follow_ups(self) -> Iterator[TraceSource]:
        if self._device.is_open:
            for pair in follow_ups.pairs(self._device, self._schedule, len(self)):
                yield _HardwareFollowUp(self, pair)

    def gaps(self) -> list[str]:
        if self._device.is_open:
            return follow_ups.gaps(self._device, self._schedule, ())
        return self.gaps_when_stored()

    def gaps_when_stored(self) -> list[str]:
        return follow_ups.gaps_when_stored(self._device, self._schedule, len(self))

    def control(self) -> "HardwareTraces | None":
        if (unmasked := self._schedule.without_masks()) is None:
            return None
        return HardwareTraces(self._device, unmasked, CONTROL_TRACES, like=self._setup)


class _HardwareFollowUp(HardwareTraces):
    """A follow-up, with the first capture's gain. Its first rows can be read again, as alignment needs."""

    def __init__(self, first: HardwareTraces, pair: Pair) -> None:
        self._pair = pair
        super().__init__(first._device, first._schedule, pair.traces, like=first._setup)
        self._first_batch: Batch | None = None
        # Another path may take longer.
        rows, setup = list(pair.draw(0, 1)), self._setup
        self._lead_up(rows, 0)
        per_cycle = self._device.connection.instrument.model.samples_per_cycle
        extra = self._device.call(self._schedule.operation, rows[-1].calls).cycles * per_cycle - setup.trigger
        if extra > 2 * per_cycle and not self._device.connection.instrument.model.is_nano:
            self._setup = replace(setup, windows=setup.windows - (-extra // setup.samples))
            self.samples = self._setup.windows * setup.samples

    def _describe(self) -> dict[str, Any]:
        return {**super()._describe(), **self._pair.describe()}

    def _lead_up(self, calls: list[Rows], row: int) -> None:
        connection = self._device.connection
        if self._pair.from_reset:
            connection.persist(connection.restart)
        for earlier in calls[:-1]:
            self._device.call(self._schedule.operation, earlier.calls[row : row + 1])

    def _shoot(self, rows: Rows, offset: int) -> Captures:
        parts = []
        for row in range(len(rows)):
            self._lead_up(self._calls, row)
            operation, samples = self._schedule.operation, self._setup.samples
            parts.append(
                self._device.connection.shoot(operation, rows[row : row + 1], offset, samples, 1, self._tally)
            )
        return Captures(*map(np.concatenate, zip(*parts, strict=True)))

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        if self._setup.gain_db is not None:
            self._device.connection.instrument.set_gain(self._setup.gain_db)
        for first in range(start - start % BATCH_ROWS, stop, BATCH_ROWS):
            if first or self._first_batch is None:
                self._calls = list(self._pair.draw(first, min(BATCH_ROWS, len(self) - first)))
                batch = self._capture(first, self._calls[-1])
                self._first_batch = self._first_batch if first else batch
            else:
                batch = self._first_batch
            yield replace(batch.select(slice(max(start - first, 0), stop - first)), start=max(first, start))
