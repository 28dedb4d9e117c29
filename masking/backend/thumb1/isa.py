"""ARMv6-M, for the Cortex-M0. r7 is always public: it holds rotation amounts, and clears read it."""

from collections.abc import Sequence
from dataclasses import replace

from ....core.errors import MasklabError
from ....core.isa import cortex_m
from ...circuit import Gate
from ..interface import BINARY, LOADS, Encoding, InstructionSet, Placed, Selection, VirtualInstruction, line
from .layout import lay_out
from .select import REACH, Thumb1Selector

_PUBLIC = 7
_IMMEDIATE_LIMIT = 256
#: A load or a store reaches this many words from sp.
_MOST_SLOTS = 256
#: The most bytes by which one instruction moves sp, and the most in whole words for another register.
_MOST_SP_STEP = 508
_MOST_POINTER_STEP = 252
_MNEMONICS = {"xor": "eors", "reveal": "eors", "and": "ands", "and-not": "bics", "or": "orrs", "not": "mvns"}
_FORMS = {
    **dict.fromkeys(_MNEMONICS, "two-register alu, 16-bit"),
    **dict.fromkeys(("load", "reload"), "load immediate, 16-bit"),
    **dict.fromkeys(("store", "spill"), "store immediate"),
    "literal": "load literal",
    "look-up": "load register",
    "constant": "move immediate, 16-bit",
    "move": "move register, 16-bit",
    "shift": "shift by immediate, 16-bit",
    "rotate": "shift by register, 16-bit",
    "swap-bytes": "reverse, extend",
    "clear": "alu register",
    "advance": "alu register",
}
_CLEAR = line("cmp", "r7", "r7")


def _name(register: int | None) -> str:
    return "sp" if register is None else f"r{register}"


def _listed(registers: Sequence[int], *more: str) -> str:
    return "{" + ", ".join([*map(_name, registers), *more]) + "}"


def _in_steps(mnemonic: str, register: str, amount: int, most: int) -> list[str]:
    """Add or subtract an amount, at most `most` at a time."""
    return [line(mnemonic, register, f"#{min(most, amount - done)}") for done in range(0, amount, most)]


def _is_small(constant: int | str | None) -> bool:
    """Whether an instruction can hold it. All others are loaded from a pool in the code."""
    return isinstance(constant, int) and constant < _IMMEDIATE_LIMIT


def _load_scratch(number: int) -> str:
    return line("movs", "r7", f"#{number}") if _is_small(number) else line("ldr", "r7", f"={number}")


