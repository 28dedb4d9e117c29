"""The scheduler, which gives a stage's instructions their order, their registers and the clears between them.

A clear is a dummy instruction that overwrites a latch with a public value, so that two secrets never meet.

A beam search walks the code. At each step it may take any ready instruction from a short window, swap
its operands and choose its destination. Where two values would still meet and leak, it pays for a clear.
With no `Hazards` it only avoids stalls and prefers short encodings.

The search is in C, in src/. This file describes a stage to it, and reads its answer.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from .._backend import schedule as search
from ..circuit import Place, Role
from .extras import as_part_of, extras_of
from .hazards import PUBLIC, UNKNOWN, Hazards
from .interface import MEMORY, InstructionSet, Placed, VirtualInstruction
from .signals import Forms
from .spilling import conflict
from .tables import MASK_BITS, NONE, PLACED_FIELDS, STEP, TEMP, Machine, Part

#: Unknown words of memory are numbered from here down, past those of the stack.
_UNKNOWN_MEMORY = UNKNOWN - (1 << 16)


class SearchSize(NamedTuple):
    """How many schedules it keeps, up to 255, and how far ahead it may pick the next step, up to 32."""

    beam: int
    window: int


_PLAIN_SEARCH, _HARDENING_SEARCH = SearchSize(beam=12, window=6), SearchSize(beam=24, window=20)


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
    #: The number of temporaries.
    temps: int
    first_spill_slot: int
    #: The temporary that each spill or reload copies.
    origin: Mapping[int, int]
    #: A register that never holds a secret.
    public: int
    #: Whether every other location and every latch is public when the stage begins.
    clean: bool


def _mask(steps: Iterable[int], stop: int) -> int:
    """The set of those steps, whose highest bit stands for the one before `stop`."""
    return sum(1 << (MASK_BITS - stop + at) for at in set(steps) if at >= stop - MASK_BITS)


def _or_none(number: int | None) -> int:
    return NONE if number is None else number


class Scheduler:
    """The tables of one stage."""

    def __init__(self, isa: InstructionSet, problem: Problem, hazards: Hazards | None, forms: Forms) -> None:
        self._isa, self._problem, self._hazards, self._forms = isa, problem, hazards, forms
        self._code = problem.code
        self._extras = extras_of(isa, is_hardened=hazards is not None)
        #: The number by which `Hazards` knows what each temporary holds.
        self._values = [PUBLIC] * problem.temps
        if hazards:
            self._values = [hazards.value(problem.origin.get(temp, temp)) for temp in range(problem.temps)]
        #: The steps that read each temporary, in order.
        self._users: dict[int, list[int]] = defaultdict(list)
        for at, instruction in enumerate(self._code):
            for temp in instruction.sources:
                self._users[temp].append(at)

    def run(self) -> tuple[list[Placed], set[int]]:
        """The instructions, and the locations that they use."""
        problem, forms = self._problem, self._forms
        part_forms = [forms.number(self._extras[part]) if part in self._extras else NONE for part in Part]
        steps, machine = self._steps(), self._machine()
        entries = [problem.entries.get(at, self._leftover(at)) for at in range(machine.most_locations)]
        exits = [problem.exits.get(at, NONE) for at in range(self._isa.slot_base)]
        tables: tuple[Array, ...] = (
            np.array([*machine, *part_forms], np.int64),
            *(np.array(rows, np.int32) for rows in (forms.events, forms.rows)),
            steps,
            self._temps(),
            *(np.array(row, np.int32) for row in (problem.registers, entries, exits)),
        )
        questions = (
            (self._hazards.harmless, self._hazards.hide_from_zero_flag) if self._hazards else (bool, bool)
        )
        rows = np.frombuffer(search(tables, *questions), np.int32).reshape(-1, PLACED_FIELDS)
        code = list(map(self._placed, rows.tolist()))
        return code, {at for placed in code for at in (placed.result, *placed.sources) if at is not None}

    def _placed(self, row: Sequence[int]) -> Placed:
        part, step, *locations, is_wide, _, number = row
        if part == Part.ITSELF:
            instruction = self._code[step]
        elif part == Part.WIPE_WORD:
            instruction = replace(self._code[step], result=None, note="clear the store bus and the word")
        elif step == NONE:
            instruction = self._extras[Part(part)]
        else:
            instruction = as_part_of(self._code[step], Part(part), self._extras[Part(part)], number)
        result, first, second, moved = (None if at == NONE else at for at in locations)
        return Placed(instruction, result, first, second, moved, bool(is_wide))

    def _machine(self) -> Machine:
        isa, problem, timing = self._isa, self._problem, self._isa.processor.timing
        size = _HARDENING_SEARCH if self._hazards else _PLAIN_SEARCH
        spills = sum(instruction.op == "spill" for instruction in self._code)
        return Machine(
            slot_base=isa.slot_base,
            low_registers=sum(1 << register for register in isa.low_registers),
            low_slots=isa.low_slots,
            high_registers=sum(1 << register for register in isa.high_registers),
            overlap=timing.overlap,
            interlock=timing.interlock,
            load_use=timing.load_use,
            transfer_stall=isa.transfer_stall,
            is_two_address=isa.two_address,
            prefers_second=not isa.rotates,
            has_two_widths=isa.has_two_widths,
            rules=len(isa.processor.rules),
            crosses_ports=self._forms.crosses_ports,
            has_store_state=self._forms.has_store_state,
            is_hardened=self._hazards is not None,
            is_clean=problem.clean,
            public_register=problem.public,
            first_spill_slot=problem.first_spill_slot,
            most_locations=problem.first_spill_slot + spills + 1,
            beam=size.beam,
            window=size.window,
        )

    def _leftover(self, location: int) -> int:
        """The value that an earlier stage left at a location.

        Each gets a number of its own, since it may be the other share of what was left in the next.
        """
        if self._problem.clean or not self._hazards or location == self._isa.slot_base:
            return PUBLIC
        return UNKNOWN - 2 - location  # the latches have the first two

    def _temps(self) -> Array:
        problem, end = self._problem, len(self._code)
        in_slots = {temp for location, temp in problem.entries.items() if location >= self._isa.slot_base}
        in_slots.update(each.result for each in self._code if each.op == "spill" and each.result is not None)
        exit_registers = {temp: register for register, temp in problem.exits.items()}
        rows = []
        for temp, value in enumerate(self._values):
            users = self._users.get(temp, [])
            if temp in exit_registers or temp in problem.kept:
                users = [end + MASK_BITS]
            last = users[-1] if users else -2 * MASK_BITS
            rows.append(
                (_mask(users, last + 1), last, value, temp in in_slots, exit_registers.get(temp, NONE))
            )
        return np.array(rows, TEMP)

    def _steps(self) -> Array:
        quick_spills, runs = self._quick_spills(), self._runs()
        rows = []
        for at, (instruction, (needs, overwritten)) in enumerate(
            zip(self._code, self._dependencies(), strict=True)
        ):
            temps = instruction.result, instruction.first, instruction.second, instruction.moved
            number = instruction.number if instruction.op == "advance" else instruction.rotation
            fields = [self._forms.number(instruction), *map(_or_none, (*temps, instruction.target))]
            fields += [overwritten, *self._shifter_words(instruction), number]
            rows.append((_mask(needs, at), [*fields, *runs[at], at in quick_spills, 0]))
        return np.array(rows, STEP)

    def _dependencies(self) -> Iterator[tuple[list[int], int]]:
        """For each step, those that must come before it, and the value in any word that it reaches."""
        entries = self._problem.entries
        writers: dict[int, int] = {}
        accesses: dict[int, list[int]] = defaultdict(list)
        contents: dict[Place, int] = {}
        for at, instruction in enumerate(self._code):
            needs = [writers[temp] for temp in instruction.sources if temp in writers]
            overwritten = PUBLIC
            if instruction.result is not None:
                writers[instruction.result] = at
            if instruction.target is not None and instruction.target in entries:
                # It overwrites a word that the stage began with, so that word's earlier users go first.
                needs += [user for user in self._users[entries[instruction.target]] if user < at]
            if place := instruction.place:
                needs += [other for other in accesses[place.word] if conflict(self._code[other], instruction)]
                accesses[place.word].append(at)
                overwritten = contents.get(place, self._first_content(place, len(contents)))
                transferred = instruction.result if instruction.moved is None else instruction.moved
                assert transferred is not None
                contents[place] = self._values[transferred]
            yield needs, overwritten

    def _first_content(self, place: Place, number: int) -> int:
        if self._isa.two_address:  # a store shows the old word on a latch, where it may meet its other share
            return _UNKNOWN_MEMORY - number
        # Old round keys are an earlier call's, so their masks hide them from any new value.
        return UNKNOWN if place.region.role is Role.DATA else PUBLIC

    def _shifter_words(self, instruction: VirtualInstruction) -> tuple[int, int]:
        """The rotated operand, and a word whose top bit is the one that goes into the carry."""
        if not (self._hazards and instruction.rotation and instruction.second is not None):
            return PUBLIC, PUBLIC
        goes_left = instruction.op == "shift" and not instruction.shifts_right
        rotation = (instruction.rotation + (goes_left and self._isa.two_address)) % 32
        shifted = self._hazards.shifted(self._values[instruction.second], rotation)
        return (PUBLIC, shifted) if self._isa.two_address else (shifted, PUBLIC)

    def _runs(self) -> list[tuple[int, int]]:
        """For each step, the bounds of its unbroken run of loads and stores, or of other instructions."""
        runs: list[tuple[int, int]] = []
        for _, group in groupby(self._code, lambda instruction: instruction.op in MEMORY):
            length = len(list(group))
            runs += [(len(runs), len(runs) + length)] * length
        return runs

    def _quick_spills(self) -> set[int]:
        """The spills that get a high register: those that are reloaded most often for their length."""
        spans = []
        for at, instruction in enumerate(self._code if self._isa.high_registers else ()):
            if instruction.op == "spill" and instruction.target is None and instruction.result is not None:
                users = self._users[instruction.result]
                span = range(at, max(users, default=at) + 1)
                spans.append((len(span) / (1 + len(users)), at, span))
        taken = np.zeros(len(self._code), int)  # how many high registers are in use at each step
        chosen = set()
        for _, at, span in sorted(spans):
            if taken[span.start : span.stop].max() < len(self._isa.high_registers):
                taken[span.start : span.stop] += 1
                chosen.add(at)
        return chosen
