"""A decoder for the integer instructions of ARMv7-M, and those that move data to and from its FPU."""

from dataclasses import replace

from ..instruction import PC, DecodedInstruction, Trait
from .decode16 import narrow
from .decode32 import wide
from .fpu import fpu
from .read_ports import narrow_reads, wide_reads

__all__ = ["decode"]


def decode(code: bytes, address: int) -> tuple[DecodedInstruction | None, int]:
    """The instruction at the start of `code`, and its size. None is an instruction that the engine lacks."""
    first, second = int.from_bytes(code[:2], "little"), int.from_bytes(code[2:4], "little")
    pc = address + 4  # as an instruction reads it
    if (first >> 11) >= 0b11101:
        code32 = (first << 16) | second
        op, size = wide.decode(code32, pc) or fpu.decode(code32, pc), 4
    else:
        op, size = narrow.decode(first, pc), 2
    # Any other write to the program counter is unpredictable.
    if op is None or (Trait.BRANCHES not in op.traits and PC in (op.rd, op.ra)):
        return None, size
    if size == 2:
        return replace(op, reads=narrow_reads(first)), size
    return replace(op, reads=wide_reads(op), is_wide=True), size
