"""What the repair may write on each processor."""

from ....core.isa.processor import Processor
from ....core.isa.rv32_cores import Rv32Core
from .encoding import Dialect
from .rv32 import Rv32
from .thumb import Thumb1, Thumb2


def dialect_of(processor: Processor) -> Dialect:
    if isinstance(processor, Rv32Core):
        return Rv32(processor)
    return Thumb1(processor) if processor.is_armv6m else Thumb2(processor)
