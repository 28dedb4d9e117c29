"""What anyone's firmware did on the simulated board in answer to one command."""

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


@dataclass
class Journal:
    """A position is an index into `addresses`. Interrupts are left out."""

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
        stack = list[tuple[int, int, bool, set[int | None]]]()
        # The registers that hold a word from a table. A far call gets its address from the code itself.
        loaded = set[int | None]()
        for position in range(self.received, len(self.addresses)):
            address = self.addresses[position]
            if stack and address == stack[-1][0]:
                _, start, is_through_pointer, loaded = stack.pop()
                yield FunctionCall(range(start, position), is_through_pointer)
            op, size = program.decode(address)
            if op and Trait.LINK in op.traits:
                stack.append((address + size, position + 1, op.rm in loaded, loaded))
                loaded = set()
            elif op and op.kind == Kind.LOAD and op.rn not in (None, SP, PC):
                loaded.add(op.rd)
            elif op and op.kind != Kind.STORE:
                loaded.discard(op.rd)
