"""A firmware as symbolic execution sees it, and the state of one path through a call."""

import copy
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from ..arguments import Argument, Input
from ..isa.dataflow import transferred
from ..isa.instruction import ALWAYS, DecodedInstruction
from ..shares import Sharing
from ..traces.source import CodeLocation
from .solving import Fact, Model
from .words import STREAM as STREAM
from .words import Shape, Variable, Word, Words

#: The buffer of random bytes, and what ends the name of another buffer's masks.
RANDOM, MASK = "random", "_mask"

#: Most flags are set and never read, so one may be a function that works it out.
Flag: TypeAlias = Word | Callable[[], Word]


class Decision(Enum):
    """What a word can decide."""

    BRANCH = auto()
    #: Whether a load, a store or a division in an IT block runs.
    CONDITION = auto()
    ADDRESS = auto()
    DURATION = auto()
    #: Whether the window opens, and where.
    OPENING = auto()


class MemoryPlace(NamedTuple):
    """An address and, if it is an expression, every value that it may have."""

    address: Word
    candidates: tuple[int, ...] = ()


class Step(NamedTuple):
    """An instruction that ran, with the registers as it found them."""

    address: int
    op: DecodedInstruction
    registers: tuple[Word, ...]
    in_it_block: bool
    #: Whether it is inside the window, and how many round marks came before it.
    recorded: bool
    round_marks: int
    #: Whether the code says that its result is public.
    declassifies: bool
    #: Where it begins to load or store.
    place: MemoryPlace | None = None
    #: The condition code on which it runs, if a share decides that.
    predicate: int = ALWAYS

    def transfers(self) -> list[tuple[int | None, int]]:
        """For a load or a store, each register, or None for zero, and the address that it goes with."""
        first = self.place and self.place.address
        assert isinstance(first, int)
        return [(number, first + 4 * index) for index, number in enumerate(transferred(self.op))]

    def words(self) -> set[int]:
        """For a load or a store, every aligned word that it may touch."""
        assert self.place
        firsts = (self.place.address,) if isinstance(self.place.address, int) else self.place.candidates
        size = (self.op.width or 4) * len(transferred(self.op))
        return {at for first in firsts for at in range(first & ~3, first + size, 4)}


class InputBuffer(NamedTuple):
    """Bytes that the host writes before each call. With a `fixed` value they are no secret.

    `size` is that of the plain value. `shares` has the address of each piece, as core.shares calls them.
    The `argument` gives the type, the sharing and the range. Without one, they are uniform secret bytes.
    """

    name: str
    size: int
    shares: tuple[int, ...]
    fixed: bytes | None = None
    argument: Input | None = None

    @property
    def address(self) -> int:
        return self.shares[0]

    @property
    def spans(self) -> list[range]:
        """The addresses of each piece."""
        size = self.argument.piece_bytes if self.argument else self.size
        return [range(start, start + size) for start in self.shares]

    def allows(self, value: bytes) -> bool:
        """Whether a call is sure to be able to have this plain value."""
        if self.argument is None or self.fixed is not None or self.is_loose:
            return self.fixed == value
        return self.argument.in_range(np.frombuffer(value, np.uint8)[None]).tobytes() == value

    @property
    def is_loose(self) -> bool:
        """Whether only the user's own functions know its values, so that a model may give it others."""
        return self.is_drawn or (self.argument is not None and isinstance(self.argument.shared, Sharing))

    @property
    def is_drawn(self) -> bool:
        """Whether its values come from a `draw` of the user's."""
        return self.argument is not None and self.argument.draw is not None and self.fixed is None


class Marks(NamedTuple):
    """The addresses at which the window opens and closes, a round begins, and a result is declared public."""

    opening: Collection[int]
    closing: Collection[int]
    rounds: Collection[int]
    declassifying: Collection[int]
    #: The first and the last round of the window, if it is one of rounds.
    recorded_rounds: tuple[int, int] | None = None
    #: If the window is a pulse of the trigger, the level after a store, by its address and value.
    trigger: Mapping[tuple[int, int], bool] | None = None
    #: The first instructions of the functions whose calls are the window.
    functions: Collection[int] = ()
    #: Where the calls that prepare the measured one begin and end. No window opens between the two.
    setup: tuple[int, ...] = ()


class Semantics(Protocol):
    """An instruction set, as what each instruction does to a state."""

    words: Words

    def step(self, walker: Any, state: "State") -> None:
        """Run the instruction at `state.address`. Nothing may change before the walker's last decision."""


