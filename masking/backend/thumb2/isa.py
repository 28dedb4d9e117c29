"""Thumb-2 for the Cortex-M3 and M4. Every width is spelt out, so both assemblers pick the same forms."""

from collections.abc import Sequence

from ....core.isa import cortex_m
from ...circuit import ONES, Gate
from ..interface import (
    LOADS,
    MEMORY,
    Encoding,
    InstructionSet,
    Operand,
    Placed,
    Selection,
    VirtualInstruction,
    line,
)
from .select import Thumb2Selector, is_immediate

_LR = 14
_SLOTS = InstructionSet.slot_base
#: The registers that a function need not restore.
_SCRATCH = (0, 1, 2, 3, 12)
#: A 16-bit load or store reaches this many bytes from a pointer.
_NARROW_REACH = 128
#: The most slots that a 16-bit instruction can add to sp.
_NARROW_FRAME_SLOTS = 127
_LOGIC = {"xor": "eor", "reveal": "eor", "and": "and", "and-not": "bic", "or": "orr"}

_WIDE_FORMS = {
    "byte": "bit field",
    "advance": "alu immediate",
    "clear": "alu register",
    "rewrite": "alu register",
}


def _name(register: int | None) -> str:
    return {None: "sp", _LR: "lr"}.get(register, f"r{register}")


def _narrow(form: str, *reads: Operand | None) -> Encoding:
    return Encoding(form, 2, reads=reads or (Operand.RESULT, Operand.SECOND, None), low=tuple(Operand))


def _wide(form: str, *reads: Operand | None) -> Encoding:
    return Encoding(form, 4, reads=reads or (Operand.FIRST, Operand.SECOND, None))


_ON_REGISTERS = _narrow("alu register")._replace(sets_flags=True, tied=Operand.FIRST), _wide("alu register")
_LOADING = (
    _narrow("load immediate, 16-bit", Operand.RESULT, Operand.FIRST, None),
    _wide("load word, 12-bit offset"),
)
_WIDE_STORE = _wide("store immediate", Operand.FIRST, None, Operand.MOVED)
_STORING = _narrow("store immediate", Operand.MOVED, Operand.FIRST, None), _WIDE_STORE
_SPILLING = _narrow("store immediate", None, None, Operand.MOVED), _WIDE_STORE


def _load_constant(register: str, value: int | str | None) -> list[str]:
    if not isinstance(value, int):
        return [
            line("movw", register, f"#:lower16:({value})"),
            line("movt", register, f"#:upper16:({value})"),
        ]
    if is_immediate(value):
        return [line("mov.w", register, f"#{value:#x}")]
    if is_immediate(value ^ ONES):
        return [line("mvn.w", register, f"#{value ^ ONES:#x}")]
    lines = [line("movw", register, f"#{value & 0xFFFF:#x}")]
    if value > 0xFFFF:
        lines.append(line("movt", register, f"#{value >> 16:#x}"))
    return lines


def _add(result: str, first: str, amount: int) -> str:
    return line("subw" if amount < 0 else "addw", result, first, f"#{abs(amount)}")


