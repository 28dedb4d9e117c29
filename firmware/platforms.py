"""The boards that firmware is built for, under ChipWhisperer's names, and the protocols that they speak."""

from dataclasses import dataclass, replace
from functools import cache

from ..core.errors import MasklabError
from ..core.formats.model_file import CHIPS, chip_model
from ..core.isa.cortex_m import ARMV7M
from ..core.isa.processor import Processor
from ..core.isa.registry import PROCESSORS
from ..core.parsing import choose

#: Each version of SimpleSerial and its baud rate. The first is the default.
PROTOCOLS = {"2.1": 230_400, "1.1": 38_400}
DEFAULT_PROTOCOL = "2.1"
JTAG = "JTAG"
#: The cpu that is only emulated. masklab has no table of its cycles or its leakage.
_ARMV8 = "armv8-a"
_KB = 1024
_SMALL_RAM = 8 * _KB
_SMALL_FLASH = 16 * _KB
#: Where a Cortex-M has its RAM.
_RAM_START = 0x2000_0000


@cache
def _sam4s() -> Processor:
    """A Cortex-M4 with no FPU, whose bus makes it too slow for the nominal timing."""
    timing = chip_model("sam4s").timing
    assert timing
    return replace(ARMV7M, has_fpu=False, timing=timing)


