"""The lock-step engine, set up to run a firmware's measured calls."""

from dataclasses import dataclass
from enum import IntFlag
from functools import lru_cache

import numpy as np

from ..core import cortex_m
from ..core.arrays import Array, Bytes
from ..core.errors import MasklabError
from ..core.vector import vector_path
from ..firmware import Image
from . import _engine
from .board import CHIPS, INSTRUCTION_LIMIT, Snapshot
from .operation import Calls, Operation
from .program import Program

_BUFFERS = ("key", "input", "output", "random", "nonce", "ad")
_FAULTS = _engine.FAULTS.split()


class Mark(IntFlag):
    """Places in the code where a window can open or close."""

    ROUND = _engine.MARK_ROUND
    BEGIN = 2
    END = 4
    KEY_SCHEDULE = 8
    OPERATION = 16
    RETURN = 32
    PUBLIC = 64  # no window: only the verifier reads it


_MARK_KINDS = {1: Mark.BEGIN, 2: Mark.END, 3: Mark.ROUND, 4: Mark.PUBLIC}  # as in masklab.h
_MARK_SYMBOLS = {
    "masklab_key_schedule": Mark.KEY_SCHEDULE,
    "masklab_target": Mark.OPERATION,
    "masklab_inverse": Mark.OPERATION,
    "masklab_returned": Mark.RETURN,
}


def load_program(image: Image, rules: str = cortex_m.DEFAULT_RULES) -> Program:
    return _load_program(image, rules)


@lru_cache(maxsize=16)
def _load_program(image: Image, rules: str) -> Program:
    elf, region = image.parsed, image.platform.flash
    marks = {
        address: _MARK_KINDS[kind].value for address, kind in elf.marks
    }  # at one address, the last decides
    for name, mark in _MARK_SYMBOLS.items():
        if name in elf.symbols:
            address = elf.symbols[name].start & ~1
            marks[address] = marks.get(address, 0) | mark.value
    return Program(region.start, image.flash.ljust(len(region), b"\xff"), marks, elf.locate, rules)


def window_marks(image: Image, operation: Operation) -> tuple[int, int, int, int]:
    """The marks that open and close the recording, then its first and last round."""
    window = operation.window
    if window.rounds:
        return (0, Mark.RETURN, *window.rounds)
    if window.span != "cipher":
        return Mark.KEY_SCHEDULE | (Mark.OPERATION if window.span == "all" else 0), Mark.RETURN, 0, 0
    begins = any(
        _MARK_KINDS[kind] == Mark.BEGIN and at in image.platform.flash for at, kind in image.parsed.marks
    )
    return Mark.BEGIN if begins else Mark.OPERATION, Mark.END | Mark.RETURN, 0, 0


@dataclass(frozen=True)
class Path:
    """For each sample of one trace: its instruction, the round marks passed, and each effect's old writer."""

    addresses: Array
    rounds: Array
    writers: Array


