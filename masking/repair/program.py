"""`Program`: assembly files, with the machine code that each line became, cut into basic blocks."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from ...core.isa.dataflow import dataflow, flags_read_by, transferred
from ...core.isa.instruction import (
    ALWAYS,
    LOADS,
    LR,
    PC,
    SP,
    STORES,
    TRANSFERS,
    Alu,
    DecodedInstruction,
    Kind,
    Trait,
)
from ...core.isa.processor import Processor
from .isa import dialect_of
from .isa.encoding import bits
from .text.lines import Line, LineKind
from .text.symbols import Symbols

#: A longer stretch of straight code is cut up. A transfer counts once for each of its words.
LONGEST_BLOCK = 400


class SourceFile(NamedTuple):
    """One file of assembly, from the source at the path `origin`.

    If it `is_compiled`, all its functions keep to the calling convention.
    """

    name: str
    origin: str
    lines: Sequence[Line]
    is_compiled: bool


class Linked(NamedTuple):
    """Files, and the firmware that they went into.

    Attributes:
        addresses: That of each line of an instruction, unless the linker dropped it or masklab replaced it.
        code: The flash, which begins at `start`.
        glued: The addresses of instructions that must stay right behind their label.
        generators: The addresses of the functions that take nothing, and give a random word.
        reserved: The names of the registers that the program keeps for a purpose of its own.
    """

    files: Sequence[SourceFile]
    addresses: Mapping[Line, int]
    processor: Processor
    start: int
    code: bytes
    glued: Collection[int] = ()
    generators: Collection[int] = ()
    reserved: Collection[str] = ()

    def decode(self, address: int) -> tuple[DecodedInstruction | None, int]:
        offset = max(address - self.start, 0)
        return self.processor.decode(self.code[offset : offset + 4], address)


@dataclass(frozen=True, eq=False)
class Statement:
    """The machine code of one line. It has no `ops` if the decoder lacks it, and no `line` if it is foreign.

    `symbol` is the text of a value that depends on where the linker puts things.
    """

    line: Line | None
    address: int
    end: int
    ops: tuple[DecodedInstruction, ...]
    condition: int = ALWAYS
    symbol: str | None = None

    @property
    def branches(self) -> bool:
        return not self.ops or Trait.BRANCHES in self.ops[-1].traits

    @property
    def is_conditional(self) -> bool:
        return self.condition != ALWAYS

    @cached_property
    def _flow(self) -> tuple[int, int, int]:
        """What it reads, what it writes, and what it is sure to write."""
        read, written, killed = bits(flags_read_by(self.condition)), 0, 0
        for op in self.ops:
            flow = dataflow(op, self.is_conditional)
            read |= bits(flow.reads) & ~killed
            written |= bits(flow.writes)
            killed |= bits(flow.writes) & ~bits(flow.may_keep)
        return read & ~(1 << PC), written & ~(1 << PC), 0 if self.is_conditional else killed

    @property
    def writes(self) -> int:
        """The registers and flags that it may change, as bits."""
        return self._flow[1]

    def reads(self, live_after: int) -> int:
        """Those that it needs. One that it may leave as it was counts if that is needed afterwards."""
        read, written, killed = self._flow
        return read | (written & ~killed & live_after)

    def live_before(self, live_after: int) -> int:
        return self.reads(live_after) | (live_after & ~self.writes)


@dataclass(eq=False)
class Block:
    """Statements that run one after another.

    Attributes:
        routine: The last label before it that is not local.
        labels: Those at its start.
        is_frozen: Whether nothing may change in it, or be added to it.
        has_private_frame: Whether only the stack pointer can point into its stack frame.
        live_in: The registers and flags whose values are needed, as bits.
    """

    statements: list[Statement]
    file: SourceFile | None = None
    routine: str = ""
    labels: Sequence[str] = ()
    is_frozen: bool = False
    has_private_frame: bool = False
    live_in: int = field(default=0, init=False)
    live_out: int = field(default=0, init=False)

    @property
    def address(self) -> int:
        return self.statements[0].address

    @property
    def last(self) -> Statement:
        return self.statements[-1]


def is_return(op: DecodedInstruction) -> bool:
    if op.kind in LOADS:
        return op.rn == SP and PC in transferred(op)
    copies = op.kind in (Kind.BRANCH_REGISTER, Kind.JUMP) or (op.operation == Alu.MOV and op.rd == PC)
    return copies and op.rm == LR and Trait.LINK not in op.traits and not op.immediate


def is_padding(op: DecodedInstruction) -> bool:
    """Whether an assembler may fill a gap with it."""
    copies_itself = op.form == "move register, 16-bit" and op.rd == op.rm != PC
    return op.kind == Kind.NOTHING or copies_itself or (op.kind == Kind.DATA and not dataflow(op).writes)


def target_of(ops: Sequence[DecodedInstruction]) -> int | None:
    """Where a statement's last instruction goes, if the statement says so."""
    op = ops[-1]
    if op.kind in (Kind.BRANCH, Kind.BRANCH_ZERO, Kind.BRANCH_COMPARE) or (
        op.kind == Kind.JUMP and op.rm is None
    ):
        return op.immediate
    if op.kind == Kind.JUMP and len(ops) == 2 and ops[0].rd == op.rm:  # RV32's `call` and `tail`
        return (ops[0].immediate + op.immediate) & 0xFFFF_FFFF
    return None


def _exposes_frame(op: DecodedInstruction) -> bool:
    if op.kind in STORES:
        return SP in transferred(op)
    flow = dataflow(op)
    return op.kind not in TRANSFERS and op.rd is not None and (SP in flow.reads) != (SP in flow.writes)


