"""The 16-bit encodings of ARMv7-M.

Each decoder's arguments are the letters of its pattern. Mostly d, n, m and t are the registers Rd, Rn, Rm
and Rt, i is an immediate, o picks the operation, and k tells a load from a store.
"""

from ..instruction import ALWAYS, LR, PC, SP, Alu, DecodedInstruction, Encodings, Kind, Shift, Trait, signed
from .encoding import immediate_shift, multiple, reverse

narrow = Encodings[DecodedInstruction]()
_FLAGS = Trait.SETS_FLAGS_OUTSIDE_IT
_TWO_REGISTER = "two-register alu, 16-bit"


@narrow("00011 i s mmm nnn ddd")
def _add_or_subtract(i: int, s: int, m: int, n: int, d: int) -> DecodedInstruction:
    operation = Alu.SUB if s else Alu.ADD
    if i:
        form = "alu immediate" if s or m else "add zero, 16-bit"
        return DecodedInstruction(Kind.DATA, form, operation, _FLAGS, rd=d, rn=n, immediate=m)
    return DecodedInstruction(Kind.DATA, "alu register", operation, _FLAGS, rd=d, rn=n, rm=m)


@narrow("000 tt iiiii mmm ddd")
def _shift_by_immediate(t: int, i: int, m: int, d: int) -> DecodedInstruction:
    shift, amount = immediate_shift(t, i)
    form = "shift left by immediate, 16-bit" if shift == Shift.LSL else "shift by immediate, 16-bit"
    if not amount:
        form = "move with flags, 16-bit"
    return DecodedInstruction(Kind.DATA, form, Alu.MOV, _FLAGS, rd=d, rm=m, shift=shift, amount=amount)


@narrow("001 oo ddd iiiiiiii")
def _with_immediate(o: int, d: int, i: int) -> DecodedInstruction:
    if o == 0:
        return DecodedInstruction(Kind.DATA, "move immediate, 16-bit", Alu.MOV, _FLAGS, rd=d, immediate=i)
    if o == 1:
        return DecodedInstruction(Kind.DATA, "alu immediate", Alu.SUB, Trait.SETS_FLAGS, rn=d, immediate=i)
    return DecodedInstruction(
        Kind.DATA, "alu immediate", Alu.ADD if o == 2 else Alu.SUB, _FLAGS, rd=d, rn=d, immediate=i
    )


@narrow("010000 oooo mmm ddd")
def _two_registers(o: int, m: int, d: int) -> DecodedInstruction:
    shifts = {2: Shift.LSL, 3: Shift.LSR, 4: Shift.ASR, 7: Shift.ROR}
    comparisons = {8: Alu.AND, 10: Alu.SUB, 11: Alu.ADD}
    if o in shifts:
        return DecodedInstruction(
            Kind.DATA, "shift by register, 16-bit", Alu.MOV, _FLAGS, rd=d, rm=d, ra=m, shift=shifts[o]
        )
    if o in comparisons:
        return DecodedInstruction(Kind.DATA, "alu register", comparisons[o], Trait.SETS_FLAGS, rn=d, rm=m)
    if o == 9:  # NEG is zero minus rm
        return DecodedInstruction(Kind.DATA, _TWO_REGISTER, Alu.SUB, _FLAGS, rd=d, rm=m)
    if o == 13:
        return DecodedInstruction(Kind.MULTIPLY, _TWO_REGISTER, None, _FLAGS, rd=d, rn=d, rm=m)
    operation = {0: Alu.AND, 1: Alu.EOR, 5: Alu.ADC, 6: Alu.SBC, 12: Alu.ORR, 14: Alu.BIC, 15: Alu.MVN}[o]
    return DecodedInstruction(Kind.DATA, _TWO_REGISTER, operation, _FLAGS, rd=d, rn=d, rm=m)


@narrow("01000111 k mmmm 000")
def _branch_to_register(k: int, m: int) -> DecodedInstruction:
    return DecodedInstruction(
        Kind.BRANCH_REGISTER, "branch register", traits=Trait.BRANCHES | Trait.LINK.when(k), rm=m
    )


@narrow("010001 oo d mmmm ddd")
def _high_registers(o: int, d: int, m: int) -> DecodedInstruction | None:
    if o == 0:
        return DecodedInstruction(
            Kind.DATA, "alu register", Alu.ADD, Trait.BRANCHES.when(d == PC), rd=d, rn=d, rm=m
        )
    if o == 1:
        return DecodedInstruction(Kind.DATA, "alu register", Alu.SUB, Trait.SETS_FLAGS, rn=d, rm=m)
    if o == 2:
        return DecodedInstruction(
            Kind.DATA, "move register, 16-bit", Alu.MOV, Trait.BRANCHES.when(d == PC), rd=d, rm=m
        )
    return None


