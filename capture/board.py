"""The simulated board: Unicorn runs the very image that would be flashed, from its reset vector."""

import struct
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import unicorn
from unicorn import arm_const as arm

from ..core.errors import MasklabError
from ..firmware import Image
from .program import Program
from .stm32f3 import Stm32f3

#: A call or a start-up that runs longer than this is taken to loop for ever.
INSTRUCTION_LIMIT = 30_000_000
CHIPS = {"stm32f3": Stm32f3}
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


class Board:
    """A board just after reset, waiting for the host. `program` names instructions in messages."""

    def __init__(self, image: Image, program: Program) -> None:
        platform = image.platform
        self._ram, self._program = platform.ram, program
        self.chip = CHIPS[platform.chip](platform.clock_hz, platform.baud)
        self._core: Any = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        self._core.ctl_set_cpu_model(arm.UC_CPU_ARM_CORTEX_M4)
        self._core.mem_map(
            platform.flash.start, len(platform.flash), unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC
        )
        self._core.mem_write(platform.flash.start, program.flash)
        self._core.mem_map(
            platform.ram.start, len(platform.ram), unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE
        )
        self._core.mem_write(platform.ram.start, b"\xa5" * len(platform.ram))  # RAM wakes up dirty
        for page in self.chip.PAGES:
            self._core.mmio_map(page, 0x1000, self._read, page, self._write, page)
        stack, self._pc = struct.unpack_from("<II", program.flash)
        self._core.reg_write(arm.UC_ARM_REG_SP, stack)
        self._halted = False
        self._run("start-up")

    def watch(self, address: int, callback: Callable[[Snapshot], None], halt: bool = False) -> None:
        """Call back each time that the core reaches `address`. With `halt`, it then stops for good."""

        def hook(core: Any, *_: object) -> None:
            registers = tuple(core.reg_read(register) for register in _REGISTERS)
            status = core.reg_read(arm.UC_ARM_REG_XPSR) & 0xF80F_0000
            callback(Snapshot(registers, status, bytes(core.mem_read(self._ram.start, len(self._ram)))))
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
        """Send bytes, run until the firmware waits for more, and return what it sent."""
        self.chip.receive(data)
        self._run("command")
        answer = bytes(self.chip.to_host)
        self.chip.to_host.clear()
        return answer

    def exchange(self, request: bytes) -> bytes:
        """Like `feed`, but silence is an error."""
        answer = self.feed(request)
        if not answer and not self._halted:
            raise MasklabError(
                f"the simulated board does not answer: {self.chip.serial_fault() or 'it sent nothing'}"
            )
        return answer

    def _read(self, core: Any, offset: int, size: int, page: int) -> int:
        value = self.chip.read(page + (offset & ~3)) >> 8 * (offset & 3)
        if self.chip.starved:
            core.emu_stop()
        return value & (1 << 8 * size) - 1

    def _write(self, core: Any, offset: int, size: int, value: int, page: int) -> None:
        self.chip.write(page + (offset & ~3), value << 8 * (offset & 3))

    def _run(self, doing: str) -> None:
        if self._halted:
            return
        try:
            self._core.emu_start(self._pc | 1, 0xFFFF_FFFE, count=2 * INSTRUCTION_LIMIT)
        except unicorn.UcError as error:
            where = self._program.describe(self._core.reg_read(arm.UC_ARM_REG_PC))
            raise MasklabError(f"the code crashed during {doing}, near {where}: {error}") from None
        self._pc = self._core.reg_read(arm.UC_ARM_REG_PC)
        if not self.chip.starved and not self._halted:
            raise MasklabError(
                f"the code never finished its {doing}: "
                f"it seems to loop for ever near {self._program.describe(self._pc)}"
            )
