"""The RISC-V targets: NewAE's NEORV32 and Ibex bitstreams, and the FE310."""

from abc import abstractmethod
from typing import ClassVar

from . import memory_maps
from .base import Chip

_TOP_BIT = 1 << 31


class _Rv32Chip(Chip):
    """Modelled registers keep what is written. Each chip says for itself that no byte has come."""

    _RESET_VALUES: ClassVar = {}
    _GPIO_OUTPUT: ClassVar[int]
    _TRIGGER_PIN: ClassVar[int]
    _UART = "the UART"
    _STATUS = -1

    def read(self, address: int) -> int:
        if (answer := self._poll(address, bool(self.to_target))) is None:
            return super().read(address)
        self._empty_polls = 0 if self.to_target else self._empty_polls + 1
        return answer | (super().read(address) if address == self._RECEIVED else 0)

    @abstractmethod
    def _poll(self, address: int, has_byte: bool) -> int | None:
        """The status bits, if this is the register that tells whether a byte has come."""

    def _read(self, address: int) -> int:
        return self.get(address)

    def _write(self, address: int, value: int) -> None:
        self._registers[address] = value

    def _trigger_level(self) -> bool:
        return bool(self.get(self._GPIO_OUTPUT) >> self._TRIGGER_PIN & 1) and not self.trigger_fault()

    def trigger_fault(self) -> str | None:
        return None

    def _uart_fault(self, sending: bool) -> str | None:
        return None

    def _core_hz(self) -> float:
        return self.clock_hz

    def _source(self) -> str:
        return "the scope's clock"


class Neorv32(_Rv32Chip):
    IS_SOFT = True
    MEMORY_MAP = memory_maps.NEORV32
    PERIPHERALS = (range(0xFFFF_F000, 1 << 32),)
    _CONTROL, _CLOCK_HZ = 0xFFFF_FFA0, 0xFFFF_FFE0
    _RECEIVED = _TO_SEND = 0xFFFF_FFA4
    _GPIO_OUTPUT, _TRIGGER_PIN = 0xFFFF_FFC8, 1
    TRIGGER_REGISTERS = (_GPIO_OUTPUT, 0, 0)
    #: The boot loader leaves the UART on, at 19,200 baud.
    _RESET_VALUES: ClassVar = {_CONTROL: 1 << 28 | 191, _CLOCK_HZ: 7_372_800}

    def _poll(self, address: int, has_byte: bool) -> int | None:
        return _TOP_BIT * has_byte if address == self._RECEIVED else None

    def _uart_fault(self, sending: bool) -> str | None:
        return None if self.get(self._CONTROL) >> 28 & 1 else "the UART is not enabled"

    def _baud(self) -> float:
        control = self.get(self._CONTROL)
        return (
            self.clock_hz / (2, 4, 8, 64, 128, 1024, 2048, 4096)[control >> 24 & 7] / ((control & 0xFFF) + 1)
        )


class Ibex(_Rv32Chip):
    IS_SOFT = True
    MEMORY_MAP = memory_maps.IBEX
    PERIPHERALS = (range(0x8000_0000, 0x8000_5000),)
    _RECEIVED, _TO_SEND, _UART_STATUS = 0x8000_1000, 0x8000_1004, 0x8000_1008
    _GPIO_OUTPUT, _TRIGGER_PIN = 0x8000_0000, 0
    TRIGGER_REGISTERS = (_GPIO_OUTPUT, 0, 0)

    def _poll(self, address: int, has_byte: bool) -> int | None:
        return int(not has_byte) if address == self._UART_STATUS else None

    def _baud(self) -> float:
        return 115_200 * self.clock_hz / 50e6


class Fe310(_Rv32Chip):
    MEMORY_MAP = memory_maps.FE310
    PERIPHERALS = (range(0x1000_0000, 0x1004_0000),)
    _RING, _CRYSTAL, _PLL, _PLL_DIVIDER = range(0x1000_8000, 0x1000_8010, 4)
    _OUTPUT_ENABLE, _GPIO_OUTPUT, _FUNCTION_ENABLE, _FUNCTION_SELECT = (
        0x1001_2008,
        0x1001_200C,
        0x1001_2038,
        0x1001_203C,
    )
    _TO_SEND, _RECEIVED, _SEND_CONTROL, _RECEIVE_CONTROL = range(0x1001_3000, 0x1001_3010, 4)
    _DIVISOR, _TRIGGER_PIN = 0x1001_3018, 13
    TRIGGER_REGISTERS = (_GPIO_OUTPUT, 0, 0)
    _RESET_VALUES: ClassVar = {_RING: 3 << 30, _PLL: 0x6_0DF1, _PLL_DIVIDER: 1 << 8}
    _RING_HZ = 13.8e6

    def _poll(self, address: int, has_byte: bool) -> int | None:
        return _TOP_BIT * (not has_byte) if address == self._RECEIVED else None

    def _read(self, address: int) -> int:
        """The crystal's top bit says that it is ready, and the PLL's that it is locked."""
        ready = address == self._PLL or (address == self._CRYSTAL and bool(self._crystal_hz()))
        return self.get(address) | _TOP_BIT * ready

    def _crystal_hz(self) -> float:
        return self.clock_hz * (self.get(self._CRYSTAL) >> 30 & 1)

    def _uses_crystal(self) -> bool:
        return self.get(self._PLL) >> 16 & 3 == 3

    def _core_hz(self) -> float:
        pll, divider = self.get(self._PLL), self.get(self._PLL_DIVIDER)
        if not pll >> 16 & 1:
            return self._RING_HZ
        hz = self._crystal_hz() if self._uses_crystal() else self._RING_HZ
        if not pll >> 18 & 1:
            hz *= 2 * ((pll >> 4 & 63) + 1) / ((pll & 7) + 1) / (1 << (pll >> 10 & 3))
        return hz if divider >> 8 & 1 else hz / (2 * ((divider & 63) + 1))

    def _source(self) -> str:
        return "the scope's clock" if self._uses_crystal() else "the ring oscillator"

    def _baud(self) -> float:
        return self._core_hz() / (self.get(self._DIVISOR) + 1)

    def trigger_fault(self) -> str | None:
        driven = (self.get(self._OUTPUT_ENABLE) & ~self.get(self._FUNCTION_ENABLE)) >> self._TRIGGER_PIN & 1
        return None if driven else f"the trigger pin, GPIO {self._TRIGGER_PIN}, is not an output"

    def _uart_fault(self, sending: bool) -> str | None:
        pin = 16 + sending
        if not (self.get(self._FUNCTION_ENABLE) & ~self.get(self._FUNCTION_SELECT)) >> pin & 1:
            return f"GPIO {pin} is not given to the UART"
        if not self.get(self._SEND_CONTROL if sending else self._RECEIVE_CONTROL) & 1:
            return "the UART is not enabled in both directions"
        return None
