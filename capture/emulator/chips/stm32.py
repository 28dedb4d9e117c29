"""The clocks, GPIO ports and USART1 of the STM32F030, F303 and F405, and the F405's random generator."""

import random
from abc import abstractmethod
from typing import ClassVar

from . import memory_maps
from .base import Chip
from .timers import SYST_CSR

_HSION, _HSEON, _HSERDY, _HSEBYP, _PLLON, _PLLRDY = (1 << bit for bit in (0, 16, 17, 18, 24, 25))
_RE, _TE, _EIGHT_SAMPLES = 1 << 2, 1 << 3, 1 << 15
_MODER, _IDR, _ODR, _BSRR, _AFRH, _GPIO_BRR = 0x00, 0x10, 0x14, 0x18, 0x24, 0x28
_PORT_BYTES, _MOST_PORTS = 0x400, 9
_TX_PIN, _RX_PIN = 9, 10
_SOURCES = ("the internal oscillator", "the scope's clock", "the PLL")


class _Stm32(Chip):
    _UART = "USART1"
    _HAS_BYTE = 1 << 5
    _INTERNAL_HZ: ClassVar[int]
    _TRIGGER_PIN: ClassVar[int] = 12
    _ALTERNATE: ClassVar[int] = 7
    #: Addresses.
    _RCC_CR: ClassVar[int]
    _RCC_CFGR: ClassVar[int]
    _FLASH_ACR: ClassVar[int]
    _GPIOA: ClassVar[int]
    _CR1: ClassVar[int]
    _BRR: ClassVar[int]
    #: Registers whose bit 1 says that the oscillator that bit 0 starts is ready.
    _OSCILLATORS: ClassVar[tuple[int, ...]]
    #: By a peripheral's first address: its name, and the register and bit that give it a clock.
    _GATES: ClassVar[dict[int, tuple[str, int, int]]]
    #: Bits of CR1: the enable, and those for word length and parity.
    _UE: ClassVar[int]
    _FORMAT: ClassVar[int]
    #: The lowest bit of the prescaler of USART1's bus.
    _BUS_PRESCALER: ClassVar[int]

    def _clocked(self, address: int) -> bool:
        gate = self._GATES.get(address & ~0x3FF)
        return gate is None or bool(self.get(gate[1]) >> gate[2] & 1)

    def _is_gpio(self, address: int, register: int) -> bool:
        """Whether `address` is that register of any port."""
        port, offset = divmod(address - self._GPIOA, _PORT_BYTES)
        return 0 <= port < _MOST_PORTS and offset == register

    def _read(self, address: int) -> int:
        if self._is_gpio(address, _IDR):  # nothing outside drives a pin
            address += _ODR - _IDR
        return self.get(address) if self._clocked(address) else 0

    def _write(self, address: int, value: int) -> None:
        registers = self._registers
        if not self._clocked(address):
            return
        if address == self._RCC_CR:
            if self.get(address) & value & _HSEON:  # the bypass cannot change while the oscillator is on
                value = value & ~_HSEBYP | self.get(address) & _HSEBYP
            value = value & ~(2 | _HSERDY | _PLLRDY) | 2 * (value & _HSION)
            # There is no crystal, only the scope's clock.
            registers[address] = value | _HSERDY * bool(value & _HSEON and value & _HSEBYP and self.clock_hz)
            registers[address] |= _PLLRDY * bool(value & _PLLON and self._pll_hz())
        elif address == self._RCC_CFGR:
            ready = self.get(self._RCC_CR) & (2, _HSERDY, _PLLRDY, 0)[value & 3]
            registers[address] = value & ~0xC | ((value & 3) << 2 if ready else self.get(address) & 0xC)
        elif address in self._OSCILLATORS:
            registers[address] = value & ~2 | 2 * (value & 1)
        elif self._is_gpio(address, _BSRR):
            output = address - _BSRR + _ODR
            registers[output] = self.get(output) & ~(value >> 16) | value & 0xFFFF
        else:
            registers[address] = value

    def _external_hz(self) -> int:
        return self.clock_hz if self.get(self._RCC_CR) & _HSERDY else 0

    @abstractmethod
    def _pll_hz(self) -> float: ...

    def _source(self) -> str:
        return _SOURCES[self.get(self._RCC_CFGR) >> 2 & 3]

    def _system_hz(self) -> float:
        return (self._INTERNAL_HZ, self._external_hz(), self._pll_hz())[self.get(self._RCC_CFGR) >> 2 & 3]

    def _core_hz(self) -> float:
        prescaler = self.get(self._RCC_CFGR) >> 4 & 15
        return self._system_hz() / (1 << max(prescaler - 7, 0) + (prescaler >= 12))

    def _uart_hz(self) -> float:
        return self._core_hz() / (1 << max((self.get(self._RCC_CFGR) >> self._BUS_PRESCALER & 7) - 3, 0))

    def _baud(self) -> float:
        divisor = self.get(self._BRR)
        if self.get(self._CR1) & _EIGHT_SAMPLES:
            divisor = (divisor & ~15) // 2 + (divisor & 7)
        return self._uart_hz() / divisor if divisor else 0

    def _mode(self, pin: int) -> int:
        return self.get(self._GPIOA + _MODER) >> 2 * pin & 3

    def _trigger_level(self) -> bool:
        return bool(self.get(self._GPIOA + _ODR) >> self._TRIGGER_PIN & 1) and not self.trigger_fault()

    def trigger_fault(self) -> str | None:
        if not self._clocked(self._GPIOA):
            return "GPIOA's clock is off"
        pin = self._TRIGGER_PIN
        return None if self._mode(pin) == 1 else f"the trigger pin PA{pin} is not an output"

    def _uart_fault(self, sending: bool) -> str | None:
        for base in (self._CR1 & ~0x3FF, self._GPIOA):
            if not self._clocked(base):
                return f"{self._GATES[base][0]}'s clock is off"
        pin, direction = (_TX_PIN, _TE) if sending else (_RX_PIN, _RE)
        if self._mode(pin) != 2 or self.get(self._GPIOA + _AFRH) >> 4 * (pin - 8) & 15 != self._ALTERNATE:
            return f"PA{pin} is not in alternate function {self._ALTERNATE}"
        if self.get(self._CR1) & (self._UE | direction | self._FORMAT) != self._UE | direction:
            return "USART1 is not enabled in both directions for 8N1"
        return None

    def setup_fault(self) -> str | None:
        if self.get(self._FLASH_ACR) & 7:
            return "the flash has wait states"
        if self.get(self._GPIOA + _MODER) >> 26 & 15 != 0b1010:
            return "PA13 and PA14 no longer carry the debug port"
        return super().setup_fault()


