"""Running calls on numbers, to see what a model's inputs really do."""

from collections.abc import Iterable
from typing import NamedTuple

from ..isa.instruction import DecodedInstruction
from .device import MASK, Decision, MemoryPlace, State, SymbolicDevice
from .memory import Memory
from .solving import Budget, Model
from .walker import Stop, Walker
from .words import Variable, Word

_LONGEST_CALL = 10_000_000


class Event(NamedTuple):
    """What an instruction in the window showed or, with no `kind`, a result that was declared public."""

    kind: Decision | None
    address: int
    value: tuple[int, ...]
    call: int
    callers: tuple[int, ...]

    def is_like(self, other: "Event") -> bool:
        return self[:3] == other[:3]


class Runner(Walker):
    """A walker for which every input is a number, so there is one path."""

    def __init__(self, device: SymbolicDevice, budget: Budget) -> None:
        super().__init__(device, budget)
        self.events: list[Event] = []

    def run(self, model: Model, calls: int) -> bool:
        """Make so many calls from a reset. Returns whether all of them could be followed to their ends."""
        kept: dict[int, Word] = {}
        for number in range(calls):
            ends = self.follow(Memory(self.device, number, kept, self.usage, model), (), model, False)
            if not ends:
                return False
            kept = kept | ends[0].memory
        return True

    def _show(self, state: State, kind: Decision | None, *words: Word) -> None:
        values = tuple(word for word in words if isinstance(word, int))
        if len(values) < len(words):
            raise Stop("it has no rule for the instruction that made this word")
        if state.recording or kind is None:
            callers = tuple(address for address, _ in reversed(state.callers))
            self.events.append(Event(kind, state.address, values, self.memory.call, callers))

    def decide(self, state: State, word: Word) -> int:
        self._show(state, Decision.BRANCH, word)
        return super().decide(state, word)

    def predicate(self, state: State, condition: Word, is_slow: bool) -> Word:
        if is_slow:
            self._show(state, Decision.CONDITION, condition)
        return condition

    def locate(self, state: State, address: Word, size: int, stores: bool) -> MemoryPlace:
        self._show(state, Decision.ADDRESS, address)
        return super().locate(state, address, size, stores)

    def timed(self, state: State, operands: Iterable[Word]) -> None:
        self._show(state, Decision.DURATION, *operands)

    def declassify(self, state: State, word: Word) -> Word:
        self._show(state, None, word)
        return word

    def opened(self, state: State, address: int) -> None:
        state.address = address
        self._show(state, Decision.OPENING, address)


class _Lister(Walker):
    def running(self, state: State, op: DecodedInstruction, place: MemoryPlace | None = None) -> None:
        state.steps.append(self.step_of(state, op, place))


def first_call(device: SymbolicDevice) -> State:
    """The end of the first call after a reset, on arbitrary inputs, with its steps."""
    walker, model = _Lister(device, Budget(_LONGEST_CALL)), Model(device.instruction_set.words)
    ends = walker.follow(Memory(device, 0, {}, walker.usage, model), (), model, exhaustive=False)
    return [*ends, *walker.unfinished][0]


def inputs_of(device: SymbolicDevice, model: Model, call: int) -> dict[str, bytes]:
    """Each buffer's plain value in one call, and the masks."""

    def read(name: str, size: int) -> bytes:
        return bytes(model[Variable(name, call, offset)] & 0xFF for offset in range(size))

    values = {
        one.name: read(one.name, one.size) if one.fixed is None else one.fixed for one in device.buffers
    }
    return values | {
        one.name + MASK: read(one.name + MASK, one.size) for one in device.buffers if one.shares[1:]
    }