def _goes_on(line: Line, op: DecodedInstruction, following: int | None, end: int) -> bool:
    """Whether a line's first instruction is only the start of it."""
    if op.kind == Kind.IF_THEN:
        return not line.mnemonic.startswith("it")
    if op.kind == Kind.BRANCH_COMPARE:  # an assembler makes a far branch skip over a jump
        return op.immediate == end + 4 and following not in range(end, end + 4)
    is_pair = op.form == "upper immediate" and line.mnemonic not in ("lui", "c.lui", "auipc")
    return is_pair and following != end and (line.mnemonic != "li" or following in (end + 2, end + 4))


def _symbol_of(line: Line, ops: Sequence[DecodedInstruction], symbols: Symbols) -> str | None:
    op, (*_, operand) = ops[0], line.operands.rpartition(",")
    if op.kind == Kind.LOAD and op.rn is None:
        words = symbols.literals(operand.strip(), len(transferred(op)))
        return ",".join(words) if words else f"at {operand.strip()}"
    if target_of(ops) is not None or operand.strip().startswith("="):
        return None  # a constant that became a move
    is_address = line.mnemonic.startswith("adr") or line.mnemonic in ("la", "lla", "auipc")
    return (
        operand.strip()
        if is_address or symbols.has_symbol(line) or (len(ops) > 1 and line.mnemonic != "li")
        else None
    )


def statements_of(linked: Linked, file: SourceFile) -> dict[Line, Statement]:
    """The statement of each line that is in the firmware."""
    symbols, statements, conditions = Symbols(file.lines), dict[Line, Statement](), list[int]()
    lines = [line for line in file.lines if line in linked.addresses]
    for line, after in zip(lines, [*lines[1:], None], strict=False):
        address = linked.addresses[line]
        op, size = linked.decode(address)
        ops, end = [op] if op else [], address + size
        if op and _goes_on(line, op, linked.addresses[after] if after else None, end):
            second, size = linked.decode(end)
            ops, end = [op, second] if second else [], end + size
        if ops and ops[0].kind == Kind.IF_THEN:
            state, length = ops[0].immediate, ops[0].block_length
            listed = [(state >> 4) & ~1 | (state >> (4 - index)) & 1 for index in range(length)]
            conditions = listed if len(ops) > 1 else [ALWAYS, *listed]
        condition = conditions.pop(0) if conditions else ALWAYS
        symbol = _symbol_of(line, ops, symbols) if ops else None
        statements[line] = Statement(line, address, end, tuple(ops), condition, symbol)
    return statements


def _evenly(statements: list[Statement]) -> list[list[Statement]]:
    """The statements in parts of about one size, of which none is too long."""
    ends = list(accumulate(sum(len(transferred(op)) for op in each.ops) or 1 for each in statements))
    parts: list[list[Statement]] = [[] for _ in range(math.ceil(ends[-1] / LONGEST_BLOCK))]
    for statement, end in zip(statements, ends, strict=True):
        parts[(end - 1) * len(parts) // ends[-1]].append(statement)
    return parts


class Program:
    """`blocks` has each block by its address, and `dropped` the lines that are not in the firmware."""

    def __init__(self, linked: Linked) -> None:
        self.linked = linked
        self.dialect = dialect_of(linked.processor)
        self.blocks: dict[int, Block] = {}
        self.statements: dict[Line, Statement] = {}
        self.dropped: dict[str, list[Line]] = {}
        for file in linked.files:
            self.statements |= statements_of(linked, file)
            blocks = list(self._blocks_of(file))
            exposing = {
                block.routine
                for block in blocks
                if any(_exposes_frame(op) for statement in block.statements for op in statement.ops)
            }
            for block in blocks:
                # A subroutine that is written by hand may use its caller's frame.
                block.has_private_frame = block.routine not in exposing if file.is_compiled else not exposing
                self.blocks[block.address] = block

    def _is_frozen(self, statement: Statement) -> bool:
        ops = statement.ops
        is_relative = any(PC in (op.rn, op.rm) for op in ops) or (
            statement.line and statement.line.mnemonic == "auipc"
        )
        return (
            not ops
            or ops[0].kind == Kind.IF_THEN
            or bool(is_relative)
            or statement.address in self.linked.glued
        )

    def _blocks_of(self, file: SourceFile) -> Iterator[Block]:
        routine, labels, run = "", list[str](), list[Statement]()

        def finished(is_frozen: bool = False) -> Iterator[Block]:
            for part in _evenly(run) if run else ():
                yield Block(part, file, routine, labels.copy(), is_frozen)
                labels.clear()
            run.clear()

        for line in file.lines:
            statement = self.statements.get(line)
            if line.kind == LineKind.COMMENT or line.mnemonic == ".syntax":
                continue
            stands_alone = statement is None or statement.is_conditional or self._is_frozen(statement)
            if stands_alone:
                yield from finished()
            if line.label:
                labels.append(line.label)
                is_local = line.label.startswith(".L") or line.label.isdigit()
                routine = routine if is_local else line.label
            elif statement:
                run.append(statement)
                if stands_alone or statement.branches:
                    yield from finished(self._is_frozen(statement))
            elif line.kind == LineKind.INSTRUCTION:
                self.dropped.setdefault(routine, []).append(line)
                labels.clear()
        yield from finished()

    def block_after(self, address: int) -> Block | None:
        """The block that the code runs into at an address, past any padding."""
        while address not in self.blocks:
            op, size = self.linked.decode(address)
            if not (op and is_padding(op)):
                return None
            address += size
        return self.blocks[address]
