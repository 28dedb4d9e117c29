"""The instructions of FPv4-SP that only move data, for code that keeps integers in the FPU's registers.

The letters are as in decode16.py. A capital is the fifth bit of a register's number: the lowest of a
single-precision register, and the highest of a double-precision one, which is a pair of the former.
"""

from ..instruction import (
    FIRST_EXTRA,
    MULTIPLE_TRANSFERS,
    PC,
    REGISTER_SLOTS,
    SP,
    Alu,
    DecodedInstruction,
    Encodings,
    Kind,
    Trait,
)

fpu = Encodings[DecodedInstruction]()
_REGISTERS = 32


def uses_fpu(op: DecodedInstruction) -> bool:
    """Whether a Thumb instruction is one of these."""
    registers = [op.amount] if op.kind in MULTIPLE_TRANSFERS else [op.rd, op.rn, op.rm]
    return any(number is not None and FIRST_EXTRA <= number < REGISTER_SLOTS for number in registers)


def _first_single(four_bits: int, fifth_bit: int, is_double: int = 0) -> int:
    return 2 * (16 * fifth_bit + four_bits) if is_double else 2 * four_bits + fifth_bit


def _move(to: int, source: int) -> DecodedInstruction:
    return DecodedInstruction(Kind.DATA, "fpu move", Alu.MOV, rd=to, rm=source)


def _with_core(to_core: int, core: int, single: int) -> DecodedInstruction | None:
    if core in (SP, PC) or single >= _REGISTERS:
        return None
    return _move(core, FIRST_EXTRA + single) if to_core else _move(FIRST_EXTRA + single, core)


fpu("11101110000 k nnnn tttt 1010 N 0010000")(lambda k, n, t, N: _with_core(k, t, _first_single(n, N)))
fpu("1110111000 h k nnnn tttt 1011 N 0010000")(
    lambda h, k, n, t, N: _with_core(k, t, _first_single(n, N, is_double=1) + h)
)
fpu("111011101 D 110000 dddd 1010 01 M 0 mmmm")(
    lambda D, d, M, m: _move(FIRST_EXTRA + _first_single(d, D), FIRST_EXTRA + _first_single(m, M))
)


@fpu("11101100010 k ssss tttt 101 z 00 M 1 mmmm")
def _move_pair(k: int, s: int, t: int, z: int, M: int, m: int) -> DecodedInstruction | None:
    first = _first_single(m, M, z)
    if {s, t} & {SP, PC} or first + 2 > _REGISTERS or (k and s == t):
        return None
    core, singles = (t, s), (FIRST_EXTRA + first, FIRST_EXTRA + first + 1)
    (rd, ra), (rn, rm) = (core, singles) if k else (singles, core)
    return DecodedInstruction(Kind.MOVE_PAIR, "fpu move pair", rd=rd, ra=ra, rn=rn, rm=rm)


@fpu("11101101 u D 0 k nnnn dddd 101 z iiiiiiii")
def _single(u: int, D: int, k: int, n: int, d: int, z: int, i: int, pc: int) -> DecodedInstruction | None:
    first, offset = _first_single(d, D, z), 4 * i if u else -4 * i
    if first + z >= _REGISTERS or (n == PC and not k):
        return None
    forms = ("store dual", "load dual") if z else ("store immediate", "load word, 12-bit offset")
    return DecodedInstruction(
        Kind.LOAD if k else Kind.STORE,
        forms[k],
        traits=Trait.DUAL.when(z),
        rd=FIRST_EXTRA + first,
        ra=FIRST_EXTRA + first + 1 if z else None,
        rn=None if n == PC else n,
        immediate=(pc & ~3) + offset if n == PC else offset,
        width=4,
    )


@fpu("1110110 p u D w k nnnn dddd 101 z iiiiiiii")
def _multiple(
    p: int, u: int, D: int, w: int, k: int, n: int, d: int, z: int, i: int
) -> DecodedInstruction | None:
    first = _first_single(d, D, z)
    if p == u or (p and not w) or n == PC or not i or (z and i % 2) or first + i > _REGISTERS:
        return None
    kind, form = (Kind.LOAD_MULTIPLE, "load multiple") if k else (Kind.STORE_MULTIPLE, "store multiple")
    traits = (Trait.NEGATE if p else Trait.POST_INDEX) | Trait.WRITEBACK.when(w)
    return DecodedInstruction(
        kind, form, traits=traits, rn=n, immediate=(1 << i) - 1, amount=FIRST_EXTRA + first
    )
