"""The boards that firmware is built for, under ChipWhisperer's names."""

from dataclasses import dataclass

from ..core.values import choose


@dataclass(frozen=True)
class Platform:
    """A board's processor and memory. `chip` names its HAL source and its model in the simulator."""

    name: str
    chip: str
    cpu: str
    flash: range
    ram: range
    clock_hz: int
    baud: int


def _stm32f3(name: str, cpu: str = "cortex-m4") -> Platform:
    flash, ram = range(0x0800_0000, 0x0804_0000), range(0x2000_0000, 0x2000_A000)
    return Platform(name, "stm32f3", cpu, flash, ram, clock_hz=7_372_800, baud=230_400)


DEFAULT_PLATFORM = "CWLITEARM"
#: cortex-m3 is the papers' processor, with no board. The simulator lends it the STM32F3's peripherals.
_ALL = (_stm32f3("CWLITEARM"), _stm32f3("CW308_STM32F3"), _stm32f3("cortex-m3", "cortex-m3"))
PLATFORMS = {platform.name: platform for platform in _ALL}


def get_platform(name: str) -> Platform:
    return PLATFORMS[choose(name, PLATFORMS, "platform")]
