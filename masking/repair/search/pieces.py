"""The instructions of a block as the search moves them about, and which of them must stay in order."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ....core.arrays import Array
from ....core.isa.dataflow import FLAGS, dataflow, transferred
from ....core.isa.instruction import (
    MULTIPLE_TRANSFERS,
    SP,
    STORES,
    TRANSFERS,
    Alu,
    DecodedInstruction,
    Kind,
    Shift,
    Trait,
)
from ..isa.encoding import Dialect, Encoding, as_written, bits, members, roles_of
from ..program import Block, Statement
from ..visits import STACK_REACH, Visit, WordName
from .events import own_words

#: The roots of pointers that the block computes lie above those of the registers.
_FIRST_MADE = 64


class Access(NamedTuple):
    """Some bytes of memory, from a pointer of unknown value. Equal pointers have the same `root`."""

    root: int
    bytes: range
    stores: bool
    is_private: bool


@dataclass(eq=False)
class Piece:
    """A statement, or one of the instructions that a transfer of several words was split into.

    Attributes:
        step: The number of the statement's first instruction within its block.
        word: If it was split off, the number of the word that it moves, or -1 if it moves the pointer.
        encodings: The ways to write it. It begins with the first. The last is the freest without a clear.
        reads: The registers and flags that it needs.
        is_barrier: Whether no load or store may pass it.
        slot: The number of the stack slot that it uses, if that can be exchanged for another.
    """

    statement: Statement
    ops: tuple[DecodedInstruction, ...]
    step: int
    word: int | None = None
    encodings: list[Encoding] = field(default_factory=list)
    reads: list[int] = field(default_factory=list)
    access: Access | None = None
    is_barrier: bool = False
    slot: int | None = None

    @property
    def registers(self) -> dict[int, int]:
        """The register in each role."""
        return roles_of(self.ops[0]) if self.encodings[0].allowed else {}

    @cached_property
    def alone(self) -> Statement:
        """It as a statement of its own."""
        return self.statement if self.word is None else replace(self.statement, ops=self.ops)

    def words(self) -> Iterator[tuple[int, WordName]]:
        """For each of its own values, the instruction of the block that made it, and its name there."""
        for index, op in enumerate(self.ops):
            for name, number in own_words(op):
                if self.word is None:
                    yield self.step + index, (name, number)
                elif self.word < 0 or number < 0:
                    yield self.step, ("received" if name in ("result", "received") else "none", -1)
                else:
                    yield self.step, (name, self.word)


def can_split(statement: Statement, dialect: Dialect) -> bool:
    is_plain = len(statement.ops) == 1 and not statement.is_conditional and statement.symbol is None
    return is_plain and statement.ops[0].kind in TRANSFERS and bool(dialect.singly(statement.ops[0]))


def _pieces(block: Block, dialect: Dialect, split: Collection[Statement]) -> Iterator[Piece]:
    step = 0
    for statement in block.statements:
        if statement in split:
            registers = transferred(statement.ops[0])
            for op in dialect.singly(statement.ops[0]):
                yield Piece(
                    statement,
                    (op,),
                    step,
                    registers.index(transferred(op)[0]) if op.kind in TRANSFERS else -1,
                )
        else:
            yield Piece(statement, statement.ops, step)
        step += len(statement.ops)


def _add_encodings(piece: Piece, dialect: Dialect, live_after: int, touches_device: bool) -> None:
    statement, (op, *others) = piece.statement, piece.ops
    piece.encodings = [as_written(piece.ops)]
    if others or statement.is_conditional or not statement.line:
        return
    if statement.symbol:
        rewritten = dialect.with_symbol(op, statement.line)
    else:
        rewritten = dialect.rewritten(
            op, needs_flags=bool(live_after & bits(dataflow(op).writes) & bits(FLAGS))
        )
    plain = rewritten or piece.encodings[0]
    stores_one = op.kind in STORES and len(transferred(op)) == 1 and not (touches_device or statement.symbol)
    paid = dialect.after_public_stores(op, plain) if stores_one else []
    piece.encodings += [*paid, plain] if paid or rewritten else []


def _note_accesses(pieces: Sequence[Piece], has_private_frame: bool) -> int | None:
    """Follow each pointer as some unknown value plus a constant. Return what the stack pointer gains."""
    pointers: dict[int | None, tuple[int, int]] = {}
    for number, piece in enumerate(pieces):
        op, writes = piece.ops[-1], members(piece.alone.writes)
        is_plain = len(piece.ops) == 1 and not piece.statement.symbol
        copies = op.operation == Alu.MOV and op.shift == Shift.NONE
        source = op.rm if copies else op.rn
        root, offset = pointers.get(source, (source or 0, 0))
        moved: dict[int | None, tuple[int, int]] = {}
        if op.kind in TRANSFERS and op.rn is not None:
            size = (op.width or 4) * len(transferred(op))
            step = op.immediate
            if op.kind in MULTIPLE_TRANSFERS:
                step = -size if Trait.NEGATE in op.traits else size
            first = offset if Trait.POST_INDEX in op.traits else offset + step
            is_known = is_plain and op.rm is None
            is_private = has_private_frame and op.rn == SP
            piece.access = Access(
                root if is_known else -1 - number, range(first, first + size), op.kind in STORES, is_private
            )
            moved = {op.rn: (root, offset + step)} if Trait.WRITEBACK in op.traits else {}
        elif op.kind == Kind.DATA and is_plain and source is not None:
            steps = {Alu.ADD: op.immediate, Alu.SUB: -op.immediate} if op.rm is None else {}
            if copies or op.operation in steps:
                moved = {op.rd: (root, offset + steps.get(op.operation or Alu.MOV, 0))}
        line = piece.statement.line
        is_fence = op.kind in (Kind.NOTHING, Kind.CLEAR_EXCLUSIVE) and not (line and line.mnemonic == "nop")
        piece.is_barrier |= SP in writes or is_fence or Trait.EXCLUSIVE in op.traits
        pointers |= {register: (_FIRST_MADE * (number + 1) + register, 0) for register in writes} | moved
    root, offset = pointers.get(SP, (SP, 0))
    return offset if root == SP else None


def _stack_offset(piece: Piece) -> int | None:
    """If it moves one whole word of a private frame, and could move another, that word's place."""
    op, access = piece.ops[0], piece.access
    if not (access and access.is_private and access.root == SP and len(piece.encodings) > 1):
        return None
    is_plain = op.width == 4 and Trait.WRITEBACK not in op.traits and op.immediate % 4 == 0
    return access.bytes.start if is_plain and 0 <= op.immediate <= STACK_REACH else None


