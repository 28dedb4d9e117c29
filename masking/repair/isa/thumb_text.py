"""The text of a Thumb instruction, in unified syntax, with roles in place of its registers."""

from ....core.isa.instruction import LOADS, Alu, DecodedInstruction, Kind, Shift, Trait

_COMPARISONS = {Alu.AND: "tst", Alu.EOR: "teq", Alu.ADD: "cmn", Alu.SUB: "cmp"}
_REVERSALS = {Shift.NONE: "rev", Shift.ROR: "rev16", Shift.ASR: "revsh"}
_WIDTHS = {1: "b", 2: "h", 4: ""}
#: These have no 16-bit encoding, and clang refuses `.w` on some of them.
_ALWAYS_WIDE = ("orn", "orns", "teq", "rrx", "rrxs")
_WORD = 0xFFFF_FFFF


def _number(value: int) -> str:
    return f"#{value}" if value < 256 else f"#{value:#x}"


def is_modified_immediate(value: int) -> bool:
    """Whether a 32-bit instruction can have it: one byte, shifted or repeated."""
    byte = (value | value >> 8) & 255
    is_repeated = value in (byte * 0x00010001, byte * 0x01000100, byte * 0x01010101)
    return is_repeated or not value or value < 256 * (value & -value)


def _shift(op: DecodedInstruction) -> str:
    if op.shift == Shift.NONE:
        return ""
    return ", rrx" if op.shift == Shift.RRX else f", {op.shift.name.lower()} #{op.amount}"


def _wide_data(op: DecodedInstruction) -> str:
    assert op.operation
    name, flags = op.operation.name.lower(), "s" if Trait.SETS_FLAGS in op.traits else ""
    second = _number(op.immediate & _WORD) if op.rm is None else "{m}" + _shift(op)
    if op.form == "movw, movt":
        return f"movw {{d}}, {second}"
    if op.rm is None and not is_modified_immediate(op.immediate & _WORD):
        return f"{name}w {{d}}, {{n}}, {second}"
    if op.rd is None:
        name, operands = _COMPARISONS[op.operation], f"{{n}}, {second}"
    elif op.operation == Alu.MOV and op.shift != Shift.NONE:
        amount = "" if op.shift == Shift.RRX else f", #{op.amount}" if op.ra is None else ", {a}"
        name, operands = op.shift.name.lower() + flags, "{d}, {m}" + amount
    elif op.operation in (Alu.MOV, Alu.MVN):
        name, operands = name + flags, f"{{d}}, {second}"
    else:
        name, operands = name + flags, f"{{d}}, {{n}}, {second}"
    is_always_wide = name in _ALWAYS_WIDE or (op.rm is None and op.operation in (Alu.ADC, Alu.SBC))
    return f"{name}{'' if is_always_wide else '.w'} {operands}"


def _narrow_data(op: DecodedInstruction, is_tied: bool) -> str:
    assert op.operation
    name = op.operation.name.lower() + ("s" if Trait.SETS_FLAGS_OUTSIDE_IT in op.traits else "")
    second = _number(op.immediate) if op.rm is None else "{m}"
    if op.rd is None:
        return f"{_COMPARISONS[op.operation]} {{n}}, {second}"
    if op.shift != Shift.NONE:
        return f"{op.shift.name.lower()}s {{d}}, " + (f"{{m}}, #{op.amount}" if op.ra is None else "{a}")
    if op.operation == Alu.SUB and op.rn is None:
        return "rsbs {d}, {m}, #0"
    has_two_operands = is_tied or op.operation in (Alu.MOV, Alu.MVN)
    return f"{name} {{d}}, {second}" if has_two_operands else f"{name} {{d}}, {{n}}, {second}"


def _transfer(op: DecodedInstruction) -> str:
    name = (
        ("ldr" if op.kind in LOADS else "str")
        + ("s" if Trait.SIGNED in op.traits else "")
        + _WIDTHS[op.width]
    )
    if Trait.WRITEBACK in op.traits:
        return f"{name} {{d}}, " + (
            "[{n}], #{offset}" if Trait.POST_INDEX in op.traits else "[{n}, #{offset}]!"
        )
    name += ".w" if op.is_wide and op.immediate >= 0 else ""
    if op.rm is None:
        return f"{name} {{d}}, [{{n}}, #{{offset}}]"
    return f"{name} {{d}}, [{{n}}, {{m}}" + (f", lsl #{op.amount}]" if op.amount else "]")


def _extension(op: DecodedInstruction) -> str:
    sign = "s" if Trait.SIGNED in op.traits else "u"
    if op.rm is None:
        return f"{sign}bfx {{d}}, {{n}}, #{op.amount}, #{op.width}"
    width, rotation = _WIDTHS[op.width // 8], f", ror #{op.amount}" if op.amount else ""
    if op.rn is None:
        return f"{sign}xt{width}{'.w' if op.is_wide else ''} {{d}}, {{m}}{rotation}"
    return f"{sign}xta{width} {{d}}, {{n}}, {{m}}{rotation}"


def text_of(op: DecodedInstruction, is_tied: bool = False) -> str | None:
    """None for a kind of instruction that the repair leaves as it is. If it `is_tied`, D is an operand."""
    match op.kind:
        case Kind.DATA:
            return _wide_data(op) if op.is_wide else _narrow_data(op, is_tied)
        case Kind.LOAD | Kind.STORE if not op.traits & (Trait.DUAL | Trait.EXCLUSIVE) and op.rn is not None:
            return _transfer(op)
        case Kind.EXTRACT:
            return _extension(op)
        case Kind.INSERT:
            return ("bfc {d}" if op.rn is None else "bfi {d}, {n}") + f", #{op.amount}, #{op.width}"
        case Kind.MOVE_TOP:
            return f"movt {{d}}, {_number(op.immediate)}"
        case Kind.REVERSE:
            return f"{_REVERSALS[op.shift]}{'.w' if op.is_wide else ''} {{d}}, {{m}}"
        case Kind.MULTIPLY if not op.is_wide:
            return "muls {d}, {m}, {d}"
        case Kind.MULTIPLY if op.ra is None:
            return "mul {d}, {n}, {m}"
        case Kind.MULTIPLY:
            return ("mls" if Trait.NEGATE in op.traits else "mla") + " {d}, {n}, {m}, {a}"
        case Kind.SCALAR if op.operation in (Alu.RBIT, Alu.CLZ):
            return f"{op.operation.name.lower()} {{d}}, {{m}}"
    return None
