"""A decoder for RV32IMC. Each compressed instruction is expanded to the one that it stands for."""

from dataclasses import replace

from .instruction import FIRST_EXTRA, LR, SP, Alu, DecodedInstruction, Encodings, Kind, Shift, Trait, signed

#: The name of each register, x0 to x31.
NAMES = (
    *("zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1"),
    *(f"a{n}" for n in range(8)),
    *(f"s{n}" for n in range(2, 12)),
    *(f"t{n}" for n in range(3, 7)),
)
#: The number of each once decoded, where a0 to a3, sp and ra are what r0 to r3, sp and lr are on Arm.
_FIRST = (*range(10, 18), 8, 9, 5, 6, 7)
_OTHERS = (*range(18, 32), 3, 4)
SLOTS: dict[int, int | None] = {0: None, 1: LR, 2: SP}
SLOTS |= {x: slot for slot, x in [*enumerate(_FIRST), *enumerate(_OTHERS, FIRST_EXTRA)]}

#: By the field funct3, which is `k` in the patterns. 2 is the signed comparison, and 1 and 5 are shifts.
_ARITHMETIC = {0: Alu.ADD, 2: Alu.LESS, 3: Alu.LESS, 4: Alu.EOR, 6: Alu.ORR, 7: Alu.AND}
#: Arm's condition codes for BEQ, BNE, BLT, BGE, BLTU and BGEU.
_CONDITIONS = {0: 0, 1: 1, 4: 11, 5: 10, 6: 3, 7: 2}
_WORD = 0xFFFF_FFFF

full, compressed = Encodings[DecodedInstruction](), Encodings[DecodedInstruction]()


def _op(
    kind: Kind, form: str, operation: Alu | None = None, traits: Trait = Trait.NONE, **fields: int
) -> DecodedInstruction:
    """An instruction whose registers are given as x numbers."""
    named = {name: SLOTS[value] if name.startswith("r") else value for name, value in fields.items()}
    return DecodedInstruction(kind, form, operation, traits, **named)  # type: ignore[arg-type]


def _shift(kind: int, arithmetic: int, form: str, **fields: int) -> DecodedInstruction | None:
    """A shift by funct3: 1 is left, 5 right. The width says that only five bits of a register count."""
    if kind == 1 and arithmetic:
        return None
    op = _op(Kind.DATA, form, Alu.MOV, Trait.NONE, **fields)
    if kind == 1:
        shift = Shift.LSL
    elif arithmetic:
        shift = Shift.ASR
    else:
        shift = Shift.LSR
    return op if fields.get("amount") == 0 else replace(op, shift=shift, width=5)


def _immediate(kind: int, d: int, n: int, value: int) -> DecodedInstruction:
    return _op(
        Kind.DATA,
        "alu immediate",
        _ARITHMETIC[kind],
        Trait.SIGNED.when(kind == 2),
        rd=d,
        rn=n,
        immediate=value,
    )


def _registers(operation: Alu, d: int, n: int, m: int, traits: Trait = Trait.NONE) -> DecodedInstruction:
    return _op(Kind.DATA, "alu register", operation, traits, rd=d, rn=n, rm=m)


def _upper(d: int, value: int) -> DecodedInstruction:
    return _op(Kind.DATA, "upper immediate", Alu.MOV, rd=d, immediate=value & _WORD)


def _transfer(load: bool, data: int, base: int, offset: int, kind: int = 2) -> DecodedInstruction:
    traits = Trait.SIGNED.when(load and kind < 2)
    name = Kind.LOAD if load else Kind.STORE
    return _op(
        name,
        "load" if load else "store",
        None,
        traits,
        rd=data,
        rn=base,
        immediate=offset,
        width=1 << (kind % 4),
    )


def _jump(link: int, base: int, target: int) -> DecodedInstruction:
    return _op(
        Kind.JUMP, "jump", None, Trait.BRANCHES | Trait.LINK.when(link), rd=link, rm=base, immediate=target
    )


def _branch(kind: int, n: int, m: int, target: int) -> DecodedInstruction:
    fields = {"rn": n, "rm": m, "immediate": target, "amount": _CONDITIONS[kind]}
    return _op(Kind.BRANCH_COMPARE, "compare and branch", None, Trait.BRANCHES, **fields)


def _scatter(value: int, *positions: int) -> int:
    """An immediate's bits, from the first in the encoding, go to these positions."""
    return sum(((value >> at) & 1) << position for at, position in enumerate(reversed(positions)))


# In these, `pc` is the instruction's own address.

full("iiiiiiiiiiiiiiiiiiii ddddd 0 u 10111")(lambda i, d, u, pc: _upper(d, (i << 12) + (0 if u else pc)))
full("s llllllllll b hhhhhhhh ddddd 1101111")(
    lambda s, l, b, h, d, pc: _jump(d, 0, pc + 2 * signed((s << 19) | (h << 11) | (b << 10) | l, 20))  # noqa: E741
)
full("iiiiiiiiiiii nnnnn 000 ddddd 1100111")(lambda i, n, d: _jump(d, n, signed(i, 12)))
full("............ ..... 000 ..... 0001111")(lambda: DecodedInstruction(Kind.NOTHING, "no operands"))  # FENCE


@full("s iiiiii mmmmm nnnnn kkk iiii b 1100011")
def _conditional_branch(s: int, i: int, m: int, n: int, k: int, b: int, pc: int) -> DecodedInstruction | None:
    return _branch(k, n, m, pc + 2 * signed((s << 11) | (b << 10) | i, 12)) if k in _CONDITIONS else None


