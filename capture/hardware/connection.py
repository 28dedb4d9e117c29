"""A scope and the firmware on its target, making calls that survive a bad link."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...core.arrays import Array, Bytes
from ...core.errors import MasklabError
from ...firmware import Image
from ..inputs.calls import Calls, Operation, find_wrong_outputs
from ..inputs.schedule import Rows
from ..simpleserial.client import Client, HarnessClient, baud_rate
from ..simpleserial.framing import LinkError
from .scope import Scope

#: How often one trace is tried before the capture gives up.
ATTEMPTS = 6
CLASSES = ("fixed", "random")
NO_CLOCK, NO_TRIGGER = "no clock", "no trigger"
R = TypeVar("R")


class BenchFailure(MasklabError):
    """Every try failed. `cause` is that of the last."""

    cause = ""


@dataclass
class FaultCounts:
    """Retries and clipped traces by class, and retries by cause. A plan without classes has only `random`."""

    retries: Counter[str] = field(default_factory=Counter)
    clipped: Counter[str] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> "FaultCounts":
        return cls(*(Counter({key: int(n) for key, n in stored[name].items()}) for name in vars(cls())))

    def to_dict(self) -> dict[str, dict[str, int]]:
        by_class = {name: {c: getattr(self, name)[c] for c in CLASSES} for name in ("retries", "clipped")}
        return {**by_class, "causes": dict(self.causes)}


def class_of(rows: Rows, row: int) -> str:
    return CLASSES[1 if rows.groups is None else rows.groups[row]]


class Captures(NamedTuple):
    """A row for each call: the scope's codes, the trigger's length in samples, and the output."""

    codes: Array
    triggers: Array
    outputs: Bytes


class Connection:
    def __init__(self, instrument: Scope, image: Image, target: Client) -> None:
        self.instrument, self.image, self.target = instrument, image, target

    def require_clock(self) -> None:
        if isinstance(self.target, HarnessClient) and not self.target.info().scope_clock:
            raise LinkError(
                NO_CLOCK,
                "the target runs on its own oscillator, so its traces would not align; "
                "check that the scope's clock reaches it (on a CW308, jumper J3 on HS2/OUT)",
            )

    def restart(self) -> None:
        self.instrument.restart(baud_rate(self.image, self.target.framing.version))
        self.target.ping()
        self.require_clock()

    def _recover(self, failures: int) -> None:
        """First only bring the two ends back into step. If that fails, or did not help, reset the target."""
        with suppress(LinkError):
            if failures == 1:
                self.instrument.drain(after=self.target.framing.resynchronise)
                self.target.ping()
                self.require_clock()  # it may have reset itself
                return
        self.restart()

    def persist(self, action: Callable[[], R], failed: Callable[[LinkError], None] = lambda error: None) -> R:
        """Try an action a bounded number of times, and report each failure."""
        for failures in range(ATTEMPTS):
            try:
                if failures:
                    self._recover(failures)
                return action()
            except LinkError as error:
                failed(last := error)
        cause, _, cure = str(last).partition("; ")
        failure = BenchFailure(
            f"{cause} ({ATTEMPTS} tries failed); {cure or 'check the cables and --platform'}"
        )
        failure.cause = last.cause
        raise failure

    def call(self, operation: Operation, calls: Calls, alone: bool = True) -> tuple[bool, bytes, int]:
        """One call: its verdict, its output and the scope's count. If `alone`, it arms and captures too."""
        instrument, target, whole = self.instrument, self.target, []
        target.send(calls)
        if alone:
            instrument.arm()
        accepted = target.execute(operation, lambda: whole.append(not alone or instrument.wait()))
        if not all(whole):
            raise LinkError(
                NO_TRIGGER,
                "the target answers, but the scope sees no trigger or loses its samples; "
                "check that the trigger pin reaches TIO4",
            )
        if not instrument.model.is_nano:
            trigger = instrument.trigger_samples()
        else:
            trigger = target.trigger_cycles() if isinstance(target, HarnessClient) else 0
        return accepted, target.receive(operation.output_bytes(self.image.layout)), trigger

    def shoot_segments(self, operation: Operation, calls: Calls, offset: int, samples: int) -> Captures:
        """The calls under one arming, with no second try. The count of the trigger runs on through them."""
        instrument, count = self.instrument, len(calls.seeds)
        instrument.aim(offset, samples, count)
        if count == 1:
            _, output, trigger = self.call(operation, calls)
            return Captures(instrument.fetch(), np.array([trigger]), np.frombuffer(output, np.uint8)[None])
        instrument.arm()
        try:
            before = instrument.trigger_samples()
            made = [self.call(operation, calls[row : row + 1], alone=False) for row in range(count)]
        finally:
            whole = instrument.wait()
        triggers = np.diff([before, *(trigger for _, _, trigger in made)]) % (1 << 32)
        if not whole or not triggers.all():
            raise LinkError(NO_TRIGGER, "the scope did not fill its segments")
        outputs = np.array([np.frombuffer(output, np.uint8) for _, output, _ in made])
        return Captures(instrument.fetch(), triggers, outputs)

    def shoot(
        self, operation: Operation, rows: Rows, offset: int, samples: int, segments: int, tally: FaultCounts
    ) -> Captures:
        """Every row, in order, with a right output. A row that fails is captured again, alone."""

        def count(failed_rows: range) -> Callable[[LinkError], None]:
            def failed(error: LinkError) -> None:
                tally.retries.update(class_of(rows, row) for row in failed_rows)
                tally.causes[error.cause] += len(failed_rows)

            return failed

        def alone(row: int, checked: bool) -> Captures:
            calls = rows.calls[row : row + 1]

            def attempt() -> Captures:
                shots = self.shoot_segments(operation, calls, offset, samples)
                if checked and (
                    wrong := find_wrong_outputs(self.image, operation, calls.values, shots.outputs)
                ):
                    raise LinkError("wrong output", wrong[0])
                return shots

            return self.persist(attempt, count(range(row, row + 1)))

        parts = []
        for first in range(0, len(rows), segments):
            group = range(first, min(first + segments, len(rows)))
            if len(group) > 1:
                try:
                    parts.append(
                        self.shoot_segments(operation, rows.calls[first : group.stop], offset, samples)
                    )
                    continue
                except LinkError as error:
                    count(group)(error)
                    with suppress(LinkError):
                        self._recover(1)
            parts += [alone(row, checked=False) for row in group]
        shots = Captures(*map(np.concatenate, zip(*parts, strict=True)))
        # The reference cipher is quick only on many rows at once.
        for row, message in find_wrong_outputs(
            self.image, operation, rows.calls.values, shots.outputs
        ).items():
            count(range(row, row + 1))(LinkError("wrong output", message))
            for column, again in zip(shots, alone(row, checked=True), strict=True):
                column[row] = again[0]
        return shots
