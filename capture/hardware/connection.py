"""A scope and the firmware on its target, making calls that survive a bad link."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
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
#: The scope counts the trigger's samples in 32 bits.
_COUNTER_MODULUS = 1 << 32
R = TypeVar("R")

_log = logging.getLogger(__name__)


class BenchFailure(MasklabError):
    """Every try of something on a board failed. `cause` is that of the last `LinkError`."""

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
    """The name of a trace's class."""
    return CLASSES[1 if rows.groups is None else rows.groups[row]]


class Captures(NamedTuple):
    """The scope's codes [call, sample], the trigger's length in samples [call], and outputs [call, byte]."""

    codes: Array
    triggers: Array
    outputs: Bytes

    @classmethod
    def joined(cls, parts: Sequence["Captures"]) -> "Captures":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Reply(NamedTuple):
    """Whether any tag was accepted, the output, and the trigger's length in samples, or 0 if unknown."""

    accepted: bool
    output: bytes
    trigger: int


class Connection:
    """A scope, as `instrument`, and the client of the firmware on its target, as `target`."""

    def __init__(self, scope: Scope, image: Image, client: Client) -> None:
        self.instrument = scope
        self.image = image
        self.target = client

    def require_clock(self) -> None:
        """Fail if the target says that it does not run from the scope's clock."""
        if isinstance(self.target, HarnessClient) and not self.target.info().scope_clock:
            raise LinkError(
                NO_CLOCK,
                "the target runs on its own oscillator, so its traces would not align; "
                "check that the scope's clock reaches it (on a CW308, jumper J3 on HS2/OUT)",
            )

    def restart(self) -> None:
        """Reset the target, and require it to answer."""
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
                _log.debug("Try %d of %d failed: %s", failures + 1, ATTEMPTS, error)
                failed(error)
                last = error
        cause, _, cure = str(last).partition("; ")
        failure = BenchFailure(
            f"{cause} ({ATTEMPTS} tries failed); {cure or 'check the cables and the choice of platform'}"
        )
        failure.cause = last.cause
        raise failure

    def call(self, operation: Operation, calls: Calls, alone: bool = True) -> Reply:
        """Make the first of the calls. If it is `alone`, and no segment, this also arms and waits."""
        scope = self.instrument
        client = self.target
        is_captured = True

        def wait_for_capture() -> None:
            nonlocal is_captured
            if alone:
                is_captured = scope.wait()

        client.send(calls)
        if alone:
            scope.arm()
        accepted = client.execute(operation, wait_for_capture)
        if not is_captured:
            raise LinkError(
                NO_TRIGGER,
                "the target answers, but the scope sees no trigger or loses its samples; "
                "check that the trigger pin reaches TIO4",
            )
        if not scope.model.is_nano:
            trigger = scope.trigger_samples()
        elif isinstance(client, HarnessClient):
            trigger = client.trigger_cycles()
        else:
            trigger = 0
        return Reply(accepted, client.receive(operation.output_bytes(self.image.layout)), trigger)

    def shoot_segments(self, operation: Operation, calls: Calls, offset: int, samples: int) -> Captures:
        """Capture the calls under one arming, with no retry. The trigger's count runs through them."""
        scope = self.instrument
        count = len(calls.seeds)
        scope.aim(offset, samples, count)
        if count == 1:
            _, output, trigger = self.call(operation, calls)
            return Captures(scope.fetch(), np.array([trigger]), np.frombuffer(output, np.uint8)[None])
        scope.arm()
        try:
            before = scope.trigger_samples()
            replies = [self.call(operation, calls[row : row + 1], alone=False) for row in range(count)]
        finally:
            is_captured = scope.wait()
        triggers = np.diff([before, *(reply.trigger for reply in replies)]) % _COUNTER_MODULUS
        if not is_captured or not triggers.all():
            raise LinkError(NO_TRIGGER, "the scope did not fill its segments")
        outputs = np.array([np.frombuffer(reply.output, np.uint8) for reply in replies])
        return Captures(scope.fetch(), triggers, outputs)

    def shoot(
        self, operation: Operation, rows: Rows, offset: int, samples: int, segments: int, tally: FaultCounts
    ) -> Captures:
        """Capture each trace in order, `segments` at a time. One that fails or is wrong is captured again."""

        def tallying(failed_rows: range) -> Callable[[LinkError], None]:
            def failed(error: LinkError) -> None:
                tally.retries.update(class_of(rows, row) for row in failed_rows)
                tally.causes[error.cause] += len(failed_rows)

            return failed

        def capture_alone(row: int, checked: bool) -> Captures:
            calls = rows.calls[row : row + 1]

            def attempt() -> Captures:
                captures = self.shoot_segments(operation, calls, offset, samples)
                if checked:
                    wrong = find_wrong_outputs(self.image, operation, calls.values, captures.outputs)
                    if wrong:
                        raise LinkError("wrong output", wrong[0])
                return captures

            return self.persist(attempt, tallying(range(row, row + 1)))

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
                    tallying(group)(error)
                    with suppress(LinkError):
                        self._recover(1)
            parts += [capture_alone(row, checked=False) for row in group]
        captures = Captures.joined(parts)
        # The reference cipher is quick only on many calls at once.
        for row, message in find_wrong_outputs(
            self.image, operation, rows.calls.values, captures.outputs
        ).items():
            tallying(range(row, row + 1))(LinkError("wrong output", message))
            for column, again in zip(captures, capture_alone(row, checked=True), strict=True):
                column[row] = again[0]
        return captures
