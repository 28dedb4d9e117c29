"""A `SimulatedScope`'s serial port, USB interface and STM32 programmer, as `chipwhisperer` 6.0 calls them."""

import importlib
from collections.abc import Callable

from .simulated_scope_parts import RefusedSetting


class Features:
    """The USB interface, whose firmware has no optional feature."""

    def check_feature(self, name: str) -> bool:
        return False


class Serial:
    """The serial port. What the target sends beyond `limit` unread bytes is lost, as on a capture board."""

    currently_xoff = False

    def __init__(self, feed: Callable[[bytes], bytes], baud: int, limit: int | None) -> None:
        self._feed = feed
        self._limit = limit
        #: Set while the host reads each answer as it comes, so that none is too long.
        self.is_read_promptly = False
        # The package reads these two by name.
        self._usb = Features()
        self._baud = baud
        self._received = bytearray()

    @property
    def baud(self) -> int:
        return self._baud

    @property
    def xonxoff(self) -> bool:
        return False

    @xonxoff.setter
    def xonxoff(self, is_on: bool) -> None:
        if is_on:
            raise RefusedSetting("the simulated serial port has no flow control")

    def init(self, baud: int = 115200, stopbits: float = 1, parity: str = "none") -> None:
        """A longer stop bit is only a pause, which any target allows."""
        if parity != "none":
            raise RefusedSetting(f"the simulated serial port has no parity, so it cannot be {parity!r}")
        if not baud > 0:
            raise RefusedSetting(f"the baud rate must be above 0, not {baud!r}")
        self._baud = baud

    def flush(self) -> None:
        self._received.clear()

    def close(self) -> None:
        """The port stays open, as a real scope's does."""

    def write(self, data: str | bytes | bytearray | list[int]) -> None:
        self._take(self._feed(data.encode("latin-1") if isinstance(data, str) else bytes(data)))

    def _take(self, data: bytes) -> None:
        self._received += data
        if self._limit and not self.is_read_promptly:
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


class Programmers:
    """`scope.scopetype`, through which the package reaches the programmers that are built into a scope."""

    def __init__(self, serialstm32f: BootLoader) -> None:
        self.serialstm32f = serialstm32f

    @property
    def xmega(self) -> None:
        raise RefusedSetting(
            'no XMEGA or AVR is simulated; choose an Arm target, such as PLATFORM="CWLITEARM"'
        )

    avr = xmega
