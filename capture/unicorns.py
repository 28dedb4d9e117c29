"""The one place that creates a Unicorn emulator.

Left to itself, each reserves 1 GiB of address space for translated code, and ends the whole process with
status 1 if it cannot have it.
"""

import gc
import mmap
from typing import Any

import unicorn

#: If this is full, Unicorn empties it and goes on.
TRANSLATION_BUFFER_BYTES = 32 << 20
#: What else a new emulator allocates, with room to spare.
_TABLES_BYTES = 16 << 20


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
