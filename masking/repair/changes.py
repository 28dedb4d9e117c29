"""What the search did to each instruction of a block, and for which leak."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from ...core.arrays import Array
from .isa.encoding import ROLES, D, Dialect, M, N
from .program import Statement
from .search.block import BlockSearch
from .search.events import WIPE
from .search.pieces import Piece
from .search.planner import Leak
from .search.tables import NONE, SLOT


class Change(Enum):
    """The kinds of fix. The last three cost cycles."""

    SWAPPED = "operands swapped"
    WIDENED = "encoding changed"
    RENAMED = "registers renamed"
    SLOT_MOVED = "stack slot moved"
    MOVED = "reordered"
    REGROUPED = "XORs regrouped"
    SPLIT = "transfer split"
    COPIED = "result copied"
    CLEARED = "clear added"
    WIPED = "wiped on exit"


class Placed(NamedTuple):
    """One instruction of a repaired block.

    Attributes:
        piece: The instruction that it was, or None if it is new.
        texts: Its lines, or None if it is as it was written.
        leak: The leak that its `changes` are for. It is None if that lies in later code, or for a wipe.
        cycles: What is paid for it each time that it runs.
    """

    piece: Piece | None
    texts: list[str] | None
    changes: list[Change]
    leak: Leak | None
    cycles: int


def _in_order(origins: Sequence[int]) -> set[int]:
    """The longest subsequence that rises. The others count as having moved."""
    tails, chains = list[int](), list[tuple[int, ...]]()
    for origin in origins:
        length = bisect_left(tails, origin)
        tails[length : length + 1] = [origin]
        chains[length : length + 1] = [(*(chains[length - 1] if length else ()), origin)]
    return set(chains[-1])


def _differences(search: BlockSearch, instruction: Array, stays: bool) -> Iterator[Change]:
    original = search.original[instruction["origin"]]
    encoding = search.encoding_of(int(instruction["form"]))
    at, was = instruction["at"].tolist(), original["at"].tolist()
    is_regrouped = any(instruction[field] != original[field] for field in ("first_form", "result"))
    needs, needed = (sorted(each["need"][[N - D, M - D]].tolist()) for each in (instruction, original))
    if is_regrouped or needs != needed:
        yield Change.REGROUPED
    else:
        if instruction["need"][N - D] != original["need"][N - D]:
            at[N - D], at[M - D] = at[M - D], at[N - D]
            yield Change.SWAPPED
        if at[: len(ROLES) - 1] != was[: len(ROLES) - 1]:
            yield Change.RENAMED
    if at[SLOT - D] != was[SLOT - D]:
        yield Change.SLOT_MOVED
    new, old = encoding.ops[-1], search.encoding_of(original["form"]).ops[-1]
    if (new.is_wide, new.traits) != (old.is_wide, old.traits):
        yield Change.WIDENED
    if not stays:
        yield Change.MOVED
    if search.pieces[instruction["origin"]].word is not None:
        yield Change.SPLIT
    if encoding.clears:
        yield Change.CLEARED


def _texts(search: BlockSearch, instruction: Array, dialect: Dialect) -> list[str] | None:
    encoding = search.encoding_of(int(instruction["form"]))
    if encoding.text is None:
        # Regrouping can bring it the encoding of another instruction.
        source = search.pieces[search.original["first_form"].tolist().index(instruction["first_form"])]
        if source.word is None and source is search.pieces[instruction["origin"]]:
            return None
        assert source.statement.line
        return [dialect.plainly(source.ops[0]) or source.statement.line.code]
    offset = encoding.ops[-1].immediate
    if (slot := int(instruction["at"][SLOT - D])) != NONE:
        offset += search.listing.place_of(slot) - search.listing.place_of(
            int(search.original[instruction["origin"]]["at"][SLOT - D])
        )
    return dialect.fill(encoding.text, dict(zip(ROLES, instruction["at"].tolist(), strict=False)), offset)


def placed_in(
    search: BlockSearch, leaks: Sequence[Leak], dialect: Dialect, effects: Sequence[str]
) -> list[Placed]:
    """The instructions of a block. `leaks` are those that it had. `effects` names each by its number."""
    code, origins = search.code[:-1], search.code["origin"].tolist()
    staying = _in_order([origin for origin in origins if origin != NONE])
    numbers = {statement: number for number, statement in enumerate(search.block.statements)}
    prevented = {each.without: each for each in reversed(search.meetings) if each.without != NONE}

    def statement_at(position: int) -> Statement:
        """That of the first real instruction from there on."""
        return search.pieces[next((at for at in origins[position:] if at != NONE), -1)].statement

    def distance(leak: Leak, statement: Statement) -> float:
        if statement is leak.earlier:
            return 0.5
        return abs(numbers[leak.statement] - numbers[statement])

    placed = []
    for position, instruction in enumerate(code):
        statement, origin = statement_at(position), origins[position]
        piece = None if origin == NONE else search.pieces[origin]
        leak = min(leaks, key=lambda leak: distance(leak, statement), default=None)
        encoding = search.encoding_of(int(instruction["form"]))
        changes = [Change.CLEARED if encoding.clears else Change.COPIED]
        if piece:
            changes = list(_differences(search, instruction, origin in staying))
        # A clear that only gives another its public word serves the same leak.
        meeting = next((prevented[at] for at in range(position, len(code)) if at in prevented), None)
        if encoding.clears and meeting:
            effect = effects[meeting.effect] if meeting.effect < len(effects) else None
            leak = None if effect in (WIPE, None) else Leak(effect, statement_at(meeting.position), None)
            changes = [Change.WIPED] if effect == WIPE else changes
        paid = encoding.ops[: encoding.clears or (piece is None)]
        texts = _texts(search, instruction, dialect) if changes else None
        placed.append(Placed(piece, texts, changes, leak, dialect.cycles_of(paid)))
    return placed
