"""Unicorn as each architecture's core: its registers, its reset and its own memories."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import unicorn
from unicorn import arm_const as arm
from unicorn import riscv_const as riscv

from ...core.integers import round_up
from ...core.isa.instruction import INTEGER_SLOTS, PC, REGISTER_SLOTS
from ...core.isa.rv32_decode import SLOTS
from ...firmware.platforms import Platform
from .unicorn_setup import new_unicorn

#: Vendors' drivers read identifiers here on an Arm chip. Nothing runs here, so an interrupt returns to it.
SYSTEM_MEMORY = range(0x1FFF_0000, 0x2000_0000)
#: The core-coupled RAM of the STM32F3 and F4.
_CORE_MEMORY = range(0x1000_0000, 0x1001_0000)
#: Unicorn maps memory in whole pages.
_PAGE = 4096
#: Bits of the xPSR: the Thumb state, and the flags N, Z, C, V, Q and GE.
_THUMB = 1 << 24
_APSR_BITS = 0xF80F_0000
#: What a Cortex-M pushes as it takes an interrupt, and the alignment of its vector table.
_INTERRUPT_FRAME_BYTES = 32
_VECTOR_TABLE_ALIGNMENT = 128
#: `csrw mcountinhibit, rs`, and its bits that do not name the register. The FE310 lacks that CSR.
_WRITE_MCOUNTINHIBIT, _ALL_BUT_SOURCE = 0x3200_1073, 0xFFF0_7FFF
_CHIPS_WITH_MCOUNTINHIBIT = ("neorv32", "ibex")


@dataclass(frozen=True)
class Snapshot:
    """A core's state: its registers, numbered as in a `DecodedInstruction`, the APSR and all of RAM."""

    registers: tuple[int, ...]
    status: int
    ram: bytes

    def words(self, status: int) -> list[int]:
        """The state as the lock-step engine starts from it."""
        words = [*self.registers, *[0] * (REGISTER_SLOTS - len(self.registers))]
        words[PC + 1] = status
        return words


class Cpu(ABC):
    """A core under Unicorn, with its flash and RAM mapped. `Board` adds the peripherals."""

    #: Unicorn's name for each register, and what it needs added to an address to run from.
    REGISTERS: ClassVar[list[int]]
    _MODE_BIT = 0

    def __init__(self, platform: Platform, flash: bytes) -> None:
        self._platform = platform
        self._flash = flash
        self.unicorn = self._create(platform)
        self._mapped: list[range] = []
        shares_a_page = platform.flash.start <= platform.ram.start < round_up(platform.flash.stop, _PAGE)
        if shares_a_page:
            self._map(range(platform.flash.start, platform.ram.stop), unicorn.UC_PROT_ALL)
        else:
            self._map(platform.flash, unicorn.UC_PROT_EXEC)
            self._map(platform.ram, unicorn.UC_PROT_WRITE)
        self.unicorn.mem_write(platform.ram.start, b"\xa5" * len(platform.ram))  # RAM wakes up dirty
        self.unicorn.mem_write(platform.flash.start, flash)
        self._first_state = self.unicorn.context_save()

    @abstractmethod
    def _create(self, platform: Platform) -> Any: ...

    def _map(self, region: range, protection: int) -> None:
        """Map the pages that hold a region, unless the platform has put other memory there."""
        pages = range(region.start - region.start % _PAGE, round_up(region.stop, _PAGE))
        if not any(pages.start < other.stop and other.start < pages.stop for other in self._mapped):
            self.unicorn.mem_map(pages.start, len(pages), unicorn.UC_PROT_READ | protection)
            self._mapped.append(pages)

    @property
    def pc(self) -> int:
        return int(self.unicorn.reg_read(self.REGISTERS[PC]))

    def reset(self) -> int:
        """Reset the registers, and return the address to run from."""
        self.unicorn.context_restore(self._first_state)
        return self._platform.entry or 0

    def run(self, start: int, count: int) -> None:
        self.unicorn.emu_start(start | self._MODE_BIT, SYSTEM_MEMORY.start, count=count)

    def registers(self) -> tuple[int, ...]:
        return tuple(self.unicorn.reg_read_batch(self.REGISTERS))

    def snapshot(self) -> Snapshot:
        ram = self._platform.ram
        return Snapshot(self.registers(), self._status(), bytes(self.unicorn.mem_read(ram.start, len(ram))))

    def _status(self) -> int:
        return 0