class LockStep:
    """Lanes that all start from one snapshot of the board, taken as it enters `masklab_execute`."""

    def __init__(
        self,
        image: Image,
        snapshot: Snapshot,
        operation: Operation,
        lanes: int,
        rules: str = cortex_m.DEFAULT_RULES,
    ) -> None:
        self.lanes, self._image, self._operation = lanes, image, operation
        self._symbols, self._program = image.parsed.symbols, load_program(image, rules)
        self._start, self._window = np.array(snapshot.registers, np.uint32), window_marks(image, operation)
        self._stop = snapshot.registers[14] & ~1
        self.path = vector_path(_engine.BEST_PATH)
        self.engine = _engine.Engine(
            lanes=lanes,
            path=self.path,
            flash_start=self._program.start,
            flash=self._program.flash,
            ram_start=image.platform.ram.start,
            ram=snapshot.ram,
            guard=self._guard(),
            trigger=CHIPS[image.platform.chip].TRIGGER_REGISTER,
            stack_limit=self._address("bss_end"),
            timing=(cortex_m.OVERLAP_CYCLES, cortex_m.INTERLOCK_CYCLES, cortex_m.TAKEN_BRANCH_CYCLES),
            step_limit=INSTRUCTION_LIMIT,
            decoder=self._program.packed,
        )

    def _address(self, name: str) -> int:
        return self._symbols[f"masklab_{name}"].start

    def _guard(self) -> bytes:
        """Marks the gaps around the buffers and above the measured stack."""
        ram = self._image.platform.ram
        guard = np.zeros(len(ram), np.uint8)
        for start, end in (("buffers_start", "buffers_end"), ("stack_top", "stack_guard_end")):
            guard[self._address(start) - ram.start : self._address(end) - ram.start] = 1
        for name in _BUFFERS:
            buffer = self._image.buffer(name)
            guard[buffer.start - ram.start : buffer.stop - ram.start] = 0
        return guard.tobytes()

    def load(self, calls: Calls) -> None:
        """Give each lane its call, as the serial commands and the generator would."""
        layout = self._image.layout
        for name in calls.values:
            for index, share in enumerate(calls.shares(name)):
                self.engine.write(self._image.buffer(name).start + index * getattr(layout, name), share)
        if self._operation.masks_off:
            self.engine.write(
                self._image.buffer("random").start, np.zeros((self.lanes, layout.random), np.uint8)
            )
        elif layout.random:
            self.engine.expand(self._image.buffer("random").start, layout.random, calls.seeds)

    def run(self, **recording: object) -> Array:
        """Make the call in every lane, and return each window's length in cycles."""
        lengths = np.empty(self.lanes, np.int32)
        fault = self.engine.run(self._start, self._stop, self._window, lengths, **recording)  # type: ignore[arg-type]
        if fault:
            raise MasklabError(self._explain(*fault))
        return lengths

    def record(self, weights: bytes, cycles: int, by_effect: bool = False) -> tuple[Array, Array]:
        """Run, and return the samples without noise, [cycle or cycle and effect, lane], and the lengths."""
        if by_effect:
            samples: Array = np.empty((cycles * len(weights), self.lanes), np.uint8)
            return samples, self.run(weights=weights, capacity=cycles, effects=samples)
        samples = np.empty((cycles, self.lanes), np.int16)
        return samples, self.run(weights=weights, capacity=cycles, sums=samples)

    def add_noise(self, samples: Array, keys: Array, sigma: float) -> None:
        """`keys` holds a uint64 for each lane, which alone decides that lane's noise."""
        if sigma > 1e-3:  # anything less rounds to nothing
            halves = np.stack([keys.astype(np.uint32), (keys >> np.uint64(32)).astype(np.uint32)])
            _engine.add_noise(samples, halves, sigma, self.path)

    def follow(self, lane: int, effects: int, cycles: int) -> Path:
        """Run, and return where each of one lane's samples came from."""
        log = np.zeros((cycles, _engine.PATH_WIDTH), np.uint32)
        length = self.run(weights=bytes(effects), capacity=cycles, path=log, followed=lane)[lane]
        return Path(log[:length, 0], log[:length, 1], log[:length, 2:])

    def read(self, name: str, count: int, offset: int = 0) -> Bytes:
        rows = np.empty((self.lanes, count), np.uint8)
        self.engine.read(self._image.buffer(name).start + offset, rows)
        return rows

    def outputs(self) -> Bytes:
        layout = self._image.layout
        count = self._operation.output_bytes(layout)
        first = self.read("output", count)
        return first if layout.shares == 1 else first ^ self.read("output", count, layout.output)

    def _explain(self, kind: int, instruction: int, address: int) -> str:
        fault, where = _FAULTS[kind], self._program.describe(instruction)
        verb = "writes" if fault.endswith("WRITE") else "reads"
        if fault == "ENDLESS":
            return (
                f"the code seems to loop for ever: after {INSTRUCTION_LIMIT:,} instructions it is at {where}"
            )
        if fault.startswith("GUARD"):
            return f"the code {verb} {self._overrun(address)}: {where}"
        stack = self._address("stack_top") - self._address("bss_end")
        problems = {
            "BAD_JUMP": f"jumps to {address:#010x}, which is no Thumb code in flash",
            "BAD_READ": f"reads {address:#010x}, outside flash and RAM",
            "BAD_WRITE": f"writes {address:#010x}, outside RAM",
            "UNALIGNED": f"needs an aligned address but has {address:#010x}",
            "STACK_OVERFLOW": f"overflows the stack of {stack:,} bytes",
        }
        return f"the code crashed: {where} {problems[fault]}"

    def _overrun(self, address: int) -> str:
        if address >= self._address("stack_top"):
            return "past the top of its stack"
        buffers = {
            name: self._image.buffer(name)
            for name in _BUFFERS
            if name in _BUFFERS[:4] or self._image.layout.tag
        }
        name = min(
            buffers,
            key=lambda name: min(abs(address - buffers[name].start), abs(address - buffers[name].stop)),
        )
        offset, size = address - buffers[name].start, len(buffers[name])
        if offset < 0:
            return f"before the start of the {name} buffer"
        return f"past the end of the {name} buffer (byte {offset} of {size}; see --{name}-bytes and --shares)"
