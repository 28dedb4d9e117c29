"""What the 16-bit and the 32-bit encodings share."""

from ..instruction import PC, Alu, DecodedInstruction, Kind, Shift, Trait


def immediate_shift(kind: int, amount: int) -> tuple[Shift, int]:
    """The shift that a two-bit type and a five-bit amount encode."""
    if amount:
        return (Shift.LSL, Shift.LSR, Shift.ASR, Shift.ROR)[kind], amount
    return ((Shift.NONE, 0), (Shift.LSR, 32), (Shift.ASR, 32), (Shift.RRX, 1))[kind]


def multiple(
    load: int, base: int, registers: int, *, writeback: bool, down: bool = False
) -> DecodedInstruction | None:
    """LDM, STM, PUSH and POP."""
    if not registers or base == PC:
        return None
    traits = Trait.NEGATE if down else Trait.POST_INDEX
    traits |= Trait.WRITEBACK.when(writeback) | Trait.BRANCHES.when(load and registers >> PC)
    kind, form = (Kind.LOAD_MULTIPLE, "load multiple") if load else (Kind.STORE_MULTIPLE, "store multiple")
    return DecodedInstruction(kind, form, traits=traits, rn=base, immediate=registers)


def reverse(kind: int, rd: int, rm: int) -> DecodedInstruction:
    """REV, REV16, RBIT and REVSH. The halfword forms are REV and then a shift."""
    if kind == 2:
        return DecodedInstruction(Kind.SCALAR, "reverse, extend", Alu.RBIT, rd=rd, rm=rm)
    return DecodedInstruction(
        Kind.REVERSE,
        "reverse, extend",
        rd=rd,
        rm=rm,
        shift={0: Shift.NONE, 1: Shift.ROR, 3: Shift.ASR}[kind],
        amount=16,
    )
