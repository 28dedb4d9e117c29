"""RV32I. An assembler for a core with compressed instructions shortens what it can."""

from collections.abc import Sequence

from ....core.errors import MasklabError
from ....core.integers import round_up
from ....core.isa import rv32_cores, rv32_decode
from ....core.isa.instruction import INTEGER_SLOTS, LR, signed
from ...circuit import Gate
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
from ..spilling import prune
from .select import REACH, Rv32Selector, is_immediate

_NAMES = {slot: rv32_decode.NAMES[x] for x, slot in rv32_decode.SLOTS.items()}
_SLOT_OF = {name: slot for slot, name in _NAMES.items() if slot is not None}
#: Compressed instructions reach the first eight. Then come those that need no saving.
_ORDER = [*(f"a{n}" for n in range(6)), "s0", "s1", "a6", "a7", *(f"t{n}" for n in range(7))]
_ORDER += [*(f"s{n}" for n in range(2, 12)), "ra"]
_LOGIC = {"xor": "xor", "reveal": "xor", "and": "and", "or": "or"}
#: An immediate or an offset has 12 bits with a sign.
_LEAST_IMMEDIATE, _MOST_IMMEDIATE = -2048, 2047
_STACK_ALIGNMENT = 16


def _load_constant(register: str, value: int | str | None) -> list[str]:
    if not isinstance(value, int):
        return [line("lui", register, f"%hi({value})"), line("addi", register, register, f"%lo({value})")]
    low = signed(value & 0xFFF, 12)
    if is_immediate(value):
        return [line("addi", register, "zero", low)]
    upper = ((value - low) >> 12) & 0xFFFFF
    lines = [line("lui", register, f"{upper:#x}")]
    if low:
        lines.append(line("addi", register, register, low))
    return lines


def _add(result: str, first: str, amount: int) -> list[str]:
    """Add a constant, in as many steps as its size needs."""
    step = max(min(amount, _MOST_IMMEDIATE), _LEAST_IMMEDIATE)
    lines = [line("addi", result, first, step)]
    if step != amount:
        lines += _add(result, result, amount - step)
    return lines


def _compressible(form: str, tied: Operand | None, is_low: bool) -> tuple[Encoding, Encoding]:
    return Encoding(form, 2, tied=tied, low=tuple(Operand) if is_low else ()), Encoding(form, 4)


