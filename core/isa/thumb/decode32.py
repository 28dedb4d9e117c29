"""The 32-bit integer encodings of ARMv7-M, with the DSP extension. The letters are as in decode16.py."""

from dataclasses import replace

from ..instruction import ALWAYS, PC, Alu, DecodedInstruction, Encodings, Kind, Shift, Trait, signed
from .encoding import immediate_shift, multiple, reverse

wide = Encodings[DecodedInstruction]()
_DSP = "multiply, dsp"
_OPERATIONS = {
    0: Alu.AND,
    1: Alu.BIC,
    2: Alu.ORR,
    3: Alu.ORN,
    4: Alu.EOR,
    8: Alu.ADD,
    10: Alu.ADC,
    11: Alu.SBC,
    13: Alu.SUB,
    14: Alu.RSB,
}


def _optional(register: int) -> int | None:
    """Register 15 stands for no operand in these encodings."""
    return None if register == PC else register


# Loads and stores

wide("1110100 010 w k nnnn rrrrrrrrrrrrrrrr")(lambda w, k, n, r: multiple(k, n, r, writeback=bool(w)))
wide("1110100 100 w k nnnn rrrrrrrrrrrrrrrr")(
    lambda w, k, n, r: multiple(k, n, r, writeback=bool(w), down=True)
)


def _exclusive(load: int, width: int, rt: int, rn: int, status: int, offset: int = 0) -> DecodedInstruction:
    if load:
        return DecodedInstruction(
            Kind.LOAD,
            "load word, 12-bit offset",
            None,
            Trait.EXCLUSIVE,
            rd=rt,
            rn=rn,
            immediate=offset,
            width=width,
        )
    return DecodedInstruction(
        Kind.STORE,
        "store with writeback",
        None,
        Trait.EXCLUSIVE,
        rd=rt,
        rn=rn,
        ra=status,
        immediate=offset,
        width=width,
    )


wide("11101000010 k nnnn tttt dddd iiiiiiii")(lambda k, n, t, d, i: _exclusive(k, 4, t, n, d, 4 * i))
wide("11101000110 k nnnn tttt 1111 010 h dddd")(lambda k, n, t, h, d: _exclusive(k, 1 + h, t, n, d))


@wide("111010001101 nnnn 1111 0000 000 h mmmm")
def _table_branch(n: int, h: int, m: int) -> DecodedInstruction:
    return DecodedInstruction(
        Kind.BRANCH_TABLE, "load register", None, Trait.BRANCHES, rn=n, rm=m, width=1 + h
    )


@wide("1110100 p u 1 w k nnnn tttt ssss iiiiiiii")
def _dual(
    p: int, u: int, w: int, k: int, n: int, t: int, s: int, i: int, pc: int
) -> DecodedInstruction | None:
    offset = 4 * i if u else -4 * i
    if not (p or w) or PC in (t, s) or (n == PC and (w or not k)):
        return None
    if n == PC:
        return DecodedInstruction(
            Kind.LOAD,
            "load dual literal",
            None,
            Trait.DUAL,
            rd=t,
            ra=s,
            immediate=(pc & ~3) + offset,
            width=4,
        )
    traits = Trait.DUAL | Trait.WRITEBACK.when(w) | Trait.POST_INDEX.when(not p)
    kind, form = (Kind.LOAD, "load dual") if k else (Kind.STORE, "store dual")
    return DecodedInstruction(kind, form, None, traits, rd=t, rn=n, ra=s, immediate=offset, width=4)


