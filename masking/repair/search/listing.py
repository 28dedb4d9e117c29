"""`Listing`: one block's instructions and the clears that it may get, in the search's tables."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ....core.arrays import Array
from ....core.isa.instruction import LOADS, PC, SP, Kind
from ..isa.encoding import ROLES, D, Dialect, Encoding, members
from ..program import Block, Statement
from ..visits import Visit, WordName
from .events import Wiring
from .forms import Forms
from .pieces import Piece, Pieces
from .tables import (
    CLEARED,
    FIRST_OWN_VALUE,
    INSTRUCTION,
    LATCHES,
    NONE,
    ROLE_COUNT,
    SLOT,
    STALE_STACK,
    Action,
    Event,
    Source,
    on_entry,
)


class Instruction(NamedTuple):
    """A row of the table. The defaults are those of a clear."""

    origin: int
    first_form: int
    forms: int
    form: int
    result: int = CLEARED
    own: int = CLEARED
    first_need: int = 0
    needs: int = 0
    doubted: int = 0
    at: Sequence[int] = (NONE,) * ROLE_COUNT
    need: Sequence[int] = (NONE,) * ROLE_COUNT


def as_table(instructions: Iterable[Instruction]) -> Array:
    return np.array(list(map(tuple, instructions)), INSTRUCTION)


class Listing(Pieces):
    """Each instruction needs the values that it had, wherever it moves and whatever its registers become.

    Attributes:
        original: The pieces as they were written, and last an instruction that stands for whatever follows.
        needs: Each latch that an instruction reads other than through a role, with the value that it needs.
        made: For each own value, the instruction of the block that made it, and its name there.
    """

    def __init__(
        self,
        block: Block,
        visits: Sequence[Visit],
        dialect: Dialect,
        wiring: Wiring,
        split: Collection[Statement],
    ) -> None:
        super().__init__(block, visits, dialect, split, most_slots=LATCHES - wiring.latch_count)
        self._visits, self._dialect, self._wiring = visits, dialect, wiring
        self.forms = Forms(dialect, block.last.is_conditional)
        self.needs: list[tuple[int, int]] = []
        self.made: list[tuple[int, WordName]] = []
        #: The value in each latch as the pieces run, and that of the stack pointer before each piece.
        self._held: dict[int, int] = {}
        self._tops: list[int] = []
        instructions = [self._add(origin, piece) for origin, piece in enumerate(self.pieces)]
        is_kept = (self.last_top is None or place >= self.last_top for place in self.slots)
        slots = [self.latch_of(slot) for slot, kept in enumerate(is_kept) if kept]
        live = [*members(block.live_out & ~(1 << PC)), *slots]
        self.original = as_table([*instructions, self._inserted(0, self._values_in(live))])

    def latch_of(self, slot: int) -> int:
        return self._wiring.latch_count + slot

    def place_of(self, latch: int) -> int:
        """Where the stack slot lies that has this latch."""
        return self.slots[latch - self._wiring.latch_count]

    def _values_in(self, latches: Iterable[int]) -> list[tuple[int, int]]:
        return [(latch, self._held.get(latch, on_entry(latch))) for latch in latches]

    def _inserted(self, form: int, needs: Sequence[tuple[int, int]] = ()) -> Instruction:
        self.needs += needs
        return Instruction(NONE, form, 1, form, first_need=len(self.needs) - len(needs), needs=len(needs))

    def _add(self, origin: int, piece: Piece) -> Instruction:
        own, registers = FIRST_OWN_VALUE + len(self.made), piece.registers
        slot = None if piece.slot is None else registers.setdefault(SLOT, self.latch_of(piece.slot))
        events = [
            self._wiring.events_of(encoding, piece.statement.is_conditional, has_slot=slot is not None)
            for encoding in piece.encodings
        ]
        first, *_ = [
            self.forms.add(encoding, each, NONE if encoding.text and slot is not None else slot)
            for encoding, each in zip(piece.encodings, events, strict=True)
        ]
        at = [registers.get(role, NONE) for role in (*ROLES, SLOT)]
        need = [NONE if latch == NONE else value for latch, value in self._values_in(at)]
        in_roles = {at[role] for role in members(self.forms.rows[first].roles_read)}
        instruction = self._inserted(
            first, self._values_in(each for each in piece.reads if each not in in_roles)
        )
        self.made += piece.words()
        self._tops.append(self._held.get(SP, on_entry(SP)))
        if slot is not None and piece.ops[0].kind == Kind.STORE:
            self._held[slot] = need[0] if D in registers else CLEARED
        self._held |= {registers.get(each, each): own + word for each, word in events[0].writes.items()}
        return instruction._replace(
            origin=origin, forms=len(events), result=own + events[0].result, own=own, at=at, need=need
        )

    def _clear(self, encoding: Encoding, top: int | None = None, also: Sequence[Event] = ()) -> Instruction:
        """With `top`, it can stand only where the stack pointer has that value."""
        events = self._wiring.events_of(
            encoding, False, has_slot=False, is_copy=encoding is self._dialect.copy
        )
        if also:
            events = events._replace(array=np.vstack([events.array, np.array(also, np.int32)]))
        return self._inserted(self.forms.add(encoding, events), [] if top is None else [(SP, top)])

    def _dummy_loads(self) -> Iterator[Instruction]:
        """One for each stack pointer from which a public word lies at the same offset on every visit."""
        for number, piece in enumerate(self.pieces):
            if number == 0 or (self._tops[number] != self._tops[number - 1] and piece.word is None):
                known = (visit.done[piece.step].public_slots or frozenset() for visit in self._visits)
                if offsets := frozenset.intersection(*known):
                    yield self._clear(self._dialect.dummy_load(max(offsets)), self._tops[number])

    @cached_property
    def menu(self) -> list[Instruction]:
        """The copy, and then the clears. Loads from the stack come before the dearer ones."""
        clears = self._dialect.clears()
        first_load = next(number for number, clear in enumerate(clears) if clear.ops[-1].kind in LOADS)
        before, after = [self._dialect.copy, *clears[:first_load]], clears[first_load:]
        return [*map(self._clear, before), *self._dummy_loads(), *map(self._clear, after)]

    def offer_wipe(self, offsets: Collection[int]) -> None:
        """Add a clear of the words that lie so far below the stack pointer before the last statement."""
        popped = 4 * (self.pieces[-1].word or 0)  # by the other pieces of that statement
        done = Event(Source.VALUE, CLEARED, Action.HOLDS, STALE_STACK)
        for wipe in self._dialect.wipes(sorted(offset + popped for offset in offsets)):
            self.menu.append(self._clear(wipe, self._tops[-1], [done]))
