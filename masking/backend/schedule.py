"""The scheduler, which gives a stage's instructions their order, their registers and the clears between them.

A clear is a dummy instruction that overwrites a latch with a public value, so that two secrets never meet.

A beam search walks the code. At each step it may take any ready instruction from a short window, swap
its operands and choose its destination. Where two values would still meet and leak, it pays for a clear.
With no `Hazards` it only avoids stalls and prefers short encodings.

A set of instructions, such as `done`, is an integer whose bit i stands for instruction i of the code.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from heapq import nsmallest
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from ...core.leakage.effects import NARROW_READS, Effect, Signal
from ..algebra import variables
from ..circuit import Place, Role
from .hazards import PUBLIC, UNKNOWN, Hazards
from .interface import LOADS, MEMORY, STORES, InstructionSet, Placed, SearchSize, VirtualInstruction
from .latches import Latches, Prediction
from .signals import Predictor
from .spilling import conflict

#: A state's cost is its cycles times this, plus its bytes.
CYCLE = 1 << 24
#: The cost of a leak that no clear removes, so that any other way wins.
_HOPELESS = 1000 * CYCLE
_CLEAR = VirtualInstruction("clear", rotation=1, note="clear")
_DUMMY_LOAD = VirtualInstruction("reload", note="clear the load bus")
_REWRITE = VirtualInstruction("rewrite", rotation=1, note="clear the write port too")
#: Some latches need a clear of their own, and one instruction may need that many.
_MOST_CLEARS = 6
#: A dummy load or store cures leaks of the first signals, and a 32-bit encoding may cure those of the second.
_BUSES, _PORTS = frozenset({Signal.LOADED, Signal.STORED}), frozenset(NARROW_READS)
_UNFOLLOWED = Latches(operands=(), held=())
_COMMUTES = ("xor", "and", "or")
_HARDENING_SEARCH = SearchSize(beam=12, window=20)


@dataclass(frozen=True)
class Problem:
    """A stage after spilling, ready to be scheduled. Locations are registers, then stack slots."""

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
    """A partial schedule, and the processor's state at its end."""

    cost: int
    #: The set of instructions that have been placed.
    done: int
    #: The temporary at each location.
    holds: tuple[int, ...]
    latches: Latches
    last: Placed | None
    #: The instructions before `last`, as a linked list of pairs, which states share.
    earlier: Any
    #: The number in the public register, if it is known.
    scratch: int | None = None

    def with_extra_cycle(self) -> ScheduleState:
        """Every schedule has one instruction for each step. Any further one is paid for with this."""
        return self._replace(cost=self.cost + CYCLE)


class _Frontier(NamedTuple):
    """What all states with the same instructions done have in common."""

    #: The temporaries that are still needed, and how many of them are in registers.
    live: frozenset[int]
    in_registers: int
    #: The first instruction that is not done.
    head: int
    #: Minus the number of runs of loads that are finished. Only differences between states matter.
    runs_left: int