class Rv32Cpu(Cpu):
    """An RV32 core."""

    #: The RISC-V number of the register in each slot. A slot that has none reads x0.
    _NUMBERS: ClassVar = {slot: x for x, slot in SLOTS.items()}
    REGISTERS: ClassVar = [
        riscv.UC_RISCV_REG_X0 + x for x in map(_NUMBERS.get, range(INTEGER_SLOTS), [0] * INTEGER_SLOTS)
    ]
    REGISTERS[PC] = riscv.UC_RISCV_REG_PC

    def _create(self, platform: Platform) -> Any:
        return new_unicorn(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)

    def run(self, start: int, count: int) -> None:
        """Unicorn lacks `mcountinhibit`, which only stops counters. A write to it ends the run early."""
        try:
            super().run(start, count)
        except unicorn.UcError as error:
            if error.errno != unicorn.UC_ERR_EXCEPTION:
                raise
            trapped = self.pc - 4  # Unicorn has stepped over it
            offset = trapped - self._platform.flash.start
            word = int.from_bytes(self._flash[offset : offset + 4], "little")
            has_register = self._platform.chip in _CHIPS_WITH_MCOUNTINHIBIT
            if not has_register or word & _ALL_BUT_SOURCE != _WRITE_MCOUNTINHIBIT:
                self.unicorn.reg_write(riscv.UC_RISCV_REG_PC, trapped)
                raise


class ArmCpu(Cpu):
    """A Cortex-M0 or M4 core."""

    REGISTERS: ClassVar = [
        *range(arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R12 + 1),
        arm.UC_ARM_REG_SP,
        arm.UC_ARM_REG_LR,
        arm.UC_ARM_REG_PC,
    ]
    #: The two slots after the PC hold no register, so what is read for them is ignored.
    _WITH_FPU: ClassVar = [*REGISTERS, *REGISTERS[:2], *range(arm.UC_ARM_REG_S0, arm.UC_ARM_REG_S31 + 1)]
    _MODE_BIT = 1

    def __init__(self, platform: Platform, flash: bytes) -> None:
        super().__init__(platform, flash)
        self._map(SYSTEM_MEMORY, unicorn.UC_PROT_EXEC)
        if platform.chip in ("stm32f3", "stm32f4"):
            self._map(_CORE_MEMORY, unicorn.UC_PROT_WRITE)

    def _create(self, platform: Platform) -> Any:
        model = arm.UC_CPU_ARM_CORTEX_M0 if platform.processor.is_armv6m else arm.UC_CPU_ARM_CORTEX_M4
        return new_unicorn(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, model)

    def reset(self) -> int:
        super().reset()
        platform = self._platform
        table = 0 if platform.entry is None else platform.entry - platform.flash.start
        stack, start = struct.unpack_from("<II", self._flash, table)
        self.unicorn.reg_write(arm.UC_ARM_REG_SP, stack & ~3)
        return int(start)

    def registers(self) -> tuple[int, ...]:
        return tuple(
            self.unicorn.reg_read_batch(self._WITH_FPU if self._platform.has_fpu else self.REGISTERS)
        )

    def _status(self) -> int:
        return int(self.unicorn.reg_read(arm.UC_ARM_REG_XPSR) & _APSR_BITS)

    def interrupt(self, table: int, vector: int, run: Callable[[int], None]) -> None:
        """Run a handler as the core would, on the same stack, and leave no mark on the registers."""
        core = self.unicorn
        flash = self._platform.flash
        if core.reg_read(arm.UC_ARM_REG_PRIMASK):
            return
        table = table if table in flash or table in self._platform.ram else flash.start
        (handler,) = struct.unpack("<I", core.mem_read((table & -_VECTOR_TABLE_ALIGNMENT) + 4 * vector, 4))
        interrupted = core.context_save()
        core.reg_write(arm.UC_ARM_REG_SP, (core.reg_read(arm.UC_ARM_REG_SP) - _INTERRUPT_FRAME_BYTES) & ~7)
        core.reg_write(arm.UC_ARM_REG_LR, SYSTEM_MEMORY.start | 1)
        core.reg_write(arm.UC_ARM_REG_XPSR, _THUMB)
        run(handler)
        core.context_restore(interrupted)


CORES: dict[str, type[Cpu]] = {"thumb": ArmCpu, "rv32": Rv32Cpu}
