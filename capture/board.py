"""The simulated board: Unicorn runs the very image that would be flashed, from its reset vector."""

import struct
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import unicorn
from unicorn import arm_const as arm

from ..core.errors import MasklabError
from ..firmware.platforms import Platform
from .chips import CHIPS
from .chips.base import VTOR
from .program import Program
from .simpleserial import LinkError

#: A call or a start-up that runs longer than this is taken to loop for ever.
INSTRUCTION_LIMIT = 30_000_000
#: The core runs in slices of instructions. SysTick interrupts between them, so its slices are shorter.
_SLICE, _LONGEST_TICK = 200_000, 8_000
_PERIPHERALS = (range(0x4000_0000, 0x6000_0000), range(0xE000_0000, 0xE010_0000))
#: Vendors' drivers read identifiers here. Nothing runs here, so an interrupt returns to its start.
_SYSTEM_MEMORY = range(0x1FFF_0000, 0x2000_0000)
_CORE_MEMORY = range(0x1000_0000, 0x1001_0000)
_SYSTICK_VECTOR, _THUMB = 15, 1 << 24
_REGISTERS = [
    *range(arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R12 + 1),
    arm.UC_ARM_REG_SP,
    arm.UC_ARM_REG_LR,
    arm.UC_ARM_REG_PC,
]


@dataclass(frozen=True)
class Snapshot:
    """r0 to r15, the APSR and all of RAM."""

    registers: tuple[int, ...]
    status: int
    ram: bytes


@dataclass(frozen=True)
class Pulse:
    """The state at the store that raised the trigger, and what each access to a peripheral read until it
    fell. Stores count, and read 0.
    """

    start: Snapshot
    accesses: list[int]


