"""What every chip has: registers, timers, and the host's ends of the serial line and the trigger."""

import random
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar

from .memory_maps import BIT_BAND, MemoryMap, banded_bit
from .timers import Timers

#: The register that holds the address of a Cortex-M's vector table.
VTOR = 0xE000_ED08
#: Two UARTs understand each other if their rates differ by no more than this fraction.
_BAUD_TOLERANCE = 0.03
#: Vendors' drivers look at the status a few times between two bytes that they send.
_IDLE_POLLS = 8
#: Firmware that looks this often for a missing clock is taken to wait for it. masklab's own gives up sooner.
_CLOCK_POLLS = 60_000


def bit_of(word: int, position: int) -> int:
    return (word >> position) & 1


def field_of(word: int, lowest: int, width: int) -> int:
    """The `width` bits of a register from bit `lowest` upwards."""
    return (word >> lowest) & ((1 << width) - 1)


class NotModelled(Exception):
    """An access to a register that has no model. Its text says which, as in "reads TIM2 at 0x40000024"."""


class Chip(ABC):
    """The peripherals of one chip.

    `clock_hz` is the scope's clock, or 0 if it supplies none. `seed` feeds a random generator.
    """

    MEMORY_MAP: ClassVar[MemoryMap]
    #: The addresses at which the core reaches this model, in order.
    PERIPHERALS: ClassVar[tuple[range, ...]] = (
        range(0x4000_0000, 0x6000_0000),
        range(0xE000_0000, 0xE010_0000),
    )
    #: Whether it is a core in an FPGA, which has no reset pin and simply waits for the scope's clock.
    IS_SOFT: ClassVar[bool] = False
    #: What the HAL's trigger functions store to.
    TRIGGER_REGISTERS: ClassVar[tuple[int, int, int]]
    #: The data, status and control registers of its random generator, if it has one.
    RANDOM_REGISTERS: ClassVar[tuple[int, ...]] = ()
    _RESET_VALUES: ClassVar[Mapping[int, int]]
    #: The register that says whether the scope's clock has come, if the chip can run without that.
    _CLOCK_STATUS: ClassVar[int | None] = None
    _UART: ClassVar[str]
    #: The UART's registers, and the status when a byte can be sent and when one has come.
    _STATUS: ClassVar[int]
    _RECEIVED: ClassVar[int]
    _TO_SEND: ClassVar[int]
    _READY: ClassVar[int]
    _HAS_BYTE: ClassVar[int]

    def __init__(self, clock_hz: int, baud: int, seed: int = 0) -> None:
        self.clock_hz = clock_hz
        self._host_baud = baud
        self.to_target: deque[int] = deque()
        self.to_host = bytearray()
        self.trigger_pulses = 0
        #: Gives the next word of its random generator.
        self.random_word: Callable[[], int] = partial(random.Random(seed).getrandbits, 32)
        self.reset()

    def reset(self) -> None:
        self.timers = Timers()
        self.trigger_is_high = False
        self._registers = dict(self._RESET_VALUES)
        self._empty_polls = 0
        self._clock_polls = 0
        self._has_lost_clock = self.IS_SOFT and not self.clock_hz
        #: Whether the transmitter is set up rightly, or None if that must be worked out again.
        self._can_send: bool | None = None
        self.to_target.clear()

    def set_host_baud(self, baud: int) -> None:
        self._host_baud = baud
        self._can_send = None

    def set_clock(self, clock_hz: int) -> None:
        """Change the scope's clock while the chip runs. 0 takes it away."""
        self.clock_hz = clock_hz
        self._clock_polls = 0
        self._can_send = None
        self._has_lost_clock = not clock_hz and not self._core_hz()

    @property
    def awaits_clock(self) -> bool:
        """Whether nothing happens until the scope's clock comes: the core runs on it, or polls for it."""
        return self._has_lost_clock or self._clock_polls > _CLOCK_POLLS

    @property
    def starved(self) -> bool:
        """Whether the firmware is only polling for a byte that has not come."""
        return self._empty_polls > _IDLE_POLLS

    def receive(self, data: bytes) -> None:
        """Bytes from the host. A misconfigured receiver loses them."""
        self._empty_polls = 0
        if not self._direction_fault(sending=False):
            self.to_target.extend(data)

    def read(self, address: int) -> int:
        """Load an aligned word."""
        if address == self._STATUS:
            self._empty_polls = 0 if self.to_target else self._empty_polls + 1
            return (self._READY | self._HAS_BYTE) if self.to_target else self._READY
        if address == self._RECEIVED:
            return self.to_target.popleft() if self.to_target else 0
        if address in BIT_BAND:
            register, bit = banded_bit(address)
            return bit_of(self.read(register), bit)
        if address in Timers.REGISTERS:
            return self.timers.read(address)
        self._require_model("reads", address)
        if address == self._CLOCK_STATUS and not self.clock_hz:
            self._clock_polls += 1
        return self._read(address)

    def write(self, address: int, value: int, mask: int = 0xFFFF_FFFF) -> None:
        """Store the bits under `mask` of an aligned word."""
        if address == self._TO_SEND:
            self._empty_polls = 0
            if self._can_send is None:
                self._can_send = not self._direction_fault(sending=True)
            if self._can_send:
                self.to_host.append(value & 0xFF)
        elif address in BIT_BAND:
            register, bit = banded_bit(address)
            self.write(register, (value & 1) << bit, 1 << bit)
        elif address in Timers.REGISTERS:
            self.timers.write(address, value)
        else:
            self._require_model("writes", address)
            self._clock_polls = 0
            self._write(address, (self.get(address) & ~mask) | (value & mask))
            was_high = self.trigger_is_high
            self.trigger_is_high = self._trigger_level()
            if was_high and not self.trigger_is_high:
                self.trigger_pulses += 1
            self._can_send = None

    def _require_model(self, verb: str, address: int) -> None:
        if not self.MEMORY_MAP.models(address):
            name = self.MEMORY_MAP.name(address) or "an unknown peripheral"
            raise NotModelled(f"{verb} {name} at {address:#010x}")

    def get(self, address: int) -> int:
        """What a register holds, with no effect on the chip."""
        return self._registers.get(address, 0)

    def serial_fault(self) -> str | None:
        """Why the host and the firmware cannot talk, if they cannot."""
        return self._direction_fault(sending=False) or self._direction_fault(sending=True)

    def _direction_fault(self, sending: bool) -> str | None:
        if fault := self._uart_fault(sending):
            return fault
        baud = self._baud()
        if abs(baud / self._host_baud - 1) > _BAUD_TOLERANCE:
            runs = f"{self._UART} runs at {baud:,.0f} baud from {self._source()}"
            return f"{runs}, but the host at {self._host_baud:,}"
        return None

    def setup_fault(self) -> str | None:
        """What would spoil the traces of a real board that answers."""
        if self._core_hz() != self.clock_hz:
            return (
                f"the core runs at {self._core_hz():,.0f} Hz from {self._source()}, not at the scope's clock"
            )
        return None

    @abstractmethod
    def trigger_fault(self) -> str | None:
        """Why the trigger pin cannot be driven, if it cannot."""

    @abstractmethod
    def _read(self, address: int) -> int: ...

    @abstractmethod
    def _write(self, address: int, value: int) -> None: ...

    @abstractmethod
    def _trigger_level(self) -> bool: ...

    @abstractmethod
    def _uart_fault(self, sending: bool) -> str | None:
        """Anything but the baud rate."""

    @abstractmethod
    def _baud(self) -> float: ...

    @abstractmethod
    def _core_hz(self) -> float: ...

    @abstractmethod
    def _source(self) -> str:
        """The name of the core's clock."""