class Rv32(InstructionSet):
    """The back end for RV32I. `ra` is the public register."""

    processor = rv32_cores.RV32I
    registers = tuple(_SLOT_OF[name] for name in _ORDER)
    low_registers = registers[:8]
    rotates = False
    words_in_registers = 20
    slot_base = INTEGER_SLOTS
    #: To compress an instruction, an assembler may swap its operands, and so the latches that they go to.
    header = (
        ".macro as_is instruction:vararg",
        "    .option push",
        "    .option norvc",
        "    \\instruction",
        "    .option pop",
        ".endm",
    )
    comment = "//"

    def select(self, gates: Sequence[Gate], exits: Sequence[int]) -> Selection:
        selections = (Rv32Selector(eager).select(gates, exits) for eager in (False, True))
        return min(selections, key=lambda selection: len(prune(selection.code, selection.exits)))

    def address(self, placed: Placed) -> tuple[int | None, int | None, int]:
        register, base, offset = super().address(placed)
        return register, base, offset % (4 * REACH) if placed.instruction.place else offset

    def encodings(self, instruction: VirtualInstruction) -> tuple[Encoding, ...]:
        """The assembler compresses what it can, and a short encoding says where that is."""
        op = instruction.op
        if op in _LOGIC and instruction.second is None:
            return (Encoding("alu immediate", 4),)
        if op in _LOGIC:
            return _compressible("alu register", Operand.FIRST, is_low=True)
        if op == "shift":
            return _compressible("shift by immediate", Operand.SECOND, is_low=instruction.shifts_right)
        if op == "look-up":
            return (Encoding("load", 6),)
        if op in MEMORY:
            return _compressible("load" if op in LOADS else "store", None, is_low=bool(instruction.place))
        if op == "constant":
            return (Encoding("upper immediate", 4 * len(_load_constant("", instruction.immediate))),)
        forms = {"advance": "alu immediate", "move": "alu register"}
        return (Encoding(forms.get(op, "shift by register"), 4),)

    def text(self, placed: Placed) -> list[str]:
        instruction = placed.instruction
        op = instruction.op
        if op in MEMORY and op != "look-up":
            register, base, offset = self.address(placed)
            address = f"{offset}({'sp' if base is None else _NAMES[base]})"
            return [line("lw" if op in LOADS else "sw", _NAMES[register], address)]
        result, first, second = (
            _NAMES[register] for register in (placed.result, placed.first, placed.second)
        )
        if op == "constant":
            return _load_constant(result, instruction.immediate)
        if op in _LOGIC and placed.second is None:
            return [line(f"{_LOGIC[op]}i", result, first, signed(instruction.number, 32))]
        if op == "shift":
            if instruction.shifts_right:
                return [line("srli", result, second, instruction.rotation)]
            return [line("slli", result, second, 32 - instruction.rotation)]
        if op == "look-up":
            return [line("add", result, first, second), line("lbu", result, f"0({result})")]
        if op == "advance":
            return _add(result, first, 4 * instruction.number)
        if op == "clear":
            return [line("sll", result, "zero", "zero")]
        if op == "rewrite":
            return [line("sll", result, first, "zero")]
        if op in _LOGIC and result == second != first:
            return [line("as_is", f"{_LOGIC[op]} {result}", first, second)]
        return [line(_LOGIC.get(op, "add"), result, first, second)]  # a move adds to zero, as c.mv does

    def call(self, name: str) -> list[str]:
        return [line("jal", name)]

    def returning(self, body: Sequence[str]) -> list[str]:
        return [*body, "    ret"]

    def framed(self, body: Sequence[str], used: set[int], slots: int) -> list[str]:
        saved = [name for name in _ORDER if name.startswith("s") and _SLOT_OF[name] in used]
        calls_or_loops = any(text.split()[:1] in (["jal"], ["bnez"]) for text in body)
        if LR in used or calls_or_loops:
            saved.append("ra")
        size = round_up(4 * (slots + len(saved)), _STACK_ALIGNMENT)
        if size > _MOST_IMMEDIATE:
            raise MasklabError("the circuit keeps too many words at once for RV32's stack frames of 2 KB")
        places = [(name, f"{4 * (slots + at)}(sp)") for at, name in enumerate(saved)]
        if not size:
            return self.returning(body)
        saving = [line("sw", *place) for place in places]
        restoring = [line("lw", *place) for place in places]
        return self.returning([*_add("sp", "sp", -size), *saving, *body, *restoring, *_add("sp", "sp", size)])

    def fill_clean_slot(self) -> list[str]:
        return [line("sw", "zero", "0(sp)") + "    // a public word, for clearing the load bus"]

    def scrub(self, dirty: set[int], public: int) -> list[str]:
        """Restoring the saved registers could load none, so the load bus is cleared here too."""
        lines = [line("sll", "zero", "zero", "zero") + "    // leave no share behind"]
        lines += [
            line("addi", name, "zero", 0)
            for name in _ORDER
            if name.startswith(("a", "t")) and _SLOT_OF[name] in dirty
        ]
        slots = sorted({self.slot_base, *(location for location in dirty if location >= self.slot_base)})
        return [
            *lines,
            *(line("sw", "zero", self._slot(slot)) for slot in slots),
            line("lw", "zero", "0(sp)"),
        ]

    def _slot(self, location: int) -> str:
        return f"{4 * (location - self.slot_base)}(sp)"

    def loop(self, body: Sequence[str], count: int) -> list[str]:
        return [*_load_constant("ra", count), "1:", *body, *_add("ra", "ra", -1), line("bnez", "ra", "1b")]

    def outer_loop(self, body: Sequence[str], count: int, location: int) -> list[str]:
        again = [line("lw", "ra", self._slot(location)), *_add("ra", "ra", -1), line("bnez", "ra", "2b")]
        return [*_load_constant("ra", count), "2:", line("sw", "ra", self._slot(location)), *body, *again]

    def advance(self, location: int, words: int) -> list[str]:
        slot = self._slot(location)
        return [line("lw", "ra", slot), *_add("ra", "ra", 4 * words), line("sw", "ra", slot)]

    def copy_bytes(self, scrub: bool) -> list[str]:
        def copy(load: str, store: str, step: int) -> list[str]:
            moves = [*_add("a1", "a1", step), *_add("a2", "a2", -step)]
            return [
                line(load, "a4", "0(a1)"),
                *moves,
                line("and", "a4", "a4", "a3"),
                line(store, "a4", "0(a0)"),
                *_add("a0", "a0", step),
            ]

        # Whole words while both pointers are aligned and four bytes are left, and then single bytes.
        body = [line("or", "a4", "a0", "a1"), line("andi", "a4", "a4", 3), line("bne", "a4", "zero", "3f")]
        body += [*_load_constant("a5", 4), line("bltu", "a2", "a5", "3f")]
        body += [
            "1:",
            *copy("lw", "sw", 4),
            line("bgeu", "a2", "a5", "1b"),
            "3:",
            line("beq", "a2", "zero", "5f"),
        ]
        body += ["4:", *copy("lbu", "sb", 1), line("bne", "a2", "zero", "4b"), "5:"]
        if not scrub:
            return self.returning(body)
        return self.framed([*body, *self.scrub({_SLOT_OF["a4"]}, public=0)], used=set(), slots=1)