class Stm32f3(_Stm32):
    MEMORY_MAP = memory_maps.STM32F0_F3
    _INTERNAL_HZ = 8_000_000
    _RCC_CR, _RCC_CFGR, _FLASH_ACR, _GPIOA = 0x4002_1000, 0x4002_1004, 0x4002_2000, 0x4800_0000
    _RCC_CFGR2, _RCC_CFGR3 = 0x4002_102C, 0x4002_1030
    _CR1, _BRR, _STATUS, _RECEIVED, _TO_SEND = (0x4001_3800 + at for at in (0x00, 0x0C, 0x1C, 0x24, 0x28))
    _OSCILLATORS = (0x4002_1024, 0x4002_1034)
    _GATES: ClassVar = {_GPIOA: ("GPIOA", 0x4002_1014, 17), _CR1: ("USART1", 0x4002_1018, 14)}
    _RESET_VALUES: ClassVar = {_RCC_CR: 0x83, 0x4002_1014: 0x14, _FLASH_ACR: 0x30, _GPIOA: 0xA800_0000}
    _READY = 1 << 6 | 1 << 7 | 1 << 21 | 1 << 22  # and both directions acknowledge that they are enabled
    _UE, _FORMAT, _BUS_PRESCALER = 1, 1 << 28 | 1 << 12 | 1 << 10, 11
    TRIGGER_REGISTERS = (_GPIOA + _BSRR, 0, 0)

    def _write(self, address: int, value: int) -> None:
        if self._is_gpio(address, _GPIO_BRR):
            address, value = address - _GPIO_BRR + _BSRR, value << 16
        if address != self._BRR or not self.get(self._CR1) & self._UE:  # the divisor is locked while enabled
            super()._write(address, value)

    def _pll_hz(self) -> float:
        settings = self.get(self._RCC_CFGR)
        external = self._external_hz() / (1 + (self.get(self._RCC_CFGR2) & 15 | settings >> 17 & 1))
        return (external if settings >> 16 & 1 else self._INTERNAL_HZ / 2) * min(
            (settings >> 18 & 15) + 2, 16
        )

    def _uart_hz(self) -> float:
        return (super()._uart_hz(), self._system_hz(), 32_768, self._INTERNAL_HZ)[
            self.get(self._RCC_CFGR3) & 3
        ]


