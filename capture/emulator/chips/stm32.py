"""The clocks, GPIO ports and USART1 of the STM32F0, F3 and F4, and the F4's random generator."""

from abc import abstractmethod
from typing import ClassVar

from . import memory_maps
from .base import Chip, bit_of, field_of
from .timers import SYST_CSR

# Registers and bits have the names of the reference manuals.
_HSION, _HSIRDY, _HSEON, _HSERDY, _HSEBYP, _PLLON, _PLLRDY = (1 << bit for bit in (0, 1, 16, 17, 18, 24, 25))
_RE, _TE, _EIGHT_SAMPLES = 1 << 2, 1 << 3, 1 << 15
_MODER, _IDR, _ODR, _BSRR, _AFRH, _GPIO_BRR = 0x00, 0x10, 0x14, 0x18, 0x24, 0x28
_PORT_BYTES, _MOST_PORTS = 0x400, 9
#: The low bits of an address, which choose a register within its peripheral.
_OFFSET_BITS = 0x3FF
#: The bits of RCC_CFGR that say which of `_SOURCES` drives the system clock.
_SWS = 0b1100
#: A pin's modes.
_OUTPUT, _ALTERNATE_FUNCTION = 1, 2
#: Bits of the random generator's control and status registers.
_RNG_ENABLE = 4
_RNG_READY, _RNG_CLOCK_ERROR = 1, 2
_TX_PIN, _RX_PIN = 9, 10
_SOURCES = ("the internal oscillator", "the scope's clock", "the PLL")


class _Stm32(Chip):
    """What the STM32 families have in common. Each gives its own addresses."""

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

    def set_clock(self, clock_hz: int) -> None:
        super().set_clock(clock_hz)
        self._write_clock_control(self.get(self._RCC_CR))  # the ready bits follow the clock

    def _clocked(self, address: int) -> bool:
        gate = self._GATES.get(address & ~_OFFSET_BITS)
        if gate is None:
            return True
        _, register, bit = gate
        return bool(bit_of(self.get(register), bit))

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
            self._write_clock_control(value)
        elif address == self._RCC_CFGR:
            self._write_clock_configuration(value)
        elif address in self._OSCILLATORS:
            registers[address] = (value & ~2) | ((value & 1) << 1)
        elif self._is_gpio(address, _BSRR):
            output = address - _BSRR + _ODR
            registers[output] = (self.get(output) & ~(value >> 16)) | (value & 0xFFFF)
        else:
            registers[address] = value

    def _write_clock_control(self, value: int) -> None:
        """Each oscillator that is turned on is ready at once, if it has something to run from."""
        old = self.get(self._RCC_CR)
        if old & value & _HSEON:  # the bypass cannot change while the oscillator is on
            value = (value & ~_HSEBYP) | (old & _HSEBYP)
        value &= ~(_HSIRDY | _HSERDY | _PLLRDY)
        if value & _HSION:
            value |= _HSIRDY
        if (
            value & _HSEON and value & _HSEBYP and self.clock_hz
        ):  # there is no crystal, only the scope's clock
            value |= _HSERDY
        self._registers[self._RCC_CR] = value
        if value & _PLLON and self._pll_hz():  # that reads the register
            self._registers[self._RCC_CR] |= _PLLRDY

    def _write_clock_configuration(self, value: int) -> None:
        """The system clock switches only to a source that is ready."""
        source = field_of(value, 0, 2)
        is_ready = self.get(self._RCC_CR) & (_HSIRDY, _HSERDY, _PLLRDY, 0)[source]
        status = source << 2 if is_ready else self.get(self._RCC_CFGR) & _SWS
        self._registers[self._RCC_CFGR] = (value & ~_SWS) | status

    def _external_hz(self) -> int:
        return self.clock_hz if self.get(self._RCC_CR) & _HSERDY else 0

    @abstractmethod
    def _pll_hz(self) -> float: ...

    def _source(self) -> str:
        return _SOURCES[field_of(self.get(self._RCC_CFGR), 2, 2)]

    def _system_hz(self) -> float:
        return (self._INTERNAL_HZ, self._external_hz(), self._pll_hz())[
            field_of(self.get(self._RCC_CFGR), 2, 2)
        ]

    def _core_hz(self) -> float:
        """The codes 8 to 15 of the prescaler divide by 2 to 512, leaving out 32."""
        code = field_of(self.get(self._RCC_CFGR), 4, 4)
        halvings = max(code - 7, 0)
        if code >= 12:
            halvings += 1
        return self._system_hz() / (1 << halvings)

    def _uart_hz(self) -> float:
        """The codes 4 to 7 of the bus's prescaler divide by 2 to 16."""
        code = field_of(self.get(self._RCC_CFGR), self._BUS_PRESCALER, 3)
        return self._core_hz() / (1 << max(code - 3, 0))

    def _baud(self) -> float:
        divisor = self.get(self._BRR)
        if self.get(self._CR1) & _EIGHT_SAMPLES:
            divisor = (divisor & ~15) // 2 + (divisor & 7)
        return self._uart_hz() / divisor if divisor else 0

    def _mode(self, pin: int) -> int:
        return field_of(self.get(self._GPIOA + _MODER), 2 * pin, 2)

    def _trigger_level(self) -> bool:
        return bool(bit_of(self.get(self._GPIOA + _ODR), self._TRIGGER_PIN)) and not self.trigger_fault()

    def trigger_fault(self) -> str | None:
        if not self._clocked(self._GPIOA):
            return "GPIOA's clock is off"
        pin = self._TRIGGER_PIN
        return None if self._mode(pin) == _OUTPUT else f"the trigger pin PA{pin} is not an output"

    def _uart_fault(self, sending: bool) -> str | None:
        for base in (self._CR1 & ~_OFFSET_BITS, self._GPIOA):
            if not self._clocked(base):
                return f"{self._GATES[base][0]}'s clock is off"
        pin, direction = (_TX_PIN, _TE) if sending else (_RX_PIN, _RE)
        function = field_of(self.get(self._GPIOA + _AFRH), 4 * (pin - 8), 4)
        if self._mode(pin) != _ALTERNATE_FUNCTION or function != self._ALTERNATE:
            return f"PA{pin} is not in alternate function {self._ALTERNATE}"
        if self.get(self._CR1) & (self._UE | direction | self._FORMAT) != self._UE | direction:
            return "USART1 is not enabled in both directions for 8N1"
        return None

    def setup_fault(self) -> str | None:
        if field_of(self.get(self._FLASH_ACR), 0, 3):
            return "the flash has wait states"
        if any(self._mode(pin) != _ALTERNATE_FUNCTION for pin in (13, 14)):
            return "PA13 and PA14 no longer carry the debug port"
        return super().setup_fault()


