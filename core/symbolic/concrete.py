"""Running calls on numbers, to see what a model's inputs really do."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..isa.instruction import DecodedInstruction
from ..shares import Sharing
from .device import MASK, Decision, InputBuffer, MemoryPlace, State, SymbolicDevice
from .inputs import Inputs, Limbs
from .memory import Memory
from .solving import Budget, Model
from .walker import Stop, Walker
from .words import Word

_LONGEST_CALL = 10_000_000


class Event(NamedTuple):
    """What an instruction in the window showed or, with no `kind`, a result that was declared public."""

    kind: Decision | None
    address: int
    value: tuple[int, ...]
    call: int
    callers: tuple[int, ...]

    def is_like(self, other: "Event") -> bool:
        return (self.kind, self.address, self.value) == (other.kind, other.address, other.value)


class Runner(Walker):
    """A walker for which every input is a number, so there is one path."""

    def __init__(self, device: SymbolicDevice, budget: Budget) -> None:
        super().__init__(device, budget)
        self.events: list[Event] = []

    def run(self, model: Model, calls: int) -> bool:
        """Make so many calls from a reset. Returns whether all of them could be followed to their ends."""
        kept: dict[int, Word] = {}
        for number in range(calls):
            ends = self.follow(
                Memory(self.device, number, kept, self.usage, model), (), model, exhaustive=False
            )
            if not ends:
                return False
            kept = kept | ends[0].memory
        return True

    def _record(self, state: State, kind: Decision | None, *words: Word) -> None:
        values = tuple(word for word in words if isinstance(word, int))
        if len(values) < len(words):
            raise Stop("it has no rule for the instruction that made this word")
        if state.recording or kind is None:
            callers = tuple(address for address, _ in reversed(state.callers))
            self.events.append(Event(kind, state.address, values, self.memory.call, callers))

    def decide(self, state: State, word: Word) -> int:
        self._record(state, Decision.BRANCH, word)
        return super().decide(state, word)

    def predicate(self, state: State, condition: Word, is_slow: bool) -> Word:
        if is_slow:
            self._record(state, Decision.CONDITION, condition)
        return condition

    def locate(self, state: State, address: Word, size: int, stores: bool) -> MemoryPlace:
        self._record(state, Decision.ADDRESS, address)
        return super().locate(state, address, size, stores)

    def timed(self, state: State, operands: Iterable[Word]) -> None:
        self._record(state, Decision.DURATION, *operands)

    def declassify(self, state: State, word: Word) -> Word:
        self._record(state, None, word)
        return word

    def opened(self, state: State, address: int) -> None:
        state.address = address
        self._record(state, Decision.OPENING, address)


class _Lister(Walker):
    """A walker that lists every step."""

    def running(self, state: State, op: DecodedInstruction, place: MemoryPlace | None = None) -> None:
        state.steps.append(self.step_of(state, op, place))


def first_call(device: SymbolicDevice) -> State:
    """The end of the first call after a reset, on arbitrary inputs, with its steps."""
    walker = _Lister(device, Budget(_LONGEST_CALL))
    model = Model(device.instruction_set.words)
    ends = walker.follow(Memory(device, 0, {}, walker.usage, model), (), model, exhaustive=False)
    return [*ends, *walker.unfinished][0]


def _as_bytes(elements: Iterable[Limbs], size: int) -> bytes:
    limbs = (limb for limbs in elements for limb in limbs if isinstance(limb, int))
    return b"".join(limb.to_bytes(min(size, 4), "little") for limb in limbs)


def _values_of(buffer: InputBuffer, inputs: Inputs) -> tuple[bytes, bytes]:
    """A buffer's plain value and its masks, from inputs that are numbers."""

    def raw(name: str, size: int) -> bytes:
        return _as_bytes(([inputs.variables(name, range(at, at + 1))] for at in range(size)), 1)

    argument = buffer.argument
    if argument is None:
        return raw(buffer.name, buffer.size) if buffer.fixed is None else buffer.fixed, b""
    if isinstance(argument.shared, Sharing):
        stored = raw(buffer.name + MASK, argument.stored_bytes)
        pieces = [np.frombuffer(stored, np.uint8)[None]]
        return argument.shared.joined(pieces, argument.dtype, argument.length).tobytes(), stored
    elements, size = range(argument.length), argument.dtype.itemsize
    masks = (inputs.mask(buffer, share, at) for share in range(1, argument.shared.shares) for at in elements)
    return _as_bytes((inputs.value(buffer, at) for at in elements), size), _as_bytes(masks, size)


def inputs_of(device: SymbolicDevice, model: Model, call: int) -> dict[str, bytes]:
    """Each buffer's plain value in one call, and the masks. All are within their ranges."""
    inputs = Inputs(device.instruction_set.words, call, model)
    values = {}
    masks = {}
    for buffer in device.buffers:
        values[buffer.name], mask = _values_of(buffer, inputs)
        if buffer.argument and buffer.argument.shared.shares > 1:
            masks[buffer.name + MASK] = mask
    return values | masks
