"""The scheduler for ARMv6-M, whose instructions overwrite their first operand and reach eight registers.

One step of the search may become several instructions: a copy, a number put in the public register, and
the operation. Each passes through the latches on its own. The high registers serve as quick stack slots.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from ...core.leakage.effects import Signal
from ..circuit import Place
from .hazards import PUBLIC, UNKNOWN
from .interface import LOADS, STORES, Placed, VirtualInstruction
from .latches import Prediction
from .schedule import Scheduler, ScheduleState

HIGH_REGISTERS = (12, 8, 9, 10, 11)
BINARY = ("xor", "reveal", "and", "and-not", "or")
_CLEAR = VirtualInstruction("clear", note="clear")
_CLEAR_SHIFTER = VirtualInstruction("rotate", rotation=1, note="clear the shifter")
_WIPE = VirtualInstruction("move", note="clear")
_DUMMY_LOAD = VirtualInstruction("literal", note="clear the load bus")
_DUMMY_STORE = VirtualInstruction("spill", note="clear what the last store left")
_STORE_STATES = frozenset({Signal.STORED_REGISTER, Signal.STORE_DATA})
#: Unknown words of memory are numbered from here down, past those of the stack.
_UNKNOWN_MEMORY = UNKNOWN - (1 << 16)
#: An instruction holds an immediate below this.
IMMEDIATE_LIMIT = 256


class TwoAddressScheduler(Scheduler):
    """The beam search for one stage on ARMv6-M."""

    def _first_content(self, place: Place) -> int:
        """A store shows the old word on a latch, where it may meet its own other share."""
        return _UNKNOWN_MEMORY - 4 * place.word - list(self._regions).index(place.region)

    @cached_property
    def _regions(self) -> dict[object, None]:
        return dict.fromkeys(instruction.place.region for instruction in self._code if instruction.place)

    # Loads take the same time alone as in a run, so runs do not matter.

    def _run_fits(self, at: int, done: int) -> bool:
        return True

    def _stalls_ahead(self, at: int, done: int) -> int:
        return 0

    @cached_property
    def _quick_spills(self) -> set[int | None]:
        """The spills that get a high register: those that are reloaded most often for their length."""
        spans = []
        for at, instruction in enumerate(self._code):
            if instruction.op == "spill" and instruction.target is None:
                users = self._users.get(instruction.result or 0, 0)
                span = range(at, max(users.bit_length(), at + 1))
                spans.append((len(span) / (1 + users.bit_count()), at, span, instruction.result))
        taken = [0] * (len(self._code) + 1)  # how many high registers are in use at each instruction
        chosen = set()
        for _, _, span, temp in sorted(spans):
            if all(taken[at] < len(HIGH_REGISTERS) for at in span):
                taken[span.start : span.stop] = [count + 1 for count in taken[span.start : span.stop]]
                chosen.add(temp)
        return chosen

    def _destinations(
        self, state: ScheduleState, instruction: VirtualInstruction, live: frozenset[int]
    ) -> Sequence[int | None]:
        if instruction.result in self._quick_spills and (
            high := [register for register in HIGH_REGISTERS if state.holds[register] not in live]
        ):
            return high
        return super()._destinations(state, instruction, live)

    def _choose_destination(
        self, state: ScheduleState, at: int, done: int, placed: Placed, free: Sequence[int | None]
    ) -> ScheduleState:
        if placed.instruction.op == "rotate" and placed.second in free:
            free = [placed.second, *free]
        return super()._choose_destination(state, at, done, placed, free)

    # From one step to instructions

    def _issue(
        self, state: ScheduleState, placed: Placed, done: int, in_memory: int = PUBLIC
    ) -> ScheduleState:
        instruction = placed.instruction
        public = self._problem.public
        if (
            self._hazards
            and self._predictor
            and instruction.rotation
            and not self._hazards.harmless(
                self._predictor.latched(state.latches, Signal.SHIFTED), self._values[instruction.result or 0]
            )
        ):
            state = self._issue_extra(state, Placed(_CLEAR_SHIFTER, public, second=public))
        *before, last = self._expand(placed, state)
        for part in before:
            state = self._issue_extra(state, part)
        return super()._issue(state, last, done, in_memory)

    def _issue_extra(self, state: ScheduleState, placed: Placed, in_memory: int = PUBLIC) -> ScheduleState:
        """An instruction beyond the one that each step must have."""
        state = super()._issue(state.with_extra_cycle(), placed, state.done, in_memory)
        if placed.result != self._problem.public:
            return state
        number = placed.instruction.immediate
        return state._replace(scratch=number if isinstance(number, int) else None)

    def _expand(self, placed: Placed, state: ScheduleState) -> Iterator[Placed]:
        """The real instructions for one step."""
        instruction, result, first, second, moved, _ = placed
        op = instruction.op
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
        elif op == "advance" and (result != first or 4 * abs(instruction.number) >= IMMEDIATE_LIMIT):
            yield from self._in_scratch(instruction, 4 * abs(instruction.number), state)
            yield Placed(instruction, result, first, self._problem.public)
        elif op == "constant":
            yield Placed(_as_constant(instruction), result)
        elif (op == "spill" and result in HIGH_REGISTERS) or (op == "reload" and moved in HIGH_REGISTERS):
            yield Placed(replace(instruction, op="move"), result, second=moved)
        else:
            yield placed

    def _copy(
        self, using: VirtualInstruction, to: int | None, source: int | None, state: ScheduleState
    ) -> Iterator[Placed]:
        """Copy an operand to the destination. Hardened code subtracts zero, as a move leaks more."""
        if to != source and source is not None:
            copy = VirtualInstruction("move", state.holds[source], rounds=using.rounds, note=using.note)
            if self._hazards:
                yield Placed(replace(copy, op="advance", immediate=0), to, source)
            else:
                yield Placed(copy, to, second=source)

    def _in_scratch(self, using: VirtualInstruction, number: int, state: ScheduleState) -> Iterator[Placed]:
        """Put a number in the public register, unless it is there already."""
        if state.scratch != number:
            constant = VirtualInstruction("constant", immediate=number, rounds=using.rounds, note=using.note)
            yield Placed(_as_constant(constant), self._problem.public)

    # Clears

    def _cure(
        self, state: ScheduleState, placed: Placed, in_memory: int, prediction: Prediction
    ) -> tuple[ScheduleState, Placed, Prediction]:
        if placed.instruction is _CLEAR:  # a clear never gets a clear of its own
            return state, placed, prediction._replace(leaks=frozenset())
        return super()._cure(state, placed, in_memory, prediction)

    def _clear(self, state: ScheduleState, placed: Placed, leaks: frozenset[Signal]) -> ScheduleState:
        """Each of the words that the core remembers takes an instruction of its own kind to clear."""
        public = self._problem.public
        if Signal.LOADED in leaks:
            return self._issue_extra(state, Placed(_DUMMY_LOAD, public))
        if leaks & _STORE_STATES:
            return self._issue_extra(state, Placed(_DUMMY_STORE, self._isa.slot_base, moved=public))
        if Signal.MOVED in leaks:
            return self._rewrite_public(state)
        cleared = self._clear_data_path(state, placed)
        return self._rewrite_public(cleared) if Signal.WRITTEN in self._leaks(cleared, placed) else cleared

    def _leaks(self, state: ScheduleState, placed: Placed) -> frozenset[Signal]:
        return self._predict(state, placed, PUBLIC).leaks

    def _rewrite_public(self, state: ScheduleState) -> ScheduleState:
        public = self._problem.public
        return self._issue_extra(state, Placed(_WIPE, public, second=public))._replace(scratch=state.scratch)

    def _clear_data_path(self, state: ScheduleState, placed: Placed) -> ScheduleState:
        """One instruction clears the operands, the result, the flags and a low destination."""
        public = self._problem.public
        result = placed.result
        can_wipe = placed.instruction.op not in STORES and result not in (*placed.sources, public)
        if can_wipe and result in HIGH_REGISTERS and placed.instruction is not _WIPE:
            # A high register takes a move of its own to wipe, so first see whether that can be spared.
            cleared = self._issue_extra(state, Placed(_CLEAR, None, public, public))
            if not self._leaks(cleared, placed):
                return cleared
            state = self._issue_extra(state, Placed(_WIPE, result, second=public))
        wiped = result if can_wipe and result in self._problem.registers else None
        return self._issue_extra(state, Placed(_CLEAR, wiped, public, public))

    def _clear_memory(self, state: ScheduleState, placed: Placed, in_memory: int) -> ScheduleState:
        public = self._problem.public
        if placed.instruction.op in LOADS:
            return self._issue_extra(state, Placed(_DUMMY_LOAD, public))
        wipe = replace(placed.instruction, result=None, note="clear the store bus and the word")
        return self._issue_extra(state, Placed(wipe, placed.result, placed.first, moved=public), in_memory)


def _as_constant(instruction: VirtualInstruction) -> VirtualInstruction:
    """All but the smallest constants are loaded from a pool in the code."""
    small = isinstance(instruction.immediate, int) and instruction.immediate < IMMEDIATE_LIMIT
    return instruction if small else replace(instruction, op="literal")
