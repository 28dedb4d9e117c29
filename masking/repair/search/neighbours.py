"""What the blocks before and after a block leave in the latches, and show against them.

A block need not heed a neighbour that has yet to be repaired. That one will heed it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ....core.isa.instruction import REGISTER_SLOTS
from ..isa.encoding import bits, members
from ..program import Block
from ..samples import PUBLIC_ROW
from ..visits import Visit
from .block import BlockSearch
from .tables import FIRST_OWN_VALUE, STALE_REGISTER, STALE_VALUE, STORED_REGISTER, on_entry
from .values import PARTNERS, Context

#: So many blocks are searched each way, and so many visits to a block are judged.
_FURTHEST, _MOST_VISITS = 100, 24


def _spread(visits: Sequence[Visit]) -> list[Visit]:
    """Some of the visits: one for each way in and out, and others from first to last."""
    if len(visits) <= _MOST_VISITS:
        return list(visits)
    ways: dict[tuple[Block, ...], Visit] = {}
    for visit in visits:
        ways.setdefault(
            tuple(each.block for each in visit.path[max(visit.index - 2, 0) : visit.index + 3]), visit
        )
    # A loop's first rounds differ most, since later ones have mixed everything.
    later = np.linspace(_MOST_VISITS // 2, len(visits) - 1, _MOST_VISITS // 2).astype(int).tolist()
    others = [visits[index] for index in (*range(_MOST_VISITS // 2), *later)]
    return list(dict.fromkeys([*list(ways.values())[: 4 * _MOST_VISITS], *others]))


class Neighbours:
    """The contexts of the blocks in `searches`, as their code now stands."""

    def __init__(self, searches: Mapping[Block, BlockSearch], latches: Sequence[int]) -> None:
        self._searches = searches
        self._latches = bits([*latches, STALE_VALUE])
        self._chosen: dict[Block, list[Visit]] = {}

    def visits_of(self, block: Block) -> list[Visit]:
        """Those that matter: in the window, or else shortly before it."""
        if block not in self._chosen:
            visits = self._searches[block].visits
            before = [
                visit
                for visit in visits
                if not visit.is_recorded
                and any(each.is_recorded for each in visit.path[visit.index : visit.index + _FURTHEST])
            ]
            self._chosen[block] = _spread([visit for visit in visits if visit.is_recorded]) + _spread(before)
        return self._chosen[block]

    def _held(self, visit: Visit, wanted: int) -> dict[int, int]:
        """The row in each of those latches as the visit begins, where it is a share."""
        held: dict[int, int] = {}
        for earlier in reversed(visit.path[max(visit.index - _FURTHEST, 0) : visit.index]):
            search = self._searches[earlier.block]
            if not (wanted and search.is_settled):
                return held
            for latch in members(wanted & search.holds):
                value = search.last[latch]
                passed = value - on_entry(0)
                if (
                    0 < value < FIRST_OWN_VALUE
                    and (self._latches >> passed) & 1
                    and not search.values.is_live_in(passed)
                ):
                    row = self._held(earlier, 1 << passed).get(passed, PUBLIC_ROW)
                else:
                    row = search.values.row_of(value, earlier)
                if row != PUBLIC_ROW:
                    held[latch] = row
            wanted &= ~search.holds
        return held | {latch: row for latch, row in visit.registers.items() if (wanted >> latch) & 1}

    def _partners(self, visit: Visit, wanted: int) -> dict[int, list[int]]:
        """A block's next visit is left out. It will heed this one as the visit before it."""
        partners: dict[int, list[int]] = {}
        for later in visit.path[visit.index + 1 : visit.index + _FURTHEST]:
            search = self._searches[later.block]
            if not (wanted and search.is_settled) or later.block is visit.block:
                break
            for latch, values in search.meets.items() if later.is_recorded else ():
                if (wanted >> latch) & 1:
                    rows = [
                        *partners.get(latch, ()),
                        *(search.values.row_of(value, later) for value in values),
                    ]
                    partners[latch] = list(dict.fromkeys(rows))[:PARTNERS]
            wanted &= ~search.holds
        return partners

    def context_of(self, block: Block, heeds_later: bool = True) -> Context:
        visits, registers = self.visits_of(block), bits(range(REGISTER_SLOTS))
        before = [self._searches[visit.path[visit.index - 1].block] for visit in visits if visit.index]
        numbers = {}
        for latch in (STALE_REGISTER, STORED_REGISTER):
            found = [search.last[latch] for search in before if search.is_settled]
            numbers[latch] = max(dict.fromkeys(found), key=found.count, default=0)
        held = [self._held(visit, self._latches & ~(block.live_in & registers)) for visit in visits]
        wanted = self._latches & ~(block.live_out & registers) if heeds_later else 0
        return Context(visits, held, [self._partners(visit, wanted) for visit in visits], numbers)