class Thumb2(InstructionSet):
    """The back end for Thumb-2. `lr` is the public register."""

    processor = cortex_m.ARMV7M
    registers = (0, 1, 2, 3, 4, 5, 6, 7, 12, 8, 9, 10, 11, _LR)
    words_in_registers = 10
    has_two_widths = True

    def select(self, gates: Sequence[Gate], exits: Sequence[int]) -> Selection:
        return Thumb2Selector().select(gates, exits)

    def encodings(self, instruction: VirtualInstruction) -> tuple[Encoding, ...]:
        op, place = instruction.op, instruction.place
        if op in _LOGIC and instruction.second is None:
            return (_wide("alu immediate"),)
        if op in _LOGIC:
            return (_wide("alu register"),) if instruction.rotation else _ON_REGISTERS
        if op == "look-up":
            return (_wide("load register"),)
        if op in MEMORY:
            encodings = _LOADING if op in LOADS else _STORING if place else _SPILLING
            return encodings[1:] if place and 4 * place.word >= _NARROW_REACH else encodings
        if op == "constant":
            lines = _load_constant("", instruction.immediate)
            form = "movw, movt" if "movw" in lines[0] else "move immediate, 32-bit"
            return (_wide(form)._replace(size=4 * len(lines)),)
        if op == "swap-bytes":
            return _narrow("reverse, extend"), _wide("reverse, extend")
        if op == "move" and not instruction.rotation:
            return _narrow("move register, 16-bit")._replace(low=()), _wide("move register, 32-bit")
        return (_wide(_WIDE_FORMS.get(op, "move register, 32-bit")),)

    def text(self, placed: Placed) -> list[str]:
        instruction = placed.instruction
        op = instruction.op
        immediate = instruction.immediate
        wide = placed.wide
        suffix = ".w" if wide else ""
        result, first, second = map(_name, (placed.result, placed.first, placed.second))
        operand = f"#{immediate:#x}" if isinstance(immediate, int) else second
        if instruction.rotation:
            operand += f", ror #{instruction.rotation}"

        if op in _LOGIC and wide:
            return [line(f"{_LOGIC[op]}.w", result, first, operand)]
        if op in _LOGIC:
            return [line(f"{_LOGIC[op]}s", result, second)]
        if op == "look-up":
            return [line("ldrb.w", result, f"[{first}, {second}]")]
        if op in MEMORY:
            register, base, offset = self.address(placed)
            mnemonic = "ldr" if op in LOADS else "str"
            return [line(mnemonic + suffix, _name(register), f"[{_name(base)}, #{offset}]")]
        if op == "constant":
            return _load_constant(result, immediate)
        if op == "clear" and placed.result is None:
            return [line("teq.w", first, operand)]
        if op == "clear":
            return [line("eor.w", result, first, operand)]
        if op == "rewrite":  # the shift gives zero, so the register keeps its value
            return [line("orr.w", result, first, second, "lsr #32")]
        if op == "byte":
            return [line("ubfx", result, first, f"#{immediate}", "#8")]
        if op == "advance":
            return [_add(result, first, 4 * instruction.number)]
        if op == "swap-bytes" and immediate:
            return [line("rev16" + suffix, result, second)]
        if op == "move" and instruction.rotation:
            return [line("ror.w", result, second, f"#{instruction.rotation}")]
        mnemonic = {"move": "mov", "not": "mvn", "swap-bytes": "rev"}[op]
        return [line(mnemonic + suffix, result, operand)]

    def framed(self, body: Sequence[str], used: set[int], slots: int) -> list[str]:
        saved = [_name(r) for r in sorted(used) if r not in _SCRATCH and r < _LR]
        if slots:
            grow, shrink = ("subw", "addw") if slots > _NARROW_FRAME_SLOTS else ("sub", "add")
            body = [
                line(grow, "sp", "sp", f"#{4 * slots}"),
                *body,
                line(shrink, "sp", "sp", f"#{4 * slots}"),
            ]
        # The pop also puts the caller's words on the load bus, in place of the last share.
        push, pop = ("{" + ", ".join([*saved, last]) + "}" for last in ("lr", "pc"))
        return [line("push", push), *body, line("pop", pop)]

    def fill_clean_slot(self) -> list[str]:
        return [line("str.w", "lr", "[sp, #0]") + "    @ a public word, for clearing the load bus"]

    def scrub(self, dirty: set[int], public: int) -> list[str]:
        lines = [
            line("eors.w", "r12", _name(public), _name(public), "ror #1") + "    @ leave no share behind"
        ]
        lines += [line("mov.w", _name(r), "r12") for r in _SCRATCH[:4] if r in dirty]
        source = next((r for r in _SCRATCH if r in dirty), 12)
        slots = sorted({_SLOTS, *(location for location in dirty if location >= _SLOTS)})
        return lines + [line("str", _name(source), f"[sp, #{4 * (slot - _SLOTS)}]") for slot in slots]

    def loop(self, body: Sequence[str], count: int) -> list[str]:
        return [
            *_load_constant("lr", count),
            "1:",
            *body,
            line("subs.w", "lr", "lr", "#1"),
            line("bne", "1b"),
        ]

    def outer_loop(self, body: Sequence[str], count: int, location: int) -> list[str]:
        slot = f"[sp, #{4 * (location - _SLOTS)}]"
        again = [line("ldr.w", "lr", slot), line("subs.w", "lr", "lr", "#1"), line("bne", "2b")]
        return [*_load_constant("lr", count), "2:", line("str.w", "lr", slot), *body, *again]

    def advance(self, location: int, words: int) -> list[str]:
        slot = f"[sp, #{4 * (location - _SLOTS)}]"
        return [line("ldr.w", "lr", slot), _add("lr", "lr", 4 * words), line("str.w", "lr", slot)]

    def copy_bytes(self, scrub: bool) -> list[str]:
        def copy(suffix: str, step: int) -> list[str]:
            return [
                line(f"ldr{suffix}", "r12", "[r1]", f"#{step}"),
                line("and.w", "r12", "r12", "r3"),
                line(f"str{suffix}", "r12", "[r0]", f"#{step}"),
                line("subs", "r2", f"#{step}"),
            ]

        # Whole words while both pointers are aligned and four bytes are left, and then single bytes.
        body = [line("orr.w", "r12", "r0", "r1"), line("tst.w", "r12", "#3"), line("bne", "3f")]
        body += [line("subs", "r2", "#4"), line("blo", "2f"), "1:", *copy("", 4), line("bhs", "1b")]
        body += ["2:", line("adds", "r2", "#4"), "3:", line("cbz", "r2", "5f")]
        body += ["4:", *copy("b", 1), line("bne", "4b"), "5:"]
        if not scrub:
            return self.returning(body)
        return self.framed([*body, *self.scrub(set(), public=2)], used=set(), slots=1)
