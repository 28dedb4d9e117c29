"""The objects inside a `SimulatedScope`, under the names that `chipwhisperer` 6.0 gives them."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..twin.scale import DEFAULT_GAIN_DB

_LOW = ("low", "gpio_low", False)
#: The clock that a Nano gives its target.
NANO_CLOCK_HZ = 7.5e6


@dataclass
class Adc:
    """`scope.adc`: the converter's settings."""

    samples: int = 5000
    offset: int = 0
    presamples: int = 0
    decimate: int = 1
    timeout: float = 2
    basic_mode: str = "rising_edge"
    stream_mode: bool = False
    segments: int = 1
    segment_cycle_counter_en: bool = False
    bits_per_sample: int = 12
    #: The samples for which the trigger has been high since the scope was armed.
    trig_count: int = 0
    errors: str | bool = False
    clk_freq: float = NANO_CLOCK_HZ
    oa: Any = field(default=None, repr=False)


class StrictAdc(Adc):
    """A converter that, like a real one, refuses NumPy's integers."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("samples", "offset", "presamples", "segments") and (type(value) is not int or value < 0):
            raise ValueError(f"{name} must be a positive integer")
        super().__setattr__(name, value)


@dataclass
class Gain:
    """`scope.gain`."""

    db: float = DEFAULT_GAIN_DB


@dataclass
class Clock:
    """`scope.clock`. The target's is always the platform's, so only the samples per cycle have an effect."""

    clkgen_freq: float
    adc_mul: int
    clkgen_src: str = "system"
    adc_locked: bool = True
    clkgen_locked: bool = True

    @property
    def adc_src(self) -> str:
        return f"clkgen_x{self.adc_mul}"

    @adc_src.setter
    def adc_src(self, source: str) -> None:
        self.adc_mul = 4 if source.endswith("x4") else 1

    @property
    def adc_freq(self) -> float:
        return self.clkgen_freq * self.adc_mul

    def reset_adc(self) -> None:
        """It is always locked."""


class Pins:
    """`scope.io`. Only the reset pin has an effect."""

    def __init__(self, reset_target: Callable[[], None], clock_hz: float) -> None:
        self._reset_target = reset_target
        self.clkout = clock_hz
        self._nrst: object = "high_z"
        self.tio1, self.tio2, self.hs2 = "serial_rx", "serial_tx", "clkgen"
        self.tio3 = self.tio4 = self.pdic = self.pdid = "high_z"

    @property
    def nrst(self) -> object:
        return self._nrst

    @nrst.setter
    def nrst(self, level: object) -> None:
        was_low = self.holds_reset
        self._nrst = level
        if was_low and not self.holds_reset:
            self._reset_target()

    @property
    def holds_reset(self) -> bool:
        return self._nrst in _LOW


class Features:
    """The USB interface, whose firmware has no optional feature."""

    def check_feature(self, name: str) -> bool:
        return False


class Serial:
    """The serial port. What the target sends beyond `limit` unread bytes is lost, as on a capture board."""

    xonxoff = currently_xoff = False

    def __init__(self, feed: Callable[[bytes], bytes], baud: int, limit: int | None) -> None:
        self._feed = feed
        self._limit = limit
        # The package reads these two by name.
        self._usb = Features()
        self._baud = baud
        self._received = bytearray()

    @property
    def baud(self) -> int:
        return self._baud

    def init(self, baud: int = 115200, stopbits: int = 1, parity: str = "none") -> None:
        self._baud = baud

    def write(self, data: str | bytes | bytearray | list[int]) -> None:
        self._take(self._feed(data.encode("latin-1") if isinstance(data, str) else bytes(data)))

    def _take(self, data: bytes) -> None:
        self._received += data
        if self._limit:
            del self._received[self._limit :]

    def read(self, count: int = 0, timeout: int = 0) -> bytes:
        data = bytes(self._received[: count or None])
        del self._received[: len(data)]
        return data

    def inWaiting(self) -> int:
        return len(self._received)

    def in_waiting_tx(self) -> int:
        return 0


class BootLoader:
    """What `cw.programmers.STM32FProgrammer` calls. It loads the file, with no serial protocol."""

    def __init__(
        self, chip: str, load: Callable[[int, bytes], None], reset_target: Callable[[], None]
    ) -> None:
        self._chip = chip
        self._load = load
        self._reset_target = reset_target

    def open_port(self, baud: int = 115200) -> None:
        if not self._chip.startswith("stm32"):
            raise OSError("Could not detect STM32F")

    def find(self) -> tuple[None, None]:
        return None, None

    def cmdEraseMemory(self) -> None:
        """Programming replaces all of the flash."""

    def program(self, filename: str, memtype: str = "flash", verify: bool = True) -> None:
        contents = importlib.import_module("chipwhisperer.capture.utils.IntelHex").IntelHex(filename)
        self._load(contents.minaddr(), bytes(contents.tobinarray(start=contents.minaddr())))

    def close_port(self) -> None:
        """The serial port was never changed."""

    def releaseChip(self) -> None:
        self._reset_target()
