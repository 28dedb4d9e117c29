"""A decoder for the integer instructions of ARMv7-M."""

from ..instruction import PC, DecodedInstruction, Trait
from .decode16 import narrow
from .decode32 import wide

__all__ = ["decode"]


def decode(code: bytes, address: int) -> tuple[DecodedInstruction | None, int]:
    """The instruction at the start of `code`, and its size. None is an instruction that the engine lacks."""
    first, second = int.from_bytes(code[:2], "little"), int.from_bytes(code[2:4], "little")
    size = 4 if first >> 11 >= 0b11101 else 2
    op = wide.decode(first << 16 | second, address + 4) if size == 4 else narrow.decode(first, address + 4)
    # Any other write to the program counter is unpredictable.
    if op and Trait.BRANCHES not in op.traits and PC in (op.rd, op.ra):
        return None, size
    return op, size
