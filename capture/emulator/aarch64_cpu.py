"""An AArch64 core under Unicorn. It runs one routine of an image at a time, and notes what that did."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import unicorn
from unicorn import arm64_const as arm64

from ...core.arrays import Array
from ...core.errors import MasklabError
from ...firmware import Image
from .buffers import describe_overrun, gaps_around_buffers
from .listing import Listing
from .unicorn_setup import new_unicorn

#: A call that runs this many stretches of straight code, or this many instructions in detail, is given up.
MAX_STRETCHES, MAX_DETAILED = 2_000_000, 4_000_000
_INSTRUCTION_BYTES = 4
#: An access that starts this far before a gap can reach into it.
_WIDEST_ACCESS = 16
#: The stack may not come this near to the variables, so that an overflow is told from a write to them.
_STACK_MARGIN = 4096
_CALCULATOR_BYTES = 4 << 20
#: The bits of CPACR_EL1 without which NEON instructions trap.
_NEON_ENABLED = 0b11 << 20
#: The register in which `masklab_target` takes each buffer.
_ARGUMENTS = {
    "output": arm64.UC_ARM64_REG_X0,
    "input": arm64.UC_ARM64_REG_X1,
    "key": arm64.UC_ARM64_REG_X2,
    "random": arm64.UC_ARM64_REG_X3,
}
_NAMES = (*(f"X{n}" for n in range(31)), "SP", *(f"Q{n}" for n in range(32)), "NZCV", "XZR")
REGISTERS = tuple(getattr(arm64, f"UC_ARM64_REG_{name}") for name in _NAMES)

#: For an instruction's address, what to read before it runs: places in `REGISTERS`, and their bytes.
Probe = Callable[[int], Sequence[tuple[int, int]]]


@dataclass(frozen=True, eq=False)
class ExecutedPath:
    """The address of each instruction that ran.

    In detail, `accesses` has a row for each load and store: the instruction's index, the address, the bytes,
    and 1 for a store. A wide transfer has several rows. `values` holds what a probe read, by index.
    """

    addresses: Array
    accesses: Array
    values: dict[int, tuple[int, ...]]


class Aarch64Listing(Listing):
    """The instructions of an AArch64 image."""

    def __init__(self, image: Image) -> None:
        super().__init__(image.platform.flash.start, image.flash, "aarch64", image.locate)

    def code(self, address: int) -> bytes:
        """Outside the image, memory holds zeros."""
        return super().code(address).ljust(_INSTRUCTION_BYTES, b"\0")

    def word(self, address: int) -> int:
        """The instruction's encoding."""
        return int.from_bytes(self.code(address), "little")

    def _as_data(self, code: bytes) -> str:
        return f".inst {int.from_bytes(code, 'little'):#010x}"


listing_of = lru_cache(maxsize=16)(Aarch64Listing)


class Aarch64Cpu:
    """A core after reset and `masklab_setup`. With `detailed`, it is slower and notes each access."""

    def __init__(self, image: Image, detailed: bool = False, probe: Probe | None = None) -> None:
        self._image = image
        self._detailed = detailed
        platform = image.platform
        self._core = new_unicorn(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM, arm64.UC_CPU_ARM64_MAX)
        for region, rights in (
            (platform.flash, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC),
            (platform.ram, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE),
        ):
            self._core.mem_map(region.start, len(region), rights)
        self.write(platform.flash.start, image.flash)
        self._log = _Log(image)
        self._log.attach(self._core, detailed, probe)
        fresh = self._core.context_save()
        try:
            self._run(self.address("start"))
        except _Fault as fault:
            raise self._explained(fault) from None
        control = self._core.reg_read(arm64.UC_ARM64_REG_CPACR_EL1)
        self._core.context_restore(fresh)
        self._core.reg_write(arm64.UC_ARM64_REG_CPACR_EL1, control)
        for name, register in _ARGUMENTS.items():
            self._core.reg_write(register, image.buffer(name).start)
        self._core.reg_write(arm64.UC_ARM64_REG_SP, self.address("stack_top"))
        self._core.reg_write(arm64.UC_ARM64_REG_LR, self.address("returned"))
        self._entry = self._core.context_save()
        self._booted = self.read(platform.ram)
        self._log.guard(self._core)

    def address(self, name: str) -> int:
        """The address of the symbol `masklab_<name>`."""
        return self._image.parsed.symbols[f"masklab_{name}"].start

    def read(self, addresses: range) -> bytes:
        return bytes(self._core.mem_read(addresses.start, len(addresses))) if addresses else b""

    def write(self, address: int, data: bytes) -> None:
        if data:
            self._core.mem_write(address, data)

    def restart(self) -> None:
        """Forget what earlier calls left in memory."""
        self.write(self._image.platform.ram.start, self._booted)

    def call(self, routine: str) -> ExecutedPath:
        """Run `masklab_<routine>` on the buffers. All other registers and the flags start at zero."""
        self._core.context_restore(self._entry)
        try:
            return self._run(self.address(routine))
        except _Fault as fault:
            raise self._explained(fault) from None

    def _run(self, start: int) -> ExecutedPath:
        log = self._log
        end = self.address("returned")
        log.clear()
        try:
            self._core.emu_start(start, end)
        except unicorn.UcError:
            log.problem = log.problem or "crashed on"
        at = self._core.reg_read(arm64.UC_ARM64_REG_PC)
        if log.problem or at != end:
            raise _Fault(log.problem or "stopped at", self._faulting_address(start, at))
        starts, sizes = np.array(log.steps, np.int64).reshape(-1, 2).T
        counts = sizes // _INSTRUCTION_BYTES
        index_in_stretch = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        addresses = np.repeat(starts, counts) + _INSTRUCTION_BYTES * index_in_stretch
        return ExecutedPath(addresses, np.array(log.accesses, np.int64).reshape(-1, 4), dict(log.values))

    def _faulting_address(self, start: int, pc: int) -> int:
        """The instruction to blame for a run from `start` that ended early, at `pc`."""
        log = self._log
        if not log.steps:
            return start if self._detailed or log.jumped else pc
        stretch_start, stretch_bytes = log.steps[-2:]
        last_in_stretch = stretch_start + stretch_bytes - _INSTRUCTION_BYTES
        if log.jumped:
            return last_in_stretch
        if self._detailed:
            return stretch_start
        if log.problem in ("", "crashed on"):  # these end a stretch, and pc may be past it
            return min(pc, last_in_stretch)
        return pc

    def _explained(self, fault: "_Fault") -> MasklabError:
        problem, at = fault.args
        kind = TooLong if problem.startswith("seems to loop") else MasklabError
        return kind(f"the code {problem} {listing_of(self._image).describe(at)}")


