"""What counting cycles and counting instructions have in common."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...firmware import Image
from .result import Cost

#: For each operation, the harness's adapter. It only passes arguments on, and is not counted.
ADAPTERS = {
    "key-schedule": "masklab_key_schedule",
    "encrypt": "masklab_target",
    "decrypt": "masklab_inverse",
}
#: What the fixsliced GIFT paper measured for the STM32F407's random generator.
_CYCLES_PER_RANDOM_WORD = 49


class MemoryUse(NamedTuple):
    """The bytes that one call uses. A function or a variable that it touches counts whole."""

    code: int
    stack: int
    random: int
    data: int


def adapter_of(image: Image, operation: str) -> range:
    return image.parsed.symbols[ADAPTERS[operation]]


def count_outside_adapter(image: Image, operation: str, addresses: Array) -> int:
    """How many of these addresses, one for each cycle or instruction, belong to the cipher itself."""
    adapter = adapter_of(image, operation)
    return int(np.count_nonzero((addresses < adapter.start) | (addresses >= adapter.stop)))


def code_and_data_bytes(image: Image, extents: Iterable[range], touched: set[int]) -> tuple[int, int]:
    """The sizes in flash and in RAM of the extents that were touched, without the harness's variables."""
    used = [extent for extent in extents if not touched.isdisjoint(extent)]
    harness = image.parsed.symbols.values()
    code = sum(len(extent) for extent in used if extent.start in image.platform.flash)
    data = sum(len(extent) for extent in used if extent.start in image.platform.ram and extent not in harness)
    return code, data


def memory_cost(image: Image, operation: str, memory: MemoryUse) -> Cost:
    """A `Cost` that describes the build and its use of memory, and has no times yet."""
    random_words = math.ceil(memory.random / 4)
    return Cost(
        cipher=str(image.cipher),
        variant=str(image.variant),
        platform=image.platform.name,
        compiler=image.compiler,
        optimize=image.optimize,
        options=dict(image.settings),
        blocks=image.layout.blocks,
        operation=operation,
        cycles=None,
        code_bytes=memory.code,
        stack_bytes=memory.stack,
        random_bytes=memory.random,
        ram_bytes=memory.stack + memory.data,
        random_words=random_words,
        random_cycles=None if image.platform.is_aarch64 else _CYCLES_PER_RANDOM_WORD * random_words,
    )
