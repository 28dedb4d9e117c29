"""`BlockSearch`: the best code that has been found for one block, and a run of the search on it."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from ....core.arrays import Array
from ....core.isa.dataflow import FLAGS
from ....core.isa.instruction import PC, Trait
from ..._search import search
from ..isa.encoding import Dialect, Encoding, bits
from ..program import Block, Statement
from ..samples import ABSENT_ROW, GROUPS, Samples
from ..visits import Visit
from .events import PARTS, WIPE, Wiring
from .listing import Listing, as_table
from .tables import (
    CLEARED,
    LAST_ORIGIN,
    LAST_TIMING,
    LATCHES,
    MAX_VALUES,
    NONE,
    OLD_MEMORY,
    STALE_REGISTER,
    STALE_STACK,
    STORED_REGISTER,
    SUM_FIELDS,
    Action,
    Event,
    Meeting,
    Schedule,
    Source,
    Step,
    on_entry,
)
from .values import PARTNERS, Context, Values

#: For each instruction and each latch, there is room for so many clears, and for so many logged meetings.
_CLEARS_FOR_EACH, _LOGGED_FOR_EACH = 8, 40
#: These hold a number, or a value only for the length of one instruction.
_NUMBER_LATCHES = [STALE_REGISTER, STORED_REGISTER, LAST_TIMING, LAST_ORIGIN, OLD_MEMORY]
#: Any row will do for a share that only has to be wiped.
_SOME_ROW = 0


class BlockSearch:
    """One block, on the `visits` that the paths make to it.

    Attributes:
        code: The instructions, and last one that stands for whatever follows.
        last: The value in each latch after the block. `holds` has a bit for each that it changes.
        meetings: What leaks, what meets a value from before the block, and what each clear prevents.
        meets: For each latch, the values that are shown against what it holds on entry.
        price: Its cycles, in thousandths, and a little more for each change.
        is_settled: Whether its neighbours must take it as it is.
        wipes: Whether it must leave no share behind.
    """

    def __init__(
        self,
        block: Block,
        visits: Sequence[Visit],
        dialect: Dialect,
        wiring: Wiring,
        samples: Samples,
        split: Collection[Statement] = (),
    ) -> None:
        self.block, self.visits = block, visits
        self._dialect, self._wiring, self._samples = dialect, wiring, samples
        self.listing = Listing(block, visits, dialect, wiring, split)
        self.values = Values(block, visits, self.listing, samples)
        self.pieces, self.original = self.listing.pieces, self.listing.original[:-1]
        self.code: Array = self.listing.original.copy()
        self.is_settled = block.is_frozen
        self.wipes = self._has_stale_stack = False
        self._banned: set[str | None] = set()
        self.run(Context())

    def encoding_of(self, form: int) -> Encoding:
        return self.listing.forms.encodings[form]

    def wipe_on_exit(self, stale_slots: Collection[int]) -> None:
        """From now on, it must leave no share in a latch, a dead register or those words of the stack."""
        self.wipes, self._has_stale_stack = True, bool(stale_slots)
        if stale_slots:
            self.listing.offer_wipe(stale_slots)

    @property
    def is_wiped(self) -> bool:
        wipe = self._wiring.names.index(WIPE)
        return not any(each.leaks and each.effect == wipe and each.without == NONE for each in self.meetings)

    def ban(self, position: int) -> bool:
        """Do without the kind of clear that stands there. Return whether that is news."""
        encoding = self.encoding_of(self.code[position]["form"])
        if not encoding.clears or encoding.text in self._banned:
            return False
        self._banned.add(encoding.text)
        return True

    def drop_banned(self) -> None:
        """A clear may count on an earlier one, so if one must go then all do."""
        encodings = list(map(self.encoding_of, self.code["form"].tolist()))
        if any(encoding.text in self._banned for encoding in encodings):
            has_clear = np.array([encoding.clears > 0 for encoding in encodings])
            last_forms = self.code["first_form"] + self.code["forms"] - 1
            self.code["form"] = np.where(has_clear, last_forms, self.code["form"])
            self.code = self.code[~has_clear | (self.code["origin"] != NONE)]

    def _after_exit(self, rows: Array) -> Iterator[Event]:
        """Later code's effect has the number after those that have names."""
        first, names = self.values.first_partner, self._wiring.names
        for partner in np.flatnonzero((rows[first:] != ABSENT_ROW).any(axis=1)).tolist():
            latch = partner // PARTNERS
            action = Action.SHOWS | Action.AFTER_EXIT | PARTS.get(latch, 0)
            yield Event(Source.VALUE, first + partner, action, latch, len(names))
        needed = self.block.live_out | 1 << PC
        dead = [latch for latch in (*self._dialect.names, *FLAGS) if not (needed >> latch) & 1]
        for latch in (*dead, *self._wiring.hidden, STALE_STACK) if self.wipes else ():
            yield Event(Source.VALUE, CLEARED, Action.SHOWS | Action.WIPES, latch, names.index(WIPE))

    def _tables(self, rows: Array, schedules: Sequence[Schedule], may_change: bool) -> tuple[Array, ...]:
        """In the order of module.c. What only a change needs is left out if there can be none."""
        listing = self.listing
        menu = (
            [each for each in listing.menu if self.encoding_of(each.form).text not in self._banned]
            if may_change
            else []
        )
        is_plain = (
            not may_change
            and len(self.code) == len(listing.original)
            and (self.code == listing.original).all()
        )
        return (
            *listing.forms.tables(list(self._after_exit(rows))),
            np.array(listing.needs, np.int32),
            self.original,
            as_table(menu),
            listing.keeps_order if schedules else np.zeros(0, np.uint8),
            np.zeros(self.values.first_sum, np.uint8) if is_plain else self.values.usable,
            self._samples.words,
            rows,
            np.array(schedules, np.int32),
        )

    def run(
        self, context: Context, schedules: Sequence[Schedule] = (), steps: Step = Step.NONE, seed: int = 0
    ) -> bool:
        """Anneal by each schedule, and take the further steps. Return whether the code changed."""
        values, before, may_change = self.values, self.code, bool(schedules or steps)
        rows = values.rows(context)
        if self._has_stale_stack:
            rows[on_entry(STALE_STACK)] = _SOME_ROW
        size = len(before) + LATCHES
        code = np.resize(before, len(before) + (_CLEARS_FOR_EACH * size if may_change else 0))
        sums = np.zeros(
            (MAX_VALUES - values.first_sum if schedules else len(values.sums), SUM_FIELDS), np.int32
        )
        sums[: len(values.sums)] = values.sums
        state = np.array([on_entry(latch) for latch in range(LATCHES)], np.uint16)
        state[_NUMBER_LATCHES] = [context.numbers.get(latch, 0) for latch in _NUMBER_LATCHES]
        log = np.empty((_LOGGED_FOR_EACH * size, len(Meeting._fields)), np.int32)
        recorded, timing = sum(visit.is_recorded for visit in context.visits), self._dialect.processor.timing
        ends_in_branch = Trait.BRANCHES in self.pieces[-1].ops[-1].traits
        length, value_count, logged, self.price = search(
            self._tables(rows, schedules, may_change),
            (sums, code, state, log),
            (GROUPS, self._samples.lanes, rows.shape[1], recorded, values.first_sum + len(values.sums)),
            (
                self.listing.latch_of(0),
                len(self.listing.slots),
                timing.overlap,
                timing.interlock,
                timing.load_use,
            ),
            (len(before), 1 + ends_in_branch),
            steps,
            seed,
        )
        self.code, values.sums = code[:length].copy(), sums[: value_count - values.first_sum].copy()
        self.last: list[int] = state.tolist()
        self.meetings = [Meeting(*row) for row in log[:logged].tolist()]
        self._summarise()
        return self.code.tobytes() != before.tobytes()

    def _summarise(self) -> None:
        latches = range(self._wiring.latch_count)
        self.holds = bits(latch for latch in latches if self.last[latch] != on_entry(latch)) & ~bits(
            _NUMBER_LATCHES
        )
        self.meets: dict[int, list[int]] = {}
        for meeting in self.meetings:
            if (
                meeting.without == NONE
                and meeting.position < len(self.code) - 1
                and meeting.old != meeting.fresh
            ):
                for one, other in ((meeting.old, meeting.fresh), (meeting.fresh, meeting.old)):
                    if (latch := one - on_entry(0)) in latches and not self.values.is_live_in(latch):
                        self.meets.setdefault(latch, []).append(other)
