"""`Forms`: the encodings that one block's instructions may take, as the search's forms and events."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....core.arrays import Array
from ....core.isa.dataflow import FLAGS, dataflow
from ....core.isa.instruction import LOADS, TRANSFERS, Alu, Kind, Trait
from ..isa.encoding import ROLES, D, Dialect, Encoding, bits, commutes
from .events import Events
from .tables import FORM, NONE, SLOT, Event, FormTrait


class Form(NamedTuple):
    """A row of the table. Sets of roles and of registers are bits."""

    first_event: int
    events: int
    cycles: int
    traits: int
    roles_read: int
    roles_written: int
    tied_to_d: int
    slot: int
    allowed: list[int]
    written: int


def _traits_of(encoding: Encoding) -> FormTrait:
    op = encoding.ops[-1]
    is_real = encoding.clears < len(encoding.ops)
    is_single = op.kind in (Kind.LOAD, Kind.STORE) and Trait.DUAL not in op.traits
    applies = {
        FormTrait.COMMUTES: is_real and len(encoding.ops) == 1 and commutes(op),
        FormTrait.IS_XOR: is_real and op.operation == Alu.EOR and op.rd == D and op.rn is not None,
        FormTrait.TRANSFERS: op.kind in TRANSFERS,
        FormTrait.LOADS_ONE: is_single and op.kind in LOADS,
        FormTrait.OVERLAPS: is_single and Trait.WRITEBACK not in op.traits,
        FormTrait.COMPUTES: op.kind not in TRANSFERS,
        FormTrait.IS_PAID: is_real and encoding.clears > 0,
    }
    return FormTrait(sum(trait for trait in applies if applies[trait]))


class Forms:
    """`encodings` has that of each form. Form 0 stands for the code after the block."""

    def __init__(self, dialect: Dialect, is_conditional: bool) -> None:
        self._dialect, self._is_conditional = dialect, is_conditional
        self.encodings = [Encoding((), None, {})]
        self.rows = [Form(0, 0, 0, 0, 0, 0, NONE, NONE, [0] * (len(ROLES) + 1), 0)]
        #: Many forms share their events. This has each array of them, and where it begins.
        self._events: dict[int, tuple[Array, int]] = {}
        self._event_count = 0

    def add(self, encoding: Encoding, events: Events, slot: int | None = None) -> int:
        """If it has a `slot`, that is the only one that it can have, or NONE for any."""
        read, written = set[int](), set[int]()
        for number, op in enumerate(encoding.ops):
            is_real = number >= encoding.clears
            flow = dataflow(op, self._is_conditional and is_real)
            read |= set(flow.reads) - written
            written |= {at for at in flow.writes if is_real or at in (D, *FLAGS)}
        if slot is not None:
            (read if encoding.ops[-1].kind in LOADS else written).add(SLOT)
        if id(events.array) not in self._events:
            self._events[id(events.array)] = events.array, self._event_count
            self._event_count += len(events.array)
        self.encodings.append(encoding)
        self.rows.append(
            Form(
                first_event=self._events[id(events.array)][1],
                events=len(events.array),
                cycles=self._dialect.cycles_of(encoding.ops),
                traits=_traits_of(encoding) | (FormTrait.IS_COPY if encoding is self._dialect.copy else 0),
                roles_read=bits(at - D for at in read if at >= D),
                roles_written=bits(at - D for at in written if at >= D),
                tied_to_d=NONE if encoding.tied is None else encoding.tied - D,
                slot=NONE if slot is None else slot,
                allowed=[encoding.allowed.get(role, 0) for role in (*ROLES, SLOT)],
                written=bits(at for at in written if at < D),
            )
        )
        return len(self.rows) - 1

    def tables(self, after_exit: Sequence[Event]) -> tuple[Array, Array]:
        """The events and the forms. Form 0 gets those events."""
        last = np.array(after_exit, np.int32).reshape(-1, len(Event._fields))
        rows = [self.rows[0]._replace(first_event=self._event_count, events=len(last)), *self.rows[1:]]
        return np.vstack([*(array for array, _ in self._events.values()), last]), np.array(
            list(map(tuple, rows)), FORM
        )
