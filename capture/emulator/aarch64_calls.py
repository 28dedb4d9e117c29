"""Whole operations on the emulated AArch64: what the harness does on a board, and the window."""

import struct
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, Bytes
from ...core.marks import MarkKind
from ...firmware import Image
from ...firmware.window import SPANS
from ..inputs.calls import Calls, Operation, check_outputs
from ..inputs.seeds import Stream, generator, random_bytes
from .aarch64_cpu import Aarch64Cpu, ExecutedPath, Probe
from .buffers import share_addresses


@dataclass(frozen=True, eq=False)
class RoutineRun:
    """One routine's run. `recorded` says which of its instructions lie in the window."""

    routine: str
    path: ExecutedPath
    recorded: Array


@dataclass(frozen=True, eq=False)
class Aarch64Call:
    """One operation: any key schedule, then the call. `outputs` has a row for each parallel block."""

    stages: tuple[RoutineRun, ...]
    outputs: Bytes
    accepted: bool

    @property
    def instructions(self) -> int:
        """Those in the window."""
        return sum(int(stage.recorded.sum()) for stage in self.stages)


def marked(image: Image, kind: MarkKind) -> list[int]:
    """The addresses in flash that have a mark of that kind."""
    return [at for at, its_kind in image.parsed.marks if its_kind == kind and at in image.platform.flash]


def _recorded(image: Image, operation: Operation, routine: str, addresses: Array) -> Array:
    """Whether each instruction of a routine's run lies in the window."""
    window = operation.window
    if routine == "key_schedule":
        return np.full(len(addresses), window.span in ("all", "key-schedule"))
    if window.span != "cipher":
        return np.full(len(addresses), window.span == "all")
    if window.rounds:
        rounds = np.isin(addresses, marked(image, MarkKind.ROUND)).cumsum()
        return np.asarray((window.rounds[0] <= rounds) & (rounds <= window.rounds[1]))
    # Of a BEGIN and an END at one address, the last decides.
    opens = {
        at: kind == MarkKind.BEGIN
        for at, kind in image.parsed.marks
        if kind in (MarkKind.BEGIN, MarkKind.END)
    }
    at_mark = np.isin(addresses, list(opens))
    states = np.array([not marked(image, MarkKind.BEGIN), *(opens[at] for at in addresses[at_mark].tolist())])
    return np.asarray(states[at_mark.cumsum()])


def request_of(operation: Operation) -> bytes:
    """The `request` of harness.h."""
    span = SPANS.index(operation.window.span)
    return struct.pack("<4I", operation.decrypt, span, operation.ad_bytes, operation.message_bytes)


def fill_blocks(image: Image, calls: Calls) -> Calls:
    """The first of the calls, with a row for each parallel block. The spare ones get random data."""
    calls = calls.first_repeated(image.layout.blocks)

    def randomise_spare_blocks(blocks: Bytes, place: int) -> None:
        random = generator(int.from_bytes(blocks[0].tobytes(), "big"), Stream.DATA, place)
        blocks[1:] = random_bytes(random, len(blocks) - 1, blocks.shape[1])

    randomise_spare_blocks(calls.values["input"], place=0)
    if calls.masks and calls.masks["input"][0].any():  # masks that are off stay off
        randomise_spare_blocks(calls.masks["input"], place=1)
    return calls


class Aarch64Emulator:
    """Runs operations one after another on one core, so each finds what the last left in memory."""

    def __init__(self, image: Image, detailed: bool = False, probe: Probe | None = None) -> None:
        self.image = image
        self.core = Aarch64Cpu(image, detailed, probe)

    def _load(self, operation: Operation, calls: Calls) -> None:
        for name in calls.values:
            shares = calls.shares(name)
            for block, places in enumerate(share_addresses(self.image, name)):
                for place, share in zip(places, shares, strict=True):
                    self.core.write(place, share[block].tobytes())
        room = self.image.buffer("random")
        random = bytes(len(room))
        if room and not operation.masks_off:
            stream = generator(int.from_bytes(calls.seeds[0].tobytes(), "big"), Stream.MASKS)
            random = random_bytes(stream, 1, len(room)).tobytes()
        self.core.write(room.start, random)
        self.core.write(self.core.address("request"), request_of(operation))
        self.core.write(self.core.address("rejected"), bytes(4))

    def execute(self, operation: Operation, calls: Calls) -> Aarch64Call:
        """`calls` has a row for each parallel block. Every output is checked against the reference."""
        image = self.image
        core = self.core
        stages = []
        self._load(operation, calls)
        for routine in ("key_schedule", "inverse" if operation.decrypt else "target"):
            if f"masklab_{routine}" in image.parsed.symbols:
                path = core.call(routine)
                stages.append(RoutineRun(routine, path, _recorded(image, operation, routine, path.addresses)))
        count = operation.output_bytes(image.layout)
        shares = [
            [list(core.read(range(at, at + count))) for at in block]
            for block in share_addresses(image, "output")
        ]
        outputs = np.bitwise_xor.reduce(np.array(shares, np.uint8), axis=1)
        check_outputs(image, operation, calls.values, outputs)
        rejected = core.address("rejected")
        return Aarch64Call(tuple(stages), outputs, not any(core.read(range(rejected, rejected + 4))))
