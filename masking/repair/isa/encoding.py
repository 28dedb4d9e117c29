"""`Encoding`: one way to write an instruction, with roles in place of its registers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ....core.isa.instruction import MULTIPLE_TRANSFERS, SP, Alu, DecodedInstruction, Kind, Shift
from ....core.isa.processor import Processor
from ....core.isa.thumb.read_ports import wide_reads
from ..text.lines import Line

#: The roles stand where a decoded instruction has rd, rn, rm and ra. P is a register with a public value.
ROLES = D, N, M, A, P = range(128, 133)
_FIELDS = {"rd": D, "rn": N, "rm": M, "ra": A}
_COMMUTING = (Alu.AND, Alu.ORR, Alu.EOR, Alu.ADD, Alu.ADC)


def bits(numbers: Iterable[int]) -> int:
    """A set of registers as the bits of one number."""
    return sum(1 << number for number in set(numbers))


def members(mask: int) -> list[int]:
    """The inverse of `bits`."""
    return [number for number in range(mask.bit_length()) if (mask >> number) & 1]


def roles_of(op: DecodedInstruction) -> dict[int, int]:
    """The register in each role."""
    return {role: number for field, role in _FIELDS.items() if (number := getattr(op, field)) is not None}


def with_roles(op: DecodedInstruction) -> DecodedInstruction:
    fields = {field: role for field, role in _FIELDS.items() if getattr(op, field) is not None}
    op = replace(op, **fields)  # type: ignore[arg-type]
    return replace(op, reads=wide_reads(op)) if op.is_wide else op


def commutes(op: DecodedInstruction) -> bool:
    """Whether its two operands are registers that may be swapped."""
    is_product = op.kind == Kind.MULTIPLY
    is_symmetric = op.kind == Kind.DATA and op.operation in _COMMUTING and op.shift == Shift.NONE
    return (is_product or is_symmetric) and op.rn is not None and op.rm is not None


@dataclass(frozen=True, eq=False)
class Encoding:
    """Some instructions that stay together, and their text.

    Attributes:
        ops: The instructions. Their registers are roles, or numbers if they are always the same.
        text: Lines in which `{d}` and so on stand for the roles, and `{offset}` for a load's or a store's
            offset. With None, it is as its author wrote it.
        allowed: The registers that each role may have, as bits.
        tied: The role that must have the same register as D.
        clears: How many of the first `ops` are only there to put public words in latches.
    """

    ops: tuple[DecodedInstruction, ...]
    text: str | None
    allowed: Mapping[int, int]
    tied: int | None = None
    clears: int = 0


def as_written(ops: Sequence[DecodedInstruction]) -> Encoding:
    """The encoding that keeps everything, registers too."""
    if len(ops) > 1 or ops[0].kind in MULTIPLE_TRANSFERS:
        return Encoding(tuple(ops), None, {})
    return Encoding((with_roles(ops[0]),), None, {role: 1 << at for role, at in roles_of(ops[0]).items()})


class Dialect(ABC):
    """One processor's assembly, as the repair reads and writes it.

    Attributes:
        names: Each register's name. `other_names` has the number for each of its others.
        arguments: The registers in which a call takes its arguments. The first two also hold its result.
        preserved: Those that a function must leave as it found them.
        copy: D takes the value of M.
    """

    names: Mapping[int, str]
    other_names: Mapping[str, int | None]
    arguments: Sequence[int]
    preserved: int
    copy: Encoding

    def __init__(self, processor: Processor) -> None:
        self.processor = processor

    def fill(self, text: str, registers: Mapping[int, int], offset: int = 0) -> list[str]:
        """The lines of an encoding's text, with these registers in its roles."""
        names = {
            letter: self.names.get(registers.get(role, -1))
            for letter, role in zip("dnmap", ROLES, strict=True)
        }
        lines = (line.partition(" ") for line in text.format(offset=offset, **names).split("\n"))
        return [f"{mnemonic:<7} {operands}".strip() for mnemonic, _, operands in lines]

    def numbers_of(self, names: Iterable[str]) -> list[int]:
        known = {**self.other_names, **{name: number for number, name in self.names.items()}}
        return [number for name in names if (number := known.get(name.lower())) is not None]

    def cycles_of(self, ops: Iterable[DecodedInstruction]) -> int:
        """Without stalls."""
        forms = self.processor.rules[self.processor.default_rules]
        return sum(self.processor.cycles(op, 4 if op.is_wide else 2, forms[op.form]) for op in ops)

    def _free(self, op: DecodedInstruction, registers: int) -> dict[int, int]:
        """Each role may have any of these registers, unless it has one with a purpose of its own."""
        return {role: registers if (registers >> at) & 1 else 1 << at for role, at in roles_of(op).items()}

    def _clear(self, text: str, *ops: DecodedInstruction, registers: int) -> Encoding:
        return Encoding(ops, text, {D: registers, P: registers}, clears=len(ops))

    @abstractmethod
    def rewritten(self, op: DecodedInstruction, needs_flags: bool) -> Encoding | None:
        """An encoding of the same operation that may have other registers, if there is one."""

    @abstractmethod
    def with_symbol(self, op: DecodedInstruction, line: Line) -> Encoding | None:
        """The same for an instruction that has a symbol as an operand."""

    @abstractmethod
    def plainly(self, op: DecodedInstruction) -> str | None:
        """Text from which every assembler makes this very instruction."""

    @abstractmethod
    def singly(self, op: DecodedInstruction) -> list[DecodedInstruction]:
        """A transfer of several words as one instruction for each, or else nothing."""

    @abstractmethod
    def clears(self) -> list[Encoding]:
        """The clears that fit anywhere. An earlier one is tried first."""

    @abstractmethod
    def dummy_load(self, offset: int) -> Encoding:
        """A load from a public word on the stack."""

    @abstractmethod
    def wipe(self, offsets: Sequence[int]) -> Encoding:
        """Stores to the words that lie so many bytes below the stack pointer."""

    def wipes(self, offsets: Sequence[int]) -> list[Encoding]:
        """The ways to wipe them, from the cheapest."""
        return [self.wipe(offsets)]

    @abstractmethod
    def after_public_stores(self, op: DecodedInstruction, store: Encoding) -> list[Encoding]:
        """Forms of a store of one word that first write a public word to the same place."""


def stack_step(size: int, form: str = "alu immediate") -> DecodedInstruction:
    """The instruction that adds to the stack pointer."""
    return DecodedInstruction(
        Kind.DATA, form, Alu.SUB if size < 0 else Alu.ADD, rd=SP, rn=SP, immediate=abs(size)
    )
