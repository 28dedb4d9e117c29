"""From circuits to one assembly file: stages, their conventions, and the loops and calls between them.

Between stages, pointers live in stack slots. So do the words, unless they fit in registers. The link
register counts loops and holds return addresses. One register is always public, for clears to use.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, product

from ..circuit import RANDOM, Circuit, Region, Role
from .hazards import Hazards
from .interface import LOADS, InstructionSet, Placed, Selection, VirtualInstruction
from .schedule import Problem, Scheduler
from .spilling import Spiller, gather_loads, prune
from .stages import Visit, next_bases, split, usual_advances
from .two_address import TwoAddressScheduler

#: In hardened code, a value that lies unused for this many instructions gives up its register.
_IDLE = 400
#: The lines that an outer loop must save, the most stages in its body, and the name of its counter's slot.
_WORTH_A_LOOP, _LONGEST_LOOP, _COUNTER = 60, 32, "counter"
_ROUND, _PUBLIC = "    MARK(ROUND)", "    MARK(PUBLIC)"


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
        return [*self.circuit._parameters.values(), *[RANDOM] * bool(self.circuit._random_words)]


@dataclass(frozen=True)
class _Code:
    lines: list[str]
    used: set[int]
    public: int


class Assembler:
    def __init__(self, isa: InstructionSet, prefix: str, routines: Sequence[Routine]) -> None:
        self._isa, self._prefix, self._routines = isa, prefix, routines
        looped = any(routine.circuit.looped for routine in routines)
        self._plans: dict[str, list[Visit]] = {}
        for model in dict.fromkeys(routine.model for routine in routines):
            alike = [routine for routine in routines if routine.model == model]
            plans = split([routine.circuit._gates for routine in alike], looped, model is not None)
            self._plans |= {routine.name: plan for routine, plan in zip(alike, plans, strict=True)}
        visits = [visit for plan in self._plans.values() for visit in plan]
        self._advances = usual_advances(list(self._plans.values()))
        self._runs = Counter(
            one.stage for plan in self._plans.values() for one, _ in groupby(plan) if one.shared
        )
        # Slot 0 is a public word for clears. The pointers follow, and then the words.
        names = dict.fromkeys(region.name for visit in visits for region in visit.bases)
        names |= {_COUNTER: None} if looped else {}
        self._pointer_slots = {name: isa.slot_base + 1 + index for index, name in enumerate(names)}
        self._tables = {region for visit in visits for region in visit.bases if region.role is Role.TABLE}
        self._compiled: dict[object, _Code] = {}
        self._subroutines: dict[object, str] = {}

    def lines(self) -> list[str]:
        isa, lines = self._isa, []
        for routine in self._routines:
            lines += ["", *isa.function(routine.name, self._routine(routine), public=True)]
        for stage, name in self._subroutines.items():
            lines += ["", *isa.function(name, isa.returning(self._compiled[stage].lines), public=False)]
        for table in sorted(self._tables, key=lambda table: table.name):
            name, words = self._symbol(table), [f"{word:#010x}" for word in table.contents]
            lines += ["", f'    .section .rodata.{name}, "a", %progbits', "    .balign 4", f"{name}:"]
            lines += [f"    .word   {', '.join(words[at : at + 5])}" for at in range(0, len(words), 5)]
            lines += [f"    .type {name}, %object", f"    .size {name}, . - {name}"]
        return lines

    def _symbol(self, table: Region) -> str:
        return f"{self._prefix}_{table.name}"

    def _routine(self, routine: Routine) -> list[str]:
        isa, plan = self._isa, self._plans[routine.name]
        pieces: list[list[str]] = []
        used = set(isa.arguments[: len(routine.arguments)])
        at, pointers = 0, dict[Region, int]()
        while at < len(plan):
            visit, count, body = plan[at], 1, list[str]()
            for region, base in visit.bases.items():
                if at and pointers[region] != base:
                    body += isa.advance(self._pointer_slots[region.name], base - pointers[region])
            advances = self._advances.get(visit.stage, {})
            if not visit.shared:
                following = next_bases(plan[at + 1 :])
                moved = following if at == 0 else [region for region in visit.bases if region in following]
                advances = {region: following[region] - visit.bases.get(region, 0) for region in moved}
            key = (
                visit.stage
                if visit.shared
                else (visit.stage, *advances.items(), routine.model, *routine.arguments * (at == 0))
            )
            if key not in self._compiled:
                self._compiled[key] = self._stage(
                    routine, visit, advances, first=at == 0, alone=len(plan) == 1
                )
            code, mark = self._compiled[key], [_ROUND] * visit.new_round
            if not visit.shared:
                body += [*mark, *code.lines]
            elif self._runs[visit.stage] == 1 and (count := _repeats(plan[at:], advances)) > 1:
                body += isa.loop([*mark, *code.lines], count)
            else:
                body += [*mark, *isa.call(self._subroutines.setdefault(visit.stage, self._name(visit)))]
            pointers |= visit.bases
            pointers |= {region: pointers.get(region, 0) + count * step for region, step in advances.items()}
            used |= code.used
            pieces.append(body)
            at += count
        body = self._roll(pieces, used) if routine.circuit.looped else list(chain(*pieces))
        if routine.scrub:
            returned = (
                {isa.arguments[0]} if any(gate.op == "reveal" for gate in routine.circuit._gates) else set()
            )
            body += isa.scrub(
                used - returned - set(self._pointer_slots.values() if plan[1:] else ()), code.public
            )
            used.add(isa.slot_base)
        return isa.framed(body, used, max(max(used, default=0) + 1 - isa.slot_base, 0))

    def _roll(self, pieces: Sequence[list[str]], used: set[int]) -> list[str]:
        """Make an outer loop of the longest stretch that repeats, if the bytes are worth its cycles."""
        best = _WORTH_A_LOOP, 0, 0, 0
        for start, period in product(range(len(pieces)), range(1, _LONGEST_LOOP)):
            once, count = pieces[start : start + period], 1
            while pieces[start + count * period : start + (count + 1) * period] == once:
                count += 1
            best = max(best, ((count - 1) * sum(map(len, once)), start, period, count))
        _, start, period, count = best
        if not count:
            return list(chain(*pieces))
        used.add(counter := self._pointer_slots[_COUNTER])
        loop = self._isa.outer_loop(list(chain(*pieces[start : start + period])), count, counter)
        return list(chain(*pieces[:start], loop, *pieces[start + count * period :]))

    def _name(self, visit: Visit) -> str:
        step = Counter(gate.note for gate in visit.stage.gates if gate.note).most_common(1)
        words = "".join(c if c.isalnum() else "_" for c in step[0][0].lower()) if step else "stage"
        return f"{self._prefix}_{words}_{len(self._subroutines) + 1}"

    def _locations(self, count: int) -> Sequence[int]:
        if count <= self._isa.words_in_registers:
            return self._isa.registers[:count]
        first = self._isa.slot_base + 1 + len(self._pointer_slots)
        return range(first, first + count)

    def _stage(
        self, routine: Routine, visit: Visit, advances: Mapping[Region, int], first: bool, alone: bool
    ) -> _Code:
        isa, selection = self._isa, self._isa.select(visit.stage.gates, visit.stage.exits)
        hazards = Hazards(selection) if routine.model else None
        entries = dict(zip(self._locations(len(selection.entries)), selection.entries, strict=True))
        entries |= self._pass_pointers(routine, selection, advances, first)
        exits = dict(zip(self._locations(len(selection.exits)), selection.exits, strict=True))
        for location in [location for location in exits if location >= isa.slot_base]:
            _store_exit(selection, exits.pop(location), location, entries)

        held = [temp for location, temp in entries.items() if location < isa.slot_base]
        registers, public, pinned = isa.registers[:-1], isa.registers[-1], []
        if alone and not isa.two_address:
            registers = isa.registers
            uses = Counter(instruction.first for instruction in selection.code)
            public = max((at for at in entries if at or not exits), key=lambda at: uses[entries[at]])
            pinned = [entries[public]] * (routine.scrub or hazards is not None)
        slots = {location: temp for location, temp in entries.items() if location >= isa.slot_base}
        spiller = Spiller(len(registers), held, slots, pinned, selection.new_temp, _IDLE if hazards else None)
        code, last = spiller.run(prune(selection.code, exits.values()), list(exits.values()))
        if isa.processor.overlap_cycles:
            code = gather_loads(code, len(registers), held, [*last, *pinned])

        words = max(len(selection.entries), len(selection.exits))
        reserved = (
            int(routine.scrub)
            if alone
            else 1 + len(self._pointer_slots) + words * (words > self._isa.words_in_registers)
        )
        exits = dict(zip(exits, last, strict=True))
        problem = Problem(
            code, registers, entries, exits, pinned, isa.slot_base + reserved, spiller.origin, public, first
        )
        scheduler = TwoAddressScheduler if isa.two_address else Scheduler
        placed, used = scheduler(isa, problem, hazards, routine.model == "strict").run()
        return _Code(
            list(self._annotate(placed, selection.rounds, numbered=not visit.shared and first)), used, public
        )

    def _pass_pointers(
        self, routine: Routine, selection: Selection, advances: Mapping[Region, int], first: bool
    ) -> dict[int, int]:
        """Adds the code that fetches and moves the pointers. Returns those that the stage starts with."""
        entries, arguments = {}, dict(zip(routine.arguments, self._isa.arguments, strict=False))
        for region in dict.fromkeys([*selection.pointers, *advances]):
            temp, slot = selection.pointers.get(region), self._pointer_slots[region.name]
            temp = selection.new_temp() if temp is None else temp
            note = f"the {region.name} pointer"
            if not first:
                entries[slot] = temp
            elif region in arguments:
                entries[arguments[region]] = temp
            else:
                selection.code.insert(
                    0, VirtualInstruction("constant", temp, immediate=self._symbol(region), note=note)
                )
            step, saving = advances.get(region), []
            if step:
                saving.append(
                    VirtualInstruction("advance", selection.new_temp(), temp, immediate=step, note=note)
                )
            if step or (first and step is not None):
                moved = saving[0].result if saving else temp
                saving.append(
                    VirtualInstruction("spill", selection.new_temp(), moved=moved, target=slot, note=note)
                )
            uses = [at + 1 for at, one in enumerate(selection.code) if temp in (one.first, one.result)]
            selection.code[max(uses, default=0) : max(uses, default=0)] = saving
        return entries

    def _annotate(self, placed: Iterable[Placed], rounds: int, numbered: bool) -> Iterable[str]:
        marked, comment = 0, self._isa.comment
        for one in [*placed, None]:
            reached = rounds if one is None else 0 if one.instruction.op in LOADS else one.instruction.rounds
            while marked < reached:
                marked += 1
                title = (
                    "the rounds end"
                    if marked == rounds and numbered
                    else f"round {marked}"
                    if numbered
                    else "next round"
                )
                yield f"{_ROUND:<40}/* {title} */"
            if one is not None:
                yield from [_PUBLIC] * (one.instruction.op == "reveal")
                note = one.instruction.note
                yield from (f"{line:<39} {comment} {note}" if note else line for line in self._isa.text(one))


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
        at = next((at + 1 for at, one in enumerate(selection.code) if one.result == temp), 0)
        store = VirtualInstruction(
            "spill", selection.new_temp(), moved=temp, target=slot, note="for the next stage"
        )
        selection.code.insert(at, store)