@wide("1111100 s u zz k nnnn tttt iiiiiiiiiiii")
def _single(s: int, u: int, z: int, k: int, n: int, t: int, i: int, pc: int) -> DecodedInstruction | None:
    if z == 3 or (s and (z == 2 or not k)) or (not k and PC in (n, t)):
        return None
    if t == PC and z < 2:  # a preload hint
        return DecodedInstruction(Kind.NOTHING, "no operands")
    traits = Trait.SIGNED.when(s) | Trait.BRANCHES.when(t == PC)
    op = DecodedInstruction(Kind.LOAD if k else Kind.STORE, "", None, traits, rd=t, rn=n, width=1 << z)
    if n == PC:
        return replace(op, form="load literal", rn=None, immediate=(pc & ~3) + (i if u else -i))
    if u:
        load_form = "load word, 12-bit offset" if z == 2 else "load immediate, 32-bit"
        return replace(op, form=load_form if k else "store immediate", immediate=i)
    if (i >> 6) == 0:
        return replace(op, form="load register" if k else "store register, 32-bit", rm=i & 15, amount=i >> 4)
    indexed, add, writeback = (i >> 10) & 1, (i >> 9) & 1, (i >> 8) & 1
    if not i >> 11 or not (indexed or writeback):
        return None
    if k:
        form = "load immediate, 32-bit"
    elif writeback:
        form = "store with writeback"
    else:
        form = "store immediate"
    traits |= Trait.WRITEBACK.when(writeback) | Trait.POST_INDEX.when(not indexed)
    return replace(op, form=form, traits=traits, immediate=i & 255 if add else -(i & 255))


# Data processing


def _data(code: int, sets_flags: int, rn: int, rd: int, operand: str) -> DecodedInstruction | None:
    """The operations that take a shifted register or a modified immediate, without that operand."""
    operation, traits = _OPERATIONS.get(code), Trait.SETS_FLAGS.when(sets_flags)
    if operation is None or (
        rd == PC and not (sets_flags and operation in (Alu.AND, Alu.EOR, Alu.ADD, Alu.SUB))
    ):
        return None
    if rn == PC and operation in (Alu.ORR, Alu.ORN):
        return DecodedInstruction(
            Kind.DATA, f"move {operand}, 32-bit", Alu.MOV if operation == Alu.ORR else Alu.MVN, traits, rd=rd
        )
    return DecodedInstruction(Kind.DATA, f"alu {operand}", operation, traits, rd=_optional(rd), rn=rn)


@wide("1110101 0110 0 nnnn 0 iii dddd ii t 0 mmmm")
def _pack_halfwords(n: int, i: int, d: int, t: int, m: int) -> DecodedInstruction:
    shift, amount = immediate_shift(2 * t, i)
    return DecodedInstruction(
        Kind.SCALAR,
        _DSP,
        Alu.PACK,
        rd=d,
        rn=n,
        rm=m,
        immediate=0xFFFF << (16 * t),
        shift=shift,
        amount=amount,
    )


@wide("1110101 oooo s nnnn 0 iii dddd ii tt mmmm")
def _shifted_register(o: int, s: int, n: int, i: int, d: int, t: int, m: int) -> DecodedInstruction | None:
    op = _data(o, s, n, d, "register")
    shift, amount = immediate_shift(t, i)
    return op and replace(op, rm=m, shift=shift, amount=amount)


@wide("11110 i 0 oooo s nnnn 0 iii dddd iiiiiiii")
def _modified_immediate(i: int, o: int, s: int, n: int, d: int) -> DecodedInstruction | None:
    op = _data(o, s, n, d, "immediate")
    if (i >> 10) == 0:  # a byte, repeated in one of four patterns; otherwise it is rotated
        return op and replace(op, immediate=(i & 255) * (1, 0x00010001, 0x01000100, 0x01010101)[i >> 8])
    return op and replace(
        op, immediate=(0x80 | (i & 0x7F)) << (32 - (i >> 7)), traits=op.traits | Trait.IMMEDIATE_CARRY
    )


@wide("11110 i 10 a0a0 nnnn 0 iii dddd iiiiiiii")
def _add_wide(i: int, a: int, n: int, d: int, pc: int) -> DecodedInstruction | None:
    if a in (1, 2) or d == PC:
        return None
    if n == PC:
        return DecodedInstruction(
            Kind.DATA, "move immediate, 32-bit", Alu.MOV, rd=d, immediate=(pc & ~3) + (-i if a else i)
        )
    return DecodedInstruction(Kind.DATA, "alu immediate", Alu.SUB if a else Alu.ADD, rd=d, rn=n, immediate=i)


@wide("11110 i 10 t 100 hhhh 0 iii dddd iiiiiiii")
def _move_wide(i: int, t: int, h: int, d: int) -> DecodedInstruction:
    return DecodedInstruction(
        Kind.MOVE_TOP if t else Kind.DATA, "movw, movt", Alu.MOV, rd=d, immediate=(h << 12) | i
    )


