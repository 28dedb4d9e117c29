"""`Program`: Thumb or RV32 code, decoded into the form that the lock-step engine takes."""

import struct
from collections.abc import Mapping
from functools import cache

from ...core.errors import MasklabError
from ...core.isa import cortex_m
from ...core.isa.instruction import DecodedInstruction, Kind, Trait
from ...core.isa.processor import InstructionClass, Port, Processor
from ...core.isa.thumb.fpu import uses_fpu
from ...firmware.debug.source_lines import Located
from .._engine import ABSENT, FIELDS, KEEP, KINDS, OLD_MEMORY, OLD_REGISTER, OPERATIONS, SHIFTS, TRAITS
from .listing import LONGEST_INSTRUCTION_BYTES, Listing, Locator

_FIELDS = FIELDS.split()
_KINDS, _OPERATIONS, _SHIFTS, _TRAITS = (
    {name: number for number, name in enumerate(names.split())}
    for names in (KINDS, OPERATIONS, SHIFTS, TRAITS)
)
#: How the texts begin of instructions that stop a program on purpose, and of bytes that are no instruction.
_TRAPS = ("udf", "bkpt", "trap", "svc", "ebreak", "c.ebreak", "unimp", "c.unimp", ".short")
_WORD_PORTS = {Port.KEEP: KEEP, Port.RD: OLD_REGISTER, Port.MEMORY: OLD_MEMORY}
#: An IT instruction has two bytes, and up to three more instructions of its block can precede the last.
_IT_BYTES = 2
_FARTHEST_IT = _IT_BYTES + 3 * LONGEST_INSTRUCTION_BYTES
#: The instruction that set the flags for an IT block is sought this many bytes back.
_FARTHEST_TEST = 64
_FLAG_SETTING = Trait.SETS_FLAGS | Trait.SETS_FLAGS_OUTSIDE_IT


@cache
def _names_of(traits: Trait) -> tuple[str, ...]:
    return tuple(name for name, trait in Trait.__members__.items() if trait & traits)


def _pack(
    decoded: DecodedInstruction, processor: Processor, form: InstructionClass, *, size: int, marks: int
) -> bytes:
    """The `Instruction` of engine/src/instruction.h."""
    operands = {"rd": decoded.rd, "rn": decoded.rn, "rm": decoded.rm, "ra": decoded.ra}
    registers = {name: ABSENT if number is None else number for name, number in operands.items()}
    ports = {Port[name.upper()]: number for name, number in registers.items()}
    ports |= {Port.KEEP: KEEP, Port.PUBLIC: ABSENT}
    traits = [*_names_of(decoded.traits)]
    if processor.aligned:
        traits.append("ALIGNED")
    if processor.varies(decoded):
        traits.append("VARIABLE_TIME")
    fields = {
        **vars(decoded),
        **registers,
        "kind": _KINDS[decoded.kind.name],
        "operation": _OPERATIONS[decoded.operation.name] if decoded.operation else 0,
        "shift": _SHIFTS[decoded.shift.name],
        "traits": sum(1 << _TRAITS[name] for name in traits),
        "latch_a": ports[form.a],
        "latch_b": ports[form.b],
        "word_a": _WORD_PORTS[form.each_word[0]],
        "word_b": _WORD_PORTS[form.each_word[1]],
        "cycles": processor.cycles(decoded, size, form),
        "size": size,
        "marks": marks,
        **{f"read_{port}": ABSENT if at is None else at for port, at in enumerate(decoded.reads, 1)},
    }
    return struct.pack(f"={len(_FIELDS)}I", *(fields[name] & 0xFFFFFFFF for name in _FIELDS))


def _advance_if_then(state: int) -> int:
    """The IT bits after one instruction: the top three stay, and the low five shift until they run out."""
    if state & 0b111 == 0:
        return 0
    return (state & 0b1110_0000) | ((state << 1) & 0b1_1111)


class Program(Listing):
    """The contents of flash, decoded on demand. `marks` gives the mark bits at each address."""

    def __init__(
        self,
        start: int,
        flash: bytes,
        marks: Mapping[int, int],
        locate: Locator = lambda address: None,
        processor: Processor = cortex_m.ARMV7M,
        rules: str | None = None,
    ) -> None:
        super().__init__(start, flash, processor.architecture, locate)
        self.marks = marks
        self._processor = processor
        self._forms = processor.rules[rules or processor.default_rules]
        self._packed: dict[int, bytes] = {}
        self._if_then: dict[int, int] = {}

    def decode(self, address: int) -> tuple[DecodedInstruction | None, int]:
        """The instruction, or None if the simulator lacks it, and its size in bytes."""
        return self._processor.decode(self.code(address), address)

    def packed(self, address: int) -> bytes:
        """The engine's form of an instruction. One that it lacks is an error."""
        if address not in self._packed:
            decoded, size = self.decode(address)
            if decoded is None:
                trap = self.text(address).startswith(_TRAPS)
                what = "crashed on" if trap else "uses an instruction that the simulator lacks:"
                raise MasklabError(f"the code {what} {self.describe(address)}")
            if not self._processor.has(decoded, size):
                if self._processor.architecture == "thumb" and uses_fpu(decoded):
                    raise MasklabError(f"this platform has no FPU for {self.describe(address)}")
                raise MasklabError(f"the {self._processor.title} lacks {self.describe(address)}")
            if decoded.kind == Kind.IF_THEN:
                self._note_block(address, length=decoded.block_length)
            marks = self.marks.get(address, 0)
            self._packed[address] = _pack(
                decoded, self._processor, self._forms[decoded.form], size=size, marks=marks
            )
        return self._packed[address]

    def fewest_cycles(self, address: int) -> int:
        """The instruction's cycles, without stalls and with the quickest operands."""
        return int(struct.unpack_from("=I", self.packed(address), 4 * _FIELDS.index("cycles"))[0])

    def if_then_state(self, address: int) -> int:
        """The IT bits with which the instruction at `address` runs, or 0 if it is in no IT block."""
        if address not in self._if_then:
            self._if_then[address] = 0
            for start in range(address - _IT_BYTES, address - _FARTHEST_IT - 1, -2):
                decoded, size = self.decode(start)
                state = decoded.immediate if decoded and decoded.kind == Kind.IF_THEN else 0
                at = start + size
                while state and at < address:
                    state = _advance_if_then(state)
                    at += self.decode(at)[1]
                if state and at == address:
                    self._if_then[address] = state
                    break
        return self._if_then[address]

    def _source_of(self, address: int) -> Located:
        """A compiler puts a conditional return on the closing brace. It gets the line of its test instead."""
        own = super()._source_of(address)
        if (own.source or "").startswith("}") and self._is_thumb and self.if_then_state(address):
            for earlier in range(address - _IT_BYTES, address - _FARTHEST_TEST, -2):
                decoded, _ = self.decode(earlier)
                if decoded and decoded.traits & _FLAG_SETTING and self._is_boundary(earlier, address):
                    return super()._source_of(earlier)
        return own

    def _is_boundary(self, start: int, later: int) -> bool:
        """Whether decoding from `start` comes to the instruction at `later`."""
        while start < later:
            start += self.decode(start)[1]
        return start == later

    def _note_block(self, address: int, length: int) -> None:
        """An instruction in an IT block shows its condition only when it is read together with the IT."""
        code = self.flash[address - self.start :][: _IT_BYTES + LONGEST_INSTRUCTION_BYTES * length]
        self._texts.update(self._disassemble(code, address, 1 + length))