def _note_slots(pieces: Sequence[Piece], most: int) -> list[int]:
    """The places of the stack slots that only whole words go to, all while the stack pointer is the same."""
    offsets = {piece: offset for piece in pieces if (offset := _stack_offset(piece)) is not None}
    tops = Counter(offset - piece.ops[0].immediate for piece, offset in offsets.items())
    offsets = {
        piece: at for piece, at in offsets.items() if at - piece.ops[0].immediate == tops.most_common(1)[0][0]
    }
    others = [
        piece.access for piece in pieces if piece.access and piece.access.is_private and piece not in offsets
    ]
    if any(access.root != SP for access in others):
        return []
    spoiled = {at & ~3 for access in others for at in access.bytes}
    slots = sorted({at for piece, at in offsets.items() if piece.ops[0].kind == Kind.STORE} - spoiled)[:most]
    for piece, offset in offsets.items():
        piece.slot = slots.index(offset) if offset in slots else None
    return slots


def _may_overlap(a: Access, b: Access) -> bool:
    """A byte's neighbours count too, since the whole word goes over the bus."""
    margin = 3 if len(a.bytes) % 4 or len(b.bytes) % 4 else 0
    is_near = a.bytes.start - margin < b.bytes.stop and b.bytes.start - margin < a.bytes.stop
    return a.is_private == b.is_private and (a.root != b.root or is_near)


class Pieces:
    """A block's `pieces`. `slots` has the place of each stack slot, from the stack pointer on entry."""

    def __init__(
        self,
        block: Block,
        visits: Sequence[Visit],
        dialect: Dialect,
        split: Collection[Statement],
        most_slots: int,
    ) -> None:
        self.pieces = list(_pieces(block, dialect, split))
        live = block.live_out
        for piece in reversed(self.pieces):
            is_transfer = piece.ops[-1].kind in TRANSFERS
            piece.is_barrier = is_transfer and any(visit.done[piece.step].touches_device for visit in visits)
            _add_encodings(piece, dialect, live, piece.is_barrier)
            piece.reads, live = members(piece.alone.reads(live)), piece.alone.live_before(live)
        self.last_top = _note_accesses(self.pieces, block.has_private_frame)
        self.slots = _note_slots(self.pieces, most_slots)

    @cached_property
    def keeps_order(self) -> Array:
        """For each two pieces, whether memory keeps them from changing places."""
        order = np.zeros((len(self.pieces),) * 2, np.uint8)
        involved = [
            (number, piece) for number, piece in enumerate(self.pieces) if piece.access or piece.is_barrier
        ]
        for i, a in involved:
            if not (a.is_barrier or (a.access and a.access.stores)):
                continue
            for j, b in involved:
                if a.is_barrier or b.is_barrier:
                    order[i, j] = order[j, i] = 1
                elif a.access and b.access and a.slot is None and b.slot is None:
                    order[i, j] = order[j, i] = _may_overlap(a.access, b.access)
        return order
