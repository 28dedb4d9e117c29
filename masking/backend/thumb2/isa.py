"""Thumb-2 for the Cortex-M3 and M4. Every width is spelt out, so both assemblers pick the same forms."""

from collections.abc import Sequence

from ....core.isa import cortex_m
from ...circuit import ONES, Gate
from ..interface import LOADS, MEMORY, InstructionSet, Placed, Selection, line
from .select import Thumb2Selector, is_immediate

_LR, _SLOTS = 14, InstructionSet.slot_base
_SCRATCH = (0, 1, 2, 3, 12)
_LOGIC = {"xor": "eor", "reveal": "eor", "and": "and", "and-not": "bic", "or": "orr"}


def _name(register: int | None) -> str:
    return {None: "sp", _LR: "lr"}.get(register, f"r{register}")


def _load_constant(register: str, value: int | str | None) -> list[str]:
    if not isinstance(value, int):
        return [
            line("movw", register, f"#:lower16:({value})"),
            line("movt", register, f"#:upper16:({value})"),
        ]
    if is_immediate(value) or is_immediate(value ^ ONES):
        mnemonic, held = ("mov.w", value) if is_immediate(value) else ("mvn.w", value ^ ONES)
        return [line(mnemonic, register, f"#{held:#x}")]
    halves = [line("movw", register, f"#{value & 0xFFFF:#x}"), line("movt", register, f"#{value >> 16:#x}")]
    return halves[: 1 + (value > 0xFFFF)]


def _add(result: str, first: str, amount: int) -> str:
    return line("subw" if amount < 0 else "addw", result, first, f"#{abs(amount)}")


class Thumb2(InstructionSet):
    processor = cortex_m.ARMV7M
    registers = (0, 1, 2, 3, 4, 5, 6, 7, 12, 8, 9, 10, 11, _LR)
    words_in_registers = 10

    def select(self, gates: Sequence[Gate], exits: Sequence[int]) -> Selection:
        return Thumb2Selector().select(gates, exits)

    def encoding(self, placed: Placed) -> tuple[str, int]:
        instruction, result, first, second, _ = placed
        op = instruction.op
        if op in _LOGIC:
            if second is None:
                return "alu immediate", 4
            narrow = result == first and first is not None and first | second < 8 and not instruction.rotation
            return "alu register", 2 if narrow else 4
        if op == "look-up":
            return "load register", 4
        if op in MEMORY:
            register, base, offset = self.address(placed)
            narrow = register is not None and register < 8
            narrow &= offset < 1024 if base is None else base < 8 and offset < 128
            if op in LOADS:
                return ("load immediate, 16-bit", 2) if narrow else ("load word, 12-bit offset", 4)
            return "store immediate", 2 if narrow else 4
        if op == "constant":
            lines = _load_constant("", instruction.immediate)
            return "movw, movt" if "movw" in lines[0] else "move immediate, 32-bit", 4 * len(lines)
        if op == "swap-bytes":
            return "reverse, extend", 2 if (result or 0) | (second or 0) < 8 else 4
        if op == "move" and not instruction.rotation:
            return "move register, 16-bit", 2
        forms = {"byte": "bit field", "advance": "alu immediate", "clear": "alu register"}
        return forms.get(op, "move register, 32-bit"), 4

    def stall(self, previous: Placed | None, placed: Placed) -> int:
        op = placed.instruction.op
        if op not in MEMORY:
            return 0
        waits = previous is not None and previous.result is not None and previous.result in placed[2:4]
        if previous is not None and previous.instruction.op in MEMORY:
            return int(op in LOADS and waits)
        return (op in LOADS) * self.processor.overlap_cycles + waits * self.processor.interlock_cycles

    def text(self, placed: Placed) -> list[str]:
        instruction, wide = placed.instruction, self.encoding(placed)[1] > 2
        op, immediate, suffix = instruction.op, instruction.immediate, ".w" * wide
        result, first, second = map(_name, placed[1:4])
        operand = f"#{immediate:#x}" if isinstance(immediate, int) else second
        operand += f", ror #{instruction.rotation}" * bool(instruction.rotation)
        if op in _LOGIC:
            return [
                line(f"{_LOGIC[op]}.w", result, first, operand)
                if wide
                else line(f"{_LOGIC[op]}s", result, second)
            ]
        if op == "look-up":
            return [line("ldrb.w", result, f"[{first}, {second}]")]
        if op in MEMORY:
            register, base, offset = self.address(placed)
            return [
                line(
                    ("ldr" if op in LOADS else "str") + suffix, _name(register), f"[{_name(base)}, #{offset}]"
                )
            ]
        if op == "constant":
            return _load_constant(result, immediate)
        if op == "clear":
            return [
                line("teq.w", first, operand)
                if placed.result is None
                else line("eor.w", result, first, operand)
            ]
        if op == "byte":
            return [line("ubfx", result, first, f"#{immediate}", "#8")]
        if op == "advance":
            return [_add(result, first, 4 * int(immediate or 0))]
        if op == "swap-bytes" and immediate:
            return [line("rev16" + suffix, result, second)]
        if op == "move" and wide:
            return [line("ror.w", result, second, f"#{instruction.rotation}")]
        return [line({"move": "mov", "not": "mvn", "swap-bytes": "rev"}[op] + suffix, result, operand)]

    def framed(self, body: Sequence[str], used: set[int], slots: int) -> list[str]:
        saved = [_name(r) for r in sorted(used) if r not in _SCRATCH and r < _LR]
        if slots:
            grow, shrink = (("sub", "add"), ("subw", "addw"))[slots > 127]
            body = [
                line(grow, "sp", "sp", f"#{4 * slots}"),
                *body,
                line(shrink, "sp", "sp", f"#{4 * slots}"),
            ]
        # The pop also puts the caller's words on the load bus, in place of the last share.
        push, pop = ("{" + ", ".join([*saved, last]) + "}" for last in ("lr", "pc"))
        return [line("push", push), *body, line("pop", pop)]

    def scrub(self, dirty: set[int], public: int) -> list[str]:
        lines = [line("eor.w", "r12", _name(public), _name(public), "ror #1") + "    @ leave no share behind"]
        lines += [line("mov", _name(r), "r12") for r in _SCRATCH[:4] if r in dirty]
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
            load, store = (
                line(f"ldr{suffix}", "r12", "[r1]", f"#{step}"),
                line(f"str{suffix}", "r12", "[r0]", f"#{step}"),
            )
            return [load, line("and.w", "r12", "r12", "r3"), store, line("subs", "r2", f"#{step}")]

        body = [line("orr.w", "r12", "r0", "r1"), line("tst.w", "r12", "#3"), line("bne", "3f")]
        body += [line("subs", "r2", "#4"), line("blo", "2f"), "1:", *copy("", 4), line("bhs", "1b")]
        body += ["2:", line("adds", "r2", "#4"), "3:", line("cbz", "r2", "5f")]
        body += ["4:", *copy("b", 1), line("bne", "4b"), "5:"]
        return self.framed([*body, *self.scrub(set(), 2)], set(), 1) if scrub else self.returning(body)
