"""Whether a linked build fits its chip and, if it does not, by how much."""

from ..core.errors import MasklabError
from .image import Image
from .platforms import PLATFORMS, Platform

#: The link gets this much of each memory, so that it succeeds and can be measured.
ROOM = 64 << 20
#: In bytes: the serial code's own stack, the gap between the stacks, and the least for the code under test.
_SERIAL_STACK = 2048
_STACK_GUARD = 256
_LEAST_STACK = 1024
#: With one stack, the serial frame and the generator need this much of it.
_LEAST_SHARED_STACK = 560
#: A platform with no board is worth naming only if it has more RAM than this.
_LARGEST_BOARD_RAM = 128 << 10


class TooLarge(MasklabError):
    """A build does not fit its chip. `flash_only` says that shorter code would be enough."""

    flash_only = False


def memory_script(platform: Platform) -> str:
    """The start of the linker script."""
    serial, guard = (0, 0) if platform.small else (_SERIAL_STACK, _STACK_GUARD)
    is_beside_an_elf = platform.harness_ram is not None
    flash = platform.entry if is_beside_an_elf else platform.flash.start
    ram = platform.harness_ram if is_beside_an_elf else platform.ram.start
    return (
        "MEMORY {\n"
        f"    FLASH (rx) : ORIGIN = {flash:#x}, LENGTH = {ROOM}\n"
        f"    RAM (rwx) : ORIGIN = {ram:#x}, LENGTH = {ROOM}\n"
        "}\n"
        f"masklab_main_stack_top = {platform.ram.stop:#x};\n"
        f"SERIAL_STACK_BYTES = {serial};\n"
        f"STACK_GUARD_BYTES = {guard};\n"
    )


def _stack_bytes(platform: Platform) -> int:
    return _LEAST_SHARED_STACK if platform.small else _SERIAL_STACK + _STACK_GUARD + _LEAST_STACK


def require_fit(image: Image) -> None:
    """Raise `TooLarge` if the image needs more flash or RAM than its chip has, and name boards with room."""
    platform = image.platform
    flash = len(image.parsed.flash(range(platform.flash.start, platform.flash.start + ROOM)))
    data = image.parsed.symbols["masklab_bss_end"].start - platform.ram.start
    needs = {"flash": (flash, len(platform.flash)), "RAM": (data + _stack_bytes(platform), len(platform.ram))}
    over = {
        name: f"{needed:,} bytes of {name}, which is {needed - available:,} more than its {available:,}"
        for name, (needed, available) in needs.items()
        if needed > available
    }
    if over:
        larger = [
            other.name
            for other in PLATFORMS.values()
            if (other.programmer or len(other.ram) > _LARGEST_BOARD_RAM)
            and other.architecture == platform.architecture
            and flash <= len(other.flash)
            and data + _stack_bytes(other) <= len(other.ram)
        ]
        cure = f"there is room on {', '.join(larger)}" if larger else "no platform has that much"
        error = TooLarge(
            f"{image.title} does not fit {platform.name}: it needs {', and '.join(over.values())}; {cure}"
        )
        error.flash_only = "RAM" not in over
        raise error
