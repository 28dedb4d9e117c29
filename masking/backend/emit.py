"""From circuits to one assembly file: stages, their conventions, and the loops and calls between them.

Between stages, pointers live in stack slots. So do the words, unless they fit in registers. The link
register counts loops and holds return addresses. One register is always public, for clears to use.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, product
from typing import NamedTuple

from ...core.leakage.model import MODELS
from ..circuit import RANDOM, Circuit, Region, Role
from .extras import DUMMY_LOAD
from .hazards import Hazards
from .interface import LOADS, InstructionSet, Placed, Selection, VirtualInstruction
from .ordering import fitted
from .schedule import Problem, Scheduler
from .signals import Forms
from .spilling import RegisterBudget, gather_loads
from .stages import Visit, next_bases, split, usual_advances

#: In hardened code, a value that lies unused for this many instructions gives up its register.
_IDLE = 400
#: The lines that an outer loop must save, and the bound on the stages in its body.
_WORTH_A_LOOP = 60
_LONGEST_LOOP = 32
#: The name of the stack slot in which an outer loop counts.
_COUNTER = "counter"
_ROUND_MARK = "    MARK(ROUND)"
_PUBLIC_MARK = "    MARK(PUBLIC)"


@dataclass(frozen=True)
class Routine:
    """A function to generate. Its arguments are its circuit's buffers and then, if it draws any, randomness.

    `model` is the leakage model to harden it for. With `scrub`, it leaves no share behind.
    """

    name: str
    circuit: Circuit
    model: str | None = None
    scrub: bool = False

    @property
    def arguments(self) -> list[Region]:
        buffers = list(self.circuit._parameters.values())
        return [*buffers, RANDOM] if self.circuit._random_words else buffers


@dataclass(frozen=True)
class _Code:
    """A compiled stage: its assembly, the locations that it uses, and the register that it keeps public."""

    lines: list[str]
    used: set[int]
    public: int
    #: Whether it clears the load bus with the stack slot that is kept for that.
    loads_clean_slot: bool


class _Loop(NamedTuple):
    """A stretch of `period` pieces from `start`, which occurs `repeats` times in a row."""

    lines_saved: int
    start: int
    period: int
    repeats: int


class Assembler:
    """Writes the assembly of several routines, which share their subroutines and tables."""

    def __init__(self, isa: InstructionSet, prefix: str, routines: Sequence[Routine]) -> None:
        self._isa = isa
        self._prefix = prefix
        self._routines = routines
        looped = any(routine.circuit.looped for routine in routines)
        self._forms: dict[str | None, Forms] = {}
        self._plans: dict[str, list[Visit]] = {}
        for model in dict.fromkeys(routine.model for routine in routines):
            self._forms[model] = Forms(isa, MODELS[model].on(isa.processor).effects if model else ())
            alike = [routine for routine in routines if routine.model == model]
            plans = split([routine.circuit._gates for routine in alike], looped, hardened=model is not None)
            self._plans |= {routine.name: plan for routine, plan in zip(alike, plans, strict=True)}
        visits = [visit for plan in self._plans.values() for visit in plan]
        self._advances = usual_advances(list(self._plans.values()))
        #: In how many separate places each shared stage runs. Only with one can it be a loop in place.
        self._runs = Counter(
            visit.stage for plan in self._plans.values() for visit, _ in groupby(plan) if visit.shared
        )
        # Slot 0 is a public word for clears. The pointers follow, and then the words.
        staged = [visit for plan in self._plans.values() if len(plan) > 1 for visit in plan]
        names = dict.fromkeys(region.name for visit in staged for region in visit.bases)
        if looped:
            names[_COUNTER] = None
        self._pointer_slots = {name: isa.slot_base + 1 + index for index, name in enumerate(names)}
        self._tables = {region for visit in visits for region in visit.bases if region.role is Role.TABLE}
        self._compiled: dict[object, _Code] = {}
        self._subroutines: dict[object, str] = {}

    def lines(self) -> list[str]:
        """The routines, then their subroutines, then their tables."""
        isa = self._isa
        lines = []
        for routine in self._routines:
            lines += ["", *isa.function(routine.name, self._routine(routine), public=True)]
        for stage, name in self._subroutines.items():
            lines += ["", *isa.function(name, isa.returning(self._compiled[stage].lines), public=False)]
        for table in sorted(self._tables, key=lambda table: table.name):
            name = self._symbol(table)
            words = [f"{word:#010x}" for word in table.contents]
            lines += ["", f'    .section .rodata.{name}, "a", %progbits', "    .balign 4", f"{name}:"]
            lines += [f"    .word   {', '.join(words[at : at + 5])}" for at in range(0, len(words), 5)]
            lines += [f"    .type {name}, %object", f"    .size {name}, . - {name}"]
        return lines

    def _symbol(self, table: Region) -> str:
        return f"{self._prefix}_{table.name}"

    def _routine(self, routine: Routine) -> list[str]:
        isa = self._isa
        plan = self._plans[routine.name]
        pieces: list[list[str]] = []
        used = set(isa.arguments[: len(routine.arguments)])
        pointers: dict[Region, int] = {}  # the word that each pointer is at
        at, loads_clean_slot = 0, False
        while at < len(plan):
            visit = plan[at]
            piece: list[str] = []
            for region, base in visit.bases.items():
                if at > 0 and pointers[region] != base:
                    piece += isa.advance(self._pointer_slots[region.name], base - pointers[region])
            advances = self._advances_after(plan, at)
            code = self._code_for(routine, visit, advances, first=at == 0)
            mark = [_ROUND_MARK] if visit.new_round else []
            count = 1
            if not visit.shared:
                piece += [*mark, *code.lines]
            elif self._runs[visit.stage] == 1 and (count := _repeats(plan[at:], advances)) > 1:
                piece += isa.loop([*mark, *code.lines], count)
            else:
                subroutine = self._subroutines.setdefault(visit.stage, self._name(visit))
                piece += [*mark, *isa.call(subroutine)]
            pointers |= visit.bases
            for region, step in advances.items():
                pointers[region] = pointers.get(region, 0) + count * step
            used |= code.used
            loads_clean_slot |= code.loads_clean_slot
            pieces.append(piece)
            at += count

        body = self._roll(pieces, used) if routine.circuit.looped else list(chain(*pieces))
        if loads_clean_slot:
            body = [*isa.fill_clean_slot(), *body]
        if routine.scrub:
            dirty = set(used)
            if any(gate.op == "reveal" for gate in routine.circuit._gates):
                dirty.discard(isa.arguments[0])  # the return value
            if len(plan) > 1:
                dirty -= set(self._pointer_slots.values())
            body += isa.scrub(dirty, code.public)
            used.add(isa.slot_base)
        slots = max(max(used, default=0) + 1 - isa.slot_base, 0)
        return isa.framed(body, used, slots)

    def _advances_after(self, plan: Sequence[Visit], at: int) -> Mapping[Region, int]:
        """How far one visit's own code moves each pointer, ready for that pointer's next use."""
        visit = plan[at]
        if visit.shared:
            return self._advances.get(visit.stage, {})
        following = next_bases(plan[at + 1 :])
        # The first stage takes the arguments, so it also saves the pointers that it does not use itself.
        moved = following if at == 0 else [region for region in visit.bases if region in following]
        return {region: following[region] - visit.bases.get(region, 0) for region in moved}

    def _code_for(self, routine: Routine, visit: Visit, advances: Mapping[Region, int], first: bool) -> _Code:
        """A stage's code, which is compiled only once for all the visits that can use it."""
        key: object = visit.stage
        if not visit.shared:
            arguments = routine.arguments if first else []
            key = (visit.stage, *advances.items(), routine.model, *arguments)
        if key not in self._compiled:
            alone = len(self._plans[routine.name]) == 1
            self._compiled[key] = self._compile_stage(routine, visit, advances, first=first, alone=alone)
        return self._compiled[key]

    def _roll(self, pieces: Sequence[list[str]], used: set[int]) -> list[str]:
        """Make an outer loop of the longest stretch that repeats, if the bytes are worth its cycles."""
        best = _Loop(_WORTH_A_LOOP, start=0, period=0, repeats=0)
        for start, period in product(range(len(pieces)), range(1, _LONGEST_LOOP)):
            once = pieces[start : start + period]
            repeats = 1
            while pieces[start + repeats * period : start + (repeats + 1) * period] == once:
                repeats += 1
            lines_saved = (repeats - 1) * sum(map(len, once))
            best = max(best, _Loop(lines_saved, start, period, repeats))
        _, start, period, repeats = best
        if not repeats:
            return list(chain(*pieces))
        counter = self._pointer_slots[_COUNTER]
        used.add(counter)
        loop = self._isa.outer_loop(list(chain(*pieces[start : start + period])), repeats, counter)
        return list(chain(*pieces[:start], loop, *pieces[start + repeats * period :]))

    def _name(self, visit: Visit) -> str:
        """A subroutine's name, after the step that most of its gates belong to."""
        step = Counter(gate.note for gate in visit.stage.gates if gate.note).most_common(1)
        words = "".join(c if c.isalnum() else "_" for c in step[0][0].lower()) if step else "stage"
        return f"{self._prefix}_{words}_{len(self._subroutines) + 1}"

    def _locations(self, count: int) -> Sequence[int]:
        """Where that many words are when they pass from one stage to the next."""
        if count <= self._isa.words_in_registers:
            return self._isa.registers[:count]
        first = self._isa.slot_base + 1 + len(self._pointer_slots)
        return range(first, first + count)

    def _compile_stage(
        self, routine: Routine, visit: Visit, advances: Mapping[Region, int], first: bool, alone: bool
    ) -> _Code:
        """Select, spill and schedule. A stage that is `alone` is its whole routine."""
        isa = self._isa
        selection = isa.select(visit.stage.gates, visit.stage.exits)
        hazards = Hazards(selection) if routine.model else None
        entries = dict(zip(self._locations(len(selection.entries)), selection.entries, strict=True))
        entries |= self._pass_pointers(routine, selection, advances, first)
        exits = dict(zip(self._locations(len(selection.exits)), selection.exits, strict=True))
        for location in [location for location in exits if location >= isa.slot_base]:
            _store_exit(selection, exits.pop(location), location, entries)

        held = [temp for location, temp in entries.items() if location < isa.slot_base]
        registers = isa.registers[:-1]
        public = isa.registers[-1]
        pinned = []
        if alone and not isa.two_address:
            # No register need be set aside: the busiest pointer is public, unless its register is r0 and
            # has to take a return value.
            registers = isa.registers
            uses = Counter(instruction.first for instruction in selection.code)
            public = max((at for at in entries if at != 0 or not exits), key=lambda at: uses[entries[at]])
            if routine.scrub or hazards is not None:
                pinned.append(entries[public])
        budget = RegisterBudget(
            capacity=len(registers),
            held=held,
            slots={location: temp for location, temp in entries.items() if location >= isa.slot_base},
            pinned=pinned,
            idle=_IDLE if hazards else None,
        )
        spilled = fitted(selection, list(exits.values()), budget)
        code = spilled.code
        if isa.processor.timing.overlap:
            code = gather_loads(code, len(registers), held, [*spilled.exits, *pinned])

        problem = Problem(
            code=isa.with_literals(code),
            registers=registers,
            entries=entries,
            exits=dict(zip(exits, spilled.exits, strict=True)),
            kept=pinned,
            temps=selection.temps,
            first_spill_slot=isa.slot_base + self._reserved_slots(routine, selection, alone),
            origin=spilled.origin,
            public=public,
            clean=first,
        )
        placed, used = Scheduler(isa, problem, hazards, self._forms[routine.model]).run()
        lines = self._annotate(placed, selection.rounds, numbered=first and not visit.shared)
        return _Code(list(lines), used, public, any(each.instruction == DUMMY_LOAD for each in placed))

    def _reserved_slots(self, routine: Routine, selection: Selection, alone: bool) -> int:
        """The stack slots below the spills: one for clears, then the pointers, then words between stages."""
        if alone:
            return 1 if routine.scrub else 0
        reserved = 1 + len(self._pointer_slots)
        words = max(len(selection.entries), len(selection.exits))
        if words > self._isa.words_in_registers:
            reserved += words
        return reserved

    def _pass_pointers(
        self, routine: Routine, selection: Selection, advances: Mapping[Region, int], first: bool
    ) -> dict[int, int]:
        """Add the code that fetches and moves the pointers, and return those that the stage starts with."""
        entries = {}
        arguments = dict(zip(routine.arguments, self._isa.arguments, strict=False))
        for region in dict.fromkeys([*selection.pointers, *advances]):
            slot = self._pointer_slots.get(region.name, -1)  # a stage that is alone needs none
            temp = selection.pointers[region] if region in selection.pointers else selection.new_temp()
            note = f"the {region.name} pointer"
            if not first:
                entries[slot] = temp
            elif region in arguments:
                entries[arguments[region]] = temp
            else:
                selection.code.insert(
                    0, VirtualInstruction("constant", temp, immediate=self._symbol(region), note=note)
                )
            step = advances.get(region)
            saving = []
            if step:
                saving.append(
                    VirtualInstruction("advance", selection.new_temp(), temp, immediate=step, note=note)
                )
            if step or (first and step is not None):
                moved = saving[0].result if saving else temp
                saving.append(
                    VirtualInstruction("spill", selection.new_temp(), moved=moved, target=slot, note=note)
                )
            uses = [at for at, user in enumerate(selection.code) if temp in (user.first, user.result)]
            after_last_use = max(uses, default=-1) + 1
            selection.code[after_last_use:after_last_use] = saving
        return entries

    def _annotate(self, code: Iterable[Placed], rounds: int, numbered: bool) -> Iterable[str]:
        """A stage's lines, with their comments and the marks of its rounds."""

        def round_mark(number: int) -> str:
            if not numbered:
                title = "next round"
            elif number == rounds:
                title = "the rounds end"
            else:
                title = f"round {number}"
            return f"{_ROUND_MARK:<40}/* {title} */"

        marked = 0
        for placed in code:
            instruction = placed.instruction
            # A load may have been moved up from the next round, so it does not begin that round.
            while instruction.op not in LOADS and marked < instruction.rounds:
                marked += 1
                yield round_mark(marked)
            if instruction.op == "reveal":
                yield _PUBLIC_MARK
            for line in self._isa.text(placed):
                yield f"{line:<39} {self._isa.comment} {instruction.note}" if instruction.note else line
        yield from map(round_mark, range(marked + 1, rounds + 1))


def _repeats(plan: Sequence[Visit], advances: Mapping[Region, int]) -> int:
    """How many visits from the first are the same stage, with their pointers in step."""
    for count, visit in enumerate(plan):
        expected = {region: base + count * advances[region] for region, base in plan[0].bases.items()}
        if visit != plan[0] or visit.bases != expected:
            return count
    return len(plan)


def _store_exit(selection: Selection, temp: int, slot: int, entries: Mapping[int, int]) -> None:
    """Store a word for the next stage as soon as it exists."""
    if entries.get(slot) != temp:
        at = next((at + 1 for at, writer in enumerate(selection.code) if writer.result == temp), 0)
        store = VirtualInstruction(
            "spill", selection.new_temp(), moved=temp, target=slot, note="for the next stage"
        )
        selection.code.insert(at, store)
