"""One input on the emulated AArch64: what it ran, where its secrets went, and what else is worth a try."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Literal

import numpy as np

from ..capture import emulation
from ..capture.emulated_core import listing_of
from ..capture.emulation import Emulated, Emulator, fill_blocks, marked
from ..capture.operation import Calls, Operation
from ..core.arrays import Array
from ..firmware import Image
from .a64_flow import FIRST_VECTOR, FLAGS, Flow, Kind, flow_of
from .a64_tracking import Decision, Tracker
from .request import SOURCES

_IMMEDIATE = re.compile(r"(?:cc?mp|subs) .*?, #(\w+)(, lsl #12)?")
_ORDERS: tuple[Literal["little", "big"], ...] = ("little", "big")


@dataclass(frozen=True, eq=False)
class Trial:
    """The operation twice over, so that it meets what it leaves for itself. Arrays are by instruction."""

    calls: Calls
    random: bytes
    runs: tuple[Emulated, ...]
    addresses: Array
    recorded: Array
    #: The address that it reads or writes, or 0.
    accessed: Array
    #: The operands of each comparison and division.
    operands: dict[int, tuple[int, ...]]

    def describe(self, with_random: bool) -> dict[str, str]:
        """The plain values and any masks, in hex."""
        parts = self.calls.values | {f"{name}_mask": mask for name, mask in self.calls.masks.items()}
        texts = {name: data[0].tobytes().hex() for name, data in parts.items()}
        return {
            name: text for name, text in (texts | {"random": self.random.hex() * with_random}).items() if text
        }


class Subject:
    """An operation of an image, in which the `secret` buffers and all randomness are secrets."""

    def __init__(self, image: Image, operation: Operation, secret: Collection[str]) -> None:
        self.image, self.operation, self._secret = image, operation, secret
        self.listing = listing = listing_of(image)
        self.flow_at = flow_at = cache(lambda address: flow_of(listing.word(address), listing.text(address)))
        self._emulator = Emulator(image, detailed=True, probe=lambda address: _probed(flow_at(address)))

    def run(self, calls: Calls) -> Trial:
        emulator, calls = self._emulator, fill_blocks(self.image, calls)
        emulator.core.restart()
        runs = tuple(emulator.execute(self.operation, calls) for _ in range(2))
        stages = [stage for run in runs for stage in run.stages]
        addresses = np.concatenate([stage.path.addresses for stage in stages])
        accessed, operands, done = np.zeros_like(addresses), dict[int, tuple[int, ...]](), 0
        for path in (stage.path for stage in stages):
            indices, firsts = np.unique(path.accesses[:, 0], return_index=True)
            accessed[done + indices] = path.accesses[firsts, 1]
            operands |= {done + index: values for index, values in path.values.items()}
            done += len(path.addresses)
        recorded = np.concatenate([stage.recorded for stage in stages])
        random = emulator.core.read(self.image.buffer("random"))
        return Trial(calls, random, runs, addresses, recorded, accessed, operands)

    def track(self, trial: Trial) -> Tracker:
        image, masked = self.image, self.image.layout.shares == 2
        tracker = Tracker(image.platform.ram, self.flow_at, marked(image, emulation.PUBLIC))
        for run in trial.runs:
            tracker.label(image.buffer("random"), 1 << SOURCES.index("random"))
            for name in trial.calls.values:
                tracker.label(image.buffer(name), (masked or name in self._secret) << SOURCES.index(name))
            for stage in run.stages:
                tracker.follow(stage.path)
        return tracker

    def _compared(self, trial: Trial, index: int) -> tuple[int, ...]:
        """Both sides of a comparison. A lone register is held against its immediate, or else zero."""
        values = trial.operands.get(index, ())
        if len(values) != 1:
            return values[:2]
        match = _IMMEDIATE.match(self.listing.text(int(trial.addresses[index])))
        return values[0], int(match[1], 0) << 12 * bool(match[2]) if match else 0

    def guesses(self, trial: Trial, decision: Decision) -> Iterator[Calls]:
        """Inputs that may decide a branch the other way, as one that waits for a magic number.

        Where one side of a comparison is found in a buffer, the other side or a neighbour is put there.
        """
        pairs = [pair for index in decision.compared if (pair := self._compared(trial, index))]
        before = {
            name: rows[0].tobytes() for name, rows in trial.calls.values.items() if name in self._secret
        }
        seen = [before]
        for order, nudge, side in product(_ORDERS, (0, 1, -1), (0, 1)):
            after = dict(before)
            for have, want in ((pair[side], pair[1 - side] + nudge) for pair in pairs):
                for size, name in product((8, 4, 2, 1), before):
                    fits = want >= 0 and max(have, want) >> 8 * size == 0
                    if fits and (at := before[name].find(have.to_bytes(size, order))) >= 0:
                        after[name] = after[name][:at] + want.to_bytes(size, order) + after[name][at + size :]
                        break
            if after not in seen:
                seen.append(after)
                rows = {name: np.frombuffer(data, np.uint8)[None] for name, data in after.items()}
                yield replace(trial.calls[:1], values=trial.calls[:1].values | rows)


def _probed(flow: Flow) -> list[tuple[int, int]]:
    """The registers whose values show what a division or a comparison did."""
    if flow.kind is Kind.DIVIDE:
        return [*flow.sources]
    compares = flow.kind is Kind.BRANCH or any(number == FLAGS for number, _ in flow.targets)
    return [register for register in flow.sources if compares and register.number < FIRST_VECTOR]