@full("iiiiiiiiiiii nnnnn kkk ddddd 0000011")
def _load(i: int, n: int, k: int, d: int) -> DecodedInstruction | None:
    return _transfer(True, d, n, signed(i, 12), k) if k in (0, 1, 2, 4, 5) else None


@full("iiiiiii mmmmm nnnnn kkk iiiii 0100011")
def _store(i: int, m: int, n: int, k: int) -> DecodedInstruction | None:
    return _transfer(False, m, n, signed(i, 12), k) if k < 3 else None


full("0 a 00000 iiiii nnnnn k01 ddddd 0010011")(
    lambda a, i, n, k, d: _shift(4 * k + 1, a, "shift by immediate", rd=d, rm=n, amount=i)
)
full("iiiiiiiiiiii nnnnn kkk ddddd 0010011")(
    lambda i, n, k, d: _immediate(k, d, n, signed(i, 12)) if k in _ARITHMETIC else None
)
full("0 a 00000 mmmmm nnnnn k01 ddddd 0110011")(
    lambda a, m, n, k, d: _shift(4 * k + 1, a, "shift by register", rd=d, rm=n, ra=m)
)
full("0100000 mmmmm nnnnn 000 ddddd 0110011")(lambda m, n, d: _registers(Alu.SUB, d, n, m))
full("0000000 mmmmm nnnnn kkk ddddd 0110011")(
    lambda m, n, k, d: _registers(_ARITHMETIC[k], d, n, m, Trait.SIGNED.when(k == 2))
)


@full("0000001 mmmmm nnnnn kkk ddddd 0110011")
def _multiply_or_divide(m: int, n: int, k: int, d: int) -> DecodedInstruction:
    """For a high product, the immediate says that only the first factor is signed."""
    if k == 0:
        return _op(Kind.MULTIPLY, "multiply", rd=d, rn=n, rm=m)
    if k < 4:
        return _op(
            Kind.SCALAR,
            "multiply",
            Alu.MUL_HIGH,
            Trait.SIGNED.when(k < 3),
            rd=d,
            rn=n,
            rm=m,
            immediate=int(k == 2 and m != 0),  # in place of x0, it would be taken for the factor
        )
    return _op(
        Kind.SCALAR,
        "divide",
        Alu.REMAINDER if k & 2 else Alu.QUOTIENT,
        Trait.SIGNED.when(not k & 1),
        rd=d,
        rn=n,
        rm=m,
    )


@compressed("000 iiiiiiii ddd 00")
def _stack_address(i: int, d: int) -> DecodedInstruction | None:
    return _immediate(0, 8 + d, 2, _scatter(i, 5, 4, 9, 8, 7, 6, 2, 3)) if i else None


compressed("s10 iii nnn ii ddd 00")(
    lambda s, i, n, d: _transfer(not s, 8 + d, 8 + n, _scatter(i, 5, 4, 3, 2, 6))
)
compressed("000 i ddddd iiiii 01")(lambda i, d: _immediate(0, d, d, signed(i, 6)))
compressed("010 i ddddd iiiii 01")(lambda i, d: _immediate(0, d, 0, signed(i, 6)))
compressed("j01 iiiiiiiiiii 01")(
    lambda j, i, pc: _jump(1 - j, 0, pc + signed(_scatter(i, 11, 4, 9, 8, 10, 6, 7, 3, 2, 1, 5), 12))
)
compressed("011 i 00010 iiiii 01")(
    lambda i: _immediate(0, 2, 2, signed(_scatter(i, 9, 4, 6, 8, 7, 5), 10)) if i else None
)
compressed("011 i ddddd iiiii 01")(lambda i, d: _upper(d, signed(i, 6) << 12) if i else None)
compressed("100 0 0a ddd iiiii 01")(
    lambda a, d, i: _shift(5, a, "shift by immediate", rd=8 + d, rm=8 + d, amount=i)
)
compressed("100 i 10 ddd iiiii 01")(lambda i, d: _immediate(7, 8 + d, 8 + d, signed(i, 6)))
compressed("100 0 11 ddd kk mmm 01")(
    lambda d, k, m: _registers((Alu.SUB, Alu.EOR, Alu.ORR, Alu.AND)[k], 8 + d, 8 + d, 8 + m)
)
compressed("11k iii nnn iiiii 01")(
    lambda k, i, n, pc: _branch(k, 8 + n, 0, pc + signed(_scatter(i, 8, 4, 3, 7, 6, 2, 1, 5), 9))
)
compressed("000 0 ddddd iiiii 10")(lambda d, i: _shift(1, 0, "shift by immediate", rd=d, rm=d, amount=i))
compressed("010 i ddddd iiiii 10")(
    lambda i, d: _transfer(True, d, 2, _scatter(i, 5, 4, 3, 2, 7, 6)) if d else None
)
compressed("110 iiiiii mmmmm 10")(lambda i, m: _transfer(False, m, 2, _scatter(i, 5, 4, 3, 2, 7, 6)))
compressed("100 k nnnnn 00000 10")(lambda k, n: _jump(k, n, 0) if n else None)
compressed("100 k ddddd mmmmm 10")(lambda k, d, m: _registers(Alu.ADD, d, d if k else 0, m))


def decode(code: bytes, address: int) -> tuple[DecodedInstruction | None, int]:
    """The instruction at the start of `code`, and its size. None is an instruction that the engine lacks."""
    word = int.from_bytes(code[:4], "little")
    if (word & 3) == 3:
        return full.decode(word, address), 4
    return compressed.decode(word & 0xFFFF, address), 2
