"""The registers and the flags that an instruction reads and writes."""

from functools import lru_cache
from typing import NamedTuple

from .instruction import (
    ALWAYS,
    LOADS,
    LR,
    MULTIPLE_TRANSFERS,
    REGISTER_SLOTS,
    STORES,
    Alu,
    DecodedInstruction,
    Kind,
    Shift,
    Trait,
)

#: The flags are numbered after the registers. `OTHER_STATUS` stands for Q and the GE bits.
FLAG_N, FLAG_Z, FLAG_C, FLAG_V, OTHER_STATUS = range(REGISTER_SLOTS, REGISTER_SLOTS + 5)
FLAGS = FLAG_N, FLAG_Z, FLAG_C, FLAG_V
SUMS = Alu.ADD, Alu.ADC, Alu.SUB, Alu.SBC, Alu.RSB
#: The flags that each pair of condition codes reads.
_CONDITIONS = (
    *((FLAG_Z,), (FLAG_C,), (FLAG_N,), (FLAG_V,)),
    *((FLAG_C, FLAG_Z), (FLAG_N, FLAG_V), (FLAG_N, FLAG_V, FLAG_Z), ()),
)
_USE_OTHER_STATUS = (
    *(Alu.MUL_HALVES, Alu.MUL_WORD_HALF, Alu.MUL_DUAL, Alu.SATURATE, Alu.SATURATE16, Alu.SATURATING_ADD),
    *(Alu.PARALLEL, Alu.SEL),
)


class Dataflow(NamedTuple):
    """What is only partly written is also read. Of `writes`, those in `may_keep` can stay the same."""

    reads: tuple[int, ...]
    writes: tuple[int, ...]
    may_keep: tuple[int, ...]


def transferred(op: DecodedInstruction) -> list[int | None]:
    """The registers that a load or a store moves, in order. None stands for zero."""
    if op.kind in MULTIPLE_TRANSFERS:
        return [op.amount + bit for bit in range(op.immediate.bit_length()) if (op.immediate >> bit) & 1]
    return [op.rd, op.ra] if Trait.DUAL in op.traits else [op.rd]


def flags_read_by(condition: int) -> tuple[int, ...]:
    return _CONDITIONS[condition // 2]


def flags_set_by(op: DecodedInstruction, in_it_block: bool = False) -> tuple[int, ...]:
    """Of N, Z, C and V."""
    if op.kind == Kind.WRITE_STATUS:
        return FLAGS if op.immediate & 2 else ()
    if not op.traits & (Trait.SETS_FLAGS | Trait.SETS_FLAGS_OUTSIDE_IT.when(not in_it_block)):
        return ()
    if op.operation in SUMS:
        return FLAGS
    has_carry = op.shift != Shift.NONE or Trait.IMMEDIATE_CARRY in op.traits
    return FLAGS[: 3 if has_carry else 2]


def _of_transfer(op: DecodedInstruction) -> tuple[list[int | None], list[int | None]]:
    reads, writes = [op.rn, op.rm], list[int | None]()
    if Trait.WRITEBACK in op.traits:
        writes.append(op.rn)
    if op.kind in LOADS:
        return reads, writes + transferred(op)
    return reads + transferred(op), writes + ([op.ra] if Trait.EXCLUSIVE in op.traits else [])


def _of_computation(op: DecodedInstruction) -> tuple[list[int | None], list[int | None]]:
    reads: list[int | None] = [None if op.operation in (Alu.MOV, Alu.MVN) else op.rn, op.rm]
    writes: list[int | None] = [op.rd]
    if op.kind == Kind.MOVE_PAIR or Trait.DUAL in op.traits:
        writes.append(op.ra)
        if op.kind == Kind.SCALAR and op.operation != Alu.MUL_LONG:
            reads += writes
    else:
        reads.append(op.ra)
    if op.kind in (Kind.MOVE_TOP, Kind.INSERT):
        reads.append(op.rd)
    if op.operation in (Alu.ADC, Alu.SBC) or op.shift == Shift.RRX:
        reads.append(FLAG_C)
    if op.operation in _USE_OTHER_STATUS:
        reads.append(OTHER_STATUS)
        writes.append(OTHER_STATUS)
    return reads, writes


@lru_cache(maxsize=1 << 16)
def dataflow(op: DecodedInstruction, in_it_block: bool = False) -> Dataflow:
    """It leaves out memory, and the condition of an IT block."""
    flags = flags_set_by(op, in_it_block)
    reads: list[int | None]
    writes: list[int | None]
    match op.kind:
        case _ if op.kind in LOADS | STORES:
            reads, writes = _of_transfer(op)
        case Kind.BRANCH | Kind.BRANCH_REGISTER:
            reads = [op.rm, *(flags_read_by(op.condition) if op.condition != ALWAYS else ())]
            writes = [LR] if Trait.LINK in op.traits else []
        case Kind.BRANCH_ZERO | Kind.BRANCH_COMPARE | Kind.BRANCH_TABLE | Kind.JUMP:
            reads, writes = [op.rn, op.rm], [op.rd]
        case Kind.READ_STATUS:
            reads, writes = [*FLAGS, OTHER_STATUS], [op.rd]
        case Kind.WRITE_STATUS:
            reads, writes = [op.rn, OTHER_STATUS], [OTHER_STATUS]
        case Kind.IF_THEN | Kind.NOTHING | Kind.CLEAR_EXCLUSIVE:
            reads, writes = [], []
        case _:
            reads, writes = _of_computation(op)
    return Dataflow(
        tuple(dict.fromkeys(number for number in reads if number is not None)),
        tuple(dict.fromkeys(number for number in (*writes, *flags) if number is not None)),
        # A shift by a register leaves the carry as it was if that register is zero.
        (FLAG_C,) if FLAG_C in flags and op.shift != Shift.NONE and op.ra is not None else (),
    )
