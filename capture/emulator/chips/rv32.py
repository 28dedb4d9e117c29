"""The RISC-V targets: NewAE's NEORV32 and Ibex bitstreams, and the FE310."""

from abc import abstractmethod
from typing import ClassVar

from . import memory_maps
from .base import Chip, bit_of, field_of

_TOP_BIT = 1 << 31


class _Rv32Chip(Chip):
    """A RISC-V chip, whose registers keep what is written. Each has its own sign that no byte has come."""

    _RESET_VALUES: ClassVar = {}
    _GPIO_OUTPUT: ClassVar[int]
    _TRIGGER_PIN: ClassVar[int]
    _UART = "the UART"
    _STATUS = -1  # no address, since `_poll` gives the status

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
        return bool(bit_of(self.get(self._GPIO_OUTPUT), self._TRIGGER_PIN)) and not self.trigger_fault()

    def trigger_fault(self) -> str | None:
        return None

    def _uart_fault(self, sending: bool) -> str | None:
        return None

    def _core_hz(self) -> float:
        return self.clock_hz

    def _source(self) -> str:
        return "the scope's clock"


class Neorv32(_Rv32Chip):
    """NewAE's NEORV32 bitstream."""

    IS_SOFT = True
    MEMORY_MAP = memory_maps.NEORV32
    PERIPHERALS = (range(0xFFFF_F000, 1 << 32),)
    _CONTROL, _CLOCK_HZ = 0xFFFF_FFA0, 0xFFFF_FFE0
    _RECEIVED = _TO_SEND = 0xFFFF_FFA4
    _GPIO_OUTPUT, _TRIGGER_PIN = 0xFFFF_FFC8, 1
    TRIGGER_REGISTERS = (_GPIO_OUTPUT, 0, 0)
    _UART_ENABLE_BIT = 28
    _PRESCALERS = (2, 4, 8, 64, 128, 1024, 2048, 4096)
    #: The boot loader leaves the UART on, at 19,200 baud.
    _RESET_VALUES: ClassVar = {_CONTROL: (1 << _UART_ENABLE_BIT) | 191, _CLOCK_HZ: 7_372_800}
    #: The registers of all its peripherals. Those from `_CLOCK_HZ` up describe the core, and cannot change.
    _ALL_REGISTERS = range(0xFFFF_FE00, 1 << 32)

    def write(self, address: int, value: int, mask: int = 0xFFFF_FFFF) -> None:
        """Its usual start-up code clears every register. That leaves a peripheral without a model off."""
        stays_off = not value and address in self._ALL_REGISTERS and not self.MEMORY_MAP.models(address)
        if not stays_off and address < self._CLOCK_HZ:
            super().write(address, value, mask)

    def _poll(self, address: int, has_byte: bool) -> int | None:
        if address != self._RECEIVED:
            return None
        return _TOP_BIT if has_byte else 0

    def _uart_fault(self, sending: bool) -> str | None:
        return None if bit_of(self.get(self._CONTROL), self._UART_ENABLE_BIT) else "the UART is not enabled"

    def _baud(self) -> float:
        control = self.get(self._CONTROL)
        prescaler = self._PRESCALERS[field_of(control, 24, 3)]
        divisor = field_of(control, 0, 12) + 1
        return self.clock_hz / prescaler / divisor


class Ibex(_Rv32Chip):
    """NewAE's Ibex bitstream."""

    IS_SOFT = True
    MEMORY_MAP = memory_maps.IBEX
    PERIPHERALS = (range(0x8000_0000, 0x8000_5000),)
    _RECEIVED, _TO_SEND, _UART_STATUS = 0x8000_1000, 0x8000_1004, 0x8000_1008
    _RECEIVER_EMPTY = 1
    _GPIO_OUTPUT, _TRIGGER_PIN = 0x8000_0000, 0
    TRIGGER_REGISTERS = (_GPIO_OUTPUT, 0, 0)

    def _poll(self, address: int, has_byte: bool) -> int | None:
        if address != self._UART_STATUS:
            return None
        return 0 if has_byte else self._RECEIVER_EMPTY

    def _baud(self) -> float:
        """The divisor is fixed, to give 115,200 baud from 50 MHz."""
        return 115_200 * self.clock_hz / 50e6


