"""Where data flows in one A64 instruction. It may name too many sources, and never too few.

It is read from the disassembly, because Capstone's own lists of registers miss some that an instruction
both reads and writes. What is not known here is `UNKNOWN`, and then nothing is proved.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

#: Registers are numbered x0 to x30, sp, v0 to v31, and then these. `ZERO` is read and `NOWHERE` written.
LR, SP, FIRST_VECTOR, FLAGS, ZERO, NOWHERE = 30, 31, 32, 64, 65, 66
_BYTES = {"b": 1, "h": 2, "w": 4, "s": 4, "x": 8, "d": 8, "q": 16, "v": 16}
_ALIASES = {"sp": (SP, 8), "wsp": (SP, 4), "xzr": (ZERO, 8), "wzr": (ZERO, 4), "fp": (29, 8), "lr": (LR, 8)}
_REGISTER = re.compile(r"\b(?:([bhwsxdqv])(\d+)(\.(?:8b|4h|2s|1d))?|(w?sp|[wx]zr|fp|lr))\b")


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()))


_IDLE = _any_of("nop yield bti csdb dmb dsb isb (paci|auti)[ab]sp")
_COMPARES = _any_of("cmp cmn tst ccm[pn] fcmpe? fccmpe?")
_SETS_FLAGS = _any_of("adds subs ands bics adcs sbcs negs ngcs")
_READS_FLAGS = _any_of("(adc|sbc|ngc)s? cs(el|inc|inv|neg|etm?) c(inc|inv|neg) ccm[pn] fcsel fccmpe?")
_DIVIDES = _any_of("[su]div fdiv fsqrt")
_INSERTS = _any_of("movk bfi bfxil bfm bfc")
#: These replace their destination. Any other SIMD instruction is taken to mix its old value in.
_REPLACES = _any_of(
    "mov[nzi]? mvni? not adrp? (add|sub|adc|sbc|neg|ngc|and|bic)s? or[rn] eo[rn] ls[lr] asr ror extr? "
    "[su]bf(x|m|iz) [su]xt[bhwl] rev(16|32|64)? rbit cl[sz] cnt [su]?m(ul|add|sub|neg)l? [su]mulh [su]div "
    "cs(el|inc|inv|neg|etm?) c(inc|inv|neg) crc32c?[bhwx] [fus]mov dup tbl (zip|uzp|trn)[12] xtn shl "
    "[su]sh(r|l|ll2?) cm(eq|g[et]|h[is]|l[et]|tst) add[pv] [su](min|max)[pv]? [su]cvtf fcvtz[su] "
    "f(add|sub|mul|div|sqrt|csel)"
)
_TRANSFER = re.compile(r"(ld|st)(?:u?r|n?p|ar|lr|([1-4])r?)(s?)([bhw]?)")


class FlowKind(Enum):
    """How an instruction moves data or control."""

    IDLE = auto()
    COPY = auto()  # byte for byte
    MIX = auto()  # any byte of a source may reach any byte of a target
    DIVIDE = auto()  # the same, in a time that depends on the sources
    LOAD = auto()
    STORE = auto()
    BRANCH = auto()
    CALL = auto()
    RETURN = auto()
    UNKNOWN = auto()


class Register(NamedTuple):
    """A register's number, and how many of its bytes an instruction uses."""

    number: int
    size: int

    @property
    def is_vector(self) -> bool:
        return FIRST_VECTOR <= self.number < FLAGS


class Flow(NamedTuple):
    """The registers that an instruction writes and reads.

    A transfer's `targets` are its data, also for a store, and its `sources` make the address.
    """

    kind: FlowKind
    targets: tuple[Register, ...] = ()
    sources: tuple[Register, ...] = ()
    #: Whether a transfer moves each register's bytes in order. If not, they are mixed.
    in_order: bool = False
    #: Whether a load leaves some of its targets' lanes as they were.
    partial: bool = False
    #: The register that a transfer adds to its base afterwards.
    step: Register | None = None