@dataclass(frozen=True, eq=False)
class SymbolicDevice:
    """A firmware after its start-up. A call runs each of `routines` in turn, from `registers` to `stop`."""

    instruction_set: Semantics
    flash: range
    ram: range
    #: The contents of both, by their first address.
    contents: Mapping[int, bytes] = field(repr=False)
    #: The parts of RAM that are out of bounds, and the peripherals' registers that the harness writes.
    guards: Sequence[range]
    outputs: Collection[int]
    routines: Sequence[int]
    stop: int
    registers: Sequence[Word]
    buffers: Sequence[InputBuffer]
    marks: Marks
    instruction: Callable[[int], CodeLocation]
    #: The name of the variable at an address of RAM, as it stands in a sentence.
    variable: Callable[[int], str]
    #: The aligned words that the harness sets before each call.
    renewed: Mapping[int, int] = field(default_factory=dict, repr=False)
    flags: Sequence[Word] = (0,) * 5
    #: The aligned words that a call may find as any word of this shape.
    varying: Mapping[int, Shape] = field(default_factory=dict, repr=False)
    #: Stores to these change nothing. A load gives a secret, unless `readings` has its address and
    #: the level of the trigger.
    peripherals: Sequence[range] = ()
    readings: Mapping[tuple[int, bool], int] = field(default_factory=dict, repr=False)
    #: The functions that are taken to return at once, outside the window.
    skipped: Collection[int] = ()
    #: The addresses at which each load draws a fresh word of the `STREAM`.
    stream: Collection[int] = ()
    #: The registers of a random generator that always read the same, with their values.
    constants: Mapping[int, int] = field(default_factory=dict)
    #: What a call leaves there is no result of it.
    stack: range = range(0)
    #: The results that the attacker knows, with their addresses.
    public_outputs: Sequence[tuple[Argument, int]] = ()

    def is_peripheral(self, address: int) -> bool:
        return any(address in region for region in self.peripherals)

    def word(self, address: int) -> int:
        """An aligned word of flash or RAM before the first call."""
        if address in self.renewed:
            return self.renewed[address]
        region = self.ram if address in self.ram else self.flash
        offset = address - region.start
        return int.from_bytes(self.contents[region.start][offset : offset + 4], "little")

    def variables(self, call: int) -> list[Variable]:
        """The bytes of the plain inputs of one call."""
        chosen = (buffer for buffer in self.buffers if buffer.name != RANDOM and buffer.fixed is None)
        return [Variable(buffer.name, call, offset) for buffer in chosen for offset in range(buffer.size)]


class State:
    """The processor on one path. `facts` are the conditions of that path, and `model` meets them."""

    def __init__(self, device: SymbolicDevice, facts: tuple[Fact, ...], model: Model) -> None:
        target = device.routines[0]
        self.registers: list[Word] = list(device.registers)
        #: N, Z, C and V, then one word for all other status bits.
        self.flags: list[Flag] = list(device.flags)
        #: Thumb's ITSTATE: the condition and the mask of the current IT block, or 0 outside one.
        self.if_then = 0
        #: The instruction that is running or ran last, where the next one is, and which routine this is.
        self.address = target
        self.target: Word = target
        self.routine = 0
        #: Where the current stretch of straight code began, and whether the next instruction begins one.
        self.stretch = target
        self.begins_stretch = False
        #: The address and the return address of each call that led here.
        self.callers: tuple[tuple[int, int], ...] = ()
        #: The aligned words that this call has changed, and the bits of them that it is sure to have written.
        self.memory: dict[int, Word] = {}
        self.written: dict[int, int] = {}
        #: The words that it has read as an earlier call left them.
        self.read: set[int] = set()
        #: Whether the path is in the window, the trigger's level, and how many round marks it has passed.
        self.recording = False
        self.trigger_is_high = False
        self.round_marks = 0
        #: While a call of one of the window's functions runs, its return address and its stack pointer.
        self.recorded_call: tuple[int, int] | None = None
        self.in_setup = False
        #: How many words of the stream this call has drawn.
        self.drawn = 0
        #: For a walker that judges draws, all that has been computed from secrets since the first draw.
        self.uses: Word = 0
        self.facts, self.model = facts, model
        self.declassified: tuple[Word, ...] = ()
        #: The decisions that the current instruction has made, before and after a fork started it again.
        self.answers: list[int] = []
        self.answered = 0
        self.has_passed_marks = False
        #: What a walker notes of the path.
        self.steps: list[Step] = []
        #: For each form of instruction, the number of the last step that had it, and the memory that it met.
        self.last_steps: dict[Hashable, tuple[int, tuple[Word, ...]]] = {}
        #: Once its steps are no longer listed, the words that it had changed by then.
        self.unlisted_from: Mapping[int, Word] | None = None
        self.sides: set[tuple[int, int]] = set()

    @property
    def is_listed(self) -> bool:
        return self.unlisted_from is None

    def flag(self, index: int) -> Word:
        """A flag's value, which is worked out when it is first read."""
        flag = self.flags[index]
        if callable(flag):
            flag = self.flags[index] = flag()
        return flag

    def copy(self) -> "State":
        other = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, list | dict | set):
                setattr(other, name, value.copy())
        return other
