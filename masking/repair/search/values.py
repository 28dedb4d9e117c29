"""`Values`: the numbers that the search gives to one block's words, and their rows in the samples."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ....core.arrays import Array
from ....core.isa.instruction import LOADS, REGISTER_SLOTS, SP, Kind
from ..program import Block
from ..samples import ABSENT_ROW, PUBLIC_ROW, Samples
from ..visits import Visit
from .listing import Listing
from .tables import CLEARED, FIRST_OWN_VALUE, LATCHES, SUM_FIELDS, on_entry

#: For each latch, so many of the words that later code shows against it are heeded.
PARTNERS = 3


class Context(NamedTuple):
    """What the code around a block gives to it and needs of it, on some of its visits.

    Attributes:
        visits: The recorded ones come first.
        held: For each visit, the row of what each latch holds on entry, unless that is public.
        partners: For each visit and latch, the rows that later code shows against what is left in it.
        numbers: What the latches that hold a register's number have on entry.
    """

    visits: Sequence[Visit] = ()
    held: Sequence[Mapping[int, int]] = ()
    partners: Sequence[Mapping[int, Sequence[int]]] = ()
    numbers: Mapping[int, int] = {}


class Values:
    """They come in this order: what the latches hold on entry, the block's own, later code's, and `sums`."""

    def __init__(self, block: Block, visits: Sequence[Visit], listing: Listing, samples: Samples) -> None:
        self._block, self._visits, self._listing, self._samples = block, visits, listing, samples
        self._first_slot = listing.latch_of(0)
        self.first_partner = FIRST_OWN_VALUE + len(listing.made)
        self.first_sum = self.first_partner + PARTNERS * self._first_slot
        #: The XORs that regrouping has made.
        self.sums: Array = np.zeros((0, SUM_FIELDS), np.int32)
        self._columns: dict[Visit, list[int]] = {}

    def is_live_in(self, latch: int) -> bool:
        return 0 <= latch < REGISTER_SLOTS and bool((self._block.live_in >> latch) & 1)

    def row_of(self, value: int, visit: Visit) -> int:
        """The row of one of the block's own values or of a sum. Of one from before, only if it is live."""
        if value >= self.first_sum:
            count, *summands = self.sums[value - self.first_sum].tolist()
            return self._samples.row_of_sum([self.row_of(summand, visit) for summand in summands[:count]])
        if value >= FIRST_OWN_VALUE:
            step, name = self._listing.made[value - FIRST_OWN_VALUE]
            return visit.done[step].rows.get(name, PUBLIC_ROW)
        latch = value - on_entry(0)
        if 0 <= (slot := latch - self._first_slot) < len(self._listing.slots):
            first = next(piece for piece in self._listing.pieces if piece.slot == slot)
            name = "old" if first.ops[0].kind == Kind.STORE else "bus", first.word or 0
            return visit.done[first.step].rows.get(name, PUBLIC_ROW)
        return visit.registers.get(latch, PUBLIC_ROW) if self.is_live_in(latch) else PUBLIC_ROW

    def _column(self, visit: Visit) -> list[int]:
        """The rows that no other block can change."""
        if visit not in self._columns:
            entered = [self.row_of(on_entry(latch), visit) for latch in range(LATCHES)]
            own = [visit.done[step].rows.get(name, PUBLIC_ROW) for step, name in self._listing.made]
            self._columns[visit] = [PUBLIC_ROW, *entered, *own]
        return self._columns[visit]

    def rows(self, context: Context) -> Array:
        """[value, visit]"""
        rows = np.full((self.first_sum, max(len(context.visits), 1)), PUBLIC_ROW, np.int32)
        rows[self.first_partner :] = ABSENT_ROW
        for column, visit in enumerate(context.visits):
            rows[: self.first_partner, column] = self._column(visit)
            for latch, row in context.held[column].items():
                rows[on_entry(latch), column] = row
            for latch, found in context.partners[column].items():
                first = self.first_partner + PARTNERS * latch
                rows[first : first + len(found), column] = found
        return rows

    @cached_property
    def usable(self) -> Array:
        """Which ones a clear may use: those that are public on every visit, and are not the caller's."""
        listing, visits, usable = self._listing, self._visits, np.zeros(self.first_sum, np.uint8)
        shares = {
            (step, name) for visit in visits for step, done in enumerate(visit.done) for name in done.rows
        }
        usable[FIRST_OWN_VALUE : self.first_partner] = [made not in shares for made in listing.made]
        unsure = {latch for visit in visits for latch in (*visit.registers, *visit.callers)}
        sure = set(filter(self.is_live_in, range(REGISTER_SLOTS))) - unsure
        usable[[CLEARED, *map(on_entry, sure)]] = 1
        returns = any(visit.stale_slots is not None for visit in visits)
        for piece, first in zip(listing.pieces, listing.original["own"].tolist(), strict=False):
            if returns and piece.ops[-1].kind in LOADS and piece.ops[-1].rn == SP:  # it may be restoring them
                received = [
                    at for at, (_, name) in enumerate(piece.words()) if name[0] == "received" and name[1] >= 0
                ]
                usable[[first + at for at in received]] = 0
        return usable
