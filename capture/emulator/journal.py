"""`Journal`: what external firmware did on the simulated board in answer to one command."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...core.isa.instruction import PC, SP, Kind, Trait
from .cpu import Snapshot
from .program import Program


class FunctionCall(NamedTuple):
    """A call of a function, as positions in a journal."""

    span: range
    is_through_pointer: bool


class _OpenCall(NamedTuple):
    """A call that has not returned yet."""

    return_address: int
    start: int
    is_through_pointer: bool
    loaded_by_caller: set[int | None]


@dataclass
class Journal:
    """A log of one command, without its interrupts. A position is an index into `addresses`."""

    #: If this is set, only the instruction at that address is listed, with a snapshot each time.
    only: int | None = None
    addresses: list[int] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    #: The position of each store to an aligned word of RAM.
    stores: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    #: The values read from a peripheral, by address and level of the trigger, and where the last was read.
    readings: dict[tuple[int, bool], set[int]] = field(default_factory=lambda: defaultdict(set))
    last_reading: int = 0
    #: Where the command's last byte was taken, where bytes were sent, and where the trigger changed.
    received: int = 0
    sent: list[int] = field(default_factory=list)
    edges: list[int] = field(default_factory=list)
    #: The level that the trigger went to, for the address and the value of each store that changed it.
    trigger: dict[tuple[int, int], bool] = field(default_factory=dict)

    @property
    def now(self) -> int:
        return len(self.addresses) - 1

    def frames(self, program: Program) -> Iterator[FunctionCall]:
        """The calls that begin after the command was received and that return, the innermost first."""
        stack: list[_OpenCall] = []
        # The registers that hold a word from a table. A far call gets its address from the code itself.
        loaded = set[int | None]()
        for position in range(self.received, len(self.addresses)):
            address = self.addresses[position]
            if stack and address == stack[-1].return_address:
                call = stack.pop()
                loaded = call.loaded_by_caller
                yield FunctionCall(range(call.start, position), call.is_through_pointer)
            decoded, size = program.decode(address)
            if decoded and Trait.LINK in decoded.traits:
                stack.append(_OpenCall(address + size, position + 1, decoded.rm in loaded, loaded))
                loaded = set()
            elif decoded and decoded.kind == Kind.LOAD and decoded.rn not in (None, SP, PC):
                loaded.add(decoded.rd)
            elif decoded and decoded.kind != Kind.STORE:
                loaded.discard(decoded.rd)