@narrow("01001 ttt iiiiiiii")
def _load_literal(t: int, i: int, pc: int) -> DecodedInstruction:
    return DecodedInstruction(Kind.LOAD, "load literal", rd=t, immediate=(pc & ~3) + 4 * i, width=4)


@narrow("0101 ooo mmm nnn ttt")
def _transfer_by_register(o: int, m: int, n: int, t: int) -> DecodedInstruction:
    kind, form = (Kind.STORE, "store register, 16-bit") if o < 3 else (Kind.LOAD, "load register")
    return DecodedInstruction(
        kind, form, None, Trait.SIGNED.when((o & 3) == 3), rd=t, rn=n, rm=m, width=(4, 2, 1, 1, 4, 2, 1, 2)[o]
    )


def _transfer(load: int, width: int, rt: int, rn: int, index: int) -> DecodedInstruction:
    kind, form = (Kind.LOAD, "load immediate, 16-bit") if load else (Kind.STORE, "store immediate")
    return DecodedInstruction(kind, form, rd=rt, rn=rn, immediate=index * width, width=width)


narrow("011 b k iiiii nnn ttt")(lambda b, k, i, n, t: _transfer(k, 1 if b else 4, t, n, i))
narrow("1000 k iiiii nnn ttt")(lambda k, i, n, t: _transfer(k, 2, t, n, i))
narrow("1001 k ttt iiiiiiii")(lambda k, t, i: _transfer(k, 4, t, SP, i))


@narrow("1010 s ddd iiiiiiii")
def _address(s: int, d: int, i: int, pc: int) -> DecodedInstruction:
    if s:
        return DecodedInstruction(Kind.DATA, "alu immediate", Alu.ADD, rd=d, rn=SP, immediate=4 * i)
    return DecodedInstruction(Kind.DATA, "move immediate, 32-bit", Alu.MOV, rd=d, immediate=(pc & ~3) + 4 * i)


@narrow("10110000 s iiiiiii")
def _adjust_stack(s: int, i: int) -> DecodedInstruction:
    return DecodedInstruction(
        Kind.DATA, "alu immediate", Alu.SUB if s else Alu.ADD, rd=SP, rn=SP, immediate=4 * i
    )


@narrow("1011 o 0 i 1 iiiii nnn")
def _branch_on_zero(o: int, i: int, n: int, pc: int) -> DecodedInstruction:
    return DecodedInstruction(
        Kind.BRANCH_ZERO,
        "compare and branch",
        None,
        Trait.BRANCHES | Trait.NEGATE.when(o),
        rn=n,
        immediate=pc + 2 * i,
    )


@narrow("10110010 u b mmm ddd")
def _extend(u: int, b: int, m: int, d: int) -> DecodedInstruction:
    return DecodedInstruction(
        Kind.EXTRACT, "reverse, extend", None, Trait.SIGNED.when(not u), rd=d, rm=m, width=8 if b else 16
    )


narrow("1011010 e rrrrrrrr")(lambda e, r: multiple(0, SP, r | (e << LR), writeback=True, down=True))
narrow("1011110 e rrrrrrrr")(lambda e, r: multiple(1, SP, r | (e << PC), writeback=True))
narrow("1100 k nnn rrrrrrrr")(lambda k, n, r: multiple(k, n, r, writeback=not (k and (r >> n) & 1)))
narrow("10111010 oo mmm ddd")(lambda o, m, d: None if o == 2 else reverse(o, d, m))
# CPS does nothing, since no interrupt ever fires.
narrow("10110110 011 . 00 ..")(lambda: DecodedInstruction(Kind.NOTHING, "no operands"))


@narrow("10111111 iiiiiiii")
def _if_then_or_hint(i: int) -> DecodedInstruction | None:
    if i & 15:
        return DecodedInstruction(Kind.IF_THEN, "no operands", immediate=i)
    if i in (0x20, 0x30):  # WFE and WFI would never wake
        return None
    return DecodedInstruction(Kind.NOTHING, "no operands")


@narrow("1101 cccc iiiiiiii")
def _conditional_branch(c: int, i: int, pc: int) -> DecodedInstruction | None:
    if c >= ALWAYS:
        return None
    return DecodedInstruction(
        Kind.BRANCH, "no operands", None, Trait.BRANCHES, immediate=pc + 2 * signed(i, 8), condition=c
    )


@narrow("11100 iiiiiiiiiii")
def _branch(i: int, pc: int) -> DecodedInstruction:
    return DecodedInstruction(
        Kind.BRANCH, "no operands", None, Trait.BRANCHES, immediate=pc + 2 * signed(i, 11)
    )