@wide("11110 0 11 u 0 s 0 nnnn 0 iii dddd ii 0 wwwww")
def _saturate(u: int, s: int, n: int, i: int, d: int, w: int) -> DecodedInstruction:
    op = DecodedInstruction(
        Kind.SCALAR, "reverse, extend", Alu.SATURATE, Trait.SIGNED.when(not u), rd=d, rm=n, width=w + 1 - u
    )
    if s and not i:
        return replace(op, operation=Alu.SATURATE16)
    shift, amount = immediate_shift(2 * s, i)
    return replace(op, shift=shift, amount=amount)


@wide("11110 0 11 u 100 nnnn 0 iii dddd ii 0 wwwww")
def _extract_field(u: int, n: int, i: int, d: int, w: int) -> DecodedInstruction | None:
    if i + w > 31:
        return None
    return DecodedInstruction(
        Kind.EXTRACT, "bit field", None, Trait.SIGNED.when(not u), rd=d, rn=n, amount=i, width=w + 1
    )


@wide("11110 0 11 0110 nnnn 0 iii dddd ii 0 hhhhh")
def _insert_field(n: int, i: int, d: int, h: int) -> DecodedInstruction | None:
    if h < i:
        return None
    return DecodedInstruction(Kind.INSERT, "bit field", rd=d, rn=_optional(n), amount=i, width=h - i + 1)


@wide("11111010 0 tt s nnnn 1111 dddd 0000 mmmm")
def _shift_by_register(t: int, s: int, n: int, d: int, m: int) -> DecodedInstruction:
    shift, _ = immediate_shift(t, 1)
    return DecodedInstruction(
        Kind.DATA,
        "shift by register, 32-bit",
        Alu.MOV,
        Trait.SETS_FLAGS.when(s),
        rd=d,
        rm=n,
        ra=m,
        shift=shift,
    )


@wide("11111010 0 oo u nnnn 1111 dddd 10 rr mmmm")
def _extend_and_add(o: int, u: int, n: int, d: int, r: int, m: int) -> DecodedInstruction | None:
    form = "reverse, extend" if n == PC else "alu register"
    traits = Trait.SIGNED.when(not u)
    op = DecodedInstruction(
        Kind.EXTRACT, form, None, traits, rd=d, rn=_optional(n), rm=m, amount=8 * r, width=8 if o else 16
    )
    if o == 1:
        return replace(op, kind=Kind.SCALAR, operation=Alu.EXTEND16, shift=Shift.ROR if r else Shift.NONE)
    return None if o == 3 else op


@wide("11111010 1 ooo nnnn 1111 dddd 0 u pp mmmm")
def _parallel(o: int, n: int, d: int, u: int, p: int, m: int) -> DecodedInstruction | None:
    if (o & 3) == 3 or p == 3:
        return None
    return DecodedInstruction(
        Kind.SCALAR, _DSP, Alu.PARALLEL, Trait.SIGNED.when(not u), rd=d, rn=n, rm=m, immediate=o, amount=p
    )


@wide("11111010 1000 nnnn 1111 dddd 10 s t mmmm")
def _saturating_add(n: int, d: int, s: int, t: int, m: int) -> DecodedInstruction:
    return DecodedInstruction(
        Kind.SCALAR,
        _DSP,
        Alu.SATURATING_ADD,
        Trait.SIGNED | Trait.NEGATE.when(s),
        rd=d,
        rn=n,
        rm=m,
        immediate=t,
    )


wide("11111010 1001 .... 1111 dddd 10 oo mmmm")(lambda d, o, m: reverse(o, d, m))
wide("11111010 1010 nnnn 1111 dddd 1000 mmmm")(
    lambda n, d, m: DecodedInstruction(Kind.SCALAR, _DSP, Alu.SEL, rd=d, rn=n, rm=m)
)
wide("11111010 1011 .... 1111 dddd 1000 mmmm")(
    lambda d, m: DecodedInstruction(Kind.SCALAR, "reverse, extend", Alu.CLZ, rd=d, rm=m)
)


