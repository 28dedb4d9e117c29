"""Thumb-2 for the Cortex-M3 and M4. Every width is spelt out, so both assemblers pick the same forms."""

from collections.abc import Sequence

from ....core.isa import cortex_m
from ....core.isa.instruction import Reads
from ...circuit import ONES, Gate
from ..interface import LOADS, MEMORY, STORES, InstructionSet, Placed, Selection, line
from .select import Thumb2Selector, is_immediate

_LR = 14
_SLOTS = InstructionSet.slot_base
#: The registers that a function need not restore.
_SCRATCH = (0, 1, 2, 3, 12)
#: The 16-bit instructions reach this many registers, and this many bytes from sp or from another base.
_LOW_REGISTERS = 8
_NARROW_SP_REACH = 1024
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


def _are_low(*registers: int | None) -> bool:
    return all(register is not None and register < _LOW_REGISTERS for register in registers)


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

    def encoding(self, placed: Placed) -> tuple[str, int]:
        instruction, result, first, second, _, wide = placed
        op = instruction.op
        if op in _LOGIC:
            if second is None:
                return "alu immediate", 4
            narrow = result == first and not instruction.rotation and _are_low(first, second)
            return "alu register", 2 if narrow and not wide else 4
        if op == "look-up":
            return "load register", 4
        if op in MEMORY:
            register, base, offset = self.address(placed)
            if base is None:
                narrow = _are_low(register) and offset < _NARROW_SP_REACH
            else:
                narrow = _are_low(register, base) and offset < _NARROW_REACH
            narrow = narrow and not wide
            if op in LOADS:
                return ("load immediate, 16-bit", 2) if narrow else ("load word, 12-bit offset", 4)
            return "store immediate", 2 if narrow else 4
        if op == "constant":
            lines = _load_constant("", instruction.immediate)
            return "movw, movt" if "movw" in lines[0] else "move immediate, 32-bit", 4 * len(lines)
        if op == "swap-bytes":
            return "reverse, extend", 2 if _are_low(result, second) and not wide else 4
        if op == "move" and not (instruction.rotation or wide):
            return "move register, 16-bit", 2
        return _WIDE_FORMS.get(op, "move register, 32-bit"), 4

    def sets_flags(self, placed: Placed, size: int) -> bool:
        return size == 2 and placed.instruction.op in _LOGIC

    def reads(self, placed: Placed, size: int) -> Reads:
        instruction, result, first, second, moved, _ = placed
        if instruction.op in STORES:
            return (moved, first, None) if size == 2 and first is not None else (first, None, moved)
        if size == 4:
            return first, second, None
        return result, first if instruction.op in LOADS else second, None

    def stall(self, previous: Placed | None, placed: Placed) -> int:
        op = placed.instruction.op
        if op not in MEMORY:
            return 0
        waits_for_address = (
            previous is not None
            and previous.result is not None
            and previous.result in (placed.first, placed.second)
        )
        if previous is not None and previous.instruction.op in MEMORY:  # the two overlap
            return 1 if op in LOADS and waits_for_address else 0
        cycles = self.processor.timing.overlap if op in LOADS else 0
        if waits_for_address:
            cycles += self.processor.timing.interlock
        return cycles

    def text(self, placed: Placed) -> list[str]:
        instruction = placed.instruction
        op = instruction.op
        immediate = instruction.immediate
        _, size = self.encoding(placed)
        wide = size > 2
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
