"""Fitting a stage into the registers: what is spilled, and how loads are gathered into runs.

A load costs two cycles alone but one after another load or store, so runs matter as much as counts.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from ..circuit import Role
from .interface import LOADS, MEMORY, STORES, VirtualInstruction

_NEVER = 1 << 30


def conflict(a: VirtualInstruction, b: VirtualInstruction) -> bool:
    """Whether two instructions must keep their order because of memory. Blocks may be processed in place."""
    if a.place is None or b.place is None or "store" not in (a.op, b.op):
        return False
    alias = a.place.region == b.place.region or a.place.region.role is b.place.region.role is Role.DATA
    return alias and a.place.word == b.place.word


def _constants(loads: Iterable[VirtualInstruction]) -> list[int | None]:
    return [load.result for load in loads if load.place and load.place.region.role is Role.TABLE]


def prune(code: Sequence[VirtualInstruction], kept: Iterable[int]) -> list[VirtualInstruction]:
    """Drop what nothing uses, and delay each load until it is needed.

    A constant from a table comes sooner if it can then part two shares on the bus.
    """
    needed, useful = set(kept), []
    for instruction in reversed(code):
        if instruction.op in STORES or instruction.result in needed:
            needed.update(instruction.sources)
            useful.append(instruction)
    ordered: list[VirtualInstruction] = []
    waiting: dict[int | None, VirtualInstruction] = {}
    share = None
    for instruction in reversed(useful):
        if instruction.op == "load":
            waiting[instruction.result] = instruction
            continue
        due = [*instruction.sources]
        if instruction.op == "store":
            due += [load.result or 0 for load in waiting.values() if conflict(load, instruction)]
        for load in [waiting.pop(temp) for temp in due if temp in waiting]:
            if {share, load.share} == {0, 1}:
                ordered += [waiting.pop(temp) for temp in _constants(waiting.values())[:1]]
            ordered.append(load)
            share = load.share
        ordered.append(instruction)
    return [*ordered, *waiting.values()]


class Spiller:
    """Belady's rule: when registers run out, give up the value that is needed furthest ahead.

    `held` are the temporaries that start in registers, and `slots` those that start in stack slots, by
    location. A value that lies `idle` for that many instructions is given up even without need, since free
    registers spare clears. `pinned` are never evicted. `origin` maps each new temporary to its original.
    """

    def __init__(
        self,
        capacity: int,
        held: Collection[int],
        slots: Mapping[int, int],
        pinned: Collection[int],
        new_temp: Callable[[], int],
        idle: int | None = None,
    ) -> None:
        self._idle = idle or _NEVER
        self._capacity, self._pinned, self._new_temp = capacity, pinned, new_temp
        self._in_register = {value: value for value in held}
        self._in_slot = {value: value for value in slots.values()}
        self._slots = dict(slots)
        self._constants: dict[int, VirtualInstruction] = {}
        self._uses: dict[int, list[int]] = defaultdict(list)
        self._now = 0
        #: Each entry is an instruction and the spills that directly follow it. The first has only spills.
        self._out: list[list[VirtualInstruction]] = [[]]
        self._last_touched: dict[int, int] = dict.fromkeys(held, 0)
        self.origin: dict[int, int] = {}

    def run(
        self, code: Sequence[VirtualInstruction], exits: Sequence[int]
    ) -> tuple[list[VirtualInstruction], list[int]]:
        """The new code, and the temporaries that hold `exits`, all in registers at the end."""
        for position, sources in enumerate([*(instruction.sources for instruction in code), exits]):
            for value in sources:
                self._uses[value].append(position)
        self._now = -1
        self._release(list(self._in_register))
        self._evict_idle(list(self._in_register))
        for self._now, instruction in enumerate(code):
            if instruction.op == "constant":
                self._constants[instruction.result or 0] = instruction
            else:
                self._place(instruction)
        self._now = len(code)
        self._fetch(exits)
        return [one for entry in self._out for one in entry], [self._in_register[value] for value in exits]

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
        self.origin[temp] = value
        return temp

    def _make_room(self, busy: Collection[int]) -> None:
        if len(self._in_register) < self._capacity:
            return

        def worth(value: int) -> int:
            """A value that needs no store is given up a little sooner."""
            free = value in self._in_slot or value in self._constants
            return (self._next_use(value) - self._now) * (3 if free else 2)

        self._evict(max((v for v in self._in_register if v not in busy and v not in self._pinned), key=worth))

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
        sources, result = instruction.sources, instruction.result
        # A word for the next stage may take the slot of one that is still needed.
        evicted = self._slots.pop(instruction.target, None) if instruction.target is not None else None
        if evicted is not None and self._next_use(evicted) != _NEVER:
            self._fetch(sources := [*sources, evicted])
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
            self.origin[result] = instruction.moved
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
    busiest = 0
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
            since, busiest = [], len(live)
    return ordered + since