def registers_in(text: str) -> tuple[Register, ...]:
    """The registers that some disassembly names, in order."""
    registers = []
    for letter, number, half, alias in _REGISTER.findall(text):
        if alias:
            registers.append(Register(*_ALIASES[alias]))
        else:
            first = 0 if letter in "wx" else FIRST_VECTOR
            registers.append(Register(first + int(number), 8 if half else _BYTES[letter]))
    return tuple(registers)


def _written(registers: tuple[Register, ...]) -> tuple[Register, ...]:
    return tuple(
        register._replace(number=NOWHERE) if register.number == ZERO else register for register in registers
    )


def _transfer(mnemonic: str, operands: str) -> Flow:
    if not (match := _TRANSFER.fullmatch(mnemonic)):
        return Flow(FlowKind.UNKNOWN)
    direction, structure, signed, part = match.groups()
    data, _, address = operands.partition(", [")
    inside, _, after = address.partition("]")
    moved = registers_in(data)
    one_lane = "}[" in data.replace(" ", "")
    if part and not signed:
        moved = (moved[0]._replace(size=_BYTES[part]),)
    in_order = not (signed or one_lane or (structure and mnemonic[2:] != "1"))
    step = next(iter(registers_in(after)), None)
    if direction == "st":
        return Flow(FlowKind.STORE, moved, registers_in(inside), in_order, step=step)
    return Flow(FlowKind.LOAD, _written(moved), registers_in(inside), in_order, partial=one_lane, step=step)


def _branch(mnemonic: str, operands: str) -> Flow:
    sources = registers_in(operands)
    if mnemonic.startswith("b."):
        return Flow(FlowKind.BRANCH, sources=(Register(FLAGS, 1),))
    if mnemonic in ("b", "br", "cbz", "cbnz", "tbz", "tbnz"):
        return Flow(FlowKind.BRANCH, sources=sources)
    if mnemonic in ("bl", "blr"):
        return Flow(FlowKind.CALL, sources=sources)
    if mnemonic == "ret":
        return Flow(FlowKind.RETURN, sources=sources or (Register(LR, 8),))
    return Flow(FlowKind.IDLE if _IDLE.fullmatch(mnemonic) else FlowKind.UNKNOWN)


def _operation(mnemonic: str, operands: str, is_simd: bool) -> Flow:
    named = registers_in(operands)
    flags = (Register(FLAGS, 1),)
    condition = flags if _READS_FLAGS.fullmatch(mnemonic) else ()
    if _COMPARES.fullmatch(mnemonic):
        return Flow(FlowKind.MIX, flags, named + condition)
    replaces = bool(_REPLACES.fullmatch(mnemonic))
    if not named or mnemonic == "fjcvtzs" or not (replaces or is_simd or _INSERTS.fullmatch(mnemonic)):
        return Flow(FlowKind.UNKNOWN)
    if mnemonic == "mov" and "[" not in operands and len(named) == 2:
        return Flow(FlowKind.COPY, _written(named[:1]), named[1:])
    if _DIVIDES.fullmatch(mnemonic):
        return Flow(FlowKind.DIVIDE, _written(named[:1]), named[1:])
    one_lane = "[" in operands.partition(",")[0]
    in_place = mnemonic in ("orr", "bic") and len(named) == 1
    # Vectors count whole: some instructions, such as fmlal2, name a lower half and read the upper one.
    target, *read = (register._replace(size=16) if register.is_vector else register for register in named)
    kept = (target,) if one_lane or in_place or not replaces else ()
    targets = _written((target,))
    if _SETS_FLAGS.fullmatch(mnemonic):
        targets += flags
    return Flow(FlowKind.MIX, targets, (*read, *kept, *condition))


def flow_of(word: int, text: str) -> Flow:
    """The flow of an instruction.

    `text` is the disassembly of `word`, whose bits 25 to 28 give the group of instructions.
    """
    mnemonic, _, operands = text.partition(" ")
    group = (word >> 25) & 15
    if group < 4 or mnemonic.startswith("."):  # SVE, or not known to the disassembler
        return Flow(FlowKind.UNKNOWN)
    if (group & 0b0101) == 0b0100:
        return _transfer(mnemonic, operands)
    if (group >> 1) == 0b101:
        return _branch(mnemonic, operands)
    return _operation(mnemonic, operands, is_simd=(group & 7) == 7)
