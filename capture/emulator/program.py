"""Machine code as the engine takes it, and as a reader wants to see it."""

import struct
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

import capstone

from ...core.errors import MasklabError
from ...core.isa import cortex_m
from ...core.isa.instruction import DecodedInstruction, Kind, Trait
from ...core.isa.processor import InstructionClass, Port, Processor
from ...core.traces.source import CodeLocation
from .._engine import ABSENT, FIELDS, KEEP, KINDS, OLD_MEMORY, OLD_REGISTER, OPERATIONS, SHIFTS, TRAITS

_FIELDS = FIELDS.split()
_KINDS, _OPERATIONS, _SHIFTS, _TRAITS = (
    {name: number for number, name in enumerate(names.split())}
    for names in (KINDS, OPERATIONS, SHIFTS, TRAITS)
)
_DISASSEMBLERS = {
    "thumb": (capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS),
    "rv32": (capstone.CS_ARCH_RISCV, capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCVC),
}
_TRAPS = ("udf", "bkpt", "trap", "svc", "ebreak", "c.ebreak", "unimp", "c.unimp", ".short")
_WORD_PORTS = {Port.KEEP: KEEP, Port.RD: OLD_REGISTER, Port.MEMORY: OLD_MEMORY}


def _pack(
    op: DecodedInstruction, processor: Processor, form: InstructionClass, size: int, marks: int
) -> bytes:
    registers = {name: ABSENT if (r := getattr(op, name)) is None else r for name in ("rd", "rn", "rm", "ra")}
    ports = {Port[name.upper()]: number for name, number in registers.items()}
    ports |= {Port.KEEP: KEEP, Port.PUBLIC: ABSENT}
    traits = [name for name, trait in Trait.__members__.items() if trait & op.traits]
    traits += ["ALIGNED"] * processor.aligned + ["VARIABLE_TIME"] * processor.varies(op)
    fields = {
        **vars(op),
        **registers,
        "kind": _KINDS[op.kind.name],
        "operation": _OPERATIONS[op.operation.name] if op.operation else 0,
        "shift": _SHIFTS[op.shift.name],
        "traits": sum(1 << _TRAITS[name] for name in traits),
        "latch_a": ports[form.a],
        "latch_b": ports[form.b],
        "word_a": _WORD_PORTS[form.each_word[0]],
        "word_b": _WORD_PORTS[form.each_word[1]],
        "cycles": processor.cycles(op, size, form),
        "size": size,
        "marks": marks,
    }
    return struct.pack(f"={len(_FIELDS)}I", *(fields[name] & 0xFFFFFFFF for name in _FIELDS))


def _shorten(file: str) -> str:
    """A user's file as they would name it from here."""
    path = Path(file)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else file


class Program:
    """The contents of flash, decoded on demand. `marks` gives the mark bits at each address."""

    def __init__(
        self,
        start: int,
        flash: bytes,
        marks: Mapping[int, int],
        locate: Callable[[int], tuple[str, int] | None] = lambda address: None,
        processor: Processor = cortex_m.ARMV7M,
        rules: str | None = None,
    ) -> None:
        self.start, self.flash, self.marks, self._locate = start, flash, marks, locate
        self._processor, self._forms = processor, processor.rules[rules or processor.default_rules]
        self._packed: dict[int, bytes] = {}
        self._listed: dict[int, CodeLocation] = {}
        self._conditional: dict[int, str] = {}
        self._if_then: dict[int, int] = {}
        self._lock = threading.Lock()  # neither the disassembler nor the ELF reader is safe in threads
        self._disassembler = capstone.Cs(*_DISASSEMBLERS[processor.architecture])

    def code(self, address: int) -> bytes:
        return self.flash[address - self.start : address - self.start + 4] if address >= self.start else b""

    def decode(self, address: int) -> tuple[DecodedInstruction | None, int]:
        return self._processor.decode(self.code(address), address)

    def packed(self, address: int) -> bytes:
        """The engine's form of an instruction. One that it lacks is an error."""
        if address not in self._packed:
            op, size = self.decode(address)
            if op is None:
                trap = self.instruction(address).text.startswith(_TRAPS)
                what = "crashed on" if trap else "uses an instruction that the simulator lacks:"
                raise MasklabError(f"the code {what} {self.describe(address)}")
            if not self._processor.has(op, size):
                raise MasklabError(f"the {self._processor.title} lacks {self.describe(address)}")
            if op.kind == Kind.IF_THEN:
                self._note_block(address, length=op.block_length)
            marks = self.marks.get(address, 0)
            self._packed[address] = _pack(op, self._processor, self._forms[op.form], size, marks)
        return self._packed[address]

    def fewest_cycles(self, address: int) -> int:
        return int(struct.unpack_from("=I", self.packed(address), 4 * _FIELDS.index("cycles"))[0])

    def if_then_state(self, address: int) -> int:
        """The IT bits with which the instruction at `address` runs, or 0 if it is in no IT block."""
        if address not in self._if_then:
            self._if_then[address] = 0
            for start in range(address - 2, address - 16, -2):
                op, size = self.decode(start)
                state, at = op.immediate if op and op.kind == Kind.IF_THEN else 0, start + size
                while state and at < address:
                    state = state & 0xE0 | state << 1 & 0x1F if state & 7 else 0
                    at += self.decode(at)[1]
                if state and at == address:
                    self._if_then[address] = state
                    break
        return self._if_then[address]

    def _note_block(self, address: int, length: int) -> None:
        """An instruction in an IT block shows its condition only when it is read together with the IT."""
        code = self.flash[address - self.start :][: 2 + 4 * length]
        self._conditional |= self._disassemble(code, address, 1 + length)

    def _disassemble(self, code: bytes, address: int, count: int) -> dict[int, str]:
        with self._lock:
            listing = self._disassembler.disasm_lite(code, address, count)
            return {at: f"{mnemonic} {operands}".strip() for at, _, mnemonic, operands in listing}

    def instruction(self, address: int) -> CodeLocation:
        if address not in self._listed:
            code = self.code(address)
            texts = self._conditional if address in self._conditional else self._disassemble(code, address, 1)
            text = texts.get(address, f".short {int.from_bytes(code[:2], 'little'):#06x}")
            with self._lock:
                file, line = self._locate(address) or (None, None)
            self._listed[address] = CodeLocation(address, text, file and _shorten(file), line)
        return self._listed[address]

    def describe(self, address: int) -> str:
        instruction = self.instruction(address)
        return f"`{instruction.text}` at {address:#010x}" + (
            f" ({instruction.place})" if instruction.file else ""
        )
