"""The simulator's endless stream of random words, and the addresses at which code reads it.

The lock-step engine has the same stream, in engine/src/stream.c.
"""

from typing import NamedTuple

from ...firmware.platforms import Platform
from .chips import CHIPS

#: The harness's variable that tells its generators where the stream is. On a real board it is zero.
PORT_VARIABLE = "masklab_random_port"
_BITS_64 = (1 << 64) - 1


class RandomRegisters(NamedTuple):
    """The simulator's own port, and the registers of the chip's generator, which are 0 if it has none."""

    port: int
    data: int = 0
    status: int = 0
    control: int = 0


def random_registers(platform: Platform) -> RandomRegisters:
    """The port is the last word of the peripherals, which no chip uses."""
    chip = CHIPS[platform.chip]
    return RandomRegisters(chip.PERIPHERALS[-1].stop - 4, *chip.RANDOM_REGISTERS)


class RandomStream:
    """The upper halves of SplitMix64's outputs (Steele, Lea and Flood, 2014), or zeros if it `is_off`."""

    def __init__(self, key: int, is_off: bool) -> None:
        self._state = key
        self._is_off = is_off

    def next_word(self) -> int:
        word = self._state = (self._state + 0x9E37_79B9_7F4A_7C15) & _BITS_64
        word = ((word ^ (word >> 30)) * 0xBF58_476D_1CE4_E5B9) & _BITS_64
        word = ((word ^ (word >> 27)) * 0x94D0_49BB_1331_11EB) & _BITS_64
        return 0 if self._is_off else (word ^ (word >> 31)) >> 32
