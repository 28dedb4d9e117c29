"""`Schedule`: the calls, classes and noise of each trace of a capture, which are the same on any bench."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ...core.arrays import Array, Bytes
from ...core.integers import ceil_div
from ...core.traces.source import Batch
from ...firmware import Image
from .calls import Calls, Operation
from .plan_base import InputPlan
from .seeds import Randomness, Stream, generator, random_keys

#: Data is drawn for this many traces at a time, so that a seed gives the same however they are captured.
DRAWN_ROWS = 8192
#: Fewer are drawn at a time if their shares would take more bytes than this, but never fewer than so many.
_DRAWN_BYTES, _FEWEST_DRAWN_ROWS = 64 << 20, 64


@dataclass(frozen=True)
class Rows:
    """The data of some traces, a row each: the call, the class if there is one, and the key of its noise."""

    calls: Calls
    groups: Array | None
    noise_keys: Array

    def __len__(self) -> int:
        return len(self.noise_keys)

    def __getitem__(self, rows: slice | Array) -> "Rows":
        return Rows(
            self.calls[rows], None if self.groups is None else self.groups[rows], self.noise_keys[rows]
        )

    def batch(self, start: int, traces: Array, lengths: Array, outputs: Bytes) -> Batch:
        """Join this data with what was measured, as the traces from number `start`."""
        values = self.calls.values
        if self.calls.layout.described:
            columns = self.calls.layout.described.columns(values, outputs)
            return Batch(start, traces, lengths=lengths, groups=self.groups, arguments=columns)
        return Batch(
            start,
            traces,
            lengths=lengths,
            inputs=values["input"],
            outputs=outputs,
            keys=values["key"],
            groups=self.groups,
            nonces=values.get("nonce"),
            ad=values.get("ad"),
        )


@dataclass(frozen=True)
class Schedule:
    """All that decides the data of a capture.

    With `secret_masks`, masks come from the operating system and not from the seed.
    """

    image: Image
    operation: Operation
    plan: InputPlan
    secret_masks: bool = False

    @property
    def drawn_rows(self) -> int:
        """The number of traces in a block, which is a power of two."""
        row_bytes = sum(argument.stored_bytes for argument in self.image.layout.signature.inputs.values())
        rows = DRAWN_ROWS
        while rows > _FEWEST_DRAWN_ROWS and rows * row_bytes > _DRAWN_BYTES:
            rows //= 2
        return rows

    def draw(self, index: int, count: int | None = None, warm_up: bool = False) -> Rows:
        """The data of block number `index`, of `count` traces or `drawn_rows`. See `InputPlan.draw`."""
        count = count or self.drawn_rows
        seed = self.plan.seed
        drawn = self.plan.draw(index, count, warm_up)
        masks = self.masks(generator(seed, Stream.MASKS, index, warm_up))
        calls = Calls.split_into_shares(drawn.values, self.image.layout, masks, count)
        return Rows(calls, drawn.groups, random_keys(generator(seed, Stream.NOISE, index), count))

    def masks(self, seeded: Randomness) -> Randomness | None:
        """Where the masks come from, or None if they are off."""
        if self.operation.masks_off:
            return None
        return secrets.token_bytes if self.secret_masks else seeded

    def pieces(self, start: int, stop: int, size: int) -> Iterator[tuple[int, Rows]]:
        """The data of those traces, at most `size` at a time, each piece with its first trace's number."""
        rows = self.drawn_rows
        for index in range(start // rows, ceil_div(stop, rows)):
            drawn = self.draw(index)
            base = index * rows
            for first in range(max(start, base), min(stop, base + rows), size):
                yield first, drawn[first - base : min(first + size, stop) - base]

    def without_masks(self) -> "Schedule | None":
        """The schedule of the positive control, or None if any masks are the firmware's own."""
        if self.image.draws_own_masks:
            return None
        return replace(self, operation=replace(self.operation, masks_off=True))

    def describe(self) -> dict[str, Any]:
        """The part of a trace set's meta.json that does not depend on the bench."""
        operation, plan = self.operation, self.plan
        settings: dict[str, Any] = {"decrypt": operation.decrypt}
        if self.image.layout.tag:
            settings |= {
                "vary": plan.vary,
                "ad_bytes": operation.ad_bytes,
                "message_bytes": operation.message_bytes,
            }
        described = {}
        if signature := self.image.layout.described:
            settings["vary"] = plan.vary
            described["arguments"] = signature.roles
        return {
            "cipher": self.image.cipher,
            **plan.describe(),
            "window": str(operation.window),
            "masks_off": operation.masks_off,
            "operation": settings,
            "firmware": self.image.describe(),
            **described,
        }
