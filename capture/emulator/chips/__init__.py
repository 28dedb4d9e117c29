"""Models of the boards' peripherals, wired as on a ChipWhisperer.

They are as strict as the chips: a peripheral whose clock is off ignores writes, and a wrong pin mode or baud
divisor breaks the serial line or the trigger. A register that has no model is refused by name.
"""

from .base import Chip
from .rv32 import Fe310, Ibex, Neorv32
from .sam4s import Sam4s
from .stm32 import Stm32f0, Stm32f071, Stm32f3, Stm32f4

#: By the name of the chip's HAL.
CHIPS: dict[str, type[Chip]] = {
    "stm32f0": Stm32f0,
    "stm32f071": Stm32f071,
    "stm32f3": Stm32f3,
    "stm32f4": Stm32f4,
    "sam4s": Sam4s,
    "neorv32": Neorv32,
    "ibex": Ibex,
    "fe310": Fe310,
}