class Fe310(_Rv32Chip):
    """SiFive's FE310."""

    MEMORY_MAP = memory_maps.FE310
    PERIPHERALS = (range(0x1000_0000, 0x1004_0000),)
    _RING, _CRYSTAL, _PLL, _PLL_DIVIDER = range(0x1000_8000, 0x1000_8010, 4)
    _OUTPUT_ENABLE, _GPIO_OUTPUT = 0x1001_2008, 0x1001_200C
    _FUNCTION_ENABLE, _FUNCTION_SELECT = 0x1001_2038, 0x1001_203C
    _TO_SEND, _RECEIVED, _SEND_CONTROL, _RECEIVE_CONTROL = range(0x1001_3000, 0x1001_3010, 4)
    _PENDING, _DIVISOR = 0x1001_3014, 0x1001_3018
    _TRIGGER_PIN = 13
    _CLOCK_STATUS = _CRYSTAL
    TRIGGER_REGISTERS = (_GPIO_OUTPUT, 0, 0)
    _RESET_VALUES: ClassVar = {_RING: 3 << 30, _CRYSTAL: 1 << 30, _PLL: 0x6_0DF1, _PLL_DIVIDER: 1 << 8}
    _RING_HZ = 13.8e6
    _OSCILLATOR_ENABLE_BIT = 30
    _PLL_SELECT_BIT, _PLL_FROM_CRYSTAL_BIT, _PLL_BYPASS_BIT = 16, 17, 18
    _UNDIVIDED_BIT = 8
    _RX_PIN, _TX_PIN = 16, 17

    def _poll(self, address: int, has_byte: bool) -> int | None:
        if address != self._RECEIVED:
            return None
        return 0 if has_byte else _TOP_BIT

    def _read(self, address: int) -> int:
        """The crystal's top bit says that it is ready, and the PLL's that it is locked."""
        if address == self._PENDING:
            return self._pending_interrupts()
        ready = address == self._PLL or (address == self._CRYSTAL and bool(self._crystal_hz()))
        return (self.get(address) | _TOP_BIT) if ready else self.get(address)

    def _pending_interrupts(self) -> int:
        """Bit 0 says that fewer bytes wait to be sent than a mark, and bit 1 that more have come than one."""
        send_mark, receive_mark = (
            field_of(self.get(control), 16, 3) for control in (self._SEND_CONTROL, self._RECEIVE_CONTROL)
        )
        is_below = send_mark > 0  # a byte is sent at once
        is_above = len(self.to_target) > receive_mark
        return int(is_below) | (int(is_above) << 1)

    def _crystal_hz(self) -> float:
        return self.clock_hz if bit_of(self.get(self._CRYSTAL), self._OSCILLATOR_ENABLE_BIT) else 0

    def _uses_crystal(self) -> bool:
        pll = self.get(self._PLL)
        return bool(bit_of(pll, self._PLL_SELECT_BIT) and bit_of(pll, self._PLL_FROM_CRYSTAL_BIT))

    def _core_hz(self) -> float:
        pll = self.get(self._PLL)
        if not bit_of(pll, self._PLL_SELECT_BIT):
            return self._RING_HZ
        hz = self._crystal_hz() if self._uses_crystal() else self._RING_HZ
        if not bit_of(pll, self._PLL_BYPASS_BIT):
            input_divider = field_of(pll, 0, 3) + 1
            multiplier = 2 * (field_of(pll, 4, 6) + 1)
            output_divider = 1 << field_of(pll, 10, 2)
            hz *= multiplier / input_divider / output_divider
        divider = self.get(self._PLL_DIVIDER)
        if bit_of(divider, self._UNDIVIDED_BIT):
            return hz
        return hz / (2 * (field_of(divider, 0, 6) + 1))

    def _source(self) -> str:
        return "the scope's clock" if self._uses_crystal() else "the ring oscillator"

    def _baud(self) -> float:
        return self._core_hz() / (self.get(self._DIVISOR) + 1)

    def trigger_fault(self) -> str | None:
        driven = bit_of(self.get(self._OUTPUT_ENABLE) & ~self.get(self._FUNCTION_ENABLE), self._TRIGGER_PIN)
        return None if driven else f"the trigger pin, GPIO {self._TRIGGER_PIN}, is not an output"

    def _uart_fault(self, sending: bool) -> str | None:
        pin = self._TX_PIN if sending else self._RX_PIN
        if not bit_of(self.get(self._FUNCTION_ENABLE) & ~self.get(self._FUNCTION_SELECT), pin):
            return f"GPIO {pin} is not given to the UART"
        if not self.get(self._SEND_CONTROL if sending else self._RECEIVE_CONTROL) & 1:
            return "the UART is not enabled in both directions"
        return None
