"""The one place that creates a Unicorn emulator.

Left to itself, each reserves 1 GiB of address space for translated code, and ends the whole process with
status 1 if it cannot have it.
"""

import gc
import mmap
from typing import Any

import unicorn
from unicorn import arm_const

#: If this is full, Unicorn empties it and goes on.
TRANSLATION_BUFFER_BYTES = 32 << 20
#: What else a new emulator allocates, with room to spare.
_TABLES_BYTES = 16 << 20
#: The bits of the CPSR that hold the state of an IT block.
_IT_BITS = 0x0600_FC00


def _has_room() -> bool:
    try:
        mmap.mmap(-1, TRANSLATION_BUFFER_BYTES + _TABLES_BYTES).close()
    except OSError:
        return False
    return True


def new_unicorn(architecture: int, mode: int, model: int | None = None) -> Any:
    """An emulator with no memory mapped. The arguments are Unicorn's UC_ARCH_, UC_MODE_ and UC_CPU_ values.

    Raises MemoryError where Unicorn would end the process.
    """
    if not _has_room():
        gc.collect()  # an emulator and its hooks refer to each other, so old ones may linger
        if not _has_room():
            raise MemoryError("no room for the emulator")
    core: Any = unicorn.Uc(architecture, mode)
    if model is not None:
        core.ctl_set_cpu_model(model)
    core.ctl_set_tcg_buffer_size(TRANSLATION_BUFFER_BYTES)
    core.ctl_get_tcg_buffer_size()  # which makes it take the buffer now, while there is room
    return core


def forget_it_state(core: Any) -> None:
    """Call this in each hook on a memory access of Thumb code.

    For such a hook, Unicorn 2.1 writes the state of an IT block to the CPSR and leaves it there. The first
    instructions after the next branch would then be conditional.
    """
    if (status := core.reg_read(arm_const.UC_ARM_REG_CPSR)) & _IT_BITS:
        core.reg_write(arm_const.UC_ARM_REG_CPSR, status & ~_IT_BITS)