# Multiplies and divides


@wide("11111011 0 ooo nnnn aaaa dddd 00 pp mmmm")
def _multiply(o: int, n: int, a: int, d: int, p: int, m: int) -> DecodedInstruction | None:
    if (o != 1 and p > 1) or (o == 7 and p):
        return None
    op = DecodedInstruction(
        Kind.MULTIPLY, _DSP, None, Trait.NEGATE.when(p), rd=d, rn=n, rm=m, ra=_optional(a)
    )
    if o == 0:
        return op
    operation = (
        Alu.MUL_HALVES,
        Alu.MUL_DUAL,
        Alu.MUL_WORD_HALF,
        Alu.MUL_DUAL,
        Alu.MUL_TOP,
        Alu.MUL_TOP,
        Alu.SUM_DIFFERENCES,
    )[o - 1]
    traits = Trait.SIGNED.when(o != 7) | Trait.NEGATE.when(o in (4, 6))
    return replace(op, kind=Kind.SCALAR, operation=operation, traits=traits, immediate=p)


@wide("11111011 10 u 1 nnnn 1111 dddd 1111 mmmm")
def _divide(u: int, n: int, d: int, m: int) -> DecodedInstruction:
    return DecodedInstruction(Kind.SCALAR, "divide", Alu.DIVIDE, Trait.SIGNED.when(not u), rd=d, rn=n, rm=m)


@wide("11111011 1 ooo nnnn dddd aaaa pppp mmmm")
def _long_multiply(o: int, n: int, d: int, a: int, p: int, m: int) -> DecodedInstruction | None:
    traits = Trait.DUAL | Trait.SIGNED.when(not o & 2) | Trait.NEGATE.when(o == 5)
    if p == 0 and o % 2 == 0:
        operation = Alu.MLA_LONG if o & 4 else Alu.MUL_LONG
    elif (o, p) == (6, 6):
        operation = Alu.UMAAL
    elif o == 4 and (p >> 2) == 2:
        operation = Alu.MUL_HALVES
    elif o in (4, 5) and (p >> 1) == 6:
        operation = Alu.MUL_DUAL
    else:
        return None
    return DecodedInstruction(Kind.SCALAR, _DSP, operation, traits, rd=d, rn=n, rm=m, ra=a, immediate=p & 3)


# Branches and the status register

wide("111100111000 nnnn 1000 ii 00 000000 00")(
    lambda n, i: DecodedInstruction(Kind.WRITE_STATUS, "alu immediate", rn=n, immediate=i)
)
wide("111100111110 1111 1000 dddd 00000000")(
    lambda d: DecodedInstruction(Kind.READ_STATUS, "no operands", rd=d)
)
wide("111100111011 1111 1000 1111 0010 1111")(lambda: DecodedInstruction(Kind.CLEAR_EXCLUSIVE, "no operands"))
# The barriers, and then NOP, YIELD and SEV.
wide("111100111011 1111 1000 1111 01.. ....")(lambda: DecodedInstruction(Kind.NOTHING, "no operands"))
wide("111100111010 1111 1000 0000 00000.0.")(lambda: DecodedInstruction(Kind.NOTHING, "no operands"))


@wide("11110 s cccc iiiiii 10 j 0 k iiiiiiiiiii")
def _conditional_branch(s: int, c: int, i: int, j: int, k: int, pc: int) -> DecodedInstruction | None:
    if c >= ALWAYS:
        return None
    offset = signed((s << 19) | (k << 18) | (j << 17) | i, 20)
    return DecodedInstruction(
        Kind.BRANCH, "no operands", None, Trait.BRANCHES, immediate=pc + 2 * offset, condition=c
    )


@wide("11110 s iiiiiiiiii 1 b j 1 k iiiiiiiiiii")
def _branch(s: int, i: int, b: int, j: int, k: int, pc: int) -> DecodedInstruction:
    offset = signed((s << 23) | ((j == s) << 22) | ((k == s) << 21) | i, 24)
    return DecodedInstruction(
        Kind.BRANCH, "no operands", None, Trait.BRANCHES | Trait.LINK.when(b), immediate=pc + 2 * offset
    )
