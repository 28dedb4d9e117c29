"""A model of the STM32F303's clock, GPIO port A and USART1, wired as on a ChipWhisperer.

It is as strict as the chip: a peripheral whose clock is off ignores writes, and a wrong pin mode or
baud divisor breaks the serial line or the trigger.
"""

from collections import deque

RCC_CR, RCC_CFGR, RCC_AHBENR, RCC_APB2ENR = 0x40021000, 0x40021004, 0x40021014, 0x40021018
FLASH_ACR = 0x40022000
GPIOA, USART1 = 0x48000000, 0x40013800
MODER, ODR, BSRR, AFRH, GPIO_BRR = (GPIOA + offset for offset in (0x00, 0x14, 0x18, 0x24, 0x28))
CR1, BRR, ISR, RDR, TDR = (USART1 + offset for offset in (0x00, 0x0C, 0x1C, 0x24, 0x28))

_HSEON, _HSERDY, _HSEBYP = 1 << 16, 1 << 17, 1 << 18
_UE, _RE, _TE = 1 << 0, 1 << 2, 1 << 3
_FRAME_FORMAT = 1 << 28 | 1 << 15 | 1 << 12 | 1 << 10  # word length, oversampling and parity
_RXNE, _TC, _TXE = 1 << 5, 1 << 6, 1 << 7
_TX_PIN, _RX_PIN, _TRIGGER_PIN = 9, 10, 12
_INTERNAL_HZ = 8_000_000
_BAUD_TOLERANCE = 0.03


class Stm32f3:
    """The peripherals, with the host's end of the serial line and the trigger."""

    PAGES = (RCC_CR, FLASH_ACR, GPIOA, USART1 & ~0xFFF)
    TRIGGER_REGISTER = BSRR

    def __init__(self, clock_hz: int, baud: int) -> None:
        self.clock_hz, self.host_baud = clock_hz, baud
        self.to_target: deque[int] = deque()
        self.to_host = bytearray()
        self.trigger_pulses = 0
        self._empty_polls = 0
        self._registers = {RCC_CR: 0x83, RCC_AHBENR: 0x14, FLASH_ACR: 0x30, MODER: 0xA800_0000}

    @property
    def starved(self) -> bool:
        """Whether the firmware is only polling for a byte that has not come."""
        return self._empty_polls > 1

    def receive(self, data: bytes) -> None:
        """Bytes from the host. A misconfigured receiver loses them."""
        self._empty_polls = 0
        if not self._serial_fault(_RE, _RX_PIN):
            self.to_target.extend(data)

    def read(self, address: int) -> int:
        if address == ISR and self._clocked(address):
            self._empty_polls = 0 if self.to_target else self._empty_polls + 1
            return _TXE | _TC | (_RXNE if self.to_target else 0)
        if address == ISR:
            self._empty_polls += 1
        if address == RDR and self.to_target:
            return self.to_target.popleft()
        return self._get(address) if self._clocked(address) else 0

    def write(self, address: int, value: int) -> None:
        if not self._clocked(address):
            return
        was_high = self._trigger_is_high()
        if address == TDR:
            self._empty_polls = 0
            if not self._serial_fault(_TE, _TX_PIN):
                self.to_host.append(value & 0xFF)
        elif address == RCC_CR:
            if self._get(RCC_CR) & _HSEON:  # the bypass cannot change while the oscillator is on
                value = value & ~_HSEBYP | self._get(RCC_CR) & _HSEBYP
            ready = value & _HSEON and value & _HSEBYP  # there is no crystal, only the scope's clock
            self._registers[RCC_CR] = value & ~_HSERDY | (_HSERDY if ready else 0)
        elif address == RCC_CFGR:
            external = value & 3 == 1 and self._get(RCC_CR) & _HSERDY
            self._registers[RCC_CFGR] = value & ~0xC | (4 if external else 0)
        elif address in (BSRR, GPIO_BRR):
            high, low = (value & 0xFFFF, value >> 16) if address == BSRR else (0, value)
            self._registers[ODR] = self._get(ODR) & ~low | high
        elif address != BRR or not self._get(CR1) & _UE:  # the divisor is locked while enabled
            self._registers[address] = value
        self.trigger_pulses += was_high and not self._trigger_is_high()

    def serial_fault(self) -> str | None:
        """Why the host and the firmware cannot talk, if they cannot."""
        return self._serial_fault(_RE, _RX_PIN) or self._serial_fault(_TE, _TX_PIN)

    def trigger_fault(self) -> str | None:
        if not self._clocked(GPIOA):
            return "GPIOA's clock is off"
        return None if self._mode(_TRIGGER_PIN) == 1 else f"the trigger pin PA{_TRIGGER_PIN} is not an output"

    def _get(self, address: int) -> int:
        return self._registers.get(address, 0)

    def _clocked(self, address: int) -> bool:
        if address & ~0x3FF == GPIOA:
            return bool(self._get(RCC_AHBENR) >> 17 & 1)
        return address & ~0x3FF != USART1 or bool(self._get(RCC_APB2ENR) >> 14 & 1)

    def _mode(self, pin: int) -> int:
        return self._get(MODER) >> 2 * pin & 3

    def _trigger_is_high(self) -> bool:
        return bool(self._get(ODR) >> _TRIGGER_PIN & 1) and self._mode(_TRIGGER_PIN) == 1

    def _serial_fault(self, direction: int, pin: int) -> str | None:
        for name, base in (("USART1", USART1), ("GPIOA", GPIOA)):
            if not self._clocked(base):
                return f"{name}'s clock is off"
        if self._mode(pin) != 2 or self._get(AFRH) >> 4 * (pin - 8) & 15 != 7:
            return f"PA{pin} is not in alternate function 7"
        if self._get(CR1) & (_UE | direction | _FRAME_FORMAT) != _UE | direction:
            return "USART1 is not enabled in both directions for 8N1"
        external, prescaler = self._get(RCC_CFGR) & 4, self._get(RCC_CFGR) >> 11 & 7
        clock = (self.clock_hz if external else _INTERNAL_HZ) >> max(prescaler - 3, 0)
        baud = clock / self._get(BRR) if self._get(BRR) else 0
        if abs(baud / self.host_baud - 1) > _BAUD_TOLERANCE:
            source = "the scope's clock" if external else "the internal oscillator"
            return f"USART1 runs at {baud:,.0f} baud from {source}, but the host at {self.host_baud:,}"
        return None