class Thumb1(InstructionSet):
    """The back end for ARMv6-M."""

    processor = cortex_m.ARMV6M
    registers = (0, 1, 2, 3, 4, 5, 6, _PUBLIC)
    two_address = True
    high_registers = (8, 9, 10, 11, 12)
    transfer_stall = 1
    words_in_registers = 4

    def select(self, gates: Sequence[Gate], exits: Sequence[int]) -> Selection:
        return Thumb1Selector().select(gates, exits)

    def with_literals(self, code: Sequence[VirtualInstruction]) -> list[VirtualInstruction]:
        return [
            replace(each, op="literal") if each.op == "constant" and not _is_small(each.immediate) else each
            for each in code
        ]

    def encodings(self, instruction: VirtualInstruction) -> tuple[Encoding, ...]:
        op = instruction.op
        form = "alu immediate" if op == "advance" and instruction.second is None else _FORMS[op]
        if op == "shift" and not instruction.shifts_right:
            form = "shift left by immediate, 16-bit"
        return (Encoding(form, 2, sets_flags=op not in ("move", "swap-bytes")),)

    def text(self, placed: Placed) -> list[str]:
        instruction = placed.instruction
        op = instruction.op
        immediate = instruction.immediate
        result, first, second = map(_name, (placed.result, placed.first, placed.second))
        if op in BINARY or op == "not":
            return [line(_MNEMONICS[op], result, second)]
        match op:
            case "literal" if immediate is None:
                return [line("ldr", result, "[pc, #0]")]
            case "literal":
                return [
                    line("ldr", result, f"={immediate:#x}" if isinstance(immediate, int) else f"={immediate}")
                ]
            case "constant":
                return [line("movs", result, f"#{immediate}")]
            case "look-up":
                return [line("ldrb", result, f"[{first}, {second}]")]
            case "move":
                return [line("mov", result, second)]
            case "rotate":
                return [line("rors", result, "r7")]
            case "shift" if instruction.shifts_right:
                return [line("lsrs", result, second, f"#{instruction.rotation}")]
            case "shift":
                return [line("lsls", result, second, f"#{32 - instruction.rotation}")]
            case "swap-bytes":
                return [line("rev16" if immediate else "rev", result, second)]
            case "clear":
                return [_CLEAR if placed.result is None else line("adds", result, first, second)]
            case "advance":
                mnemonic = "adds" if instruction.number > 0 else "subs"  # ELMO takes adding 0 for a move
                amount = f"#{4 * abs(instruction.number)}"
                if placed.second is not None:
                    return [line(mnemonic, result, first, second)]
                if result != first:
                    return [line(mnemonic, result, first, amount)]
                return [line(mnemonic, result, amount)]
        register, base, offset = self.address(placed)
        offset %= 4 * (_MOST_SLOTS if base is None else REACH)
        return [line("ldr" if op in LOADS else "str", _name(register), f"[{_name(base)}, #{offset}]")]

    def function(self, name: str, body: Sequence[str], public: bool) -> list[str]:
        return super().function(name, lay_out(body), public)

    def framed(self, body: Sequence[str], used: set[int], slots: int) -> list[str]:
        if slots > _MOST_SLOTS:
            raise MasklabError(
                f"the circuit keeps {slots} words on the stack, and a Cortex-M0 can reach {_MOST_SLOTS}"
            )
        high = [register for register in range(8, 12) if register in used]
        carriers = range(8 - len(high), 8)  # only low registers can be pushed
        low = sorted({_PUBLIC, *carriers, *(register for register in range(4, 8) if register in used)})
        pairs = [(_name(carrier), _name(register)) for carrier, register in zip(carriers, high, strict=True)]
        save_high = [line("mov", carrier, register) for carrier, register in pairs]
        restore_high = [line("mov", register, carrier) for carrier, register in pairs]
        if high:
            save_high.append(line("push", _listed(carriers)))
            restore_high.insert(0, line("pop", _listed(carriers)))
        return [
            line("push", _listed(low, "lr")),
            *save_high,
            *_in_steps("sub", "sp", 4 * slots, _MOST_SP_STEP),
            *body,
            *_in_steps("add", "sp", 4 * slots, _MOST_SP_STEP),
            *restore_high,
            line("pop", _listed(low, "pc")),
        ]

    def _slot(self, location: int) -> str:
        return f"[sp, #{4 * (location - self.slot_base)}]"

    def scrub(self, dirty: set[int], public: int) -> list[str]:
        """Moves, loads and stores all show what they overwrite, so a clear follows each."""
        lines = [line("rors", "r7", "r7") + "    @ leave no share behind"]
        lines += [
            line("adds", _name(register), "r7", "r7") for register in range(_PUBLIC) if register in dirty
        ]
        for location in sorted({self.slot_base, *(location for location in dirty if location > _PUBLIC)}):
            high = location in self.high_registers
            lines += [line("mov", _name(location), "r7") if high else line("str", "r7", self._slot(location))]
            lines += [_CLEAR]
        return lines

    def loop(self, body: Sequence[str], count: int) -> list[str]:
        again = [
            line("mov", "r7", "lr"),
            line("subs", "r7", "#1"),
            line("mov", "lr", "r7"),
            line("bne", "1b"),
        ]
        return [_load_scratch(count), line("mov", "lr", "r7"), "1:", *body, *again]

    def outer_loop(self, body: Sequence[str], count: int, location: int) -> list[str]:
        store = line("str", "r7", self._slot(location))
        again = [line("ldr", "r7", self._slot(location)), line("subs", "r7", "#1"), store, line("bne", "2b")]
        return [_load_scratch(count), store, "2:", *body, *again]

    def advance(self, location: int, words: int) -> list[str]:
        steps = _in_steps("subs" if words < 0 else "adds", "r7", 4 * abs(words), _MOST_POINTER_STEP)
        return [line("ldr", "r7", self._slot(location)), *steps, line("str", "r7", self._slot(location))]

    def copy_bytes(self, scrub: bool) -> list[str]:
        def copy(suffix: str, step: int) -> list[str]:
            word = [
                line(f"ldr{suffix}", "r4", "[r1]"),
                line("ands", "r4", "r3"),
                line(f"str{suffix}", "r4", "[r0]"),
            ]
            return [
                *word,
                *(line(op, at, f"#{step}") for op, at in (("adds", "r0"), ("adds", "r1"), ("subs", "r2"))),
            ]

        # Whole words while both pointers are aligned and four bytes are left, and then single bytes.
        body = [line("mov", "r7", "r0"), line("orrs", "r7", "r1"), line("lsls", "r7", "r7", "#30")]
        body += [line("bne", "3f"), line("subs", "r2", "#4"), line("blo", "2f")]
        body += ["1:", *copy("", 4), line("bhs", "1b"), "2:", line("adds", "r2", "#4")]
        body += [
            "3:",
            line("cmp", "r2", "#0"),
            line("beq", "5f"),
            "4:",
            *copy("b", 1),
            line("bne", "4b"),
            "5:",
        ]
        if not scrub:
            return self.framed(body, used={4}, slots=0)
        return self.framed([*body, *self.scrub({4}, _PUBLIC)], used={4}, slots=1)