class Stm32f3(_Stm32):
    """The STM32F303."""

    MEMORY_MAP = memory_maps.STM32F0_F3
    _INTERNAL_HZ = 8_000_000
    _RCC_CR, _RCC_CFGR, _FLASH_ACR, _GPIOA = 0x4002_1000, 0x4002_1004, 0x4002_2000, 0x4800_0000
    _CLOCK_STATUS = _RCC_CR
    _RCC_CFGR2, _RCC_CFGR3 = 0x4002_102C, 0x4002_1030
    _CR1, _BRR, _STATUS, _RECEIVED, _TO_SEND = (0x4001_3800 + at for at in (0x00, 0x0C, 0x1C, 0x24, 0x28))
    _OSCILLATORS = (0x4002_1024, 0x4002_1034)
    _GATES: ClassVar = {_GPIOA: ("GPIOA", 0x4002_1014, 17), _CR1: ("USART1", 0x4002_1018, 14)}
    _RESET_VALUES: ClassVar = {_RCC_CR: 0x83, 0x4002_1014: 0x14, _FLASH_ACR: 0x30, _GPIOA: 0xA800_0000}
    #: The transmitter is empty and done, and both directions acknowledge that they are enabled.
    _READY = (1 << 6) | (1 << 7) | (1 << 21) | (1 << 22)
    _UE = 1
    _FORMAT = (1 << 28) | (1 << 12) | (1 << 10)
    _BUS_PRESCALER = 11
    TRIGGER_REGISTERS = (_GPIOA + _BSRR, 0, 0)

    def _write(self, address: int, value: int) -> None:
        if self._is_gpio(address, _GPIO_BRR):
            address, value = address - _GPIO_BRR + _BSRR, value << 16
        if address != self._BRR or not self.get(self._CR1) & self._UE:  # the divisor is locked while enabled
            super()._write(address, value)

    def _pll_hz(self) -> float:
        settings = self.get(self._RCC_CFGR)
        divider = 1 + (field_of(self.get(self._RCC_CFGR2), 0, 4) | bit_of(settings, 17))
        source = self._external_hz() / divider if bit_of(settings, 16) else self._INTERNAL_HZ / 2
        multiplier = min(field_of(settings, 18, 4) + 2, 16)
        return source * multiplier

    def _uart_hz(self) -> float:
        sources = (super()._uart_hz(), self._system_hz(), 32_768, self._INTERNAL_HZ)
        return sources[field_of(self.get(self._RCC_CFGR3), 0, 2)]


