"""The clocks, watchdog, PIO controllers and UART0 of the ATSAM4S."""

from typing import ClassVar

from . import memory_maps
from .base import Chip, bit_of, field_of

# Registers have the names of the data sheet.
_WDT_MR, _EEFC_FMR, _EEFC_FSR = 0x400E_1454, 0x400E_0A00, 0x400E_0A08
_PCSR0, _MOR, _PLLAR, _PLLBR, _MCKR, _PMC_SR = (
    0x400E_0400 + at for at in (0x18, 0x20, 0x28, 0x2C, 0x30, 0x68)
)
_PSR, _OSR, _ODSR, _PDSR, _ABCDSR1, _ABCDSR2, _OWSR = (
    0x400E_0E00 + at for at in (0x08, 0x18, 0x38, 0x3C, 0x70, 0x74, 0xA8)
)
_UART_CR, _UART_MR, _BRGR = 0x400E_0600, 0x400E_0604, 0x400E_0620
#: How far the registers of PIOA, PIOB and PIOC lie from those of PIOA.
_PORTS = (0, 0x200, 0x400)
#: Each of these follows a register that sets its bits and one that clears them.
_SET_AND_CLEARED = (_PCSR0, *(at + port for at in (_PSR, _OSR, _ODSR, _OWSR) for port in _PORTS))
#: Bits of MOR, which takes a write only with the key in its third byte.
_CRYSTAL, _BYPASS, _SELECT, _KEY = 1, 2, 1 << 24, 0x37
#: Bits of UART_CR that reset, enable and disable the receiver (False) and the transmitter (True).
_UART_CONTROL_BITS = {False: (0x04, 0x10, 0x20), True: (0x08, 0x40, 0x80)}
#: Bits of UART_MR: those of the channel mode and parity, and their value for a normal line without parity.
_UART_FORMAT, _NO_PARITY = 0xC800, 0x800
_WATCHDOG_DISABLED = 0x8000
#: Bits of EEFC_FMR.
_LOOP_OPTIMISATION, _WAIT_STATES = 1 << 26, 15 << 8
_RX_PIN, _TX_PIN, _TRIGGER_PIN, _UART_CLOCK = 9, 10, 7, 8
_SOURCES = ("the slow clock", "the internal oscillator", "PLL A", "PLL B")


class Sam4s(Chip):
    """The ATSAM4S, as on the Husky's target."""

    MEMORY_MAP = memory_maps.SAM4S
    TRIGGER_REGISTERS = (_ODSR - 8, _ODSR - 4, 0)
    _RESET_VALUES: ClassVar = {
        _WDT_MR: 0x3FFF_2FFF,
        _EEFC_FMR: _LOOP_OPTIMISATION,
        _EEFC_FSR: 1,
        _MOR: 8,
        _MCKR: 1,
        _PSR: 0xFFFF_FFFF,
    }
    _CLOCK_STATUS = _PMC_SR
    _UART = "UART0"
    _STATUS, _RECEIVED, _TO_SEND = 0x400E_0614, 0x400E_0618, 0x400E_061C
    _READY, _HAS_BYTE = (1 << 1) | (1 << 9), 1

    def reset(self) -> None:
        super().reset()
        self._enabled = {False: False, True: False}  # the receiver and the transmitter
        self._watchdog_set = False

    def _read(self, address: int) -> int:
        if address - _PDSR in _PORTS:  # nothing outside drives a pin
            return self.get(address - _PDSR + _ODSR)
        if address != _PMC_SR:
            return self.get(address)
        main = bool(self._main_hz())
        bits = {
            0: bool(self.get(_MOR) & _BYPASS),  # the external clock is stable
            1: main,  # PLL A is locked
            2: main,  # PLL B is locked
            3: bool(self._core_hz()),  # the master clock is ready
            16: main,  # the main clock's source is selected
            17: True,  # the internal oscillator is stable
        }
        return sum(1 << bit for bit, is_set in bits.items() if is_set)

    def _write(self, address: int, value: int) -> None:
        registers = self._registers
        if address + 8 in _SET_AND_CLEARED:
            registers[address + 8] = self.get(address + 8) | value
        elif address + 4 in _SET_AND_CLEARED:
            registers[address + 4] = self.get(address + 4) & ~value
        elif address - _ODSR in _PORTS:
            writable = self.get(address - _ODSR + _OWSR)
            registers[address] = (self.get(address) & ~writable) | (value & writable)
        elif address == _UART_CR:
            for sending, (reset, enable, disable) in _UART_CONTROL_BITS.items():
                was = self._enabled[sending] and not value & reset
                self._enabled[sending] = bool(was or value & enable) and not value & disable
        elif address == _MOR:
            if field_of(value, 16, 8) == _KEY:
                registers[_MOR] = value & ~0xFF_0000
        elif address != _WDT_MR or not self._watchdog_set:  # that one can be written once
            registers[address] = value
            self._watchdog_set |= address == _WDT_MR

    def _main_hz(self) -> float:
        """There is no crystal, only the scope's clock."""
        oscillators = self.get(_MOR)
        if oscillators & _SELECT:
            return self.clock_hz if oscillators & (_CRYSTAL | _BYPASS) == _BYPASS else 0
        return 4e6 * (1 + field_of(oscillators, 4, 2))  # the internal one: 4, 8 or 12 MHz

    def _core_hz(self) -> float:
        master = self.get(_MCKR)
        source = field_of(master, 0, 2)  # an index into _SOURCES
        hz = self._main_hz() if source else 32_000
        if source >= 2:
            pll = self.get(_PLLAR if source == 2 else _PLLBR)
            multiplier = field_of(pll, 16, 11) + 1
            divider = field_of(pll, 0, 8)
            if not divider:
                return 0
            hz *= multiplier / divider
            if bit_of(master, 10 + source):  # PLLADIV2 or PLLBDIV2
                hz /= 2
        prescaler = field_of(master, 4, 3)
        return hz / (3 if prescaler == 7 else 1 << prescaler)

    def _source(self) -> str:
        source = self.get(_MCKR) & 3
        return "the scope's clock" if source == 1 and self.get(_MOR) & _SELECT else _SOURCES[source]

    def _baud(self) -> float:
        return self._core_hz() / (16 * self.get(_BRGR)) if self.get(_BRGR) else 0

    def _trigger_level(self) -> bool:
        return bool(bit_of(self.get(_ODSR), _TRIGGER_PIN)) and not self.trigger_fault()

    def trigger_fault(self) -> str | None:
        driven = bit_of(self.get(_PSR) & self.get(_OSR), _TRIGGER_PIN)
        return None if driven else f"the trigger pin PA{_TRIGGER_PIN} is not an output"

    def _uart_fault(self, sending: bool) -> str | None:
        if not bit_of(self.get(_PCSR0), _UART_CLOCK):
            return "UART0's clock is off"
        pin = _TX_PIN if sending else _RX_PIN
        if bit_of(self.get(_PSR) | self.get(_ABCDSR1) | self.get(_ABCDSR2), pin):
            return f"PA{pin} is not given to peripheral A"
        if not self._enabled[sending] or self.get(_UART_MR) & _UART_FORMAT != _NO_PARITY:
            return "UART0 is not enabled in both directions for 8N1"
        return None

    def setup_fault(self) -> str | None:
        if not self.get(_WDT_MR) & _WATCHDOG_DISABLED:
            return "the watchdog is running, and would reset the chip"
        if self.get(_EEFC_FMR) & (_LOOP_OPTIMISATION | _WAIT_STATES):
            return "the flash has wait states or its loop optimisation, which misaligns traces"
        return super().setup_fault()
