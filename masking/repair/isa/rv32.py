"""What the repair writes for an RV32."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ....core.isa.instruction import LOADS, SP, Alu, DecodedInstruction, Kind, Shift, Trait
from ....core.isa.rv32_cores import Rv32Core
from ....core.isa.rv32_decode import NAMES, SLOTS
from ..text.lines import Line
from .encoding import D, Dialect, Encoding, M, bits, stack_step, with_roles

_NAMES = {slot: NAMES[number] for number, slot in SLOTS.items() if slot is not None}
_OTHER_NAMES = {"fp": SLOTS[8], **{f"x{number}": slot for number, slot in SLOTS.items()}}
_RESERVED = bits(slot for slot, name in _NAMES.items() if name in ("sp", "gp", "tp"))
_USABLE = bits(_NAMES) & ~_RESERVED
_OPERATIONS = {Alu.ADD: "add", Alu.SUB: "sub", Alu.EOR: "xor", Alu.ORR: "or", Alu.AND: "and", Alu.LESS: "slt"}
_SHIFTS = {Shift.LSL: "sll", Shift.LSR: "srl", Shift.ASR: "sra"}
_WIDTHS = {1: "b", 2: "h", 4: "w"}
#: The most that one instruction adds to the stack pointer, and keeps it aligned.
_STACK_STEP = 2032


def _text_of(op: DecodedInstruction) -> str | None:
    d, n, m, a = (
        "zero" if number is None else f"{{{letter}}}"
        for letter, number in zip("dnma", (op.rd, op.rn, op.rm, op.ra), strict=True)
    )
    is_unsigned = Trait.SIGNED not in op.traits
    if op.kind in (Kind.LOAD, Kind.STORE):
        extension = "u" if op.kind in LOADS and is_unsigned and op.width < 4 else ""
        return f"{'l' if op.kind in LOADS else 's'}{_WIDTHS[op.width]}{extension} {d}, {{offset}}({n})"
    if op.kind == Kind.MULTIPLY:
        return f"mul {d}, {n}, {m}"
    if op.form == "upper immediate":
        return f"lui {d}, {op.immediate >> 12:#x}"
    if op.shift in _SHIFTS:
        return (
            f"{_SHIFTS[op.shift]}i {d}, {m}, {op.amount}"
            if op.amount
            else f"{_SHIFTS[op.shift]} {d}, {m}, {a}"
        )
    if op.operation not in _OPERATIONS:
        return None
    name, sign = _OPERATIONS[op.operation], "u" if op.operation == Alu.LESS and is_unsigned else ""
    return (
        f"{name}{sign} {d}, {n}, {m}"
        if op.form == "alu register"
        else f"{name}i{sign} {d}, {n}, {op.immediate}"
    )


def _on_stack(load: bool, offset: int) -> DecodedInstruction:
    kind, form = (Kind.LOAD, "load") if load else (Kind.STORE, "store")
    return DecodedInstruction(kind, form, rn=SP, immediate=offset, width=4)


class Rv32(Dialect):
    """RV32I and its extensions. The register `zero` makes every clear simple."""

    names, other_names = _NAMES, _OTHER_NAMES
    arguments = range(8)
    preserved = bits(slot for slot, name in _NAMES.items() if name.startswith("s")) | _RESERVED
    copy = Encoding(
        (DecodedInstruction(Kind.DATA, "alu register", Alu.ADD, rd=D, rm=M),),
        "add {d}, zero, {m}",
        {D: _USABLE, M: _USABLE},
    )

    def __init__(self, processor: Rv32Core) -> None:
        super().__init__(processor)
        self._compresses = processor.extended

    def fill(self, text: str, registers: Mapping[int, int], offset: int = 0) -> list[str]:
        """To compress an instruction, an assembler swaps its operands, or makes another operation of it."""
        lines = super().fill(text, registers, offset)
        name, *operands = lines[0].replace(",", " ").split()
        is_swapped = name in ("add", "and", "or", "xor") and operands[2] in (operands[0], "zero")
        if self._compresses and (is_swapped or (name == "addi" and operands[2] == "0")):
            return [".option push", ".option norvc", *lines, ".option pop"]
        return lines

    def rewritten(self, op: DecodedInstruction, needs_flags: bool) -> Encoding | None:
        text = _text_of(op)
        return Encoding((with_roles(op),), text, self._free(op, _USABLE)) if text and op.rd != SP else None

    def with_symbol(self, op: DecodedInstruction, line: Line) -> Encoding | None:
        return None

    def plainly(self, op: DecodedInstruction) -> str | None:
        return None

    def singly(self, op: DecodedInstruction) -> list[DecodedInstruction]:
        return []

    def after_public_stores(self, op: DecodedInstruction, store: Encoding) -> list[Encoding]:
        if not store.text:
            return []
        text = f"{store.text.replace('{d}', 'zero')}\n{store.text}"
        return [Encoding((replace(store.ops[0], rd=None), *store.ops), text, store.allowed, clears=1)]

    def clears(self) -> list[Encoding]:
        shift = DecodedInstruction(Kind.DATA, "shift by register", Alu.MOV, shift=Shift.LSL, width=5)
        store, load = _on_stack(False, -4), _on_stack(True, -4)
        return [
            self._clear("sll {d}, zero, zero", replace(shift, rd=D), registers=_USABLE),
            self._clear("sll zero, zero, zero", shift, registers=_USABLE),
            self._clear("sw zero, -4(sp)", store, registers=_USABLE),
            self._clear("sw zero, -4(sp)\nlw zero, -4(sp)", store, load, registers=_USABLE),
        ]

    def dummy_load(self, offset: int) -> Encoding:
        return self._clear(f"lw zero, {offset}(sp)", _on_stack(True, offset), registers=_USABLE)

    def wipe(self, offsets: Sequence[int]) -> Encoding:
        ops, lines, depth = list[DecodedInstruction](), list[str](), 0
        for offset in sorted(offsets):
            while offset > depth + _STACK_STEP:
                ops.append(stack_step(-_STACK_STEP))
                lines.append(f"addi sp, sp, {-_STACK_STEP}")
                depth += _STACK_STEP
            ops.append(_on_stack(False, depth - offset))
            lines.append(f"sw zero, {depth - offset}(sp)")
        ops += [stack_step(_STACK_STEP)] * (depth // _STACK_STEP)
        lines += [f"addi sp, sp, {_STACK_STEP}"] * (depth // _STACK_STEP)
        return self._clear("\n".join(lines), *ops, registers=_USABLE)