class Stm32f0(Stm32f3):
    _TRIGGER_PIN, _ALTERNATE, _BUS_PRESCALER = 7, 1, 8
    _RESET_VALUES: ClassVar = {**Stm32f3._RESET_VALUES, Stm32f3._GPIOA: 0x2800_0000}
    TRIGGER_REGISTERS = (Stm32f3._GPIOA + _BSRR, SYST_CSR, 0)


class Stm32f4(_Stm32):
    MEMORY_MAP = memory_maps.STM32F4
    _INTERNAL_HZ = 16_000_000
    _RCC_CR, _RCC_CFGR, _FLASH_ACR, _GPIOA = 0x4002_3800, 0x4002_3808, 0x4002_3C00, 0x4002_0000
    _RCC_PLLCFGR, _RNG_CR, _RNG_SR, _RNG_DR = 0x4002_3804, 0x5006_0800, 0x5006_0804, 0x5006_0808
    _CR1, _BRR, _STATUS, _RECEIVED, _TO_SEND = (0x4001_1000 + at for at in (0x0C, 0x08, 0x00, 0x04, 0x04))
    _OSCILLATORS = (0x4002_3874,)
    _GATES: ClassVar = {
        _GPIOA: ("GPIOA", 0x4002_3830, 0),
        _STATUS: ("USART1", 0x4002_3844, 4),
        _RNG_CR: ("the random generator", 0x4002_3834, 6),
    }
    _RESET_VALUES: ClassVar = {_RCC_CR: 0x83, _RCC_PLLCFGR: 0x2400_3010, _GPIOA: 0xA800_0000}
    _READY = 1 << 6 | 1 << 7
    _UE, _FORMAT, _BUS_PRESCALER = 1 << 13, 1 << 12 | 1 << 10, 13
    TRIGGER_REGISTERS = (_GPIOA + _BSRR, 0, 0)

    def __init__(self, clock_hz: int, baud: int, seed: int = 0) -> None:
        super().__init__(clock_hz, baud, seed)
        self._random = random.Random(seed)

    def _oscillator_hz(self) -> float:
        """Inside the PLL, before its two dividers."""
        settings = self.get(self._RCC_PLLCFGR)
        source = self._external_hz() if settings >> 22 & 1 else self._INTERNAL_HZ
        return source * (settings >> 6 & 511) / (settings & 63) if settings & 62 else 0

    def _pll_hz(self) -> float:
        return self._oscillator_hz() / (2 + 2 * (self.get(self._RCC_PLLCFGR) >> 16 & 3))

    def _read(self, address: int) -> int:
        if address not in (self._RNG_SR, self._RNG_DR):
            return super()._read(address)
        if not (self._clocked(address) and self.get(self._RNG_CR) & 4):
            return 0
        divider = self.get(self._RCC_PLLCFGR) >> 24 & 15
        hz = self._oscillator_hz() / divider if self.get(self._RCC_CR) & _PLLRDY and divider > 1 else 0
        if hz < self._core_hz() / 16:
            return 2 * (address == self._RNG_SR)  # a clock error
        return 1 if address == self._RNG_SR else self._random.getrandbits(32)