class Board:
    """A board just after reset, waiting for the host. `program` is its flash.

    Without `clocked`, the scope supplies no clock. `seed` feeds the chip's random generator.
    """

    def __init__(
        self, platform: Platform, program: Program, baud: int, seed: int = 0, clocked: bool = True
    ) -> None:
        self._platform, self._program = platform, program
        self.chip = CHIPS[platform.chip](platform.clock_hz * clocked, baud, seed)
        #: If this is set, it gets each pulse of the trigger as that ends.
        self.on_pulse: Callable[[Pulse], None] | None = None
        self._core: Any = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        narrow = platform.processor.narrow
        self._core.ctl_set_cpu_model(arm.UC_CPU_ARM_CORTEX_M0 if narrow else arm.UC_CPU_ARM_CORTEX_M4)
        for region in (platform.flash, _SYSTEM_MEMORY):
            self._core.mem_map(region.start, len(region), unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self._core.mem_write(platform.flash.start, program.flash)
        has_core_memory = platform.chip in ("stm32f3", "stm32f4")
        for region in (platform.ram, *[_CORE_MEMORY] * has_core_memory):
            self._core.mem_map(region.start, len(region), unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        self._core.mem_write(platform.ram.start, b"\xa5" * len(platform.ram))  # RAM wakes up dirty
        for region in _PERIPHERALS:
            self._core.mmio_map(
                region.start, len(region), self._read, region.start, self._write, region.start
            )
        self._first_state = self._core.context_save()
        self.reset()

    def reset(self) -> None:
        self.chip.reset()
        self._core.context_restore(self._first_state)
        stack, self._pc = struct.unpack_from("<II", self._program.flash)
        self._core.reg_write(arm.UC_ARM_REG_SP, stack & ~3)
        self._halted = False
        self._pulse: Pulse | None = None
        self._run("start-up")

    def _snapshot(self) -> Snapshot:
        *registers, status = self._core.reg_read_batch([*_REGISTERS, arm.UC_ARM_REG_XPSR])
        ram = self._platform.ram
        return Snapshot(
            tuple(registers), status & 0xF80F_0000, bytes(self._core.mem_read(ram.start, len(ram)))
        )

    def watch(self, address: int, callback: Callable[[Snapshot], None], halt: bool = False) -> None:
        """Call back each time that the core reaches `address`. With `halt`, it then stops for good."""

        def hook(core: Any, *_: object) -> None:
            callback(self._snapshot())
            if halt:
                self._halted = True
                core.emu_stop()

        self._core.hook_add(unicorn.UC_HOOK_CODE, hook, begin=address, end=address)
        self._core.ctl_flush_tb()

    def log(self, starts: Collection[int], stop: int, limit: int) -> list[tuple[int, ...]]:
        """A list that receives r0 to r15 before each instruction, from any of `starts` until `stop`.

        An instruction whose IT condition fails is left out. At `limit` entries the core stops for good.
        """
        states: list[tuple[int, ...]] = []

        def hook(core: Any, address: int, *_: object) -> None:
            if states or address in starts:
                states.append((*core.reg_read_batch(_REGISTERS[:-1]), address))
                if address == stop or len(states) >= limit:
                    self._halted = True
                    core.emu_stop()

        self._core.hook_add(unicorn.UC_HOOK_CODE, hook)
        self._core.ctl_flush_tb()
        return states

    def feed(self, data: bytes) -> bytes:
        """Send bytes, run until the firmware waits for more, and return what it has sent."""
        self.chip.receive(data)
        self._run("command")
        answer = bytes(self.chip.to_host)
        self.chip.to_host.clear()
        return answer

    # The board as a `Line`

    def exchange(self, request: bytes, count: int, meanwhile: Callable[[], None] | None = None) -> bytes:
        answer = self.feed(request)
        if not answer and (fault := self.chip.serial_fault()):
            raise LinkError("timeout", f"the simulated board does not answer: {fault}")
        return answer

    def restart(self, baud: int) -> None:
        self.chip.set_host_baud(baud)
        self.reset()
        self.chip.to_host.clear()

    # Running

    def _read(self, core: Any, offset: int, size: int, base: int) -> int:
        value = self.chip.read(base + (offset & ~3)) >> 8 * (offset & 3) & (1 << 8 * size) - 1
        if self.chip.starved:
            core.emu_stop()
        if self._pulse:
            self._pulse.accesses.append(value)
        return value

    def _write(self, core: Any, offset: int, size: int, value: int, base: int) -> None:
        chip, shift, was_high = self.chip, 8 * (offset & 3), self.chip.trigger_is_high
        chip.write(base + (offset & ~3), value << shift, (1 << 8 * size) - 1 << shift)
        if chip.trigger_is_high and not was_high and self.on_pulse:
            self._pulse = Pulse(self._snapshot(), [])
        if pulse := self._pulse:
            pulse.accesses.append(0)
            if not chip.trigger_is_high:
                self._pulse = None
                if self.on_pulse:
                    self.on_pulse(pulse)

    def _emulate(self, start: int, count: int, doing: str) -> int:
        try:
            self._core.emu_start(start | 1, _SYSTEM_MEMORY.start, count=count)
        except unicorn.UcError as error:
            where = self._program.describe(self._core.reg_read(arm.UC_ARM_REG_PC))
            raise MasklabError(f"the code crashed during {doing}, near {where}: {error}") from None
        return int(self._core.reg_read(arm.UC_ARM_REG_PC))

    def _run(self, doing: str) -> None:
        budget = 2 * INSTRUCTION_LIMIT
        while not self._halted and not self.chip.starved:
            if budget <= 0:
                raise MasklabError(
                    f"the code never finished its {doing}: "
                    f"it seems to loop for ever near {self._program.describe(self._pc)}"
                )
            period = self.chip.timers.interrupt_period
            count = min(max(period, 1000), _LONGEST_TICK) if period else _SLICE
            self._pc, budget = self._emulate(self._pc, count, doing), budget - count
            if period and not (self._halted or self.chip.starved or self._pulse):
                self._tick(period)

    def _tick(self, period: int) -> None:
        """Call SysTick's handler as the core would, on the same stack, and leave no mark on the registers."""
        core, flash = self._core, self._platform.flash
        self.chip.timers.advance(period)
        table = self.chip.get(VTOR)
        if core.reg_read(arm.UC_ARM_REG_PRIMASK):
            return
        table = table if table in flash or table in self._platform.ram else flash.start
        (handler,) = struct.unpack("<I", core.mem_read((table & ~0x7F) + 4 * _SYSTICK_VECTOR, 4))
        interrupted = core.context_save()
        core.reg_write(arm.UC_ARM_REG_SP, core.reg_read(arm.UC_ARM_REG_SP) - 32 & ~7)
        core.reg_write(arm.UC_ARM_REG_LR, _SYSTEM_MEMORY.start | 1)
        core.reg_write(arm.UC_ARM_REG_XPSR, _THUMB)
        if (stopped := self._emulate(handler, _SLICE, "SysTick's interrupt")) != _SYSTEM_MEMORY.start:
            raise MasklabError(
                f"SysTick's handler does not return: it is at {self._program.describe(stopped)}"
            )
        core.context_restore(interrupted)
