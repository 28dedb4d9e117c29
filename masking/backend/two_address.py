"""The scheduler for ARMv6-M, whose instructions overwrite their first operand and reach eight registers.

One step of the search may become several instructions: a copy, a number put in the public register, and
the operation. Each passes through the latches on its own. The high registers serve as quick stack slots.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from ..circuit import Place
from .hazards import PUBLIC, UNKNOWN
from .interface import LOADS, STORES, Placed, VirtualInstruction
from .latches import Latches
from .schedule import CYCLE, Scheduler, ScheduleState

HIGH_REGISTERS = (12, 8, 9, 10, 11)
BINARY = ("xor", "reveal", "and", "and-not", "or")
_CLEAR = VirtualInstruction("clear", note="clear")
_STIR = VirtualInstruction("rotate", rotation=1, note="clear the shifter")
_WIPE = VirtualInstruction("move", note="clear")
_DUMMY_LOAD = VirtualInstruction("literal", note="clear the load bus")
#: Unknown words of memory are numbered from here down, past those of the stack.
_UNKNOWN_MEMORY = UNKNOWN - (1 << 16)


class TwoAddressScheduler(Scheduler):
    def _first_content(self, place: Place) -> int:
        """A store shows the old word on a latch, where it may meet its own other share."""
        return _UNKNOWN_MEMORY - 4 * place.word - list(self._regions).index(place.region)

    @cached_property
    def _regions(self) -> dict[object, None]:
        return dict.fromkeys(one.place.region for one in self._code if one.place)

    def _run_fits(self, at: int, done: int) -> bool:
        return True

    def _outlook(self, at: int, done: int) -> int:
        return 0

    @cached_property
    def _quick(self) -> set[int | None]:
        """The spills that get a high register: those that are reloaded most often for their length."""
        spans = []
        for at, one in enumerate(self._code):
            if one.op == "spill" and one.target is None:
                users = self._users.get(one.result or 0, 0)
                span = range(at, max(users.bit_length(), at + 1))
                spans.append((len(span) / (1 + users.bit_count()), at, span, one.result))
        taken, chosen = [0] * (len(self._code) + 1), set()
        for _, _, span, temp in sorted(spans):
            if all(taken[at] < len(HIGH_REGISTERS) for at in span):
                taken[span.start : span.stop] = [count + 1 for count in taken[span.start : span.stop]]
                chosen.add(temp)
        return chosen

    def _free(
        self, state: ScheduleState, instruction: VirtualInstruction, live: frozenset[int]
    ) -> Sequence[int | None]:
        if instruction.result in self._quick and (
            high := [register for register in HIGH_REGISTERS if state.holds[register] not in live]
        ):
            return high
        return super()._free(state, instruction, live)

    def _best(
        self, state: ScheduleState, at: int, done: int, placed: Placed, free: Sequence[int | None]
    ) -> ScheduleState:
        if placed.instruction.op == "rotate" and placed.second in free:
            free = [placed.second, *free]
        return super()._best(state, at, done, placed, free)

    # From one step to instructions

    def _issue(
        self, state: ScheduleState, placed: Placed, done: int, in_memory: int = PUBLIC
    ) -> ScheduleState:
        instruction = placed.instruction
        hazards, public = self._hazards if instruction.rotation else None, self._problem.public
        if hazards and not hazards.harmless(state.latches.shifter, self._values[instruction.result or 0]):
            state = self._extra(state, Placed(_STIR, public, second=public))
        *before, last = self._expand(placed, state)
        for part in before:
            state = self._extra(state, part)
        return super()._issue(state, last, done, in_memory)

    def _extra(self, state: ScheduleState, placed: Placed, in_memory: int = PUBLIC) -> ScheduleState:
        """An instruction beyond the one that each step must have."""
        state = super()._issue(state._replace(cost=state.cost + CYCLE), placed, state.done, in_memory)
        if placed.result != self._problem.public:
            return state
        number = placed.instruction.immediate
        return state._replace(scratch=number if isinstance(number, int) else None)

    def _expand(self, placed: Placed, state: ScheduleState) -> Iterator[Placed]:
        instruction, result, first, second, moved = placed
        op, public = instruction.op, self._problem.public
        if op in BINARY and result == second != first:
            if op == "and-not":
                yield Placed(replace(instruction, op="not", result=instruction.second), result, second=second)
                instruction = replace(instruction, op="and")
            yield Placed(instruction, result, second, first)
        elif op in BINARY:
            yield from self._copy(instruction, result, first, state)
            yield Placed(instruction, result, result, second)
        elif op == "rotate":
            yield from self._copy(instruction, result, second, state)
            yield from self._in_scratch(instruction, instruction.rotation, state)
            yield Placed(instruction, result, second=result)
        elif op == "advance" and (result != first or abs(int(instruction.immediate or 0)) >= 64):
            yield from self._in_scratch(instruction, 4 * abs(int(instruction.immediate or 0)), state)
            yield Placed(instruction, result, first, public)
        elif op == "constant":
            yield Placed(_as_constant(instruction), result)
        elif op in ("spill", "reload") and (result if op == "spill" else moved) in HIGH_REGISTERS:
            yield Placed(replace(instruction, op="move"), result, second=moved)
        else:
            yield placed

    def _copy(
        self, using: VirtualInstruction, to: int | None, source: int | None, state: ScheduleState
    ) -> Iterator[Placed]:
        """Hardened code adds zero, since a move would also show the old destination."""
        if to != source and source is not None:
            copy = VirtualInstruction("move", state.holds[source], rounds=using.rounds, note=using.note)
            if self._hazards:
                yield Placed(replace(copy, op="advance", immediate=0), to, source)
            else:
                yield Placed(copy, to, second=source)

    def _in_scratch(self, using: VirtualInstruction, number: int, state: ScheduleState) -> Iterator[Placed]:
        if state.scratch != number:
            constant = VirtualInstruction("constant", immediate=number, rounds=using.rounds, note=using.note)
            yield Placed(_as_constant(constant), self._problem.public)

    # Clears

    def _clear(self, state: ScheduleState, placed: Placed) -> ScheduleState:
        """One instruction clears the operands, the result and a low destination. It spares the scratch."""
        public, result = self._problem.public, placed.result
        wiped = placed.instruction.op not in STORES and result not in (*placed[2:], public)
        if wiped and result in HIGH_REGISTERS and placed.instruction is not _WIPE:
            cleared = self._extra(state, Placed(_CLEAR, None, public, public))
            if not self._pass(cleared, placed, self._isa.encoding(placed)[0], PUBLIC)[1]:
                return cleared
            state = self._extra(state, Placed(_WIPE, result, second=public))
        return self._extra(
            state,
            Placed(_CLEAR, result if wiped and result in self._problem.registers else None, public, public),
        )

    def _pass(
        self, state: ScheduleState, placed: Placed, form: str, in_memory: int
    ) -> tuple[Latches, bool, bool]:
        latches, alu, memory = super()._pass(state, placed, form, in_memory)
        return latches, alu and placed.instruction is not _CLEAR, memory

    def _clear_memory(self, state: ScheduleState, placed: Placed, in_memory: int) -> ScheduleState:
        public = self._problem.public
        if placed.instruction.op in LOADS:
            return self._extra(state, Placed(_DUMMY_LOAD, public))
        wipe = replace(placed.instruction, result=None, note="clear the store bus and the word")
        return self._extra(state, Placed(wipe, placed.result, placed.first, None, public), in_memory)


def _as_constant(instruction: VirtualInstruction) -> VirtualInstruction:
    """All but the smallest constants are loaded from a pool in the code."""
    small = isinstance(instruction.immediate, int) and instruction.immediate < 256
    return instruction if small else replace(instruction, op="literal")
