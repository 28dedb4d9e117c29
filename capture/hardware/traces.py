"""Traces from a board, as a source that captures them as they are read."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...core.activity import activity
from ...core.errors import MasklabError
from ...core.integers import ceil_div
from ...core.traces.source import CONTROL_TRACES, Batch, Origin, TraceSource
from .. import follow_ups
from ..follow_ups import Pair
from ..inputs.schedule import Rows, Schedule
from ..simulator.public_values import has_public_values
from ..simulator.trigger_gaps import trigger_gaps
from ..twin.calls import Twin, pipeline_of, values_of
from ..twin.located import TWIN_TRACES, chip_behind
from ..twin.locator import Evidence, Locator
from .connection import Captures, FaultCounts, class_of
from .device import PhysicalDevice
from .scope_setup import MOST_SEGMENTS, SPARE_CYCLES, Calibration, Setup

#: About a second's work, and the most that an interrupted capture loses.
BATCH_ROWS = MOST_SEGMENTS
#: These take about ten seconds, and only if there is a finding to explain.
_ALIGNING_TRACES = 300


class HardwareTraces(TraceSource):
    """A board's traces. It gives each one only once, in order, and only while the device is open.

    With `like`, it has those settings of the scope. With `earlier`, it continues a stored set.
    """

    def __init__(
        self,
        device: PhysicalDevice,
        schedule: Schedule,
        count: int,
        earlier: Mapping[str, Any] | None = None,
        *,
        like: Setup | None = None,
    ) -> None:
        self._device = device
        self._schedule = schedule
        self._count = count
        self.stride = count
        self._next = 0
        self._tally = FaultCounts()
        self._notes: list[str] = []
        self._random_words = device.random_words(schedule)
        calibration = Calibration(device.connection, schedule)
        if earlier:
            with activity("Checking the board against the stored traces"):
                self._setup = self._continue(calibration, earlier)
        else:
            self._setup = like or calibration.choose(device.gain)
            self._aligned = calibration.aligned
            self._notes = calibration.notes
        self.samples = self._setup.windows * self._setup.samples
        self.meta = self._describe()

    def _continue(self, calibration: Calibration, earlier: Mapping[str, Any]) -> Setup:
        """The stored set's settings, once the board is seen to behave as it did then."""
        try:
            stored = earlier["bench"]
            settings = stored["setup"].items()
            setup = Setup(**{name: value if name == "gain_db" else int(value) for name, value in settings})
            self._tally = FaultCounts.read(earlier["tally"])
            self._notes = list(earlier["notes"])
        except (KeyError, TypeError, ValueError, AttributeError):
            raise MasklabError("cannot resume: the set's meta.json lacks the scope's settings") from None
        if self._device.gain not in (None, setup.gain_db):
            raise MasklabError(
                f"cannot resume with `gain={self._device.gain:g}`: the set has {setup.gain_db:g}"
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

    @property
    def only_once(self) -> bool:
        return True

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<{len(self):,} traces of {self.samples:,} samples, to come from {self._device!r}>"

    def __reduce__(self) -> Any:
        raise MasklabError("traces that are still to come from a board cannot be pickled; record them first")

    @cached_property
    def _constant_meta(self) -> dict[str, Any]:
        model = self._device.connection.instrument.model
        return {
            **self._schedule.describe(),
            "adc": {"scale": 2.0**-model.bits, "offset": -0.5, "bits": model.bits},
            "samples_per_cycle": model.samples_per_cycle,
            "masks": "system" if self._schedule.secret_masks else "seed",
            "bench": {**self._device.describe(), "setup": asdict(self._setup), "aligned": self._aligned},
            "notes": self._notes,
            **({"random_words": self._random_words} if any(self._random_words) else {}),
            **({"has_public_values": True} if has_public_values(self._schedule.image) else {}),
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
            self._next = first + len(rows)
            self.meta = self._describe()
            yield batch

    def _shoot(self, rows: Rows, offset: int) -> Captures:
        connection = self._device.connection
        setup = self._setup
        return connection.shoot(
            self._schedule.operation, rows, offset, setup.samples, segments=setup.segments, tally=self._tally
        )

    def _capture(self, first: int, rows: Rows) -> Batch:
        connection = self._device.connection
        setup = self._setup
        offsets = range(setup.offset, setup.offset + self.samples, setup.samples)
        windows = [self._shoot(rows, offset) for offset in offsets]
        traces = np.hstack([captures.codes for captures in windows])
        triggers = np.max([captures.triggers for captures in windows], axis=0)
        lengths = setup.lengths(np.where(triggers > 0, triggers, setup.trigger))
        highest = (1 << connection.instrument.model.bits) - 1
        for row in np.flatnonzero((traces.min(axis=1) <= 0) | (traces.max(axis=1) >= highest)).tolist():
            within = traces[row, : lengths[row]]
            if within.min() <= 0 or within.max() >= highest:
                self._tally.clipped[class_of(rows, row)] += 1
        return rows.batch(first, traces, lengths, windows[0].outputs)

    @cached_property
    def _locator(self) -> Locator:
        """Masks hide the data, so a short capture without them aligns the code with the chip."""
        schedule, device = self._schedule, self._device
        image, rate = schedule.image, device.connection.instrument.model.samples_per_cycle
        with activity("Finding the instructions behind the samples"):
            rows = schedule.draw(0, TWIN_TRACES)
            twin, known = Twin(image, schedule.operation), None
            twin.call(rows.calls.values)
            repeatable = schedule if twin.knows_the_data else schedule.without_masks()
            if repeatable and not any(self._random_words):
                batch = HardwareTraces(device, repeatable, _ALIGNING_TRACES, like=self._setup).read()
                unmasked = Twin(image, repeatable.operation)
                unmasked.call(values_of(batch, image, repeatable.operation, key=None))
                known = Evidence(unmasked, batch.traces, self._setup.offset)
                twin = unmasked if twin.knows_the_data and rows.groups is None else twin
        chip = chip_behind(image, self.meta)
        return Locator(twin, chip, rate, groups=rows.groups, known=known, trigger=self._setup.trigger)

    def explain(self, sample: int) -> Origin | None:
        """It answers only once the traces have been captured, and needs the board for its first answer."""
        if self._next < self._count or not (self._device.is_open or "_locator" in vars(self)):
            return None
        return self._locator.explain(self._setup.offset + sample)

    def follow_ups(self) -> Iterator[TraceSource]:
        if self._device.is_open:
            for pair in follow_ups.pairs(self._device, self._schedule, len(self)):
                yield _HardwareFollowUp(self._device, self._setup, pair)

    @cached_property
    def _trigger_gaps(self) -> list[str]:
        """A scope does not see them, so the simulator is asked, if it can run the firmware."""
        image = self._schedule.image
        if image.external:
            with suppress(MasklabError):
                return trigger_gaps(self._schedule, pipeline_of(image))
        return []

    def gaps(self) -> list[str]:
        if self._device.is_open:
            return [
                *follow_ups.gaps(self._device, self._schedule, ()),
                *follow_ups.misalignment(self._random_words),
                *self._trigger_gaps,
            ]
        return self.gaps_when_stored()

    def gaps_when_stored(self) -> list[str]:
        misaligned = follow_ups.misalignment(self._random_words) if self._schedule.plan.has_classes else []
        stored = follow_ups.gaps_when_stored(self._device, self._schedule, len(self))
        return [*stored, *misaligned, *self._trigger_gaps]

    def control(self) -> "HardwareTraces | None":
        if (unmasked := self._schedule.without_masks()) is None:
            return None
        return HardwareTraces(self._device, unmasked, CONTROL_TRACES, like=self._setup)


class _HardwareFollowUp(HardwareTraces):
    """A follow-up, with the first capture's gain. Its first traces can be read again, as alignment needs."""

    def __init__(self, device: PhysicalDevice, setup: Setup, pair: Pair) -> None:
        self._pair = pair
        super().__init__(device, pair.schedule, pair.traces, like=setup)
        self._first_batch: Batch | None = None

        # Another path may take longer, so time one trace and add windows for any extra samples.
        calls = list(pair.draw(0, 1))
        self._lead_up(calls, 0)
        model = device.connection.instrument.model
        cycles = device.call(pair.schedule.operation, calls[-1].calls).cycles
        extra = cycles * model.samples_per_cycle - setup.trigger
        if extra > SPARE_CYCLES * model.samples_per_cycle and not model.is_nano:
            self._setup = replace(setup, windows=setup.windows + ceil_div(extra, setup.samples))
            self.samples = self._setup.windows * setup.samples

    def _describe(self) -> dict[str, Any]:
        return {**super()._describe(), **self._pair.describe()}

    def explain(self, sample: int) -> Origin | None:
        """Its path may be another than the twin's."""
        return None

    def _lead_up(self, calls: list[Rows], row: int) -> None:
        """Make the calls that come before one trace's recorded call."""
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
                self._device.connection.shoot(
                    operation, rows[row : row + 1], offset, samples, segments=1, tally=self._tally
                )
            )
        return Captures.joined(parts)

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        if self._setup.gain_db is not None:
            self._device.connection.instrument.set_gain(self._setup.gain_db)
        for first in range(start - start % BATCH_ROWS, stop, BATCH_ROWS):
            if first > 0 or self._first_batch is None:
                self._calls = list(self._pair.draw(first, min(BATCH_ROWS, len(self) - first)))
                batch = self._capture(first, self._calls[-1])
                if first == 0:
                    self._first_batch = batch
            else:
                batch = self._first_batch
            yield replace(batch.select(slice(max(start - first, 0), stop - first)), start=max(first, start))