@dataclass(frozen=True)
class Platform:
    """A board: its processor, its memory, and how it is programmed.

    Attributes:
        name: ChipWhisperer's name for it.
        chip: The name of its HAL source, and of its model in the simulator.
        cpu: The processor, as compilers name it.
        flash: The addresses of its flash.
        ram: The addresses of its RAM.
        clock_hz: The clock that it runs on.
        baud: Its baud rate under the default protocol.
        programmer: The class in `chipwhisperer.programmers`, `JTAG` if that has none for it, or None if there
            is no such board.
        reset_seconds: How long it takes to start.
        fixed_baud: The baud rate of a chip that has only one.
        entry: Where a RISC-V core starts, or where a Cortex-M has its vectors if they do not begin the flash.
        harness_ram: Where the harness's variables begin, if a linked ELF file's come before them.
    """

    name: str
    chip: str
    cpu: str
    flash: range
    ram: range
    clock_hz: int = 7_372_800
    baud: int = PROTOCOLS[DEFAULT_PROTOCOL]
    programmer: str | None = "STM32FProgrammer"
    reset_seconds: float = 0.05
    fixed_baud: int | None = None
    entry: int | None = None
    harness_ram: int | None = None

    @property
    def has_fpu(self) -> bool:
        return self.cpu == "cortex-m4" and self.chip != "sam4s"

    @property
    def has_generator(self) -> bool:
        """Whether code may read the STM32's random generator."""
        return self.chip == "stm32f4"

    @property
    def is_aarch64(self) -> bool:
        """Whether its code is only run and its instructions counted, with no board, cycles or traces."""
        return self.cpu == _ARMV8

    def require_model(self) -> None:
        """Refuse a platform that can give no traces and no proofs."""
        if self.is_aarch64:
            raise MasklabError(
                f"{self.name} has no board and no model of leakage, so it gives no traces and no proofs; "
                "use run, bench or dudect on it, or choose a microcontroller with `platform=`"
            )

    @property
    def processor(self) -> Processor:
        self.require_model()
        return _sam4s() if self.chip == "sam4s" else PROCESSORS[self.cpu]

    @property
    def fitted_chip(self) -> str | None:
        """The name of the leakage model that was fitted to this board's chip, if there is one."""
        return self.chip if self.chip in CHIPS and self.programmer else None

    @property
    def nearest_chip(self) -> str:
        """The fitted model that stands for it where any chip is better than none."""
        return self.fitted_chip or CHIPS[0]

    @property
    def architecture(self) -> str:
        return "aarch64" if self.is_aarch64 else self.processor.architecture

    def for_external_firmware(self) -> "Platform":
        """The same board without masklab's own division of its memory.

        Ibex has one RAM for code and data. NewAE's linker script puts the data straight after the code. The
        Nano's chip is rated at 16 KB of flash, but NewAE links for the 32 KB that its die has.
        """
        if self.name == "CWNANO":
            return replace(self, flash=range(self.flash.start, self.flash.start + 32 * _KB))
        if self.chip != "ibex":
            return self
        memory = range(self.flash.start, self.ram.stop)
        return replace(self, flash=memory, ram=memory)

    def baud_for(self, protocol: str) -> int:
        return self.fixed_baud or PROTOCOLS[protocol]

    @property
    def small(self) -> bool:
        """Whether RAM is so short that the harness makes do with one stack and narrow guards."""
        return len(self.ram) <= _SMALL_RAM

    @property
    def optimize(self) -> str:
        """The default optimisation goal. Unrolled code does not fit the smallest flash."""
        return "size" if len(self.flash) <= _SMALL_FLASH else "speed"

    @property
    def aead_bytes(self) -> int:
        """The longest message, and the longest associated data."""
        return min(len(self.ram) // 16, 1024)


def _memory(flash_kb: int, ram_kb: int, flash_start: int = 0x0800_0000) -> tuple[range, range]:
    flash = range(flash_start, flash_start + flash_kb * _KB)
    ram = range(_RAM_START, _RAM_START + ram_kb * _KB)
    return flash, ram


DEFAULT_PLATFORM = "CWLITEARM"
_ALL = (
    Platform("CWLITEARM", "stm32f3", "cortex-m4", *_memory(256, 40)),
    Platform("CW308_STM32F0", "stm32f071", "cortex-m0", *_memory(128, 16)),
    Platform("CW308_STM32F3", "stm32f3", "cortex-m4", *_memory(256, 40)),
    Platform("CW308_STM32F4", "stm32f4", "cortex-m4", *_memory(1024, 128)),
    Platform(
        "CWHUSKY",
        "sam4s",
        "cortex-m4",
        *_memory(128, 64, 0x0040_0000),
        programmer="SAM4SProgrammer",
        reset_seconds=0.25,
    ),
    Platform("CWNANO", "stm32f0", "cortex-m0", *_memory(16, 4), clock_hz=7_500_000),
    Platform(
        "CW308_NEORV32",
        "neorv32",
        "rv32i",
        range(64_000),
        range(0x8000_0000, 0x8001_0000),
        programmer="NEORV32Programmer",
        entry=0,
    ),
    # Its code is in RAM too. The first 48 KB are kept for it.
    Platform(
        "CW312_IBEX",
        "ibex",
        "rv32imc",
        range(0x10_0000, 0x10_C000),
        range(0x10_C000, 0x11_0000),
        clock_hz=50_000_000,
        baud=115_200,
        programmer=JTAG,
        fixed_baud=115_200,
        entry=0x10_0080,
    ),
    Platform(
        "CW308_FE310",
        "fe310",
        "rv32imc",
        range(0x2000_0000, 0x2006_A120),
        range(0x8000_0000, 0x8000_4000),
        programmer=JTAG,
        entry=0x2000_0000,
    ),
    # The papers' processors, with no board. The simulator lends them an STM32's peripherals.
    Platform("cortex-m3", "stm32f3", "cortex-m3", *_memory(256, 40), programmer=None),
    Platform("cortex-m0", "stm32f0", "cortex-m0", *_memory(64, 8), programmer=None),
    # Room for post-quantum code, with no board either. The first is like pqm4's STM32L4R5.
    Platform("cortex-m4", "stm32f4", "cortex-m4", *_memory(2048, 640), programmer=None),
    Platform(
        "rv32",
        "fe310",
        "rv32imc",
        range(0x2000_0000, 0x2020_0000),
        range(0x8000_0000, 0x8000_0000 + 640 * _KB),
        programmer=None,
        entry=0x2000_0000,
    ),
    Platform("aarch64", "aarch64", _ARMV8, *_memory(1024, 256, 0x0040_0000), programmer=None),
)
PLATFORMS = {platform.name: platform for platform in _ALL}
#: NewAE's makefiles have further names for some targets.
_ALIASES = {"CW308_SAM4S": "CWHUSKY", "CW312_SAM4S": "CWHUSKY", "CW305_IBEX": "CW312_IBEX"}
_ALIASES |= {"ARM64": "aarch64", "ARMV8": "aarch64"}


def get_platform(name: str) -> Platform:
    """The platform of that name, or of one of NewAE's other names for it."""
    return PLATFORMS[choose(_ALIASES.get(name.strip().upper(), name), PLATFORMS, "platform")]


def get_protocol(name: str | float) -> str:
    """A version as people write it: 2.1, v2.1, 2 or SS_VER_2_1."""
    text = str(name).strip().lower().removeprefix("ss_ver_").removeprefix("v").replace("_", ".")
    return choose({"1": "1.1", "2": "2.1"}.get(text, text), PROTOCOLS, "SimpleSerial version")
