"""One input on the emulated AArch64: what it ran, and where its secrets went."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

import numpy as np

from ....capture.emulator.aarch64_calls import Aarch64Call, Aarch64Emulator, fill_blocks, marked
from ....capture.emulator.aarch64_cpu import listing_of
from ....capture.inputs.calls import Calls, Operation
from ....capture.symbolic.harness import buffers_of
from ....core.arrays import Array
from ....core.marks import MarkKind
from ....firmware import Image
from ...request import SOURCES
from .dataflow import Flow, FlowKind, flow_of
from .taint import Tracker


@dataclass(frozen=True, eq=False)
class Trial:
    """The operation twice over, so that it meets what it leaves for itself. Arrays are by instruction."""

    calls: Calls
    random: bytes
    runs: tuple[Aarch64Call, ...]
    addresses: Array
    recorded: Array
    #: The address that it reads or writes, or 0.
    accessed: Array
    #: The operands of each division.
    operands: dict[int, tuple[int, ...]]

    def describe(self, with_random: bool) -> dict[str, str]:
        """The plain values and any masks, in hex."""
        parts = self.calls.values | {f"{name}_mask": mask for name, mask in self.calls.masks.items()}
        texts = {name: data[0].tobytes().hex() for name, data in parts.items()}
        if with_random:
            texts["random"] = self.random.hex()
        return {name: text for name, text in texts.items() if text}


class Subject:
    """An operation of an image, in which the `secret` buffers and all randomness are secrets."""

    def __init__(self, image: Image, operation: Operation, secret: Collection[str]) -> None:
        self.image, self.operation, self._secret = image, operation, secret
        self.listing = listing = listing_of(image)
        self.flow_at = flow_at = cache(lambda address: flow_of(listing.word(address), listing.text(address)))
        self._emulator = Aarch64Emulator(
            image, detailed=True, probe=lambda address: _probed(flow_at(address))
        )

    def run(self, calls: Calls) -> Trial:
        emulator = self._emulator
        calls = fill_blocks(self.image, calls)
        emulator.core.restart()
        runs = tuple(emulator.execute(self.operation, calls) for _ in range(2))
        stages = [stage for run in runs for stage in run.stages]
        addresses = np.concatenate([stage.path.addresses for stage in stages])
        accessed = np.zeros_like(addresses)
        operands: dict[int, tuple[int, ...]] = {}
        done = 0
        for path in (stage.path for stage in stages):
            indices, firsts = np.unique(path.accesses[:, 0], return_index=True)
            accessed[done + indices] = path.accesses[firsts, 1]
            operands |= {done + index: values for index, values in path.values.items()}
            done += len(path.addresses)
        recorded = np.concatenate([stage.recorded for stage in stages])
        random = emulator.core.read(self.image.buffer("random"))
        return Trial(calls, random, runs, addresses, recorded, accessed, operands)

    def keeps_state(self, trial: Trial) -> bool:
        """Whether the operation reads a byte of RAM, other than its inputs, that it also writes later."""
        buffers = buffers_of(self.image, self.operation, {})
        written = {start + at for buffer in buffers for start in buffer.shares for at in range(buffer.size)}
        read = set[int]()
        for stage in trial.runs[0].stages:
            for _, address, size, stores in stage.path.accesses.tolist():
                touched = set(range(address, address + size))
                if stores and touched & read:
                    return True
                if stores:
                    written |= touched
                else:
                    read |= touched - written
        return False

    def track(self, trial: Trial) -> Tracker:
        image = self.image
        masked = image.layout.shares > 1
        tracker = Tracker(image.platform.ram, self.flow_at, marked(image, MarkKind.PUBLIC))
        for run in trial.runs:
            tracker.label(image.buffer("random"), 1 << SOURCES.index("random"))
            for name in trial.calls.values:
                is_secret = masked or name in self._secret
                tracker.label(image.buffer(name), 1 << SOURCES.index(name) if is_secret else 0)
            for stage in run.stages:
                tracker.follow(stage.path)
        return tracker


def _probed(flow: Flow) -> list[tuple[int, int]]:
    """The registers whose values show what a division did."""
    return [*flow.sources] if flow.kind is FlowKind.DIVIDE else []
