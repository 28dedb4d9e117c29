"""`BlockSearch`: one block in the tables of the search, with the best code that has been found for it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ....core.arrays import Array
from ....core.isa.dataflow import FLAGS, dataflow
from ....core.isa.instruction import LOADS, PC, REGISTER_SLOTS, SP, TRANSFERS, Alu, Kind, Trait
from ..._search import search
from ..isa.encoding import ROLES, D, Dialect, Encoding, bits, commutes
from ..program import Block, Statement
from ..samples import GROUPS, PUBLIC_ROW, Samples
from ..visits import Visit, WordName
from .events import PARTS, WIPE, Events, Wiring
from .pieces import Pieces
from .tables import (
    CLEARED,
    FIRST_OWN_VALUE,
    FORM,
    INSTRUCTION,
    LAST_ORIGIN,
    LAST_TIMING,
    LATCHES,
    MAX_VALUES,
    NONE,
    OLD_MEMORY,
    ROLE_COUNT,
    SLOT,
    STALE_REGISTER,
    STALE_STACK,
    STORED_REGISTER,
    SUM_FIELDS,
    Action,
    Event,
    FormTrait,
    Meeting,
    Schedule,
    Source,
    Step,
    on_entry,
)

#: For each latch, so many of the words that later code shows against it are heeded.
PARTNERS = 3
_ROOM_FOR_CLEARS, _LOGGED_FOR_EACH = 8, 40
#: These hold no value, but a number.
NUMBER_LATCHES = STALE_REGISTER, STORED_REGISTER, LAST_TIMING, LAST_ORIGIN, OLD_MEMORY


class Context(NamedTuple):
    """What the code around a block gives to it and needs of it, on some of its visits.

    Attributes:
        visits: The recorded ones come first.
        held: For each visit, the row of what each latch holds on entry, unless that is public.
        partners: For each visit and latch, the rows that later code shows against what is left in it.
        numbers: What the `NUMBER_LATCHES` hold on entry.
    """

    visits: Sequence[Visit] = ()
    held: Sequence[Mapping[int, int]] = ()
    partners: Sequence[Mapping[int, Sequence[int]]] = ()
    numbers: Mapping[int, int] = {}


def _traits_of(encoding: Encoding) -> FormTrait:
    op, traits = encoding.ops[-1], FormTrait(0)
    is_real = encoding.clears < len(encoding.ops)
    is_single = op.kind in (Kind.LOAD, Kind.STORE) and Trait.DUAL not in op.traits
    for trait, applies in {
        FormTrait.COMMUTES: is_real and len(encoding.ops) == 1 and commutes(op),
        FormTrait.IS_XOR: is_real and op.operation == Alu.EOR and op.rd == D and op.rn is not None,
        FormTrait.TRANSFERS: op.kind in TRANSFERS,
        FormTrait.LOADS_ONE: is_single and op.kind in LOADS,
        FormTrait.OVERLAPS: is_single and Trait.WRITEBACK not in op.traits,
        FormTrait.COMPUTES: op.kind not in TRANSFERS,
        FormTrait.IS_PAID: is_real and encoding.clears > 0,
    }.items():
        traits |= trait if applies else 0
    return traits


class BlockSearch:
    """Values are numbered: what the latches hold on entry, the pieces' own, later code's, and then sums.

    Attributes:
        code: The instructions, and last one that stands for whatever follows.
        encodings: That of each form.
        last: The value in each latch after the block. `holds` has a bit for each that it changes.
        meetings: What leaks, what meets a value from before the block, and what each clear prevents.
        meets: For each latch, the values that are shown against what it holds on entry.
        is_settled: Whether its neighbours must take it as it is.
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
        self.block, self.visits, self._dialect, self._wiring, self._samples = (
            block,
            visits,
            dialect,
            wiring,
            samples,
        )
        self._parts = Pieces(block, visits, dialect, split, most_slots=LATCHES - wiring.latch_count)
        self.pieces, self.slots = self._parts.pieces, self._parts.slots
        self.encodings: list[Encoding] = []
        self._forms: list[tuple[Any, ...]] = []
        self._events: list[Array] = []
        self._first_events: dict[int, int] = {}
        self._event_count = 0
        self._needs: list[tuple[int, int]] = []
        #: For each own value, the instruction of the block that made it, and its name there.
        self._made: list[tuple[int, WordName]] = []
        #: The value in each latch as the pieces run, and the stack pointer's for each that has a new one.
        self._held: dict[int, int] = {}
        self._tops: list[int] = []
        self.original = np.array([*map(self._add_piece, range(len(self.pieces)))], INSTRUCTION)
        self._exit_form = self._add_form(Encoding((), None, {}), Events(np.zeros((0, 5), np.int32), {}, 0))
        self.code = np.concatenate([self.original, np.array([self._exit()], INSTRUCTION)])
        self._first_partner = FIRST_OWN_VALUE + len(self._made)
        self._first_sum = self._first_partner + PARTNERS * wiring.latch_count
        self._sums = np.zeros((0, SUM_FIELDS), np.int32)
        self._menu: list[tuple[Any, ...]] = []
        self.banned: set[str | None] = set()
        self.is_settled, self.wipes = block.is_frozen, False
        self.run(Context())

    # The tables

    def _add_form(self, encoding: Encoding, events: Events, slot: int | None = None, traits: int = 0) -> int:
        """If it has a `slot`, that is the only one that it can have, or NONE for any."""
        read, written, cycles = set[int](), set[int](), self._dialect.cycles_of(encoding.ops)
        for number, op in enumerate(encoding.ops):
            flow = dataflow(op, self.block.last.is_conditional and number >= encoding.clears)
            read |= set(flow.reads) - written
            written |= {at for at in flow.writes if number >= encoding.clears or at in (D, *FLAGS)}
        if slot is not None:
            (read if encoding.ops[-1].kind in LOADS else written).add(SLOT)
        if id(events) not in self._first_events:
            self._first_events[id(events)] = self._event_count
            self._events.append(events.array)
            self._event_count += len(events.array)
        self.encodings.append(encoding)
        self._forms.append(
            (
                *(self._first_events[id(events)], len(events.array), cycles),
                traits | (_traits_of(encoding) if encoding.ops else 0),
                *(bits(at - D for at in each if at >= D) for each in (read, written)),
                NONE if encoding.tied is None else encoding.tied - D,
                NONE if slot is None else slot,
                [encoding.allowed.get(role, 0) for role in (*ROLES, SLOT)],
                bits(at for at in written if at < D),
            )
        )
        return len(self._forms) - 1

    def _value_in(self, latch: int) -> int:
        return self._held.get(latch, on_entry(latch))

    def _add_needs(self, latches: Iterable[int]) -> tuple[int, int]:
        first = len(self._needs)
        self._needs += ((latch, self._value_in(latch)) for latch in latches)
        return first, len(self._needs) - first

    def _add_piece(self, origin: int) -> tuple[Any, ...]:
        piece, own = self.pieces[origin], FIRST_OWN_VALUE + len(self._made)
        is_conditional, registers = piece.statement.is_conditional, piece.registers
        if piece.slot is not None:
            registers[SLOT] = self._wiring.latch_count + piece.slot
        first_form = len(self._forms)
        for encoding in piece.encodings:
            events = self._wiring.events_of(encoding, is_conditional, has_slot=SLOT in registers)
            self._add_form(
                encoding, events, NONE if encoding.text and SLOT in registers else registers.get(SLOT)
            )
        events = self._wiring.events_of(piece.encodings[0], is_conditional, has_slot=SLOT in registers)
        at = [registers.get(role, NONE) for role in (*ROLES, SLOT)]
        need = [NONE if latch == NONE else self._value_in(latch) for latch in at]
        in_roles = {latch for role, latch in enumerate(at) if (self._forms[first_form][4] >> role) & 1}
        needs = self._add_needs(latch for latch in piece.reads if latch not in in_roles)
        self._made += piece.words()
        self._tops.append(self._value_in(SP))
        if SLOT in registers and piece.ops[0].kind == Kind.STORE:
            self._held[registers[SLOT]] = need[0] if D in registers else CLEARED
        self._held |= {registers.get(operand, operand): own + word for operand, word in events.writes.items()}
        forms = first_form, len(piece.encodings), first_form
        return origin, *forms, own + events.result, own, *needs, 0, at, need

    def _exit(self) -> tuple[Any, ...]:
        live = [latch for latch in range(LATCHES) if (self.block.live_out >> latch) & 1 and latch != PC]
        top = self._parts.last_top
        slots = [
            self._wiring.latch_count + number
            for number, at in enumerate(self.slots)
            if top is None or at >= top
        ]
        return self._inserted(self._exit_form, [*live, *slots])

    def _inserted(self, form: int, needed: Iterable[int] = ()) -> tuple[Any, ...]:
        return (
            NONE,
            form,
            1,
            form,
            CLEARED,
            CLEARED,
            *self._add_needs(needed),
            0,
            [NONE] * ROLE_COUNT,
            [NONE] * ROLE_COUNT,
        )

    def _add_clear(self, encoding: Encoding, top: int | None = None, also: Sequence[Event] = ()) -> None:
        """With `top`, it can stand only where the stack pointer has that value."""
        events = self._wiring.events_of(encoding, in_it_block=False, has_slot=False)
        if also:
            events = self._wipe_events = events._replace(
                array=np.vstack([events.array, np.array(also, np.int32)])
            )
        self._held[SP] = CLEARED if top is None else top
        self._menu.append(self._inserted(self._add_form(encoding, events), [] if top is None else [SP]))

    def _public_slots(self) -> Iterable[tuple[int, int]]:
        """Each value of the stack pointer from which a public word lies at the same offset on every visit."""
        for number, piece in enumerate(self.pieces):
            is_new = number == 0 or self._tops[number] != self._tops[number - 1]
            known = (
                [visit.done[piece.step].public_slots or frozenset() for visit in self.visits]
                if is_new
                else []
            )
            if known and (piece.word is None or number == 0) and (offsets := frozenset.intersection(*known)):
                yield self._tops[number], max(offsets)

    def _make_menu(self) -> None:
        copy = self._dialect.copy
        events = self._wiring.events_of(copy, in_it_block=False, has_slot=False, is_copy=True)
        self._menu.append(self._inserted(self._add_form(copy, events, traits=FormTrait.IS_COPY)))
        clears = [(clear, None) for clear in self._dialect.clears()]
        loads = [(self._dialect.dummy_load(offset), top) for top, offset in self._public_slots()]
        first_load = next(at for at, (clear, _) in enumerate(clears) if clear.ops[-1].kind in LOADS)
        for clear, top in (*clears[:first_load], *loads, *clears[first_load:]):
            self._add_clear(clear, top)

    def wipe_on_exit(self, stale_slots: Collection[int]) -> None:
        """From now on, it must leave no share in a latch, a dead register or those words of the stack."""
        self.wipes = True
        if not self._menu:
            self._make_menu()
        self._stale_row = PUBLIC_ROW
        # If the last instruction was split off a pop, the others have raised the stack pointer.
        popped = 4 * (self.pieces[-1].word or 0)
        if stale_slots and (wipe := self._dialect.wipe(sorted(offset + popped for offset in stale_slots))):
            self._add_clear(
                wipe, self._tops[-1], also=[Event(Source.VALUE, CLEARED, Action.HOLDS, STALE_STACK)]
            )
            self._stale_row = 0

    @cached_property
    def _keeps_order(self) -> Array:
        return self._parts.keeps_order()

    # Values

    def row_of(self, value: int, visit: Visit) -> int:
        """The row of one of its own values or of a sum. Of one from before, only if it is live."""
        if value >= self._first_sum:
            count, *summands = self._sums[value - self._first_sum].tolist()
            return self._samples.row_of_sum([self.row_of(summand, visit) for summand in summands[:count]])
        if value >= FIRST_OWN_VALUE:
            step, name = self._made[value - FIRST_OWN_VALUE]
            return visit.done[step].rows.get(name, PUBLIC_ROW)
        latch = value - on_entry(0)
        if latch >= self._wiring.latch_count:
            first = next(piece for piece in self.pieces if piece.slot == latch - self._wiring.latch_count)
            name = "old" if first.ops[0].kind == Kind.STORE else "bus", max(first.word or 0, 0)
            return visit.done[first.step].rows.get(name, PUBLIC_ROW)
        return visit.registers.get(latch, PUBLIC_ROW) if self.is_live_in(latch) else PUBLIC_ROW

    def place_of(self, slot: int) -> int:
        """Where the stack slot lies that has this latch."""
        return self.slots[slot - self._wiring.latch_count]

    def is_live_in(self, latch: int) -> bool:
        return 0 <= latch < REGISTER_SLOTS and bool((self.block.live_in >> latch) & 1)

    @cached_property
    def _own_rows(self) -> dict[Visit, list[int]]:
        return {}

    def _rows(self, context: Context) -> Array:
        """[value, visit]"""
        rows = np.full((self._first_sum, max(len(context.visits), 1)), PUBLIC_ROW, np.int32)
        rows[self._first_partner :] = -2
        last_latch = self._wiring.latch_count + len(self.slots)
        for column, (visit, held, partners) in enumerate(
            zip(context.visits, context.held, context.partners, strict=True)
        ):
            if visit not in self._own_rows:
                entered = [self.row_of(on_entry(latch), visit) for latch in range(last_latch)]
                own = [visit.done[step].rows.get(name, PUBLIC_ROW) for step, name in self._made]
                self._own_rows[visit] = [PUBLIC_ROW, *entered, *[PUBLIC_ROW] * (LATCHES - last_latch), *own]
            rows[: self._first_partner, column] = self._own_rows[visit]
            rows[[on_entry(latch) for latch in held], column] = list(held.values())
            for latch, found in partners.items():
                first = self._first_partner + PARTNERS * latch
                rows[first : first + len(found), column] = found
        if self.wipes:
            rows[on_entry(STALE_STACK)] = self._stale_row
        return rows

    @cached_property
    def _usable(self) -> Array:
        """Public on every visit, and made by the program itself, or given to it as an argument."""
        usable = np.zeros(self._first_sum, np.uint8)
        secret = {
            (step, name)
            for visit in self.visits
            for step, done in enumerate(visit.done)
            for name in done.rows
        }
        usable[FIRST_OWN_VALUE : self._first_partner] = [made not in secret for made in self._made]
        unsure = {latch for visit in self.visits for latch in (*visit.registers, *visit.callers)}
        usable[
            [
                on_entry(latch)
                for latch in range(REGISTER_SLOTS)
                if self.is_live_in(latch) and latch not in unsure
            ]
        ] = 1
        usable[CLEARED] = 1
        # What a function restores on its way out is its caller's.
        if any(visit.stale_slots is not None for visit in self.visits):
            for piece, instruction in zip(self.pieces, self.original, strict=True):
                if piece.ops[-1].kind in LOADS and piece.ops[-1].rn == SP:
                    usable[instruction["own"] : instruction["own"] + len(list(piece.words()))] = 0
        return usable

    def _exit_events(self, rows: Array) -> list[Event]:
        wipe, events = self._wiring.names.index(WIPE), []
        for value in (
            self._first_partner + np.flatnonzero((rows[self._first_partner :] != -2).any(axis=1))
        ).tolist():
            latch = (value - self._first_partner) // PARTNERS
            action = Action.SHOWS | Action.AFTER_EXIT | PARTS.get(latch, 0)
            events.append(Event(Source.VALUE, value, action, latch, len(self._wiring.names)))
        if self.wipes:
            dead = [
                latch for latch in (*self._dialect.names, *FLAGS) if not (self.block.live_out >> latch) & 1
            ]
            latches = [latch for latch in (*dead, *self._wiring.hidden, STALE_STACK) if latch != PC]
            events += (
                Event(Source.VALUE, CLEARED, Action.SHOWS | Action.WIPES, latch, wipe) for latch in latches
            )
        return events

    # The search

    def run(
        self, context: Context, schedules: Sequence[Schedule] = (), steps: Step = Step.NONE, seed: int = 0
    ) -> bool:
        """Anneal by each schedule, take the further steps, and note the outcome. Return if the code changed."""
        is_working = bool(schedules or steps)
        if is_working and not self._menu:
            self._make_menu()
        rows, before = self._rows(context), self.code
        exits = np.array(self._exit_events(rows), np.int32).reshape(-1, len(Event._fields))
        forms = np.array(self._forms, FORM)
        forms[self._exit_form]["first_event"], forms[self._exit_form]["events"] = (
            self._event_count,
            len(exits),
        )
        menu = [each for each in self._menu if self.encodings[each[1]].text not in self.banned]
        code = np.resize(
            before, len(before) + (_ROOM_FOR_CLEARS * (len(self.pieces) + LATCHES) if is_working else 0)
        )
        sums = np.zeros(
            (MAX_VALUES - self._first_sum if schedules else len(self._sums), SUM_FIELDS), np.int32
        )
        sums[: len(self._sums)] = self._sums
        state = np.array([on_entry(latch) for latch in range(LATCHES)], np.uint16)
        state[list(NUMBER_LATCHES)] = [context.numbers.get(latch, 0) for latch in NUMBER_LATCHES]
        log = np.empty((_LOGGED_FOR_EACH * (len(before) + LATCHES), len(Meeting._fields)), np.int32)
        timing = self._dialect.processor.timing
        tables = (
            *(np.vstack([*self._events, exits]), forms, np.array(self._needs, np.int32), self.original),
            np.array(menu, INSTRUCTION),
            self._keeps_order if schedules else np.zeros(0, np.uint8),
            self._usable if self._menu else np.zeros(self._first_sum, np.uint8),
            *(self._samples.words, rows, np.array(schedules, np.int32)),
        )
        recorded = sum(visit.is_recorded for visit in context.visits)
        length, _, logged, self.price, self.leaks = search(
            tables,
            (sums, code, state, log),
            (GROUPS, self._samples.lanes, rows.shape[1], recorded, self._first_sum + len(self._sums)),
            (self._wiring.latch_count, len(self.slots), timing.overlap, timing.interlock, timing.load_use),
            (len(before), 1 + (Trait.BRANCHES in self.pieces[-1].ops[-1].traits)),
            steps,
            seed,
        )
        self.code = code[:length].copy()
        self.last: list[int] = state.tolist()
        self.meetings = [Meeting(*row) for row in log[:logged].tolist()]
        self._sums = sums if not schedules else sums[: np.count_nonzero(sums[:, 0])].copy()
        self._summarise()
        return self.code.tobytes() != before.tobytes()

    def ban(self, position: int) -> bool:
        """Do without the kind of clear that stands there. Return whether that is news."""
        encoding = self.encodings[self.code[position]["form"]]
        is_new = encoding is not self._dialect.copy and encoding.text not in self.banned
        self.banned |= {encoding.text} if is_new else set()
        return is_new

    def drop_banned(self) -> None:
        kept = [self.encodings[form].text not in self.banned for form in self.code["form"].tolist()]
        if not all(kept):
            # A later clear may count on an earlier one, so all go. Copies stay.
            self.code = self.code[
                [
                    not self.encodings[form].clears or origin != NONE
                    for origin, form in self.code[["origin", "form"]].tolist()
                ]
            ]
            for instruction in self.code:
                instruction["form"] += bool(self.encodings[instruction["form"]].clears)

    def _summarise(self) -> None:
        changed = (latch for latch in range(self._wiring.latch_count) if self.last[latch] != on_entry(latch))
        self.holds = bits(changed) & ~bits(NUMBER_LATCHES)
        self.meets: dict[int, list[int]] = {}
        for meeting in self.meetings:
            if meeting.without == NONE and meeting.position < len(self.code) - 1:
                for one, other in ((meeting.old, meeting.fresh), (meeting.fresh, meeting.old)):
                    latch = one - on_entry(0)
                    if 0 <= latch < self._wiring.latch_count and not self.is_live_in(latch) and one != other:
                        self.meets.setdefault(latch, []).append(other)
