"""What the 16-bit and the 32-bit encodings share."""

from ..instruction import PC, DecodedInstruction, Trait


def immediate_shift(kind: int, amount: int) -> tuple[str, int]:
    """The shift that a two-bit type and a five-bit amount encode."""
    if amount:
        return ("LSL", "LSR", "ASR", "ROR")[kind], amount
    return (("NONE", 0), ("LSR", 32), ("ASR", 32), ("RRX", 1))[kind]


def multiple(
    load: int, base: int, registers: int, *, writeback: bool, down: bool = False
) -> DecodedInstruction | None:
    """LDM, STM, PUSH and POP."""
    if not registers or base == PC:
        return None
    traits = Trait.NEGATE if down else Trait.POST_INDEX
    traits |= Trait.WRITEBACK.when(writeback) | Trait.BRANCHES.when(load and registers >> PC)
    kind, form = ("LOAD_MULTIPLE", "load multiple") if load else ("STORE_MULTIPLE", "store multiple")
    return DecodedInstruction(kind, form, traits=traits, rn=base, immediate=registers)


def reverse(kind: int, rd: int, rm: int) -> DecodedInstruction:
    """REV, REV16, RBIT and REVSH. The halfword forms are REV and then a shift."""
    if kind == 2:
        return DecodedInstruction("SCALAR", "reverse, extend", "RBIT", rd=rd, rm=rm)
    return DecodedInstruction(
        "REVERSE", "reverse, extend", rd=rd, rm=rm, shift=("NONE", "ROR", "", "ASR")[kind], amount=16
    )