class Calculator:
    """Runs one instruction that touches no memory."""

    def __init__(self) -> None:
        self._core = new_unicorn(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM, arm64.UC_CPU_ARM64_MAX)
        self._core.mem_map(0, _CALCULATOR_BYTES)
        self._core.reg_write(arm64.UC_ARM64_REG_CPACR_EL1, _NEON_ENABLED)
        self._places: dict[int, int] = {}

    def run(self, instruction: int, given: Mapping[int, int], wanted: Sequence[int]) -> list[int]:
        """Registers are places in `REGISTERS`."""
        if instruction not in self._places:
            self._places[instruction] = 8 * len(self._places)
            self._core.mem_write(self._places[instruction], instruction.to_bytes(4, "little"))
        for number, value in given.items():
            self._core.reg_write(REGISTERS[number], value)
        self._core.emu_start(self._places[instruction], self._places[instruction] + 4)
        return [self._core.reg_read(REGISTERS[number]) for number in wanted]


class TooLong(MasklabError):
    """A call ran more instructions than the emulator follows."""


class _Fault(Exception):
    """What the code did, in words that an instruction can follow, and that instruction's address."""


class _Log:
    """Unicorn's hooks, and what they saw."""

    def __init__(self, image: Image) -> None:
        self._image = image
        #: The start and the bytes of each stretch of straight code or, in detail, of each instruction.
        self.steps: list[int] = []
        self.accesses: list[int] = []
        self.values: dict[int, tuple[int, ...]] = {}
        self.problem = ""
        self.jumped = False

    def clear(self) -> None:
        self.steps.clear()
        self.accesses.clear()
        self.values.clear()
        self.problem = ""
        self.jumped = False

    def _stop(self, core: Any, problem: str) -> None:
        self.problem = self.problem or problem
        core.emu_stop()

    def attach(self, core: Any, detailed: bool, probe: Probe | None) -> None:
        steps, accesses = self.steps, self.accesses
        limit = 2 * (MAX_DETAILED if detailed else MAX_STRETCHES)  # each step takes two entries
        probed = cache(probe) if probe and detailed else None

        def step(core: Any, address: int, size: int, _: object) -> None:
            if probed and (wanted := probed(address)):
                self.values[len(steps) // 2] = tuple(
                    core.reg_read(REGISTERS[at]) % 256**n for at, n in wanted
                )
            steps.extend((address, size))
            if len(steps) > limit:
                count = sum(steps[1::2]) // _INSTRUCTION_BYTES
                self._stop(core, f"seems to loop for ever: after {count:,} instructions it is at")

        def access(core: Any, kind: int, address: int, size: int, value: int, _: object) -> None:
            accesses.extend((len(steps) // 2 - 1, address, size, kind == unicorn.UC_MEM_WRITE))

        core.hook_add(unicorn.UC_HOOK_CODE if detailed else unicorn.UC_HOOK_BLOCK, step)
        if detailed:
            core.hook_add(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, access)
        core.hook_add(unicorn.UC_HOOK_MEM_INVALID, self._invalid)

    def _invalid(self, core: Any, kind: int, address: int, size: int, value: int, _: object) -> bool:
        if kind in (unicorn.UC_MEM_FETCH_UNMAPPED, unicorn.UC_MEM_FETCH_PROT):
            self.problem = f"jumps to {address:#010x}, which is no code:"
            self.jumped = True
        elif kind in (unicorn.UC_MEM_WRITE_UNMAPPED, unicorn.UC_MEM_WRITE_PROT):
            self._stop(core, f"writes {address:#010x}, outside RAM:")
        else:
            self._stop(core, f"reads {address:#010x}, outside its code and RAM:")
        return False

    def guard(self, core: Any) -> None:
        """Watch the gaps around the buffers and at both ends of the stack."""
        image = self._image
        floor = image.parsed.symbols["masklab_bss_end"].start
        top = image.parsed.symbols["masklab_stack_top"].start
        # Each gap has its description, which is empty if it depends on the address.
        gaps = [(gap, "") for gap in gaps_around_buffers(image)]
        gaps += [
            (range(floor, floor + _STACK_MARGIN), f"past the end of its stack of {top - floor:,} bytes"),
            (range(top, image.platform.ram.stop), "past the top of its stack"),
        ]
        for gap in gaps:
            kinds = unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE
            core.hook_add(kinds, self._trespass, gap, gap[0].start - _WIDEST_ACCESS + 1, gap[0].stop - 1)

    def _trespass(
        self, core: Any, kind: int, address: int, size: int, value: int, gap: tuple[range, str]
    ) -> None:
        if address + size > gap[0].start:
            where = gap[1] or describe_overrun(self._image, max(address, gap[0].start))
            self._stop(core, f"{'writes' if kind == unicorn.UC_MEM_WRITE else 'reads'} {where}:")
