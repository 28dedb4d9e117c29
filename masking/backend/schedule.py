"""The final order of a stage's instructions, their registers, and the clears between them.

A beam search walks the code. At each step it may take any ready instruction from a short window, swap
its operands and choose its destination. Where two values would still meet and leak, it pays for a clear.
With no `Hazards` it only avoids stalls and prefers short encodings.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from heapq import nsmallest
from operator import itemgetter
from typing import Any, NamedTuple

from ...core.isa.processor import Port
from ..algebra import variables
from ..circuit import Place, Role
from .hazards import PUBLIC, UNKNOWN, Hazards
from .interface import LOADS, MEMORY, STORES, InstructionSet, Placed, VirtualInstruction
from .latches import Latches, Transitions
from .spilling import conflict

#: A state's cost is its cycles times this, plus its bytes.
CYCLE = 1 << 24
#: The cost of a leak that no clear removes, so that any other way wins.
_HOPELESS = 1000 * CYCLE
_CLEAR = VirtualInstruction("clear", rotation=1, note="clear")
_DUMMY_LOAD = VirtualInstruction("reload", note="clear the load bus")
_COMMUTES = ("xor", "and", "or")


@dataclass(frozen=True)
class Problem:
    """A stage after spilling. Locations are registers, then stack slots."""

    code: Sequence[VirtualInstruction]
    registers: Sequence[int]
    #: The temporary at each location when the stage begins.
    entries: Mapping[int, int]
    #: The temporary that each of these registers must end with, and others that must outlive the stage.
    exits: Mapping[int, int]
    kept: Sequence[int]
    first_spill_slot: int
    #: The temporary that each spill or reload copies.
    origin: Mapping[int, int]
    #: A register that never holds a secret.
    public: int
    #: Whether every other location and every latch is public when the stage begins.
    clean: bool


class ScheduleState(NamedTuple):
    cost: int
    done: int
    holds: tuple[int, ...]
    latches: Latches
    last: Placed | None
    earlier: Any  # a linked list of the instructions before `last`
    scratch: int | None = None  # the number in the public register, if it is known


class _Frontier(NamedTuple):
    """What all states with the same instructions done have in common."""

    live: frozenset[int]
    in_registers: int
    head: int
    runs_left: int


class Scheduler:
    def __init__(self, isa: InstructionSet, problem: Problem, hazards: Hazards | None, strict: bool) -> None:
        self._isa, self._problem, self._hazards, self._code = isa, problem, hazards, problem.code
        self._transitions = hazards and Transitions(hazards, strict)
        self._width, self._window = (12, 20) if hazards else isa.search(len(problem.code))
        self._hints = {temp: register for register, temp in problem.exits.items()}
        self._reads_old, self._reads_memory = (
            {form for form, ports in isa.ports.items() if any(port in pair for pair in ports)}
            for port in (Port.RD, Port.MEMORY)
        )
        self._leftovers = [self._leftover(at) for at in range(problem.first_spill_slot)]
        self._values = {value: value for value in (PUBLIC, *self._leftovers)}
        self._users = dict.fromkeys([*problem.kept, *problem.exits.values()], 1 << len(self._code))
        self._in_slots = {temp for location, temp in problem.entries.items() if location >= isa.slot_base}
        self._needs: list[int] = []
        self._runs: list[int] = []
        self._overwritten: dict[int, int] = {}
        self._analyse()
        self._frontiers: dict[int, _Frontier] = {}
        self._choices: dict[int, list[tuple[int, int]]] = {}

    def _leftover(self, location: int) -> int:
        """What an earlier stage left in one location may be the other share of what it left in the next."""
        return PUBLIC if self._problem.clean or not self._hazards else UNKNOWN - 2 - location

    def _first_content(self, place: Place) -> int:
        """Old round keys are an earlier call's, so their masks hide them from any new value."""
        return UNKNOWN if place.region.role is Role.DATA else PUBLIC

    def _analyse(self) -> None:
        """Finds each instruction's predecessors, its run of loads, and what each store overwrites."""
        defined: dict[int | None, int] = {}
        accesses: dict[int, list[int]] = {}
        contents: dict[Place, int] = {}
        for temp in self._problem.entries.values():
            self._name(temp)
        for at, instruction in enumerate(self._code):
            needs = 0
            for temp in instruction.sources:
                needs |= defined.get(temp, 0)
                self._users[temp] = self._users.get(temp, 0) | 1 << at
            if instruction.result is not None:
                defined[instruction.result] = 1 << at
                self._name(instruction.result)
                self._in_slots.update([instruction.result] * (instruction.op == "spill"))
            if instruction.target is not None and instruction.target in self._problem.entries:
                needs |= self._users.get(self._problem.entries[instruction.target], 0) & (1 << at) - 1
            if place := instruction.place:
                earlier = accesses.setdefault(place.word, [])
                needs |= sum(1 << other for other in earlier if conflict(self._code[other], instruction))
                earlier.append(at)
                self._overwritten[at] = contents.get(place, self._first_content(place))
                contents[place] = self._values[
                    instruction.result or 0 if instruction.moved is None else instruction.moved
                ]
            self._needs.append(needs)
        for at, instruction in enumerate(self._code):
            joins = at and instruction.op in MEMORY and self._code[at - 1].op in MEMORY
            self._runs.append((self._runs[-1] if joins else 0) | (instruction.op in LOADS) << at)
        for at in reversed(range(len(self._code) - 1)):
            if self._code[at].op in MEMORY and self._code[at + 1].op in MEMORY:
                self._runs[at] = self._runs[at + 1]

    def _name(self, temp: int) -> None:
        original = self._problem.origin.get(temp, temp)
        self._values[temp] = self._hazards.value(original) if self._hazards else PUBLIC

    def run(self) -> tuple[list[Placed], set[int]]:
        """The instructions, and the locations that they use."""
        problem = self._problem
        holds = tuple(problem.entries.get(at, leftover) for at, leftover in enumerate(self._leftovers))
        live = frozenset(temp for temp in problem.entries.values() if temp in self._users)
        self._frontiers[0] = _Frontier(live, len(live - self._in_slots), 0, 0)
        rules = len(next(iter(self._isa.ports.values())))
        beam = [ScheduleState(0, 0, holds, Latches.initial(rules, problem.clean), None, None)]
        for _ in self._code:
            beam = self._advance(beam)
        state = min(map(self._finish, beam), key=lambda state: state.cost)
        placed, link = [], (state.last, state.earlier)
        while link[0]:
            placed.append(link[0])
            link = link[1]
        used = {location for one in placed for location in one[1:] if location is not None}
        return placed[::-1], used

    def _advance(self, beam: Sequence[ScheduleState]) -> list[ScheduleState]:
        """The best states one instruction on, ranked by cycles, then by keeping the order, then by size."""
        moves: dict[tuple[int, int], list[tuple[ScheduleState, int, int]]] = {}
        for state in beam:
            for at, done in self._ready(state.done):
                outlook = self._outlook(at, done)
                moves.setdefault(((state.cost + outlook) // CYCLE, done), []).append((state, at, outlook))
        best: dict[object, tuple[tuple[int, int, int], ScheduleState]] = {}
        for bound in sorted(moves):
            if sum(rank < bound for rank, _ in best.values()) >= self._width:
                break
            done = bound[1]
            for state, at, outlook in moves[bound]:
                for new in self._options(state, at, done):
                    key = done, new.latches.operands, new.latches.result, new.last and new.last.result
                    cycles, size = divmod(new.cost + outlook, CYCLE)
                    if key not in best or (cycles, done, size) < best[key][0]:
                        best[key] = (cycles, done, size), new
        return [state for _, state in nsmallest(self._width, best.values(), key=itemgetter(0))]

    # Which instructions may come next

    def _frontier(self, before: int, at: int) -> _Frontier:
        done = before | 1 << at
        if done not in self._frontiers:
            (live, count, head, runs), instruction = self._frontiers[before], self._code[at]
            ended = {temp for temp in instruction.sources if not self._users[temp] & ~done}
            begun = {temp for temp in [instruction.result] if temp is not None and temp in self._users}
            count += len(begun - self._in_slots) - len(ended - self._in_slots)
            while done >> head & 1:
                head += 1
            runs -= instruction.op in LOADS and not self._runs[at] & ~done
            self._frontiers[done] = _Frontier(live - ended | begun, count, head, runs)
        return self._frontiers[done]

    def _ready(self, done: int) -> list[tuple[int, int]]:
        """Each candidate, and what is done after it. None may leave too few registers for those it passes."""
        if done not in self._choices:
            head = self._frontiers[done].head
            waiting = [
                at for at in range(head, min(head + self._window, len(self._code))) if not done >> at & 1
            ]
            self._choices[done] = [
                (at, done | 1 << at)
                for passed, at in enumerate(waiting)
                if self._fits(done, [at, *waiting[:passed]]) and (not passed or self._run_fits(at, done))
            ]
        return self._choices[done]

    def _run_fits(self, at: int, done: int) -> bool:
        """A run of loads may start early only if all of it can."""
        rest = self._runs[at] & ~done
        if not rest or self._code[at].op not in LOADS:
            return True
        head = self._frontiers[done].head
        passed = [other for other in range(head, rest.bit_length()) if not done >> other & 1]
        return self._fits(done, [at, *sorted(variables(rest)), *passed])

    def _fits(self, done: int, order: Sequence[int]) -> bool:
        for at in dict.fromkeys(order):
            if self._needs[at] & ~done or self._frontier(done, at).in_registers > len(
                self._problem.registers
            ):
                return False
            done |= 1 << at
        return True

    def _outlook(self, at: int, done: int) -> int:
        """Each unfinished run of loads will stall once more, unless it is under way."""
        return CYCLE * (self._frontiers[done].runs_left - bool(self._runs[at] & ~done))

    # Placing one instruction

    def _options(self, state: ScheduleState, at: int, done: int) -> Iterator[ScheduleState]:
        instruction, index = self._code[at], state.holds.index
        first, second, moved = (
            None if temp is None else index(temp)
            for temp in (instruction.first, instruction.second, instruction.moved)
        )
        free = self._free(state, instruction, self._frontiers[done].live)
        yield self._best(state, at, done, Placed(instruction, None, first, second, moved), free)
        if instruction.op in _COMMUTES and second is not None and not instruction.rotation:
            yield self._best(state, at, done, Placed(instruction, None, second, first, moved), free)

    def _free(
        self, state: ScheduleState, instruction: VirtualInstruction, live: frozenset[int]
    ) -> Sequence[int | None]:
        """Possible destinations, best first."""
        holds = state.holds
        if instruction.result is None or instruction.target is not None:
            return [instruction.target]
        if instruction.op == "spill":
            return [
                *(at for at in range(self._problem.first_spill_slot, len(holds)) if holds[at] not in live),
                len(holds),
            ]
        free = [register for register in self._problem.registers if holds[register] not in live]
        if (hint := self._hints.get(instruction.result)) in free:
            return [hint, *free]
        return free

    def _best(
        self, state: ScheduleState, at: int, done: int, placed: Placed, free: Sequence[int | None]
    ) -> ScheduleState:
        instruction, _, first, second, moved = placed
        own = first if first is not None or self._isa.rotates else second
        if (
            own in free
            and instruction.op not in MEMORY
            and free[0] != self._hints.get(instruction.result or 0)
        ):
            free = [own, *free]  # in place, which may have a short encoding
        holds, harmless = state.holds, self._hazards and self._hazards.harmless
        result = free[0]
        if harmless and instruction.result is not None:
            new = self._values[instruction.result]
            safe = (r for r in free if r is not None and harmless(self._held(holds, r), new))
            result = next(safe, None)
            if result is None:
                result = next((r for r in free if r not in (first, second)), free[0])
            elif instruction.op in LOADS:
                # A wide load may put the old destination on an operand latch, so the choice matters more.
                found = self._issue(state, Placed(instruction, result, first, second, moved), done)
                for other in safe:
                    if found.earlier[0] is state.last:
                        break
                    tried = self._issue(state, Placed(instruction, other, first, second, moved), done)
                    found = min(found, tried, key=lambda state: state.cost)
                return found
        return self._issue(
            state, Placed(instruction, result, first, second, moved), done, self._overwritten.get(at, PUBLIC)
        )

    def _held(self, holds: tuple[int, ...], location: int | None) -> int:
        if location is None or location == self._problem.public:
            return PUBLIC
        return self._values[holds[location]] if location < len(holds) else self._leftover(location)

    def _issue(
        self, state: ScheduleState, placed: Placed, done: int, in_memory: int = PUBLIC
    ) -> ScheduleState:
        """Append an instruction, after whatever clears it needs."""
        form, size = self._isa.encoding(placed)
        latches = state.latches
        if self._hazards:
            latches, alu, memory = self._pass(state, placed, form, in_memory)
            if memory:
                state, in_memory = self._clear_memory(state, placed, in_memory), PUBLIC
                latches, alu, _ = self._pass(state, placed, form, in_memory)
            if alu:
                state = self._clear(state, placed)
                latches, alu, _ = self._pass(state, placed, form, in_memory)
                size += _HOPELESS * alu
        return self._append(state, placed, done, latches, size)

    def _append(
        self, state: ScheduleState, placed: Placed, done: int, latches: Latches, cost: int
    ) -> ScheduleState:
        holds, at, temp = state.holds, placed.result, placed.instruction.result
        if at is not None:
            holds = (*holds[:at], PUBLIC if temp is None else temp, *holds[at + 1 :])
        cost += state.cost + CYCLE * self._isa.stall(state.last, placed)
        return ScheduleState(cost, done, holds, latches, placed, (state.last, state.earlier), state.scratch)

    def _pass(
        self, state: ScheduleState, placed: Placed, form: str, in_memory: int
    ) -> tuple[Latches, bool, bool]:
        """The latches afterwards, and whether the data path and the memory path would leak."""
        assert self._hazards and self._transitions
        (instruction, result, first, second, moved), holds = placed, state.holds
        (operands, last_result, shifter, loaded, stored, bus), harmless = (
            state.latches,
            self._hazards.harmless,
        )
        a, b, old = self._held(holds, first), self._held(holds, second), self._held(holds, result)
        new = PUBLIC if instruction.result is None else self._values[instruction.result]
        if instruction.op in STORES:
            old, new = in_memory if result is None else old, self._held(holds, moved)
        third = PUBLIC if form not in self._reads_old else new if instruction.op in STORES else old
        word = PUBLIC if form not in self._reads_memory else old if instruction.op in STORES else new
        operands, fine = self._transitions.drive(operands, form, self._isa.ports[form], a, b, third, word)
        if instruction.op in STORES:
            quiet = harmless(stored, new) and harmless(bus, new) and harmless(old, new)
            return Latches(operands, last_result, shifter, loaded, new, new), not fine, not quiet
        fine = fine and harmless(old, new)
        if instruction.op in LOADS:
            quiet = harmless(loaded, new) and harmless(bus, new)
            return Latches(operands, last_result, shifter, new, stored, new), not fine, not quiet
        if instruction.rotation:
            before = shifter
            shifter = (
                new
                if self._isa.two_address or not self._isa.rotates
                else self._hazards.shifted(b, instruction.rotation)
            )
            fine = fine and harmless(before, shifter)
        return (
            Latches(operands, new, shifter, loaded, stored, bus),
            not (fine and harmless(last_result, new)),
            False,
        )

    def _clear(self, state: ScheduleState, placed: Placed) -> ScheduleState:
        """One instruction clears the data path's latches and, if it is no operand, the destination."""
        result = None if placed.instruction.op in STORES or placed.result in placed[2:] else placed.result
        clear = Placed(_CLEAR, result, self._problem.public, self._problem.public)
        return self._append(state, clear, state.done, state.latches.cleared(), CYCLE + 4)

    def _clear_memory(self, state: ScheduleState, placed: Placed, in_memory: int) -> ScheduleState:
        """Load a public word into the destination, or store one where the share is about to go."""
        instruction, public = placed.instruction, self._problem.public
        if instruction.op in STORES:
            wipe = replace(instruction, result=None, note="clear the store bus and the word")
            dummy = Placed(wipe, placed.result, placed.first, None, public)
        elif (
            placed.result == placed.first
        ):  # that pointer is still needed, so the public register reloads itself
            saved = Placed(
                VirtualInstruction("spill", note="clear the store bus"), self._isa.slot_base, moved=public
            )
            state = self._issue(state._replace(cost=state.cost + CYCLE), saved, state.done)
            dummy = Placed(_DUMMY_LOAD, public, moved=self._isa.slot_base)
        else:
            dummy = Placed(_DUMMY_LOAD, placed.result, moved=self._isa.slot_base)
        after = self._issue(state, dummy, state.done, in_memory)
        if dummy.result == public:
            after = after._replace(holds=state.holds)
        return after._replace(cost=after.cost + CYCLE)

    def _finish(self, state: ScheduleState) -> ScheduleState:
        """Move the words that the next stage takes into its registers."""
        problem = self._problem
        moves = {to: state.holds.index(temp) for to, temp in problem.exits.items() if state.holds[to] != temp}
        while moves:
            to = next((to for to in moves if to not in moves.values()), None)
            if to is None:  # a cycle, so one word waits elsewhere
                source = next(iter(moves))
                to = next(r for r in problem.registers if r not in problem.exits and r != problem.public)
                moves = {other: to if held == source else held for other, held in moves.items()}
            else:
                source = moves.pop(to)
            move = Placed(
                VirtualInstruction("move", state.holds[source], note="for the next stage"), to, second=source
            )
            state = self._issue(state._replace(cost=state.cost + CYCLE), move, state.done)
        return state