class Stm32f0(Stm32f3):
    """The STM32F030, whose registers are where the F303 has them."""

    _TRIGGER_PIN = 7
    _ALTERNATE = 1
    _BUS_PRESCALER = 8
    _RESET_VALUES: ClassVar = {**Stm32f3._RESET_VALUES, Stm32f3._GPIOA: 0x2800_0000}
    TRIGGER_REGISTERS = (Stm32f3._GPIOA + _BSRR, SYST_CSR, 0)


class Stm32f071(Stm32f0):
    """The STM32F071, whose board has the trigger where the larger chips have it."""

    _TRIGGER_PIN = 12
    TRIGGER_REGISTERS = Stm32f3.TRIGGER_REGISTERS


class Stm32f4(_Stm32):
    """The STM32F405, which also has a random generator."""

    MEMORY_MAP = memory_maps.STM32F4
    _INTERNAL_HZ = 16_000_000
    _RCC_CR, _RCC_CFGR, _FLASH_ACR, _GPIOA = 0x4002_3800, 0x4002_3808, 0x4002_3C00, 0x4002_0000
    _CLOCK_STATUS = _RCC_CR
    _RCC_PLLCFGR, _RNG_CR, _RNG_SR, _RNG_DR = 0x4002_3804, 0x5006_0800, 0x5006_0804, 0x5006_0808
    _CR1, _BRR, _STATUS, _RECEIVED, _TO_SEND = (0x4001_1000 + at for at in (0x0C, 0x08, 0x00, 0x04, 0x04))
    _OSCILLATORS = (0x4002_3874,)
    _GATES: ClassVar = {
        _GPIOA: ("GPIOA", 0x4002_3830, 0),
        _STATUS: ("USART1", 0x4002_3844, 4),
        _RNG_CR: ("the random generator", 0x4002_3834, 6),
    }
    _RESET_VALUES: ClassVar = {_RCC_CR: 0x83, _RCC_PLLCFGR: 0x2400_3010, _GPIOA: 0xA800_0000}
    _READY = (1 << 6) | (1 << 7)
    _UE = 1 << 13
    _FORMAT = (1 << 12) | (1 << 10)
    _BUS_PRESCALER = 13
    TRIGGER_REGISTERS = (_GPIOA + _BSRR, 0, 0)
    RANDOM_REGISTERS = (_RNG_DR, _RNG_SR, _RNG_CR)

    def _oscillator_hz(self) -> float:
        """Inside the PLL, before its two dividers."""
        settings = self.get(self._RCC_PLLCFGR)
        source = self._external_hz() if bit_of(settings, 22) else self._INTERNAL_HZ
        multiplier = field_of(settings, 6, 9)
        divider = field_of(settings, 0, 6)
        return source * multiplier / divider if divider >= 2 else 0

    def _pll_hz(self) -> float:
        return self._oscillator_hz() / (2 + 2 * field_of(self.get(self._RCC_PLLCFGR), 16, 2))

    def _read(self, address: int) -> int:
        if address not in (self._RNG_SR, self._RNG_DR):
            return super()._read(address)
        if not (self._clocked(address) and self.get(self._RNG_CR) & _RNG_ENABLE):
            return 0
        divider = field_of(self.get(self._RCC_PLLCFGR), 24, 4)
        hz = self._oscillator_hz() / divider if self.get(self._RCC_CR) & _PLLRDY and divider > 1 else 0
        if hz < self._core_hz() / 16:
            return _RNG_CLOCK_ERROR if address == self._RNG_SR else 0
        return _RNG_READY if address == self._RNG_SR else self.random_word()
