"""What the passes need from an instruction set, and the instructions that they hand one another."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from ...core.isa.processor import Port, Processor
from ..circuit import Gate, Place, Region


@dataclass(frozen=True)
class VirtualInstruction:
    """One operation on temporaries, each of which is written once and lives in a register or a stack slot.

    Attributes:
        op: Its kind, such as `"xor"`, `"load"` or `"spill"`.
        result: The temporary that it writes.
        first: The first operand, or the base of an address.
        second: The second operand, or the index of an address.
        moved: What a store, a spill or a reload copies.
        rotation: How far `second` is rotated right.
        immediate: A constant or a symbol in place of `second`. A shift is a rotation that keeps only the bits
            under this. A swap of bytes with 16 here keeps the two halves where they are.
        place: The word that a load or a store reaches.
        target: The location that the result must go to, if the next stage expects it there.
        share: The share that it works on, if it is linear.
        cuts: How many cuts precede it in its stage.
        rounds: How many round marks precede it in its stage.
        note: Its comment in the assembly.
    """

    op: str
    result: int | None = None
    first: int | None = None
    second: int | None = None
    moved: int | None = None
    rotation: int = 0
    immediate: int | str | None = None
    place: Place | None = None
    target: int | None = None
    share: int | None = None
    cuts: int = 0
    rounds: int = 0
    note: str = ""

    @property
    def sources(self) -> list[int]:
        """The temporaries that it reads."""
        return [temp for temp in (self.first, self.second, self.moved) if temp is not None]

    @property
    def number(self) -> int:
        """`immediate`, for an operation that never takes a symbol."""
        return int(self.immediate or 0)

    @property
    def shifts_right(self) -> bool:
        """For a shift, whether it goes to the right. Only such a shift keeps the lowest bit."""
        return bool(self.number & 1)


LOADS = frozenset({"load", "look-up", "reload", "literal"})
STORES = frozenset({"store", "spill"})
MEMORY = LOADS | STORES
BINARY = frozenset({"xor", "reveal", "and", "and-not", "or"})


class Value(NamedTuple):
    """A wire as it is held: a temporary, rotated right and then XORed with the constant `offset`.

    The rotation and the XOR wait until they are needed. With no temporary, it is just the constant.
    """

    temp: int | None
    rotation: int = 0
    offset: int = 0


@dataclass
class Selection:
    """A stage as instructions. `entries` and `exits` are its words, and `cuts` those at each cut inside."""

    code: list[VirtualInstruction] = field(default_factory=list)
    entries: list[int] = field(default_factory=list)
    exits: list[int] = field(default_factory=list)
    pointers: dict[Region, int] = field(default_factory=dict)
    cuts: list[list[Value]] = field(default_factory=list)
    rounds: int = 0
    temps: int = 0

    def new_temp(self) -> int:
        self.temps += 1
        return self.temps - 1


class Placed(NamedTuple):
    """An instruction with locations for its temporaries: a register, or `slot_base` plus a slot."""

    instruction: VirtualInstruction
    result: int | None = None
    first: int | None = None
    second: int | None = None
    moved: int | None = None
    #: Whether it has the last of its encodings, and not a shorter one.
    wide: bool = True

    @property
    def sources(self) -> tuple[int | None, ...]:
        """The locations that it reads, with None for each operand that it lacks."""
        return self.first, self.second, self.moved


class Operand(IntEnum):
    """The locations of a placed instruction."""

    RESULT = 0
    FIRST = 1
    SECOND = 2
    MOVED = 3


class Encoding(NamedTuple):
    """One way to encode an instruction.

    Attributes:
        form: A key of the instruction set's `ports`.
        size: Its bytes.
        sets_flags: Whether N and Z may come from a share afterwards, or are made public.
        reads: What the decoder reads on each port, on a processor whose read ports are modelled.
        tied: The operand whose register the result must take.
        low: The operands that must be in low registers or low slots.
    """

    form: str
    size: int
    sets_flags: bool = False
    reads: tuple[Operand | None, ...] = (None, None, None)
    tied: Operand | None = None
    low: tuple[Operand, ...] = ()


def line(mnemonic: str, *operands: object) -> str:
    """One line of assembly."""
    return f"    {mnemonic:<7} {', '.join(map(str, operands))}"


class InstructionSet(ABC):
    """A back end: how one processor's instructions are selected, costed and written."""

    processor: Processor
    #: Those that hold data, in order of preference, and last the one that stays public.
    registers: tuple[int, ...]
    #: Whether instructions overwrite their first operand. The public register is then their scratch.
    two_address = False
    #: Whether an instruction or two rotate a word, or reverse its bytes.
    rotates = True
    #: Whether an instruction with a 16-bit encoding also has a 32-bit one, which keeps the flags.
    has_two_widths = False
    #: The registers that short encodings reach, and the number of stack slots that they do.
    low_registers: Collection[int] = range(8)
    low_slots = 256
    #: The registers that only moves reach. They serve as quick stack slots.
    high_registers: Collection[int] = ()
    #: The cycles that every load or store takes beyond the first.
    transfer_stall = 0
    #: The most words that pass between stages in registers, not in stack slots.
    words_in_registers: int
    arguments = (0, 1, 2, 3)
    #: Locations from here up are stack slots, and those below are registers.
    slot_base = 15
    #: The lines that open a file, and what starts a comment.
    header: tuple[str, ...] = ("    .syntax unified", "    .thumb")
    comment = "@"

    @cached_property
    def ports(self) -> Mapping[str, tuple[tuple[Port, Port], ...]]:
        """For each form, what it leaves on the operand latches under each of the disputed rules."""
        tables = self.processor.rules.values()
        return {name: tuple(forms[name].last_ports for forms in tables) for name in next(iter(tables))}

    def address(self, placed: Placed) -> tuple[int | None, int | None, int]:
        """A word transfer's data register, base register (None for sp) and offset."""
        instruction, result, first, _, moved, _ = placed
        register, slot = (result, moved) if instruction.op in LOADS else (moved, result)
        if instruction.place:
            return register, first, 4 * instruction.place.word
        assert slot is not None
        return register, None, 4 * (slot - self.slot_base)

    def with_literals(self, code: Sequence[VirtualInstruction]) -> list[VirtualInstruction]:
        """The code, with a load from a pool for each constant that needs one."""
        return list(code)

    def function(self, name: str, body: Sequence[str], public: bool) -> list[str]:
        """A named function or subroutine."""
        exported = [f"    .global {name}"] if public else []
        return [
            f'    .section .text.{name}, "ax", %progbits',
            "    .balign 4",
            *exported,
            f"    .type {name}, %function",
            f"{name}:",
            *body,
            f"    .size {name}, . - {name}",
        ]

    def call(self, name: str) -> list[str]:
        return [line("bl", name)]

    def returning(self, body: Sequence[str]) -> list[str]:
        """A subroutine's body, with its return."""
        return [*body, line("bx", "lr")]

    @abstractmethod
    def select(self, gates: Sequence[Gate], exits: Sequence[int]) -> Selection:
        """Choose instructions for a stage's gates."""

    @abstractmethod
    def encodings(self, instruction: VirtualInstruction) -> tuple[Encoding, ...]:
        """Any short encoding, and then the one that takes all registers."""

    @abstractmethod
    def text(self, placed: Placed) -> list[str]:
        """The instruction's lines of assembly."""

    @abstractmethod
    def framed(self, body: Sequence[str], used: set[int], slots: int) -> list[str]:
        """A body between the saving and restoring of registers, with that many stack slots."""

    def fill_clean_slot(self) -> list[str]:
        """Store a public word in slot 0, so that no clear loads what an earlier call left on the stack."""
        return []

    @abstractmethod
    def scrub(self, dirty: set[int], public: int) -> list[str]:
        """Overwrite these locations and every latch, given a register that holds nothing secret."""

    @abstractmethod
    def loop(self, body: Sequence[str], count: int) -> list[str]:
        """Repeat a body that leaves the link register alone."""

    @abstractmethod
    def outer_loop(self, body: Sequence[str], count: int, location: int) -> list[str]:
        """Repeat any body, counting in a stack slot."""

    @abstractmethod
    def advance(self, location: int, words: int) -> list[str]:
        """Move the pointer in a stack slot, using only the public register."""

    @abstractmethod
    def copy_bytes(self, scrub: bool) -> list[str]:
        """The body of `copy(to, from, count, keep)`, which ANDs each byte of one share with `keep`."""
