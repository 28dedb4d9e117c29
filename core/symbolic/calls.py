"""Following every call: those after a reset one by one, and all of them at once by a fixed point.

Only the bits that a call reads before it writes them can carry anything from one call to the next. A
*situation* gives the shape of those. `survey` runs a call from each situation, and adds the situations
that its paths leave, until no new one appears. A word that keeps changing, such as a counter, is taken
to be unknown, so that this ends. The result covers all that can happen, and perhaps more.

`search` forgets nothing, so what it reaches can really happen. It may never reach all.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from typing import NamedTuple, TypeAlias

from ..activity import activity
from .device import State, SymbolicDevice
from .memory import Memory
from .solving import Fact, Model
from .walker import TOO_MUCH, Gap, Walker
from .words import KEPT, Expr, Shape, Variable, Word, shape_of

#: The shape of each live word that is not as the start-up left it.
Situation: TypeAlias = Mapping[int, Shape]


class Patience(NamedTuple):
    """How many values of one word, and how many situations, are kept apart.

    Past that a word is wholly unknown or, if `gradual`, unknown only in the bits that were seen to change.
    The words in `counters` are known to take every value, so no patience is spent on them.
    """

    values: int
    situations: int
    gradual: bool
    counters: Collection[int] = ()


#: The first serves flags and counters in a few calls. The second keeps an index within its table.
QUICK = Patience(values=2, situations=40, gradual=False)
_THOROUGH = Patience(values=300, situations=700, gradual=True)
#: The last situations are the widest, so only so many are asked whether they cover an earlier one.
_WIDEST = 32


@dataclass(frozen=True, eq=False)
class Call:
    """The paths of one call, as the states in which they end or were given up."""

    memory: Memory
    ends: list[State]
    unfinished: list[State]
    #: Whether some calls from a reset really leave this memory. Their conditions are among each path's facts.
    is_real: bool
    #: The listed paths that came to a decision on the stream as another had. That one goes on for both.
    rejoined: Sequence[State] = ()


@dataclass(frozen=True, eq=False)
class Survey:
    """The result of `survey`. The `calls` cover every call that can be made, unless there are `gaps`."""

    calls: list[Call]
    gaps: list[Gap]
    #: The bits that carry over, and the shape of each word that any call may leave changed.
    live: Mapping[int, int]
    leftovers: Mapping[int, Shape]
    #: The words that were taken to be unknown because they had too many values: plain counters, and others.
    counters: frozenset[int]
    widened: frozenset[int]

    @property
    def is_unfinished(self) -> bool:
        return any(gap.reason == TOO_MUCH for gap in self.gaps)

    def more_patience(self, doubts: Iterable[Collection[int]] = ()) -> Patience | None:
        """The patience of a survey that may settle the gaps and the doubts, or None if none would.

        Each doubt is given as the addresses of the words behind it.
        """
        behind = chain((gap.variables for gap in self.gaps), doubts)
        if self.widened and all(not self.widened.isdisjoint(words) for words in behind):
            return _THOROUGH._replace(counters=self.counters)
        return None


def _situation(
    device: SymbolicDevice, shapes: Mapping[int, Shape], live: Mapping[int, int]
) -> dict[int, Shape]:
    """The live bits of those shapes that differ from what the start-up left."""
    found = {}
    for address in live.keys() & shapes.keys():
        first = Shape(device.word(address))
        if (shape := first.with_bits(live[address], shapes[address])) != first:
            found[address] = shape
    return found


class _Situations:
    """The situations found so far, and the words that have had too many values."""

    def __init__(self, device: SymbolicDevice, patience: Patience) -> None:
        self._device, self._patience = device, patience
        self.found: list[Situation] = [{}]
        self._values: dict[int, set[Shape]] = defaultdict(set)
        self.widened: dict[int, Shape] = {}

    def _shape(self, situation: Situation, address: int) -> Shape:
        return situation[address] if address in situation else Shape(self._device.word(address))

    def _patience_for(self, address: int) -> Patience:
        return QUICK if address in self._patience.counters else self._patience

    def covers(self, one: Situation, other: Situation) -> bool:
        """Whether every memory that fits `other` fits `one` too."""
        return all(self._shape(one, at).covers(self._shape(other, at)) for at in {*one, *other})

    def add(self, situation: dict[int, Shape], live: Mapping[int, int]) -> None:
        if any(self.covers(known, situation) for known in reversed(self.found)):
            return
        if len(self.found) >= self._patience.situations:  # too many words change: join them all
            for address in live:
                self._values[address].add(self._shape(situation, address))
                if len(self._values[address]) > 1:
                    self._widen(address, live[address])
        for address, shape in situation.items():
            values = self._values[address]
            values.update((shape, self._shape({}, address)))
            if len(values) > self._patience_for(address).values or address in self.widened:
                self._widen(address, live[address])
        self.found.append(situation | self.widened)

    def _widen(self, address: int, bits: int) -> None:
        shape = reduce(Shape.join, self._values[address], self._shape({}, address))
        if not self._patience_for(address).gradual:
            shape = shape.join(Shape(shape.value & ~bits, bits))
        self.widened[address] = shape

    @property
    def restless(self) -> tuple[int, ...]:
        """The words that have had the most values."""
        return tuple(sorted(self._values, key=lambda address: -len(self._values[address])))


def _is_counter(calls: Sequence[Call], address: int) -> bool:
    """Whether calls only ever add a constant to a kept word, and whether they do is not up to the word."""
    adding, idle = [], []
    for call in calls:
        if isinstance(before := call.memory.kept.get(address, 0), Expr):
            for end in call.ends:
                after = end.memory.get(address, before)
                if after is before:
                    idle.append(end)
                elif isinstance(after, Expr) and after.op == "add" and after.operands[0] is before:
                    adding.append(end)
                else:
                    return False
    own = Variable(KEPT, 0, address)
    return bool(adding) and not any(own in fact.variables for end in idle for fact in end.facts)


def _call_from(walker: Walker, situation: Situation) -> Call:
    words = walker.words
    kept = {at: words.variable(Variable(KEPT, 0, at), shape) for at, shape in situation.items()}
    memory = Memory(walker.device, 0, kept, walker.usage)
    ends = walker.follow(memory, (), Model(words), exhaustive=True)
    return Call(memory, ends, walker.unfinished, is_real=not situation, rejoined=walker.rejoined)


@activity("Following every path of every call")
def survey(walker: Walker, patience: Patience) -> Survey:
    """Follow calls until they cover all that can be made.

    Only those that are needed are returned. Even the first call after a reset may be covered by another.
    """
    device = walker.device
    situations = _Situations(device, patience)
    calls: list[Call] = []
    exits: list[Situation] = []  # the memory at the end of each path
    live: dict[int, int] = {}
    done = 0  # how many exits have been added as situations
    while len(calls) < len(situations.found) and walker.budget.left >= 0:
        situation = situations.found[len(calls)]
        call = _call_from(walker, situation)
        calls.append(call)
        exits += (
            {**situation, **{at: shape_of(word) for at, word in end.memory.items()}} for end in call.ends
        )
        if walker.usage.live() != live:  # more bits matter than was thought, so look at all exits again
            live = walker.usage.live()
            done = 0
        for shapes in exits[done:]:
            situations.add(_situation(device, shapes, live), live)
        done = len(exits)

    leftovers: dict[int, Shape] = {}
    for shapes in exits:
        for address, shape in shapes.items():
            leftovers[address] = shape.join(leftovers.get(address) or Shape(device.word(address)))
    found = situations.found[: len(calls)]
    needed = [
        call
        for index, call in enumerate(calls)
        if not any(situations.covers(later, found[index]) for later in found[index + 1 :][-_WIDEST:])
    ]
    gaps = [
        gap._replace(variables=situations.restless) if gap.reason == TOO_MUCH and len(calls) > 1 else gap
        for gap in walker.gaps.values()
    ]
    if len(calls) < len(situations.found) and not gaps:
        gaps.append(Gap(device.routines[0], TOO_MUCH, situations.restless))
    counters = frozenset(at for at in situations.widened if _is_counter(needed, at))
    return Survey(
        needed,
        gaps,
        live=live,
        leftovers=leftovers,
        counters=counters,
        widened=frozenset(situations.widened) - counters,
    )


def joined(walker: Walker, found: Survey) -> Survey:
    """The same survey with one call in place of several, if one path serves them all. That saves checking."""
    if found.gaps or len(found.calls) < 2 or any(len(call.ends) != 1 for call in found.calls):
        return found
    situation = _situation(walker.device, found.leftovers, found.live)
    with activity("Following one call that stands for all"):
        call = _call_from(walker, situation)
    if walker.gaps or len(call.ends) != 1 or walker.usage.live() != found.live:
        return found
    return replace(found, calls=[call], widened=found.widened | situation.keys())


def search(walker: Walker) -> Iterator[Call]:
    """Calls that really happen, the earliest first, until none is new or the walker's budget is spent.

    A call is new if the live words have other shapes, or if secrets lie in other places.
    """
    device = walker.device
    waiting = deque[tuple[int, dict[int, Word], tuple[Fact, ...], Model]]([(0, {}, (), Model(walker.words))])
    seen: set[Hashable] = set()
    while waiting and walker.budget.left >= 0:
        number, kept, facts, model = waiting.popleft()
        memory = Memory(device, number, kept, walker.usage)
        ends = walker.follow(memory, facts, model, exhaustive=False)
        yield Call(memory, ends, walker.unfinished, is_real=True, rejoined=walker.rejoined)
        live = walker.usage.live()
        for end in ends:
            left = kept | end.memory
            shapes = {address: shape_of(word) for address, word in left.items()}
            secrets = frozenset(address for address, shape in shapes.items() if shape.secret)
            outline = frozenset(_situation(device, shapes, live).items()), secrets
            walker.budget.left -= len(left) // 8  # looking at eight words costs about an instruction
            if outline not in seen:
                seen.add(outline)
                waiting.append((number + 1, left, end.facts, end.model))


def is_possible(state: State) -> bool:
    """Whether the path's model is shown to take it, and rests on no word that may be anything."""
    return all(fact.is_exact and state.model.value(fact.condition) for fact in state.facts)