class Scheduler:
    """The beam search for one stage."""

    def __init__(
        self, isa: InstructionSet, problem: Problem, hazards: Hazards | None, effects: tuple[Effect, ...]
    ) -> None:
        self._isa = isa
        self._problem = problem
        self._code = problem.code
        self._hazards = hazards
        self._predictor = Predictor(isa, hazards, effects) if hazards else None
        self._width, self._window = _HARDENING_SEARCH if hazards else isa.search(len(problem.code))
        self._exit_registers = {temp: register for register, temp in problem.exits.items()}
        self._leftovers = [self._leftover(at) for at in range(problem.first_spill_slot)]
        #: The number by which `Hazards` knows what each temporary holds.
        self._values = {value: value for value in (PUBLIC, *self._leftovers)}
        #: The set of instructions that read each temporary. One past the end reads all that must be kept.
        self._users = dict.fromkeys([*problem.kept, *problem.exits.values()], 1 << len(self._code))
        self._in_slots = {temp for location, temp in problem.entries.items() if location >= isa.slot_base}
        #: For each instruction, the set of those that must come before it.
        self._needs: list[int] = []
        #: For each load or store, the value that is in its word of memory beforehand.
        self._overwritten: dict[int, int] = {}
        self._find_dependencies()
        self._runs = self._find_runs()
        self._frontiers: dict[int, _Frontier] = {}
        self._choices: dict[int, list[tuple[int, int]]] = {}

    def _leftover(self, location: int) -> int:
        """The value that an earlier stage left at a location.

        Each gets a number of its own, since it may be the other share of what was left in the next.
        """
        if self._problem.clean or not self._hazards or location == self._isa.slot_base:
            return PUBLIC
        return UNKNOWN - 2 - location  # the latches have the first two

    def _first_content(self, place: Place) -> int:
        """Old round keys are an earlier call's, so their masks hide them from any new value."""
        return UNKNOWN if place.region.role is Role.DATA else PUBLIC

    def _find_dependencies(self) -> None:
        """Find each instruction's predecessors, each temporary's users, and what each store overwrites."""
        entries = self._problem.entries
        writers: dict[int, int] = {}
        accesses: dict[int, list[int]] = {}
        contents: dict[Place, int] = {}
        for temp in entries.values():
            self._note_value(temp)
        for at, instruction in enumerate(self._code):
            this = 1 << at
            needs = 0
            for temp in instruction.sources:
                needs |= writers.get(temp, 0)
                self._users[temp] = self._users.get(temp, 0) | this
            if instruction.result is not None:
                writers[instruction.result] = this
                self._note_value(instruction.result)
                if instruction.op == "spill":
                    self._in_slots.add(instruction.result)
            if instruction.target is not None and instruction.target in entries:
                # It overwrites a word that the stage began with, so that word's earlier users go first.
                needs |= self._users.get(entries[instruction.target], 0) & (this - 1)
            if place := instruction.place:
                earlier = accesses.setdefault(place.word, [])
                needs |= sum(1 << other for other in earlier if conflict(self._code[other], instruction))
                earlier.append(at)
                self._overwritten[at] = contents.get(place, self._first_content(place))
                transferred = instruction.result if instruction.moved is None else instruction.moved
                assert transferred is not None
                contents[place] = self._values[transferred]
            self._needs.append(needs)

    def _find_runs(self) -> list[int]:
        """For each instruction, the set of loads in its unbroken run of loads and stores."""
        runs: list[int] = []
        for _, group in groupby(range(len(self._code)), lambda at: self._code[at].op in MEMORY):
            members = list(group)
            loads = sum(1 << at for at in members if self._code[at].op in LOADS)
            runs += [loads] * len(members)
        return runs

    def _note_value(self, temp: int) -> None:
        original = self._problem.origin.get(temp, temp)
        self._values[temp] = self._hazards.value(original) if self._hazards else PUBLIC

    def run(self) -> tuple[list[Placed], set[int]]:
        """The instructions, and the locations that they use."""
        problem = self._problem
        holds = tuple(problem.entries.get(at, leftover) for at, leftover in enumerate(self._leftovers))
        live = frozenset(temp for temp in problem.entries.values() if temp in self._users)
        self._frontiers[0] = _Frontier(live, len(live - self._in_slots), 0, 0)
        latches = self._predictor.initial(known=problem.clean) if self._predictor else _UNFOLLOWED
        beam = [ScheduleState(cost=0, done=0, holds=holds, latches=latches, last=None, earlier=None)]
        for _ in self._code:
            beam = self._advance(beam)
        best = min(map(self._finish, beam), key=lambda state: state.cost)

        backwards = []
        placed, earlier = best.last, best.earlier
        while placed:
            backwards.append(placed)
            placed, earlier = earlier
        used = {at for placed in backwards for at in (placed.result, *placed.sources) if at is not None}
        return backwards[::-1], used

    def _advance(self, beam: Sequence[ScheduleState]) -> list[ScheduleState]:
        """The best states one instruction on, ranked by cycles, then by keeping the order, then by size."""
        # Placing an instruction is slow, so the moves are tried in the order of the best rank they could get.
        moves: dict[tuple[int, int], list[tuple[ScheduleState, int, int]]] = {}
        for state in beam:
            for at, done in self._ready(state.done):
                stalls_ahead = self._stalls_ahead(at, done)
                moves.setdefault(((state.cost + stalls_ahead) // CYCLE, done), []).append(
                    (state, at, stalls_ahead)
                )
        best: dict[object, tuple[tuple[int, int, int], ScheduleState]] = {}
        for bound in sorted(moves):
            if sum(rank < bound for rank, _ in best.values()) >= self._width:
                break
            done = bound[1]
            for state, at, stalls_ahead in moves[bound]:
                for new in self._ways_to_place(state, at, done):
                    # States that agree on these are so alike that only the best is kept.
                    key = done, new.latches.operands, self._last_result(new), new.last and new.last.result
                    cycles, size = divmod(new.cost + stalls_ahead, CYCLE)
                    if key not in best or (cycles, done, size) < best[key][0]:
                        best[key] = (cycles, done, size), new
        return [state for _, state in nsmallest(self._width, best.values(), key=itemgetter(0))]

    def _last_result(self, state: ScheduleState) -> int:
        return self._predictor.latched(state.latches, Signal.RESULT) if self._predictor else PUBLIC

    # Which instructions may come next

    def _frontier(self, before: int, at: int) -> _Frontier:
        """The frontier after the set `before` and then the instruction `at`."""
        done = before | (1 << at)
        if done not in self._frontiers:
            live, in_registers, head, runs_left = self._frontiers[before]
            instruction = self._code[at]
            ended = {temp for temp in instruction.sources if not self._users[temp] & ~done}
            begun = set()
            if instruction.result is not None and instruction.result in self._users:
                begun.add(instruction.result)
            in_registers += len(begun - self._in_slots) - len(ended - self._in_slots)
            while (done >> head) & 1:
                head += 1
            if instruction.op in LOADS and not self._runs[at] & ~done:
                runs_left -= 1
            self._frontiers[done] = _Frontier((live - ended) | begun, in_registers, head, runs_left)
        return self._frontiers[done]

    def _ready(self, done: int) -> list[tuple[int, int]]:
        """Each candidate, and what is done after it. None may leave too few registers for those it passes."""
        if done not in self._choices:
            head = self._frontiers[done].head
            waiting = [
                at for at in range(head, min(head + self._window, len(self._code))) if not (done >> at) & 1
            ]
            self._choices[done] = [
                (at, done | (1 << at))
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
        passed = [other for other in range(head, rest.bit_length()) if not (done >> other) & 1]
        return self._fits(done, [at, *sorted(variables(rest)), *passed])

    def _fits(self, done: int, order: Sequence[int]) -> bool:
        """Whether these instructions can come next in this order, with enough registers."""
        for at in dict.fromkeys(order):
            if self._needs[at] & ~done:
                return False
            if self._frontier(done, at).in_registers > len(self._problem.registers):
                return False
            done |= 1 << at
        return True

    def _stalls_ahead(self, at: int, done: int) -> int:
        """Each unfinished run of loads will stall once more, unless it is under way."""
        stalls = self._frontiers[done].runs_left
        if self._runs[at] & ~done:
            stalls -= 1
        return CYCLE * stalls

    # Placing one instruction

    def _ways_to_place(self, state: ScheduleState, at: int, done: int) -> Iterator[ScheduleState]:
        """The states after the instruction `at`, with its operands in either order."""
        instruction = self._code[at]
        first, second, moved = (
            None if temp is None else state.holds.index(temp)
            for temp in (instruction.first, instruction.second, instruction.moved)
        )
        free = self._destinations(state, instruction, self._frontiers[done].live)
        yield self._choose_destination(state, at, done, Placed(instruction, None, first, second, moved), free)
        if instruction.op in _COMMUTES and second is not None and not instruction.rotation:
            yield self._choose_destination(
                state, at, done, Placed(instruction, None, second, first, moved), free
            )

    def _destinations(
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
        if (hint := self._exit_registers.get(instruction.result)) in free:
            return [hint, *free]
        return free

    def _choose_destination(
        self, state: ScheduleState, at: int, done: int, placed: Placed, free: Sequence[int | None]
    ) -> ScheduleState:
        """Place an instruction, with the destination among `free` that needs the fewest clears."""
        instruction, _, first, second, moved, _ = placed
        in_place = second if first is None and not self._isa.rotates else first
        if (
            in_place in free
            and instruction.op not in MEMORY
            and free[0] != self._exit_registers.get(instruction.result or 0)
        ):
            free = [in_place, *free]  # which may have a short encoding
        result = free[0]
        if self._hazards and instruction.result is not None:
            harmless = self._hazards.harmless
            written = self._values[instruction.result]
            safe = (to for to in free if to is not None and harmless(self._held(state.holds, to), written))
            result = next(safe, None)
            if result is None:  # it needs a clear, which can wipe the destination unless that is an operand
                result = next((to for to in free if to not in (first, second)), free[0])
            elif instruction.op in LOADS:
                # A wide load may put the old destination on an operand latch, so the choice matters more.
                best = self._issue(state, Placed(instruction, result, first, second, moved), done)
                for other in safe:
                    needed_no_clear = best.earlier[0] is state.last
                    if needed_no_clear:
                        break
                    tried = self._issue(state, Placed(instruction, other, first, second, moved), done)
                    if tried.cost < best.cost:
                        best = tried
                return best
        return self._issue(
            state, Placed(instruction, result, first, second, moved), done, self._overwritten.get(at, PUBLIC)
        )

    def _held(self, holds: tuple[int, ...], location: int | None) -> int:
        """The value at a location."""
        if location is None or location == self._problem.public:
            return PUBLIC
        return self._values[holds[location]] if location < len(holds) else self._leftover(location)

    def _issue(
        self, state: ScheduleState, placed: Placed, done: int, in_memory: int = PUBLIC
    ) -> ScheduleState:
        """Append an instruction, after whatever clears it needs. `in_memory` is what a store overwrites."""
        if not self._predictor:
            return self._append(state, placed, done, state.latches)
        if self._isa.has_two_widths and self._isa.sets_flags(placed, self._isa.encoding(placed)[1]):
            placed = placed._replace(wide=True)  # which keeps every share out of the flags
        prediction = self._predict(state, placed, in_memory)
        if prediction.leaks:
            state, placed, prediction = self._cure(state, placed, in_memory, prediction)
        if prediction.leaks:
            state = state._replace(cost=state.cost + _HOPELESS)
        return self._append(state, placed, done, prediction.latches)

    def _cure(
        self, state: ScheduleState, placed: Placed, in_memory: int, prediction: Prediction
    ) -> tuple[ScheduleState, Placed, Prediction]:
        """Widen an instruction that would leak, or put clears before it."""
        if prediction.leaks & _BUSES and placed.instruction.op in MEMORY:
            state = self._clear_memory(state, placed, in_memory)
            in_memory = PUBLIC
            prediction = self._predict(state, placed, in_memory)
        if prediction.leaks & _PORTS and not placed.wide:
            wide = placed._replace(wide=True)
            if not (widened := self._predict(state, wide, in_memory)).leaks:
                return state, wide, widened
        for _ in range(_MOST_CLEARS):
            if not prediction.leaks:
                break
            state = self._clear(state, placed, prediction.leaks)
            prediction = self._predict(state, placed, in_memory)
        return state, placed, prediction

    def _append(self, state: ScheduleState, placed: Placed, done: int, latches: Latches) -> ScheduleState:
        holds = state.holds
        temp = placed.instruction.result
        if (at := placed.result) is not None and (temp is not None or at != self._problem.public):
            holds = (*holds[:at], PUBLIC if temp is None else temp, *holds[at + 1 :])
        cost = state.cost + self._isa.encoding(placed)[1] + CYCLE * self._isa.stall(state.last, placed)
        return ScheduleState(cost, done, holds, latches, placed, (state.last, state.earlier), state.scratch)

    def _predict(self, state: ScheduleState, placed: Placed, in_memory: int) -> Prediction:
        """What an instruction would leave in the latches, and whether a transition would leak."""
        assert self._predictor
        instruction, held = placed.instruction, partial(self._held, state.holds)
        if instruction.op in STORES:
            goes_to_a_buffer = placed.result is None  # and not to a stack slot
            old, new = in_memory if goes_to_a_buffer else held(placed.result), held(placed.moved)
        else:
            old = held(placed.result)
            new = PUBLIC if instruction.result is None else self._values[instruction.result]
        return self._predictor.predict(state.latches, placed, held, old, new)

    def _clear(self, state: ScheduleState, placed: Placed, leaks: frozenset[Signal]) -> ScheduleState:
        """One instruction clears the data path's latches and, if it is no operand, the destination."""
        public = self._problem.public
        if placed.instruction.op not in STORES and placed.result not in placed.sources:
            clear = Placed(_CLEAR, placed.result, public, public)
        elif Signal.WRITTEN in leaks:
            clear = Placed(_REWRITE, public, public, public)
        else:
            clear = Placed(_CLEAR, None, public, public)
        after = self._predict(state, clear, PUBLIC).latches
        return self._append(state.with_extra_cycle(), clear, state.done, after)

    def _clear_memory(self, state: ScheduleState, placed: Placed, in_memory: int) -> ScheduleState:
        """Load a public word into the destination, or store one where the share is about to go."""
        public = self._problem.public
        if placed.instruction.op in STORES:
            wipe = replace(placed.instruction, result=None, note="clear the store bus and the word")
            dummy = Placed(wipe, placed.result, placed.first, moved=public)
        elif placed.result == placed.first:
            # The destination holds the pointer, which is still needed. So the public register reloads itself.
            saved = Placed(
                VirtualInstruction("spill", note="clear the store bus"), self._isa.slot_base, moved=public
            )
            state = self._issue(state.with_extra_cycle(), saved, state.done)
            dummy = Placed(_DUMMY_LOAD, public, moved=self._isa.slot_base)
        else:
            dummy = Placed(_DUMMY_LOAD, placed.result, moved=self._isa.slot_base)
        after = self._issue(state, dummy, state.done, in_memory)
        if dummy.result == public:
            after = after._replace(holds=state.holds)
        return after.with_extra_cycle()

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
            state = self._issue(state.with_extra_cycle(), move, state.done)
        return state
