"""The lock-step engine as Python drives it: running, recording, and putting its faults into words."""

from abc import ABC, abstractmethod
from dataclasses import astuple, dataclass
from functools import cache
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.isa.timing import Timing
from ...core.leakage.effects import Effect, Signal
from ...core.simd import vector_path
from ...firmware.platforms import Platform
from .._engine import BEST_PATH, FAULTS, MAX_CHECKS, PATH_WRITERS, SIGNALS, Engine, add_noise
from ..emulator.board import INSTRUCTION_LIMIT
from ..emulator.chips import CHIPS
from ..emulator.program import Program
from ..emulator.random_stream import random_registers

_FAULTS = FAULTS.split()
#: Noise with a smaller standard deviation always rounds to zero.
_LEAST_NOISE = 1e-3
_SIGNAL_BITS = {Signal[name]: 1 << number for number, name in enumerate(SIGNALS.split())}


@cache
def wiring_of(effects: tuple[Effect, ...]) -> bytes:
    """Each effect as the `Effect` of engine/src/wiring.h."""
    rows = [
        (
            sum(_SIGNAL_BITS[signal] for signal in effect.shows),
            sum(_SIGNAL_BITS[signal] for signal in effect.holds),
            effect.weight,
            effect.lag,
            effect.rotation,
            sum(1 << index for index in effect.operands),
        )
        for effect in effects
    ]
    return np.array(rows, np.int32).tobytes()


def packed_timing(timing: Timing) -> bytes:
    return np.array(astuple(timing), np.uint32).tobytes()


@dataclass(frozen=True)
class SampleOrigins:
    """Where each sample of one trace comes from.

    Attributes:
        addresses: The instruction that ran, [sample].
        rounds: The number of round marks passed, [sample].
        writers: The instruction that wrote the value which each effect replaced, or 0, [sample, effect].
            The last effects are left out if they have no such instruction.
        leaks: Whether any effect of the model shows in that cycle, [sample].
    """

    addresses: Array
    rounds: Array
    writers: Array
    leaks: Array


class EngineRunner(ABC):
    """One lock-step engine, which makes a call in each of its lanes at once. Subclasses load the calls.

    `ram` is each lane's first RAM, and `guard` is non-zero for each byte of it that is out of bounds.
    """

    def __init__(
        self,
        platform: Platform,
        program: Program,
        lanes: int,
        *,
        ram: bytes,
        guard: bytes,
        stack_limit: int,
        step_limit: int = INSTRUCTION_LIMIT,
    ) -> None:
        self.lanes = lanes
        self._program = program
        chip = CHIPS[platform.chip]
        self._memory_map = chip.MEMORY_MAP
        #: The name of the last fault, and its instruction's address.
        self.fault: tuple[str, int] | None = None
        self._simd_level = vector_path(BEST_PATH)
        self.engine = Engine(
            lanes=lanes,
            path=self._simd_level,
            flash_start=program.start,
            flash=program.flash,
            ram_start=platform.ram.start,
            ram=ram,
            guard=guard,
            peripherals=(chip.PERIPHERALS[0].start, chip.PERIPHERALS[-1][-1]),
            trigger=chip.TRIGGER_REGISTERS,
            stack_limit=stack_limit,
            timing=packed_timing(platform.processor.timing),
            step_limit=step_limit,
            decoder=program.packed,
            random_registers=random_registers(platform),
        )

    @abstractmethod
    def _start(self, lengths: Array, **recording: Any) -> tuple[int, int, int] | None:
        """Call the engine's `run`."""

    def run(self, **recording: Any) -> Array:
        """Make the call in every lane, and return each window's length in cycles.

        While secrets are tracked, a lane that did not stay with the first gets -1.
        """
        lengths = np.full(self.lanes, -1, np.int32)
        if fault := self._start(lengths, **recording):
            kind, instruction, address = fault
            self.fault = _FAULTS[kind], instruction
            raise MasklabError(self._explain(_FAULTS[kind], self._program.describe(instruction), address))
        return lengths

    def use_timing(self, timing: Timing) -> None:
        """Have these stalls from now on, in place of the platform's."""
        self.engine.use_timing(packed_timing(timing))

    def random_words(self) -> Array:
        """How many words each lane drew from the stream in the last run."""
        return np.frombuffer(self.engine.drawn(), np.uint32)

    def record(
        self, effects: tuple[Effect, ...], cycles: int, by_effect: bool = False, **probe: Array
    ) -> tuple[Array, Array]:
        """Run, and return the samples without noise, [cycle or cycle and effect, lane], and the lengths."""
        wiring = wiring_of(effects)
        if by_effect:
            samples: Array = np.empty((cycles * len(effects), self.lanes), np.uint8)
            return samples, self.run(wiring=wiring, capacity=cycles, effects=samples, **probe)
        samples = np.zeros((cycles, self.lanes), np.int16)
        return samples, self.run(wiring=wiring, capacity=cycles, sums=samples, **probe)

    def add_noise(self, samples: Array, keys: Array, sigma: float) -> None:
        """`keys` holds a uint64 for each lane, which alone decides that lane's noise."""
        if sigma > _LEAST_NOISE:
            halves = np.stack([keys.astype(np.uint32), (keys >> np.uint64(32)).astype(np.uint32)])
            add_noise(samples, halves, sigma, self._simd_level)

    def follow(self, lane: int, effects: tuple[Effect, ...], cycles: int) -> SampleOrigins:
        """Run, and return where each of one lane's samples came from."""
        writers = max((at for at, each in enumerate(effects, 1) if each.has_earlier_instruction), default=0)
        log = np.zeros((cycles, PATH_WRITERS + writers), np.uint32)
        length = self.run(wiring=wiring_of(effects), capacity=cycles, path=log, followed=lane)[lane]
        log = log[:length]
        return SampleOrigins(
            addresses=log[:, 0], rounds=log[:, 1], leaks=log[:, 2], writers=log[:, PATH_WRITERS:]
        )

    def _explain(self, fault: str, where: str, address: int) -> str:
        """A fault in words. `where` describes the instruction, and `address` is what it accessed."""
        if fault == "ENDLESS":
            return (
                f"the code seems to loop for ever: after {INSTRUCTION_LIMIT:,} instructions it is at {where}"
            )
        if fault == "TOO_MANY_CHECKS":
            return f"the inputs may decide over {MAX_CHECKS:,} branches and addresses, up to {where}"
        if fault in ("BAD_READ", "BAD_WRITE") and address in CHIPS["stm32f4"].RANDOM_REGISTERS:
            return (
                f"the code uses the STM32F4's random generator at {address:#010x}: {where}; "
                'only `platform="CW308_STM32F4"` and `platform="cortex-m4"` have it'
            )
        if fault in ("BAD_READ", "BAD_WRITE") and (peripheral := self._memory_map.name(address)):
            verb = "reads" if fault == "BAD_READ" else "writes"
            return (
                f"the code {verb} {peripheral} at {address:#010x}, which masklab does not model inside "
                f"the measured call: {where}; take any masks from an argument or a named generator"
            )
        problems = {
            "BAD_JUMP": f"jumps to {address:#010x}, which is no code in flash",
            "BAD_READ": f"reads {address:#010x}, outside flash and RAM",
            "BAD_WRITE": f"writes {address:#010x}, outside RAM",
            "UNALIGNED": f"needs an aligned address but has {address:#010x}",
            "STACK_OVERFLOW": "overflows the stack",
        }
        return f"the code crashed: {where} {problems[fault]}"
