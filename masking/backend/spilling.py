"""Fitting a stage into the registers: what is spilled, and how loads are gathered into runs.

A load costs two cycles alone but one after another load or store, so runs matter as much as counts.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from ..circuit import Role
from .interface import LOADS, MEMORY, STORES, VirtualInstruction

#: The position of the next use of a value that has none.
_NEVER = 1 << 30


def conflict(a: VirtualInstruction, b: VirtualInstruction) -> bool:
    """Whether two instructions must keep their order because of memory. Blocks may be processed in place."""
    if a.place is None or b.place is None or "store" not in (a.op, b.op):
        return False
    alias = a.place.region == b.place.region or a.place.region.role is b.place.region.role is Role.DATA
    return alias and a.place.word == b.place.word


def _first_constant(loads: Iterable[VirtualInstruction]) -> VirtualInstruction | None:
    return next((load for load in loads if load.place and load.place.region.role is Role.TABLE), None)


def prune(code: Sequence[VirtualInstruction], kept: Iterable[int]) -> list[VirtualInstruction]:
    """Drop what nothing uses, and delay each load until it is needed.

    A constant from a table comes sooner if it can then separate two shares on the bus.
    """
    needed = set(kept)
    useful = []
    for instruction in reversed(code):
        if instruction.op in STORES or instruction.result in needed:
            needed.update(instruction.sources)
            useful.append(instruction)
    ordered: list[VirtualInstruction] = []
    waiting: dict[int | None, VirtualInstruction] = {}
    last_share = None
    for instruction in reversed(useful):
        if instruction.op == "load":
            waiting[instruction.result] = instruction
            continue
        due = [*instruction.sources]
        if instruction.op == "store":
            due += [load.result or 0 for load in waiting.values() if conflict(load, instruction)]
        for load in [waiting.pop(temp) for temp in due if temp in waiting]:
            if {last_share, load.share} == {0, 1} and (constant := _first_constant(waiting.values())):
                ordered.append(waiting.pop(constant.result))
            ordered.append(load)
            last_share = load.share
        ordered.append(instruction)
    return [*ordered, *waiting.values()]


class Spilled(NamedTuple):
    """Code that fits the registers.

    Attributes:
        code: Its instructions.
        exits: The temporaries that hold its results.
        origin: The original of each new temporary.
        transfers: How many instructions were added.
    """

    code: list[VirtualInstruction]
    exits: list[int]
    origin: dict[int, int]
    transfers: int


class RegisterBudget(NamedTuple):
    """The registers of a stage, and what it starts with.

    Attributes:
        capacity: The number of registers.
        held: The temporaries that start in registers.
        slots: Those that start in stack slots, by location.
        pinned: Those that are never given up.
        idle: A value that lies unused for this many instructions is given up even without need, since free
            registers spare clears.
    """

    capacity: int
    held: Collection[int]
    slots: Mapping[int, int]
    pinned: Collection[int]
    idle: int | None


class Spiller:
    """Adds spills and reloads, so that a stage fits the registers.

    It follows Belady's rule: when registers run out, give up the value that is needed furthest ahead.
    """

    def __init__(self, budget: RegisterBudget, new_temp: Callable[[], int]) -> None:
        self._capacity, held, slots, self._pinned, idle = budget
        self._idle = idle or _NEVER
        self._new_temp = new_temp
        #: For each original value, the copy of it that is in a register, and the one in a stack slot.
        self._in_register = {value: value for value in held}
        self._in_slot = {value: value for value in slots.values()}
        self._slots = dict(slots)
        self._constants: dict[int, VirtualInstruction] = {}
        self._uses: dict[int, list[int]] = defaultdict(list)
        self._now = 0
        #: Each entry is an instruction and the spills that directly follow it. The first has only spills.
        self._out: list[list[VirtualInstruction]] = [[]]
        self._last_touched: dict[int, int] = dict.fromkeys(held, 0)
        self._origin: dict[int, int] = {}

    def run(self, code: Sequence[VirtualInstruction], exits: Sequence[int]) -> Spilled:
        """The new code, which ends with all of `exits` in registers."""
        for position, sources in enumerate([*(instruction.sources for instruction in code), exits]):
            for value in sources:
                self._uses[value].append(position)
        self._now = -1
        self._release(list(self._in_register))
        self._evict_idle(list(self._in_register))
        for position, instruction in enumerate(code):
            self._now = position
            if instruction.op == "constant":
                self._constants[instruction.result or 0] = instruction
            else:
                self._place(instruction)
        self._now = len(code)
        self._fetch(exits)
        spilled = list(chain(*self._out))
        return Spilled(
            spilled, [self._in_register[value] for value in exits], self._origin, len(spilled) - len(code)
        )

    def _next_use(self, value: int) -> int:
        uses = self._uses[value]
        at = bisect_right(uses, self._now)
        return uses[at] if at < len(uses) else _NEVER

    def _release(self, values: Iterable[int]) -> None:
        for value in values:
            if self._next_use(value) == _NEVER and value not in self._pinned:
                self._in_register.pop(value, None)

    def _evict_idle(self, values: Iterable[int]) -> None:
        for value in values:
            idle = self._next_use(value) - self._now > self._idle
            if idle and value in self._in_register and value not in self._pinned:
                self._evict(value)

    def _copy(self, value: int) -> int:
        temp = self._new_temp()
        self._origin[temp] = value
        return temp

    def _make_room(self, busy: Collection[int]) -> None:
        if len(self._in_register) < self._capacity:
            return

        def distance(value: int) -> int:
            """A value that needs no store is given up a little sooner."""
            free = value in self._in_slot or value in self._constants
            return (self._next_use(value) - self._now) * (3 if free else 2)

        candidates = (value for value in self._in_register if value not in busy and value not in self._pinned)
        self._evict(max(candidates, key=distance))

    def _evict(self, value: int) -> None:
        temp = self._in_register.pop(value)
        if value not in self._in_slot and value not in self._constants:
            self._in_slot[value] = self._copy(value)
            spill = VirtualInstruction("spill", self._in_slot[value], moved=temp, note="spill")
            self._out[self._last_touched[value]].append(spill)

    def _fetch(self, values: Sequence[int]) -> None:
        for value in values:
            if value not in self._in_register:
                self._make_room(values)
                temp = self._in_register[value] = self._copy(value)
                if value in self._constants:
                    self._out.append([replace(self._constants[value], result=temp, rounds=0)])
                else:
                    self._out.append(
                        [VirtualInstruction("reload", temp, moved=self._in_slot[value], note="reload")]
                    )
                self._last_touched[value] = len(self._out) - 1

    def _place(self, instruction: VirtualInstruction) -> None:
        sources = instruction.sources
        result = instruction.result
        # A word for the next stage may take the slot of one that is still needed.
        evicted = self._slots.pop(instruction.target, None) if instruction.target is not None else None
        if evicted is not None and self._next_use(evicted) != _NEVER:
            sources.append(evicted)
            self._fetch(sources)
            if self._in_slot[evicted] == evicted:
                del self._in_slot[evicted]
        self._fetch(sources)
        first, second, moved = (
            None if value is None else self._in_register[value]
            for value in (instruction.first, instruction.second, instruction.moved)
        )
        self._release(sources)
        if instruction.op == "spill":
            assert result is not None and instruction.moved is not None
            self._origin[result] = instruction.moved
            self._in_slot[instruction.moved] = result
        elif result is not None:
            self._make_room(sources)
            self._in_register[result] = result
            sources.append(result)
        self._out.append([replace(instruction, first=first, second=second, moved=moved)])
        self._last_touched.update(dict.fromkeys(sources, len(self._out) - 1))
        self._evict_idle(sources)


def gather_loads(
    code: Sequence[VirtualInstruction], capacity: int, held: Collection[int], kept: Collection[int]
) -> list[VirtualInstruction]:
    """Move each load up behind the last load or store, if a register is free all the way from there.

    `held` start in registers, and `kept` are in registers to the end.
    """
    last_use = {temp: at for at, instruction in enumerate(code) for temp in instruction.sources}
    last_use |= dict.fromkeys(kept, _NEVER)
    live = {temp for temp in held if temp in last_use}
    ordered: list[VirtualInstruction] = []
    since: list[VirtualInstruction] = []  # what has run since the last load or store
    busiest = 0  # the most registers in use during that time
    for at, instruction in enumerate(code):
        live.difference_update(temp for temp in instruction.sources if last_use[temp] == at)
        if instruction.result is not None and instruction.op != "spill":
            live.add(instruction.result)
        if instruction.op not in MEMORY:
            since.append(instruction)
            busiest = max(busiest, len(live))
            continue
        movable = instruction.op in LOADS and ordered and busiest < capacity
        if movable and not any(earlier.result in instruction.sources for earlier in since):
            ordered.append(instruction)
            busiest += 1
        else:
            ordered += [*since, instruction]
            since = []
            busiest = len(live)
    return ordered + since
